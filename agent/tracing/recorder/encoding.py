"""Side-effect-free conversion of states, actions and tables to numbers and strings."""

from __future__ import annotations

import enum
import math
import numbers
from collections.abc import Iterator
from typing import Any

FIRST_SYMBOL = 2**52  # The first id for interned states and actions that are not numbers.
_MAX_ATOMS, _MAX_SYMBOLS, _MAX_CELLS = 128, 500_000, 1_000_000
NUMBER_TYPES: set[type] = {int, float, bool}  # NumPy's scalar types are added when first seen.
_INDEXABLE_TYPES: set[type] = {list}


def is_number(value: Any) -> bool:
    value_type = type(value)
    if value_type not in NUMBER_TYPES and (
        isinstance(value, numbers.Real)
        or (value_type.__module__, value_type.__name__[:4]) == ("numpy", "bool")
    ):
        NUMBER_TYPES.add(value_type)
    return value_type in NUMBER_TYPES


def is_array(value: Any) -> bool:
    return type(value).__name__ in ("ndarray", "matrix") and type(value).__module__ == "numpy"


def is_data_frame(value: Any) -> bool:
    return type(value).__name__ == "DataFrame" and type(value).__module__.startswith("pandas")


def is_series(value: Any) -> bool:
    return type(value).__name__ == "Series" and type(value).__module__.startswith("pandas")


def convert_to_float(value: Any) -> float:
    if type(value) not in NUMBER_TYPES and is_array(value) and value.size == 1:
        value = value.item()
    try:
        return float(value) if is_number(value) else math.nan
    except OverflowError:
        return math.nan


def flatten_to_atoms(value: Any) -> tuple[Any, ...]:
    """Flatten `value` to a tuple of numbers and strings, or () if it exceeds `_MAX_ATOMS`."""
    atoms: list[Any] = []
    stack = [value]
    for _ in range(2 * _MAX_ATOMS):
        item = stack.pop()
        if is_number(item):
            number = convert_to_float(item)
            atoms.append(int(item) if number.is_integer() else number)
        elif isinstance(item, enum.Enum):
            atoms.append(item.name)
        elif isinstance(item, (str, bytes)) or item is None:
            atoms.append(str(item))
        else:
            stack += reversed(_get_children(item)[: 2 * _MAX_ATOMS])
        if not stack:
            return tuple(atoms)
    return ()


def _get_children(item: Any) -> list[Any]:
    if is_array(item):
        return item.ravel()[: 2 * _MAX_ATOMS].tolist()
    if isinstance(item, (tuple, list)):
        return list(item)
    if isinstance(item, (set, frozenset)):
        return sorted(item, key=str)
    if isinstance(slots := getattr(type(item), "__slots__", None), (tuple, list)) and slots:
        return [getattr(item, name, None) for name in slots]
    return list((item if isinstance(item, dict) else getattr(item, "__dict__", {})).values())


class SymbolTable:
    """Interns each discrete state or action as one number. A continuous value maps to NaN."""

    def __init__(self) -> None:
        self._ids: dict[Any, float] = {}
        self._count = 0
        self.unsent: list[tuple[Any, ...]] = []

    def encode_value(self, value: Any) -> float:
        if type(value) in (tuple, str, list):
            try:
                return self._ids[tuple(value) if type(value) is list else value]
            except (KeyError, TypeError, ValueError):
                pass
        if type(value) in NUMBER_TYPES and (type(value) is not int or abs(value) < 1e300):
            return value
        parts = flatten_to_atoms(value)
        if len(parts) == 1 and is_number(parts[0]):
            return convert_to_float(parts[0])
        if not parts or float in map(type, parts) or self._count >= _MAX_SYMBOLS:
            return math.nan
        if parts not in self._ids:
            self._ids[parts] = FIRST_SYMBOL + self._count
            self._count += 1
            self.unsent.append(parts)
        if isinstance(value, str):
            self._ids[value] = self._ids[parts]
        return self._ids[parts]


def peek_item(container: Any, key: Any) -> Any:
    """Return `container[key]` or None, without running user code or filling a defaultdict."""
    value_type = type(container)
    try:
        if value_type in _INDEXABLE_TYPES:
            return container[key]
        if isinstance(container, dict):
            return dict.get(container, key)
        if value_type.__name__ == "FrameIndexer":
            return container[key] if is_data_frame(container.frame) else None
        if is_array(container):
            _INDEXABLE_TYPES.add(value_type)
            return container[key]
        return list.__getitem__(container, key)
    except Exception:
        return None


def encode_table(table: Any) -> dict[str, Any]:
    """Return a snapshot that lists each cell as [*keys, value]. An array's zeros are omitted."""
    cells: list[list[Any]] = []
    for keys, value in _iter_cells(table, ()):
        cells.append([*flatten_to_atoms(keys), convert_to_float(value)])
        if len(cells) > _MAX_CELLS:
            return {"cells": []}
    if is_array(table):
        return {"cells": cells, "shape": list(table.shape), "type": table.dtype.name}
    return {"cells": cells, "is_list": isinstance(table, list)}


def _iter_cells(table: Any, keys: tuple[Any, ...]) -> Iterator[tuple[Any, Any]]:
    entries: Any = ()
    if is_number(table):
        yield keys, table
    elif is_array(table) and table.dtype.kind in "fiu":
        nonzero_indices = table.nonzero() if not keys else (table == table).nonzero()
        for *position, value in zip(
            *(axis.tolist() for axis in nonzero_indices), table[nonzero_indices].tolist()
        ):
            yield (*keys, *position), value
    elif is_data_frame(table):
        for row, values in zip(table.index, table.values.tolist()):
            yield from (((row, column), value) for column, value in zip(table.columns, values))
    elif isinstance(table, dict):
        entries = list(dict.items(table))
    elif isinstance(table, list) or is_array(table):
        entries = enumerate(table)
    for key, value in entries if len(keys) < 8 else ():
        yield from _iter_cells(value, (*keys, key))
