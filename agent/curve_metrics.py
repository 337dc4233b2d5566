"""The per-episode quantities that a comparison can plot, keyed by the name `--metric` accepts."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from envs.model import FloatArray


class CurveMetric(NamedTuple):
    name: str  # For a heading or a sentence.
    axis_label: str
    is_lower_better: bool = False
    is_fraction: bool = False
    is_noisy: bool = True  # Whether a plot smooths it across episodes.


CURVE_METRICS = {
    "return": CurveMetric("return", "total reward in an episode"),
    "length": CurveMetric("length", "steps in an episode", is_lower_better=True),
    "success": CurveMetric("success", "share that reach the goal", is_fraction=True),
    "rms-error": CurveMetric("RMS error", "RMS error of V", is_lower_better=True, is_noisy=False),
    "optimal-action": CurveMetric(
        "optimal action", "share whose first move is optimal", is_fraction=True, is_noisy=False
    ),
}
_CONSTANT_RETURN_TOLERANCE = 1e-9


def select_episode_metric(returns: Sequence[FloatArray]) -> str:
    """Return "return", or "length" if every value in `returns` is the same."""
    values = np.concatenate(returns)
    return "length" if len(values) and np.ptp(values) < _CONSTANT_RETURN_TOLERANCE else "return"
