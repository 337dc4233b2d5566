"""The result of running a program again: its faults and its learning curve, before and now."""

import re
from typing import NamedTuple

import numpy as np
from textual.app import ComposeResult

from agent.tracing.descriptions import describe_verdict
from agent.tracing.report import DebugReport
from agent.tracing.reruns import compare_reports
from tui.formatting.spans import Line, Span, make_line, make_muted_span
from tui.key_bindings import KeyBinding
from tui.rendering.axes import XAxis
from tui.rendering.canvas import Canvas, truncate_text
from tui.rendering.line_chart import LineSeries, draw_line_chart
from tui.rendering.text import draw_lines, lay_out_lines
from tui.screens.base_screen import BaseScreen
from tui.screens.report import VERDICT_STYLES, ReportScreen
from tui.widgets.panel import Panel

_MIN_CHART_HEIGHT, _MAX_CURVE_POINTS, _MIN_BIN_SIZE = 8, 25, 5
_GROUP_STYLES = {"Fixed": "good", "New": "bad bold", "Still there": "bad"}
_TRACEBACK_POSITION = re.compile(r'File "([^"]+\.py)", line (\d+)')


class Rerun(NamedTuple):
    before: DebugReport
    after: DebugReport | None  # None if the program stopped before any training.
    error: str

    @property
    def traceback(self) -> str:
        return self.after.recording.traceback if self.after else self.error

    @property
    def error_position(self) -> tuple[str, int] | None:
        """The file and line of the traceback's innermost frame in the user's code."""
        frames = _TRACEBACK_POSITION.findall(self.traceback)
        positions = [(name, int(line)) for name, line in frames if "-packages" not in name]
        return positions[-1] if positions else None


class RerunScreen(BaseScreen):
    status = ""

    def __init__(self, rerun: Rerun) -> None:
        super().__init__()
        self.rerun, self._lines = rerun, _format_summary(rerun)
        curves = [
            _build_curve(rerun.before, "muted", "before"),
            _build_curve(rerun.after, "updated", "now"),
        ]
        self._curves = [curve for curve in curves if curve] if curves[1] else []

    def compose_body(self) -> ComposeResult:
        yield Panel(self._draw_rerun)

    def get_key_bindings(self) -> list[KeyBinding]:
        bindings = [KeyBinding("enter", "Go to the recording", self.close, "recording")]
        if (report := self.rerun.after) and (result := report.primary_result):
            show_report = lambda: self.open_screen(ReportScreen(report, result))  # noqa: E731
            bindings.append(KeyBinding("d", "Read the report", show_report, "report"))
        return bindings

    def _draw_rerun(self, canvas: Canvas) -> None:
        notice = self.message or self.status
        lines = [*([make_line("", Span(notice, "warn bold"))] if notice else []), *self._lines]
        traceback = self.rerun.traceback.splitlines()
        text_height = len(lay_out_lines(lines, canvas.width - 4))
        height = canvas.height
        if self._curves:
            height = min(text_height + len(traceback) + 2, canvas.height - _MIN_CHART_HEIGHT)
        inside = canvas.get_region(0, 0, canvas.width, height).draw_frame(
            f"{self.rerun.before.recording.name}, run again",
            [make_muted_span("with the same seed")],
        )
        draw_lines(inside.get_region(0, 0, inside.width - 1, inside.height), lines)
        row_count = max(inside.height - text_height, 0)
        # A traceback keeps its indentation, and its last lines matter most.
        for y, text in enumerate(traceback[-row_count:] if row_count else [], text_height):
            inside.draw_text(1, y, _clip_start(text, inside.width - 2))
        if self._curves:
            chart = canvas.get_region(0, height, canvas.width, canvas.height - height).draw_frame(
                "Total reward in each episode, averaged", bottom_right=[make_muted_span("episode")]
            )
            end = max(curve.x[-1] for curve in self._curves)
            draw_line_chart(chart, self._curves, XAxis(end, False))


def _clip_start(text: str, width: int) -> str:
    """Shorten `text`, keeping the end of a long path."""
    if _TRACEBACK_POSITION.search(text):
        return truncate_text(text[::-1], width)[::-1]
    return truncate_text(text, width)


def _format_summary(rerun: Rerun) -> list[Line]:
    if not rerun.after:
        failure = Span("not-recorded: This version could not be run.", "bad bold")
        return [make_line("", failure, " The last good recording is kept."), make_line("")]
    changes = compare_reports(rerun.before, rerun.after)
    verdict = Span(describe_verdict(rerun.after), VERDICT_STYLES[rerun.after.verdict])
    lines = [make_line("", verdict)]
    for label, faults in changes.list_fault_groups():
        style = _GROUP_STYLES.get(label, "warn")
        lines += [make_line("", Span(f"{label}: ", style), f"{fault.title}.") for fault in faults]
    return [*lines, *([make_line("", changes.performance)] if changes.performance else [])]


def _build_curve(report: DebugReport | None, style: str, label: str) -> LineSeries | None:
    result = report.primary_result if report else None
    if not result or not len(returns := result.episode_returns):
        return None
    bin_count = int(np.clip(len(returns) // _MIN_BIN_SIZE, min(len(returns), 2), _MAX_CURVE_POINTS))
    bins = np.array_split(returns, bin_count)
    ends = np.cumsum([len(values) for values in bins], dtype=float)
    return LineSeries(ends, np.array([values.mean() for values in bins]), style, label=label)
