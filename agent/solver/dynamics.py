"""A world's model as sparse matrices, and the Bellman backup on them."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from agent.solver.cache import LruCache
from agent.solver.policies import Policy
from agent.solver.sparse_formats import Matrix, convert_to_fastest_format
from agent.solver.tolerances import RELATIVE_ROUNDING_ERROR
from envs.model import GOAL, BoolArray, FloatArray
from envs.world import World


class MarkovRewardProcess(NamedTuple):
    """The Markov reward process that a fixed policy induces."""

    transitions: Matrix  # (state, next state). A row sums to 1 minus its termination probability.
    reward: FloatArray
    reward_magnitude: FloatArray  # The expected absolute reward, which scales rounding errors.
    termination_probability: FloatArray


class Dynamics(NamedTuple):
    """Expected dynamics. Arrays are indexed (action, state), which makes NumPy's maxima faster."""

    # (`action * n_states + state`, next state), excluding terminating outcomes.
    transitions: Matrix
    fast_transitions: Matrix  # The same matrix, for products with finite vectors.
    reward: FloatArray  # The expected reward.
    reward_magnitude: FloatArray  # The expected absolute reward, or 0 where `reward` is 0.
    termination_probability: FloatArray
    goal_probability: FloatArray  # The probability of terminating at the goal.
    action_mask: BoolArray

    def compute_expected_next_value(self, v: FloatArray) -> FloatArray:
        """Return Σ p(s'|s,a)·v(s')."""
        transitions = self.fast_transitions if np.isfinite(v).all() else self.transitions
        return (transitions @ v).reshape(self.reward.shape)

    def compute_backup(self, v: FloatArray, gamma: float) -> FloatArray:
        """Return Q(s,a) = Σ p(s'|s,a)·(r + γ·v(s'))."""
        q = self.compute_expected_next_value(v)  # Updated in place, as the array is large.
        if gamma != 1:
            q *= gamma
        q += self.reward
        return q

    def restrict_actions(self, allowed: BoolArray) -> "Dynamics":
        """Return a copy with reward -inf outside `allowed`. Terminal states keep reward 0."""
        is_excluded = ~allowed & allowed.any(axis=0)
        return self._replace(
            reward=np.where(is_excluded, -np.inf, self.reward), action_mask=allowed
        )

    def apply_policy(self, policy: Policy) -> MarkovRewardProcess:
        n_states = len(policy)
        state, action = np.nonzero(policy)
        probability = policy[state, action]
        row_offsets = np.searchsorted(state, np.arange(n_states + 1))
        rows = action * n_states + state
        # SciPy's graph routines require int32.
        indices = rows.astype(np.int32), row_offsets.astype(np.int32)
        selection = sparse.csr_array((probability, *indices), self.transitions.shape[::-1])
        termination_probability = selection @ self.termination_probability.ravel()
        termination_probability[np.diff(row_offsets) == 0] = 1
        return MarkovRewardProcess(
            selection @ self.transitions,
            selection @ self.reward.ravel(),
            selection @ self.reward_magnitude.ravel(),
            termination_probability,
        )


_dynamics_cache = LruCache[Dynamics]()


def get_dynamics(world: World) -> Dynamics:
    return _dynamics_cache.get_or_compute(world, None, lambda: _build_dynamics(world))


def _build_dynamics(world: World) -> Dynamics:
    model, (n_states, n_actions) = world.require_model(), world.shape
    state, action = np.divmod(model.get_outcome_cells(), n_actions)
    row, size = action * n_states + state, n_states * n_actions
    probability = model.probability / np.bincount(row, model.probability, size)[row]

    def compute_expectation(values: np.ndarray) -> np.ndarray:
        return np.bincount(row, probability * values, size).reshape(n_actions, n_states)

    is_continuing = ~model.terminated & (probability > 0)
    indices = row[is_continuing].astype(np.int32), model.next_state[is_continuing].astype(np.int32)
    reward, magnitude = compute_expectation(model.reward), compute_expectation(abs(model.reward))
    # Rewards that cancel up to rounding error are exactly 0.
    reward[abs(reward) < RELATIVE_ROUNDING_ERROR * magnitude] = 0
    transitions = sparse.csr_array((probability[is_continuing], indices), (size, n_states))
    transitions.sum_duplicates()  # The constructor omits this in SciPy 1.13.0.
    return Dynamics(
        transitions,
        convert_to_fastest_format(transitions),
        reward,
        np.where(reward == 0, 0.0, magnitude),
        compute_expectation(model.terminated),
        compute_expectation(model.terminated & (model.event == GOAL)),
        np.ascontiguousarray(world.action_mask.T),
    )
