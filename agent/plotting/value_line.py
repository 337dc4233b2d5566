"""Plot of a world whose states form a line: value against state, and the policy if it varies."""

from typing import Any

import numpy as np

from agent.plotting.boards import BoardTable
from agent.plotting.learning_curves import COLOURS
from agent.solver.policies import get_greedy_mask

_MAX_MARKED_STATES = 25


def draw_value_line(figure: Any, table: BoardTable) -> None:
    world, states = table.world, np.flatnonzero(table.world.reachable_mask)
    has_policy_chart = not world.directions and len(world.actions) > 1
    charts = figure.subplots(1 + has_policy_chart, sharex=True, squeeze=False)[:, 0]
    marker = "o" if len(states) <= _MAX_MARKED_STATES else ""
    charts[0].plot(states, table.v[states], color=COLOURS[0], marker=marker, label="learned")
    if table.exact_v is not None:
        charts[0].plot(states, table.exact_v[states], "--", color="black", label="exact")
        charts[0].legend(frameon=False)
    charts[0].set_ylabel("Value of the state")
    if has_policy_chart:
        _draw_policy(charts[1], table, states)
    if marker:
        charts[-1].set_xticks(states, map(world.get_state_name, states.tolist()), parse_math=False)
    charts[-1].set_xlabel(world.get_event_name("state").capitalize(), parse_math=False)
    for axes in charts:
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)


def _draw_policy(axes: Any, table: BoardTable, states: np.ndarray) -> None:
    """Draw the first of each state's best actions as a bar, and the tied ones as dots."""
    world = table.world
    scores = table.get_policy() if table.greedy_mask is None else 1.0 * table.greedy_mask
    is_best = get_greedy_mask(scores, world.action_mask)[states]
    first = is_best.argmax(axis=1)
    axes.bar(states, first + 1, width=0.9, color=COLOURS[0])
    rows, actions = np.nonzero(is_best & (np.arange(is_best.shape[1]) > first[:, None]))
    if len(rows):
        axes.plot(states[rows], actions + 1, ".", color=COLOURS[4], markersize=3, label="as good")
        axes.legend(frameon=False)
    interval = -(-len(world.actions) // 5)
    ticks = range(interval, len(world.actions) + 1, interval)
    axes.set_yticks(ticks, [world.actions[tick - 1] for tick in ticks], parse_math=False)
    axes.set_ylabel(f"Its {world.get_event_name('action')}", parse_math=False)
