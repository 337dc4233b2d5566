"""Sample means with Student's t confidence intervals."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtrit

from envs.model import FloatArray

SIGNIFICANCE_LEVEL = 0.05


class Estimate(NamedTuple):
    mean: float
    margin: float  # The half-width of the confidence interval, or NaN for a single value.

    def get_rate_bounds(self) -> tuple[float, float]:
        """Return the interval's bounds, clipped to [0, 1]."""
        low, high = np.clip([self.mean - self.margin, self.mean + self.margin], 0, 1).tolist()
        return low, high


def estimate_mean(values: FloatArray, significance: float = SIGNIFICANCE_LEVEL) -> Estimate | None:
    if not len(values) or not np.isfinite(values).all():
        return None
    standard_deviation = values.std(ddof=1) if len(values) > 1 else np.nan
    return Estimate(
        float(values.mean()), float(compute_margin(standard_deviation, len(values), significance))
    )


def compute_margin(
    standard_deviation: Any, count: int, significance: float = SIGNIFICANCE_LEVEL
) -> Any:
    """Return the half-width of the t interval for `count` values with `standard_deviation`."""
    return stdtrit(count - 1, 1 - significance / 2) * standard_deviation / math.sqrt(count)
