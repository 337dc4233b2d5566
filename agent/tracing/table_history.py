"""Reconstruction of a program's table at any write."""

from collections import Counter
from functools import cached_property
from typing import Any

import numpy as np

from agent.learning.types import MASKED
from agent.tracing.table_layout import NO_ACTION, TableLayout
from agent.tracing.transitions import Atoms
from agent.tracing.write_groups import WriteGroup
from envs.model import BoolArray, FloatArray, IntArray, check_table_size

_MAX_UNTRACKED_FRACTION = 0.01
_CHUNK_SIZE = 1 << 17


class RecordedTable:
    """A table's write history, indexed by (table, row, column).

    Double Q-learning has two tables, and a table of state values has one column.
    """

    def __init__(self, group: WriteGroup, layout: TableLayout, writes: IntArray) -> None:
        """`writes` are indices into `group`."""
        self.group, self.layout, self.channels = group, layout, group.channels
        recording = group.graph.recording
        selected: Any = slice(None) if len(writes) == len(group.tick) else writes
        tick, cell, old, new = (column[selected] for column in group.columns)
        channel, channel_row = group.channel[selected], group.channel_row[selected]
        # `q *= 1 - α` and a following `q += α * target` are one update.
        is_partial = np.r_[(cell[1:] == cell[:-1]) & (channel[1:] != channel[:-1]), False]
        is_partial &= np.isin(channel, _find_partial_channels(channel, is_partial, group))
        self.partial_writes = set(tick[is_partial].tolist())
        if is_partial.any():
            old = np.where(np.roll(is_partial, 1), np.roll(old, 1), old)
        selected = ~is_partial if is_partial.any() else slice(None)
        self.tick, cell, self.old, self.new, self.channel, self.channel_row = (
            column[selected] for column in (tick, cell, old, new, channel, channel_row)
        )

        key_count = len(recording.cells[int(cell[-1])])
        used = [
            index
            for index in sorted(group.cells)
            if recording.cells[index][0] in layout.tables
            and len(recording.cells[index]) == key_count
        ]
        located = [layout.split_cell(recording.cells[index]) for index in used]
        snapshots = {x: recording.tables.get(str(x), {"cells": []}) for x in layout.tables}
        final_values = {
            layout.split_cell([table, *keys]): value
            for table, snapshot in snapshots.items()
            for *keys, value in snapshot["cells"]
            if len(keys) == key_count - 1
        }
        snapshot = snapshots[layout.tables[0]]
        self.shares_rows = bool(snapshot.get("shares_rows"))
        self.dtype_name: str = snapshot.get("type", "float64")
        self.final_size = (
            int(np.prod(snapshot["shape"])) if "shape" in snapshot else len(final_values)
        )
        zero_columns = []  # An array's snapshot omits its all-zero columns.
        is_plain_array = "shape" in snapshot and (len(layout.tables) == 1 or layout.is_double)
        if is_plain_array and len(located[0][2]) == 1:
            zero_columns = [(n,) for n in range(snapshot["shape"][layout.action_slice.start])]
        self.rows = sort_names({row for _, row, _ in [*located, *final_values]})
        self.columns = sort_names(
            {column for _, _, column in [*located, *final_values]} | {*zero_columns}
        )
        # The extra last row is for UNKNOWN.
        self.shape = 1 + layout.is_double, len(self.rows) + 1, len(self.columns)
        check_table_size(*self.shape[1:])
        # The flat index of each of the recording's cells. Those of other tables are in that row.
        self.flat_cells = np.full(len(recording.cells), len(self.rows) * self.shape[2], np.int32)
        self.flat_cells[used] = self._flatten_cells(located)
        self.cell = self.flat_cells[cell]

        is_initial = np.isnan(self.old) & ~self.is_update
        self.old = np.where(is_initial, self.new, self.old) if is_initial.any() else self.old
        first = np.unique(self.cell, return_index=True)[1]
        most_common = Counter(self.old[first][np.isfinite(self.old[first])].tolist()).most_common(1)
        self.default_value = most_common[0][0] if most_common and "shape" not in snapshot else 0.0
        # The key was missing from a dict.
        if (is_new := np.isnan(self.old) & ~np.isnan(self.new)).any():
            self.old = np.where(is_new, self.default_value, self.old)
        self.final_snapshot = np.full(self.shape, self.default_value, float)
        if snapshot.get("is_list"):  # A short row has no entry for the later actions.
            self.final_snapshot[:, :-1] = MASKED
        self.final_snapshot.flat[self._flatten_cells(list(final_values))] = list(
            final_values.values()
        )
        # A cell that was never written kept its initial value.
        self.initial = self.final_snapshot.copy()
        self.initial.flat[self.cell[first]] = np.nan_to_num(self.old[first], nan=self.default_value)
        self.initial[np.isnan(self.initial)] = MASKED
        self.has_final_snapshot = bool(final_values) or "shape" in snapshot

    def _flatten_cells(self, cells: list[tuple[int, Atoms, Atoms]]) -> IntArray:
        rows, columns = (
            {name: i for i, name in enumerate(names)} for names in (self.rows, self.columns)
        )
        _, height, width = self.shape
        flat = [
            (table_index * height + rows[row]) * width + columns[column]
            for table_index, row, column in cells
        ]
        return np.array(flat, np.int32)

    @property
    def name(self) -> str:
        used = np.intersect1d(self.channel, self.group.computing_channels)
        return " and ".join(sorted({self.channels[index].metadata["table"] for index in used}))

    @property
    def has_actions(self) -> bool:
        return self.layout.action_slice != NO_ACTION

    @cached_property
    def is_whole(self) -> bool:
        """Whether it is updated as a whole array, so that only its changes are logged."""
        used = np.intersect1d(self.channel, self.group.computing_channels)
        return any(self.channels[index].metadata["is_whole"] for index in used)

    def locate_cells(self, cells: Any) -> tuple[IntArray, IntArray, IntArray]:
        """Return the (table index, row, column) of each flat index."""
        row, column = np.divmod(cells, self.shape[2])
        return *np.divmod(row, self.shape[1]), column

    @cached_property
    def updated_mask(self) -> BoolArray:
        """Whether each (row, column) was ever updated, in any table."""
        updated = np.zeros(self.shape, np.bool_)
        updated.flat[self.cell[self.is_update]] = True
        return np.asarray(updated.any(axis=0))

    @cached_property
    def preset_terminal_rows(self) -> BoolArray:
        """Whether each row is never updated and was preset to a terminal reward."""
        rows, initial_values = self.get_final_values()[0], self.initial[0][self.updated_mask]
        is_constant_row = np.all(rows == rows[:, :1], axis=1) & ~self.updated_mask.any(axis=1)
        is_constant_row[-1] = False
        return (
            is_constant_row
            & (rows[:, 0] != 0)
            & (rows[:, 0] > MASKED)
            & ~np.isin(rows[:, 0], initial_values)
        )

    @cached_property
    def is_update(self) -> BoolArray:
        """Whether each write is an update, as opposed to setting a constant or adding an entry."""
        return np.isin(self.channel, self.group.computing_channels)

    @cached_property
    def _sorted_write_keys(self) -> IntArray:
        """Each write encoded as one integer, sorted by cell and then by time."""
        return np.sort(self.cell * np.int64(len(self.cell) + 1) + np.arange(len(self.cell)))

    def get_values_before(self, cells: IntArray, write_indices: IntArray) -> FloatArray:
        """Return the values of `cells` just before the writes with indices `write_indices`."""
        stride = np.int64(len(self.cell) + 1)
        position = np.searchsorted(self._sorted_write_keys, cells * stride + write_indices) - 1
        cell, write = np.divmod(self._sorted_write_keys[position], stride)
        return np.where(
            (cell == cells) & (position >= 0), self.new[write], self.initial.flat[cells]
        )

    def get_row_cells(self, table_index: IntArray | int, row: IntArray) -> IntArray:
        """Return the flat indices of each `row`. An UNKNOWN row has default values."""
        _, height, width = self.shape
        return ((table_index * height + row % height) * width)[:, None] + np.arange(width)

    @cached_property
    def untracked_writes(self) -> IntArray:
        """The writes whose old value differs from the last recorded value of their cell."""
        chunks = []
        for start in range(0, len(self.cell), _CHUNK_SIZE):
            write = np.arange(start, min(start + (_CHUNK_SIZE), len(self.cell)))
            recorded, old = self.get_values_before(self.cell[write], write), self.old[write]
            chunks.append(write[(recorded != old) & np.isfinite(old) & np.isfinite(recorded)])
        return np.concatenate(chunks)

    @property
    def is_fully_traced(self) -> bool:
        """Whether every change was recorded. Arithmetic on a whole array is not."""
        return len(self.untracked_writes) <= _MAX_UNTRACKED_FRACTION * len(self.cell)

    def get_final_values(self) -> FloatArray:
        if not self.is_fully_traced and self.has_final_snapshot:
            return self.final_snapshot
        cells = np.arange(self.initial.size)
        return self.get_values_before(cells, np.full(len(cells), len(self.cell))).reshape(
            self.shape
        )


def sort_names(names: set[Atoms]) -> list[Atoms]:
    return sorted(names, key=lambda name: [(isinstance(atom, str), atom) for atom in name])


def _find_partial_channels(
    channel: IntArray, is_partial: BoolArray, group: WriteGroup
) -> list[int]:
    """Return the channels whose every update is continued by another statement."""
    counts = np.bincount(channel, is_partial, len(group.channels))
    totals = np.bincount(channel, minlength=len(group.channels))
    return [index for index in group.computing_channels if counts[index] >= totals[index] - 1 > 0]
