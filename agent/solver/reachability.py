"""Reachable states and most likely paths under a policy."""

import numpy as np
from scipy.sparse import csgraph

from agent.solver.dynamics import get_dynamics
from agent.solver.markov_chains import compute_distances_to_targets
from agent.solver.policies import Policy
from envs.model import GOAL, BoolArray
from envs.world import World


def find_reachable_states(world: World, policy: Policy) -> BoolArray:
    """Return a mask of the non-terminal states that `policy` reaches from a start state."""
    starts = world.require_model().get_start_distribution() > 0
    return np.isfinite(
        compute_distances_to_targets(get_dynamics(world).apply_policy(policy).transitions.T, starts)
    )


def find_most_likely_path(world: World, policy: Policy, start: int) -> list[int]:
    """Return the most likely state sequence from `start` to a goal under `policy`.

    If no goal is reachable, follow the most likely outcomes until a state repeats.
    """
    model, dynamics = world.require_model(), get_dynamics(world)
    costs = dynamics.apply_policy(policy).transitions
    costs.data = 1e-9 - np.log(np.minimum(costs.data, 1))
    cost, predecessors = csgraph.dijkstra(costs, indices=start, return_predecessors=True)
    with np.errstate(divide="ignore"):
        cost = cost - np.log((policy * dynamics.goal_probability.T).sum(axis=1))

    def find_most_likely_outcome(state: int, to_goal: bool) -> int | None:
        probabilities = {
            outcome_index: policy[state, action] * model.probability[outcome_index]
            for action in np.flatnonzero(policy[state]).tolist()
            for outcome_index in model.get_outcome_indices(state, action)
            if not to_goal or model.event[outcome_index] == GOAL
        }
        return max(
            probabilities, key=lambda outcome_index: probabilities[outcome_index], default=None
        )

    if np.isfinite(cost.min()):
        path = [int(cost.argmin())]
        goal = int(model.next_state[find_most_likely_outcome(path[0], to_goal=True)])
        while path[-1] != start:
            path.append(int(predecessors[path[-1]]))
        return [*reversed(path), goal]
    path, visited = [start], set()
    while (
        path[-1] not in visited
        and (outcome_index := find_most_likely_outcome(path[-1], to_goal=False)) is not None
    ):
        visited.add(path[-1])
        path.append(int(model.next_state[outcome_index]))
    return path
