"""The identity of the program's lists, dicts, arrays and data frames, and of their cells.

A cell is a container plus a key, so aliases, views and variable names do not matter.
"""

from __future__ import annotations

import sys
from typing import Any

from .encoding import flatten_to_atoms, is_array, is_data_frame

_MIN_SHARED_ROW_COUNT = 3


class FrameIndexer:
    """`frame.loc` or another pandas indexer, which does not expose its frame."""

    def __init__(self, frame: Any, name: str) -> None:
        self.frame, self.name = frame, name

    def __getitem__(self, key: Any) -> Any:
        return getattr(self.frame, self.name)[key]

    def __setitem__(self, key: Any, value: Any) -> None:
        getattr(self.frame, self.name)[key] = value

    def get_labels(self, key: Any) -> tuple[Any, ...]:
        """Return the (row,) or (row, column) labels that `key` selects."""
        keys = tuple(part for part in _convert_to_tuple(key) if not isinstance(part, slice))
        if self.name in ("iloc", "iat"):
            return tuple(axis[part] for axis, part in zip(self.frame.axes, keys))
        return keys


def _convert_to_tuple(key: Any) -> tuple[Any, ...]:
    return key if isinstance(key, tuple) else (key,)


class Container:
    """A container and its cells. An array's keys are offsets into its memory."""

    def __init__(self, data: Any) -> None:
        self.data = data  # Keeps the object alive, so that its id is not reused.
        self.index = -1  # Assigned when its first cell is.
        self.parent: Container | None = None  # For a row, its table, in which it has `key`.
        self.key: Any = None
        self.cells: dict[Any, int] = {}
        self.versions: dict[Any, Any] = {}  # The node that computed each value, in this window.
        self.is_written = False
        self._offsets: Any = None

    def get_root(self) -> Container:
        return self.parent.get_root() if self.parent else self

    def get_offsets(self, view: Any) -> Any:
        """Return the key of each element of `view`, which shares this array's memory."""
        numpy, size = sys.modules["numpy"], self.data.itemsize
        if self._offsets is None:
            self._offsets = numpy.arange(self.data.size)
        step = self._offsets.itemsize
        start = (view.ctypes.data - self.data.ctypes.data) // size * step
        strides = [stride // size * step for stride in view.strides]
        return numpy.ndarray(view.shape, self._offsets.dtype, self._offsets, start, strides)

    def get_atoms(self, key: Any) -> tuple[Any, ...]:
        if not is_array(self.data):
            return flatten_to_atoms(key)
        size = self.data.itemsize
        return tuple(
            key * size // stride % length if length > 1 else 0
            for stride, length in zip(self.data.strides, self.data.shape)
        )


class ContainerRegistry:
    def __init__(self) -> None:
        self._containers: dict[int, Container] = {}  # Keyed by id.
        self._last_frame: Container | None = None
        self._container_count = self._cell_count = 0
        # Each new cell as [container, *keys], and each new row as [row, parent, *keys].
        self.unsent_cells: list[list[Any]] = []
        self.unsent_rows: list[list[Any]] = []

    def find_container(self, data: Any) -> Container | None:
        return self._containers.get(id(_get_owner(data)))

    def get_container(self, data: Any) -> Container:
        owner = _get_owner(data)
        container = self._containers.get(id(owner))
        if container is None:
            # `np.zeros(64).reshape(16, 4)` is a view, but it has the shape that the program uses.
            is_reshaped = owner is not data and is_array(data) and data.size == owner.size
            container = Container(data if is_reshaped and data.flags.c_contiguous else owner)
            if is_data_frame(owner):
                container = self._last_frame = self._find_smaller_frame(owner) or container
            self._containers[id(owner)] = container
        return container

    def _find_smaller_frame(self, frame: Any) -> Container | None:
        """Return the container that `frame` replaces, as a frame is copied to gain a row."""
        last = self._last_frame
        if last and last.data.columns.equals(frame.columns) and len(last.data) < len(frame):
            self.replace_data(last, frame)
            return last
        return None

    def replace_data(self, container: Container, data: Any) -> None:
        """Continue `container` in the new object `data`, as after `q = q + change`."""
        self._containers.pop(id(_get_owner(container.data)), None)
        self._containers[id(_get_owner(data))], container.data = container, data

    def link_row(self, table: Any, key: Any, row: Any) -> None:
        """Record that `row` is `table[key]`."""
        if not isinstance(table, (list, dict)) and not is_array(table):
            return
        parent = self.get_container(table)
        if is_array(table) and table.dtype.kind != "O":
            return  # `row` is a view or a copy.
        container = self.get_container(row)
        if container.parent is None and container is not parent.get_root():
            is_negative = isinstance(table, list) and isinstance(key, int) and key < 0
            container.parent, container.key = parent, key % len(table) if is_negative else key
            if container.index >= 0:
                self._send_link(container)

    def link_remaining_rows(self) -> None:
        """Link the rows that were written through an alias outside any tracing window."""
        for container in list(self._containers.values()):
            table = container.data
            if container.index >= 0 and isinstance(table, (list, dict)):
                items = dict.items(table) if isinstance(table, dict) else enumerate(table)
                for key, row in list(items):
                    if id(row) in self._containers:
                        self.link_row(table, key, row)

    def get_cell(self, container: Container, key: Any) -> int:
        cell = container.cells.get(key)
        if cell is None:
            self.unsent_cells.append([self.get_index(container), *container.get_atoms(key)])
            cell = container.cells[key] = self._cell_count
            self._cell_count += 1
        return cell

    def get_index(self, container: Container) -> int:
        if container.index < 0:
            container.index = self._container_count
            self._container_count += 1
            if container.parent:
                self._send_link(container)
        return container.index

    def _send_link(self, row: Container) -> None:
        assert row.parent
        self.unsent_rows.append([row.index, self.get_index(row.parent), *flatten_to_atoms(row.key)])

    def discard_versions(self) -> None:
        """End a tracing window, and release the containers that no row refers to."""
        for identity, container in list(self._containers.items()):
            container.versions = {}
            if container.index < 0:
                self._containers.pop(identity, None)


def _get_owner(data: Any) -> Any:
    """Return the object that owns the values of `data`."""
    if type(data) is FrameIndexer:
        return data.frame
    return data.base if is_array(data) and is_array(data.base) else data


def has_shared_rows(table: Any) -> bool:
    """Return whether all rows of `table` are one object, as in `[[0] * 4] * 16`."""
    if not isinstance(table, (dict, list)):
        return False
    rows = list(dict.values(table) if isinstance(table, dict) else table)
    is_nested = len(rows) >= _MIN_SHARED_ROW_COUNT and hasattr(rows[0], "__len__")
    return is_nested and len(set(map(id, rows))) == 1


def locate_cell(registry: ContainerRegistry, data: Any, key: Any) -> tuple[Container, Any] | None:
    """Return the container and key of the number `data[key]`, or None for an unknown type."""
    if is_array(data):
        container = registry.get_container(data)
        return container, int(container.get_offsets(data)[key])
    if type(data) is FrameIndexer:
        is_frame = is_data_frame(data.frame)
        return (registry.get_container(data), data.get_labels(key)) if is_frame else None
    if isinstance(data, list):
        return registry.get_container(data), key % len(data)
    return (registry.get_container(data), key) if isinstance(data, dict) else None
