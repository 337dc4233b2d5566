"""Generic changes to a program's syntax tree: mutants, and rewrites that keep its behaviour."""

import ast
import copy
import re

_OPERATOR_SWAPS = {
    ast.Add: (ast.Sub, ast.Mult),
    ast.Sub: (ast.Add, ast.Mult),
    ast.Mult: (ast.Add, ast.Div),
    ast.Div: (ast.Mult,),
    ast.Pow: (ast.Mult,),
}
_NAME_GROUPS = (
    ("alpha", "gamma"),
    ("s", "s2"),
    ("a", "a2"),
    ("x", "x2", "s"),
    ("A", "B"),
    ("own", "other"),
    ("p", "r"),
    ("max", "min", "argmax"),
    ("argmax", "argmin"),
    ("target", "r"),
)


def _iter_replacements(node):
    """Yield each node that one mistake could turn `node` into."""
    if isinstance(node, ast.BinOp | ast.AugAssign):
        for operator in _OPERATOR_SWAPS.get(type(node.op), ()):
            yield _replace_fields(node, op=operator())
    if isinstance(node, ast.AugAssign):
        yield ast.Assign([node.target], node.value, lineno=0)
    if isinstance(node, ast.BinOp):
        yield from (node.left, node.right)  # Drops a term.
        if isinstance(inner := node.right, ast.BinOp):  # Moves a bracket.
            yield ast.BinOp(ast.BinOp(node.left, node.op, inner.left), inner.op, inner.right)
        if isinstance(inner := node.left, ast.BinOp):
            yield ast.BinOp(inner.left, inner.op, ast.BinOp(inner.right, node.op, node.right))
    if isinstance(node, ast.Name | ast.Attribute):
        field = "id" if isinstance(node, ast.Name) else "attr"
        for group in _NAME_GROUPS:
            for name in group if getattr(node, field) in group else ():
                yield _replace_fields(node, **{field: name})


def _replace_fields(node, **fields):
    result = copy.copy(node)
    vars(result).update(fields)
    return result


def _substitute_node(tree, old, new):
    if tree is old:
        return new
    if isinstance(tree, list):
        return [_substitute_node(item, old, new) for item in tree]
    if not isinstance(tree, ast.AST):
        return tree
    fields = {name: _substitute_node(value, old, new) for name, value in ast.iter_fields(tree)}
    return _replace_fields(tree, **fields)


def _iter_marked_statements(source):
    for index, line in enumerate(source.split("\n")):
        if line.endswith("#!"):
            yield index, line[: len(line) - len(line.lstrip())], ast.parse(line.strip()).body[0]


def _replace_line(source, index, text):
    lines = source.split("\n")
    return "\n".join([*lines[:index], text, *lines[index + 1 :]])


def list_mutants(source):
    """Return (line number, source) for each distinct mutant of the marked lines."""
    mutants = {}
    for index, indent, statement in _iter_marked_statements(source):
        for node in ast.walk(statement):
            for replacement in _iter_replacements(node):
                text = ast.unparse(_substitute_node(statement, node, replacement))
                if text != ast.unparse(statement):
                    mutants[_replace_line(source, index, indent + text)] = index + 1
    return [(line, text) for text, line in mutants.items()]


def _iter_equivalents(node):
    """Yield expressions that equal `node` by algebra."""
    left, right = node.left, node.right
    if isinstance(node.op, ast.Add | ast.Mult):
        yield ast.BinOp(right, node.op, left)
    if isinstance(node.op, ast.Sub):
        yield ast.BinOp(ast.UnaryOp(ast.USub(), right), ast.Add(), left)
    if isinstance(node.op, ast.Mult) and isinstance(getattr(right, "op", 0), ast.Add | ast.Sub):
        products = (ast.BinOp(left, ast.Mult(), part) for part in (right.left, right.right))
        yield ast.BinOp(next(products), right.op, next(products))
    helper = {ast.Add: "compute_sum", ast.Mult: "compute_product"}.get(type(node.op))
    if helper:
        yield ast.Call(ast.Name(helper), [left, right], [])


def list_rewrites(source):
    """Return versions of `source` with reordered algebra, extracted helpers or other names."""
    source += "\n"
    helpers = "def compute_sum(x, y): return x + y\ndef compute_product(x, y): return x * y\n"
    rewrites = [
        helpers
        + _replace_line(source, index, indent + ast.unparse(_substitute_node(statement, node, new)))
        for index, indent, statement in _iter_marked_statements(source)
        for node in ast.walk(statement)
        if isinstance(node, ast.BinOp)
        for new in _iter_equivalents(node)
    ]
    names = "alpha|gamma|epsilon|Q|V|G|s|s2|a|a2|r|target|error"
    return [
        *rewrites,
        re.sub(rf"\b({names})\b", lambda match: f"v{match[1].encode().hex()}", source),
    ]
