"""Run the given command in a pty, wait for lesson 4 to be drawn, and quit it."""

import os
import pty
import signal
import subprocess
import sys

signal.alarm(120)
master_fd, slave_fd = pty.openpty()
environment = os.environ | {"COLUMNS": "80", "LINES": "24", "TERM": "xterm"}
app = subprocess.Popen(
    sys.argv[1:], stdin=slave_fd, stdout=slave_fd, stderr=slave_fd, env=environment
)
os.close(slave_fd)
output = b""
while b"way of choosing" not in output:
    output += os.read(master_fd, 1 << 16)
os.write(master_fd, b"q")
while b"\x1b[?1049l" not in output:
    output += os.read(master_fd, 1 << 16)
sys.exit(app.wait())
