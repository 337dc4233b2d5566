"""The variables of lesson templates, such as {q 4 right}, evaluated on the live run."""

import operator
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

import agent
from agent import Run, Step
from agent.analysis.formatting import format_number, format_percent
from agent.debugger.episode_statistics import compute_recent_mean
from agent.serialization.tables.labels import parse_label
from agent.solver.policies import get_greedy_mask
from envs import InputError, World
from envs.errors import suggest_close_match


class Percentage(float):
    """A fraction that is formatted as a percentage."""


TemplateValue = float | str


def _format_greedy_actions(run: Run, table: np.ndarray, state: int) -> str:
    greedy_mask = get_greedy_mask(table[state], run.world.action_mask[state])
    return " or ".join(run.world.actions[action] for action in np.flatnonzero(greedy_mask))


def _solve_run(run: Run, policy: Any = "optimal") -> Any:
    return agent.solve(run.world, run.settings, policy)


def _require_last_step(run: Run) -> Step:
    if run.last is None:
        raise InputError("no step has been taken yet.")
    return run.last


def _make_step_getter(field: str) -> Callable[[Run], TemplateValue]:
    def get_value(run: Run) -> TemplateValue:
        value = getattr(_require_last_step(run), field)
        if field.endswith("state"):
            return run.world.get_state_name(value)
        return run.world.actions[value] if field == "action" else value

    return get_value


def _evaluate_run(run: Run) -> Any:
    run.world.require_model()
    return agent.evaluate(run)


def _compute_recent_return(run: Run) -> float:
    return compute_recent_mean(run.curve(), run.curve().returns, 0.2) if run.episodes else 0.0


def _count_changed_states(run: Run) -> int:
    is_changed = run.world.action_mask & (run.q != run.settings.initial_q)
    return int(is_changed.any(axis=1).sum())


def _compute_rms_error(run: Run) -> float:
    """Return the RMS error of V against Vπ for prediction, and otherwise against V*."""
    exact = _solve_run(run, run.settings.evaluated_policy if run.learner.predicts_v else "optimal")
    return float(np.sqrt(np.mean((run.v - exact.v)[run.world.reachable_mask] ** 2)))


_STEP_FIELDS = ("state", "action", "next_state", "reward", "q_before", "target", "q_after")
# Maps a name to its argument types (s state, a action, p policy) and its getter.
TEMPLATE_VARIABLES: dict[str, tuple[str, Callable[..., TemplateValue]]] = {
    **{field.replace("_", "-"): ("", _make_step_getter(field)) for field in _STEP_FIELDS},
    "ahead": ("", _make_step_getter("next_value")),
    "step": ("", lambda run: run.steps),
    "episodes": ("", lambda run: run.episodes),
    "length": ("", lambda run: run.statistics.last_length),
    "return": ("", lambda run: run.statistics.last_return),
    "error": ("", lambda run: _require_last_step(run).target - _require_last_step(run).q_before),
    "goals": ("", lambda run: run.statistics.goal_count),
    "recent-return": ("", _compute_recent_return),
    "alpha": ("", lambda run: run.counters.alpha),
    "gamma": ("", lambda run: run.settings.gamma),
    "epsilon": ("", lambda run: Percentage(run.counters.epsilon)),
    "limit": ("", lambda run: run.world.limit),
    "slip": ("", lambda run: Percentage(run.world.slip or 0)),
    "q": ("sa", lambda run, s, a: run.q[s, a]),
    "v": ("s", lambda run, s: run.q[s].max()),
    "best": ("s", lambda run, s: _format_greedy_actions(run, run.q, s)),
    "visits": ("sa", lambda run, s, a: run.visits[s, a]),
    "learned-cells": ("", lambda run: int(np.count_nonzero(run.q[run.world.action_mask]))),
    "changed-states": ("", _count_changed_states),
    "rms-error": ("", _compute_rms_error),
    "success": ("", lambda run: Percentage(_evaluate_run(run).success_rate or 0)),
    "greedy-return": ("", lambda run: _evaluate_run(run).expected_return),
    "exact-q": ("sa", lambda run, s, a: _solve_run(run).q[s, a]),
    "exact-v": ("s", lambda run, s: _solve_run(run).v[s]),
    "exact-best": (
        "s",
        lambda run, s: _format_greedy_actions(run, _solve_run(run).probabilities, s),
    ),
    "policy-v": ("sp", lambda run, s, policy: _solve_run(run, policy).v[s]),
    "optimal-success": ("", lambda run: Percentage(_solve_run(run).success_rate or 0)),
    "optimal-return": ("", lambda run: _solve_run(run).expected_return),
    "ceiling": ("", lambda run: Percentage(_solve_run(run).truth.ceiling or 0)),
}
_COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "==": lambda a, b: a == b if isinstance(a, str) or isinstance(b, str) else np.isclose(a, b),
    "!=": lambda a, b: not _COMPARISONS["=="](a, b),
    "<": operator.lt,
    ">": operator.gt,
    "<=": operator.le,
    ">=": operator.ge,
}
PLACEHOLDER = re.compile(r"\{([^{}]*)\}")
_STATE_MENTION = re.compile(r"(?:\b[QV]\(|\b[Ss]tate )([\w-]+)")
_CONDITION = re.compile(r"(.+?)\s*(==|!=|<=|>=|<|>)\s*(.+)")


