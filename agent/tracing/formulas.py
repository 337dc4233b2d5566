"""An update written out in the program's own variable names."""

import ast
from contextlib import suppress

from agent.tracing.graph import NO_NODE, Graph

_MAX_DEPTH, _MAX_LENGTH = 6, 140


def format_expression(graph: Graph, root: int, inlined: set[int]) -> str:
    """Return the source of `root`, with the variables among the nodes `inlined` expanded."""
    text = graph.get_text(root)
    for depth in range(_MAX_DEPTH):  # The deepest expansion that stays readable.
        with suppress(SyntaxError):
            expanded = ast.unparse(_expand_node(graph, root, inlined, depth))
            text = expanded if len(expanded) <= _MAX_LENGTH or not depth else text
    return text


def _expand_node(graph: Graph, root: int, inlined: set[int], depth: int) -> ast.expr:
    definitions: dict[str, int] = {}
    stack = [root]
    while stack and depth:
        node = graph.nodes[tick := stack.pop()]
        if node.operation != "name":
            stack += (operand for operand in graph.get_operands(tick) if operand in inlined)
        elif node.left != NO_NODE:
            definitions[graph.get_text(tick)] = node.left

    class Inliner(ast.NodeTransformer):
        def visit(self, node: ast.AST) -> ast.AST:
            if isinstance(node, ast.expr) and (text := ast.unparse(node)) in definitions:
                return _expand_node(graph, definitions[text], inlined, depth - 1)
            return self.generic_visit(node)

    statement = ast.parse(graph.get_text(root)).body[0]
    if isinstance(statement, ast.AugAssign):
        return Inliner().visit(ast.BinOp(statement.target, statement.op, statement.value))  # type: ignore[return-value]
    return Inliner().visit(getattr(statement, "value", statement))  # type: ignore[return-value]


def get_target_text(graph: Graph, store: int) -> str:
    """Return the source of the cell that the node `store` assigns to."""
    with suppress(SyntaxError, AttributeError):
        statement = ast.parse(graph.get_text(store)).body[0]
        return ast.unparse(getattr(statement, "target", None) or statement.targets[0])  # type: ignore[attr-defined]
    return "value"
