"""Policy evaluation, including the limits of returns that never end at γ = 1."""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from agent.solver.dynamics import MarkovRewardProcess
from agent.solver.linear_solver import ChainValues, solve_chain
from agent.solver.sparse_formats import Matrix
from envs.model import BoolArray, FloatArray, IntArray

_ZERO_REWARD_TOLERANCE = 1e-14  # A smaller relative reward per cycle is rounding error.


def evaluate_chain(chain: MarkovRewardProcess, gamma: float) -> ChainValues:
    """Return each state's value.

    At γ = 1, a divergent return is ±inf and an oscillating one NaN.
    """
    if gamma < 1:
        return solve_chain(chain, gamma)
    v = np.zeros(len(chain.reward))
    is_recurrent, return_limit = _compute_return_limits(chain)
    for limit in (np.inf, -np.inf, np.nan):
        has_limit = np.isclose(return_limit, limit, equal_nan=True)
        with np.errstate(invalid="ignore"):
            v[np.isfinite(compute_distances_to_targets(chain.transitions, has_limit))] += limit
    transient_states = np.flatnonzero(~is_recurrent & (v == 0))
    if not len(transient_states):
        return ChainValues(v, is_verified=True)
    rows = chain.transitions[transient_states]
    transient_chain = MarkovRewardProcess(
        rows[:, transient_states],
        chain.reward[transient_states],
        chain.reward_magnitude[transient_states],
        chain.termination_probability[transient_states] + rows @ is_recurrent,
    )
    v[transient_states], is_verified = solve_chain(transient_chain, 1.0)
    return ChainValues(v, is_verified)


def compute_distances_to_targets(transitions: Matrix, targets: BoolArray) -> FloatArray:
    """Return the minimum number of transitions from each state to any of `targets`, or inf."""
    if not targets.any():
        return np.full(len(targets), np.inf)
    sources = np.flatnonzero(targets)
    return csgraph.dijkstra(transitions.T, indices=sources, unweighted=True, min_only=True)


def find_recurrent_states(chain: MarkovRewardProcess) -> BoolArray:
    """Return a mask of the states in closed classes, from which an episode never terminates."""
    return _find_components(chain)[0]


def _find_components(chain: MarkovRewardProcess) -> tuple[BoolArray, IntArray]:
    """Return the recurrent-state mask and each state's strongly connected component."""
    count, component = csgraph.connected_components(chain.transitions, connection="strong")
    state, successor = chain.transitions.nonzero()
    has_exit = np.zeros(count, np.bool_)
    has_exit[component[state[component[state] != component[successor]]]] = True
    has_exit[component[chain.termination_probability > 0]] = True
    return ~has_exit[component], component


def _compute_return_limits(chain: MarkovRewardProcess) -> tuple[BoolArray, FloatArray]:
    """Return the recurrent-state mask, and the limit of each one's return: ±inf, NaN or 0."""
    is_recurrent, component = _find_components(chain)
    has_positive_reward, has_negative_reward = (
        np.bincount(component, is_recurrent & reward_mask) > 0
        for reward_mask in (chain.reward > 0, chain.reward < 0)
    )
    return_limit = np.select([has_positive_reward, has_negative_reward], [np.inf, -np.inf], 0.0)
    for mixed_component in np.flatnonzero(has_positive_reward & has_negative_reward):
        return_limit[mixed_component] = _compute_mixed_class_limit(
            chain, np.flatnonzero(component == mixed_component)
        )
    return is_recurrent, return_limit[component]


def _compute_mixed_class_limit(chain: MarkovRewardProcess, states: IntArray) -> float:
    """Return ±inf by the sign of the expected reward per cycle through `states`, or NaN if 0."""
    transitions, reward = chain.transitions[states][:, states], chain.reward[states]
    is_first_state = np.arange(len(states)) == 0
    cycle = MarkovRewardProcess(
        transitions @ sparse.diags_array(1.0 * ~is_first_state),
        reward,
        chain.reward_magnitude[states],
        transitions @ is_first_state,
    )
    cycle_reward = solve_chain(cycle, 1.0).v[0]
    scale = solve_chain(cycle._replace(reward=abs(reward)), 1.0).v[0]
    return (
        np.copysign(np.inf, cycle_reward)
        if abs(cycle_reward) > _ZERO_REWARD_TOLERANCE * scale
        else np.nan
    )
