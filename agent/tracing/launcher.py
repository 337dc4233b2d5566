"""Recording of a program in a supervised subprocess."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from agent.debugger.signals import defer_signals
from agent.serialization.recordings import Recording
from agent.settings import SETTING_SPECS, make_int_parser, parse_setting
from agent.tracing.recorder.file_backups import restore_files
from agent.tracing.recorder.protocol import PROGRAM_END_REASONS, SUBSTITUTE_WARNINGS, RecordingJob
from agent.tracing.recorder.write_probe import MAX_WRITES
from agent.tracing.source_loader import PROGRAM_SUFFIXES, read_notebook_cells, resolve_interpreter
from agent.tracing.trace_reader import TraceReader
from envs.errors import InputError
from envs.file_io import MEGABYTE, FileName

MAX_STEPS = 3_000_000
# The limits on the total run time, and on the time between two steps.
RUN_TIMEOUT_SECONDS, STEP_TIMEOUT_SECONDS = 300, 20
MAX_OUTPUT_BYTES = 100 * MEGABYTE
_INTERRUPTED_MESSAGE = "It was cut short by Ctrl+C."
_RECORDER_PATH = Path(__file__).with_name("recorder") / "__main__.py"
_EXIT_TIMEOUT_SECONDS = 12
_parse_steps = make_int_parser(1, 10**8)
_HEADLESS_ENVIRONMENT = {
    "MPLBACKEND": "Agg",
    "SDL_VIDEODRIVER": "dummy",
    "SDL_AUDIODRIVER": "dummy",
}


@dataclass(frozen=True)
class LaunchOptions:
    """Options for running a program."""

    max_steps: int = MAX_STEPS
    seed: int | None = None
    step_function: str = "step"
    python: str | None = None
    arguments: Sequence[str] = ()
    inherits_stdin: bool = True  # Whether the program can read this process's piped input.


def make_launch_options(
    steps: Any, seed: Any, step_function: str | None, python: str | None, arguments: Sequence[str]
) -> LaunchOptions:
    """Validate the options as a user gives them. None selects each default."""
    return LaunchOptions(
        max_steps=MAX_STEPS if steps is None else parse_setting("steps", _parse_steps, steps),
        seed=None if seed is None else parse_setting("seed", SETTING_SPECS["seed"].parser, seed),
        step_function=step_function or "step",
        python=resolve_interpreter(python),
        arguments=list(map(str, arguments)),
    )


def read_program_cells(name: FileName) -> list[tuple[str, str]] | None:
    """Return a notebook's cells, or None for a script. Raise `InputError` for any other file."""
    path = Path(name).expanduser()
    if path.is_file() and path.suffix.lower() not in PROGRAM_SUFFIXES:
        raise InputError("this is not a .py file, a notebook or a whole recording.")
    return read_notebook_cells(path)


