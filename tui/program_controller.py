"""The app's side of `qscope debug`: it shows a program's report, and runs it again after edits."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from textual.app import App

from agent import Run
from agent.debugger.game import Game
from agent.tracing.program_runner import POLL_SECONDS, ProgramRunner
from agent.tracing.report import DebugReport, analyze_recording
from envs import InputError, make_world
from envs.errors import add_error_context
from tui.external_editor import open_editor
from tui.key_bindings import KeyBinding
from tui.screens.base_screen import BaseScreen
from tui.screens.main import MainScreen
from tui.screens.rerun import Rerun, RerunScreen
from tui.screens.sweeps import SweepsScreen
from tui.session.program import RecordedProgram
from tui.session.tabs import Tab
from tui.session.workers import WorkerPool


class ProgramController:
    def __init__(self, report: DebugReport, runner: ProgramRunner | None, watches: bool) -> None:
        """`runner` is None for a saved recording, which cannot be run again."""
        self.report, self._runner, self._watches = report, runner, watches
        self._program = _open_program(report)
        self._pending: object | None = None  # A token for the run in progress.
        self._noticed_file: str | None = None

    def make_tabs(self) -> list[Tab]:
        program = self._program
        return [Tab(Game(program.run if program else Run(make_world())), program=program)]

    def attach_to_app(self, app: App[None], main_screen: MainScreen) -> None:
        self._app, self._main_screen = app, main_screen
        self._workers = WorkerPool(lambda: app.call_later(self._collect_rerun))
        main_screen.get_extra_bindings = self._get_key_bindings
        self._show_sweeps()
        if self._runner:
            app.set_interval(POLL_SECONDS, self._check_files)

    @property
    def is_busy(self) -> bool:
        return self._pending is not None

    @property
    def _is_on_screen(self) -> bool:
        """Whether the user is looking at this program, and has not opened a world instead."""
        return self._program is None or self._main_screen.session.program is not None

    def _get_key_bindings(self) -> list[KeyBinding]:
        if not (self._runner and self._is_on_screen):
            return []
        label = "run the changed file" if self._noticed_file else "rerun"
        return [
            KeyBinding("r", "Run the program again", self._start_rerun, label, group="Start here"),
            KeyBinding(
                "E", "Edit it, at its fault", self._edit_program, "edit", group="Start here"
            ),
        ]

    def _push_screen(self, screen: BaseScreen) -> None:
        screen.get_extra_bindings = self._get_key_bindings
        self._app.push_screen(screen)

    def _show_sweeps(self) -> None:
        if (result := self.report.playable_result) and result.sweeps:
            self._push_screen(SweepsScreen(self.report, result, result.sweeps))

    def _run_command(self, command: Callable[[], object]) -> None:
        if isinstance(screen := self._app.screen, BaseScreen):
            screen.run_command(command)

    def _set_status(self, status: str) -> None:
        """Show `status` in place of the verdict, until it is cleared."""
        if self._program:
            self._program.status = status
        for screen in self._app.screen_stack:
            if isinstance(screen, SweepsScreen | RerunScreen):
                screen.status = status

    def _check_files(self) -> None:
        assert self._runner
        if self.is_busy or not self._is_on_screen or not (name := self._runner.find_changed_file()):
            return
        if self._watches:
            self._run_command(self._start_rerun)
        elif name != self._noticed_file:
            self._noticed_file = name
            status = f"{name} has changed since this was recorded. Press r to run it again."
            self._run_command(partial(self._set_status, status))

    def _start_rerun(self) -> None:
        if self._runner and not self.is_busy:
            self._pending, self._noticed_file = object(), None
            task = partial(_run_program, self._runner, self.report)
            self._workers.request_result("rerun", self._pending, lambda: task)
            self._set_status(f"Running {self._runner.name} again, with the same seed…")

    def _collect_rerun(self) -> None:
        self._workers.collect_results()
        report, program = self._workers.get_result("rerun", self._pending) or (None, None)
        error = self._workers.get_error_message("rerun", self._pending)
        rerun, self._pending = Rerun(self.report, report, error), None
        self._set_status("")
        is_playable = report is not None and report.playable_result is not None
        # A planner's screen stays if there is nothing to replace it with.
        retained_count = 1 + (self._program is None and not is_playable)
        while len(self._app.screen_stack) > retained_count:
            self._app.pop_screen()
        if report and is_playable:
            self.report, self._program = report, program
            if program:
                self._main_screen.session.open_run(program.run, "the rerun", program)
            self._show_sweeps()
        else:
            self._set_status("This is the last good recording, not of the file as it is now.")
        self._push_screen(RerunScreen(rerun))

    def _edit_program(self) -> None:
        program, screen = self._main_screen.session.program, self._app.screen
        fault = program.get_step_fault(program.run.steps) if program else None
        faults = [*filter(None, [fault]), *self.report.faults]
        locations = [fault.location for fault in faults if fault.location]
        if program:
            locations.append(program.get_step_location(program.run.steps))
        if isinstance(screen, RerunScreen) and (position := screen.rerun.error_position):
            open_editor(self._app, *position)
        elif locations and locations[0].source.cell:
            raise InputError(f"Open the notebook in Jupyter, and go to {locations[0]}.")
        elif locations:
            open_editor(self._app, locations[0].source.name, locations[0].line)
        else:
            open_editor(self._app, self.report.recording.name, 1)


def _open_program(report: DebugReport) -> RecordedProgram | None:
    """Return the playback of `report` at its first fault, or None if it has no Q-table."""
    if not (result := report.playable_result) or result.sweeps:
        return None
    program = RecordedProgram(report)
    program.run.seek(program.find_next_fault_step(0) if result.faults else 1)
    return program


def _run_program(
    runner: ProgramRunner, previous: DebugReport
) -> tuple[DebugReport, RecordedProgram | None]:
    recording = runner.record()
    with add_error_context(runner.name):
        report = analyze_recording(recording, previous.requested_world, previous.expected_rule)
    return report, _open_program(report)
