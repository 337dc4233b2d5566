"""Runs a subprocess in a pseudo-terminal. Linux only, because it reads /proc."""

import os
import pty
import re
import select
import subprocess
import termios
import time
from pathlib import Path

from benchmarks.timing import ENVIRONMENT

_SGR_SEQUENCE = re.compile(rb"\x1b\[[\d;]*m")
_READ_SIZE = 1 << 16
_SEARCH_WINDOW_BYTES = 60_000
_TIMEOUT_SECONDS = 60


class PtyProcess:
    def __init__(self, command, size=(80, 24), variables=None):
        column_count, row_count = size
        self._master_fd, slave_fd = pty.openpty()
        termios.tcsetwinsize(slave_fd, (row_count, column_count))
        environment = ENVIRONMENT | {"TERM": "xterm-256color", "COLORTERM": "truecolor"}
        environment |= {"COLUMNS": str(column_count), "LINES": str(row_count)} | (variables or {})
        self.start_time = time.perf_counter()
        self._process = subprocess.Popen(
            command, stdin=slave_fd, stdout=slave_fd, stderr=slave_fd, env=environment
        )
        os.close(slave_fd)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()
        os.close(self._master_fd)

    def wait_for_output(self, pattern):
        """Read output until the regular expression `pattern` matches, and return the match."""
        output, deadline = b"", time.perf_counter() + _TIMEOUT_SECONDS
        while True:
            text = _SGR_SEQUENCE.sub(b"", output[-_SEARCH_WINDOW_BYTES:])
            if match := re.search(pattern.encode(), text):
                return match
            timeout = deadline - time.perf_counter()
            if timeout < 0 or not select.select([self._master_fd], [], [], timeout)[0]:
                raise TimeoutError(pattern)
            output += os.read(self._master_fd, _READ_SIZE)

    def drain_output(self, seconds):
        """Discard output for `seconds`, and return the number of bytes read."""
        deadline, byte_count = time.perf_counter() + seconds, 0
        while select.select([self._master_fd], [], [], max(0, deadline - time.perf_counter()))[0]:
            byte_count += len(os.read(self._master_fd, _READ_SIZE))
        return byte_count

    def measure_latency(self, keys, pattern):
        """Return the seconds from writing `keys` until the output matches `pattern`."""
        self.drain_output(0)
        start_time = time.perf_counter()
        os.write(self._master_fd, keys.encode())
        self.wait_for_output(pattern)
        return time.perf_counter() - start_time

    def read_step_count(self):
        """Return the step count displayed by the next frame."""
        self.drain_output(0)
        return int(self.wait_for_output(r"· step (\d+) ")[1])

    def read_cpu_seconds(self):
        fields = Path(f"/proc/{self._process.pid}/stat").read_text().split()
        return (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")

    def read_resident_megabytes(self):
        status = Path(f"/proc/{self._process.pid}/status").read_text()
        return int(re.search(r"VmRSS:\s+(\d+)", status)[1]) / 1000
