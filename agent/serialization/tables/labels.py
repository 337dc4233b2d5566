"""Conversion of state and action labels to indices."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from agent.serialization.tables.writer import escape_csv_cell
from envs.errors import InputError
from envs.world import World

_ARROWS = {"left": "←<", "down": "↓v", "right": "→>", "up": "↑^"}
_COMPASS = {"left": "west", "down": "south", "right": "east", "up": "north"}
_LABEL_AFFIXES = re.compile(r"^(q[\s_.:(\[-]+(s,\s*)?)?((action|state)[\s_.:-]*)?|[\s)\]]+$")


def parse_label(kind: str, label: str, world: World) -> int:
    """Return the index of `label`. `kind` is "state" or "action"."""
    indices = (parse_state_labels if kind == "state" else parse_action_labels)([label], world)
    if indices is None:
        raise InputError(f'{world.name} has no {kind} "{label}".')
    return int(indices[0])


def parse_state_labels(labels: Sequence[Any], world: World) -> np.ndarray | None:
    has_default_names = world.get_state_name is str
    names = (
        {}
        if has_default_names
        else {world.get_state_name(state): state for state in range(world.n_states)}
    )
    if world.grid and len(world.grid.layers) == 1 and "," in str(labels[0]):
        positions = (world.grid.decode_state(state) for state in range(world.n_states))
        names = {
            f"{row},{column}": index for index, (row, column, _) in enumerate(positions)
        } | names
    return _parse_labels(labels, names, world.n_states, "s")


def parse_action_labels(labels: Sequence[Any], world: World) -> np.ndarray | None:
    names: dict[str, int] = {}
    for action, direction in enumerate(world.directions):
        if direction:
            names |= dict.fromkeys([direction, _COMPASS[direction], *_ARROWS[direction]], action)
    initials = [name[:1].lower() for name in world.actions]
    names |= {
        initial: index
        for index, initial in enumerate(initials)
        if initial.isalpha() and initials.count(initial) == 1
    }
    for action, name in enumerate(world.actions):
        names |= dict.fromkeys([name, name.strip(), escape_csv_cell(name).strip()], action)
    return _parse_labels(labels, names, len(world.actions), "a")


def _parse_labels(
    labels: Sequence[Any], names: dict[str, int], count: int, prefix: str
) -> np.ndarray | None:
    """Return the labels' indices, or None.

    The labels must be all names, all zero-based numbers, or exactly the numbers 1 to `count`.
    """
    texts = {label: str(label).strip() for label in set(labels)}
    normalized_names = {_normalize_label(name): number for name, number in names.items()}
    indices = {
        label: names.get(text, normalized_names.get(_normalize_label(text)))
        for label, text in texts.items()
    }
    if None in indices.values():
        pattern = re.compile(rf"[{prefix}q]?(\d{{1,9}})(?:[.,]0+)?|(\d\.\d+e\+0\d)")
        matches = {
            label: pattern.fullmatch(_normalize_label(text)) for label, text in texts.items()
        }
        numbers = {label: float(match[1] or match[2]) for label, match in matches.items() if match}
        is_one_based = set(numbers.values()) == set(range(1, count + 1))
        is_in_range = all(
            number.is_integer() and number - is_one_based < count for number in numbers.values()
        )
        if len(numbers) < len(texts) or not is_in_range:
            return None
        indices = {label: int(number) - is_one_based for label, number in numbers.items()}
    return np.array([indices[label] for label in labels], np.int64)


def _normalize_label(text: str) -> str:
    normalized = re.sub(r"np\.\w+\(", "", text.lower()).replace("false", "0").replace("true", "1")
    # A hyphen is a separator only after a letter or digit. Elsewhere it is a minus sign.
    return re.sub(r"[][\s_()]|(?<=\w)-", "", _LABEL_AFFIXES.sub("", normalized))
