"""One update as arithmetic: what the program computed, and what the rule computes."""

from functools import partial
from typing import NamedTuple

import numpy as np

from agent.analysis.formatting import format_number
from agent.analysis.rounding import (
    NumberGroup,
    RoundedGroup,
    drop_cancellation_error,
    format_rounded,
    round_equation,
    rounds_to,
)
from agent.tracing.update_analysis import UpdateAnalysis
from agent.tracing.verification import UpdateStatus


class UpdateEquations(NamedTuple):
    """Each is an equation such as "0 + 0.1 × (1 + 0.9 × 0 - 0) = 0.1", or only its result."""

    actual: str
    expected: str


def format_equations(updates: UpdateAnalysis, position: int) -> UpdateEquations | None:
    """Return the equations of `updates.writes[position]`, or None if a part is unknown."""
    write, alpha, result = updates.writes[position], updates.alpha[position], updates.verification
    old, new = float(updates.table.old[write]), float(updates.table.new[write])
    reward, discount = float(updates.used_rewards[position]), float(result.discount[position])
    bootstrap = float(result.bootstrap[position]) if discount else 0.0
    if updates.is_mean or not np.isfinite([old, new, alpha, reward, discount, bootstrap]).all():
        return None

    format_update = partial(_format_update, old, float(alpha), reward)
    expected, status = format_update(discount, bootstrap), result.status[position]
    remainder, gamma = updates.implied_targets[position] - reward, updates.rule.gamma
    if status in (UpdateStatus.CORRECT, UpdateStatus.OTHER_REWARD):
        return UpdateEquations(expected, expected)
    if updates.has_other_constants or updates.rule.step_count > 1 or not gamma:
        return UpdateEquations(format_number(new), expected)
    if status == UpdateStatus.TRUNCATION_AS_TERMINATION:
        return UpdateEquations(format_update(0, 0), expected)
    return UpdateEquations(format_update(gamma, round(remainder / gamma, 12)), expected)


def _format_update(
    old: float, alpha: float, reward: float, discount: float, bootstrap: float
) -> str:
    new = drop_cancellation_error(old + alpha * (reward + discount * bootstrap - old), old)

    def is_valid(*groups: RoundedGroup) -> bool:
        (alpha, discount), (old, reward, bootstrap), (new,) = groups
        return rounds_to(old + alpha * (reward + discount * bootstrap - old), new)

    groups = [NumberGroup([alpha, discount]), NumberGroup([old, reward, bootstrap])]
    constants, operands, (result,) = round_equation(
        [*groups, NumberGroup([new], is_result=True)], is_valid
    )
    error = format_rounded(operands[1])
    if discount:
        error += f" + {format_rounded(constants[1])} × {format_rounded(operands[2], True)}"
    error += f" - {format_rounded(operands[0], is_operand=True)}"
    old_text, new_text = format_rounded(operands[0]), format_rounded(result)
    return f"{old_text} + {format_rounded(constants[0])} × ({error}) = {new_text}"
