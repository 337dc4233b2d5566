"""One-step temporal-difference (TD) rules. They differ only in the bootstrap value.

The bootstrap value is 0 only if `terminated`. A truncated episode still bootstraps.
"""

from agent.learning.exploration import choose_action, compute_expected_q, get_max_q
from agent.learning.step_size import advance_step_size
from agent.learning.types import NO_ACTION, Agent, QTable, Transition, Update


def apply_q_learning(agent: Agent, step: Transition) -> Update:
    """Q-learning: bootstrap from max Q(`next_state`, ·). Sutton & Barto, section 6.5."""
    next_value = 0.0 if step.terminated else get_max_q(agent.q, step.next_state)
    return td_update(agent, agent.q, step, next_value)


def apply_sarsa(agent: Agent, step: Transition) -> Update:
    """SARSA: select the next action now, and bootstrap from its Q. Sutton & Barto, section 6.4."""
    if step.terminated:
        return td_update(agent, agent.q, step, 0.0)
    next_action = choose_next_action(agent, step.next_state)
    return td_update(agent, agent.q, step, agent.q[step.next_state, next_action], next_action)


def choose_next_action(agent: Agent, next_state: int) -> int:
    """Select the action that the next step will take, and return it."""
    counters = agent.counters
    counters.next_action, counters.next_choice_type = choose_action(agent, next_state)
    return counters.next_action


def apply_expected_sarsa(agent: Agent, step: Transition) -> Update:
    """Expected SARSA: bootstrap from the policy's expected Q. Sutton & Barto, section 6.6."""
    next_value = 0.0 if step.terminated else compute_expected_q(agent, step.next_state)
    return td_update(agent, agent.q, step, next_value)


def td_update(
    agent: Agent,
    q: QTable,
    step: Transition,
    next_value: float,
    next_action: int = NO_ACTION,
    table_index: int = 0,
) -> Update:
    """Apply Q(state, action) += α·(reward + γ·`next_value` - Q(state, action))."""
    target = step.reward + agent.hyperparameters.gamma * next_value
    cell = step.state, step.action
    return update_q(agent, q, cell, target, next_value, next_action, table_index)


def update_q(
    agent: Agent,
    q: QTable,
    cell: tuple[int, int],
    target: float,
    next_value: float,
    next_action: int,
    table_index: int,
) -> Update:
    """Apply Q(`cell`) += α·(`target` - Q(`cell`)). The later arguments are for the report."""
    old_q, alpha = q[cell], advance_step_size(agent, cell[0], cell[1], table_index)
    new_q = old_q + alpha * (target - old_q)
    q[cell] = new_q
    return Update(old_q, next_value, target, new_q, next_action, table_index, alpha)
