"""The probes that the traced version of a statement calls.

Each performs the original operation exactly once. It takes and returns a `Node` for a number, and
any other value unchanged. A failure to trace never reaches the program: the result is then a
constant.
"""

from __future__ import annotations

import functools
import operator
import types
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from .containers import FrameIndexer, locate_cell
from .encoding import is_array, is_data_frame, is_number, is_series
from .library_calls import LibraryCalls, get_receiver, get_traced_name, is_compiled
from .sampler import Sampler
from .shadows import Shadows, get_value, list_items
from .tape import Node, Tape
from .tracer import Probe, Tracer
from .write_probe import WriteProbe

_OPERATIONS = {"add": "+", "sub": "-", "mul": "*", "truediv": "/"}


class DataFlow(Probe):
    operator, slice, FrameIndexer = operator, slice, FrameIndexer  # For the instrumented code.

    def __init__(self, tracer: Tracer) -> None:
        self._tracer, self._registry, self._tape = tracer, tracer.containers, Tape(tracer)
        self._shadows = Shadows(self._tape, self._registry)
        self._library = LibraryCalls(self._shadows)
        self.sampler = Sampler(tracer, self._tape, self._discard_shadows)
        self.release, self.cells = self._shadows.release, self
        self._variables: dict[str, Node] = {}  # Keyed by "file:line of the function:name".
        self._item_views: dict[int, tuple[Any, Any]] = {}  # Each `items()` result and its dict.
        self._returned: Any = None
        self._model_owners: set[int] = set()

    def _discard_shadows(self) -> None:
        self._variables, self._item_views = {}, {}
        self._shadows.clear()

    def load(self, site: int, variable: str, value: Any) -> Any:
        """Trace the read of a variable, or of an attribute if `variable` is ""."""
        if not is_number(value):
            return value
        node = self._variables.get(variable)
        if node is None or not (node.value is value or node.operation in ("max", "min")):
            node = self._shadows.find_node(value)
        return self._tape.add_node("name", site, value, node)

    def load_constant(self, site: int, value: Any) -> Node:
        return self._tape.add_node("constant", site, value)

    def detach(self, result: Any) -> Any:
        """Forget how a step's results were computed, which is up to the environment."""
        for value in result if type(result) is tuple else ():
            self._shadows.discard_node(value)
        return result

    def register_model(self, owner: Any) -> Any:
        """Describe `owner`, whose attribute `P` the program is about to read."""
        if id(owner) not in self._model_owners:
            self._model_owners.add(id(owner))
            self._tracer.writer.send("model", stream=self._tracer.get_environment(owner).index)
        return owner

    def assign(self, probe: WriteProbe, variable: str, before: Any, operand: Any) -> Any:
        """Trace an assignment to a variable. `before` is from `WriteProbe.copy_array`."""
        if type(operand) is Node:
            if variable:
                self._variables[variable] = operand
            return self.release(operand)
        self._variables.pop(variable, None)
        with suppress(Exception):
            container = self._registry.find_container(operand)
            is_new = container and not (container.is_written or container.parent or container.cells)
            if before or (container and is_new and container.versions):
                nodes = self._get_new_nodes(probe.site, operand)
                probe.is_enabled = not (probe.is_exhausted or self._tracer.is_stopped)
                if probe.is_enabled:
                    self._add_stores(probe.site, probe.store_whole(before, operand), nodes)
        return operand

    def _get_new_nodes(self, site: int, data: Any) -> list[Any]:
        versions = self._registry.get_container(data).versions
        items = list_items(self._registry, data) or ()
        return [versions.get(key) for key, value in items if is_number(value)]

    def forget(self, *variables: str) -> None:
        for variable in variables:
            self._variables.pop(variable, None)

    def store(self, probe: WriteProbe, operand: Any, data: Any, key: Any) -> None:
        value, key = self.release(operand), get_value(key)
        if not probe.is_enabled:
            data[key] = value
            return
        nodes: Any = None
        with suppress(Exception):
            if is_number(value) or is_array(data):
                nodes = self._shadows.get_nodes(probe.site, operand)
        writes = probe.store(data, key, value)
        self._add_stores(probe.site, writes, nodes * len(writes) if nodes else [])

    def __setitem__(self, target: tuple[WriteProbe, Any, Any], value: Any) -> None:
        """Trace a write that is one of several targets of an assignment."""
        self.store(target[0], value, *target[1:])

    def _add_stores(self, site: int, writes: list[Any], nodes: list[Any]) -> None:
        for (container, key, tick, value), node in zip(writes, nodes):
            if tick is None:
                container.versions[key] = node if type(node) is Node else None
            elif node is not None:
                cell, node = container.cells[key], self._tape.make_node(site, node)
                store = self._tape.add_node("store", site, value, node, cell, tick)
                container.versions[key] = store
                if node.operation != "name":  # Otherwise a variable holds the same object.
                    self._shadows.set_node(value, store)
        if writes:
            self.sampler.count_write(site)

    def read_target(self, site: int, data: Any, key: Any) -> tuple[Any, Any, Any]:
        """Evaluate the target of an augmented assignment."""
        return data, key, self.read(site, data, key)

    def update(self, probe: WriteProbe, name: str, target: tuple[Any, ...], operand: Any) -> None:
        data, key, old = target
        if is_array(data) and is_array(old):  # A view would be changed before it is logged.
            old = self._library.trace_result(probe.site, "copy", [old], {}, old.copy())
        self.store(probe, self.apply_binary(probe.site, name, old, operand), data, key)

    def read(self, site: int, data: Any, key: Any) -> Any:
        """Trace `data[key]`."""
        result = data[get_value(key)]
        with suppress(Exception):
            return self._trace_item(site, data, key, result)
        return result

    def _trace_item(self, site: int, data: Any, key: Any, result: Any) -> Any:
        shadows, index, key = self._shadows, key, get_value(key)
        if is_series(data):
            data, key = self._get_series_item(data, key)
        if is_number(result):
            location = locate_cell(self._registry, data, key)
            if not location:
                return self._tape.add_node("name", site, result, shadows.find_node(result))
            node = shadows.read_cell(site, *location, result, is_bulk=False)
            origin = index.find_origin() if type(index) is Node else None
            if origin and origin.operation == "index":
                return self._tape.add_node("select", site, result, node, origin.tick)
            return node
        if type(data) is FrameIndexer and is_series(result) and is_data_frame(data.frame):
            frame, row = self._registry.get_container(data), data.get_labels(key)[0]
            nodes = [shadows.read_cell(site, frame, (row, name), x) for name, x in result.items()]
            shadows.attach_nodes(result, iter(nodes))
        elif is_array(data) and is_array(result) and data.dtype.kind in "fiu":
            container = self._registry.get_container(data)
            if self._registry.find_container(result) is not container:  # A copy, not a view.
                offsets = container.get_offsets(data)[key].ravel().tolist()
                cells = zip(
                    offsets, (value for _, value in list_items(self._registry, result) or ())
                )
                shadows.attach_nodes(
                    result, (shadows.read_cell(site, container, *c) for c in cells)
                )
        elif isinstance(key, slice) and isinstance(data, list):
            shadows.attach_nodes(result, iter((shadows.get_nodes(site, data) or [])[key]))
        elif isinstance(result, (list, dict)) or is_array(result):
            self._registry.link_row(data, key, result)
        return result

    def _get_series_item(self, series: Any, key: Any) -> tuple[Any, Any]:
        """Return a list with the same nodes as `series`, and the position of the label `key`."""
        values = series.tolist()
        self._shadows.attach_nodes(values, iter(self._shadows.get_nodes(0, series) or ()))
        return values, series.index.get_loc(key)

    def apply_binary(self, site: int, name: str, left: Any, right: Any) -> Any:
        """Trace `operator.name(left, right)`."""
        plain_name = name[1:] if name[0] == "i" else name
        left_value, right_value, nodes = get_value(left), get_value(right), None
        has_array = is_array(left_value) or is_array(right_value)
        if has_array and plain_name in (*_OPERATIONS, "matmul"):
            with suppress(Exception):  # First, as an in-place operation changes its operand.
                function = getattr(operator, plain_name)
                nodes = self._library.apply_linear(site, function, [left, right], {})
        result = getattr(operator, name)(left_value, right_value)
        with suppress(Exception):
            if nodes and is_array(result):
                self._shadows.attach_nodes(result, iter(nodes))
            elif nodes:
                return self._library.attach_result(site, nodes, result)
            elif has_array:
                return self._library.trace_opaque(site, [left, right], result)
            elif is_number(result):
                left, right = (self._tape.make_node(site, item) for item in (left, right))
                operation = _OPERATIONS.get(plain_name, "opaque")
                return self._tape.add_node(operation, site, result, left, right.tick)
        return result

    def negate(self, site: int, operand: Any) -> Any:
        result = -get_value(operand)
        if type(operand) is Node:
            return self._tape.add_node("-", site, result, None, operand.tick)
        with suppress(Exception):
            nodes = self._library.apply_linear(site, operator.sub, [0, operand], {})
            return self._library.attach_result(site, nodes, result)
        return result

    def compare_extremum(
        self, site: int, name: str, variable: str, operation: str, left: Any, right: Any
    ) -> Any:
        """Trace the test of `if value > best: best = value`, where `variable` is `best`."""
        result = getattr(operator, name)(get_value(left), get_value(right))
        if type(left) is Node and type(right) is Node:
            self._tape.site = site
            self._variables[variable] = self._tape.combine(operation, left, right)
        return result

    def collect(self, data: Any) -> Any:
        """Replace the nodes in a new list or dict with their values."""
        versions = {}
        for key, item in list(data.items() if isinstance(data, dict) else enumerate(data)):
            if type(item) is Node:
                data[key] = self.release(item)
                if item.find_origin().operation not in ("constant", "name"):
                    versions[key] = item
        if versions:
            self._registry.get_container(data).versions = versions
        return data

    def iterate(self, site: int, data: Any) -> Any:
        """Return an equivalent of the iterable `data` that traces the numbers that it yields."""
        if id(data) in self._item_views:
            table = self._item_views[id(data)][1]
            return ((key, self._read_element(site, table, key, value)) for key, value in data)
        is_vector = is_array(data) and data.ndim == 1 and data.dtype.kind == "f"
        if is_vector or (type(data) is list and self._registry.find_container(data)):
            return (self._read_element(site, data, *item) for item in enumerate(data))
        if type(data).__name__ == "dict_values" and (view := self._registry.find_container(data)):
            return (self.release(view.versions.get(index, x)) for index, x in enumerate(data))
        return get_value(data)

    def _read_element(self, site: int, data: Any, key: Any, value: Any) -> Any:
        if self.sampler.is_open:
            with suppress(Exception):
                return self.release(self._trace_item(site, data, key, value))
        return value

    def prepare_call(
        self, site: int, probe: WriteProbe | None, function: Any, /, *args: Any, **keywords: Any
    ) -> Callable[[], Any]:
        """Return a callable for the call. A `partial` runs it from the program's own frame."""
        name, self._returned = "", None
        with suppress(Exception):
            name = get_traced_name(function)
            self._bind_parameters(function, args, keywords)
        if name in ("enumerate", "zip"):
            args = tuple(self.iterate(site, argument) for argument in args)
        elif name and not (probe and is_compiled(function)):
            return functools.partial(self._call_library, site, name, function, args, keywords)
        values = {key: self.release(value) for key, value in keywords.items()}
        if probe and is_compiled(function):
            probe.is_enabled = not self._tracer.is_stopped
            function, args = probe.call_compiled, (function, *args)
        if not callable(function):
            return lambda: function()  # Raises the usual TypeError.
        return functools.partial(function, *map(self.release, args), **values)

    def _bind_parameters(self, function: Any, args: Any, keywords: dict[str, Any]) -> None:
        if isinstance(function, (types.FunctionType, types.MethodType)):
            code = function.__code__
            names = code.co_varnames[isinstance(function, types.MethodType) : code.co_argcount]
            operands = {**dict(zip(names, args)), **keywords}
            for name in names if code.co_filename in self._tracer.files else ():
                variable = f"{code.co_filename}:{code.co_firstlineno}:{name}"
                self._variables.pop(variable, None)
                if type(operands.get(name)) is Node:
                    self._variables[variable] = operands[name]

    def _call_library(
        self, site: int, name: str, function: Any, args: Any, keywords: dict[str, Any]
    ) -> Any:
        if name in ("sum", "max", "min", "fsum") and function.__module__ in ("builtins", "math"):
            is_lazy = len(args) > 0 and isinstance(args[0], Iterator)
            args = (list(args[0]), *args[1:]) if is_lazy else args
        values = {key: self.release(value) for key, value in keywords.items()}
        result, receiver = function(*map(self.release, args), **values), get_receiver(function)
        with suppress(Exception):
            if isinstance(receiver, dict) and name in ("get", "setdefault"):
                return self._trace_item(site, receiver, args[0], result)
            if isinstance(receiver, dict) and name == "items":
                self._item_views[id(result)] = result, receiver
                return result
            operands = [*args] if receiver is None else [receiver, *args]
            return self._library.trace_result(site, name, operands, keywords, result)
        return result

    def leave(self, operand: Any) -> Any:
        """Trace a `return`."""
        self._returned = operand
        return self.release(operand)

    def finish_call(self, site: int, result: Any) -> Any:
        if type(result) is Node or not is_number(result):
            return result
        is_returned = type(self._returned) is Node and self._returned.value is result
        node = self._returned if is_returned else self._shadows.find_node(result)
        return self._tape.add_node("name", site, result, node)
