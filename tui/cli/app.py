"""`qscope` without a command: the interactive app."""

import asyncio
import gc
import math
import os
import sys
from argparse import Namespace
from collections.abc import Callable
from typing import TYPE_CHECKING

from agent import Run
from agent.analysis.formatting import format_count
from agent.debugger.game import Game
from agent.debugger.signals import defer_signals
from agent.learning.rule_files import RuleKey
from agent.settings import make_float_parser, parse_setting
from envs import InputError
from tui.cli.options import get_setting_overrides, open_run, parse_env_options
from tui.cli.output import print_to_stderr
from tui.formatting.numbers import sanitize_text
from tui.session.autosave import AutosaveStore
from tui.session.tabs import Tab

if TYPE_CHECKING:
    from agent.tracing.program_runner import ProgramRunner
    from agent.tracing.report import DebugReport
    from tui.app import QscopeApp
    from tui.program_controller import ProgramController


def main(args: Namespace) -> int:
    if not args.resume:
        return show_run(args, lambda: open_run(args), args.paused or bool(args.load))
    overrides = get_setting_overrides(args)
    algo = overrides.pop("algo") if isinstance(overrides.get("algo"), RuleKey) else None
    if args.load or overrides:
        raise InputError("--resume opens your runs as they were. Change their settings with s.")
    autosave = AutosaveStore()
    return _launch_app(
        args, lambda: autosave.load_tabs(args.world, parse_env_options(args), algo), True, autosave
    )


def show_run(args: Namespace, make_run: Callable[[], Run], paused: bool) -> int:
    def make_tabs() -> list[Tab]:
        tab = Tab(Game(make_run()))
        if not (args.load and get_setting_overrides(args)):
            tab.mark_saved()  # The same command reproduces it.
        return [tab]

    return _launch_app(args, make_tabs, paused, AutosaveStore())


def show_recording(args: Namespace, report: "DebugReport", runner: "ProgramRunner | None") -> int:
    """Open `report` in the app, and return the exit status of the last report that it showed."""
    from tui.program_controller import ProgramController

    controller = ProgramController(report, runner, args.watch)
    status = _launch_app(args, controller.make_tabs, True, AutosaveStore(), controller)
    if traceback := controller.report.recording.traceback:
        print_to_stderr("\n".join(map(sanitize_text, traceback.splitlines())))
    return status or controller.report.verdict.exit_status


def _launch_app(
    args: Namespace,
    make_tabs: Callable[[], list[Tab]],
    paused: bool,
    autosave: AutosaveStore,
    controller: "ProgramController | None" = None,
) -> int:
    speed = None
    if args.speed is not None:
        is_max = args.speed.lower() == "max"
        speed = math.inf if is_max else parse_setting("speed", _parse_speed, args.speed)
    tabs, lesson = make_tabs(), None
    if args.lesson is not None:
        from tui.lessons.loader import find_lesson

        lesson = find_lesson(args.lesson)
    if not (sys.stdin and sys.stdin.isatty() and sys.stdout.isatty()):
        raise InputError("the app needs a terminal. Without one, use `qscope train`.")

    os.environ.setdefault("TEXTUAL_FPS", "240")  # Sets the repaint latency, not the frame rate.
    from tui.app import QscopeApp

    app = QscopeApp(
        tabs,
        paused=paused,
        manual=args.manual,
        speed=speed,
        lesson=lesson,
        ascii_only=args.ascii,
        light=args.light,
        autosave=autosave,
        controller=controller,
    )
    if autosave.errors:
        app.main_screen.show_message(f"A kept run was not opened. {autosave.errors[0]}")
    elif len(tabs) > 1:
        app.main_screen.show_message(
            f"Resumed {len(tabs)} runs. w has each world's, and z the earlier ones."
        )
    # With the default 5 ms interval, the compiler and solver threads would stall the UI.
    sys.setswitchinterval(0.0005)
    _run_event_loop(app)
    for error in autosave.errors:
        print_to_stderr(f"qscope: a run was not kept: {error}")
    if autosave.saved_count:
        print_to_stderr(
            f"Kept {format_count(autosave.saved_count, 'run')}. To carry on: qscope --resume"
        )
    return app.return_code or (2 if autosave.errors else 0)


def _run_event_loop(app: "QscopeApp") -> None:
    """Run `app`. On any exit, autosave the runs and restore the terminal."""
    loop = asyncio.new_event_loop()
    asyncio.set_event_loop(loop)

    def save_and_exit() -> None:
        app.save_open_runs()
        if not sys.stdin.isatty():  # The terminal has hung up, and writing to it would block.
            os._exit(0)
        app.exit()

    def schedule_wakeup(module_count: int) -> None:
        """Wake the main thread periodically, because Python runs signal handlers only there."""
        if module_count != len(sys.modules):
            _tune_garbage_collector()
        loop.call_later(0.25, schedule_wakeup, len(sys.modules))

    loop.call_later(0.5, schedule_wakeup, 0)
    with defer_signals(lambda: loop.call_soon_threadsafe(save_and_exit)):
        try:
            app.run(loop=loop)
        finally:
            if not app.has_autosaved:
                app.save_open_runs()


def _tune_garbage_collector() -> None:
    """Collect garbage often, in small passes.

    Rendering creates reference cycles.

    A long pass would delay input.

    """
    gc.freeze()
    gc.set_threshold(2000, 3, 10)


def _parse_speed(text: str) -> float:
    try:
        return make_float_parser(0.01, 1e12)(text)
    except ValueError:
        raise ValueError("max, or a finite number of steps a second from 0.01") from None
