"""Worlds defined by explicit states, actions and outcomes. The format is in docs/worlds.md."""

import math
from typing import Any

import numpy as np

from envs.errors import InputError, add_error_context, suggest_close_match
from envs.formats.toml_table import TomlTable, require_type
from envs.model import GOAL, HOLE, NO_EVENT, NO_SLIP, build_model, check_table_size
from envs.number_parsing import parse_probability
from envs.world import World, WorldSource

TERMINAL_EVENTS = {"goal": GOAL, "failure": HOLE, "end": NO_EVENT}
_PROBABILITY_TOLERANCE = 1e-9
_ROUNDING_HINT_TOLERANCE = 0.02  # Covers 0.33 + 0.33 + 0.33.


def build_graph_world(source: WorldSource, title: str, document: TomlTable) -> World:
    states = document.get("states", dict)
    terminal_events = _parse_terminal_states(document, states)
    names = [*states, *terminal_events]
    state_indices = {name: index for index, name in enumerate(names)}
    for name, state_actions in states.items():
        if not require_type(state_actions, dict, f"[states.{name}]"):
            raise InputError(f"[states.{name}] has no action. If it ends, list it in [endings].")
    actions = tuple(
        dict.fromkeys(action for state_actions in states.values() for action in state_actions)
    )
    action_indices = {action: index for index, action in enumerate(actions)}
    check_table_size(len(names), len(actions))
    start = _parse_start_distribution(document, states, state_indices)

    outcomes = []
    for name, state_actions in states.items():
        for action in sorted(state_actions, key=action_indices.__getitem__):
            cell = state_indices[name] * len(actions) + action_indices[action]
            with add_error_context(f"[states.{name}] {action}"):
                for probability, next_state, reward, deviation in _parse_outcomes(
                    state_actions[action], state_indices
                ):
                    event = terminal_events.get(next_state, NO_EVENT)
                    outcomes.append(
                        (
                            cell,
                            probability,
                            state_indices[next_state],
                            reward,
                            next_state in terminal_events,
                            event,
                            NO_SLIP,
                            deviation,
                        )
                    )
    model = build_model(start, len(actions), *zip(*outcomes, strict=True))
    return World(
        source,
        title,
        actions,
        len(names),
        model,
        get_state_name=names.__getitem__,
        event_names={"hole": "failure"},
        defaults={"epsilon": 0.3, "alpha": 0.5, "alpha_end": 0.005, "episodes": 2000},
    )


def _parse_terminal_states(document: TomlTable, states: dict[str, Any]) -> dict[str, int]:
    terminal_events = {}
    for name, kind in document.get("endings", dict, {}).items():
        if name in states:
            raise InputError(
                f'[endings] "{name}" is in [states] too. A terminal state has no actions.'
            )
        if require_type(kind, str, f"[endings] {name}").lower() not in TERMINAL_EVENTS:
            raise InputError(f'[endings] {name}: use "goal", "failure" or "end", not "{kind}".')
        terminal_events[name] = TERMINAL_EVENTS[kind.lower()]
    return terminal_events


def _parse_start_distribution(
    document: TomlTable, states: dict[str, Any], state_indices: dict[str, int]
) -> np.ndarray:
    if "start" not in document:
        raise InputError('there is no start. Put start = "NAME" above the first [table].')
    value = document["start"]
    probabilities = value if isinstance(value, dict) else {require_type(value, str, "start"): 1}
    start = np.zeros(len(state_indices))
    with add_error_context("start"):
        for name, probability in zip(
            probabilities, _parse_probabilities(list(probabilities.values())), strict=True
        ):
            if name not in states:
                raise InputError(f'"{name}" is not in [states].{suggest_close_match(name, states)}')
            start[state_indices[name]] = probability
    return start


def _parse_outcomes(
    value: Any, state_indices: dict[str, int]
) -> list[tuple[float, str, float, float]]:
    """Return each outcome's probability, next state, mean reward and standard deviation."""
    entries = value if isinstance(value, list) else [value]
    tables = [
        TomlTable(entry, ["to", "p", "reward", "deviation"], "an outcome") for entry in entries
    ]
    probabilities = _parse_probabilities([table["p"] if "p" in table else 1 for table in tables])
    outcomes = []
    for table, probability in zip(tables, probabilities, strict=True):
        next_state = table.get("to", str)
        if next_state not in state_indices:
            hint = (
                suggest_close_match(next_state, state_indices)
                or " Add it to [states] or [endings]."
            )
            raise InputError(f'"{next_state}" is not a state.{hint}')
        if (deviation := table.get("deviation", float, 0.0)) < 0:
            raise InputError(f"deviation is a standard deviation, from 0, not {deviation:g}.")
        outcomes.append((probability, next_state, table.get("reward", float, 0.0), deviation))
    return outcomes


def _parse_probabilities(values: list[Any]) -> list[float]:
    probabilities = [parse_probability(probability) for probability in values]
    total = math.fsum(probabilities)
    if abs(total - 1) > _PROBABILITY_TOLERANCE:
        hint = ' A third can be written "1/3".' if abs(total - 1) < _ROUNDING_HINT_TOLERANCE else ""
        raise InputError(f"the probabilities sum to {total:.10g}, not 1.{hint}")
    return [probability / total for probability in probabilities]
