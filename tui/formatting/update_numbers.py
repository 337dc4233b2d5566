"""The numbers of one update as printed, rounded so that a student can check each equation."""

import math
from decimal import Decimal
from functools import lru_cache
from typing import NamedTuple

from agent import Step
from agent.analysis.formatting import format_number
from agent.analysis.rounding import (
    MAX_DIGITS,
    NumberGroup,
    RoundedGroup,
    drop_cancellation_error,
    format_rounded,
    round_equation,
    rounds_to,
)

# A smaller relative change is close to the floating-point error, so no equation can show it.
_MIN_RELATIVE_CHANGE = 1e-11
_TABLE_DECIMALS = 2  # The equation is at least as precise as the table.


class UpdateNumbers(NamedTuple):
    """target = reward + discount × next_value; error = target - old; new = old + alpha × error."""

    reward: str
    discount: str
    next_value: str
    target: str
    old: str
    alpha: str
    error: str  # In parentheses if negative.
    new: str


def is_negligible_change(step: Step) -> bool:
    """Return whether the update has a nonzero error, but changes too little to print."""
    return step.target != step.q_before and math.isclose(
        step.q_after, step.q_before, rel_tol=_MIN_RELATIVE_CHANGE
    )


@lru_cache(16)
def round_update(
    step: Step, min_digits: int, has_bootstrap: bool, discount_digits: int = 12
) -> UpdateNumbers:
    """Round `step`'s update. `has_bootstrap` is False if its target is a whole return."""
    has_target_equation = has_bootstrap and not step.terminated
    target = drop_cancellation_error(step.target, step.reward if has_bootstrap else 0)
    new = drop_cancellation_error(step.q_after, step.q_before)
    has_update_equation = not is_negligible_change(step)

    def find_error(old: Decimal, alpha: Decimal, target: Decimal, new: Decimal) -> Decimal | None:
        """Return the shortest rounding of `target` - `old` with which the update holds."""
        for digits in range(min_digits if min_digits > 3 else 2, MAX_DIGITS + 1):
            error = Decimal(format_number(float(target - old), digits))
            if rounds_to(target - old, error) and rounds_to(old + alpha * error, new):
                return error
        return None

    def is_valid(*groups: RoundedGroup) -> bool:
        (old,), (new,), (alpha,), (target,), (reward, next_value), (gamma,) = groups
        if has_target_equation and not rounds_to(reward + gamma * next_value, target):
            return False
        has_moved = step.q_after != step.q_before
        return not has_update_equation or (
            _differ_at_precision(old, new, min_value_digits) == has_moved
            and find_error(old, alpha, target, new) is not None
        )

    table_digits = len(f"{abs(step.q_after):.0f}") + _TABLE_DECIMALS
    min_value_digits = max(min_digits, min(table_digits, 6))
    groups = [
        NumberGroup([step.q_before], min_value_digits),
        NumberGroup([new], min_value_digits, is_result=True),
        NumberGroup([step.alpha], 2),
        NumberGroup([target], min_digits, is_result=True),
        NumberGroup([step.reward, step.next_value if has_target_equation else 0], min_digits),
        NumberGroup([step.gamma], discount_digits),
    ]
    (old,), (rounded_new,), (alpha,), (rounded_target,), operands, (discount,) = round_equation(
        groups, is_valid
    )
    error = find_error(old, alpha, rounded_target, rounded_new)
    return UpdateNumbers(
        reward=format_rounded(operands[0]),
        discount=format_rounded(discount),
        next_value=format_rounded(operands[1]),
        target=format_rounded(rounded_target),
        old=format_rounded(old),
        alpha=format_rounded(alpha),
        error=format_rounded(rounded_target - old if error is None else error, is_operand=True),
        new=format_rounded(rounded_new),
    )


def _differ_at_precision(old: Decimal, new: Decimal, min_digits: int) -> bool:
    """Return whether `old` and `new` still differ when rounded to the shorter one's digits."""
    digits = max(min_digits, min(len(value.as_tuple().digits) for value in (old, new)))
    return format_number(float(old), digits) != format_number(float(new), digits)
