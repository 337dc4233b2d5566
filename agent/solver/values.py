"""V and Q of a fixed policy, of the optimal policy, and at an on-policy learner's fixed point."""

from copy import deepcopy
from typing import NamedTuple

import numpy as np

from agent.learning.types import QTable
from agent.solver.cache import LruCache
from agent.solver.dynamics import get_dynamics
from agent.solver.errors import UNBOUNDED_MESSAGE, UnboundedValuesError, make_precision_error
from agent.solver.markov_chains import evaluate_chain
from agent.solver.policies import Policy, make_behaviour_policy, make_q_table, normalize_rows
from agent.solver.policy_iteration import MIN_RELATIVE_GAIN, run_policy_iteration
from agent.solver.policy_refinement import refine_policy
from agent.solver.tolerances import MAX_RELATIVE_ERROR, METRIC_TOLERANCE, RELATIVE_ROUNDING_ERROR
from agent.solver.undiscounted import solve_undiscounted
from envs.model import BoolArray, FloatArray
from envs.world import World

TIE_TOLERANCE = 1e-10  # Action values with a smaller relative difference are tied.
# Up to this γ, the error MIN_RELATIVE_GAIN / (1 - γ) of policy iteration is in MAX_RELATIVE_ERROR.
_NEAR_UNDISCOUNTED_GAMMA = 1 - 1e-6
_MAX_ON_POLICY_ITERATIONS = 200


class ValueFunctions(NamedTuple):
    v: FloatArray
    q: QTable
    policy: Policy
    greedy_mask: BoolArray  # The actions with maximal Q in each state, including ties.
    start_value: float


_optimal_cache = LruCache[ValueFunctions](6)


def compute_policy_values(world: World, policy: Policy, gamma: float) -> ValueFunctions:
    """Return the values of `policy`. At γ = 1 they may be ±inf, or NaN if the return oscillates."""
    v = evaluate_chain(get_dynamics(world).apply_policy(policy), gamma).require_verified()
    return _build_value_functions(world, v, gamma)._replace(policy=policy)


def compute_optimal_values(
    world: World, gamma: float, warm_start: ValueFunctions | None = None
) -> ValueFunctions:
    """Return V* and Q*. Raise `UnboundedValuesError` if γ = 1 and a return can be infinite.

    `warm_start` is a solution for other settings. Starting from its policy saves iterations.
    """
    cached = _optimal_cache.get_or_compute(
        world, gamma, lambda: _solve_optimal_values(world, gamma, warm_start)
    )
    return deepcopy(cached)  # The caller may mutate the result.


def _solve_optimal_values(
    world: World, gamma: float, warm_start: ValueFunctions | None
) -> ValueFunctions:
    dynamics = get_dynamics(world)
    if gamma < 1:
        allowed = dynamics.restrict_actions(dynamics.action_mask)
        initial_actions = (
            warm_start.policy.argmax(axis=1) if warm_start else allowed.reward.argmax(axis=0)
        )
        v = run_policy_iteration(allowed, gamma, initial_actions).values.require_verified()
    else:
        v = solve_undiscounted(dynamics)
    if gamma <= _NEAR_UNDISCOUNTED_GAMMA:
        return _build_value_functions(world, v, gamma)
    values = _refine_optimal_values(world, _build_shortest_policy(world, v, gamma), gamma)
    if gamma == 1 and np.any((dynamics.reward > 0) & (dynamics.termination_probability == 0)):
        return _mark_oscillating_states(world, values)
    return values


def _refine_optimal_values(world: World, values: ValueFunctions, gamma: float) -> ValueFunctions:
    """Correct `values` for the improvements that float64 policy iteration cannot detect."""
    dynamics = get_dynamics(world)
    policy = refine_policy(dynamics, gamma, values.policy.argmax(axis=1))
    max_reward = dynamics.reward_magnitude.max()
    if policy is None:
        max_value = abs(values.v[np.isfinite(values.v)]).max(initial=0)
        if MIN_RELATIVE_GAIN * max_value > MAX_RELATIVE_ERROR * max_reward:
            raise make_precision_error("a single reward is near the rounding error of the total")
        return values
    # An oscillating return is NaN here, and is left to `_mark_oscillating_states`.
    v = np.fmax(values.v, compute_policy_values(world, policy, gamma).v)
    if np.isposinf(v).any():
        raise UnboundedValuesError(UNBOUNDED_MESSAGE)
    if not np.allclose(v, values.v, rtol=RELATIVE_ROUNDING_ERROR, atol=0):
        values = _build_shortest_policy(world, v, gamma)
    # Actions that are tied within rounding error can also add up to a loss.
    attained_v = evaluate_chain(dynamics.apply_policy(values.policy), gamma).v
    is_attained = np.isclose(attained_v, v, MAX_RELATIVE_ERROR, METRIC_TOLERANCE * max_reward)
    return values if is_attained[np.isfinite(v)].all() else values._replace(policy=policy)


