"""Opening of a file at a line, in the editor that VISUAL or EDITOR names."""

import os
import shlex
import subprocess
from pathlib import Path

from textual.app import App, SuspendNotSupported

from envs import InputError

# The arguments of the editors that do not take "+LINE FILE".
_POSITION_ARGUMENTS = {
    **dict.fromkeys(("code", "code-insiders", "codium", "cursor"), ("--goto", "{file}:{line}")),
    **dict.fromkeys(("subl", "zed", "hx"), ("{file}:{line}",)),
    **dict.fromkeys(("pycharm", "idea", "kate"), ("--line", "{line}", "{file}")),
    "notepad": ("{file}",),
}


def make_editor_command(name: str, line: int) -> list[str]:
    text = os.environ.get("VISUAL") or os.environ.get("EDITOR") or ""
    try:
        command = [word.strip('"') for word in shlex.split(text, posix=os.name == "posix")]
    except ValueError as error:
        raise InputError(f"EDITOR cannot be read: {error}.") from None
    if not command:
        raise InputError(f"No editor is set, as with EDITOR=nano. Open line {line} of {name}.")
    templates = _POSITION_ARGUMENTS.get(Path(command[0]).stem.lower(), ("+{line}", "{file}"))
    file = os.path.abspath(os.path.expanduser(name))  # It then cannot be taken for an option.
    return [*command, *(template.format(file=file, line=line) for template in templates)]


def open_editor(app: App[None], name: str, line: int) -> None:
    """Give the terminal to the editor until it exits."""
    command, failure = make_editor_command(name, line), ""
    try:
        with app.suspend():
            try:
                subprocess.run(command, check=False)
            except OSError as error:  # Caught here, because `suspend` resumes only without one.
                failure = error.strerror or str(error)
    except SuspendNotSupported:
        failure = "this terminal cannot be suspended"
    if failure:
        raise InputError(f"Cannot start {command[0]}: {failure}.")
