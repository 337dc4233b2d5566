"""Timing of function calls and subprocesses, and formatting of the results."""

import compileall
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
QSCOPE = [sys.executable, "-m", "tui"]
ENVIRONMENT = os.environ | {"PYTHONPATH": str(ROOT)}


def compile_bytecode():
    """Write the project's .pyc files, as pip does on installation."""
    for package in ("agent", "envs", "tui"):
        compileall.compile_dir(ROOT / package, quiet=1)


def time_call(function, repeats=3):
    """Return the median duration of `function()` in seconds."""
    durations = []
    for _ in range(repeats):
        start_time = time.perf_counter()
        function()
        durations.append(time.perf_counter() - start_time)
    return statistics.median(durations)


def run_command(command_line, variables=None):
    """Run qscope in a subprocess with extra environment `variables`, and return its stdout."""
    command = [*QSCOPE, *command_line.split()]
    environment = ENVIRONMENT | (variables or {})
    return subprocess.run(command, env=environment, capture_output=True, check=True).stdout


def time_command(command_line, repeats=3, warm_up=True):
    """Return the median duration of a qscope process. `warm_up` first fills the JIT cache."""
    if warm_up:
        run_command(command_line)
    return time_call(lambda: run_command(command_line), repeats)


def format_throughput(steps_per_second, peer_steps_per_second=None, peer_name=""):
    text = f"{steps_per_second / 1e6:.1f}M steps/s"
    if peer_steps_per_second is None:
        return text
    ratio = steps_per_second / peer_steps_per_second
    return f"{text}, {ratio:.2f}x {peer_name} ({peer_steps_per_second / 1e6:.3g}M)"


def format_duration(seconds):
    decimals = 0 if seconds >= 0.01 else 1
    return f"{1000 * seconds:,.{decimals}f} ms"


def format_speedup(duration_pairs, peer_name):
    """Format the median and range of speedups, from (peer seconds, qscope seconds) pairs."""
    peer_seconds, seconds = map(statistics.median, zip(*duration_pairs, strict=True))
    speedups = [peer_duration / duration for peer_duration, duration in duration_pairs]
    return (
        f"{format_duration(seconds)}, {peer_seconds / seconds:.2f}x {peer_name} "
        f"({format_duration(peer_seconds)}), from {min(speedups):.2f}x to {max(speedups):.2f}x"
    )
