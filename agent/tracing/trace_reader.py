"""Decoding of the recorder's messages into a `Recording`."""

import json
import os
import subprocess
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import numpy as np

from agent.serialization.recordings import Channel, RecordedSource, Recording

_DTYPES = (np.int8, np.int16, np.int32, np.float64)


class TraceReader:
    """Reads the child's trace messages and its printed output, each in its own thread."""

    def __init__(self, recording: Recording, path: Path) -> None:
        self._recording, self._path = recording, path
        self._columns: list[list[_ColumnBuffer]] = []  # One list per channel.
        self._threads: list[threading.Thread] = []
        self._row_paths: dict[int, list[Any]] = {}  # For each row, [its table, *its keys].
        self._output_tail = b""
        self.end_reason = self.end_detail = ""  # From the recorder's final message.
        self.step_count = self.output_byte_count = self._write_count = 0
        self.last_step_time, self.trace_ended = time.monotonic(), threading.Event()

    def start(self, child: subprocess.Popen[bytes]) -> None:
        for read, pipe in ((self.read_messages, child.stdout), (self._read_output, child.stderr)):
            assert pipe
            # A duplicate, so that closing the pipe does not block on this reader.
            pipe_copy = os.fdopen(os.dup(pipe.fileno()), "rb")
            self._threads.append(threading.Thread(target=read, args=[pipe_copy], daemon=True))
            self._threads[-1].start()

    def join(self) -> None:
        self.trace_ended.wait(10)
        for thread in self._threads:
            thread.join(1)

    def _read_output(self, pipe: Any) -> None:
        with pipe:
            while data := pipe.read1(1 << 16):
                self.output_byte_count += len(data)
                self._output_tail = (self._output_tail + data)[-2000:]

    def read_messages(self, pipe: IO[bytes]) -> None:
        with pipe, suppress(ValueError):  # A killed child may leave a partial message.
            while not self.end_reason and (line := pipe.readline()):
                if line.startswith(b'{"what"'):
                    message = json.loads(line)
                    self._handle_message(message, pipe.read(message["bytes"]))
        self.trace_ended.set()

    def _handle_message(self, message: dict[str, Any], data: bytes) -> None:
        recording = self._recording
        match message["what"]:
            case "rows":
                columns = self._columns[message["channel"]]
                rows = np.frombuffer(data, count=message["bytes"] // 8).reshape(-1, len(columns))
                for column, values in zip(columns, rows.T, strict=True):
                    column.append_values(values)
            case "channel":
                recording.channels.append(Channel(message["about"], []))
                self._columns.append([_ColumnBuffer() for _ in range(message["width"])])
            case "names":
                recording.cells += message["cells"]
                recording.symbols += message["symbols"]
                recording.sites += message["sites"]
                self._row_paths |= {row: path for row, *path in message["rows"]}
            case "model":
                recording.environments[message["stream"]]["is_model_read"] = True
            case "file":
                recording.source_files.append(self._get_display_path(message["path"]))
            case "source":
                path = self._get_display_path(message["path"])
                recording.sources.append(
                    RecordedSource(file=path, cell=message["cell"], text=message["text"])
                )
            case "stream":
                recording.environments.append(message["about"])
            case "table":
                recording.tables[str(message["number"])] = message["about"]
            case "scope":
                recording.scopes.append([message["tick"], message["numbers"]])
            case "warning" if message["text"] not in recording.warnings:
                recording.warnings.append(message["text"])
            case "progress" if (message["steps"], message["writes"]) > (
                self.step_count,
                self._write_count,
            ):
                self._write_count = message["writes"]
                self.step_count, self.last_step_time = message["steps"], time.monotonic()
            case "end":
                self.end_reason, self.end_detail = message["reason"], message["detail"]

    def _get_display_path(self, path: str) -> str:
        """Return `path` relative to the directory from which the program was named."""
        if path == str(self._path.absolute()):
            return self._recording.name
        relative_path = os.path.relpath(path, self._path.resolve().parent)
        return os.path.normpath(os.path.join(os.path.dirname(self._recording.name), relative_path))

    @property
    def last_output_line(self) -> str:
        """The last line that the program printed."""
        return self._output_tail.decode(errors="replace").strip().rpartition("\n")[2]

    def build_recording(self) -> Recording:
        for channel, columns in zip(self._recording.channels, self._columns, strict=True):
            channel.columns.extend(column.to_array() for column in columns if column.count)
        for cell in self._recording.cells:
            while cell[0] in self._row_paths:
                cell[:1] = self._row_paths[cell[0]]
        return self._recording


class _ColumnBuffer:
    """A growable array in the smallest lossless dtype. A constant column allocates no memory."""

    def __init__(self) -> None:
        self._data, self._dtype, self._first_value = bytearray(), np.dtype(np.int8), 0.0
        self.count = 0

    def append_values(self, values: np.ndarray) -> None:
        self._first_value = self._first_value if self.count else values[0]
        is_same = (values == self._first_value) | (np.isnan(values) & np.isnan(self._first_value))
        earlier = self.to_array()
        with np.errstate(all="ignore"):
            lossless_dtypes = (
                candidate
                for candidate in _DTYPES
                if np.array_equal(values.astype(candidate), values, equal_nan=True)
            )
            dtype = np.promote_types(self._dtype, next(lossless_dtypes))
        if self._data or not is_same.all():
            if dtype != self._dtype or not self._data:
                self._data = bytearray(earlier.astype(dtype).data)
            del earlier  # A bytearray cannot be resized while an array exports its buffer.
            self._data += values.astype(dtype).tobytes()
        self._dtype, self.count = dtype, self.count + len(values)

    def to_array(self) -> np.ndarray:
        if self._data:
            return np.frombuffer(self._data, self._dtype)
        return np.broadcast_to(self._dtype.type(self._first_value if self.count else 0), self.count)
