"""Value iteration and policy iteration as generators of single sweeps, for display."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from agent.learning.types import QTable
from agent.solver.dynamics import get_dynamics
from agent.solver.policies import (
    Policy,
    compute_state_values,
    get_greedy_mask,
    make_q_table,
    make_random_policy,
    normalize_rows,
)
from envs.model import BoolArray, FloatArray
from envs.world import World

CONVERGENCE_TOLERANCE = 1e-6  # The maximum change of a value in the final sweep.
_MAX_EVALUATION_SWEEPS = 50


class Sweep(NamedTuple):
    kind: str  # "start", "backup", "evaluate" or "improve".
    v: FloatArray
    policy: Policy
    # The maximum value change or, for "improve", the number of states whose action changed.
    change: float


def iter_value_iteration(world: World, gamma: float) -> Iterator[Sweep]:
    """Yield value-iteration sweeps until convergence. Sutton & Barto, section 4.4."""
    v, change = np.zeros(world.n_states), np.inf
    yield Sweep("start", v, make_random_policy(world), 0.0)
    while change > CONVERGENCE_TOLERANCE:
        q = _compute_backup(world, v, gamma)
        change, v = float(abs(q.max(axis=1) - v).max()), q.max(axis=1)
        yield Sweep("backup", v, normalize_rows(_get_near_greedy_mask(world, q)), change)


def iter_policy_iteration(world: World, gamma: float) -> Iterator[Sweep]:
    """Yield policy-iteration sweeps, starting from the random policy. Sections 4.1 to 4.3."""
    v: FloatArray = np.zeros(world.n_states)
    policy = make_random_policy(world)
    yield Sweep("start", v, policy, 0.0)
    while True:
        for _ in range(_MAX_EVALUATION_SWEEPS):
            previous_v, v = v, compute_state_values(policy, _compute_backup(world, v, gamma))
            change = float(abs(v - previous_v).max())
            yield Sweep("evaluate", v, policy, change)
            if change <= CONVERGENCE_TOLERANCE:
                break
        greedy_mask = _get_near_greedy_mask(world, _compute_backup(world, v, gamma))
        is_improvable = np.any((policy > 0) & ~greedy_mask, axis=1)
        policy = np.where(is_improvable[:, None], normalize_rows(greedy_mask), policy)
        yield Sweep("improve", v, policy, float(is_improvable.sum()))
        if change <= CONVERGENCE_TOLERANCE and not is_improvable.any():
            return


def _compute_backup(world: World, v: FloatArray, gamma: float) -> QTable:
    return make_q_table(world, get_dynamics(world).compute_backup(v, gamma).T)


def _get_near_greedy_mask(world: World, q: QTable) -> BoolArray:
    return get_greedy_mask(q, world.action_mask, tolerance=1e-12)
