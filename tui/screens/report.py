"""The debug report of a recording, with a key to seek to each finding."""

from collections.abc import Callable
from functools import partial

from textual.app import ComposeResult

from agent.analysis.findings import Finding
from agent.tracing.descriptions import (
    describe_recording,
    describe_result,
    describe_verdict,
    format_program_advice,
)
from agent.tracing.reference_training import run_reference_training
from agent.tracing.report import DebugReport, TableResult
from agent.tracing.verdicts import Verdict
from tui.formatting.findings import make_key_prompt, render_finding_lines
from tui.formatting.spans import Line, Span, make_line, make_muted_span
from tui.key_bindings import KeyBinding
from tui.rendering.text import lay_out_lines
from tui.screens.base_screen import BaseScreen
from tui.widgets.scroll_panel import ScrollPanel

VERDICT_STYLES = {
    Verdict.PASSED: "good bold",
    Verdict.FAILED: "bad bold",
    Verdict.UNCHECKED: "warn bold",
}


class ReportScreen(BaseScreen):
    def __init__(
        self, report: DebugReport, result: TableResult, seek_step: Callable[[int], object] = id
    ) -> None:
        super().__init__()
        self._report, self._result, self._seek_step = report, result, seek_step
        seekable_findings = [finding for finding in result.findings if finding.step]
        self._seekable_findings = seekable_findings[:9]  # One for each digit key.
        self._summary = describe_result(result)
        self._scroll_panel = ScrollPanel(self._lay_out_rows, "Report")

    def compose_body(self) -> ComposeResult:
        yield self._scroll_panel

    def get_key_bindings(self) -> list[KeyBinding]:
        bindings = [
            KeyBinding(
                str(number),
                f"Go to step {finding.step}",
                self._make_seek_command(finding),
                "show it",
            )
            for number, finding in enumerate(self._seekable_findings, 1)
        ]
        return bindings + self._scroll_panel.get_key_bindings()

    def prepare_frame(self) -> None:
        task = partial(run_reference_training, self._result)
        self.worker_pool.request_result("reference_findings", None, lambda: task)

    def _make_seek_command(self, finding: Finding) -> Callable[[], None]:
        return partial(self.close, partial(self._seek_step, finding.step or 0))

    def _lay_out_rows(self, width: int) -> list[list[Span]]:
        report, result = self._report, self._result
        verdict = Span(describe_verdict(report), VERDICT_STYLES[report.verdict])
        lines = [make_line("", verdict), make_line("")]
        lines += [*(make_line("", sentence) for sentence in self._summary), make_line("")]
        for finding in [*report.program_findings, *result.findings]:
            lines += self._format_finding(finding)

        reference_findings = self.worker_pool.get_result("reference_findings", None)
        if reference_findings is None:
            lines += [
                make_line("", make_muted_span("Training qscope's own learner, to compare…")),
                make_line(""),
            ]
        for finding in reference_findings or []:
            lines += self._format_finding(finding)
        others = "It has other trainings too. qscope debug --report tells of each."
        sentences = [
            *describe_recording(report),
            *([others] if len(report.distinct_results) > 1 else []),
        ]
        sentences += report.recording.traceback.splitlines()
        return lay_out_lines(
            [*lines, *(make_line("", make_muted_span(text)) for text in sentences)], min(width, 110)
        )

    def _format_finding(self, finding: Finding) -> list[Line]:
        lines = render_finding_lines(finding, format_program_advice)
        if finding in self._seekable_findings:
            key = str(self._seekable_findings.index(finding) + 1)
            lines.append(
                make_key_prompt(key, "to see that step.", self._make_seek_command(finding))
            )
        return [*lines, make_line("")]
