"""The diagnosis screen: the findings, with a key to apply each one's advice."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
from textual.app import ComposeResult
from textual.containers import Horizontal

from agent import Run
from agent.analysis.findings import Finding, FindingLine, LineRole
from agent.settings import format_flags
from tui.dashboard.charts import draw_chart, request_chart
from tui.dashboard.scenes import get_colour_scale
from tui.formatting.findings import render_finding_lines
from tui.formatting.spans import Line, Span, make_line, make_muted_span
from tui.key_bindings import KeyBinding
from tui.rendering.board import BoardRenderer
from tui.rendering.canvas import Canvas
from tui.rendering.scene import Scene
from tui.rendering.text import lay_out_lines
from tui.screens.base_screen import BaseScreen
from tui.session.session import Session
from tui.session.solution_cache import SolutionCache
from tui.session.view_state import ViewState
from tui.widgets.panel import Panel
from tui.widgets.scroll_panel import ScrollPanel


class DiagnosisScreen(BaseScreen):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session, run = session, session.run
        self._solutions, self._board = SolutionCache(run, self.worker_pool), BoardRenderer()
        self._chart = ViewState().get_chart(run)
        subtitle = f"{run.learner.title}, step {run.steps}"
        self._scroll_panel = ScrollPanel(
            self._lay_out_rows, f"Diagnosis: {run.world.title}", subtitle
        )

    def compose_body(self) -> ComposeResult:
        yield Horizontal(Panel(self._draw_board), Panel(self._draw_chart), id="evidence")
        yield self._scroll_panel

    def get_key_bindings(self) -> list[KeyBinding]:
        advised = [finding for finding in self._get_findings() or [] if finding.advice][:9]
        bindings = [
            KeyBinding(
                str(number),
                f"Restart with {format_flags(finding.advice)}",
                self._make_advice_command(finding),
                "try it",
            )
            for number, finding in enumerate(advised, 1)
        ]
        return bindings + self._scroll_panel.get_key_bindings()

    def prepare_frame(self) -> None:
        self.worker_pool.request_result(
            "findings", None, partial(_make_diagnosis_task, self._session.run)
        )
        self._solutions.request_values(is_running=False)
        self._solutions.request_path(is_running=False)
        request_chart(self._solutions, self._chart, is_running=False)

    def _draw_board(self, canvas: Canvas) -> None:
        run, fixed_point = self._session.run, self._solutions.get_fixed_point()
        optimal = None if run.learner.predicts_v else self._solutions.get_optimal_values()
        flagged = next(
            (finding.states for finding in self._get_findings() or [] if finding.states), ()
        )
        scene = Scene(
            run.world,
            focus=flagged[0] if flagged else run.counters.state,
            action_scores=run.action_scores,
            optimal_mask=optimal.greedy_mask if optimal else None,
            values=run.q,
            exact_v=fixed_point.v if fixed_point else None,
            colour_scale=get_colour_scale(self._solutions),
            visits=run.visits if run.initial_table is None else None,
            path=self._solutions.get_path(),
            flagged_states=set(flagged),
        )
        legend = [Span("!", "bad bold reverse"), make_muted_span(" see below  ")] if flagged else []
        if optimal:
            legend += [Span("x", "bad bold reverse"), make_muted_span(" a wrong best move")]
        path_legend = (
            [Span("━", "route bold"), make_muted_span(" its route")] if len(scene.path) > 1 else []
        )
        self._board.draw(canvas, scene, path_legend if run.world.grid else [], legend)

    def _draw_chart(self, canvas: Canvas) -> None:
        draw_chart(canvas, self._session, self._solutions, self._chart, [], can_rewind=False)

    def _get_findings(self) -> list[Finding] | None:
        return self.worker_pool.get_result("findings", None)

    def _make_advice_command(self, finding: Finding) -> Callable[[], None]:
        session = self._session
        return lambda: self.close(
            partial(session.restart_run, session.run.settings.apply_changes(**finding.advice))
        )

    def _lay_out_rows(self, width: int) -> list[list[Span]]:
        findings = self._get_findings()
        lines: list[Line] = []
        if findings is None:
            lines.append(
                make_line(
                    "",
                    make_muted_span(
                        self.worker_pool.get_error_message("findings", None) or "Working it out…"
                    ),
                )
            )
        advice_count = 0
        for finding in findings or []:
            advice_count += bool(finding.advice)
            command = self._make_advice_command(finding)
            lines += render_finding_lines(finding, _format_advice, str(advice_count), command)
            lines.append(make_line(""))
        return lay_out_lines(lines, min(width, 110))[: -1 if findings else None]


def _format_advice(advice: Mapping[str, Any]) -> FindingLine:
    return FindingLine(LineRole.COMMAND, f"to restart with {format_flags(advice)}")


def _make_diagnosis_task(run: Run) -> Callable[[], list[Finding]]:
    """Snapshot `run`, which may advance after this screen closes, and return the diagnosis task."""
    snapshot = run.take_snapshot()
    initial_table = run.initial_table if run.steps == 0 and run.world.model else None

    def compute_findings() -> list[Finding]:
        from agent.analysis.diagnosis import diagnose_snapshot
        from agent.analysis.table_report import check

        if initial_table is not None:
            # Restore the terminal rows that the run has zeroed, as they may be the defect.
            loaded_table = np.where(
                snapshot.world.terminal_mask[:, None], initial_table, snapshot.q
            )
            report = check(loaded_table, snapshot.world, snapshot.settings)
            return report.get_ordered_findings()
        return diagnose_snapshot(snapshot)

    return compute_findings
