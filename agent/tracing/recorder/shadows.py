"""The side tables that link the program's own values to their nodes on the tape."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

from .containers import Container, ContainerRegistry
from .encoding import is_array, is_number, is_series
from .tape import Node, Tape

MAX_TRACED_SIZE = 5_000  # A larger container is treated as a constant.
_DICT_VALUES: Any = type({}.values())


def get_value(operand: Any) -> Any:
    return operand.value if type(operand) is Node else operand


class Shadows:
    def __init__(self, tape: Tape, registry: ContainerRegistry) -> None:
        self.tape, self.registry = tape, registry
        # Keyed by the id of a float, which is kept alive. Small integers are shared objects, so
        # they are traced only through variables and containers.
        self._floats: dict[int, tuple[Any, Node]] = {}

    def clear(self) -> None:
        self._floats = {}
        self.registry.discard_versions()

    def find_node(self, value: Any) -> Node | None:
        entry = self._floats.get(id(value))
        return entry[1] if entry else None

    def release(self, operand: Any) -> Any:
        """Return the value of `operand` for use by untraced code, remembering a float's node."""
        if type(operand) is not Node:
            return operand
        value = operand.value
        if operand.operation == "constant" or not _is_finite_float(value):
            return value
        if operand.operation != "name":
            value = operand.value = value * 1  # A list may hold one float object in many cells.
        if id(value) not in self._floats or operand.find_origin().operation in ("max", "min"):
            self._floats[id(value)] = value, operand
        return value

    def discard_node(self, value: Any) -> None:
        self._floats.pop(id(value), None)

    def set_node(self, value: Any, node: Node) -> None:
        if _is_finite_float(value):
            self._floats[id(value)] = value, node

    def read_cell(
        self, site: int, container: Container, key: Any, value: Any, is_bulk: bool = True
    ) -> Node:
        version = container.versions.get(key)
        if version is None or not _is_close(version.value, value):
            version = self.find_node(value)
        if version and is_bulk and not container.is_written and container.parent is None:
            return self.tape.add_node("copy", site, value, version)  # A temporary container.
        return self.tape.add_node(
            "read", site, value, version, self.registry.get_cell(container, key)
        )

    def get_nodes(self, site: int, data: Any) -> list[Any] | None:
        """Return a node or a number for each element of `data`, or None if it is not numeric."""
        if type(data) is Node or is_number(data):
            return [self.find_node(data) or data]
        if (items := list_items(self.registry, data)) is None:
            return None
        is_tracked = self.registry.find_container(data) or isinstance(data, dict)
        if is_array(data) and not (is_tracked or data.dtype.kind == "f"):
            return [value for _, value in items]
        nodes: list[Any] = []
        for key, value in items:
            if not is_number(value):
                self.registry.link_row(data, key, value)
                if (row := self.get_nodes(site, value)) is None:
                    return None
                nodes += row
            elif is_tracked or is_array(data):
                nodes.append(self.read_cell(site, self.registry.get_container(data), key, value))
            else:
                nodes.append(self.find_node(value) or value)
        return nodes

    def attach_nodes(self, data: Any, nodes: Iterator[Any]) -> None:
        """Record `nodes` as the origins of the elements of the new container `data`."""
        versions = self.registry.get_container(data).versions
        for key, value in list_items(self.registry, data) or ():
            if not is_number(value):
                self.attach_nodes(value, nodes)
            elif type(node := next(nodes, None)) is Node:
                versions[key] = node


def list_items(registry: ContainerRegistry, data: Any) -> list[tuple[Any, Any]] | None:
    """Return the (key, element) pairs of `data`, or None if it is too large or of another type."""
    if is_array(data):
        if data.dtype.kind not in "fiub" or not 0 < data.size <= MAX_TRACED_SIZE:
            return None
        offsets = registry.get_container(data).get_offsets(data)
        return list(zip(offsets.ravel().tolist(), data.ravel().tolist()))
    if is_series(data):
        data = data.tolist()
    if not isinstance(data, (list, tuple, dict, _DICT_VALUES)) or len(data) > MAX_TRACED_SIZE:
        return None
    return list(dict.items(data) if isinstance(data, dict) else enumerate(data))


def _is_finite_float(value: Any) -> bool:
    is_float = type(value) is float or (type(value).__module__ == "numpy" and is_number(value))
    return is_float and type(value).__name__.startswith("float") and math.isfinite(value)


def _is_close(first: Any, second: Any) -> bool:
    """Compare a node's value with a stored one, which may have been rounded to float32."""
    return bool(first == second) or math.isclose(first, second, rel_tol=1e-5, abs_tol=1e-12)
