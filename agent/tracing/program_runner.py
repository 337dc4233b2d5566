"""Repeated recording of a program while it is edited."""

import os
from collections.abc import Callable

from agent.serialization.recordings import Recording, is_recording, load_recording
from agent.tracing.launcher import LaunchOptions, record_program
from envs.errors import add_error_context

POLL_SECONDS = 0.1
FileStamp = tuple[int, int] | None  # The modification time and size, or None if it is missing.


class ProgramRunner:
    """Runs one program with the same options, and detects changes to it and to its modules."""

    def __init__(self, name: str, options: LaunchOptions) -> None:
        self.name, self._options = name, options
        self._stamps: dict[str, FileStamp] = {name: None}

    @property
    def has_program(self) -> bool:
        return _read_stamp(self.name) is not None

    def find_changed_file(self) -> str | None:
        """Return a file that has been saved since the last run began, if there is one."""
        for name, stamp in self._stamps.items():
            if _read_stamp(name) not in (stamp, None):
                return name
        return None

    def record(self, on_progress: Callable[[int], object] = id) -> Recording:
        """Run the program or, if `name` is a saved recording, load that."""
        self._stamps = {name: _read_stamp(name) for name in self._stamps}
        if is_recording(self.name):
            return load_recording(self.name)
        with add_error_context(self.name):
            recording = record_program(self.name, self._options, on_progress)
        self._stamps = {name: _read_stamp(name) for name in recording.source_files} | self._stamps
        return recording


def _read_stamp(name: str) -> FileStamp:
    try:
        status = os.stat(os.path.expanduser(name))
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size
