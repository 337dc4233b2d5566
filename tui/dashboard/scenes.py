"""Construction of the board's `Scene` from the session."""

from dataclasses import replace

import numpy as np

from agent import Run
from agent.analysis.formatting import format_number
from agent.analysis.grading import get_next_state_probabilities
from agent.learning.types import QTable
from envs.model import DIRECTIONS, NO_SLIP, FloatArray
from tui.formatting.spans import ARROWS, Span, make_muted_span
from tui.formatting.updates import get_update_step, has_bootstrap
from tui.rendering.scene import ColourScale, Scene, get_action_glyph
from tui.session.session import Session
from tui.session.solution_cache import SolutionCache

MAX_ANNOTATIONS = 500


def get_displayed_state(session: Session) -> int:
    """Return the state in which to draw the agent. A terminal state stays until the next step."""
    run = session.run
    if session.is_manual:
        return session.manual.get_displayed_players()[0].state
    return run.last.next_state if run.last else run.counters.state


def get_colour_scale(solutions: SolutionCache) -> ColourScale | None:
    """Return a scale over the exact values. It is fixed, so brightness changes only by learning."""
    fixed_point, world = solutions.get_fixed_point(), solutions.run.world
    if fixed_point is None or not np.isfinite(values := fixed_point.v[world.reachable_mask]).any():
        return None
    values = values[np.isfinite(values)]
    high = max(float(values.max()), solutions.run.settings.initial_q)
    if (world.rewards and world.rewards[1:] == (0, 0)) or values.min() == high:
        # Start at 0, so that states without reward are dark.
        return ColourScale(min(0.0, float(values.min())), high)
    return ColourScale(
        float(values.min()), high if solutions.run.settings.initial_q else float(values.max())
    )


def build_scene(session: Session, progress: float = 1.0) -> Scene:
    run, view_state, solutions = session.run, session.view_state, session.solutions
    view, agent, last = view_state.get_board(run), get_displayed_state(session), run.last
    update = get_update_step(run) if session.is_watchable else None
    exact, fixed_point = solutions.get_exact_values(), solutions.get_fixed_point()
    scene = Scene(
        run.world,
        focus=agent if view_state.selected_state is None else view_state.selected_state,
        zoomed=view_state.selected_state is not None or session.is_manual,
        agent=agent,
        selected_state=view_state.selected_state,
        action_scores=run.action_scores,
        values=run.q,
        exact_v=fixed_point.v if fixed_point and view in ("policy", "values", "q") else None,
        colour_scale=get_colour_scale(solutions),
        visits=run.visits if run.initial_table is None and view in ("policy", "values") else None,
        value_label=("Vπ" if run.learner.predicts_v else "V*")
        if view == "exact"
        else "seems worth",
        has_numbers=view not in ("policy", "q"),
        wedge_values=run.q if view == "q" else None,
        annotations=_get_annotations(run) if session.is_watchable else {},
        path=solutions.get_path() if view_state.shows_path else (),
        last_step=last if session.is_watchable and last and agent == last.next_state else None,
        progress=progress,
        updated_cell=(update.state, update.action) if update else None,
        bootstrap_state=update.next_state if update and has_bootstrap(update) else None,
        on_select=view_state.select_cell,
    )
    if view == "visits":
        scene.values, scene.value_kind, scene.colour_scale = run.visits, "count", None
    elif view == "exact":
        scene.action_scores, scene.values = (exact.policy, exact.v) if exact else (None, None)
        scene.has_numbers = exact is not None
    elif view == "error" and fixed_point:
        scene.values, scene.value_kind, scene.colour_scale = (
            _compute_row_maxima(run.q) - _compute_row_maxima(fixed_point.q),
            "error",
            None,
        )
        scene.optimal_mask = fixed_point.greedy_mask
    return _adapt_to_manual_mode(scene, session) if session.is_manual else scene


def _compute_row_maxima(q: QTable) -> FloatArray:
    return np.ascontiguousarray(q.T).max(axis=0)  # Several times as fast as max(axis=1).


def _adapt_to_manual_mode(scene: Scene, session: Session) -> Scene:
    """Adapt `scene` to manual mode: show the players and outcomes, and hide the update."""
    manual, run = session.manual, session.run
    player, opponent = manual.get_displayed_players()
    scene = replace(
        scene,
        opponent=opponent.state if opponent else None,
        updated_cell=None,
        bootstrap_state=None,
        annotations={},
    )
    if (
        run.world.model
        and not player.has_ended
        and (run.world.slip or manual.previewed_action is not None or manual.has_action_list)
    ):
        scene.next_state_probabilities = get_next_state_probabilities(
            run.world, player.state, manual.get_highlighted_action()
        )
    if session.view_state.get_board(run) == "policy" or not manual.options.shows_hints:
        scene.action_scores = scene.wedge_values = scene.optimal_mask = None
        scene.has_numbers, scene.path = False, ()
    if not manual.options.shows_hints or not run.visits.any():
        scene.values = scene.visits = None
    return scene


def _get_annotations(run: Run) -> dict[int, str]:
    """Return a label per state from the learner's memory."""
    learner, world = run.learner, run.world
    if len(tables := learner.get_tables(run.agent)) > 1 and world.n_states <= MAX_ANNOTATIONS:
        greedy_actions = np.array([table.argmax(axis=1) for table in tables]).T
        has_disagreement = run.visits.any(axis=1) & (np.ptp(greedy_actions, axis=1) > 0)
        return {
            state: " ".join(
                name + get_action_glyph(world, action)
                for name, action in zip(learner.table_names, greedy_actions[state], strict=True)
            )
            for state in np.flatnonzero(has_disagreement).tolist()
        }
    return {
        annotation.state: annotation.label
        if annotation.value is None
        else f"{annotation.label} {format_number(annotation.value, 2)}"
        for annotation in learner.get_annotations(run.agent, MAX_ANNOTATIONS)
        if annotation.label
    }


def format_board_caption(session: Session) -> list[Span]:
    step, world = session.run.last, session.run.world
    view = session.view_state.get_board(session.run)
    if view in ("exact", "error") and session.solutions.get_exact_values() is None:
        return [Span(session.solutions.explain_missing_solution(), "warn")]
    if (
        step
        and step.slip != NO_SLIP
        and session.is_watchable
        and get_displayed_state(session) == step.next_state
    ):
        chose = f"{ARROWS[world.directions[step.action]]} {world.actions[step.action]}"
        direction = DIRECTIONS[step.slip]
        return [Span(f"chose {chose}, slipped {ARROWS[direction]} {direction}", "slip bold")]
    if (
        session.is_manual
        and (opponent := session.manual.get_displayed_players()[1])
        and (world.board == "line" or (world.grid and len(world.grid.layers) == 1))
    ):
        player_name, opponent_name = (
            world.get_state_name(get_displayed_state(session)),
            world.get_state_name(opponent.state),
        )
        return [
            Span("you", "bold"),
            make_muted_span(f" are on {player_name}, the "),
            Span("rival", "slip bold"),
            make_muted_span(f" on {opponent_name}"),
        ]
    if view == "error":
        suffix = "" if session.run.learner.predicts_v else "; x is a wrong move"
        return [make_muted_span(f"learned minus {get_fixed_point_name(session.run)}{suffix}")]
    if session.view_state.shows_path and world.slip:
        return [make_muted_span("the likeliest route")]
    return []


def get_fixed_point_name(run: Run) -> str:
    if run.learner.predicts_v:
        return "Vπ"
    return "Qπ" if run.learner.on_policy else "Q*"
