"""Command-line startup and exit. Each command is a module with a `main` function."""

import codecs
import gc
import io
import os
import signal
import sys
import threading
from argparse import Namespace
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NoReturn

from tui.cli.transliteration import transliterate_symbols


def main() -> NoReturn:
    codecs.register_error("spell-out", transliterate_symbols)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="spell-out")
    # Treat these like Ctrl+C, unless they are ignored, as under nohup.
    for name in ("SIGTERM", "SIGHUP"):
        signal_number = getattr(signal, name, None)
        if signal_number and signal.getsignal(signal_number) is signal.SIG_DFL:
            signal.signal(signal_number, signal.default_int_handler)
    try:
        try:
            gc.disable()  # Imports create many objects and little garbage.
            status = run_command(sys.argv[1:], _resume_garbage_collection)
        finally:
            sys.stdout.flush()
    except KeyboardInterrupt:
        with suppress(OSError):
            print(file=sys.stderr)
        status = 130
    except OSError as error:
        if not _is_stdout_closed(error):
            raise
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = 0
    worker_names = ("compiler", "background", "compare")
    if any(thread.name.startswith(worker_names) for thread in threading.enumerate()):
        os._exit(status)  # Interpreter shutdown can crash while a thread is inside LLVM.
    gc.freeze()  # Skips the final garbage collection of every imported object.
    sys.exit(status)


def _resume_garbage_collection() -> None:
    """Exclude the imported objects from garbage collection, and make collections infrequent."""
    gc.freeze()
    gc.set_threshold(40_000, 20, 100)
    gc.enable()


def _is_stdout_closed(error: OSError) -> bool:
    """Return whether `error` is a broken pipe on stdout.

    Windows uses the same errno for other failures, so a second write distinguishes them.
    """
    from envs.file_io import is_broken_pipe

    if isinstance(error, BrokenPipeError):
        return True
    if is_broken_pipe(error):
        try:
            print(flush=True)
        except OSError:
            return True
    return False


def run_command(argv: Sequence[str], on_imported: Callable[[], None] = lambda: None) -> int:
    """Run the command in `argv`, and return its exit status."""
    from envs import InputError  # Imported here, so that Ctrl+C during the imports is handled too.
    from tui.cli.arguments import parse_arguments
    from tui.cli.progress import start_progress_timer

    try:
        args = parse_arguments(argv)
        start_progress_timer(getattr(args, "world", None))
        command = _import_command(args.command)
        on_imported()
        return command(args) or 0
    except InputError as error:
        print(f"qscope: {error}", file=sys.stderr)
        return 2


def _import_command(command: str) -> Callable[[Namespace], int | None]:
    """Import and return the `main` of `command`. Some need SciPy or Textual, which are slow."""
    main: Callable[[Namespace], int | None]
    match command:
        case "train":
            from tui.cli.train import main
        case "solve":
            from tui.cli.solve import main
        case "compare":
            from tui.cli.compare import main
        case "check":
            from tui.cli.check import main
        case "debug":
            from tui.cli.debug import main
        case "worlds":
            from tui.cli.worlds import main
        case _:
            from tui.cli.app import main
    return main
