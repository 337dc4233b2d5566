"""Construction of the `TableView` from the session: a table of Q, or of V for prediction."""

from dataclasses import replace

import numpy as np

from agent.analysis.formatting import format_number
from agent.learning.types import QTable
from agent.solver.policies import get_greedy_mask
from envs.model import FloatArray
from tui.dashboard.scenes import (
    MAX_ANNOTATIONS,
    get_colour_scale,
    get_displayed_state,
    get_fixed_point_name,
)
from tui.formatting.spans import Span, make_muted_span
from tui.formatting.updates import get_bootstrap_cells, get_update_step
from tui.rendering.table import TableColumns, TableSection, TableView
from tui.session.session import Session

_EXACT_DECIMALS = 14  # Hides the solver's rounding error in a value of 0.


def get_table_title(session: Session) -> str:
    return "V-table" if session.run.learner.predicts_v else "Q-table"


def build_table_view(session: Session) -> TableView:
    view = _build_q_view(session)
    return _convert_to_v_view(view, session) if session.run.learner.predicts_v else view


def _convert_to_v_view(view: TableView, session: Session) -> TableView:
    """Replace the actions' columns with V, and with its exact value and error once known."""
    run, exact = session.run, session.solutions.get_fixed_point()
    names = ("V", "exact Vπ", "error") if run.world.has_model else ("V",)

    def get_values(states: list[int]) -> FloatArray:
        v = run.q[states].max(axis=1)
        exact_v = exact.v[states].round(_EXACT_DECIMALS) if exact else np.full(len(states), np.nan)
        return np.column_stack([v, exact_v, v - exact_v][: len(names)])

    def get_first_column(cell: tuple[int, int] | None) -> tuple[int, int] | None:
        return (cell[0], 0) if cell else None

    return replace(
        view,
        columns=TableColumns(names, (), np.broadcast_to(True, (run.world.n_states, len(names)))),
        sections=[TableSection("", get_values)],
        updated_cell=get_first_column(view.updated_cell),
        selected_cell=get_first_column(view.selected_cell),
        bootstrap_cells={(state, 0) for state, _ in view.bootstrap_cells},
        other_updated_cells={(state, 0) for state, _ in view.other_updated_cells},
        exact_values=None,
        optimal_mask=None,
        on_select=lambda state, _: view.on_select(state, None),
    )


def _build_q_sections(session: Session) -> list[TableSection]:
    run, view = session.run, session.view_state.table

    def make_section(name: str, q: QTable) -> TableSection:
        mask = run.world.action_mask
        return TableSection(
            name, lambda rows: q[rows], lambda rows: get_greedy_mask(q[rows], mask[rows])
        )

    sections = [make_section("learned" if view == "learned" else "Q", run.q)]
    if view == "twins" and len(run.learner.table_names) > 1:
        sections += map(make_section, run.learner.table_names, run.learner.get_tables(run.agent))
    elif view == "truth" and (fixed_point := session.solutions.get_fixed_point()):

        def compute_error(rows: list[int]) -> FloatArray:
            available = run.world.action_mask[rows]
            return np.subtract(
                run.q[rows], fixed_point.q[rows], out=np.zeros(available.shape), where=available
            )

        sections += [
            TableSection(
                get_fixed_point_name(run),
                lambda rows: fixed_point.q[rows],
                lambda rows: fixed_point.greedy_mask[rows],
            ),
            TableSection("error", compute_error),
        ]
    return sections


def _build_q_view(session: Session) -> TableView:
    run, view_state, last = session.run, session.view_state, get_update_step(session.run)
    fixed_point, sections = session.solutions.get_fixed_point(), _build_q_sections(session)
    shows_update = last is not None and session.is_watchable
    annotations = run.learner.get_annotations(run.agent, MAX_ANNOTATIONS) if shows_update else []
    names = run.learner.table_names
    shows_separate_tables = len(names) > 1 and [section.name for section in sections[1:]] == list(
        names
    )
    colour_scale = get_colour_scale(session.solutions)
    return TableView(
        run.world,
        TableColumns(run.world.actions, run.world.directions, run.world.action_mask),
        sections,
        current_state=get_displayed_state(session),
        updated_cell=(last.state, last.action) if last and shows_update else None,
        updated_section=1 + last.table_index if last and shows_separate_tables else 0,
        bootstrap_cells=get_bootstrap_cells(run) if shows_update else set(),
        bootstrap_section=1 + (last.table_index - 1) % len(names)
        if last and shows_separate_tables
        else 0,
        colour_scale=colour_scale,
        exact_values=fixed_point.v
        if fixed_point and colour_scale and colour_scale.low == 0 and not session.is_manual
        else None,
        other_updated_cells={annotation[:2] for annotation in annotations}
        | {*(run.last_writes or ())},
        selected_cell=None
        if view_state.selected_state is None
        else view_state.get_selected_cell(run),
        optimal_mask=fixed_point.greedy_mask
        if fixed_point and view_state.table == "truth"
        else None,
        on_select=view_state.select_cell,
    )


def format_table_caption(session: Session) -> list[Span]:
    if not session.run.world.has_model:
        return [make_muted_span("no exact answer here")]
    shows_truth = session.view_state.table == "truth" or session.run.learner.predicts_v
    if shows_truth and session.solutions.get_fixed_point() is None:
        return [Span(session.solutions.explain_missing_solution(), "warn")]
    evaluation = session.solutions.get_evaluation(session.scheduler.is_active)
    if session.run.learner.predicts_v:
        error = format_number(evaluation.rms_error, 3) if evaluation else "…"
        return [make_muted_span("RMS error "), Span(error, "bold")]
    if shows_truth and evaluation and evaluation.max_error is not None:
        return [
            make_muted_span("largest error "),
            Span(format_number(evaluation.max_error, 3), "bold"),
        ]
    return [
        Span("[updated]", "updated"),
        Span(" <learned from>", "source"),
        make_muted_span(" * best"),
    ]
