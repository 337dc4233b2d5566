"""Loading of a Q-table together with its world and settings, which the file may specify."""

import math
from collections.abc import Callable, Mapping
from contextlib import nullcontext, suppress
from os import PathLike
from typing import Any

from agent.serialization.tables.reader import RawTable, read_raw_table
from agent.serialization.tables.state_values import align_state_values
from agent.serialization.tables.validation import AlignedTable
from agent.settings import Settings, resolve_world_and_settings
from envs.errors import InputError, add_error_context
from envs.model import MAX_TABLE_CELLS
from envs.number_parsing import parse_number
from envs.registry import (
    WorldLike,
    coerce_world,
    is_trusted_world_name,
    list_builtin_worlds,
    make_world,
)
from envs.world import World

_GAMMA_KEY_PATTERNS = ("gamma", "discount(factor|rate)", "discount")


def load_table_with_world(
    table: Any, world: WorldLike | None, settings: Settings | None, changes: Mapping[str, Any]
) -> tuple[AlignedTable, World, Settings, list[str]]:
    """Return the aligned table, its world, its settings, and notes on anything inferred.

    Explicit arguments take precedence over the file's metadata.
    """
    resolved_world, notes = None if world is None else coerce_world(world), list[str]()
    is_file = isinstance(table, str | PathLike)
    if hasattr(table, "columns"):  # A data frame: keep its labels.
        table = {
            "columns": list(table.columns),
            "index": list(table.index),
            "data": table.values,
        }
    with add_error_context(str(table)) if is_file else nullcontext():
        raw_table = (
            read_raw_table(
                table, resolved_world.action_mask.size if resolved_world else MAX_TABLE_CELLS // 100
            )
            if is_file
            else RawTable(table)
        )
        if resolved_world is None and (resolved_world := _get_named_world(raw_table)):
            notes.append(f"The file names its world, {resolved_world.name}.")
        if resolved_world is None:
            resolved_world = _infer_builtin_world(raw_table)
            notes.append(
                f"Of the built-in worlds it fits only {resolved_world.name}, so that was used."
            )
        file_settings = {} if settings else _get_file_settings(raw_table, resolved_world, changes)
        # Validate here, so that an error names the file.
        resolve_world_and_settings(resolved_world, None, file_settings)
    if not settings:
        changes = {**_infer_learner(raw_table, resolved_world, changes), **changes}
    _, settings = resolve_world_and_settings(resolved_world, settings, {**file_settings, **changes})
    with add_error_context(str(table)) if is_file else nullcontext():
        aligned = _align_table(raw_table, resolved_world, settings)
    descriptions = {
        "gamma": f"γ {file_settings.get('gamma')}",
        "slip": "slippery ice" if file_settings.get("slip") else "firm ice",
    }
    if file_settings:
        trained = " and ".join(descriptions[name] for name in file_settings)
        notes.append(f"The file says that it was trained with {trained}, so it is judged by that.")
    return aligned, resolved_world, settings, [*notes, *filter(None, [aligned.note])]


def _infer_learner(raw_table: RawTable, world: World, changes: Mapping[str, Any]) -> dict[str, str]:
    """Return a learner for the kind of table, if the world's default is for the other kind."""
    if changes.get("policy") is not None:
        return {"algo": "td0"}
    expects_v = Settings.for_world(world).predicts_v
    is_q = expects_v and _can_align(RawTable.align_to_world, raw_table, world)
    return {"algo": "q-learning"} if is_q else {}


def _align_table(raw_table: RawTable, world: World, settings: Settings) -> AlignedTable:
    """Align a table of V if `settings` predicts V, and otherwise a table of Q."""
    try:
        if settings.predicts_v:
            return align_state_values(raw_table, world)
        return raw_table.align_to_world(world)
    except InputError as error:
        if settings.predicts_v and _can_align(RawTable.align_to_world, raw_table, world):
            hint = "It is a table of Q: check it with --algo q-learning, and no --policy."
        elif not settings.predicts_v and _can_align(align_state_values, raw_table, world):
            hint = "If it holds V, name its policy: --policy optimal, or --policy random."
        else:
            raise
        raise InputError(f"{error} {hint}") from None


def _can_align(
    align: Callable[[RawTable, World], AlignedTable], raw_table: RawTable, world: World
) -> bool:
    try:
        return not align(raw_table, world).missing_mask.all()
    except InputError:
        return False


def _get_named_world(raw_table: RawTable) -> World | None:
    """Return the world that the file names, unless that would import user code."""
    name, map_name = (
        raw_table.get_metadata("env(id|name)?|world", str),
        raw_table.get_metadata("mapname", str),
    )
    # The layout of qscope's own JSON output.
    if settings := raw_table.get_metadata("settings", dict):
        name = name or RawTable(settings).get_metadata("world", str)
    if not (name and is_trusted_world_name(name)):
        return None
    return make_world(
        name, {"map_name": map_name} if map_name == "8x8" and "lake" in name.lower() else {}
    )


def _get_file_settings(
    raw_table: RawTable, world: World, overrides: Mapping[str, Any]
) -> dict[str, Any]:
    file_settings: dict[str, Any] = {}
    gammas = (str(raw_table.get_metadata(key, int | float | str)) for key in _GAMMA_KEY_PATTERNS)
    if gamma := next((text for text in gammas if not math.isnan(parse_number(text))), None):
        file_settings["gamma"] = gamma
    slippery_text = str(raw_table.get_metadata("(is)?slippery", int | str)).lower()
    is_slippery = {"true": True, "1": True, "false": False, "0": False}.get(slippery_text)
    if (
        is_slippery is not None
        and world.slip is not None
        and "is_slippery" not in world.source.options
    ):
        file_settings["slip"] = (world.slip or 2 / 3) if is_slippery else 0.0
    return {name: value for name, value in file_settings.items() if name not in overrides}


def _infer_builtin_world(raw_table: RawTable) -> World:
    matching_worlds = []
    for world in (make_world(entry.name) for entry in list_builtin_worlds()):
        with suppress(InputError):
            if not raw_table.align_to_world(world).missing_mask.any():
                matching_worlds.append(world)
    if any(world.name == "corridor" for world in matching_worlds) or len(matching_worlds) == 1:
        return matching_worlds[0]  # The corridor is the default world.
    if matching_worlds:
        names = " and ".join(world.name for world in matching_worlds)
        raise InputError(f"it fits {names}. Say which world it is for, with --world.")
    try:
        raw_table.align_to_world(make_world("corridor"))
        cause = ""
    except InputError as error:
        cause = f" {error}"
    raise InputError(f"no built-in world fits it exactly. Name its world with --world.{cause}")
