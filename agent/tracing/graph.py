"""The data-flow graph of a recording, and its reduction to linear combinations of table reads."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from agent.serialization.recordings import Recording
from agent.tracing.recorder.tape import NO_NODE as NO_NODE
from agent.tracing.recorder.tape import OPERATIONS
from envs.model import IntArray

READS = ("read", "store")  # A stored float that is used again is a read of its cell.
ARITHMETIC, EXTREMA = ("+", "-", "*", "/"), ("max", "min")
# Flags for how a node depends on a table. It is unknown if it was computed outside the window.
_LINEAR, _NONLINEAR, _UNKNOWN = 1, 2, 4
_ALIASES = ("name", "copy", "select", *READS)  # Their value is that of `left`.


class Node(NamedTuple):
    """One traced operation. See `recorder.tape.OPERATIONS`."""

    operation: str
    site: int
    value: float
    left: int
    right: int
    cell: int  # For a read or a store.
    window: int  # The last tick at which a tracing window opened or closed.


class Graph:
    """The nodes of a recording, keyed by tick. An operand has a lower tick than its result."""

    def __init__(self, recording: Recording) -> None:
        self.recording = recording
        self.nodes: dict[int, Node] = {}
        self.ticks: IntArray = np.empty(0, np.int64)
        self._codes = self.ticks
        self.first_write_ticks: list[float] = []  # For each cell.
        for channel in recording.get_channels("node"):
            if channel.columns:
                order = np.argsort(channel.columns[0])
                self._load_nodes(*(column[order] for column in channel.columns))

    def _load_nodes(self, *columns: np.ndarray) -> None:
        tick, code, site, value, left, right = columns
        operation = np.array(OPERATIONS, object)[code]
        cell = np.where(np.isin(code, list(map(OPERATIONS.index, READS))), right, NO_NODE)
        right = np.where(cell == NO_NODE, right, NO_NODE)
        # A container that is never written is a temporary, which only passes its values on.
        tables = np.array([table for table, *_ in self.recording.cells] + [NO_NODE])
        first_ticks = np.full(len(tables), np.inf)
        for channel in self.recording.get_channels("write"):
            if channel.columns:
                cells, first = np.unique(channel.columns[1], return_index=True)
                first_ticks[cells] = np.minimum(first_ticks[cells], channel.columns[0][first])
        self.first_write_ticks, written = first_ticks.tolist(), tables[first_ticks < np.inf]
        is_copy = (cell != NO_NODE) & (left != NO_NODE) & ~np.isin(tables[cell], written)
        operation[is_copy], cell[is_copy] = "copy", NO_NODE
        window = np.maximum.accumulate(np.where(code == OPERATIONS.index("window"), tick, 0))
        fields = operation, site, value.astype(float), left, right, cell, window
        rows = zip(*(column.tolist() for column in fields), strict=True)
        self.nodes = dict(zip(tick.tolist(), map(Node._make, rows), strict=True))
        self.ticks, self._codes = tick, code

    def find_nodes(self, *operations: str) -> list[int]:
        return self.ticks[np.isin(self._codes, list(map(OPERATIONS.index, operations)))].tolist()

    def get_text(self, tick: int) -> str:
        return str(self.recording.sites[self.nodes[tick].site][2])

    def get_operands(self, tick: int) -> list[int]:
        node = self.nodes[tick]
        return [operand for operand in (node.left, node.right) if operand in self.nodes]

    def iter_subgraph(self, root: int, leaves: Collection[str] = READS) -> Iterator[int]:
        """Yield the nodes that `root` is computed from, without descending into `leaves`."""
        stack, seen = [root], {root}
        while stack:
            yield (tick := stack.pop())
            if self.nodes[tick].operation not in leaves:
                stack += (operands := set(self.get_operands(tick)) - seen)
                seen |= operands

    def has_other_inputs(
        self, root: int, known_values: Collection[float], counts_literals: bool = True
    ) -> bool:
        """Return whether `root` is a sum or product of any number besides `known_values`."""
        stack, seen = [root], set()
        while stack:
            node = self.nodes[tick := self.find_origin(stack.pop())]
            if node.operation in ARITHMETIC and tick not in seen:
                seen.add(tick)
                stack += self.get_operands(tick)[: 1 if node.operation == "/" else 2]
            elif node.operation in ("constant", "name", *READS) and node.value not in known_values:
                is_literal = (
                    node.operation == "constant"
                    and self.get_text(tick).strip("-0123456789.e") == ""
                )
                if counts_literals or not is_literal:
                    return True
        return False

    def find_origin(
        self,
        tick: int,
        is_leaf: Callable[[int], bool] = lambda tick: False,
        follows_selection: bool = False,
    ) -> int:
        """Return the node that computed the value of `tick`, or the first leaf on the way to it.

        `follows_selection` treats `values[argmax(values)]` as the maximum.
        """
        while (node := self.nodes[tick]).operation in _ALIASES and not is_leaf(tick):
            if node.left not in self.nodes:
                break
            tick = node.left
            if node.operation == "select" and follows_selection:
                extremum = self.nodes[node.right].left
                tick = extremum if self.nodes[extremum].value == node.value else tick
        return tick

    def list_candidates(self, extremum: int, is_leaf: Callable[[int], bool]) -> list[int]:
        """Return the origins of the values that the max or min node `extremum` compared."""
        operation, stack, candidates = self.nodes[extremum].operation, [extremum], []
        while stack:
            origin = self.find_origin(stack.pop(), is_leaf)
            if self.nodes[origin].operation == operation:
                stack += set(self.get_operands(origin))
            else:
                candidates.append(origin)
        return sorted(set(candidates))


class Term(NamedTuple):
    """A weighted value from the table."""

    weight: float
    node: int
    # "read", "max", "min", "index", "product" (of two table values) or "opaque".
    operation: str
    cells: tuple[int, ...]
    value: float


class LinearForm(NamedTuple):
    """A value as the sum of `terms` and of `addends`, which do not depend on the table."""

    terms: list[Term]
    addends: dict[int, float]  # The weight of each node.
    weights: dict[int, float]  # The derivative with respect to each node on the way to those.
    constant: float  # The weighted sum of `addends`.
    is_complete: bool  # False if it reads a scratch value that was computed outside the window.


class Linearizer:
    """Differentiates nodes with respect to the reads of one table, in reverse mode."""

    def __init__(
        self,
        graph: Graph,
        cells: Collection[int],
        scratch_cells: Collection[int] = (),
        partial_writes: Collection[int] = (),
    ) -> None:
        """A read of `scratch_cells`, or of the value of one of `partial_writes`, is expanded."""
        self.graph, self.cells = graph, cells
        self._scratch_cells, self._partial_writes = scratch_cells, partial_writes
        self._dependence: dict[int, int] = {NO_NODE: 0}

    def is_table_read(self, tick: int) -> bool:
        node = self.graph.nodes[tick]
        return node.cell in self.cells and not (
            tick in self._partial_writes or node.left in self._partial_writes
        )

    def get_dependence(self, root: int) -> int:
        """Return how `root` depends on the table, as flags. It is 0 if it does not."""
        known, nodes, stack = self._dependence, self.graph.nodes, [root]
        while stack:
            if (tick := stack.pop()) in known:
                continue
            if (node := nodes.get(tick)) is None or self.is_table_read(tick):
                known[tick] = _LINEAR if node else 0
            elif node.cell != NO_NODE and not (
                node.cell in self._scratch_cells or node.cell in self.cells
            ):
                known[tick] = 0  # A table of counts, traces or probabilities.
            elif node.operation == "read" and node.left == NO_NODE:
                is_initial = tick < self.graph.first_write_ticks[node.cell]
                known[tick] = 0 if is_initial else _UNKNOWN
            elif node.left in known and node.right in known:
                known[tick] = _combine_dependence(node, known[node.left], known[node.right])
            else:
                stack += (tick, node.left, node.right)
        return known[root]

    def linearize(self, root: int, choices: Mapping[int, int] | None = None) -> LinearForm:
        """`choices` maps an extremum to the candidate to follow, in place of the winner."""
        is_complete = not self.get_dependence(root) & _UNKNOWN
        weights: dict[int, float] = defaultdict(float, {root: 1.0})
        terms, addends, queue = [], {}, [-root]
        while queue:
            tick = -heapq.heappop(queue)
            if not (weight := weights[tick]):
                continue
            if not self.get_dependence(tick) & (_LINEAR | _NONLINEAR):
                addends[tick] = weight
                continue
            is_chosen = choices and tick in choices
            result = (
                [(choices[tick], 1.0)]
                if choices and is_chosen
                else self._differentiate(tick, weight)
            )
            if isinstance(result, Term):
                terms.append(result)
            else:
                for operand, derivative in result:
                    if operand not in weights:
                        heapq.heappush(queue, -operand)
                    weights[operand] += weight * derivative
        constant = sum(weight * self.graph.nodes[tick].value for tick, weight in addends.items())
        return LinearForm(terms, addends, dict(weights), constant, is_complete)

    def _differentiate(self, tick: int, weight: float) -> Term | list[tuple[int, float]]:
        """Return the term that `tick` is, or else its (operand, partial derivative) pairs."""
        nodes = self.graph.nodes
        operation, _, value, left, right, cell, _ = nodes[tick]
        if self.is_table_read(tick):
            return Term(weight, tick, "read", (cell,), value)
        if operation in _ALIASES:
            return [(left, 1.0)]
        if operation in ("+", "-"):
            return [(left, 1.0)] * (left != NO_NODE) + [(right, 1.0 if operation == "+" else -1.0)]
        if operation in EXTREMA:
            candidates = self.graph.list_candidates(tick, self.is_table_read)
            cells = tuple(nodes[item].cell for item in candidates if self.is_table_read(item))
            if len(cells) == sum(self.get_dependence(item) > 0 for item in candidates):
                return Term(weight, tick, operation, cells, value)
            return [(left if nodes[left].value == value else right, 1.0)]
        # A nonlinear factor of a linear one is a weight, such as a softmax probability.
        ranks = [(flags & _LINEAR, flags) for flags in map(self._dependence.get, (left, right))]  # type: ignore[operator]
        if operation in ("*", "/") and ranks[1][0] and (ranks[0][0] or operation == "/"):
            return Term(weight, tick, "product", (), value)
        if operation == "*":
            variable, factor = (left, right) if ranks[0] >= ranks[1] else (right, left)
            return [(variable, nodes[factor].value)]
        if operation == "/" and ranks[0][1] and nodes[right].value:
            return [(left, 1 / nodes[right].value)]
        return Term(weight, tick, "index" if operation == "index" else "opaque", (), value)


def _combine_dependence(node: Node, left: int, right: int) -> int:
    flags = left if node.operation == "select" else left | right
    if node.operation in ("index", "opaque") or (node.operation == "/" and right & _LINEAR):
        return _NONLINEAR if flags & ~_UNKNOWN else 0
    return flags
