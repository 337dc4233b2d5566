"""The registry of built-in worlds, and resolution of a `--world` argument to a `World`."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from envs.errors import InputError, add_error_context
from envs.file_io import MEGABYTE, FileName, read_text
from envs.formats.map_file import parse_map_file
from envs.formats.maps import check_map_ambiguity, check_map_size
from envs.formats.toml_table import parse_toml
from envs.formats.world_file import SAFE_GYM_IDS, check_options, parse_world
from envs.world import World, WorldSource

WorldLike = Any  # Any value that `coerce_world` accepts.

MAX_WORLD_FILE_BYTES = 5 * MEGABYTE
_WORLDS_DIRECTORY = Path(__file__).with_name("worlds")
_RANDOM_WORLD_PATTERN = re.compile(r"random(?::(\d{1,9})(?::(\d{1,18}))?)?", re.IGNORECASE)
_DEPRECATED_GYM_IDS = {
    "FrozenLake-v0": "FrozenLake-v1",
    "FrozenLake8x8-v0": "FrozenLake8x8-v1",
    "CliffWalking-v0": "CliffWalking-v1",
    "Taxi-v2": "Taxi-v4",
    "Taxi-v3": "Taxi-v4",
    "Blackjack-v0": "Blackjack-v1",
}


class RegistryEntry(NamedTuple):
    name: str
    title: str
    description: str
    gym_id: str | None  # The Gymnasium id of an identical environment, if there is one.
    text: str


@cache
def list_builtin_worlds() -> tuple[RegistryEntry, ...]:
    """Return the built-in worlds, sorted by file name (`worlds/NN-NAME.toml`)."""
    entries = []
    for path in sorted(_WORLDS_DIRECTORY.glob("*.toml")):
        text = path.read_text(encoding="utf-8")
        document = parse_toml(text)
        gym_id = None if document.keys() & {"rewards", "sampled"} else document.get("gym")
        entries.append(
            RegistryEntry(path.stem[3:], document["title"], document["about"], gym_id, text)
        )
    return tuple(entries)


def make_world(name: FileName = "corridor", options: Mapping[str, Any] | None = None) -> World:
    """Create a world from its `name`.

    `name` is a built-in world, `random:SIZE:SEED`, a map or world file, a Gymnasium id or
    `FILE.py:Class`. `options` are passed to a Gymnasium environment's constructor.
    """
    name = str(name)
    for deprecated_id, current_id in _DEPRECATED_GYM_IDS.items():
        if name.lower() == deprecated_id.lower():
            return replace(
                make_world(current_id, options),
                warning=f"{deprecated_id} is retired. This is {current_id}.",
            )
    options = dict(options or {})
    if options.get("max_episode_steps", 0) is None and not _is_class_path(name):
        del options["max_episode_steps"]  # As in gymnasium.make, None selects the registered limit.
    source = resolve_source(name, options)
    world = build_world(source)
    # These checks are outside `build_world`, so that a saved run's world always loads unchanged.
    with add_error_context(source.name):
        if _is_world_file(source):
            check_options(source)
        elif source.text is not None:
            world = replace(world, warning=check_map_ambiguity(source.text))
    return world


def coerce_world(value: WorldLike) -> World:
    """Convert a world name, a list of map rows or a Gymnasium environment to a `World`."""
    if isinstance(value, World):
        return value
    if isinstance(value, str | os.PathLike):
        return make_world(value)
    if isinstance(value, list | tuple) and all(isinstance(row, str) for row in value):
        return build_world(WorldSource("map", "\n".join(value)))
    if not (hasattr(value, "step") and hasattr(value, "reset")):
        raise InputError(
            f"a {type(value).__name__} is not a world. Give its name, the rows of a map, "
            "or a Gymnasium environment."
        )
    from envs.gym.adapter import build_instance_world

    world = build_instance_world(value)
    if (spec := getattr(value, "spec", None)) and spec.id in SAFE_GYM_IDS:
        # Prefer an identical registered world: it has tuned defaults, and its runs can be saved.
        options = {key: value for key, value in spec.kwargs.items() if key != "render_mode"}
        for candidate_options in ({}, options):
            with suppress(InputError):
                if (registered := make_world(spec.id, candidate_options)).has_same_model(world):
                    return registered.apply_overrides(limit=world.limit)
    return world


def build_world(source: WorldSource) -> World:
    with add_error_context(source.name):
        if source.text is None:
            from envs.gym.adapter import build_class_world, build_registered_world

            if _is_class_path(source.name):
                return build_class_world(source)
            return build_registered_world(
                source, source.name, [entry.name for entry in list_builtin_worlds()]
            )
        if _is_world_file(source):
            return parse_world(source)
        if source.options:
            raise InputError("only a Gymnasium environment takes --option.")
        return parse_map_file(source)


def requires_import(source: WorldSource) -> bool:
    """Return whether building `source` may import a module that its name selects."""
    return source.text is None and source.name.lower() not in map(str.lower, SAFE_GYM_IDS)


def is_import_path(name: str) -> bool:
    """Return whether `name` is `FILE.py:Class` or `module:ID`, ignoring a Windows drive's colon."""
    return ":" in name[2:] and not _RANDOM_WORLD_PATTERN.fullmatch(name)


def is_trusted_world_name(name: str) -> bool:
    """Return whether `name` is a built-in or toy-text world, which a data file may refer to."""
    trusted_names = [
        *SAFE_GYM_IDS,
        *_DEPRECATED_GYM_IDS,
        *(entry.name for entry in list_builtin_worlds()),
    ]
    return name.lower() in map(str.lower, trusted_names)


def corridor() -> World:
    return make_world("corridor")


def lake() -> World:
    return make_world("lake")


def _is_world_file(source: WorldSource) -> bool:
    is_builtin = any(source.name in (entry.name, entry.gym_id) for entry in list_builtin_worlds())
    return source.text is not None and (is_builtin or source.name.lower().endswith(".toml"))


def _is_class_path(name: str) -> bool:
    return name.rpartition(":")[0].lower().endswith(".py")


def resolve_source(name: str, options: dict[str, Any]) -> WorldSource:
    """Return the source that `name` refers to, without building the world or running user code."""
    for entry in list_builtin_worlds():
        for alias in (entry.name, entry.gym_id):
            if alias and alias.lower() == name.lower():
                return WorldSource(alias, entry.text, options)
    with add_error_context(name):
        if match := _RANDOM_WORLD_PATTERN.fullmatch(name):
            size, seed = int(match[1] or 8), int(match[2] or 0)
            return WorldSource(f"random:{size}:{seed}", _generate_random_map(size, seed), options)
        if name.lower().endswith(".py"):
            raise InputError(f"name the environment's class too, as in {name}:MyEnv.")
        is_path = not is_import_path(name) and re.search(r"\.[a-z]+$", name, re.IGNORECASE)
        if is_path or _is_file(name):
            return WorldSource(name, read_text(name, MAX_WORLD_FILE_BYTES), options)
    return WorldSource(name, None, options)


def _is_file(name: str) -> bool:
    try:
        return Path(name).is_file()
    except OSError:  # `name` exceeds the file name length limit.
        return False


def _generate_random_map(size: int, seed: int) -> str:
    from gymnasium.envs.toy_text.frozen_lake import generate_random_map

    check_map_size(size, size)
    if size < 2:
        raise InputError("a lake needs a size of 2 or more.")
    return "\n".join(generate_random_map(size, p=0.8 if size <= 8 else 0.9, seed=seed))
