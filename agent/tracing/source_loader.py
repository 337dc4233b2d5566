"""Loading of scripts and notebooks, and lookup of the interpreter that runs them."""

import io
import json
import os
import re
import shutil
import sys
import tokenize
from pathlib import Path

from envs.errors import InputError
from envs.file_io import MEGABYTE, read_bytes, read_text

PROGRAM_SUFFIXES = (".py", ".ipynb")
_MAX_SCRIPT_BYTES, _MAX_NOTEBOOK_BYTES = 5 * MEGABYTE, 200 * MEGABYTE
_TIME_MAGIC = re.compile(r"^(\s*(?:[\w.]+(?:\s*,\s*[\w.]+)*\s*=\s*)?)%time\s+(?=\S)")
# A shell command, a magic or a help request. Group 2 is the target of its assignment, if any.
_IPYTHON_LINE = re.compile(
    r"(\s*)(?:[!%?]|(?:pip|conda) +[a-z-]+ +[\w'\"-]|[\w.]+\?+\s*$|([\w.]+\s*=\s*)[!%])"
)


def read_notebook_cells(path: Path) -> list[tuple[str, str]] | None:
    """Return (Python source, original source) for each code cell, or None for a script."""
    if path.suffix.lower() != ".ipynb":
        # Raises InputError if the script is unreadable or too large.
        read_bytes(path, _MAX_SCRIPT_BYTES)
        return None
    text = read_text(path, _MAX_NOTEBOOK_BYTES)
    try:
        cells = json.loads(text)["cells"]
        sources = ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]
    except (ValueError, LookupError, TypeError, RecursionError):
        raise InputError("this is not a notebook. Open it in Jupyter, and save it again.") from None
    return [(_strip_magics(source), source) for source in sources]


def _strip_magics(cell: str) -> str:
    """Return `cell` without IPython's syntax, preserving line numbers."""
    if re.match(r"\s*%%(?!time|capture|prun)", cell):
        return ""
    source_lines = cell.replace("\r\n", "\n").split("\n")
    # As in IPython, the indentation of the first non-blank line is removed from every line.
    first_line = next(filter(str.strip, source_lines), "")
    indentation = first_line.removesuffix(first_line.lstrip())
    lines: list[str] = []
    is_continuation = False
    for line in (line.removeprefix(indentation) for line in source_lines):
        if is_continuation:
            line, is_continuation = "", line.endswith("\\")
        elif (_IPYTHON_LINE.match(line) or _TIME_MAGIC.match(line)) and _ends_statement(lines):
            line = _TIME_MAGIC.sub(r"\1", line)
            if match := _IPYTHON_LINE.match(line):
                is_continuation = line.endswith("\\")
                line = match[1] + (f"{match[2]}[]" if match[2] else "pass")
        lines.append(line)
    return "\n".join(lines)


def _ends_statement(lines: list[str]) -> bool:
    """Return False if `lines` end inside a string, inside brackets or with a backslash."""
    try:
        list(tokenize.generate_tokens(io.StringIO("\n".join([*lines, ""])).readline))
    except (tokenize.TokenError, SyntaxError):
        return False
    return True


def resolve_interpreter(requested: str | None) -> str:
    """Return the `requested` interpreter, else the active environment's, else `sys.executable`."""
    if requested is not None:
        requested = os.path.expanduser(requested)
        if not (interpreter := _find_environment_interpreter(requested) or shutil.which(requested)):
            raise InputError(f"--python {requested}: there is no such program or environment.")
        return os.path.abspath(interpreter)
    active_prefixes = (os.environ.get(name) for name in ("VIRTUAL_ENV", "CONDA_PREFIX"))
    return next(
        filter(None, map(_find_environment_interpreter, filter(None, active_prefixes))),
        sys.executable,
    )


def _find_environment_interpreter(directory: str) -> str | None:
    candidates = (
        Path(directory, name) for name in ("bin/python", "Scripts/python.exe", "python.exe")
    )
    return next((str(candidate) for candidate in candidates if candidate.is_file()), None)
