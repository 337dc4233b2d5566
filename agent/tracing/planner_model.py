"""An environment's transition table, as the weights that a planner's backups should have."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple, Protocol

import numpy as np

from agent.serialization.recordings import Recording
from agent.solver.policies import make_random_policy
from agent.solver.values import compute_policy_values
from agent.tracing.graph import LinearForm
from agent.tracing.recorded_world import build_recorded_world
from agent.tracing.transitions import Atoms
from envs import InputError, World
from envs.model import FloatArray

_TOLERANCE = 1e-6


class _Branch(Protocol):
    @property
    def form(self) -> LinearForm: ...
    @property
    def weights(self) -> dict[Atoms, float]: ...
    @property
    def values(self) -> dict[Atoms, float]: ...


class BranchMatch(NamedTuple):
    """The action, or mixture of actions, that a branch is closest to."""

    state: int
    policy: FloatArray
    weights: dict[int, float]  # The expected weight of each next state.
    reward: float  # The expected reward.
    has_wrong_weights: bool
    has_wrong_reward: bool
    terminal_state: int | None  # A state after termination whose nonzero value it counts.

    @property
    def error(self) -> float:
        return self.has_wrong_weights + 0.1 * self.has_wrong_reward


class PlannerModel:
    def __init__(self, world: World, outcomes: Sequence[Sequence[Any]]) -> None:
        """`outcomes` are rows of (state, action, probability, next state, reward, terminated)."""
        self.world = world
        self.outcomes: dict[int, list[Sequence[Any]]] = defaultdict(list)
        for state, *outcome in outcomes:
            self.outcomes[state].append(outcome)

    def get_state(self, key: Atoms) -> int | None:
        """Return the state that `key` names, by its index or by its row and column."""
        grid = self.world.grid
        if not all(isinstance(part, int) and part >= 0 for part in key):
            return None
        if len(key) == 2 and grid and key[0] < grid.row_count and key[1] < grid.column_count:
            return grid.encode_state(*key)
        return key[0] if len(key) == 1 and key[0] < self.world.n_states else None

    def list_predecessors(self, branches: Sequence[_Branch]) -> list[int]:
        """Return the states whose next states are most like those that `branches` read."""
        states = {self.get_state(key) for branch in branches for key in branch.weights}
        distances = {
            state: len(states - successors) + len({x for x, ends in pairs if not ends} - states)
            for state, rows in self.outcomes.items()
            for pairs in [{(row[2], row[4]) for row in rows}]
            for successors in [{x for x, _ in pairs}]
        }
        nearest = min(distances.values())
        return [state for state, distance in distances.items() if distance == nearest][:20]

    def match_branch(
        self, state: int, action: int | None, branch: _Branch, gamma: float, allows_mixture: bool
    ) -> BranchMatch:
        outcomes, action_count = self.outcomes[state], len(self.world.actions)
        actual = {self.get_state(key): weight for key, weight in branch.weights.items()}
        values = {self.get_state(key): value for key, value in branch.values.items()}
        # A terminal state's value may be read or left out, as long as it is 0.
        terminal = {row[2] for row in outcomes if row[4]} - {
            row[2] for row in outcomes if not row[4]
        }
        states = [
            x for x in dict.fromkeys([*(row[2] for row in outcomes), *actual]) if x not in terminal
        ]
        matrix, rewards = np.zeros((len(states), action_count)), np.zeros(action_count)
        for outcome_action, probability, next_state, reward, _ in outcomes:
            rewards[outcome_action] += probability * reward
            if next_state not in terminal:
                matrix[states.index(next_state), outcome_action] += gamma * probability
        weights = np.array([actual.get(next_state, 0.0) for next_state in states])
        legal = sorted({row[0] for row in outcomes})
        policies = list(
            np.eye(action_count)[
                [action] if action is not None and action in legal else legal or [0]
            ]
        )
        if allows_mixture and action is None and legal:
            from scipy.optimize import nnls  # Imported here, as it is slow.

            policies.append(np.isin(np.arange(action_count), legal) / len(legal))
            system = np.vstack([matrix, rewards, np.ones(action_count)])[:, legal]
            for rows in (slice(None), np.arange(len(system)) != len(states)):
                policies.append(np.zeros(action_count))
                policies[-1][legal] = nnls(
                    system[rows], np.r_[weights, branch.form.constant, 1][rows]
                )[0]

        def compute_errors(policy: FloatArray) -> tuple[float, ...]:
            weight_error = abs(matrix @ policy - weights).sum() + abs(policy.sum() - 1)
            reward_error = abs(rewards @ policy - branch.form.constant) / (1 + abs(rewards).max())
            return tuple(x * (x > _TOLERANCE) for x in (weight_error, reward_error))

        policy = min(policies, key=compute_errors)
        weight_error, reward_error = compute_errors(policy)
        reward, expected = self.get_backup(state, policy, gamma)
        counted = next((x for x in terminal if values.get(x) and actual.get(x)), None)
        return BranchMatch(
            state, policy, expected, reward, weight_error > 0, reward_error > 0, counted
        )

    def get_backup(
        self, state: int, policy: FloatArray, gamma: float
    ) -> tuple[float, dict[int, float]]:
        """Return the expected reward, and the weight of each next state that is not terminal."""
        reward, weights = 0.0, defaultdict[int, float](float)
        for action, probability, next_state, outcome_reward, terminated in self.outcomes[state]:
            reward += policy[action] * probability * outcome_reward
            if policy[action] * probability and not terminated:
                weights[next_state] += gamma * policy[action] * probability
        return reward, dict(weights)

    def evaluate_policy(self, policies: dict[Any, FloatArray], gamma: float) -> FloatArray | None:
        """Return Vπ, or None unless `policies` has every state in which the agent acts."""
        if not set(np.flatnonzero(self.world.reachable_mask).tolist()) <= set(policies):
            return None
        policy = make_random_policy(self.world).copy()
        for state in set(policies) - set(np.flatnonzero(self.world.terminal_mask).tolist()):
            policy[state] = policies[state] / policies[state].sum()
        return compute_policy_values(self.world, policy, gamma).v


def list_models(recording: Recording, requested_world: World | None) -> list[PlannerModel]:
    """Return the model of `requested_world`, or else each one whose `P` the program read."""
    if requested_world:
        model = requested_world.require_model()
        state, action = np.divmod(model.get_outcome_cells(), model.n_actions)
        columns = state, action, model.probability, model.next_state, model.reward, model.terminated
        return [
            PlannerModel(requested_world, list(zip(*(x.tolist() for x in columns), strict=True)))
        ]
    models = []
    for environment in recording.environments:
        with suppress(InputError):
            if environment.get("is_model_read") and "outcomes" in environment:
                world = build_recorded_world(environment, environment.get("limit"))
                assert world
                models.append(PlannerModel(world, environment["outcomes"]))
    return models
