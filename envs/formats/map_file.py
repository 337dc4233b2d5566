"""Map files: tile rows, followed by any rules that differ from FrozenLake-v1's."""

from dataclasses import replace
from pathlib import Path

from envs.errors import InputError, add_error_context
from envs.formats.grids import GridRules, build_grid_world, get_lake_defaults
from envs.formats.maps import parse_map, split_rules
from envs.number_parsing import parse_probability, parse_rewards
from envs.transforms import Rewards
from envs.world import World, WorldSource

_SLIP_TOLERANCE = 1e-12  # `slip` is written with 12 significant digits.


def parse_map_file(source: WorldSource) -> World:
    text, overrides = split_rules(source.text or "")
    tiles, rules = parse_map(text), GridRules()
    if "slip" in overrides:
        with add_error_context("slip"):
            rules = replace(rules, slip=parse_probability(overrides["slip"]))
    if "rewards" in overrides:
        if not (rewards := parse_rewards(overrides["rewards"])):
            raise InputError("rewards must be three finite numbers: goal, hole, step.")
        rules = replace(rules, rewards=rewards)
    title = f"{Path(source.name).name} {len(tiles)}x{len(tiles[0])}"
    world = build_grid_world(source, title, tiles, rules)
    if "gamma" in overrides:
        world = replace(world, defaults={**world.defaults, "gamma": overrides["gamma"]})
    return world


def format_map_file(tiles: tuple[str, ...], slip: float, rewards: Rewards, gamma: float) -> str:
    defaults, lines = GridRules(), list(tiles)
    if abs(slip - defaults.slip) > _SLIP_TOLERANCE:
        lines.append(f"slip: {slip:.12g}")
    if rewards != defaults.rewards:
        lines.append(f"rewards: {', '.join(f'{reward:.12g}' for reward in rewards)}")
    if gamma != get_lake_defaults(len(tiles) * len(tiles[0]))["gamma"]:
        lines.append(f"gamma: {gamma:.12g}")
    return "\n".join(lines) + "\n"
