"""Static facts about a program's syntax tree, which decide where the probes go."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import Any

_RANDOM_FUNCTIONS = ("random", "rand", "uniform", "random_sample", "sample", "ranf")
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


def format_node(node: ast.AST) -> str:
    try:
        return ast.unparse(node)
    except ValueError:  # Before Python 3.12, for an f-string that would need a backslash.
        return "..."


def get_identifier(node: ast.AST) -> str:
    """Return the last name in `node`, such as "alpha" for `self.alpha`, or ""."""
    return node.attr if isinstance(node, ast.Attribute) else getattr(node, "id", "")


def get_targets(node: ast.AST) -> list[ast.expr]:
    if isinstance(node, ast.Assign):
        return node.targets
    return [node.target] if isinstance(node, (ast.AugAssign, ast.AnnAssign)) else []


def _walk_scope(node: ast.AST) -> Iterator[ast.AST]:
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, (*_FUNCTIONS, ast.ClassDef)):
            yield child
            yield from _walk_scope(child)


class Scope:
    """The variables of a function or module."""

    def __init__(self, node: Any, file_name: str, module: Scope | None) -> None:
        decorators = getattr(node, "decorator_list", [])
        first_line = min(item.lineno for item in [node, *decorators]) if module else 0
        self._prefix, self._module = f"{file_name}:{first_line}:", module
        nodes = list(_walk_scope(node))
        targets = [target for item in nodes for target in get_targets(item)]
        self.assigned_names = {item.id for item in targets if isinstance(item, ast.Name)}
        self._local_names = {
            item.arg if isinstance(item, ast.arg) else item.id
            for item in nodes
            if isinstance(item, ast.arg) or isinstance(getattr(item, "ctx", None), ast.Store)
            if isinstance(item, (ast.arg, ast.Name))
        }
        # No probe sees these being bound, so a node recorded for one could be out of date.
        self._untraced_names = {
            part.arg if isinstance(part, ast.arg) else get_identifier(part)
            for item in nodes
            if isinstance(item, (ast.For, ast.comprehension, ast.NamedExpr, ast.Lambda))
            for part in ast.walk(item.args if isinstance(item, ast.Lambda) else item.target)
        }

    def get_variable(self, node: ast.expr) -> str:
        """Return the key under which `DataFlow` traces the variable `node`, or ""."""
        if not isinstance(node, ast.Name) or node.id in self._untraced_names:
            return ""
        if self._module and node.id not in self._local_names:
            return self._module.get_variable(node)
        return self._prefix + node.id


def find_extremum_update(node: ast.If) -> tuple[ast.Compare, ast.Assign, str] | None:
    """Match `if value > best: best = value`. Return its test, assignment and "max" or "min"."""
    for test in node.test.values if isinstance(node.test, ast.BoolOp) else [node.test]:
        if not isinstance(test, ast.Compare) or len(test.ops) > 1:
            continue
        sides = [format_node(test.left), format_node(test.comparators[0])]
        is_greater = isinstance(test.ops[0], (ast.Gt, ast.GtE))
        for statement in (
            node.body if isinstance(test.ops[0], (ast.Lt, ast.LtE)) or is_greater else ()
        ):
            if isinstance(statement, ast.Assign):
                pair = [format_node(statement.value), format_node(statement.targets[0])]
                if isinstance(statement.targets[0], ast.Name) and sorted(pair) == sorted(sides):
                    return test, statement, "max" if is_greater == (pair == sides) else "min"
    return None


class RandomComparisons:
    """The comparisons with a random number in a module, and the updates of their thresholds."""

    def __init__(self, tree: ast.Module) -> None:
        nodes = list(ast.walk(tree))
        self._loaded_names = {
            get_identifier(node) for node in nodes if isinstance(getattr(node, "ctx", 0), ast.Load)
        }
        self._random_names = {
            get_identifier(target)
            for node in nodes
            if isinstance(node, ast.Assign) and self._is_draw(node.value)
            for target in node.targets
        } - {""}
        thresholds = filter(None, map(self.find_threshold, nodes))
        self._threshold_names = set(map(get_identifier, thresholds)) - {""}
        parameters = {
            node.name: [item.arg for item in node.args.args if item.arg != "self"]
            for node in nodes
            if isinstance(node, ast.FunctionDef)
        }
        for call in (node for node in nodes if isinstance(node, ast.Call)):
            for name, argument in zip(parameters.get(get_identifier(call.func), ()), call.args):
                if name in self._threshold_names and get_identifier(argument):
                    self._threshold_names.add(get_identifier(argument))

    @staticmethod
    def _is_draw(node: ast.expr) -> bool:
        return isinstance(node, ast.Call) and get_identifier(node.func) in _RANDOM_FUNCTIONS

    def find_threshold(self, node: ast.AST) -> ast.expr | None:
        """Return the operand of `node` that a random number is compared with, if any."""
        if isinstance(node, ast.Call) and get_identifier(node.func) == "binomial":
            return node.args[1] if len(node.args) == 2 else None
        if not isinstance(node, ast.Compare) or len(node.ops) > 1:
            return None
        others = [
            side
            for side in (node.left, node.comparators[0])
            if not (self._is_draw(side) or get_identifier(side) in self._random_names)
        ]
        return others[0] if len(others) == 1 else None

    def find_decay(self, node: ast.stmt) -> tuple[ast.BinOp, str] | None:
        """Return the arithmetic in `node` that computes a new threshold, and that one's name.

        Its result is assigned to the threshold itself or, by mistake, is never read.
        """
        names = set(map(get_identifier, get_targets(node)))
        value: Any = getattr(node, "value", None)
        if value is None or "" in names or names & (self._loaded_names - self._threshold_names):
            return None
        is_clamped = isinstance(value, ast.Call) and bool(names)
        for part in value.args if is_clamped else [value]:
            for operand in (part.left, part.right) if isinstance(part, ast.BinOp) else ():
                if self.is_threshold(operand):
                    return part, format_node(operand)
        return None

    def is_threshold(self, node: ast.expr) -> bool:
        return get_identifier(node) in self._threshold_names