def record_program(
    name: FileName,
    options: LaunchOptions,
    on_progress: Callable[[int], object] = lambda steps: None,
    copied_path: Path | None = None,
) -> Recording:
    """Run the program `name` and return its trace.

    With `copied_path`, run that copy instead, in its directory. Ctrl+C stops the program and
    returns the partial trace.
    """
    path = copied_path or Path(name).expanduser()
    cells, python = read_program_cells(name), resolve_interpreter(options.python)
    hash_seed = {} if options.seed is None else {"PYTHONHASHSEED": str(options.seed % 2**32)}
    with defer_signals() as interrupts, ExitStack() as cleanups:
        job = RecordingJob(
            name=path.name if copied_path else str(name),
            path=str(path.absolute()),
            cells=cells,
            arguments=list(options.arguments),
            seed=options.seed,
            max_steps=options.max_steps,
            step_function=options.step_function.rpartition(".")[2],
            site_packages=_find_gymnasium_parent_directory(),
            backup_directory=cleanups.enter_context(tempfile.TemporaryDirectory(prefix="qscope-")),
            stdin_descriptor=_duplicate_redirected_stdin(cleanups)
            if options.inherits_stdin
            else None,
        )
        try:
            child = subprocess.Popen(
                [python, str(_RECORDER_PATH)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                pass_fds=[job.stdin_descriptor] if job.stdin_descriptor else [],
                # Jupyter runs a notebook in its own directory.
                cwd=None if cells is None and not copied_path else path.parent,
                env={**os.environ, **_HEADLESS_ENVIRONMENT, **hash_seed},
                # A new process group shields the child from Ctrl+C, and lets `killpg` end its
                # descendants.
                start_new_session=True,
            )
        except OSError as error:
            raise InputError(f"cannot run {python}: {error.strerror}.") from None
        reader = TraceReader(Recording(str(name)), path)
        with child:
            try:
                limit_message = _supervise_child(child, job, reader, interrupts, on_progress)
            finally:
                _kill_process_group(child)
                reader.join()
        was_stopped = (reader.end_reason or limit_message) not in ("", *PROGRAM_END_REASONS)
        restored_paths = restore_files(job.backup_directory) if was_stopped else []
    recording = _finalize_recording(reader, limit_message, options, python)
    recording.warnings += [
        f"The program did not finish, so {os.path.basename(file)} has its previous contents."
        for file in restored_paths
    ]
    if copied_path:
        original_directory = os.path.join(os.path.dirname(name), "")
        recording.traceback = recording.traceback.replace(
            f"{path.parent}{os.sep}", original_directory
        )
    recording.was_interrupted = bool(interrupts)
    return recording


def _duplicate_redirected_stdin(cleanups: ExitStack) -> int | None:
    """Return a descriptor for the child, or None if stdin is a terminal or cannot be passed."""
    if os.name != "posix" or sys.__stdin__ is None or os.isatty(0):
        return None
    descriptor = os.dup(0)
    cleanups.callback(os.close, descriptor)
    return descriptor


def _find_gymnasium_parent_directory() -> str:
    spec = find_spec("gymnasium")
    assert spec and spec.origin  # It is a required dependency.
    return str(Path(spec.origin).parents[1])


def _supervise_child(
    child: subprocess.Popen[bytes],
    job: RecordingJob,
    reader: TraceReader,
    interrupts: list[float],
    on_progress: Callable[[int], object],
) -> str:
    """Wait for `child` to exit. Return the message for the limit that it exceeded, or ""."""
    assert child.stdin
    reader.start(child)
    with suppress(OSError):
        child.stdin.write(json.dumps(job).encode() + b"\n")
        child.stdin.flush()
    start_time, limit_message = time.monotonic(), ""
    while not (limit_message or reader.trace_ended.wait(0.05) or child.poll() is not None):
        on_progress(reader.step_count)
        if interrupts:
            limit_message = _INTERRUPTED_MESSAGE
        elif reader.output_byte_count > MAX_OUTPUT_BYTES:
            limit_message = (
                f"It was cut short, as it had printed more than {MAX_OUTPUT_BYTES // MEGABYTE} MB."
            )
        elif time.monotonic() > reader.last_step_time + STEP_TIMEOUT_SECONDS:
            limit_message = (
                f"It was cut short, as it had taken no step for {STEP_TIMEOUT_SECONDS} seconds."
            )
        elif time.monotonic() > start_time + RUN_TIMEOUT_SECONDS:
            limit_message = f"It was cut short at the limit of {RUN_TIMEOUT_SECONDS // 60} minutes."
    with suppress(OSError):
        child.stdin.close()
    with suppress(subprocess.TimeoutExpired):
        child.wait(_EXIT_TIMEOUT_SECONDS)
    return limit_message


def _kill_process_group(child: subprocess.Popen[bytes]) -> None:
    with suppress(OSError):
        if hasattr(os, "killpg"):
            os.killpg(child.pid, signal.SIGKILL)
    child.kill()


def _finalize_recording(
    reader: TraceReader, limit_message: str, options: LaunchOptions, python: str
) -> Recording:
    recording, reason, detail = reader.build_recording(), reader.end_reason, reader.end_detail
    if not (recording.sources or reason or limit_message):
        output_hint = f" It said: {reader.last_output_line}" if reader.last_output_line else ""
        raise InputError(
            f"{python} could not run it. That must be Python 3.9 or later.{output_hint}"
        )
    recording.traceback = detail if reason == "crash" else ""
    substitutes = [name for name, text in SUBSTITUTE_WARNINGS.items() if text in recording.warnings]
    messages = {
        "finished": "",
        "crash": f"It crashed while it ran on qscope's substitute for {' and '.join(substitutes)}."
        if substitutes
        else "It crashed.",
        "shim": f"It was cut short by a bug in qscope, not in the program: {detail}.",
        "exit": "It ended with an error: "
        f"{reader.last_output_line if detail.isdigit() else detail}",
        "input": "It was cut short where it asked for input.",
        "steps": limit_message
        or f"It was cut short after {options.max_steps:,} steps, the limit of --steps.",
        "writes": f"It was cut short at the limit of {MAX_WRITES:,} writes to its tables.",
    }
    recording.stop_reason = messages.get(
        reason, limit_message or "It was ended before it had finished."
    )
    return recording
