"""Parser for tables in nested lists and dicts, as loaded from JSON or a pickle."""

import math
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from agent.serialization.tables.csv_layout import parse_csv_rows
from agent.serialization.tables.csv_tokenizer import CsvRow, parse_cell
from agent.serialization.tables.labels import parse_action_labels
from agent.serialization.tables.validation import ParsedCells
from envs.errors import InputError
from envs.model import MAX_TABLE_CELLS
from envs.world import World

_CONTAINER_TYPES = (dict, list, tuple, np.ndarray)
_TABLE_KEY_PATTERNS = ("qtable", "q", "qvalues", "table", "data", "arr0")
_ACTION_KEY_PATTERNS = ("header", "(action|column)(s|names|order|labels)")
_STATE_KEY_PATTERNS = ("index", "state(s|names|order|labels)")
_MAX_DEPTH = 8


def parse_container(data: Any, world: World) -> ParsedCells:
    header, index = [], []
    if (
        isinstance(data, dict)
        and (table := find_value_by_key(_TABLE_KEY_PATTERNS, data)) is not None
    ):
        header, index = (
            _format_labels(find_value_by_key(keys, data))
            for keys in (_ACTION_KEY_PATTERNS, _STATE_KEY_PATTERNS)
        )
        header, data = header or _find_action_names(data, world), table
    if isinstance(data, np.ndarray) and data.dtype.kind not in "fiuO":
        raise InputError(f"it holds {data.dtype.name} values. Save a plain array of numbers.")
    if isinstance(data, np.ndarray) and (data.ndim != 2 or not (header or index)):
        return ParsedCells(_reorder_actions(data, header, world))
    if not (isinstance(data, _CONTAINER_TYPES) and len(data)):
        raise InputError("it holds no table: no list of rows, and no key such as qtable.")
    if isinstance(data, dict):
        return _parse_dict(data, header, world)
    if all(isinstance(row, dict) for row in data):  # A list of records is parsed like CSV rows.
        if not data[0] or any(row.keys() != data[0].keys() for row in data):
            raise InputError("its rows do not all have the same keys.")
        header, data = (
            _format_labels(list(data[0])),
            [[row[key] for key in data[0]] for row in data],
        )
    paths, values = zip(*(list(_iter_leaves(data)) or [((-1,), None)]), strict=True)
    shape = tuple(last_index + 1 if isinstance(last_index, int) else 0 for last_index in paths[-1])
    if math.prod(shape) != len(values) or list(paths) != list(np.ndindex(shape)):
        raise InputError("its rows are not all lists of one length.")
    if len(shape) == 2 and (header or index or (shape[1] == 3 and shape[0] > world.n_states)):
        return _parse_as_csv(data, header, index, world)
    return ParsedCells(
        _reorder_actions(np.reshape(list(map(_parse_value, values)), shape), header, world)
    )


def _find_action_names(data: dict[Any, Any], world: World) -> list[str]:
    """Return the value of `data`, under any key, that lists one name for each action, or []."""
    for value in data.values():
        is_list = isinstance(value, list | tuple | np.ndarray) and len(value) == len(world.actions)
        if (
            is_list
            and all(isinstance(name, str) for name in value)
            and parse_action_labels(value, world) is not None
        ):
            return _format_labels(value)
    return []


def _reorder_actions(values: np.ndarray, header: list[str], world: World) -> np.ndarray:
    """Return `values` with its last axis, which `header` labels, in the world's action order."""
    if not header:
        return values
    actions = parse_action_labels(header, world)
    if actions is None or values.shape[-1:] != actions.shape or len(set(actions)) < len(actions):
        raise InputError(
            f"its actions, {', '.join(header):.60}, do not match those of {world.name}."
        )
    return values[..., np.argsort(actions)]


def find_value_by_key(
    patterns: tuple[str, ...], data: dict[Any, Any], value_types: Any = _CONTAINER_TYPES
) -> Any:
    """Return the first value of `value_types` whose normalized key matches one of `patterns`."""
    for pattern in patterns:
        for key, value in data.items():
            normalized = re.sub("[-_ ]", "", key.lower()) if isinstance(key, str) else ""
            if re.fullmatch(pattern, normalized) and isinstance(value, value_types):
                return value
    return None


