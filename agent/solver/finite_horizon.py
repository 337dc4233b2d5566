"""Finite-horizon evaluation: exact success rates and undiscounted returns within the step limit."""

import hashlib
from typing import NamedTuple

import numpy as np
from scipy import sparse

from agent.solver.cache import LruCache
from agent.solver.dynamics import get_dynamics
from agent.solver.markov_chains import find_recurrent_states
from agent.solver.policies import Policy
from agent.solver.reachability import find_reachable_states
from agent.solver.sparse_formats import convert_to_fastest_format
from envs.model import BoolArray, FloatArray
from envs.world import World

_CONVERGENCE_CHECK_INTERVAL = 16  # In steps. A check costs about as much as a step.
_NEGLIGIBLE_PROBABILITY = 1e-30
_RELATIVE_TOLERANCE = 1e-13
_SPARSE_REWARD_RATIO = 20  # With more cells per nonzero reward, indexing beats a dense addition.


class PolicyMetrics(NamedTuple):
    success_rate: float | None  # None if the world has no goal.
    expected_return: float


_metrics_cache, _maximum_cache = LruCache[PolicyMetrics](64), LruCache[float](2)


def evaluate_policy(world: World, policy: Policy) -> PolicyMetrics:
    key = hashlib.sha256(policy.tobytes()).digest()
    return _metrics_cache.get_or_compute(
        world, key, lambda: evaluate_policies(world, policy[None])[0]
    )


def evaluate_policies(world: World, policies: Policy) -> list[PolicyMetrics]:
    """Evaluate a stack of `policies` by propagating state distributions `world.limit` steps."""
    dynamics, (policy_count, n_states, _) = get_dynamics(world), policies.shape
    transitions = dynamics.transitions.tocoo()
    action, state = np.divmod(transitions.row, n_states)
    probabilities = policies[:, state, action] * transitions.data
    policy_index, entry = np.nonzero(probabilities)
    indices = (
        policy_index * n_states + transitions.col[entry],
        policy_index * n_states + state[entry],
    )
    step_matrix = convert_to_fastest_format(
        sparse.csr_array(
            (probabilities[policy_index, entry], indices), (policy_count * n_states,) * 2
        )
    )

    distribution = np.tile(world.require_model().get_start_distribution(), policy_count)
    visits = np.zeros_like(distribution)
    for steps_left in range(world.limit - 1, -1, -1):
        visits += distribution
        previous, distribution = distribution, step_matrix @ distribution
        if steps_left % _CONVERGENCE_CHECK_INTERVAL == 0:
            # Flush negligible values: subnormal floats are slow.
            distribution[distribution < _NEGLIGIBLE_PROBABILITY] = 0
            if np.array_equal(previous, distribution):
                visits += steps_left * distribution
                break
    action_visits = visits.reshape(policy_count, n_states, 1) * policies
    successes, returns = (
        (action_visits * reward.T).sum(axis=(1, 2))
        for reward in (dynamics.goal_probability, dynamics.reward)
    )
    return [
        PolicyMetrics(min(1.0, float(success)) if world.has_goal else None, float(total))
        for success, total in zip(successes, returns, strict=True)
    ]


def find_nonterminating_states(world: World, policy: Policy) -> BoolArray:
    """Return a mask of the reachable states from which `policy` never terminates."""
    return find_recurrent_states(get_dynamics(world).apply_policy(policy)) & find_reachable_states(
        world, policy
    )


def compute_max_success_rate(world: World) -> float | None:
    """Return the maximum success rate over all policies, including time-dependent ones."""
    if not world.has_goal:
        return None
    return min(
        1.0,
        _maximum_cache.get_or_compute(
            world,
            "success",
            lambda: _maximize_total_reward(world, get_dynamics(world).goal_probability),
        ),
    )


def compute_max_return(world: World) -> float:
    return _maximum_cache.get_or_compute(
        world, "return", lambda: _maximize_total_reward(world, get_dynamics(world).reward)
    )


def _maximize_total_reward(world: World, reward: FloatArray) -> float:
    """Return the maximum expected sum of `reward` in `world.limit` steps, by backward induction."""
    dynamics = get_dynamics(world)
    reward = dynamics._replace(reward=reward).restrict_actions(dynamics.action_mask).reward.ravel()
    is_sparse = np.count_nonzero(reward) < len(reward) / _SPARSE_REWARD_RATIO
    rewarded_cells = np.flatnonzero(reward) if is_sparse else slice(None)
    v = np.zeros(world.n_states)
    for steps_left in range(world.limit - 1, -1, -1):
        q = dynamics.fast_transitions @ v
        q[rewarded_cells] += reward[rewarded_cells]
        previous, v = v, q.reshape(-1, len(v)).max(axis=0)
        # The change per sweep never grows, so this bounds the sum of all remaining changes.
        if (
            steps_left % _CONVERGENCE_CHECK_INTERVAL == 0
            and steps_left * abs(v - previous).max() <= _RELATIVE_TOLERANCE * abs(v).max()
        ):
            break
    return float(world.require_model().get_start_distribution() @ v)
