"""The `World` of a recorded environment: from its own table `P`, or else from its states."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium import spaces

from agent.tracing.table_history import sort_names
from agent.tracing.transitions import Atoms, format_atoms
from envs import InputError, World, make_world
from envs.gym.described_env import build_described_world
from envs.gym.spaces import SpaceIndexer
from envs.world import MAX_STEP_LIMIT, WorldSource

# Format 1 has no `P`. It has a class name, for this id and these options of its constructor.
_FORMAT_1_ENVS = {
    "FrozenLakeEnv": ("FrozenLake-v1", ("desc", "is_slippery", "success_rate", "reward_schedule")),
    "CliffWalkingEnv": ("CliffWalking-v1", ("is_slippery",)),
    "TaxiEnv": ("Taxi-v4", ("is_rainy", "fickle_passenger")),
}
_MAX_GRID_TILES, _MAX_GRID_SIDE = 100_000, 200


def build_recorded_world(environment: dict[str, Any], limit: int | None) -> World | None:
    """Return the world of an entry of `Recording.environments`, if it has a model."""
    if "outcomes" in environment:
        world = build_described_world(environment)
    elif "rules" in environment:
        world = make_world("Blackjack-v1", {**environment["rules"]})
        registered = make_world("blackjack")
        return registered if registered.has_same_model(world) else replace(world, open_env=None)
    elif "options" in environment and environment["name"] in _FORMAT_1_ENVS:
        name, option_names = _FORMAT_1_ENVS[environment["name"]]
        options = environment["options"].items()
        world = make_world(name, {key: value for key, value in options if key in option_names})
    else:
        return None
    with suppress(InputError, KeyError):  # An identical built-in world has a title and settings.
        # Another id may name a module, which `make_world` would import.
        if environment["id"] in (name for name, _ in _FORMAT_1_ENVS.values()):
            registered = make_world(environment["id"])
            world = registered if registered.has_same_model(world) else world
    return world.apply_overrides(limit=min(limit, MAX_STEP_LIMIT) if limit else limit)


def make_generic_world(
    source_name: str, title: str, states: Collection[Atoms], actions: list[Atoms]
) -> tuple[World, dict[Atoms, int]]:
    """Return a model-free world with a tile for each of `states`, and each state's index."""
    names = sort_names(set(states))
    indexer, indices = SpaceIndexer(spaces.Discrete(len(names)), "state"), np.arange(len(names))
    get_state_name: Any = list(map(format_atoms, names)).__getitem__
    are_integers = all(isinstance(part, int) for name in names for part in name)
    if are_integers and len(set(map(len, names))) == 1 and len(names[0]) > 1:
        low, high = np.min(names, axis=0), np.max(names, axis=0)
        if np.prod(high - low + 1.0) <= _MAX_GRID_TILES and (high - low).max() < _MAX_GRID_SIDE:
            indexer = SpaceIndexer(spaces.MultiDiscrete(high - low + 1, start=low), "state")
            indices = np.ravel_multi_index(tuple((np.array(names) - low).T), high - low + 1)
            get_state_name = indexer.format_index
    world = World(
        WorldSource(source_name),
        title or "Its own world",
        tuple(map(format_atoms, actions)),
        indexer.count,
        None,
        limit=MAX_STEP_LIMIT,
        grid=indexer.make_grid(),
        get_state_name=get_state_name,
        event_names={"goal": "paying end"},
        no_model_reason="only the program knows this world",
    )
    return world, dict(zip(names, indices.tolist(), strict=True))
