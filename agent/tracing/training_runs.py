"""A table and the steps that it learns from, in the table's own rows and columns."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from agent.tracing.table_history import RecordedTable
from agent.tracing.table_layout import StepMatch, TableLayout, list_layouts, match_steps
from agent.tracing.transitions import (
    UNKNOWN,
    Atoms,
    CategoricalColumn,
    TransitionLog,
    compute_majority_map,
)
from agent.tracing.write_groups import WriteGroup
from envs.model import BoolArray, FloatArray, IntArray

_MAX_RUNS_PER_GROUP = 4  # A hyperparameter sweep has hundreds of runs at the same write sites.
_MIN_STEP_LIMIT = 10
_MIN_EPISODIC_FRACTION = 0.95
_MIN_ROW_AGREEMENT = 0.99
_MAX_RESET_FRACTION = 0.1  # More frequent untracked writes are not resets of the table.


class TrainingRun:
    """The steps and updates of one table. Episodes without updates, as in evaluation, are excluded.

    Without a step function, each update stands for one step.
    """

    def __init__(self, table: RecordedTable, match: StepMatch | None) -> None:
        self.recording, self.table = table.group.graph.recording, table
        self.has_steps = match is not None
        match = match or _make_steps_from_writes(table)
        log = self.transitions = match.transitions
        self.environment, self.state_names, self.delay = (
            log.environment,
            log.state_names,
            match.delay,
        )
        self.action_names = match.actions.names
        steps = self._selected_steps = self._select_steps()
        self.tick, self.state, self.next_state = (
            column[steps] for column in (log.tick, log.state, log.next_state)
        )
        self.terminated, self.truncated = log.terminated[steps].copy(), log.truncated[steps].copy()
        self.is_episode_start = log.find_episode_starts(steps)
        self.action: IntArray = match.actions.ids[steps]
        self.reward: FloatArray | None = None if log.reward is None else log.reward[steps]
        # The latest step before each write.
        self.step_of_write: IntArray = (np.searchsorted(self.tick, table.tick) - 1).astype(np.int32)
        self.write_index = self._pair_steps_with_writes()  # Each step's own update, or UNKNOWN.

        _, row, column = table.locate_cells(table.cell[self.write_index])
        self.written_row, written_column = (
            np.where(self.write_index >= 0, keys, UNKNOWN) for keys in (row, column)
        )
        self.column_of_action = _find_indices(table.columns, self.action_names)
        is_renamed = np.sum(self.column_of_action >= 0) < min(
            len(table.columns), len(self.action_names)
        )
        if is_renamed or table.layout.has_action_objects:
            action = np.roll(self.action, min(self.delay or 0, 0))
            self.column_of_action = compute_majority_map(
                action, written_column, len(self.action_names)
            )[0]
        self.column: IntArray = self.column_of_action[self.action].astype(np.int16)
        self.keys_are_states = match.state_rows is not None
        self.state_rows = match.state_rows or []
        self.row_of_state = self._map_states_to_rows()
        self._infer_episode_ends()

    def __len__(self) -> int:
        return len(self.tick)

    def _select_steps(self) -> Any:
        log, table = self.transitions, self.table
        write_steps = np.searchsorted(log.tick, table.tick[table.is_update]) - 1
        write_steps = write_steps[write_steps >= 0]
        is_start = log.find_episode_starts()
        episode = np.cumsum(is_start, dtype=np.int32)
        is_written = np.zeros(episode[-1] + 1, np.bool_)
        is_written[episode[write_steps]] = True
        is_earlier = episode <= episode[write_steps[-1]]
        if not table.group.is_recurrent and is_written.sum() == 1:
            return np.flatnonzero(is_earlier)  # Averages that are computed once, at the end.
        # An episode has no update if it is shorter than the delay, or if its one step is skipped.
        is_short = np.bincount(episode) <= (self.delay or 0) + 1
        is_short &= np.bincount(episode, log.terminated | (bool(self.delay) & log.is_reset)) > 0
        is_between = is_earlier & (episode >= episode[write_steps[0]]) & is_short[episode]
        if table.is_whole and len(table.group.tables) == len(table.layout.tables):
            is_between = np.ones_like(is_between) & is_earlier  # Only changes are logged.
        is_used = np.isin(log.call_site_index, log.call_site_index[write_steps])
        is_used = (is_written[episode] | is_between) & (is_used | log.is_reset | (self.delay != 0))
        return slice(None) if is_used.all() else np.flatnonzero(is_used)

    def _pair_steps_with_writes(self) -> IntArray:
        """Pair each step with the first update after it, or `delay` steps after it."""
        write_index = np.full(len(self), UNKNOWN, np.int32)
        writes = np.flatnonzero(self.table.is_update & (self.step_of_write >= 0)).astype(np.int32)
        if self.delay not in (0, 1, -1):
            return write_index
        write_index[self.step_of_write[writes[::-1]]] = writes[::-1]  # The first write wins.
        if self.delay == 1:
            last = np.full(len(self), UNKNOWN, np.int32)
            last[self.step_of_write[writes]] = writes
            last[(last == write_index) & ~self.is_episode_start] = UNKNOWN
            write_index = np.where(self.is_episode_end, last, np.roll(write_index, -1))
        return write_index

    def pair_steps_by_cell(self) -> None:
        """Pair each step with the write to its own cell, among the many that traces make."""
        is_own = self.table.cell == self.cell[self.step_of_write]
        writes = np.flatnonzero(is_own & self.table.is_update & (self.step_of_write >= 0))
        self.write_index[:] = UNKNOWN
        self.write_index[self.step_of_write[writes]] = writes

    def _map_states_to_rows(self) -> IntArray | None:
        """Return each state's row, or None if rows do not correspond to states."""
        if self.keys_are_states:
            rows = _find_indices(self.table.rows, self.state_rows)
            return np.where(rows >= 0, rows, len(self.table.rows))
        rows, agreement = compute_majority_map(self.state, self.written_row, len(self.state_names))
        return rows if agreement >= _MIN_ROW_AGREEMENT and len(set(rows.tolist())) > 2 else None

    def _infer_episode_ends(self) -> None:
        """Distinguish termination from truncation where the environment does not."""
        log = self.transitions
        if self.keys_are_states and self.delay == 0 and not log.has_episode_ends:
            # The program moves the agent back to the start without calling anything.
            is_jump = (self.written_row >= 0) & (self._get_rows(self.state) != self.written_row)
            if is_jump.mean() < 0.5:
                self.state = np.where(is_jump, UNKNOWN, self.state)
                self.is_episode_start |= is_jump
        ends = np.flatnonzero(self.is_episode_end)
        lengths, next_state = np.diff(ends, prepend=-1), self.next_state[ends]
        is_longest = (lengths == lengths.max()) & (lengths >= _MIN_STEP_LIMIT)
        is_nonterminal_state = np.isin(next_state, self.state[~self.is_episode_start])
        is_limit = (
            is_longest & is_nonterminal_state & (is_longest.sum() > 1 or next_state.min() >= 0)
        )
        is_limit[-1] &= is_longest.sum() > 1 or self.terminated[-1]
        if not log.terminated.any():
            self.terminated[ends] = ~is_nonterminal_state & (next_state >= 0) & (len(ends) > 1)
        if "id" not in self.environment:
            self.terminated[ends[is_limit]] = False
        self.truncated[ends[is_limit]] = True
        # A limit that the program enforces itself.
        self.step_limit = int(lengths.max()) if is_limit.any() else None
        self.truncated &= self.is_episode_end & ~self.terminated

    @property
    def is_episode_end(self) -> BoolArray:
        return np.r_[self.is_episode_start[1:], True]

    @cached_property
    def is_episodic(self) -> bool:
        """Whether the updates are made between episodes."""
        steps = self.step_of_write[self.table.is_update & (self.step_of_write >= 0)]
        return self.has_steps and self.is_episode_end[steps].sum() > _MIN_EPISODIC_FRACTION * len(
            steps
        )

    @cached_property
    def episode(self) -> IntArray:
        return np.cumsum(self.is_episode_start, dtype=np.int32) - 1

    @property
    def episode_count(self) -> int:
        return int(self.episode[-1]) + 1

    @property
    def known_episode_count(self) -> int | None:
        """The episode count, or None if the end of an episode could have gone unnoticed."""
        log, is_end = self.transitions, self.is_episode_end
        is_flagged = (self.terminated | log.truncated[self._selected_steps])[is_end][:-1].all()
        is_observed = log.is_reset[1:].any() or (
            is_flagged and (log.has_episode_ends or self.episode_count > 1)
        )
        return self.episode_count if self.has_steps and is_observed else None

    @cached_property
    def row(self) -> IntArray:
        """The row of each step's state."""
        row = self._get_rows(self.state)
        # A write after an episode's last step may be for any step of it.
        return row if self.is_episodic else np.where(row >= 0, row, self.written_row)

    @cached_property
    def next_row(self) -> IntArray:
        row = self._get_rows(self.next_state)
        following = np.where(self.is_episode_end, UNKNOWN, np.roll(self.row, -1))
        return np.where(row >= 0, row, following)

    @cached_property
    def next_column(self) -> IntArray:
        """The column of the action that was taken next."""
        is_continuing = ~self.is_episode_end & (np.roll(self.row, -1) == self.next_row)
        return np.where(is_continuing, np.roll(self.column, -1), UNKNOWN)

    @cached_property
    def cell(self) -> IntArray:
        """Each step's index into one flattened table, or UNKNOWN."""
        cell = self.row * np.int32(self.table.shape[2]) + self.column
        return np.where((self.row >= 0) & (self.column >= 0), cell, UNKNOWN)

    @property
    def is_traced(self) -> BoolArray:
        """Whether the data flow of each step's update was recorded."""
        group = self.table.group
        return np.isin(self.table.tick[self.write_index], group.tick[group.traced_writes])

    def _get_rows(self, states: IntArray) -> IntArray:
        if self.row_of_state is None:
            return np.full(len(states), UNKNOWN, np.int32)
        return np.where(states >= 0, self.row_of_state[states], UNKNOWN)

    def get_call_site(self, step: int) -> dict[str, Any]:
        """Return the metadata of the call site that took `step`."""
        log = self.transitions
        return log.call_sites[log.call_site_index[self._selected_steps][step]]


