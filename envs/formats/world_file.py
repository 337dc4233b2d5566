"""Parser for world files: a graph, a map, a gambler's problem or a Gymnasium id.

The format is in docs/worlds.md.
"""

from dataclasses import replace
from pathlib import Path

from envs.errors import InputError, add_error_context
from envs.formats.gambler import build_gambler_world
from envs.formats.graphs import build_graph_world
from envs.formats.grids import GridRules, build_grid_world
from envs.formats.maps import parse_map
from envs.formats.toml_table import TomlTable, parse_toml, require_type
from envs.model import DIRECTIONS
from envs.number_parsing import parse_probability
from envs.transforms import Rewards
from envs.world import MAX_STEP_LIMIT, SCENERIES, Position, World, WorldSource

# The only ids that a data file may specify. Any other id could import an arbitrary module.
SAFE_GYM_IDS = (
    "FrozenLake-v1",
    "FrozenLake8x8-v1",
    "CliffWalking-v1",
    "CliffWalkingSlippery-v1",
    "Taxi-v4",
    "Blackjack-v1",
)
_COMMON_KEYS = ["title", "about", "teaches", "limit", "defaults", "words", "board"]
_KEYS_BY_KIND = {
    "map": ["actions", "slip", "rewards", "wind", "bump", "jumps", "scenery"],
    "gym": ["rewards", "sampled"],
    "gambler": [],
    "states": ["start", "endings"],
}


def parse_world(source: WorldSource) -> World:
    entries = parse_toml(source.text or "")
    keys = {key.lower() for key in entries}
    kind = next((kind for kind in _KEYS_BY_KIND if kind in keys), None)
    if kind is None:
        raise InputError("a world file needs [states], a map or a gym id. See docs/worlds.md.")
    document = TomlTable(entries, [kind, *_KEYS_BY_KIND[kind], *_COMMON_KEYS])
    title = document.get("title", str, Path(source.name).stem)
    if kind == "gym":
        from envs.gym.adapter import build_registered_world

        if document.get("gym", str) not in SAFE_GYM_IDS:
            raise InputError(f"gym must be one of {', '.join(SAFE_GYM_IDS)}. Others may run code.")
        world = build_registered_world(source, document["gym"]).apply_overrides(
            rewards=_parse_rewards(document, None)
        )
        if document.get("sampled", bool, False) and world.has_model:
            world = replace(world, open_env=None, model_provenance="")
    elif source.options:
        raise InputError("only a Gymnasium environment takes --option.")
    elif kind == "gambler":
        world = build_gambler_world(source, title, document["gambler"])
    elif kind == "map":
        with add_error_context("map"):
            tiles = parse_map(document.get("map", str))
        world = build_grid_world(source, title, tiles, _parse_grid_rules(document, tiles))
        if (scenery := document.get("scenery", str, "ice").lower()) not in SCENERIES:
            raise InputError(f'scenery must be one of {", ".join(SCENERIES)}, not "{scenery}".')
        assert world.grid is not None
        world = replace(world, grid=replace(world.grid, scenery=scenery))
    else:
        world = build_graph_world(source, title, document)

    limit = document.get("limit", int, world.limit)
    if not 1 <= limit <= MAX_STEP_LIMIT:
        raise InputError(f"limit must be from 1 to {MAX_STEP_LIMIT:,}, not {limit}.")
    if "board" in document and document.get("board", str) != "line":
        raise InputError(f'board can only be "line", not "{document["board"]}".')
    event_names = {
        key: require_type(name, str, key) for key, name in document.get("words", dict, {}).items()
    }
    return replace(
        world,
        title=world.title if source.options else title,
        description="" if source.options else document.get("about", str, ""),
        teaching_note=document.get("teaches", str, ""),
        limit=limit,
        board=document.get("board", str, world.board if world.has_model else ""),
        defaults=document.get("defaults", dict, world.defaults),
        event_names={**world.event_names, **event_names},
    )


def check_options(source: WorldSource) -> None:
    """Raise `InputError` for a Gymnasium option that the world file would override."""
    keys = {key.lower() for key in parse_toml(source.text or "")}
    for option, key in (("reward_schedule", "rewards"), ("max_episode_steps", "limit")):
        if option in source.options and key in keys:
            raise InputError(
                f"this world sets its own {key}, so {option} would have no effect. Use --{key}."
            )


def _parse_rewards(document: TomlTable, default: Rewards | None) -> Rewards | None:
    rewards = document.get_list("rewards", float, default)
    if rewards is not None and len(rewards) != 3:
        raise InputError("rewards must be three numbers: goal, hole, step.")
    return rewards


def _parse_grid_rules(document: TomlTable, tiles: tuple[str, ...]) -> GridRules:
    defaults = GridRules()
    actions = tuple(
        action.lower() for action in document.get_list("actions", str, defaults.actions)
    )
    if actions not in (DIRECTIONS, ("left", "right"), ("up", "right", "down", "left")):
        raise InputError(
            'actions must be ["left", "down", "right", "up"], ["up", "right", "down", "left"] '
            'or ["left", "right"].'
        )
    wind = document.get_list("wind", int, ())
    if wind and len(wind) != len(tiles[0]):
        raise InputError(f"wind needs a number for each of the {len(tiles[0])} columns.")
    jumps = {}
    with add_error_context("jumps"):
        for entry in document.get("jumps", list, []):
            jump = TomlTable(entry, ["from", "to", "reward"], "each")
            destination_and_reward = (
                _parse_position(jump, "to", tiles),
                jump.get("reward", float, 0.0),
            )
            jumps[_parse_position(jump, "from", tiles)] = destination_and_reward
    with add_error_context("slip"):
        slip = parse_probability(document["slip"]) if "slip" in document else defaults.slip
    rewards = _parse_rewards(document, None) or defaults.rewards
    return GridRules(actions, slip, rewards, wind, document.get("bump", float, None), jumps)


def _parse_position(jump: TomlTable, key: str, tiles: tuple[str, ...]) -> Position:
    position = jump.get_list(key, int)
    is_inside = (
        len(position) == 2 and 0 <= position[0] < len(tiles) and 0 <= position[1] < len(tiles[0])
    )
    if not is_inside or tiles[position[0]][position[1]] == "#":
        raise InputError(f"{key} = {list(position)} is not the [row, column] of an open tile.")
    return position
