"""Backups of the files that the program overwrites, which the parent restores after a stop.

The recorder must not import `pathlib`, which in Python 3.10 binds the original `io.open` on import.
"""

from __future__ import annotations

import builtins
import glob
import io
import os
import shutil
import tempfile
import weakref
from contextlib import suppress
from typing import Any

from .crash_report import call_for_program


class FileBackups:
    """A replacement for `open` that copies a file to `directory` before its first overwrite."""

    def __init__(self, directory: str) -> None:
        self._directory, self._open = directory, io.open
        self._backups: dict[str, str | None] = {}  # By path. None if there was nothing to copy.
        self._files: weakref.WeakKeyDictionary[Any, str] = weakref.WeakKeyDictionary()
        vars(builtins)["open"] = vars(io)["open"] = self.open_file

    def open_file(self, file: Any, mode: str = "r", *args: Any, **keywords: Any) -> Any:
        if not (isinstance(file, (str, bytes, os.PathLike)) and {"w", "+"} & set(str(mode))):
            return call_for_program(self._open, file, mode, *args, **keywords)
        if (path := os.path.realpath(os.fsdecode(file))) not in self._backups:
            self._backups[path] = None
            with suppress(OSError):
                self._backups[path] = self._copy_file(path) if os.path.isfile(path) else None
        stream = call_for_program(self._open, file, mode, *args, **keywords)
        self._files[stream] = path
        return stream

    def _copy_file(self, path: str) -> str:
        backup = tempfile.mkdtemp(dir=self._directory)
        with self._open(path, "rb") as source, self._open(f"{backup}/data", "wb") as target:
            shutil.copyfileobj(source, target)
        # Written last, so a backup without it is incomplete.
        with self._open(f"{backup}/path", "wb") as target:
            target.write(os.fsencode(path))
        return backup

    def discard_for_completed_files(self) -> None:
        """Delete the backup of each file that the program has written and closed."""
        open_paths = {path for stream, path in self._files.items() if not stream.closed}
        for path, backup in self._backups.items():
            with suppress(OSError):
                if backup and path not in open_paths and os.path.getsize(path):
                    shutil.rmtree(backup)


def restore_files(directory: str) -> list[str]:
    """Restore the backups in `directory`, and return the paths of the restored files."""
    restored_paths = set()
    path_files = glob.glob(f"{glob.escape(directory)}/*/path")
    # Newest first: if several processes copied one file, the oldest copy is the original.
    for path_file in sorted(path_files, key=os.path.getmtime, reverse=True):
        with suppress(OSError), open(path_file, "rb") as file:
            backup, path = os.path.dirname(path_file), os.fsdecode(file.read())
            restored_paths.add(shutil.copyfile(f"{backup}/data", path))
    return sorted(restored_paths)
