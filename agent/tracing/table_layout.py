"""The meaning of a table's keys: which object is which table, and which key is the action."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import permutations
from typing import NamedTuple

import numpy as np

from agent.tracing.graph import EXTREMA, READS, Linearizer
from agent.tracing.transitions import (
    UNKNOWN,
    Atoms,
    CategoricalColumn,
    TransitionLog,
    compute_majority_map,
    parse_stringified_state,
)
from agent.tracing.write_groups import WriteGroup, label_components
from envs.model import IntArray

_MAX_SAMPLE_SIZE, _MAX_ACTIONS, _MAX_EXTREMA = 4_000, 200, 200
_MAX_LINKED_WRITES, _MAX_STATE_PARTS = 600, 4
MAX_DELAY = 64
MIN_AGREEMENT = 0.7
_MIN_RELABELLED_AGREEMENT = 0.9  # For keys that differ from the names of the states or actions.
_MIN_STATE_COVERAGE = 0.8
_WRONG_ROW_AGREEMENT = 0.8  # For the correct action in another state's row, which is a fault.
NO_ACTION = slice(0, 0)  # The action slice of a table of state values.


@dataclass(frozen=True)
class TableLayout:
    """The objects that hold one learner's values."""

    tables: list[int]
    # Whether the first key selects one of Double Q-learning's tables. With several objects, the
    # first key is the object's index.
    is_double: bool
    action_slice: slice

    @property
    def has_action_objects(self) -> bool:
        """Whether each action has its own object, whose index says nothing about the action."""
        return len(self.tables) > 1 and not self.is_double and self.action_slice == slice(0, 1)

    def split_cell(self, cell: list[int]) -> tuple[int, Atoms, Atoms]:
        """Return the (table index, row, column) of `cell`, an entry of `Recording.cells`."""
        keys = tuple(cell[1:]) if len(self.tables) == 1 else (self.tables.index(cell[0]), *cell[1:])
        index, keys = (int(keys[0]) % 2, keys[1:]) if self.is_double else (0, keys)
        start, stop, _ = self.action_slice.indices(len(keys))
        return index, parse_stringified_state(keys[:start] + keys[stop:]), keys[start:stop]


class StepMatch(NamedTuple):
    """The environment whose steps a table learns from."""

    score: float
    layout: TableLayout
    transitions: TransitionLog
    actions: CategoricalColumn
    # The number of steps between a step and the write to its cell, or None if that varies.
    delay: int | None
    state_rows: list[Atoms] | None  # The row of each state, if the keys name the states.


