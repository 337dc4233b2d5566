"""Parsing of user-supplied numbers, probabilities and rewards."""

import math
import re
from typing import Any

from envs.errors import InputError
from envs.transforms import Rewards

MAX_MAGNITUDE = 1e12


def parse_number(value: Any) -> float:
    """Convert a number or string, such as "2/3", to a float. Return NaN if `value` is invalid."""
    try:
        numerator, _, denominator = (
            value.partition("/") if isinstance(value, str) else (value, "", "")
        )
        return math.nan if isinstance(value, bool) else float(numerator) / float(denominator or 1)
    except (TypeError, ValueError, ArithmeticError):
        return math.nan


def parse_probability(value: Any) -> float:
    if not 0 <= (probability := parse_number(value)) <= 1:
        raise InputError(f"{value!r:.40} is not a probability. Use a number from 0 to 1.")
    return probability


def parse_rewards(value: Any) -> Rewards | None:
    """Parse (goal, hole, step) rewards. Return None unless `value` holds three finite numbers."""
    try:
        parts = re.split(r"[,:;\s]+", value.strip("[]() ")) if isinstance(value, str) else value
        goal, hole, step = map(parse_number, parts)
    except (TypeError, ValueError):
        return None
    are_finite = all(abs(reward) <= MAX_MAGNITUDE for reward in (goal, hole, step))
    return (goal, hole, step) if are_finite else None
