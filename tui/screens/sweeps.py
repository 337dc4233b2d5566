"""The sweeps of a recorded planner on the board, with the selected state's backups written out."""

from functools import partial

import numpy as np
from textual.app import ComposeResult

from agent.analysis.formatting import format_number
from agent.analysis.rounding import format_rounded, round_weighted_sum
from agent.tracing.descriptions import describe_verdict, get_rule_title
from agent.tracing.planner_sweeps import PlannerSweeps, WrittenBackup
from agent.tracing.report import DebugReport, TableResult
from envs.model import DIRECTIONS
from tui.formatting.spans import NO_BREAK, Line, Span, make_bold_span, make_line, make_muted_span
from tui.key_bindings import KeyBinding
from tui.rendering.board import BoardRenderer
from tui.rendering.canvas import Canvas
from tui.rendering.scene import ColourScale, Scene
from tui.rendering.text import draw_lines
from tui.screens.base_screen import BaseScreen
from tui.screens.report import ReportScreen
from tui.session.view_state import get_neighbour
from tui.widgets.panel import Panel

_SWEEP_SECONDS = 0.25
_MAX_BACKUP_ROWS = 6
_OTHER_ROW_COUNT = 5  # The frame, the summary, the legend and the verdict.
_LEGEND = "mean reward + (γ × probability)×value of each next state"


class SweepsScreen(BaseScreen):
    status = ""  # If set, it is shown in place of the verdict.

    def __init__(self, report: DebugReport, result: TableResult, sweeps: PlannerSweeps) -> None:
        super().__init__()
        self._report, self._result, self._sweeps = report, result, sweeps
        self._boards = BoardRenderer(), BoardRenderer()
        self._backup_row_count = min(max(sweeps.max_backup_count, 2), _MAX_BACKUP_ROWS)
        self._sweep, self._is_playing = 1, False
        self._state = int(np.argmax(abs(sweeps.values[1] - sweeps.values[0])))

    def compose_body(self) -> ComposeResult:
        yield Panel(self._draw_sweep)

    def get_key_bindings(self) -> list[KeyBinding]:
        report_screen = partial(ReportScreen, self._report, self._result)
        return [
            KeyBinding(
                "space",
                "Sweep on, or pause",
                self._toggle_playback,
                "pause" if self._is_playing else "run",
            ),
            KeyBinding("n", "One sweep", lambda: self._seek(self._sweep + 1), "sweep"),
            KeyBinding("b", "One sweep back", lambda: self._seek(self._sweep - 1), "back"),
            KeyBinding(
                "f", "Go to the last sweep", partial(self._seek, len(self._sweeps.values)), "end"
            ),
            KeyBinding("r", "Start again", partial(self._seek, 1), "restart"),
            KeyBinding("d", "Show the report", lambda: self.open_screen(report_screen()), "report"),
            *(
                KeyBinding(
                    direction,
                    f"Select the state {direction}",
                    partial(self._move_selection, direction),
                )
                for direction in DIRECTIONS
            ),
        ]

    def get_back_bindings(self) -> list[KeyBinding]:
        return []

    def on_mount(self) -> None:
        self._timer = self.set_interval(_SWEEP_SECONDS, self._handle_timer, pause=True)

    def _seek(self, sweep: int) -> None:
        self._sweep = min(max(sweep, 1), len(self._sweeps.values) - 1)

    def _set_selection(self, state: int) -> None:
        self._state = state

    def _move_selection(self, direction: str) -> None:
        self._state = get_neighbour(self._sweeps.world, self._state, direction)

    def _toggle_playback(self) -> None:
        self._is_playing = not self._is_playing
        (self._timer.resume if self._is_playing else self._timer.pause)()

    def _handle_timer(self) -> None:
        self._seek(self._sweep + 1)
        if self._sweep == len(self._sweeps.values) - 1 and self._is_playing:
            self._toggle_playback()
        self.repaint_panels()

    def _draw_sweep(self, canvas: Canvas) -> None:
        sweeps, lines = self._sweeps, self._format_backups(canvas.width >= 120)
        height = self._backup_row_count + _OTHER_ROW_COUNT
        tables = [(self._result.analysis.name, sweeps.values[self._sweep])]
        tables += [] if sweeps.exact_values is None else [("exact V", sweeps.exact_values)]
        scale = ColourScale.from_values(np.array([values for _, values in tables]))
        width = canvas.width // len(tables)
        for index, (label, values) in enumerate(tables):
            scene = Scene(
                sweeps.world,
                self._state,
                selected_state=self._state,
                values=values,
                colour_scale=scale,
                has_numbers=True,
                on_select=self._set_selection,
            )
            region = canvas.get_region(index * width, 0, width, canvas.height - height)
            self._boards[index].draw(region, scene, [make_muted_span(label)])
        number = sweeps.sweep_count if self._sweep == len(sweeps.values) - 1 else self._sweep
        inside = canvas.get_region(0, canvas.height - height, canvas.width, height).draw_frame(
            get_rule_title(self._result).capitalize(),
            [make_muted_span(f"sweep {number:,} of {sweeps.sweep_count:,}, arrows select a state")],
        )
        draw_lines(inside, lines)

    def _format_backups(self, names_states: bool) -> list[Line]:
        sweeps, state, faults = self._sweeps, self._state, self._result.faults
        before, after = sweeps.values[self._sweep - 1 : self._sweep + 1, state]
        summary = [
            make_bold_span(f"V({sweeps.world.get_state_name(state)})"),
            Span(f" goes from {format_number(before)} to "),
            Span(format_number(after), "updated bold"),
        ]
        if sweeps.exact_values is not None:
            summary.append(
                make_muted_span(
                    f". Its exact value is {format_number(sweeps.exact_values[state])}."
                )
            )
        backups = sweeps.list_backups(self._sweep, state)
        lines = [self._format_backup(x, after, names_states) for x in backups]
        if not backups:
            is_terminal = sweeps.world.terminal_mask[state]
            reason = (
                "The episode has ended here."
                if is_terminal
                else "No backup of this state was traced."
            )
            lines = [make_line("", make_muted_span(reason))]
        verdict = (
            Span(f"{faults[0].title}.", "bad bold")
            if faults
            else make_muted_span(describe_verdict(self._report))
        )
        if notice := self.message or self.status:
            verdict = Span(notice, "warn bold")
        legend = make_line("backup", make_muted_span(_LEGEND), drop_priority=3)
        return [make_line("", *summary), *[legend] * bool(backups), *lines, make_line("", verdict)]

    def _format_backup(self, backup: WrittenBackup, written: float, names_states: bool) -> Line:
        """Return "reward + Σ γp × V", highlighted if it is the value that the program wrote."""
        name_state = self._sweeps.world.get_state_name
        weights, states, values = ([term[index] for term in backup.terms] for index in range(3))
        reward, products, result = round_weighted_sum(backup.reward, weights, values, backup.value)
        terms = [
            f"{format_rounded(weight)}×{format_rounded(value, is_operand=True)}"
            + f"{NO_BREAK}[V({name_state(int(state))})]" * names_states
            for (weight, value), state in zip(products, states, strict=True)
        ]
        is_written = np.isclose(backup.value, written, 1e-6, 1e-12)
        text = " + ".join([format_rounded(reward), *terms])
        text += f" ={NO_BREAK}{format_rounded(result)}"
        span = Span(text, "updated bold" if is_written else "")
        return make_line(backup.label, span, drop_priority=1 if is_written else 2)
