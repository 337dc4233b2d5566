"""Formatting of metrics, counts and state lists for use in sentences."""

import math
import re

import numpy as np

from envs.model import BoolArray
from envs.world import World


def format_percent(fraction: float) -> str:
    """Format `fraction` as a percentage that is 0% or 100% only if it is so before rounding."""
    if 0 < fraction < 0.0005:
        return "<0.1%"
    if 0.9995 <= fraction < 1 - 1e-9:
        return ">99.9%"
    return f"{100 * fraction:.1f}".removesuffix(".0") + "%"


def describe_metrics(success: float | None, expected: float) -> str:
    rate = "" if success is None else f"succeeds {format_percent(success)} of the time and "
    return f"{rate}earns {float(f'{expected:.4g}'):g} an episode"


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_state_names(world: World, state_mask: BoolArray, max_count: int = 8) -> str:
    states = np.flatnonzero(state_mask)
    labels = [world.get_state_name(int(state)) for state in states[:max_count]]
    names = ", ".join(f"({label})" if "," in label else label for label in labels)
    return names + (f" and {len(states) - max_count:,} more" if len(states) > max_count else "")


def format_number(value: float, digits: int = 4) -> str:
    """Format `value` with `digits` significant digits and no trailing zeros."""
    if math.isnan(value):
        return "?"
    if 10**digits <= abs(value) < 1e9:
        return f"{value:.0f}"
    return re.sub(r"e\+?(-?)0?", r"e\1", f"{value + 0.0:.{digits}g}")
