"""Rounding of an equation's numbers, so that it holds as printed, to its last printed digit."""

import math
from collections.abc import Callable, Sequence
from decimal import Decimal
from itertools import product
from typing import NamedTuple

from agent.analysis.formatting import format_number

MAX_DIGITS = 15  # The significant digits that a float preserves.
_GUARD_DIGITS = 2  # The extra digits that operands may have, relative to a result.
_CANCELLATION_TOLERANCE = 1e-11
RoundedGroup = list[Decimal]


class NumberGroup(NamedTuple):
    """Numbers that are printed with the same count of significant digits."""

    values: Sequence[float]
    min_digits: int = 4
    is_result: bool = False


def round_equation(
    groups: Sequence[NumberGroup], is_valid: Callable[..., bool]
) -> list[RoundedGroup]:
    """Round `groups` to few digits for which `is_valid(*rounded_groups)` is true.

    Digits are added to all groups until the equation holds, and then removed from each group in
    order while it still holds. If no count is valid, the result has `MAX_DIGITS`.
    """

    def round_group(group: NumberGroup, digits: int) -> RoundedGroup:
        digits = max(digits, group.min_digits)
        return [Decimal(format_number(value, digits).replace("?", "nan")) for value in group.values]

    if not all(math.isfinite(value) for group in groups for value in group.values):
        return [round_group(group, 0) for group in groups]
    start = min(group.min_digits for group in groups)
    for result_digits, guard_digits in product(range(start, MAX_DIGITS + 1), (0, _GUARD_DIGITS)):
        max_digits = min(result_digits + guard_digits, MAX_DIGITS)
        rounded = [
            round_group(group, result_digits if group.is_result else max_digits) for group in groups
        ]
        if is_valid(*rounded):
            break
    for index, group in enumerate(groups):
        for digits in range(group.min_digits, max_digits):
            candidate = [*rounded[:index], round_group(group, digits), *rounded[index + 1 :]]
            if is_valid(*candidate):
                rounded = candidate
                break
    return rounded


def rounds_to(value: Decimal, printed: Decimal) -> bool:
    """Return whether `value` rounds to `printed` at its last digit. A tie does not count."""
    exponent = printed.normalize().as_tuple().exponent
    return 2 * abs(value - printed) < Decimal(10) ** min(int(exponent), 0)


def drop_cancellation_error(result: float, *operands: float) -> float:
    """Return `result`, or 0 if it is only the floating-point error of `operands` that cancel."""
    magnitude = max(map(abs, operands), default=0)
    return 0.0 if abs(result) < _CANCELLATION_TOLERANCE * magnitude else result


def round_weighted_sum(
    constant: float, weights: Sequence[float], values: Sequence[float], result: float
) -> tuple[Decimal, list[tuple[Decimal, Decimal]], Decimal]:
    """Round "`constant` + Σ weight × value = `result`". Return (constant, terms, result)."""

    def is_valid(weights: RoundedGroup, values: RoundedGroup, result: RoundedGroup) -> bool:
        products = (weight * value for weight, value in zip(weights, values[1:], strict=True))
        return rounds_to(sum(products, values[0]), result[0])

    result = drop_cancellation_error(result, constant, *values)
    rounded_weights, rounded_values, (rounded_result,) = round_equation(
        [
            NumberGroup(weights, 3),
            NumberGroup([constant, *values]),
            NumberGroup([result], is_result=True),
        ],
        is_valid,
    )
    terms = list(zip(rounded_weights, rounded_values[1:], strict=True))
    return rounded_values[0], terms, rounded_result


def format_rounded(value: Decimal, is_operand: bool = False) -> str:
    """Format every digit of `value`. A negative operand gets parentheses."""
    text = format_number(float(value), MAX_DIGITS)
    return f"({text})" if is_operand and text.startswith("-") else text
