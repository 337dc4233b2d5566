"""The rewriting of expressions into probe calls. Each is still evaluated once, in order.

Every expression has a logged version, which logs steps and random comparisons:

    env.step(action)    becomes  probe.trace_step(env.step, action)
    random() < epsilon  becomes  random() < probe.log_value(epsilon)

It also has a traced version, in which `DataFlow` performs each read, operator and call.
"""

from __future__ import annotations

import ast
import copy
from collections.abc import Callable
from typing import Any

from .call_probe import CallProbe, ValueProbe
from .data_flow import DataFlow
from .source_analysis import RandomComparisons, Scope, format_node, get_identifier
from .tracer import Probe, Tracer

OPERATOR_NAMES: dict[type, str] = {
    **{ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.Pow: "pow"},
    **{ast.MatMult: "matmul", ast.FloorDiv: "floordiv", ast.Mod: "mod"},
    **{ast.Gt: "gt", ast.GtE: "ge", ast.Lt: "lt", ast.LtE: "le"},
}
_PASS_THROUGH_NODES = (ast.BoolOp, ast.Await, ast.NamedExpr, ast.Yield)
_FRAME_INDEXERS = ("loc", "iloc", "at", "iat")


class ExpressionRewriter:
    def __init__(
        self, tracer: Tracer, flow: DataFlow, file_index: int, tree: ast.Module, step_function: str
    ) -> None:
        self._tracer, self._flow = tracer, flow
        self._file_index, self._step_function = file_index, step_function
        self.comparisons = RandomComparisons(tree)
        self.probes: dict[str, Probe] = {}  # Keyed by the placeholder that stands for each.
        self.scope: Scope
        # For a call whose result is unpacked, whether each target is assigned again.
        self.unpacked_calls: dict[ast.AST, list[bool]] = {}
        self.value_probes: dict[ast.AST, ValueProbe] = {}
        self.extremum_tests: dict[ast.AST, tuple[str, str]] = {}  # The variable and operation.
        self.compiled_calls: dict[ast.AST, Probe] = {}
        self._call_probes: dict[ast.AST, CallProbe] = {}
        self._sites: dict[ast.AST, int] = {}

    def get_site(self, node: Any) -> int:
        """Return the index of the source range of `node`."""
        if node not in self._sites:
            self._sites[node] = self._tracer.add_site(self._file_index, node)
        return self._sites[node]

    def get_metadata(self, node: Any, **metadata: Any) -> dict[str, Any]:
        return {"file": self._file_index, "line": node.lineno, **metadata}

    def refer(self, probe: Probe, attribute: str = "") -> ast.expr:
        """Return an expression for `probe`, or for its `attribute`."""
        placeholder = f"<qscope probe {id(probe)}>"
        if placeholder not in self.probes:
            self.probes[placeholder] = probe
            self._tracer.probes.append(probe)
        constant = ast.Constant(placeholder)
        return ast.Attribute(constant, attribute, ast.Load()) if attribute else constant

    def call_probe(self, probe: Probe, method: str, *args: Any, keywords: Any = ()) -> ast.Call:
        arguments = [self._make_argument(argument) for argument in args]
        return ast.Call(self.refer(probe, method), arguments, list(keywords))

    def _make_argument(self, value: Any) -> ast.expr:
        if isinstance(value, Probe):
            return self.refer(value)
        return value if isinstance(value, ast.expr) else ast.Constant(value)

    def call_flow(self, method: str, *args: Any, keywords: Any = ()) -> ast.Call:
        return self.call_probe(self._flow, method, *args, keywords=keywords)

    def make_switch(self, probe: Probe, enabled: ast.expr, disabled: ast.expr) -> ast.expr:
        return ast.IfExp(self.refer(probe, "is_enabled"), enabled, disabled)

    def make_trace_test(self) -> ast.expr:
        """Return the condition on which a statement runs its traced version."""
        probe = self._flow.sampler.add_statement()
        return ast.BoolOp(
            ast.And(), [self.refer(probe, "is_enabled"), self.call_probe(probe, "enter")]
        )

    def log(self, node: Any) -> Any:
        """Return the logged version of `node`."""
        return self._add_probes(node, self.log)

    def release(self, node: Any) -> Any:
        """Return the traced version of `node`, which evaluates to a plain value."""
        traced = self._trace_operation(node) if not isinstance(node, ast.Constant) else None
        if traced is None:
            return self._add_probes(node, self.release)
        return ast.copy_location(self.call_flow("release", traced), node)

    def trace(self, node: Any) -> Any:
        """Return the traced version of `node`, which evaluates to a `Node` if it is a number."""
        if (
            isinstance(node, _PASS_THROUGH_NODES)
            or node in self.value_probes
            or self._get_call_probe(node)
        ):
            return self.call_flow("load", self.get_site(node), "", self.release(node))
        return self._trace_operation(node) or self._add_probes(node, self.release)

    def trace_iterable(self, node: ast.expr) -> ast.expr:
        return self.call_flow("iterate", self.get_site(node), self.release(node))

    def _add_probes(self, node: Any, rewrite: Callable[[Any], Any]) -> Any:
        """Return a copy of `node` with its own logging probe, and with its children rewritten."""
        if isinstance(node, ast.JoinedStr) or isinstance(getattr(node, "ctx", 0), ast.Store):
            return node
        if threshold := self.comparisons.find_threshold(node):
            self.add_value_probe("coin", threshold, name=format_node(threshold))
        if isinstance(node, ast.Lambda):
            result: Any = copy.copy(node)
            result.body = ast.IfExp(
                self.make_trace_test(), self.release(node.body), self.log(node.body)
            )
        elif isinstance(node, ast.comprehension) and rewrite == self.release:
            tests = list(map(self.log, node.ifs))
            result = ast.comprehension(
                node.target, self.trace_iterable(node.iter), tests, node.is_async
            )
        else:
            result = _map_children(node, rewrite)
        if step_probe := self._get_call_probe(node):
            method = "trace_reset" if get_identifier(node.func) == "reset" else "trace_step"
            call = self.call_probe(
                step_probe, method, result.func, *result.args, keywords=result.keywords
            )
            if rewrite == self.release and get_identifier(node.func) == self._step_function:
                call = self.call_flow("detach", ast.copy_location(call, node))
            result = self.make_switch(step_probe, ast.copy_location(call, node), result)
        if probe := self.value_probes.get(node):
            result = self.make_switch(probe, self.call_probe(probe, "log_value", result), result)
        return ast.copy_location(result, node)

    def add_value_probe(self, kind: str, node: ast.expr, **metadata: Any) -> None:
        if node not in self.value_probes:
            metadata = self.get_metadata(node, **metadata)
            self.value_probes[node] = ValueProbe(self._tracer, kind, metadata)

    def _get_call_probe(self, node: ast.AST) -> CallProbe | None:
        name = get_identifier(node.func) if isinstance(node, ast.Call) else ""
        is_named = name in (self._step_function, "reset")
        if (is_named or (name and node in self.unpacked_calls)) and node not in self._call_probes:
            metadata = self.get_metadata(
                node, name=name, is_named=is_named, reassigned=self.unpacked_calls.get(node, [])
            )
            self._call_probes[node] = CallProbe(self._tracer, self._flow.sampler, metadata)
        return self._call_probes.get(node)

    def _trace_operation(self, node: Any) -> ast.expr | None:
        """Return the `DataFlow` call for `node`, or None if it has no data flow of its own."""
        is_target = isinstance(getattr(node, "ctx", 0), ast.Store)
        if is_target or node in self.value_probes or self._get_call_probe(node):
            return None
        method = getattr(self, f"_trace_{type(node).__name__}", None)
        traced = method and method(node)
        return traced and ast.copy_location(traced, node)

    def _trace_Constant(self, node: ast.Constant) -> ast.expr | None:
        is_number = type(node.value) in (int, float)
        return self.call_flow("load_constant", self.get_site(node), node) if is_number else None

    def _trace_Name(self, node: ast.Name) -> ast.expr:
        return self.call_flow("load", self.get_site(node), self.scope.get_variable(node), node)

    def _trace_Attribute(self, node: ast.Attribute) -> ast.expr:
        return self.call_flow("load", self.get_site(node), "", self._release_owner(node))

    def _release_owner(self, node: ast.expr) -> ast.expr:
        if not isinstance(node, ast.Attribute):
            return node if isinstance(node, ast.Name) else self.release(node)
        owner = self._release_owner(node.value)
        owner = self.call_flow("register_model", owner) if node.attr == "P" else owner
        return ast.copy_location(ast.Attribute(owner, node.attr, ast.Load()), node)

    def _trace_Subscript(self, node: ast.Subscript) -> ast.expr:
        return self.call_flow("read", self.get_site(node), *self.trace_target(node))

    def trace_target(self, node: ast.Subscript) -> tuple[ast.expr, ast.expr]:
        """Return the traced container and key of `node`."""
        key = self.rewrite_key(node.slice, self.trace)
        return self.rewrite_container(node.value, self._release_owner), key

    def rewrite_container(self, node: ast.expr, rewrite: Callable[[Any], Any]) -> ast.expr:
        if isinstance(node, ast.Attribute) and node.attr in _FRAME_INDEXERS:
            return self.call_flow("FrameIndexer", rewrite(node.value), node.attr)
        return rewrite(node)

    def rewrite_key(self, node: ast.expr, rewrite: Callable[[Any], Any]) -> ast.expr:
        """Rewrite a subscript's key as an ordinary expression."""
        plain = self.release if rewrite == self.trace else rewrite
        if isinstance(node, ast.Slice):
            parts = (part and plain(part) for part in (node.lower, node.upper, node.step))
            return self.call_flow("slice", *parts)
        if isinstance(node, ast.Tuple):
            return ast.Tuple([self.rewrite_key(part, plain) for part in node.elts], ast.Load())
        return rewrite(node)

    def _trace_BinOp(self, node: ast.BinOp) -> ast.expr | None:
        if not (name := OPERATOR_NAMES.get(type(node.op))):
            return None
        operands = self.trace(node.left), self.trace(node.right)
        return self.call_flow("apply_binary", self.get_site(node), name, *operands)

    def _trace_UnaryOp(self, node: ast.UnaryOp) -> ast.expr | None:
        if not isinstance(node.op, ast.USub):
            return None
        if isinstance(node.operand, ast.Constant):
            return self.call_flow("load_constant", self.get_site(node), node)
        return self.call_flow("negate", self.get_site(node), self.trace(node.operand))

    def _trace_IfExp(self, node: ast.IfExp) -> ast.expr:
        return ast.IfExp(self.release(node.test), self.trace(node.body), self.trace(node.orelse))

    def _trace_Compare(self, node: ast.Compare) -> ast.expr | None:
        if node not in self.extremum_tests:
            return None
        name, operands = OPERATOR_NAMES[type(node.ops[0])], [node.left, *node.comparators]
        arguments = self.get_site(node), name, *self.extremum_tests[node]
        return self.call_flow("compare_extremum", *arguments, *map(self.trace, operands))

    def _trace_Call(self, node: ast.Call) -> ast.expr | None:
        if self.comparisons.find_threshold(node):
            return None
        site, function = self.get_site(node), self._release_owner(node.func)
        keywords = [ast.keyword(item.arg, self.trace(item.value)) for item in node.keywords]
        arguments = site, self.compiled_calls.get(node), function, *map(self.trace, node.args)
        call = ast.Call(self.call_flow("prepare_call", *arguments, keywords=keywords), [], [])
        return self.call_flow("finish_call", site, ast.copy_location(call, node))

    def _trace_List(self, node: ast.List) -> ast.expr:
        return self.call_flow("collect", ast.List(list(map(self.trace, node.elts)), ast.Load()))

    def _trace_ListComp(self, node: ast.ListComp) -> ast.expr:
        generators = list(map(self.release, node.generators))
        return self.call_flow("collect", ast.ListComp(self.trace(node.elt), generators))

    def _trace_DictComp(self, node: ast.DictComp) -> ast.expr:
        key, generators = self.release(node.key), list(map(self.release, node.generators))
        return self.call_flow("collect", ast.DictComp(key, self.trace(node.value), generators))


def _map_children(node: ast.AST, rewrite: Callable[[Any], Any]) -> Any:
    result = copy.copy(node)
    for name, value in ast.iter_fields(node):
        if isinstance(value, list):
            setattr(result, name, [rewrite(x) if isinstance(x, ast.AST) else x for x in value])
        elif isinstance(value, (ast.expr, ast.keyword, ast.comprehension)):
            setattr(result, name, rewrite(value))
    return result
