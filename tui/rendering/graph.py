"""The board of a non-grid world: a tree of each state's actions and outcomes."""

from functools import partial

import numpy as np

from agent.analysis.formatting import format_number, format_percent
from envs.formats.graphs import TERMINAL_EVENTS
from tui.formatting.bellman_backup import get_branch_glyph
from tui.formatting.spans import Span, make_muted_span, mark_bootstrap_value, mark_updated_value
from tui.rendering.canvas import Canvas, measure_spans, truncate_text
from tui.rendering.scene import Scene

_MAX_BRANCHES = 10


def draw_graph(canvas: Canvas, scene: Scene, scroll_origin: tuple[int, int]) -> tuple[int, int]:
    """Draw the states starting near `scroll_origin[0]`, and return the origin that was used."""
    states = np.flatnonzero(~scene.world.terminal_mask).tolist()
    focus = scene.focus
    if scene.world.terminal_mask[focus]:
        focus = scene.last_step.state if scene.last_step else states[0]
    focus_index = states.index(focus)
    nearby_indices = range(
        max(0, focus_index - canvas.height), min(len(states), focus_index + canvas.height)
    )
    blocks = {i: _format_state(scene, states[i], canvas.width) for i in nearby_indices}
    total_height = sum(map(len, blocks.values()))
    gap = int(total_height + len(blocks) - 1 <= canvas.height)
    first = (
        nearby_indices.start
        if total_height <= canvas.height
        else min(max(scroll_origin[0], nearby_indices.start), focus_index)
    )
    while (
        first < focus_index
        and sum(len(blocks[i]) for i in range(first, focus_index + 1)) > canvas.height
    ):
        first += 1
    width = max(measure_spans(row) for block in blocks.values() for row in block)
    x = max(0, (canvas.width - width) // 2)
    y = max(0, (canvas.height - total_height - gap * (len(blocks) - 1)) // 2)
    for i in range(first, nearby_indices.stop):
        if scene.on_select:
            canvas.add_click_handler(
                0, y, canvas.width, len(blocks[i]), partial(scene.on_select, states[i])
            )
        for row in blocks[i]:
            canvas.draw_spans(x, y, row)
            y += 1
        y += gap
    return first, 0


def _format_state(scene: Scene, state: int, available_width: int) -> list[list[Span]]:
    world, model = scene.world, scene.world.require_model()
    greedy_mask = scene.get_greedy_actions(np.array(state))
    greedy_actions = np.flatnonzero(greedy_mask).tolist()
    name, max_name_width = world.get_state_name(state), available_width // 4
    brackets = "[]" if state == scene.selected_state else "()"
    heading = [
        *_format_players(scene, state),
        Span(
            f"{brackets[0]}{truncate_text(name, 2 * max_name_width)}{brackets[1]}",
            "warn bold" if state == scene.selected_state else "bold",
        ),
    ]
    if state == scene.bootstrap_state:
        heading[-1] = mark_bootstrap_value(truncate_text(name, 2 * max_name_width))
    if state in scene.flagged_states:
        heading.append(Span("!", "bad bold reverse"))
    if scene.values is not None:
        label_word = {"count": "visits", "error": "error"}.get(scene.value_kind, scene.value_label)
        heading += [
            make_muted_span(f" {label_word} "),
            Span(format_number(float(scene.get_state_values(np.array(state))), 3)),
        ]
    if scene.find_suboptimal_states(np.array(state), greedy_mask):
        heading.append(Span(" x", "bad bold"))
    heading.append(Span(f" {scene.annotations.get(state, '')}".rstrip(), "warn"))
    rows, event_names = (
        [heading],
        {event: label_word for label_word, event in TERMINAL_EVENTS.items()},
    )
    actions = world.get_available_actions(state)[:_MAX_BRANCHES]
    labels, deviations = {}, model.get_reward_deviations()
    for action in actions:
        q = (
            f" Q {format_number(scene.wedge_values[state, action], 3)}"
            if scene.wedge_values is not None
            else ""
        )
        star = "*" if action in greedy_actions else ""
        labels[action] = f"{truncate_text(world.actions[action], max_name_width)}{star}{q}"
    if scene.updated_cell and scene.updated_cell[0] == state and scene.updated_cell[1] in labels:
        labels[scene.updated_cell[1]] = mark_updated_value(labels[scene.updated_cell[1]]).text
    label_width = max(measure_spans([Span(label)]) for label in labels.values())
    for action, label in labels.items():
        outcomes, is_last = (
            model.get_outcome_indices(state, action)[:_MAX_BRANCHES],
            action == actions[-1],
        )
        for k, i in enumerate(outcomes):
            if k == 0:
                pad = "─" * (label_width - measure_spans([Span(label)]))
                row = [
                    Span(" ╰─ " if is_last else " ├─ ", "faint"),
                    Span(label, _get_action_style(scene, state, action, action in greedy_actions)),
                    Span(f" {pad}", "faint"),
                ]
            else:
                row = [Span((" " if is_last else " │").ljust(label_width + 5), "faint")]
            next_state = int(model.next_state[i])
            probability = f"{format_percent(model.probability[i])} " if len(outcomes) > 1 else ""
            reward = float(model.reward[i])
            last = scene.last_step
            last_transition = (last.state, last.action, last.next_state) if last else None
            is_last_transition = last_transition == (state, action, next_state)
            row += [
                Span(get_branch_glyph(k, len(outcomes))[:2] + " ", "faint"),
                Span(probability, "muted"),
                Span(
                    f"+{format_number(reward)}" if reward > 0 else format_number(reward),
                    "reward" if reward else "muted",
                ),
                Span(f" ± {format_number(deviations[i])}" if deviations[i] else "", "muted"),
                Span(" → ", "faint"),
                *(
                    _format_players(scene, next_state)
                    if is_last_transition and model.terminated[i]
                    else []
                ),
                Span(
                    world.get_state_name(next_state), "bold underline" if is_last_transition else ""
                ),
                Span(f" {event_names[model.event[i]]}" if model.terminated[i] else "", "muted"),
            ]
            rows.append(row)
    return rows


def _get_action_style(scene: Scene, state: int, action: int, is_best: bool) -> str:
    if scene.updated_cell == (state, action):
        return mark_updated_value("").style
    return "bold" if is_best else ""


def _format_players(scene: Scene, state: int) -> list[Span]:
    markers = [Span(" o ", "bold reverse")] if state == scene.agent else []
    if state == scene.opponent:
        markers.append(Span("r", "slip bold reverse"))
    return [*markers, Span(" ")] if markers else []
