"""The rewriting of statements. Each becomes a choice between three equivalent versions:

    if statement_probe.is_enabled and statement_probe.enter():
        flow.update(probe, "iadd", flow.read_target(site, q, key), ...)  # Traces data flow.
    elif probe.is_enabled:
        probe.cells[q, key] += change  # Logs the write.
    else:
        q[key] += change

The probes are constants of the code object, so the program's namespaces gain no variables.
"""

from __future__ import annotations

import ast
import copy
import types
from typing import Any

from .data_flow import DataFlow
from .expression_rewriter import OPERATOR_NAMES, ExpressionRewriter
from .source_analysis import Scope, find_extremum_update, format_node, get_targets
from .tracer import Tracer
from .write_probe import WriteProbe

_MAX_STATEMENT_NODES = 2_000  # A larger statement is a data literal, and is left unchanged.
# The code that each instrumented function would have had, keyed by the id of the code that it has.
_ORIGINAL_CODES: dict[int, tuple[types.CodeType, types.CodeType]] = {}


def restore_original_code(function: Any) -> None:
    """Remove the probes from `function`, which a compiler such as Numba cannot compile."""
    if entry := _ORIGINAL_CODES.get(id(getattr(function, "__code__", None))):
        function.__code__ = entry[1]


class Instrumenter(ast.NodeTransformer):
    def __init__(self, tracer: Tracer, flow: DataFlow, file_index: int, step_function: str) -> None:
        self._tracer, self._flow = tracer, flow
        self._file_index, self._step_function = file_index, step_function
        self._extremum_assignments: set[ast.AST] = set()
        self._is_class_body = False

    def compile_module(self, tree: ast.Module, name: str) -> types.CodeType:
        """Return the instrumented code of `tree`, or its own code if it cannot be instrumented."""
        original = compile(tree, name, "exec", dont_inherit=True)
        self._rewriter = ExpressionRewriter(
            self._tracer, self._flow, self._file_index, tree, self._step_function
        )
        self._file_name = name
        self._rewriter.scope = self._module_scope = Scope(tree, name, None)
        try:
            tree = ast.fix_missing_locations(self.visit(tree))
            code = compile(tree, name, "exec", dont_inherit=True)
        except (SyntaxError, RecursionError, ValueError):
            return original
        originals = {(item.co_name, item.co_firstlineno): item for item in _list_codes(original)}
        return self._insert_probes(code, originals)

    def _insert_probes(self, code: types.CodeType, originals: Any) -> types.CodeType:
        def replace_constant(value: Any) -> Any:
            if isinstance(value, types.CodeType):
                return self._insert_probes(value, originals)
            return self._rewriter.probes.get(value, value) if type(value) is str else value

        code = code.replace(co_consts=tuple(map(replace_constant, code.co_consts)))
        if original := originals.get((code.co_name, code.co_firstlineno)):
            _ORIGINAL_CODES[id(code)] = code, original
        return code

    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, ast.expr):
            return self._rewriter.log(node)
        if type(node).__name__.startswith("Match") and not isinstance(node, ast.stmt):
            return node  # A pattern allows only literals.
        return super().visit(node)

    def visit_FunctionDef(self, node: Any) -> ast.stmt:
        outer = self._rewriter.scope, self._is_class_body
        self._is_class_body = isinstance(node, ast.ClassDef)
        if not self._is_class_body:
            self._rewriter.scope = Scope(node, self._file_name, self._module_scope)
        node.body = self.generic_visit(ast.Module(node.body, [])).body  # type: ignore[attr-defined]
        self._rewriter.scope, self._is_class_body = outer
        return node

    visit_AsyncFunctionDef = visit_ClassDef = visit_FunctionDef

    def visit_For(self, node: ast.For) -> ast.AST:
        rewriter, iterable = self._rewriter, node.iter
        traced = rewriter.trace_iterable(iterable)
        self.generic_visit(node)
        node.iter = ast.IfExp(rewriter.make_trace_test(), traced, node.iter)
        return node

    def visit_If(self, node: ast.If) -> ast.AST:
        rewriter = self._rewriter
        if not (match := find_extremum_update(node)):
            return self.generic_visit(node)
        test, assignment, operation = match
        variable = rewriter.scope.get_variable(assignment.targets[0])
        if variable:
            rewriter.extremum_tests[test] = variable, operation
            self._extremum_assignments.add(assignment)
        traced = rewriter.release(node.test)
        self.generic_visit(node)
        node.test = ast.IfExp(rewriter.make_trace_test(), traced, node.test)
        return node

    def visit_Return(self, node: ast.Return) -> ast.stmt:
        if node.value is None:
            return node
        rewriter = self._rewriter
        traced = ast.Return(rewriter.call_flow("leave", rewriter.trace(node.value)))
        return self._choose_version(node, [traced], ast.Return(rewriter.log(node.value)))

    def visit_Expr(self, node: ast.Expr) -> ast.stmt:
        rewriter, call = self._rewriter, node.value
        if isinstance(call, ast.Constant) or self._is_class_body:
            return node
        self._add_decay_probes(node)
        logged: ast.stmt = ast.Expr(rewriter.log(call))
        if isinstance(call, ast.Call) and call.args:
            probe = rewriter.compiled_calls[call] = self._make_write_probe(node, call.args[0], True)
            arguments = map(rewriter.log, (call.func, *call.args))
            keywords = list(map(rewriter.log, call.keywords))
            compiled = rewriter.call_probe(probe, "call_compiled", *arguments, keywords=keywords)
            logged = ast.If(rewriter.refer(probe, "is_enabled"), [ast.Expr(compiled)], [logged])
        return self._choose_version(node, [ast.Expr(rewriter.release(call))], logged)

    def visit_Assign(self, node: Any) -> Any:
        rewriter, targets = self._rewriter, get_targets(node)
        is_unsupported = isinstance(node, ast.AugAssign) and type(node.op) not in OPERATOR_NAMES
        if self._is_class_body or is_unsupported or node.value is None or _is_too_large(node):
            return node
        if node in self._extremum_assignments:
            return node
        self._add_decay_probes(node)
        if isinstance(targets[0], (ast.Tuple, ast.List)):
            rewriter.unpacked_calls[node.value] = [
                getattr(part, "id", "") in rewriter.scope.assigned_names for part in targets[0].elts
            ]
        plain = copy.copy(node)
        plain.value = rewriter.log(node.value)
        if len(targets) > 1 or isinstance(targets[0], (ast.Tuple, ast.List)):
            return self._instrument_unpacking(node, plain)
        if isinstance(targets[0], ast.Subscript):
            return self._instrument_cell_write(node, plain, targets[0])
        result = [self._instrument_variable_write(node, plain, targets[0])]
        if rewriter.comparisons.is_threshold(targets[0]) and _is_simple_target(targets[0]):
            value = _make_load(targets[0])
            kind = "decay" if isinstance(node, ast.AugAssign) else "epsilon"
            rewriter.add_value_probe(kind, value, name=format_node(value))
            probe = rewriter.value_probes[value]
            log = ast.Expr(rewriter.call_probe(probe, "log_value", value))
            result.append(ast.If(rewriter.refer(probe, "is_enabled"), [log], []))
        return [ast.copy_location(statement, node) for statement in result]

    visit_AugAssign = visit_AnnAssign = visit_Assign

    def _add_decay_probes(self, node: Any) -> None:
        if decay := self._rewriter.comparisons.find_decay(node):
            is_clamped = decay[0] is not node.value
            self._rewriter.add_value_probe("decay", decay[0], name=decay[1], is_clamped=is_clamped)

    def _make_write_probe(self, node: ast.stmt, table: ast.expr, is_whole: bool) -> WriteProbe:
        while isinstance(table, ast.Subscript):
            table = table.value
        metadata = self._rewriter.get_metadata(
            node,
            site=self._rewriter.get_site(node),
            table=format_node(table).removesuffix(".loc").removesuffix(".iloc"),
            is_whole=is_whole,
        )
        probe = WriteProbe(self._tracer, self._flow.sampler, metadata)
        probe.is_enabled = not is_whole  # Tracing enables it if it sees a table being assigned.
        return probe

    def _choose_version(self, node: ast.stmt, traced: list[Any], untraced: ast.stmt) -> ast.stmt:
        for statement in (*traced, untraced):
            ast.copy_location(statement, node)
        return ast.copy_location(ast.If(self._rewriter.make_trace_test(), traced, [untraced]), node)

    def _redirect_target(self, probe: WriteProbe, target: ast.Subscript) -> ast.expr:
        """Return `probe.cells[container, key]`, which logs what is assigned to it."""
        rewriter = self._rewriter

        def rewrite_row(node: ast.expr) -> ast.expr:
            if not isinstance(node, ast.Subscript):
                return rewriter.log(node)
            key = rewriter.rewrite_key(node.slice, rewriter.log)
            return rewriter.call_probe(probe, "get_row", rewrite_row(node.value), key)

        container = rewriter.rewrite_container(target.value, rewrite_row)
        key = ast.Tuple([container, rewriter.rewrite_key(target.slice, rewriter.log)], ast.Load())
        return ast.Subscript(rewriter.refer(probe, "cells"), key, ast.Store())

    def _instrument_cell_write(self, node: Any, plain: Any, target: ast.Subscript) -> ast.stmt:
        rewriter, probe = self._rewriter, self._make_write_probe(node, target, False)
        value, parts = rewriter.trace(node.value), rewriter.trace_target(target)
        redirected = self._redirect_target(probe, target)
        if isinstance(node, ast.AugAssign):
            old = rewriter.call_flow("read_target", rewriter.get_site(target), *parts)
            name = "i" + OPERATOR_NAMES[type(node.op)]
            traced = rewriter.call_flow("update", probe, name, old, value)
            logged: ast.stmt = ast.AugAssign(redirected, node.op, plain.value)  # type: ignore[arg-type]
        else:
            traced = rewriter.call_flow("store", probe, value, *parts)
            logged = ast.Assign([redirected], plain.value)
        untraced = ast.If(rewriter.refer(probe, "is_enabled"), [logged], [plain])
        return self._choose_version(node, [ast.Expr(traced)], untraced)

    def _instrument_variable_write(self, node: Any, plain: Any, target: Any) -> ast.stmt:
        if not _is_simple_target(target):
            return plain
        rewriter, probe = self._rewriter, self._make_write_probe(node, target, True)
        old, before = _make_load(target), None
        traced_value, logged_value = rewriter.trace(node.value), plain.value
        if isinstance(node, ast.AugAssign):
            name = "i" + OPERATOR_NAMES[type(node.op)]
            operands = rewriter.trace(old), traced_value
            traced_value = rewriter.call_flow("apply_binary", probe.site, name, *operands)
            function = ast.Attribute(rewriter.refer(self._flow, "operator"), name, ast.Load())
            logged_value = ast.Call(function, [old, logged_value], [])
        if isinstance(node, ast.AugAssign) or _is_operand(target, node.value):
            before = rewriter.call_probe(probe, "copy_array", *_split_owner(old))
        variable = rewriter.scope.get_variable(target)
        traced = rewriter.call_flow("assign", probe, variable, before, traced_value)
        logged = ast.Assign([target], rewriter.call_probe(probe, "log_whole", before, logged_value))
        untraced = ast.If(rewriter.refer(probe, "is_enabled"), [logged], [plain])
        return self._choose_version(node, [ast.Assign([target], traced)], untraced)

    def _instrument_unpacking(self, node: ast.Assign, plain: ast.stmt) -> ast.stmt:
        """Instrument `a, q[key] = values` or `a = q[key] = value`."""
        rewriter, variables, probes = self._rewriter, [], []

        def rewrite_target(target: Any) -> tuple[Any, ...]:
            """Return the traced and the logged version of `target`."""
            if isinstance(target, (ast.Tuple, ast.List)) and target.elts:
                versions = zip(*map(rewrite_target, target.elts))
                return tuple(ast.Tuple(list(parts), ast.Store()) for parts in versions)
            if not isinstance(target, ast.Subscript):
                variables.append(rewriter.scope.get_variable(target))
                return target, target
            probes.append(probe := self._make_write_probe(node, target, False))
            key = ast.Tuple([rewriter.refer(probe), *rewriter.trace_target(target)], ast.Load())
            traced = ast.Subscript(rewriter.refer(self._flow, "cells"), key, ast.Store())
            return traced, self._redirect_target(probe, target)

        traced_targets, logged_targets = map(list, zip(*map(rewrite_target, node.targets)))
        traced = [
            ast.Assign(traced_targets, rewriter.release(node.value)),
            ast.Expr(rewriter.call_flow("forget", *variables)),
        ]
        if probes:
            logged = ast.Assign(logged_targets, rewriter.log(node.value))
            plain = ast.If(rewriter.refer(probes[0], "is_enabled"), [logged], [plain])
        return self._choose_version(node, traced, plain)


def _list_codes(code: types.CodeType) -> list[types.CodeType]:
    nested = (item for item in code.co_consts if isinstance(item, types.CodeType))
    return [code, *(inner for item in nested for inner in _list_codes(item))]


def _is_too_large(node: ast.stmt) -> bool:
    return sum(1 for _ in ast.walk(node)) > _MAX_STATEMENT_NODES


def _is_simple_target(target: ast.expr) -> bool:
    """Return whether `target` is `name` or `name.attribute`."""
    return isinstance(target.value if isinstance(target, ast.Attribute) else target, ast.Name)


def _make_load(target: Any) -> Any:
    result = copy.copy(target)
    result.ctx = ast.Load()
    return result


def _split_owner(node: Any) -> tuple[Any, ...]:
    """Return the arguments that let a probe read `node` without running a property."""
    return (node.value, node.attr) if isinstance(node, ast.Attribute) else (node,)


def _is_operand(target: ast.expr, value: ast.expr) -> bool:
    """Return whether `value` is arithmetic on `target`, as in `q = q + change`."""
    if isinstance(value, ast.BinOp):
        sides = value.left, value.right
        return any(format_node(x) == format_node(target) or _is_operand(target, x) for x in sides)
    return False
