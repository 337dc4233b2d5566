"""The gambler's problem, from its goal and probability of heads. Sutton & Barto, example 4.3."""

import numpy as np

from envs.errors import InputError, add_error_context
from envs.formats.toml_table import TomlTable
from envs.model import GOAL, HOLE, NO_EVENT, build_model
from envs.number_parsing import parse_probability
from envs.world import World, WorldSource

_MAX_GOAL = 1000


def build_gambler_world(source: WorldSource, title: str, entries: object) -> World:
    """Return the world whose state is the capital, and whose action k stakes k + 1."""
    table = TomlTable(entries, ["goal", "heads", "start"], "gambler")
    goal = table.get("goal", int, 100)
    start_capital = table.get("start", int, goal // 2)
    if not 0 < start_capital < goal <= _MAX_GOAL:
        raise InputError(
            f"gambler needs 0 < start < goal <= {_MAX_GOAL:,}, not start {start_capital} and goal "
            f"{goal}."
        )
    with add_error_context("heads"):
        heads = parse_probability(table["heads"]) if "heads" in table else 0.4
    capitals, stakes = np.arange(goal + 1)[:, None], np.arange(1, goal // 2 + 1)
    capital, action = np.nonzero(stakes <= np.minimum(capitals, goal - capitals))
    next_capital = capital[:, None] + stakes[action, None] * [1, -1]
    event = np.select([next_capital == goal, next_capital == 0], [GOAL, HOLE], NO_EVENT)
    model = build_model(
        1.0 * (np.arange(goal + 1) == start_capital),
        len(stakes),
        np.repeat(capital * len(stakes) + action, 2).reshape(-1, 2),
        [heads, 1 - heads],
        next_capital,
        event == GOAL,
        event != NO_EVENT,
        event,
    )
    actions = tuple(f"${stake}" for stake in stakes)
    return World(source, title, actions, goal + 1, model, event_names={"hole": "ruin"})
