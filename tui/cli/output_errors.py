"""Collection of output errors, so that one failed output does not prevent the others."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from envs import InputError
from envs.file_io import check_writable, is_broken_pipe, is_stream
from tui.cli.output import print_to_stderr

EXIT_INTERRUPTED, EXIT_ERROR = 130, 2


class OutputErrorCollector:
    def __init__(self) -> None:
        self.messages: list[str] = []

    @contextmanager
    def catch_write_errors(self) -> Iterator[None]:
        """Record an `InputError` and continue. A broken pipe, as from `head`, is not an error."""
        try:
            yield
        except InputError as error:
            self.messages.append(str(error))
        except BrokenPipeError:
            pass

    @contextmanager
    def catch_print_errors(self) -> Iterator[None]:
        with suppress(OSError, ValueError):
            # Skip past any output file that was written to /dev/stdout.
            sys.stdout.seek(0, os.SEEK_END)
        try:
            yield
            sys.stdout.flush()
        except OSError as error:
            # Otherwise the interpreter fails again at exit, flushing the buffer.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            if not is_broken_pipe(error):
                self.messages.append(f"cannot print the result: {error.strerror}.")

    def report_errors(self, interrupted: bool) -> int:
        """Print the collected errors, and return the exit status."""
        for message in self.messages:
            print_to_stderr(f"qscope: {message}")
        if self.messages:
            return EXIT_ERROR
        return EXIT_INTERRUPTED if interrupted else 0


def check_outputs(outputs: Iterable[str | None], inputs: Iterable[str | None]) -> None:
    """Raise `InputError` if an output is unwritable, or is also an input or another output."""
    input_files = [name for name in inputs if name and os.path.isfile(os.path.expanduser(name))]
    output_files: list[str] = []
    for name in outputs:
        if name is None:
            continue
        if any(_is_same_file(name, other) for other in input_files):
            raise InputError(f"{name} is an input of this command, so it will not be overwritten.")
        if any(_is_same_file(name, other) for other in output_files) and not is_stream(name):
            raise InputError(f"{name} is named twice, so one would overwrite the other.")
        check_writable(name)
        output_files.append(name)


def check_plot_path(name: str | None) -> None:
    if name is not None:
        from agent.plotting.figures import check_figure_path

        check_figure_path(name)


def _is_same_file(first: str, second: str) -> bool:
    paths = Path(first).expanduser(), Path(second).expanduser()
    try:
        return paths[0].samefile(paths[1])
    except OSError:
        return os.path.realpath(paths[0]) == os.path.realpath(paths[1])
