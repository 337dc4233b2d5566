"""The exact solver against bettermdptools' vectorised value iteration, if it is installed."""

import warnings
from dataclasses import replace
from functools import partial

import gymnasium
import numpy as np
from gymnasium.envs.toy_text.frozen_lake import generate_random_map

from agent.solver.values import compute_optimal_values
from benchmarks.timing import format_duration, time_call
from envs.registry import build_world
from envs.world import WorldSource

try:
    from bettermdptools.algorithms.planner import Planner
except ImportError:
    Planner = None

_GAMMA = 0.99
_MAX_ERROR = 1e-8
# The size, the fraction of frozen tiles and the seed of each map.
_MAPS = ((64, 0.8, 1), (64, 0.9, 1), (64, 0.9, 2), (64, 0.97, 1))


def _solve_uncached(world):
    return compute_optimal_values(replace(world), _GAMMA).v  # The cache is keyed by identity.


def _time_value_iteration(rows, exact_v):
    """Time the peer at the largest threshold θ whose result is within `_MAX_ERROR` of `exact_v`."""
    planner = Planner(gymnasium.make("FrozenLake-v1", desc=rows).unwrapped.P)
    with warnings.catch_warnings(action="ignore"):
        for theta in 10.0 ** np.arange(-8, -13, -0.25):
            iterate = partial(planner.value_iteration_vectorized, _GAMMA, 5000, theta, np.float64)
            if abs(iterate()[0] - exact_v).max() < _MAX_ERROR:
                break
        return time_call(iterate)


def benchmark_solver(_):
    for size, frozen_fraction, seed in _MAPS:
        rows = generate_random_map(size, frozen_fraction, seed)
        world = build_world(WorldSource("lake.txt", "\n".join(rows)))
        exact_v = _solve_uncached(world)
        seconds = time_call(partial(_solve_uncached, world), repeats=5)
        result = format_duration(seconds)
        if Planner:
            peer_seconds = _time_value_iteration(rows, exact_v)
            speedup = peer_seconds / seconds
            result += f", {speedup:.1f}x value iteration ({format_duration(peer_seconds)})"
        yield f"{size}x{size}, {1 - frozen_fraction:.0%} holes, map {seed}", result
