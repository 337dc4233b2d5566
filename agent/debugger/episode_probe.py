"""Measurement of each episode against the exact solution, from inside the training loop."""

import math
from typing import NamedTuple

import numpy as np

from agent.learning.exploration import get_max_q
from agent.learning.types import QTable, Step
from envs.model import BoolArray, FloatArray, IntArray


class EpisodeProbe(NamedTuple):
    """Measures the RMS error of V if `states` is not empty, and otherwise the first action."""

    states: IntArray  # The states that the error is averaged over.
    exact_v: FloatArray
    optimal_mask: BoolArray  # Indexed by (state, action).
    sums: FloatArray  # The output: the measurements' sum for each row of the `EpisodeHistory`.


EMPTY_PROBE = EpisodeProbe(
    np.zeros(0, np.int64), np.zeros(0), np.zeros((0, 0), np.bool_), np.zeros(0)
)


def measure_step(probe: EpisodeProbe, step: Step, q: QTable, row_index: int) -> None:
    if len(probe.states) == 0:
        if step.episode_step == 1:
            probe.sums[row_index] += probe.optimal_mask[step.state, step.action]
    elif step.terminated or step.truncated:
        squared_error = 0.0
        for state in probe.states:
            error = get_max_q(q, state) - probe.exact_v[state]
            squared_error += error * error
        probe.sums[row_index] += math.sqrt(squared_error / len(probe.states))
