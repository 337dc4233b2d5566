"""The probe that logs each write to a table as (tick, cell, old value, new value)."""

from __future__ import annotations

import sys
from threading import get_ident
from typing import Any, Optional

from .containers import Container, FrameIndexer, locate_cell
from .encoding import convert_to_float, is_array, is_number, peek_item
from .sampler import LONG_WINDOW, SHORT_WINDOW, Sampler
from .shadows import MAX_TRACED_SIZE
from .tracer import FLUSH_ROW_COUNT, Probe, Tracer

MAX_WRITES = 10_000_000
_SAMPLED_TABLE_COUNT = 8  # A site's first tables are each traced, and sent when the program ends.
_WINDOW_SPACING = 1.3  # The growth of the number of changes between two windows.
# A site stops logging once it has written this many temporary tables, or cells.
_MAX_TEMPORARY_TABLES, _MAX_CELLS = 1200, 400_000
# A cell's container and key, the tick of its write or None if it is unchanged, and its value.
CellWrite = tuple[Container, Any, Optional[int], Any]


class WriteProbe(Probe):
    """Logs one assignment. `q[key] = value` runs as `probe.cells[q, key] = value`."""

    def __init__(self, tracer: Tracer, sampler: Sampler, metadata: dict[str, Any]) -> None:
        self._tracer, self._sampler, self._metadata = tracer, sampler, metadata
        self._registry, self.site = tracer.containers, metadata["site"]
        self._rows: dict[int, list[Any]] = {}  # The buffer of each thread's channel.
        self._next_tick = tracer.next_tick
        self._tables: dict[Container, None] = {}  # An ordered set.
        self._sent_tables: list[Container] = []
        tracer.table_lists.append(self._sent_tables)
        # For each object or view written, the object, its cell for each raw key and its getter.
        self._known_cells: dict[Any, tuple[Any, dict[Any, int], Any]] = {}
        self._remaining_change_count, self._window_interval = 0, 4.0
        self.cells = self
        self.is_exhausted = False

    def get_row(self, table: Any, key: Any) -> Any:
        """Return `table[key]`, the first part of a target such as `q[state][action]`."""
        row = table[key]
        if id(row) not in self._known_cells and (id(table) not in self._known_cells):
            self._registry.link_row(table, key, row)
            if is_array(table) and table.dtype.kind != "O" and table.base is None:
                self._known_cells[id(table)] = (
                    table,
                    {},
                    type(table).__getitem__,
                )  # Its rows are views, with no link.
        return row

    def __getitem__(self, target: tuple[Any, Any]) -> Any:
        data, key = target
        old = data[key]
        # An augmented assignment would change a view before its old values are logged.
        return old.copy() if type(old) is type(data) and is_array(old) else old

    def __setitem__(self, target: tuple[Any, Any], value: Any) -> None:
        data, key = target
        try:
            _, cells, get_item = (
                self._known_cells.get(id(data)) or self._known_cells[_get_identity(data)]
            )
            cell, old = cells[key], get_item(data, key)
        except (LookupError, TypeError, ValueError):
            self.store(data, key, value)
            return
        data[key] = value
        # An array of another type converts the value.
        if not (isinstance(old, float) and isinstance(value, float)):
            old, value = convert_to_float(old), convert_to_float(get_item(data, key))
        self._log_write(cell, old, value)

    def store(self, data: Any, key: Any, value: Any) -> list[CellWrite]:
        """Execute `data[key] = value`, and return the cells that it wrote."""
        old = peek_item(data, key)
        old = old.copy() if is_array(data) and is_array(old) else old
        data[key] = value
        new = peek_item(data, key)
        if is_number(new) and (location := locate_cell(self._registry, data, key)):
            cell = self._get_cell(*location)
            if type(data) is not FrameIndexer and _is_plain_key(key):
                get_item = dict.get if isinstance(data, dict) else peek_item
                get_item = (
                    type(data).__getitem__ if type(data) is list or is_array(data) else get_item
                )
                self._known_cells.setdefault(_get_identity(data), (data, {}, get_item))[1][key] = (
                    cell
                )
            return [(*location, self._log_write(cell, convert_to_float(old), new), new)]
        if is_array(data) and is_array(new) and data.dtype.kind in "fiu":
            container = self._registry.get_container(data)
            return self._log_array(container, container.get_offsets(data)[key], old, new)
        if isinstance(new, (list, dict)) or is_array(new):
            self._registry.link_row(data, key, new)
        return []

    def copy_array(self, data: Any, attribute: str = "") -> tuple[Any, Any] | None:
        """Return `data` (or its `attribute`) and a copy, if it is a numeric array."""
        data = getattr(data, "__dict__", {}).get(attribute) if attribute else data
        return (data, data.copy()) if is_array(data) and data.dtype.kind in "fiu" else None

    def log_whole(self, before: tuple[Any, Any] | None, data: Any) -> Any:
        self.store_whole(before, data)
        return data

    def store_whole(self, before: tuple[Any, Any] | None, data: Any) -> list[CellWrite]:
        """Log the assignment of `data` to a variable. `before` is the array that it continues."""
        registry = self._registry
        if not is_array(data):
            if not isinstance(data, (list, dict)) or registry.get_container(data).is_written:
                return []
            container = registry.get_container(data)
            items = dict.items(data) if isinstance(data, dict) else enumerate(data)
            return [
                (container, key, self._log_write(self._get_cell(container, key), None, new), new)
                for key, new in list(items)
                if is_number(new)
            ]
        old = before[1] if before and before[1].shape == data.shape else None
        if before and old is not None and before[0].strides == data.strides and data.base is None:
            registry.replace_data(registry.get_container(before[0]), data)
        container = registry.get_container(data)
        if data.dtype.kind not in "fiu" or (old is None and container.is_written):
            return []
        return self._log_array(container, container.get_offsets(data), old, data)

    def call_compiled(self, function: Any, /, *args: Any, **keywords: Any) -> Any:
        """Call `function`, and log the changes that it makes to its array arguments."""
        copies = [copy for copy in map(self.copy_array, (*args, *keywords.values())) if copy]
        result = function(*args, **keywords)
        for array, old in copies:
            container, is_changed = self._registry.get_container(array), array != old
            offsets = container.get_offsets(array)[is_changed]
            self._log_array(container, offsets, old[is_changed], array[is_changed])
        return result

    def _log_array(self, container: Container, offsets: Any, old: Any, new: Any) -> list[CellWrite]:
        """Log the elements that differ from `old`, or all of them while tracing."""
        offsets, new = offsets.ravel(), new.ravel()
        old = new * float("nan") if old is None else old.ravel()
        changed = (
            (old != new) | (self._sampler.is_open and len(new) <= MAX_TRACED_SIZE)
        ).nonzero()[0]
        ticks = {
            key: self._log_write(self._get_cell(container, key), old_value, new_value)
            for key, old_value, new_value in zip(
                *(x[changed].tolist() for x in (offsets, old, new))
            )
        }
        cells = zip(offsets.tolist(), new.tolist()) if self._sampler.is_open else ()
        return [(container, key, ticks.get(key), value) for key, value in cells]

    def _get_cell(self, container: Container, key: Any) -> int:
        container.is_written = True
        if (table := container.get_root()) not in self._tables:
            self._add_table(table)
        cell = self._registry.get_cell(container, key)
        if len(container.cells) > _MAX_CELLS:
            self._stop_logging()
        return cell

    def _add_table(self, table: Container) -> None:
        self._tables[table] = None
        self._sent_tables[_SAMPLED_TABLE_COUNT:] = [table]
        if len(self._tables) <= _SAMPLED_TABLE_COUNT:
            self._tracer.send_scope()
            if not self._sampler.is_open:
                self._sampler.open_window(*LONG_WINDOW)
        is_large = len(self._tables) * len(next(iter(self._tables)).cells) > _MAX_CELLS
        if len(self._tables) == _MAX_TEMPORARY_TABLES or is_large:
            self._known_cells = {}
            # A temporary table is referenced only by its container and by this call.
            counts = sorted(sys.getrefcount(item.data) for item in self._tables)
            if counts[len(counts) // 2] <= 2:
                self._stop_logging()

    def _stop_logging(self) -> None:
        if not self.is_exhausted:
            self.is_enabled, self.is_exhausted = False, True
            self._tracer.writer.open_channel("limit", 1, **self._metadata)

    def _log_write(self, cell: int, old: Any, new: Any) -> int:
        tick, rows = self._next_tick(), self._rows.get(get_ident())
        if rows is None:
            channel = self._tracer.writer.open_channel(
                "write", 4, **self._metadata, thread=get_ident()
            )
            rows = self._rows[get_ident()] = channel.rows
        rows.append((tick, cell, old, new))
        if old != new:
            self._remaining_change_count -= 1
            if self._remaining_change_count < 0:
                self._remaining_change_count = int(self._window_interval)
                self._window_interval *= _WINDOW_SPACING
                self._sampler.open_window(*SHORT_WINDOW)
        if len(rows) > FLUSH_ROW_COUNT:
            self._tracer.flush()
            if self._tracer.writer.count_rows("write") > MAX_WRITES:
                self._tracer.stop("writes")
        return tick


def _get_identity(data: Any) -> Any:
    """Return a key for `data` that all equal views of an array share."""
    return (
        (data.ctypes.data, data.strides) if is_array(data) and data.base is not None else id(data)
    )


def _is_plain_key(key: Any) -> bool:
    """Return whether `key` is hashable, and selects the same cell whenever it is used."""
    if type(key) is tuple:
        return all(map(_is_plain_key, key))
    return isinstance(key, str) or (is_number(key) and key >= 0)
