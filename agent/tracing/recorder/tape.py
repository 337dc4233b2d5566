"""The tape: the graph of arithmetic operations that the program executes while it is traced."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

from .tracer import Tracer

# A node's operation is stored as an index into this tuple, which is part of the file format.
OPERATIONS = (
    "constant",  # A literal, or a number of unknown origin.
    "name",  # A variable or attribute. `left` is the node that computed its value, if known.
    "read",  # A read of the cell `right`. `left` is the node that computed its value, if known.
    "store",  # A write of `left` to the cell `right`. Its tick is that of the logged write.
    "window",  # The start or the end of a tracing window.
    "copy",  # A conversion that keeps the value, up to rounding.
    "+",
    "-",  # A negation has no `left`.
    "*",
    "/",
    "max",
    "min",
    "index",  # The position of the extremum `left`, as from argmax.
    "select",  # The read `left`, at the position that the index node `right` computed.
    "opaque",  # Any other function of `left` and `right`.
)
NO_NODE = -1
_CODES = {operation: code for code, operation in enumerate(OPERATIONS)}
_FUNCTIONS: dict[str, Callable[[float, float], float]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": lambda left, right: left / right if right else math.nan,
    "max": max,
    "min": min,
}


def _make_operator(operation: str, is_reflected: bool = False) -> Callable[[Node, Any], Any]:
    def apply_operator(node: Node, other: Any) -> Any:
        if type(other) is not Node and other == 0 and operation in "+*":
            return node if operation == "+" else 0.0  # Keeps a sparse matrix product small.
        return node.tape.combine(operation, *((other, node) if is_reflected else (node, other)))

    return apply_operator


class Node:
    """A number and its entry on the tape. The operators let NumPy compute on arrays of nodes."""

    __slots__ = ("left", "operation", "tape", "tick", "value")

    def __init__(
        self, tape: Tape, tick: int, operation: str, value: Any, left: Node | None
    ) -> None:
        self.tape, self.tick, self.operation = tape, tick, operation
        self.value, self.left = value, left

    def find_origin(self) -> Node:
        """Return the node that computed this value, skipping variables and conversions."""
        node = self
        while node.operation in ("name", "copy") and node.left:
            node = node.left
        return node

    __add__, __radd__ = _make_operator("+"), _make_operator("+", is_reflected=True)
    __sub__, __rsub__ = _make_operator("-"), _make_operator("-", is_reflected=True)
    __mul__, __rmul__ = _make_operator("*"), _make_operator("*", is_reflected=True)
    __truediv__, __rtruediv__ = _make_operator("/"), _make_operator("/", is_reflected=True)


class Tape:
    """Writes one row per node: (tick, operation, site, value, left, right)."""

    def __init__(self, tracer: Tracer) -> None:
        self._next_tick = tracer.next_tick
        self._channel = tracer.writer.open_channel("node", 6)
        self.node_count = 0
        self.site = 0  # The expression that `combine` attributes its nodes to.

    def add_node(
        self,
        operation: str,
        site: int,
        value: Any,
        left: Node | None = None,
        right: int = NO_NODE,
        tick: int | None = None,
    ) -> Node:
        tick = self._next_tick() if tick is None else tick
        row = tick, _CODES[operation], site, value, left.tick if left else NO_NODE, right
        self._channel.rows.append(row)
        self.node_count += 1
        # Only `find_origin` follows `left`. A long chain of other nodes need not stay in memory.
        return Node(self, tick, operation, value, left if operation in ("name", "copy") else None)

    def make_node(self, site: int, operand: Any) -> Node:
        return operand if type(operand) is Node else self.add_node("constant", site, operand)

    def combine(self, operation: str, left: Any, right: Any) -> Node:
        """Return the node for a binary `operation` on two nodes or numbers."""
        left, right = self.make_node(self.site, left), self.make_node(self.site, right)
        value = _FUNCTIONS[operation](float(left.value), float(right.value))
        return self.add_node(operation, self.site, value, left, right.tick)