def list_layouts(group: WriteGroup) -> list[TableLayout]:
    """Return a layout for each learner that `group` trains, judged by its data flow alone."""
    nodes, cells, tables = group.graph.nodes, group.graph.recording.cells, sorted(group.tables)
    stores = group.tick[group.traced_writes]
    links = [
        (cells[nodes[store].cell], cells[nodes[tick].cell])
        for store in stores[:: len(stores) // _MAX_LINKED_WRITES + 1].tolist()
        if group.is_recurrent
        for tick in group.graph.iter_subgraph(nodes[store].left)
        if nodes[tick].operation in READS and nodes[tick].cell in group.cells
    ]
    pairs = {(written[0], read[0]) for written, read in links if written[0] != read[0]}
    if not nodes and len(group.channels) > 1 and len(tables) == 2:
        pairs = {(tables[0], tables[1])}
    components: dict[int, list[int]] = {}
    indices = {table: index for index, table in enumerate(tables)}
    edges = [(indices[first], indices[second]) for first, second in pairs]
    for table, label in zip(tables, label_components(len(tables), edges, "weak"), strict=True):
        components.setdefault(label, []).append(table)
    axis = _find_action_axis(group)
    if pairs and group.key_length == 1 and axis == -1:  # Each state has its own row object.
        return [TableLayout(tables, False, slice(-1, None))]
    crossings = [written[1] != read[1] for written, read in links if written != read]
    is_stacked = group.key_length > 2 and {cell[1] for pair in links for cell in pair} == {0, 1}
    is_stacked &= bool(crossings) and np.mean(crossings) > _MIN_RELABELLED_AGREEMENT
    action_slice = {None: NO_ACTION, 0: slice(0, 1), -1: slice(-1, None)}[axis]
    return [
        TableLayout(members, is_stacked or (len(members) == 2 and axis != 0), action_slice)
        for members in components.values()
    ]


def _find_action_axis(group: WriteGroup) -> int | None:
    """Return 0 or -1 if the program takes maxima over the first or last key, or else None."""
    graph, axes = group.graph, Counter[int]()
    is_table_read = Linearizer(graph, group.cells).is_table_read
    extrema = graph.find_nodes(*EXTREMA)
    for tick in extrema[:: len(extrema) // _MAX_EXTREMA + 1]:
        candidates = graph.list_candidates(tick, is_table_read)
        if len(cells := sorted({graph.nodes[x].cell for x in candidates} & group.cells)) > 1:
            first, second = (graph.recording.cells[cell] for cell in (cells[0], cells[-1]))
            is_one_table = first[0] == second[0]
            axes[-1] += first[:-1] == second[:-1] and (len(first) > 2 or len(group.tables) > 2)
            axes[0] += first[1 + is_one_table :] == second[1 + is_one_table :] != []
    return max((-1, 0), key=axes.__getitem__) if axes.total() else None


def match_steps(
    group: WriteGroup, layout: TableLayout, writes: IntArray, logs: list[TransitionLog]
) -> StepMatch | None:
    """Return the log, action argument and action key that best agree with the cells written."""
    threads = {group.channels[i].metadata["thread"] for i in np.unique(group.channel[writes])}
    matches = [
        match
        for log in logs
        if log.call_sites[0]["thread"] in threads and log.tick[0] < group.tick[writes[-1]]
        for match in _iter_matches(group, layout, writes, log)
    ]
    return max(matches, key=lambda match: match.score, default=None)


def _iter_matches(
    group: WriteGroup, layout: TableLayout, writes: IntArray, log: TransitionLog
) -> Iterator[StepMatch]:
    writes = writes[: 20 * _MAX_SAMPLE_SIZE]
    write_steps = np.searchsorted(log.tick, group.tick[writes]) - 1
    steps, first = np.unique(write_steps, return_index=True)
    first, steps = first[steps >= 0][:_MAX_SAMPLE_SIZE], steps[steps >= 0][:_MAX_SAMPLE_SIZE]
    used, cell_ids = np.unique(group.cell[writes], return_inverse=True)
    is_named = log.call_sites[0]["is_named"]
    is_whole = any(
        channel.metadata["is_whole"]
        for channel in group.channels
        if channel.columns[0][-1] > log.tick[0]
    )
    may_write_unvisited = is_whole or group.sweep_length > 0 or not group.is_recurrent
    no_actions = CategoricalColumn(np.zeros(len(log.tick), np.int8), [()])
    options = [(no_actions, NO_ACTION)] + [
        (actions, action_slice)
        for actions in log.arguments
        if 0 < len(actions.names) <= _MAX_ACTIONS
        for length in sorted({len(actions.names[0]), 1}, reverse=True)
        for action_slice in (slice(-length, None), slice(0, length))
    ]
    for rank, (actions, action_slice) in enumerate(options):
        candidate = TableLayout(layout.tables, layout.is_double, action_slice)
        _, rows, columns = zip(
            *(candidate.split_cell(group.graph.recording.cells[cell]) for cell in used), strict=True
        )
        if not rows[0] or len(set(columns)) > _MAX_ACTIONS:
            continue
        written_rows = [rows[index] for index in cell_ids[first]]
        state_rows = _match_state_names(log, set(rows), written_rows, steps, may_write_unvisited)
        has_action_keys = set(columns) <= set(actions.names) or set(columns) >= set(actions.names)
        has_action_keys &= not candidate.has_action_objects
        keys = _KeyColumn(rows, cell_ids[first], state_rows, log.state)
        action_keys = _KeyColumn(
            columns, cell_ids[first], actions.names if has_action_keys else None, actions.ids
        )
        max_delay = MAX_DELAY if state_rows and (has_action_keys or rank == 0) else 1
        has_actions = action_slice is not NO_ACTION
        delay, agreement = _find_delay(log, steps, keys, action_keys, max_delay, has_actions)
        is_regular = agreement > MIN_AGREEMENT and len(steps) > 1
        # Only averages may be computed all at once. Otherwise the keys match by coincidence.
        has_names = state_rows and has_action_keys and (len(steps) > 1 or not group.is_recurrent)
        if is_regular or (has_names and (is_named or log.has_episode_ends)):
            # Agreement decides. The rest breaks near-ties, in favour of the more complete log.
            write_fraction = len(steps) / min(len(writes), _MAX_SAMPLE_SIZE)
            score = agreement + 0.3 * (bool(state_rows) + write_fraction) - 0.01 * rank
            score += 0.2 * (has_action_keys + (log.reward is not None))
            score += 0.1 * (is_named + (action_slice == layout.action_slice))
            yield StepMatch(
                score, candidate, log, actions, delay if is_regular else None, state_rows
            )


def _find_delay(
    log: TransitionLog,
    steps: IntArray,
    rows: "_KeyColumn",
    columns: "_KeyColumn",
    max_delay: int,
    has_actions: bool,
) -> tuple[int, float]:
    """Return how many steps earlier the written cells were visited, and how often that holds."""
    agreements = {}
    for delay in (0, 1, -1, *range(2, max_delay)):
        source = np.clip(steps - delay, 0, len(log.tick) - 1)
        agreement = column_agreement = columns.compute_agreement(source)
        if np.any(log.state[source] >= 0) or not has_actions:  # A continuous state has no name.
            agreement = min(agreement, rows.compute_agreement(source))
        if has_actions and log.call_sites[0]["is_named"] and abs(delay) < 2:
            agreement = max(agreement, _WRONG_ROW_AGREEMENT * column_agreement)
        agreements[delay] = agreement - 0.002 * abs(delay)  # The shorter delay wins a tie.
        if agreements[delay] > 0.99:
            break
    return max(agreements.items(), key=lambda item: item[1])


class _KeyColumn:
    """The rows or columns that were written, to compare with the states or actions of steps."""

    def __init__(
        self, keys: tuple[Atoms, ...], ids: IntArray, names: list[Atoms] | None, observed: IntArray
    ) -> None:
        indices: dict[Atoms, int] = {}
        self._written = np.array([indices.setdefault(key, len(indices)) for key in keys])[ids]
        self._observed = observed
        self._keys = names and np.array([*(indices.get(name, -2) for name in names), UNKNOWN])

    def compute_agreement(self, steps: IntArray) -> float:
        observed = self._observed[steps]
        written, observed = self._written[observed >= 0], observed[observed >= 0]
        if not len(written):
            return 0.0
        if self._keys is not None:
            return float(np.mean(self._keys[observed] == written))
        agreement = min(
            compute_majority_map(observed, written, int(observed.max()) + 1)[1],
            compute_majority_map(written, observed, int(written.max()) + 1)[1],
        )
        is_evidence = np.ptp(written) > 0 and len(written) > 3 * len(set(written.tolist()))
        return agreement if is_evidence and agreement > _MIN_RELABELLED_AGREEMENT else 0.0


def _match_state_names(
    log: TransitionLog,
    rows: set[Atoms],
    written_rows: list[Atoms],
    steps: IntArray,
    may_write_unvisited: bool,
) -> list[Atoms] | None:
    """Return each state's key, if `rows` are states. `written_rows` were written after `steps`."""
    starts = np.flatnonzero(log.find_episode_starts(slice(int(steps.max(initial=0)) + 1)))
    first_steps = starts[np.searchsorted(starts, steps, "right") - 1]
    samples = list(zip(written_rows, log.state[steps], log.state[first_steps], strict=True))[:500]

    def score_keys(keys: list[Atoms]) -> tuple[bool, int]:
        row_count = min(len(rows), max(len(keys), 1)) if may_write_unvisited else len(rows)
        coverage = len(rows & set(keys)) / row_count
        # A write is for the latest step, or for the first if a loop over the episode follows.
        agreement = sum(row in (keys[last], keys[first]) for row, last, first in samples if keys)
        is_evidence = agreement >= MIN_AGREEMENT * len(samples)
        return coverage >= _MIN_STATE_COVERAGE, agreement * is_evidence

    best = max(_iter_state_keys(log.state_names, rows), key=score_keys)
    is_covered, agreement = score_keys(best)
    if is_covered and agreement < _MIN_RELABELLED_AGREEMENT * len(samples):
        # Keys that merely look like the states may be another function of them.
        ids = np.unique(np.array(list(map(hash, written_rows))), return_inverse=True)[1]
        is_function = compute_majority_map(log.state[steps], ids, len(best))[1] > 0.99
        is_covered = not (
            is_function
            and len(steps) > 10 * len(rows) > 20
            and ids.max() > 1
            and len(steps) > 2 * len(starts)
        )
    return best if is_covered else None


def _iter_state_keys(names: list[Atoms], rows: set[Atoms]) -> Iterator[list[Atoms]]:
    """Yield the states as they are, then with their parts reordered, shifted or flattened."""
    yield names
    is_numeric = all(type(atom) is int for name in (*names, *rows) for atom in name)
    if not (names and is_numeric and len(set(map(len, names))) == len(set(map(len, rows))) == 1):
        return
    states: IntArray = np.array(names)
    keys = np.array(list(rows))
    if states.shape[1] <= _MAX_STATE_PARTS:
        for order in permutations(range(states.shape[1]), keys.shape[1]):
            parts = states[:, order]
            for shift in (0, 1, parts.min(0) - keys.min(0)):
                yield list(map(tuple, (parts - shift).tolist()))
    if (states.shape[1], keys.shape[1]) == (2, 1):
        yield [(row * int(states[:, 1].max() + 1) + column,) for row, column in names]
