"""Optimal values at γ = 1, where non-terminating episodes need special handling."""

import numpy as np

from agent.solver.dynamics import Dynamics
from agent.solver.markov_chains import compute_distances_to_targets
from agent.solver.policy_iteration import IDLE, run_policy_iteration
from agent.solver.tolerances import INFINITY_SENTINEL
from envs.model import BoolArray, FloatArray


def solve_undiscounted(dynamics: Dynamics) -> FloatArray:
    """Return V*, with -inf where every policy risks an unbounded negative return."""
    can_idle = _find_idle_states(dynamics)
    allowed, distance = _find_proper_actions(dynamics, can_idle)
    is_divergent = np.isinf(distance)
    if is_divergent.any() and np.any(dynamics.reward > 0):
        # A non-terminating policy might have a positive return. If so, this raises.
        all_states = np.ones(len(is_divergent), np.bool_)
        run_policy_iteration(
            dynamics.restrict_actions(dynamics.action_mask),
            1.0,
            np.full(len(is_divergent), IDLE),
            all_states,
        )

    # Start from the policy that is most likely to reduce the distance to termination or idling.
    row, successor = dynamics.transitions.nonzero()
    is_closer = distance[successor] < distance[row % len(is_divergent)]
    progress = np.bincount(row, dynamics.transitions.data * is_closer, allowed.size).reshape(
        allowed.shape
    )
    actions = np.where(allowed, progress + dynamics.termination_probability, -1).argmax(axis=0)
    actions[can_idle | is_divergent] = IDLE
    restricted = dynamics._replace(
        reward=np.where(is_divergent, -INFINITY_SENTINEL, dynamics.restrict_actions(allowed).reward)
    )
    restricted = restricted._replace(action_mask=allowed)
    values = run_policy_iteration(restricted, 1.0, actions, can_idle).values
    return np.where(is_divergent, -np.inf, values.require_verified())


def _find_idle_states(dynamics: Dynamics) -> BoolArray:
    """Return a mask of the states from which some policy guarantees only zero rewards."""
    has_zero_reward = dynamics.action_mask & (dynamics.reward == 0)
    can_idle = has_zero_reward.any(axis=0)
    while True:
        remaining = np.asarray(
            np.any(
                has_zero_reward & (dynamics.compute_expected_next_value(1.0 * ~can_idle) == 0),
                axis=0,
            )
        )
        if np.array_equal(remaining, can_idle):
            return can_idle
        can_idle = remaining


def _find_proper_actions(dynamics: Dynamics, can_idle: BoolArray) -> tuple[BoolArray, FloatArray]:
    """Return the actions that keep termination or idling certain, and the distance to either."""
    allowed, terminal = dynamics.action_mask, ~dynamics.action_mask.any(axis=0)
    while True:
        can_stop = (
            terminal | can_idle | np.any(allowed & (dynamics.termination_probability > 0), axis=0)
        )
        distance = compute_distances_to_targets(
            dynamics.apply_policy(1.0 * allowed.T).transitions, can_stop
        )
        remaining = allowed & (dynamics.compute_expected_next_value(1.0 * np.isinf(distance)) == 0)
        if np.array_equal(remaining, allowed):
            return allowed, distance
        allowed = remaining
