"""Layouts, action names and events for Gymnasium's toy-text environments."""

from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium.envs.toy_text import BlackjackEnv, CliffWalkingEnv, FrozenLakeEnv, TaxiEnv

from envs.model import DIRECTIONS, GOAL, HOLE, NO_EVENT, NO_SLIP, Model
from envs.transforms import get_perpendicular_directions
from envs.world import Grid, Layer, World

_TAXI_LOCATIONS = "RGYB"


def has_toy_text_dynamics(env: Any) -> bool:
    """Return whether `env` uses a toy-text `step` and `reset`, which sample directly from `P`."""
    return any(
        all(
            getattr(getattr(env, name), "__func__", 0) is getattr(env_class, name) for name in names
        )
        for env_class in (FrozenLakeEnv, CliffWalkingEnv, TaxiEnv)
        for names in [("step", "reset")]
    )


def add_toy_text_metadata(world: World, env: Any) -> World:
    """Return `world` with the grid and names of `env`, if `env` is a toy-text environment."""
    if isinstance(env, FrozenLakeEnv) and world.shape == (np.size(getattr(env, "desc", ())), 4):
        tiles = tuple(row.tobytes().decode("latin-1") for row in np.asarray(env.desc, "c"))
        tiles = tuple("".join(tile if tile in "SHG" else "F" for tile in row) for row in tiles)
        if world.source.options.get("map_name", "") is None:  # Store the randomly generated map.
            options = {**world.source.options, "desc": list(tiles)}
            world = replace(world, source=replace(world.source, options=options))
        return _add_grid_metadata(replace(world, grid=Grid(tiles)), DIRECTIONS)
    if isinstance(env, CliffWalkingEnv) and world.shape == (48, 4):
        grid = Grid(("F" * 12,) * 3 + ("S" + "C" * 10 + "G",), scenery="grass")
        world = replace(world, grid=grid, event_names={"hole": "cliff"})
        return _add_grid_metadata(world, ("up", "right", "down", "left"))
    if isinstance(env, TaxiEnv) and world.shape == (500, 6):
        return _add_taxi_metadata(world, env)
    if isinstance(env, BlackjackEnv) and world.shape == (704, 2):
        layers = (Layer(f"your sum ↓ dealer →, {ace} ace") for ace in ("no", "usable"))
        grid = Grid(("F" * 11,) * 32, tuple(layers), scenery="grass", axis_origin=(0, 0))
        event_names = {"goal": "win"}
        return replace(world, actions=("stick", "hit"), grid=grid, event_names=event_names)
    return world


def _add_grid_metadata(world: World, directions: tuple[str, ...]) -> World:
    world = replace(world, actions=directions, directions=directions, assumed_goal="")
    model, grid = world.model, world.grid
    if model is None or grid is None:
        return world
    tile = np.array(list("".join(grid.tiles)))[model.next_state]
    is_hole = (tile == "H") | ((model.reward == -100) & ("cliff" in world.event_names.values()))
    event = np.select([tile == "G", is_hole], [GOAL, HOLE], NO_EVENT).astype(np.uint8)
    slip_directions = [
        (first, "", second) for first, second in get_perpendicular_directions(directions)
    ]
    model = _label_slips(model._replace(event=event), slip_directions)
    if world.open_env:  # Training calls the environment's `step`, which would ignore an override.
        return replace(world, model=model)
    # Slip and rewards can be overridden only if they are uniform across the table.
    reward_sets = [
        set(model.reward[event == event_type].tolist()) for event_type in (GOAL, HOLE, NO_EVENT)
    ]
    goal, hole, step = (min(reward_set, default=0.0) for reward_set in reward_sets)
    intended_probabilities = set(model.probability[model.slip == NO_SLIP].tolist())
    return replace(
        world,
        model=model,
        slip=1 - min(intended_probabilities)
        if model.outcomes_per_action in (1, 3) and len(intended_probabilities) == 1
        else None,
        rewards=(goal, hole, step) if max(map(len, reward_sets)) == 1 else None,
    )


def _label_slips(model: Model, slip_directions: list[tuple[str, str, str]]) -> Model:
    """Label the slip direction of each three-outcome action. "" marks the intended direction."""
    slip = model.slip.copy()
    slippery_cells = np.flatnonzero(np.diff(model.offsets) == 3)
    for action, names in enumerate(slip_directions):
        offsets = model.offsets[slippery_cells[slippery_cells % model.n_actions == action]]
        for k, name in enumerate(names):
            slip[offsets + k] = DIRECTIONS.index(name) if name else NO_SLIP
    return model._replace(slip=slip)


def _add_taxi_metadata(world: World, env: Any) -> World:
    layers = []
    for passenger in range(5):
        for destination in range(4):
            labels, sprites = (
                dict(zip(env.locs, _TAXI_LOCATIONS, strict=True)),
                {env.locs[destination]: "flag"},
            )
            status, agent_sprite = "is aboard", "full-taxi"
            if passenger < 4:
                status, agent_sprite = f"waits at {_TAXI_LOCATIONS[passenger]}", "taxi"
                sprites[env.locs[passenger]] = "passenger"
            caption = f"passenger {status}, for {_TAXI_LOCATIONS[destination]}"
            layers.append(Layer(caption, labels, sprites, agent_sprite))
    fences = {
        (row, column)
        for row in range(5)
        for column in range(4)
        if env.desc[row + 1, 2 * column + 2] == b"|"
    }
    rain_slips = [
        ("", "right", "left"),
        ("", "left", "right"),
        ("", "up", "down"),
        ("", "down", "up"),
    ]
    return replace(
        world,
        model=None if world.model is None else _label_slips(world.model, rain_slips),
        assumed_goal="",
        gym_action_mask=np.array([env.action_mask(state) for state in range(500)], np.bool_),
        actions=("south", "north", "east", "west", "pickup", "dropoff"),
        directions=("down", "up", "right", "left", "", ""),
        grid=Grid(("F" * 5,) * 5, tuple(layers), frozenset(fences), scenery="stone"),
    )
