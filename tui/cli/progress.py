"""A progress line on stderr, for commands that take more than a second."""

import shutil
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.cells import cell_len, set_cell_size

from agent.debugger.stepper import HAS_NUMBA
from envs import World
from envs.registry import is_import_path
from tui.cli.output import print_to_stderr
from tui.formatting.numbers import sanitize_text

_QUIET_SECONDS = 0.8  # Counted from the end of the imports, which take the rest of a second.
# The update intervals on a terminal and in a log.
_TERMINAL_INTERVAL_SECONDS, _LOG_INTERVAL_SECONDS = 0.2, 5.0
_start_time, _may_redraw = time.monotonic(), True


def start_progress_timer(world: str | None = None) -> None:
    """Reset the timer. Redrawing is disabled for a user-defined `world`, which may print."""
    global _start_time, _may_redraw
    _start_time, _may_redraw = time.monotonic(), not is_import_path(world or "")


def describe_slowdown(world: World, is_compiling: bool) -> str:
    """Return a suffix that explains why training is slow, or ""."""
    if is_compiling:
        return " (getting the compiled loop ready)"
    return "" if HAS_NUMBA or world.open_env else " (slowly, as Numba is not installed)"


@contextmanager
def show_progress(label: str | Callable[[], str]) -> Iterator[None]:
    """Show progress while the block runs. `label` is a string or a function that returns one.

    On a terminal, one line is redrawn in place and erased at the end.
    """
    is_redrawn, done = _may_redraw and sys.stderr.isatty(), threading.Event()

    def print_progress() -> None:
        wait_seconds, width = (
            max(_TERMINAL_INTERVAL_SECONDS, _start_time + _QUIET_SECONDS - time.monotonic()),
            0,
        )
        while not done.wait(wait_seconds):
            text = sanitize_text(
                f"{label() if callable(label) else label}… {time.monotonic() - _start_time:.0f} s"
            )
            if is_redrawn:  # Clip it, as a wrapped line cannot be redrawn.
                width = min(max(width, cell_len(text)), shutil.get_terminal_size().columns - 1)
                print_to_stderr(set_cell_size(text, width), end="\r")
            else:
                print_to_stderr(text)
            wait_seconds = _TERMINAL_INTERVAL_SECONDS if is_redrawn else _LOG_INTERVAL_SECONDS
        if width:
            print_to_stderr(" " * width, end="\r")

    progress_thread = threading.Thread(target=print_progress, daemon=True)
    progress_thread.start()
    try:
        yield
    finally:
        done.set()
        progress_thread.join()
