"""`qscope debug` for one program: in the app, as a report, or on every save with `--watch`."""

import secrets
import sys
import time
from argparse import Namespace
from collections import deque
from dataclasses import replace
from typing import TYPE_CHECKING

from agent.serialization.recordings import is_recording, save_recording
from agent.tracing.launcher import LaunchOptions
from agent.tracing.program_runner import POLL_SECONDS, ProgramRunner
from envs import InputError, World
from envs.errors import add_error_context
from tui.cli.output import print_to_stderr
from tui.cli.output_errors import OutputErrorCollector
from tui.cli.progress import show_progress, start_progress_timer

if TYPE_CHECKING:
    from agent.tracing.report import DebugReport


def debug_program(
    args: Namespace, options: LaunchOptions, world: World | None, errors: OutputErrorCollector
) -> int:
    """Open the first playable report in the app. Otherwise print it, and each later one."""
    uses_app = not (args.report or args.json) and sys.stdin.isatty() and sys.stdout.isatty()
    if options.seed is None and (uses_app or args.watch):  # Reruns need the same seed.
        options = replace(options, seed=secrets.randbelow(1_000_000))
    runner, previous = ProgramRunner(args.files[0], options), None
    while True:
        try:
            report = _make_report(args, runner, world, errors)
        except InputError as error:
            if not (args.watch and runner.has_program):
                raise
            print_to_stderr(f"qscope: {error}")
        else:
            from agent.tracing.reruns import compare_reports
            from tui.cli.debug_reports import print_report

            if uses_app and report.playable_result:
                from tui.cli.app import show_recording

                return show_recording(args, report, None if is_recording(runner.name) else runner)
            changes = compare_reports(previous, report) if previous else None
            print_report(args, report, errors, changes)
            if not args.watch:
                return report.verdict.exit_status
            previous = report
        _wait_for_change(runner)


def _make_report(
    args: Namespace, runner: ProgramRunner, world: World | None, errors: OutputErrorCollector
) -> "DebugReport":
    steps = deque([0], maxlen=1)
    with show_progress(lambda: f"Running {runner.name}: {steps[0]:,} steps (Ctrl+C stops it)"):
        recording = runner.record(steps.append)
    if args.watch and recording.was_interrupted:
        raise KeyboardInterrupt
    if args.save and recording.get_channels("step"):
        with errors.catch_write_errors(), show_progress(f"Saving {args.save}"):
            save_recording(recording, args.save)
    from agent.tracing.report import analyze_recording

    with add_error_context(recording.name), show_progress("Explaining the recording"):
        return analyze_recording(recording, world, args.expect)


def _wait_for_change(runner: ProgramRunner) -> None:
    print_to_stderr(f"Watching {runner.name} for changes. Ctrl+C stops.")
    while not (changed_file := runner.find_changed_file()):
        time.sleep(POLL_SECONDS)
    time.sleep(POLL_SECONDS / 2)  # An editor may still be writing.
    start_progress_timer()
    print_to_stderr(f"\n{changed_file} has changed. Running it again with the same seed.")