def _find_indices(names: list[Atoms], queries: list[Atoms]) -> IntArray:
    """Return the index in `names` of each of `queries`. An extra last entry maps UNKNOWN."""
    indices = {name: index for index, name in enumerate(names)}
    return np.array([*(indices.get(name, UNKNOWN) for name in queries), UNKNOWN], np.int32)


def _make_steps_from_writes(table: RecordedTable) -> StepMatch:
    writes = np.flatnonzero(table.is_update)
    _, row, column = table.locate_cells(table.cell[writes])
    no_flags = np.zeros(len(writes), np.bool_)
    log = TransitionLog(
        environment={"name": ""},
        call_sites=[channel.metadata for channel in table.channels],
        call_site_index=table.channel[writes],
        tick=table.tick[writes] - 1,
        arguments=[],
        state_names=table.rows,
        state=row,
        next_state=np.r_[row[1:], UNKNOWN],
        reward=None,
        terminated=no_flags,
        truncated=no_flags,
        is_reset=no_flags,
        has_episode_ends=False,
    )
    actions = CategoricalColumn(column, table.columns)
    return StepMatch(0.0, table.layout, log, actions, 0, table.rows)


def extract_training_runs(
    group: WriteGroup, logs: list[TransitionLog]
) -> tuple[list[TrainingRun], int]:
    """Return the runs of `group` to analyse, and the number of others."""
    layouts = list_layouts(group)
    table_of_cell = np.array([cell[0] for cell in group.graph.recording.cells], np.int32)
    traced_tables = set(table_of_cell[group.cell[group.traced_writes]].tolist())
    traced = [layout for layout in layouts if traced_tables & set(layout.tables)] or layouts
    chosen = np.unique(np.linspace(0, len(traced) - 1, _MAX_RUNS_PER_GROUP).round().astype(int))
    runs, skipped_count = [], len(layouts) - len(chosen)
    for layout in (traced[index] for index in chosen):
        writes = np.flatnonzero(np.isin(table_of_cell, layout.tables)[group.cell])
        for run, is_shortened in _make_run(group, layout, writes, logs):
            runs.append(run)
            skipped_count += is_shortened
    return runs, skipped_count


