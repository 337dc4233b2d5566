"""The data flow through calls to Python's and NumPy's numeric functions."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any

from .encoding import is_array, is_number, is_series
from .shadows import MAX_TRACED_SIZE, Shadows, get_value
from .tape import Node

_PACKAGES = {"builtins", "copy", "math", "numpy", "pandas", "scipy", "statistics", "torch"}
# Their results do not depend on their arguments' values, or they inspect the caller's frame.
_UNTRACED = {
    *("len", "range", "print", "isinstance", "shape", "size", "append", "format", "type"),
    *("zeros_like", "ones_like", "empty_like", "full_like", "randint", "choice"),
    *("eval", "exec", "query", "locals", "globals", "vars", "dir", "super", "next", "iter"),
}
_REDUCTIONS = {
    **dict.fromkeys(("max", "amax", "nanmax", "argmax", "nanargmax", "idxmax"), "max"),
    **dict.fromkeys(("min", "amin", "nanmin", "argmin", "nanargmin", "idxmin"), "min"),
    **dict.fromkeys(("sum", "fsum", "nansum", "mean", "fmean", "nanmean", "average"), "+"),
}
# They return their first argument's elements in order, possibly rounded.
_CONVERSIONS = {
    *("float", "int", "round", "around", "item", "float32", "float64", "clip", "astype"),
    *("copy", "deepcopy", "array", "asarray", "list", "tuple", "dict", "tolist", "to_numpy"),
    *("values", "flatten", "ravel", "reshape", "squeeze", "nan_to_num"),
}
# NumPy computes these on arrays of nodes as it does on numbers.
_LINEAR_FUNCTIONS = {
    *("dot", "matmul", "inner", "einsum", "tensordot", "add", "subtract", "multiply", "divide"),
    *("where", "stack", "vstack", "hstack", "concatenate", "roll", "cumsum", "take", "full"),
}
_MAX_NONZERO_CONSTANTS = 10 * MAX_TRACED_SIZE


def get_traced_name(function: Any) -> str:
    """Return the name of `function` if it is a library function whose result is traced."""
    if is_compiled(function):
        return "compiled"
    receiver = get_receiver(function)
    owner = function if receiver is None else type(receiver)
    module = getattr(owner, "__module__", None) or type(owner).__module__
    if isinstance(receiver, dict):
        module = "builtins"
    if str(module).partition(".")[0] not in _PACKAGES:
        return ""
    name = getattr(function, "__name__", "")
    return "" if name in _UNTRACED else name


def is_compiled(function: Any) -> bool:
    return type(function).__module__.partition(".")[0] == "numba"


def get_receiver(function: Any) -> Any:
    """Return the object of which `function` is a method, or None."""
    is_method = type(function).__name__ in ("method", "builtin_function_or_method")
    receiver = getattr(function, "__self__", None) if is_method else None
    return None if isinstance(receiver, type(sys)) else receiver


class LibraryCalls:
    def __init__(self, shadows: Shadows) -> None:
        self._shadows, self._tape = shadows, shadows.tape

    def trace_result(
        self, site: int, name: str, operands: list[Any], options: dict[str, Any], result: Any
    ) -> Any:
        """Return the node for a numeric `result`. Attach nodes to any other, and return it."""
        self._tape.site = site
        if name in _REDUCTIONS and not {"key", "weights", "where"} & set(options):
            nodes = self._reduce(site, name, operands, options)
        elif name in _CONVERSIONS and operands:
            nodes = self._shadows.get_nodes(site, operands[0])
        elif name in ("maximum", "minimum"):
            combine = functools.partial(self._tape.combine, name[:3])
            nodes = self.apply_linear(site, _get_numpy().frompyfunc(combine, 2, 1), operands, {})
        elif name in _LINEAR_FUNCTIONS and "numpy" in sys.modules:
            nodes = self.apply_linear(site, getattr(_get_numpy(), name), operands, options)
        elif name == "index" and type(operands[-1]) is Node:
            is_extremum = operands[-1].find_origin().operation in ("max", "min")
            nodes = [self._tape.add_node("index", site, result, operands[-1])] * is_extremum
        else:
            return self.trace_opaque(site, operands, result)
        return self.attach_result(site, nodes, result)

    def attach_result(self, site: int, nodes: list[Any] | None, result: Any) -> Any:
        if not nodes:
            return result
        if is_number(result):
            origin = nodes[0] if type(nodes[0]) is Node and len(nodes) == 1 else None
            return self._tape.add_node("copy", site, result, origin) if origin else result
        known = self._shadows.registry.find_container(result)
        if not (known and (known.cells or known.versions)):  # Otherwise it is a view or an alias.
            self._shadows.attach_nodes(result, iter(nodes))
        return result

    def trace_opaque(self, site: int, operands: list[Any], result: Any) -> Any:
        """Record only that `result` depends on `operands`."""
        is_float_array = is_array(result) and result.dtype.kind == "f"
        if not (is_float_array or isinstance(result, float)):
            return result
        node = None
        # An integer is a size or a count, as in np.zeros(n).
        for operand in (item for item in operands if type(get_value(item)) is not int):
            for source in self._shadows.get_nodes(site, operand) or ():
                if type(source) is Node:
                    node = self._tape.add_node("opaque", site, 0.0, node, source.tick)
        if node is None or (is_float_array and result.size > MAX_TRACED_SIZE):
            return result
        values = result.ravel().tolist() if is_float_array else [result]
        nodes = [self._tape.add_node("opaque", site, value, node) for value in values]
        return self.attach_result(site, nodes, result)

    def apply_linear(
        self, site: int, function: Callable[..., Any], operands: list[Any], options: dict[str, Any]
    ) -> list[Any] | None:
        """Return the elements of `function` applied to arrays of nodes."""
        self._tape.site = site
        arrays = [self._make_node_array(site, operand) for operand in operands]
        options = {key: value for key, value in options.items() if key in ("axis", "axes")}
        return list(_get_numpy().asarray(function(*arrays, **options), object).ravel())

    def _make_node_array(self, site: int, operand: Any) -> Any:
        numpy, value = _get_numpy(), get_value(operand)
        if is_array(value) and not self._is_traced_array(value):
            if numpy.count_nonzero(value) > _MAX_NONZERO_CONSTANTS:
                raise ValueError("The array is too large to trace.")
            return value
        nodes = None if type(operand) is int else self._shadows.get_nodes(site, operand)
        return value if nodes is None else numpy.array(nodes, object).reshape(numpy.shape(value))

    def _is_traced_array(self, array: Any) -> bool:
        """An integer array is traced only if it has nodes, as the result of an argmax does."""
        container = self._shadows.registry.find_container(array)
        has_nodes = array.dtype.kind == "f" or bool(container and container.versions)
        return has_nodes and array.size <= MAX_TRACED_SIZE

    def _reduce(
        self, site: int, name: str, operands: list[Any], options: dict[str, Any]
    ) -> list[Any] | None:
        operation, data = _REDUCTIONS[name], operands[0]
        if type(data) is Node or is_number(data):  # As in max(a, b).
            nodes, axis = operands, None
        else:
            nodes = [] if isinstance(data, dict) else self._shadows.get_nodes(site, data) or []
            is_numpy = is_array(data) or is_series(data) or "axis" in options
            axis = get_value(options.get("axis", operands[1] if operands[1:] else None))
            if not is_numpy:
                nodes, axis = [*operands[1:], *nodes], None  # As in sum(values, start).
        groups = [nodes]
        if nodes and axis is not None:
            numpy, axes = _get_numpy(), axis if isinstance(axis, tuple) else (axis,)
            array = numpy.array(nodes, object).reshape(numpy.shape(data))
            array = numpy.moveaxis(array, axes, range(-len(axes), 0))
            groups = array.reshape(-1, numpy.prod(array.shape[-len(axes) :])).tolist()
        results = []
        for first, *others in groups if nodes else ():
            # A maximum of one value is still a maximum.
            others = others or [first] * (operation != "+")
            node = functools.reduce(functools.partial(self._tape.combine, operation), others, first)
            if "mean" in name or name == "average":
                node = self._tape.combine("/", node, len(others) + 1)
            elif "arg" in name or "idx" in name:
                values = [get_value(item) for item in (first, *others)]
                node = self._tape.add_node("index", site, values.index(node.value), node)
            results.append(node)
        return results


def _get_numpy() -> Any:
    return sys.modules["numpy"]