def contains_literal_nan(data: Any) -> bool:
    """Return whether `data` contains a literal NaN, as opposed to a blank, null or "n/a"."""
    return any("nan" in str(value).lower() for _, value in _iter_leaves(data))


def _iter_leaves(data: Any) -> Iterator[tuple[tuple[Any, ...], Any]]:
    """Yield (key path, value) for each scalar in `data`."""
    stack: list[tuple[tuple[Any, ...], Any]] = [((), data)]
    for _ in range(3 * MAX_TABLE_CELLS):
        path, item = stack.pop()
        if not isinstance(item, _CONTAINER_TYPES) or getattr(item, "ndim", 1) == 0:
            yield path, item
        elif len(path) == _MAX_DEPTH or len(stack) > MAX_TABLE_CELLS:
            break
        else:
            entries = item.items() if isinstance(item, dict) else enumerate(item)
            stack += reversed([((*path, key), value) for key, value in entries])
        if not stack:
            return
    raise InputError(
        f"it is nested too deep, or larger than the limit of {MAX_TABLE_CELLS:,} cells."
    )


def _parse_dict(data: dict[Any, Any], header: list[str], world: World) -> ParsedCells:
    """Parse a dict table. The last key is the action, unless the first can only be an action."""
    keys, values = [], []
    for path, value in _iter_leaves(data):
        keys.append(
            re.split(r",\s*", _format_label(path).strip("()"))
            if len(path) == 1
            else list(map(_format_label, path))
        )
        if len(keys[-1]) < 2:
            raise InputError(f'"{keys[-1][0]}" holds no row of values, and no key is qtable.')
        if header and isinstance(path[-1], int) and len(header) == len(data[path[0]]):
            keys[-1][-1] = header[path[-1]]
        values.append(_parse_value(value))
    if not values:
        raise InputError("its rows are empty.")
    first_keys, last_keys = [key[0] for key in keys], [key[-1].strip("'\" )") for key in keys]
    has_named_first_keys = not any(re.search(r"\d", label) for label in first_keys)
    has_transposed_size = (
        len(set(first_keys)) == len(world.actions) < len(set(last_keys)) == world.n_states
    )
    if (has_named_first_keys or has_transposed_size) and parse_action_labels(
        first_keys, world
    ) is not None:
        return ParsedCells(values, [",".join(key[1:]) for key in keys], first_keys, is_sparse=True)
    return ParsedCells(values, [",".join(key[:-1]) for key in keys], last_keys, is_sparse=True)


def _parse_as_csv(rows: Any, header: list[str], states: list[str], world: World) -> ParsedCells:
    if (header and len(header) != len(rows[0])) or (states and len(states) != len(rows)):
        raise InputError("its lists of actions or states do not match its rows.")
    cells = [_format_labels(row) for row in rows]
    if states:
        header = ["index", *(header or map(str, range(len(rows[0]))))]
        cells = [[state, *row] for state, row in zip(states, cells, strict=True)]
    return parse_csv_rows(
        [CsvRow(line_number, row) for line_number, row in enumerate(cells, 1)],
        world,
        header or None,
    )


def _format_labels(items: Any) -> list[str]:
    return (
        []
        if items is None
        else list(map(_format_label, items.values() if isinstance(items, dict) else items))
    )


def _format_label(key: Any, depth: int = 3) -> str:
    if isinstance(key, tuple) and depth and len(key) <= _MAX_DEPTH:
        return ",".join(_format_label(part, depth - 1) for part in key)
    if not isinstance(key, str | int | float | np.number | None):
        raise InputError(f"it holds a {type(key).__name__} where a name or a number should be.")
    return str(key)


def _parse_value(value: Any) -> float:
    if value is None:
        return math.nan
    if isinstance(value, float):
        return value
    if (parsed := parse_cell(_format_label(value))) is None or "," in _format_label(value):
        raise InputError(f"{_format_label(value)!r:.40} is not a number.")
    return parsed
