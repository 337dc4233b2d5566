"""A temporary copy of a submission's directory, in which it runs. This is not a sandbox."""

import os
import shutil
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from envs.errors import InputError
from envs.file_io import MEGABYTE

MAX_COPY_BYTES, MAX_COPY_ENTRIES = 200 * MEGABYTE, 10_000
_SKIPPED_NAMES = (".git", "__pycache__", ".ipynb_checkpoints", "node_modules")
_ENVIRONMENT_MARKERS = ("pyvenv.cfg", "conda-meta")


@contextmanager
def copy_submission(
    program: Path, temporary_root: str, excluded_paths: Collection[Path]
) -> Iterator[Path]:
    """Yield the path of `program` in a copy of its directory. Links become plain copies."""
    source = program.absolute().parent
    entries = _list_entries(source, {*excluded_paths, Path(temporary_root).resolve()})
    with tempfile.TemporaryDirectory(dir=temporary_root, ignore_cleanup_errors=True) as directory:
        destination = Path(directory, source.resolve().name)
        destination.mkdir(exist_ok=True)
        for entry in entries:
            target = destination / entry.relative_to(source)
            try:
                if entry.is_dir():
                    target.mkdir()
                else:
                    shutil.copyfile(entry, target)
            except OSError as error:
                raise InputError(f"cannot copy {entry.name}: {error.strerror}.") from None
        yield destination / program.name


def _list_entries(source: Path, excluded_paths: Collection[Path]) -> list[Path]:
    """Return the files and directories to copy, parents first, or raise `InputError` at a limit."""
    entries: list[Path] = []
    byte_count, visited = 0, {source.resolve()}

    def is_copied(path: Path) -> bool:
        if path.name in _SKIPPED_NAMES or (resolved := path.resolve()) in excluded_paths:
            return False
        if not os.path.isdir(path):
            return os.path.isfile(path) and os.access(path, os.R_OK)
        is_environment = any(os.path.exists(path / name) for name in _ENVIRONMENT_MARKERS)
        is_new = resolved not in visited  # A link can form a cycle.
        visited.add(resolved)
        return is_new and not is_environment

    for directory, subdirectories, files in os.walk(source, followlinks=True):
        subdirectories[:] = [name for name in subdirectories if is_copied(Path(directory, name))]
        paths = [path for name in files if is_copied(path := Path(directory, name))]
        entries += [*(Path(directory, name) for name in subdirectories), *paths]
        byte_count += sum(path.stat().st_size for path in paths)
        if byte_count > MAX_COPY_BYTES or len(entries) > MAX_COPY_ENTRIES:
            raise InputError(
                f"its directory is too large to copy. The limit is {MAX_COPY_BYTES // MEGABYTE} MB "
                f"and {MAX_COPY_ENTRIES:,} files. Move it to a directory of its own."
            )
    return entries