def _make_run(
    group: WriteGroup, layout: TableLayout, writes: IntArray, logs: list[TransitionLog]
) -> Iterator[tuple[TrainingRun, bool]]:
    """Yield the run, if there is one, and whether the table was then reset for another."""
    updates = writes[np.isin(group.channel[writes], group.computing_channels)]
    if not len(updates):
        return
    match = match_steps(group, layout, updates, logs)
    if not match and not group.rewrites_keys:
        return
    table = RecordedTable(group, match.layout if match else layout, writes)
    untracked = table.untracked_writes
    is_reset = 0 < len(untracked) < _MAX_RESET_FRACTION * len(table.cell) and np.all(
        table.old[untracked[:5]] == table.initial.flat[table.cell[untracked[:5]]]
    )
    if is_reset and match:
        starts = match.transitions.tick[match.transitions.find_episode_starts()]
        end_tick = starts[np.searchsorted(starts, table.tick[untracked[0]]) - 1]
        if end_tick > group.tick[updates[0]]:
            table = RecordedTable(group, table.layout, writes[group.tick[writes] < end_tick])
    run = TrainingRun(table, match)
    if run.row_of_state is None and not run.transitions.has_episode_ends:
        run = TrainingRun(table, None)  # The calls show neither next states nor episode ends.
    yield run, bool(is_reset)
