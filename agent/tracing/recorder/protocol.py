"""Messages between qscope and the recorder: JSON lines, some followed by rows of float64."""

from __future__ import annotations

import itertools
import json
import os
import struct
import threading
from typing import Any, NamedTuple

from .encoding import convert_to_float

# The warning for each missing package that the recorder replaces.
SUBSTITUTE_WARNINGS = {
    "gym": "This Python has no gym, so Gymnasium stood in for it.",
    "IPython": "This Python has no IPython, so a stub that displays nothing replaced it.",
    "six": "This Python has no six, so a stub with only `StringIO` and `b` replaced it.",
}
# The end reasons for which the program ended as it would without the recorder.
PROGRAM_END_REASONS = ("finished", "exit", "crash")


class RecordingJob(NamedTuple):
    """The program to record and its options, which the parent sends as a JSON array."""

    name: str
    path: str
    cells: list[tuple[str, str]] | None  # A notebook's (executable, original) cell sources.
    arguments: list[str]
    seed: int | None
    max_steps: int
    step_function: str
    site_packages: str  # The directory of qscope's Gymnasium, for interpreters that lack it.
    backup_directory: str  # Receives a copy of each file that the program overwrites.
    stdin_descriptor: int | None  # An inherited duplicate of the parent's redirected stdin.


class ChannelBuffer:
    """The unsent rows of one channel. Appending is atomic, and is all that a probe pays for."""

    def __init__(self, kind: str) -> None:
        self.kind, self.sent_count = kind, 0
        self.rows: list[tuple[Any, ...]] = []


class MessageWriter:
    def __init__(self, descriptor: int) -> None:
        self._file, self._owner_pid = os.fdopen(descriptor, "wb"), os.getpid()
        self._lock = threading.RLock()
        self._channels: list[ChannelBuffer] = []

    @property
    def is_owner_process(self) -> bool:
        """False in a process that the program has forked."""
        return os.getpid() == self._owner_pid

    def send(self, message_type: str, data: bytes = b"", **fields: Any) -> None:
        if self.is_owner_process:
            line = json.dumps({"what": message_type, "bytes": len(data), **fields}, default=str)
            with self._lock:
                self._file.write(line.encode() + b"\n" + data)
                self._file.flush()

    def open_channel(self, kind: str, width: int, **metadata: Any) -> ChannelBuffer:
        with self._lock:
            self.send("channel", width=width, about={"kind": kind, **metadata})
            self._channels.append(ChannelBuffer(kind))
            return self._channels[-1]

    def count_rows(self, kind: str) -> int:
        return sum(x.sent_count + len(x.rows) for x in self._channels if x.kind == kind)

    def flush(self) -> None:
        with self._lock:
            for index, channel in enumerate(self._channels):
                if rows := channel.rows[:]:
                    del channel.rows[: len(rows)]
                    channel.sent_count += len(rows)
                    self.send("rows", _pack_rows(rows), channel=index)


def _pack_rows(rows: list[tuple[Any, ...]]) -> bytes:
    values = list(itertools.chain.from_iterable(rows))
    try:
        return struct.pack(f"{len(values)}d", *values)
    except (struct.error, OverflowError):  # A value is not a number, or is too large for a float.
        return struct.pack(f"{len(values)}d", *map(convert_to_float, values))
