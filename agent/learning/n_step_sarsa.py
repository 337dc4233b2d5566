"""n-step SARSA. Sutton & Barto, section 7.2."""

from agent.learning.episode_buffer import append_step, compute_returns
from agent.learning.n_step import take_due_steps
from agent.learning.one_step import choose_next_action, update_q
from agent.learning.types import NO_ACTION, Agent, Transition, Update, make_pending_update


def apply_n_step_sarsa(agent: Agent, step: Transition) -> Update:
    """Move the Q of n steps ago toward the n rewards since, plus γⁿ·Q(next state, next action)."""
    next_action, next_value = NO_ACTION, 0.0
    if not step.terminated:
        next_action = choose_next_action(agent, step.next_state)
        next_value = agent.q[step.next_state, next_action]
    append_step(agent, step)
    first, end = take_due_steps(agent, step)
    reported_update = make_pending_update(agent, agent.q[step.state, step.action])
    if first < end:
        compute_returns(agent, first, next_value)
    episode = agent.memory
    for t in range(first, end):  # At the end of an episode, shorter returns are due as well.
        cell = episode.states[t], episode.actions[t]
        update = update_q(agent, agent.q, cell, episode.returns[t], next_value, next_action, 0)
        if t == first:
            reported_update = update
    return reported_update