def validate_variable(text: str, stored_values: set[str]) -> None:
    name, *arguments = text.split() or [""]
    if name not in stored_values and name not in TEMPLATE_VARIABLES:
        raise InputError(
            f'"{name}" is not a '
            f"fact.{suggest_close_match(name, [*TEMPLATE_VARIABLES, *stored_values])}"
        )
    argument_count = 0 if name in stored_values else len(TEMPLATE_VARIABLES[name][0])
    if len(arguments) != argument_count:
        raise InputError(f'"{name}" takes {argument_count} arguments, not {len(arguments)}.')


def validate_condition(text: str, stored_values: set[str]) -> None:
    if not (match := _CONDITION.fullmatch(text)):
        raise InputError(f'"{text}" is not a comparison, such as "q 4 right > 0".')
    for side in (match[1], match[3]):
        if _parse_literal(side) is None:
            validate_variable(side, stored_values)


def evaluate_variable(
    text: str, run: Run, stored_values: Mapping[str, TemplateValue]
) -> TemplateValue:
    name, *words = text.split()
    if name in stored_values:
        return stored_values[name]
    argument_types, getter = TEMPLATE_VARIABLES[name]
    arguments = [
        word
        if argument_type == "p"
        else parse_label("state" if argument_type == "s" else "action", word, run.world)
        for argument_type, word in zip(argument_types, words, strict=True)
    ]
    return getter(run, *arguments)


def render_template(text: str, run: Run, stored_values: Mapping[str, TemplateValue]) -> str:
    def format_match(match: re.Match[str]) -> str:
        value = evaluate_variable(match[1], run, stored_values)
        if isinstance(value, str):
            return value
        return format_percent(value) if isinstance(value, Percentage) else format_number(value)

    return PLACEHOLDER.sub(format_match, " ".join(text.split()))


def find_mentioned_states(template: str, text: str, world: World) -> list[int]:
    """Return the states in `template`'s variables, and those that its rendered `text` names."""
    labels = _STATE_MENTION.findall(text)
    variables = map(str.split, PLACEHOLDER.findall(template))
    # Q-values come first, because only the table shows them.
    for name, *arguments in sorted(variables, key=len, reverse=True):
        if name in TEMPLATE_VARIABLES and TEMPLATE_VARIABLES[name][0].startswith("s"):
            labels += arguments[:1]
    states = []
    for label in labels:
        with suppress(InputError):  # An ordinary word, as in "a state has".
            states.append(parse_label("state", label, world))
    return states


def evaluate_condition(
    condition: str, run: Run, stored_values: Mapping[str, TemplateValue]
) -> bool:
    match = _CONDITION.fullmatch(condition)
    assert match
    sides = [_parse_literal(side) for side in (match[1], match[3])]
    left, right = (
        evaluate_variable(side, run, stored_values) if value is None else value
        for side, value in zip((match[1], match[3]), sides, strict=True)
    )
    try:
        return bool(_COMPARISONS[match[2]](left, right))
    except TypeError:
        raise InputError(f'"{condition}" compares a string with a number.') from None


def _parse_literal(text: str) -> TemplateValue | None:
    if re.fullmatch(r"'.*'", text):
        return text[1:-1]
    return float(text) if re.fullmatch(r"-?\d+(\.\d+)?", text) else None