def _mark_oscillating_states(world: World, values: ValueFunctions) -> ValueFunctions:
    """Set to NaN the values of states whose optimal return oscillates in a zero-sum cycle.

    `solve_undiscounted` treats such a cycle as an infinite cost. A γ just below 1 distinguishes
    them.
    """
    dynamics = get_dynamics(world)
    allowed = dynamics.restrict_actions(dynamics.action_mask)
    actions = run_policy_iteration(allowed, 1 - 1e-9, values.policy.argmax(axis=1)).actions
    is_selected = world.action_mask & (np.arange(len(world.actions)) == actions[:, None])
    is_oscillating = np.isnan(evaluate_chain(dynamics.apply_policy(1.0 * is_selected), 1.0).v)
    if not is_oscillating.any():
        return values
    rows = is_oscillating[:, None]
    return _build_value_functions(world, np.where(is_oscillating, np.nan, values.v), 1.0)._replace(
        policy=np.where(rows, is_selected, values.policy),
        greedy_mask=np.where(rows, is_selected, values.greedy_mask),
    )


def compute_on_policy_values(
    world: World, initial_values: ValueFunctions, gamma: float, epsilon: float, temperature: float
) -> ValueFunctions:
    """Return an on-policy learner's fixed point, by policy iteration. Sutton & Barto, section 5.4.

    These are the values of the ε-greedy or softmax policy that is derived from those same values.
    """
    if epsilon == 0 and temperature == 0:
        return initial_values
    values, q = initial_values, _clip_to_finite(world, initial_values.q)
    for _ in range(_MAX_ON_POLICY_ITERATIONS):
        values = compute_policy_values(
            world, make_behaviour_policy(world, q, epsilon, temperature), gamma
        )
        previous_q, next_q = (
            q[world.action_mask],
            _clip_to_finite(world, values.q)[world.action_mask],
        )
        if abs(next_q - previous_q).max() <= TIE_TOLERANCE * abs(next_q).max():
            break
        # Damp the softmax update, which otherwise oscillates.
        q[world.action_mask] = (previous_q + next_q) / 2 if temperature else next_q
    return values


def _clip_to_finite(world: World, q: QTable) -> QTable:
    return make_q_table(world, np.nan_to_num(q, nan=0.0, posinf=1e200, neginf=-1e200))


def _build_value_functions(world: World, v: FloatArray, gamma: float) -> ValueFunctions:
    dynamics = get_dynamics(world)
    with np.errstate(invalid="ignore"):
        q = make_q_table(world, dynamics.compute_backup(v, gamma).T)
        magnitude = abs(dynamics.reward) + gamma * dynamics.compute_expected_next_value(
            np.where(np.isfinite(v), abs(v), 0)
        )
        max_q = q.max(axis=1, keepdims=True)
        tolerance = TIE_TOLERANCE * np.take_along_axis(
            magnitude.T, q.argmax(axis=1, keepdims=True), axis=1
        )
        greedy_mask = world.action_mask & (
            q >= max_q - tolerance - RELATIVE_ROUNDING_ERROR * magnitude.T
        )
        model = world.require_model()
        start_value = float(np.sum(model.start_probability * v[model.start_states]))
    return ValueFunctions(v + 0.0, q + 0.0, normalize_rows(greedy_mask), greedy_mask, start_value)


def _build_shortest_policy(world: World, v: FloatArray, gamma: float) -> ValueFunctions:
    """Return the value functions of `v`, with the greedy policy that has the shortest episodes.

    At γ = 1 a zero-reward cycle ties with reaching the goal.
    """
    values = _build_value_functions(world, v, gamma)
    greedy_mask = values.greedy_mask.T
    step_cost_dynamics = get_dynamics(world)._replace(
        reward=-1.0 * greedy_mask, reward_magnitude=1.0 * greedy_mask, action_mask=greedy_mask
    )
    q = step_cost_dynamics.restrict_actions(greedy_mask).compute_backup(
        solve_undiscounted(step_cost_dynamics), 1.0
    )
    is_shortest = greedy_mask & (q >= q.max(axis=0) * (1 + TIE_TOLERANCE))
    return values._replace(policy=normalize_rows(is_shortest.T))
