"""Action selection from a row of the Q-table. Each strategy returns (action, choice type)."""

import math

from numpy.random import Generator

from agent.learning.types import (
    EXPLORED,
    FIXED_POLICY,
    GREEDY,
    MASKED,
    SOFTMAX,
    TIED,
    Agent,
    QTable,
)


def choose_epsilon_greedy_action(agent: Agent, state: int) -> tuple[int, int]:
    """Select a uniformly random action with probability ε, else a greedy one. Section 2.2."""
    if agent.agent_rng.random() < agent.counters.epsilon:
        return choose_random_action(agent, state), EXPLORED
    return choose_greedy_action(agent, state)


def choose_softmax_action(agent: Agent, state: int) -> tuple[int, int]:
    """Select an action with probability proportional to exp(Q / temperature). Section 2.8."""
    q, temperature = agent.q, agent.hyperparameters.temperature
    max_q = get_max_q(q, state)  # Subtracted from every value, so that exp cannot overflow.
    total = 0.0
    for action in range(q.shape[1]):
        total += math.exp((q[state, action] - max_q) / temperature)

    # Inverse transform sampling: find the first cumulative weight above a uniform sample.
    sample, cumulative, chosen = agent.agent_rng.random() * total, 0.0, q.shape[1] - 1
    for action in range(q.shape[1] - 1):
        cumulative += math.exp((q[state, action] - max_q) / temperature)
        if cumulative > sample:
            chosen = action
            break
    return chosen, SOFTMAX if q[state, chosen] == max_q else EXPLORED


def choose_fixed_policy_action(agent: Agent, state: int) -> tuple[int, int]:
    """Sample an action from the policy whose value a prediction learner estimates."""
    sample, chosen = agent.agent_rng.random(), 0
    for action in range(agent.q.shape[1] - 1):
        chosen += agent.cumulative_policy[state, action] <= sample
    return chosen, FIXED_POLICY


def choose_action(agent: Agent, state: int) -> tuple[int, int]:
    if agent.hyperparameters.has_fixed_policy:
        return choose_fixed_policy_action(agent, state)
    if agent.hyperparameters.temperature > 0:
        return choose_softmax_action(agent, state)
    return choose_epsilon_greedy_action(agent, state)


def compute_expected_q(agent: Agent, state: int) -> float:
    """Return Σ π(a | `state`)·Q(`state`, a), where π is the policy of `choose_action`."""
    q, temperature = agent.q, agent.hyperparameters.temperature
    max_q = get_max_q(q, state)
    total = total_weight = 0.0
    for action in range(q.shape[1]):
        if q[state, action] != MASKED:
            weight = math.exp((q[state, action] - max_q) / temperature) if temperature > 0 else 1.0
            total += weight * q[state, action]
            total_weight += weight
    mean = total / total_weight
    if temperature > 0:
        return mean
    return max_q + agent.counters.epsilon * (mean - max_q)  # Equals (1 - ε)·max + ε·mean.


# The functions below are np.max and np.argmax with random tie-breaking, optimized for Numba.

_MIN_UNMASKED_Q = -1e308


def get_max_q(q: QTable, state: int) -> float:
    max_q = q[state, 0]
    for action in range(1, q.shape[1]):
        max_q = max(max_q, q[state, action])
    return max_q


def choose_random_action(agent: Agent, state: int) -> int:
    action, _ = sample_action_at_least(_MIN_UNMASKED_Q, agent.q, state, agent.agent_rng)
    return action


def choose_greedy_action(agent: Agent, state: int) -> tuple[int, int]:
    # The argmax rarely changes. Checking the cached one first makes training 1.5 times as fast.
    q, cached_action = agent.q, int(agent.cached_argmax[state])
    if count_actions_at_least(q[state, cached_action], q, state) == 1:
        return cached_action, GREEDY
    action, is_tied = sample_action_at_least(get_max_q(q, state), q, state, agent.agent_rng)
    agent.cached_argmax[state] = action
    return action, TIED if is_tied else GREEDY


def count_actions_at_least(threshold: float, q: QTable, state: int) -> int:
    """Return the number of actions with Q(`state`, action) >= `threshold`."""
    count = 0
    for action in range(q.shape[1]):
        count += 1 if q[state, action] >= threshold else 0
    return count


def sample_action_at_least(
    threshold: float, q: QTable, state: int, rng: Generator
) -> tuple[int, bool]:
    """Sample uniformly among actions with Q >= `threshold`. Return (action, whether tied)."""
    count = count_actions_at_least(threshold, q, state)
    remaining = int(rng.random() * count) if count > 1 else 0
    # Find the selected candidate without a `break`, which would cause branch mispredictions.
    chosen = 0
    for action in range(q.shape[1] - 1):
        remaining -= 1 if q[state, action] >= threshold else 0
        chosen += remaining >= 0
    return chosen, count > 1
