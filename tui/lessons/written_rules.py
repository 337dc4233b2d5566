"""The update that a student types in a lesson: its rule file, and its grading."""

import ast
import math
from typing import NamedTuple

from agent.analysis.formatting import format_number
from agent.learning.rule_files import SIGNATURE, load_rule_file
from envs import InputError
from tui.session.autosave import get_state_directory

_NAMES = ("old", "reward", "best", "alpha", "gamma")
PROMPT = f"Type the new Q-value in Python, from these names: {', '.join(_NAMES)}."
_SYMBOLS = str.maketrans({"α": "alpha", "γ": "gamma", "×": "*", "−": "-"})
_ALLOWED_NODES = (
    *(ast.Expression, ast.BinOp, ast.UnaryOp, ast.Name, ast.Load, ast.Constant),
    *(ast.Add, ast.Sub, ast.Mult, ast.Div, ast.USub, ast.UAdd),
)
# Values of `_NAMES`. The first are easy to check on paper.
_EXAMPLES = ((2.0, 1.0, 4.0, 0.1, 0.5), (0.0, 0.0, 0.0, 0.1, 0.9), (-3.0, 7.0, 5.0, 0.3, 0.8))
_TEMPLATE = """\
{signature}
    old = q[state, action]
    best = 0.0 if terminated else max(q[next_state])
    q[state, action] = {expression}
"""


class WrittenRule(NamedTuple):
    algo: str
    mistake: str  # An example on which it differs from Q-learning, or "" if it does not.


def load_written_rule(text: str) -> WrittenRule:
    """Save the expression `text` as a rule file, or raise `InputError` if it cannot be run."""
    tree = _parse_expression(text.translate(_SYMBOLS).rpartition("=")[2].strip().lower())
    mistakes = [_describe_mistake(tree, example) for example in _EXAMPLES]
    path = get_state_directory() / "lesson" / "my_rule.py"
    source = _TEMPLATE.format(signature=SIGNATURE, expression=ast.unparse(tree))
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(source, "utf-8")
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}.") from None
    return WrittenRule(load_rule_file(path), next(filter(None, mistakes), ""))


def _parse_expression(text: str) -> ast.Expression:
    try:
        tree = ast.parse(text, mode="eval")
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise InputError(
            "That is not a Python expression. Check its brackets and each *."
        ) from None
    for node in ast.walk(tree):
        if isinstance(node, ast.Name) and node.id not in _NAMES:
            raise InputError(f'"{node.id}" is not one of {", ".join(_NAMES)}.')
        is_text = isinstance(node, ast.Constant) and not isinstance(node.value, int | float)
        if is_text or not isinstance(node, _ALLOWED_NODES):
            raise InputError("Use only those names, numbers, brackets and + - * /. Write a * (b).")
    return tree


def _describe_mistake(tree: ast.Expression, example: tuple[float, ...]) -> str:
    old, reward, best, alpha, gamma = example
    variables = dict(zip(_NAMES, example, strict=True))
    try:
        value = float(eval(compile(tree, "<answer>", "eval"), {}, variables))
    except ArithmeticError as error:
        raise InputError(f"That cannot be worked out when the values are 0: {error}.") from None
    if math.isclose(value, expected := old + alpha * (reward + gamma * best - old), abs_tol=1e-12):
        return ""
    values = ", ".join(f"{name} {format_number(number)}" for name, number in variables.items())
    return f"With {values}, it gives {format_number(value)}, not {format_number(expected)}."
