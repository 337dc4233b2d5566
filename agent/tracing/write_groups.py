"""The discovery of value tables among everything that a program writes.

Neither shape nor name tells a value table from a scratch array. Its data flow does.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations, product

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from agent.serialization.recordings import Channel
from agent.tracing.graph import READS, Graph, Linearizer
from agent.tracing.transitions import merge_channels
from envs.model import IntArray

_MAX_SAMPLE_SIZE = 30  # The number of traced writes of each site that classify its table.
_MIN_WRITES_PER_KEY = 1.2
_COPIES = {"name", "copy", "constant", *READS}
_MAX_SWEEP_WRITES, _COMPARED_SWEEP_COUNT = 1_000_000, 8


@dataclass(eq=False)
class WriteGroup:
    """The assignment statements that write the same tables, with their merged logs."""

    graph: Graph
    channels: list[Channel]
    scratch_cells: set[int] = field(default_factory=set)  # Intermediate results of its updates.
    is_recurrent: bool = False  # Whether its values are computed from its own earlier values.

    def __post_init__(self) -> None:
        self.columns, self.channel, self.channel_row = merge_channels(self.channels, 4)
        self.tick, self.cell = self.columns[:2]

    @cached_property
    def tables(self) -> set[int]:
        return {self.graph.recording.cells[cell][0] for cell in np.unique(self.cell).tolist()}

    @cached_property
    def cells(self) -> set[int]:
        """All cells of its tables, including those that are only read."""
        cells = enumerate(self.graph.recording.cells)
        return {cell for cell, (table, *_) in cells if table in self.tables}

    @cached_property
    def traced_writes(self) -> IntArray:
        ticks = self.graph.ticks
        writes = np.minimum(np.searchsorted(self.tick, ticks), len(self.tick) - 1)
        return writes[self.tick[writes] == ticks]

    @cached_property
    def sample(self) -> dict[int, list[int]]:
        """Some store nodes of each channel."""
        sample = {}
        for channel in np.unique(self.channel[self.traced_writes]).tolist():
            writes = self.traced_writes[self.channel[self.traced_writes] == channel]
            is_change = self.columns[2][writes] != self.columns[3][writes]
            writes = writes[is_change] if is_change.sum() >= _MAX_SAMPLE_SIZE else writes
            sample[channel] = self.tick[writes[:: len(writes) // _MAX_SAMPLE_SIZE + 1]].tolist()
        return sample

    @cached_property
    def computing_channels(self) -> list[int]:
        """The channels that do more than copy a value or set a constant."""
        if not self.graph.nodes:
            return [i for i, item in enumerate(self.channels) if not item.metadata["is_constant"]]
        nodes = self.graph.nodes
        # Beside other writes, one that happens once to each cell initialises or normalises it.
        is_once = [len(np.unique(x.columns[1])) == len(x.columns[1]) for x in self.channels]
        computing = [
            channel
            for channel in range(len(self.channels))
            if channel not in self.sample
            or any(
                nodes[tick].operation not in _COPIES
                for store in self.sample[channel]
                for tick in self.graph.iter_subgraph(nodes[store].left)
            )
        ]
        return [channel for channel in computing if not is_once[channel]] or computing

    @cached_property
    def read_tables(self) -> set[int]:
        """The tables that its values are linear combinations or extrema of."""
        nodes, cells = self.graph.nodes, self.graph.recording.cells
        return {
            cells[nodes[tick].cell][0]
            for stores in self.sample.values()
            for store in stores
            for tick in self.graph.iter_subgraph(nodes[store].left, (*READS, "index", "opaque"))
            if nodes[tick].operation in READS
        }

    @cached_property
    def argmax_tables(self) -> set[int]:
        """The tables whose argmax it stores."""
        graph = self.graph
        origins = (graph.find_origin(store) for stores in self.sample.values() for store in stores)
        return {
            graph.recording.cells[graph.nodes[tick].cell][0]
            for origin in origins
            if graph.nodes[origin].operation == "index"
            for tick in graph.iter_subgraph(origin)
            if graph.nodes[tick].operation in READS
        }

    @cached_property
    def has_step_size(self) -> bool:
        """Whether an update subtracts a fraction of the old value, or keeps only a fraction."""
        linearizer, nodes = Linearizer(self.graph, self.cells), self.graph.nodes
        for stores in self.sample.values():
            weights = [
                sum(
                    term.weight
                    for term in linearizer.linearize(nodes[store].left).terms
                    if term.cells == (nodes[store].cell,)
                )
                for store in stores
            ]
            if np.mean([0 < weight < 1 for weight in weights]) > 0.7:
                return True
        return False

    @property
    def is_running_sum(self) -> bool:
        """Whether each entry reads only the one before, as in a cumulative or smoothed curve."""
        nodes, cells = self.graph.nodes, self.graph.recording.cells
        pairs = [
            (cells[nodes[store].cell], cells[nodes[tick].cell])
            for stores in self.sample.values()
            for store in stores
            for tick in self.graph.iter_subgraph(nodes[store].left)
            if nodes[tick].cell in self.cells
        ]
        return bool(pairs) and all(
            isinstance(read[-1], int) and written == [*read[:-1], read[-1] + 1]
            for written, read in pairs
        )

    @cached_property
    def key_length(self) -> int:
        return len(self.graph.recording.cells[int(self.cell[-1])]) - 1

    @property
    def rewrites_keys(self) -> bool:
        """Whether it writes each key several times. A log, or a normalisation, does not."""
        for cells in (self.channels[index].columns[1] for index in self.computing_channels):
            keys = {tuple(self.graph.recording.cells[x][1:]) for x in np.unique(cells).tolist()}
            if np.count_nonzero(np.diff(cells)) >= _MIN_WRITES_PER_KEY * len(keys):
                return True
        return False

    @cached_property
    def sweep_length(self) -> int:
        """The number of cells that it writes in the same order again and again, or 0."""
        cells = self.cell[np.isin(self.channel, self.computing_channels)][:_MAX_SWEEP_WRITES]
        cells = cells[np.diff(cells, prepend=-1) != 0]
        used, cells = np.unique(cells, return_inverse=True)
        indices: dict[tuple[object, ...], int] = {}
        keys = (tuple(self.graph.recording.cells[cell][1:]) for cell in used.tolist())
        sequence = np.array([indices.setdefault(key, len(indices)) for key in keys], int)[cells]
        length = int(np.argmax(sequence[1:] == sequence[:1])) + 1 if len(sequence) > 1 else 0
        sweeps = sequence[: _COMPARED_SWEEP_COUNT * length]
        is_periodic = length > 1 and np.array_equal(sweeps[length:], sweeps[:-length])
        return length if is_periodic and len(set(sweeps.tolist())) == length else 0


def find_value_tables(graph: Graph) -> list[WriteGroup]:
    """Return the groups that may be value tables. Of those in one dependency cycle, one is."""
    channels = [channel for channel in graph.recording.get_channels("write") if channel.columns]
    groups = [WriteGroup(graph, [channel]) for channel in channels]
    groups = _merge_groups(groups, _have_common_table)
    groups = _merge_groups(groups, _bootstrap_from_each_other)
    pairs = product(enumerate(groups), repeat=2)
    # An argmax closes a cycle only if it is then used as a value, which a policy is not.
    edges = [
        (i, j)
        for (i, first), (j, second) in pairs
        if (first.read_tables | first.argmax_tables) & second.tables
    ]
    cycles: dict[int, list[WriteGroup]] = defaultdict(list)
    for group, label in zip(groups, label_components(len(groups), edges, "strong"), strict=True):
        cycles[label].append(group)
    tables = []
    for cycle in cycles.values():
        # A planner writes its action values, its scratch array, more often than its table.
        table = min(
            cycle, key=lambda x: (not x.computing_channels, not x.has_step_size, len(x.tick))
        )
        table.is_recurrent = len(cycle) > 1 or bool(table.read_tables & table.tables)
        # A policy improvement computes action values from the table, outside the cycle.
        derived = [x for x in groups if x.read_tables & table.tables and not x.has_step_size]
        table.scratch_cells = {cell for x in cycle + derived if x is not table for cell in x.cells}
        tables += [table] if table.computing_channels and not table.is_running_sum else []
    return sorted(tables, key=lambda table: table.tick[0])


def _have_common_table(first: WriteGroup, second: WriteGroup) -> bool:
    is_same_site = first.channels[0].metadata.get("site", -1) == second.channels[0].metadata.get(
        "site"
    )
    return is_same_site or bool(first.tables & second.tables)


def _bootstrap_from_each_other(first: WriteGroup, second: WriteGroup) -> bool:
    """Match the two tables of Double Q-learning, or one table for each action."""
    if first.key_length != second.key_length:
        return False
    if not first.graph.nodes:  # Format 1 has no data flow.
        is_update = all(item.metadata["is_sum"] for item in first.channels + second.channels)
        steps = np.searchsorted(first.tick, second.tick)
        return is_update and 0.3 < np.mean(np.diff(steps) == 0) < 0.7 and first.key_length > 1
    if not (first.read_tables & second.tables or second.read_tables & first.tables):
        return False
    is_mutual = first.read_tables & second.tables and second.read_tables & first.tables
    are_updates = [group.has_step_size and len(group.read_tables) > 0 for group in (first, second)]
    is_balanced = 0.5 < len(first.tick) / len(second.tick) < 2
    is_whole = any(item.metadata["is_whole"] for item in first.channels + second.channels)
    return not is_whole and bool(
        (is_mutual and any(are_updates) and first.computing_channels and second.computing_channels)
        or (all(are_updates) and is_balanced)
    )


def _merge_groups(
    groups: list[WriteGroup], are_related: Callable[[WriteGroup, WriteGroup], bool]
) -> list[WriteGroup]:
    pairs = combinations(range(len(groups)), 2)
    edges = [(i, j) for i, j in pairs if are_related(groups[i], groups[j])]
    members: dict[int, list[WriteGroup]] = defaultdict(list)
    for group, label in zip(groups, label_components(len(groups), edges, "weak"), strict=True):
        members[label].append(group)
    return [
        WriteGroup(first.graph, [item for group in (first, *others) for item in group.channels])
        if others
        else first
        for first, *others in members.values()
    ]


def label_components(count: int, edges: list[tuple[int, int]], connection: str) -> list[int]:
    """Return the "weak" or "strong" component of each of `count` vertices."""
    rows, columns = np.array(edges, np.int32).reshape(-1, 2).T
    matrix = csr_array((np.ones(len(edges)), (rows, columns)), shape=(count + 1, count + 1))
    return connected_components(matrix, connection=connection)[1][:count].tolist()
