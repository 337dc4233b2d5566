"""Policy iteration with intermediate value-iteration sweeps. Sutton & Barto, section 4.3."""

from typing import NamedTuple

import numpy as np

from agent.solver.dynamics import Dynamics
from agent.solver.errors import UNBOUNDED_MESSAGE, UnboundedValuesError, make_precision_error
from agent.solver.linear_solver import ChainValues
from agent.solver.markov_chains import evaluate_chain
from envs.model import BoolArray, FloatArray, IntArray

IDLE = -1  # A pseudo-action with value 0: remain in zero-reward states forever.
MIN_RELATIVE_GAIN = 4e-15  # A smaller relative gain is rounding error.
MAX_ITERATIONS = 500


class OptimalPolicy(NamedTuple):
    actions: IntArray
    values: ChainValues


def run_policy_iteration(
    dynamics: Dynamics, gamma: float, actions: IntArray, can_idle: BoolArray | None = None
) -> OptimalPolicy:
    """Return an optimal policy, starting from `actions`, which at γ = 1 must terminate or idle.

    An action is replaced only by a strictly better one. At γ = 1 a terminating policy therefore
    never becomes a cyclic one, unless the cycle has a positive reward.
    """
    states = np.arange(len(actions))
    is_nonterminal = dynamics.action_mask.any(axis=0)
    # The sweeps then cost about as much as one linear solve.
    sweep_count = 8 + int(len(actions) ** 0.5) // 2
    for _ in range(MAX_ITERATIONS):
        policy = np.zeros(dynamics.reward.shape[::-1])
        policy[states, actions] = is_nonterminal & (actions != IDLE)
        values = evaluate_chain(dynamics.apply_policy(policy), gamma)
        v = values.v
        if not np.isfinite(v).all():
            raise UnboundedValuesError(UNBOUNDED_MESSAGE)
        q = dynamics.compute_backup(v, gamma)
        magnitude = abs(dynamics.reward) + gamma * dynamics.compute_expected_next_value(abs(v))
        tolerance = MIN_RELATIVE_GAIN * (abs(v) + magnitude[q.argmax(axis=0), states]) + 1e-300
        improved = _improve_policy(dynamics, gamma, v, tolerance, actions, can_idle, sweep_count)
        if np.array_equal(improved, actions):
            return OptimalPolicy(actions, values)
        actions = improved
    raise make_precision_error(f"policy iteration did not converge in {MAX_ITERATIONS} iterations")


def _improve_policy(
    dynamics: Dynamics,
    gamma: float,
    v: FloatArray,
    tolerance: FloatArray,
    actions: IntArray,
    can_idle: BoolArray | None,
    sweep_count: int,
) -> IntArray:
    """Run value-iteration sweeps. Return the action that last increased each state's value."""
    if can_idle is not None:
        actions = np.where(can_idle & (v < -tolerance), IDLE, actions)
        v = np.where(actions == IDLE, 0.0, v)
    actions, q, is_increasing = actions.copy(), dynamics.reward, np.zeros(len(v), np.bool_)
    for _ in range(sweep_count):
        previous_q, was_increasing = q, is_increasing
        q = dynamics.compute_backup(v, gamma)
        max_q = q.max(axis=0)
        is_increasing = max_q > v + tolerance + MIN_RELATIVE_GAIN * abs(max_q)
        # argmax is slow, so compute it only once a value stops increasing.
        converged_states = np.flatnonzero(was_increasing & ~is_increasing)
        actions[converged_states] = previous_q[:, converged_states].argmax(axis=0)
        if not is_increasing.any():
            break
        v = np.where(is_increasing, max_q, v)
    return np.where(is_increasing, q.argmax(axis=0), actions)
