"""A world from the description of an environment in another process: its `P` and its map."""

from collections import defaultdict
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.envs.toy_text import CliffWalkingEnv, FrozenLakeEnv, TaxiEnv

from envs.errors import InputError
from envs.gym.env_wrapper import IndexedEnv
from envs.gym.spaces import SpaceIndexer
from envs.gym.toy_text import add_toy_text_metadata
from envs.gym.transition_table import ModelUnavailableError, read_transition_table
from envs.world import World, WorldSource


def build_described_world(description: dict[str, Any]) -> World:
    """Build a world from `description`, or raise `InputError` if its table is not a model.

    It has a `name`, `outcomes` as rows of (state, action, probability, next state, reward,
    terminated), and optionally an `id`, a `start` distribution, a `shape` and a `map`.
    """
    table: dict[int, dict[int, list[Any]]] = defaultdict(lambda: defaultdict(list))
    for state, action, *outcome in description["outcomes"]:
        table[state][action].append(outcome)
    n_states, n_actions = len(table), max(map(max, table.values()), default=0) + 1
    env = SimpleNamespace(
        P=table,
        observation_space=spaces.Discrete(max(n_states, 1)),
        action_space=spaces.Discrete(n_actions),
        initial_state_distrib=description.get("start", np.ones(n_states) / n_states),
    )
    try:
        model = read_transition_table(env, IndexedEnv(env))
    except ModelUnavailableError as error:
        raise InputError(f"{error}.") from None
    shape, name = description.get("shape", ()), description.get("id", description["name"])
    is_grid = len(shape) == 2 and np.prod(shape) == n_states
    grid = SpaceIndexer(spaces.MultiDiscrete(shape if is_grid else [n_states]), "state").make_grid()
    world = World(WorldSource(name), name, tuple(map(str, range(n_actions))), n_states, model)
    return add_toy_text_metadata(replace(world, grid=grid), _make_toy_text_env(description))


def _make_toy_text_env(description: dict[str, Any]) -> Any:
    """Return an environment that has the same appearance, or None."""
    if description["name"] == "FrozenLakeEnv" and "map" in description:
        return FrozenLakeEnv(desc=description["map"])
    env_class = {"CliffWalkingEnv": CliffWalkingEnv, "TaxiEnv": TaxiEnv}.get(description["name"])
    return env_class and env_class()
