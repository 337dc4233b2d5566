"""The board of a world whose states form a line: value against state, above a row of states."""

from functools import partial

import numpy as np

from envs.model import FloatArray, IntArray
from tui.formatting.numbers import get_bar_glyph
from tui.formatting.spans import Span, mark_bootstrap_value, mark_updated_value
from tui.rendering.axes import XAxis, round_up_tick_interval
from tui.rendering.canvas import Canvas
from tui.rendering.line_chart import LineSeries, draw_line_plot
from tui.rendering.scene import Scene, get_action_glyph

_TRACK_HEIGHT = 2  # The players and annotations, and the states' names.
_MIN_HEIGHT_FOR_ACTIONS = 6
_MIN_NAME_WIDTH, _MIN_WIDTH = 4, 8


def draw_line_board(canvas: Canvas, scene: Scene) -> None:
    world, states = scene.world, np.flatnonzero(scene.world.reachable_mask)
    greedy_mask = scene.get_greedy_actions(states)
    has_actions = canvas.height >= _MIN_HEIGHT_FOR_ACTIONS and bool(greedy_mask.any())
    if canvas.width < _MIN_WIDTH:
        return
    y = canvas.height - _TRACK_HEIGHT - has_actions
    # The half state of margin at each end leaves room for the names there.
    x_axis = XAxis(world.n_states, False)
    series = _build_series(scene, states)
    plot = canvas.get_region(0, 0, canvas.width, y)
    area = draw_line_plot(plot, series, x_axis, 0.0) if series else None
    left, width = (
        (area.get_relative_offset(canvas)[0], area.width) if area else (1, canvas.width - 2)
    )
    columns = left + ((np.arange(world.n_states) + 0.5) / world.n_states * width).astype(int)
    if has_actions:
        _draw_actions(canvas.get_region(0, y, canvas.width, 1), scene, columns[states], greedy_mask)
    _draw_track(canvas.get_region(0, y + has_actions, canvas.width, _TRACK_HEIGHT), scene, columns)
    if on_select := scene.on_select:
        canvas.add_point_handler(lambda x, _: partial(on_select, int(abs(columns - x).argmin())))


def _build_series(scene: Scene, states: IntArray) -> list[LineSeries]:
    def make_series(values: FloatArray, style: str, label: str) -> list[LineSeries]:
        is_finite = np.isfinite(values)
        series = LineSeries(states[is_finite] + 0.5, values[is_finite], style, label=label)
        return [series] if is_finite.any() else []

    if scene.values is None:
        return []
    label = {"count": "visits", "error": "error"}.get(scene.value_kind, "V")
    exact = [] if scene.exact_v is None else make_series(scene.exact_v[states], "muted", "exact")
    return exact + make_series(scene.get_state_values(states).astype(float), "updated", label)


def _draw_actions(row: Canvas, scene: Scene, columns: IntArray, greedy_mask: np.ndarray) -> None:
    """Draw each state's first greedy action: as an arrow, or as a bar whose height is its index."""
    world = scene.world
    for x, actions in zip(columns.tolist(), greedy_mask, strict=True):
        if actions.any():
            action = int(actions.argmax())
            bar = get_bar_glyph(action / len(world.actions))
            row.draw_text(
                x, 0, get_action_glyph(world, action) if world.directions else bar, "chart"
            )
    if not world.directions:
        row.draw_text(int(columns[-1]) + 2, 0, world.get_event_name("action"), "chart bold")


def _draw_track(canvas: Canvas, scene: Scene, columns: IntArray) -> None:
    world = scene.world

    def draw_span(state: int, y: int, span: Span) -> None:
        x = int(columns[state]) - len(span.text) // 2
        canvas.draw_text(max(0, min(x, canvas.width - len(span.text))), y, span.text, span.style)

    spacing = max(columns[-1] - columns[0], 1) / max(world.n_states - 1, 1)
    interval = 1 if spacing >= _MIN_NAME_WIDTH else int(round_up_tick_interval(5 / spacing))
    canvas.draw_text(int(columns[0]), 0, "─" * int(columns[-1] - columns[0]), "faint")
    for state in range(0, world.n_states, interval):
        draw_span(
            state, 0, Span("■", "muted") if world.terminal_mask[state] else Span("┴", "faint")
        )
        draw_span(state, 1, Span(world.get_state_name(state), "muted"))
    for state, label in scene.annotations.items():
        draw_span(state, 0, Span(label if len(label) < max(spacing, 2) else "•", "warn bold"))
    for state, probability in scene.next_state_probabilities.items():
        is_clear_of_agent = abs(columns[state] - columns[scene.focus]) >= _MIN_NAME_WIDTH
        draw_span(state, 0, Span(f"{probability:.0%}" if is_clear_of_agent else "◆", "warn"))
    for state in scene.flagged_states:
        draw_span(state, 0, Span("!", "bad bold"))
    if scene.bootstrap_state is not None:
        name = world.get_state_name(scene.bootstrap_state)
        draw_span(scene.bootstrap_state, 1, mark_bootstrap_value(name))
    if scene.updated_cell:
        name = world.get_state_name(scene.updated_cell[0])
        draw_span(scene.updated_cell[0], 1, mark_updated_value(name))
    if scene.selected_state is not None:
        name = world.get_state_name(scene.selected_state)
        draw_span(scene.selected_state, 1, Span(name, "warn bold reverse"))
    _draw_players(canvas, scene, columns)


def _draw_players(canvas: Canvas, scene: Scene, columns: IntArray) -> None:
    agent_x = None if scene.agent is None else int(columns[scene.agent])
    if scene.opponent is not None:
        x = int(columns[scene.opponent])
        if agent_x is not None and abs(x - agent_x) < 2:  # Keeps both players visible.
            x = agent_x + (2 if x >= agent_x else -2)
        canvas.draw_text(x, 0, "r", "slip bold reverse")
    if agent_x is not None:
        canvas.draw_text(agent_x - 1, 0, " o ", "bold reverse")
