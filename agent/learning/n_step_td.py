"""n-step TD prediction. Sutton & Barto, section 7.1."""

from agent.learning.episode_buffer import append_step, compute_returns
from agent.learning.n_step import NStepLearner, take_due_steps
from agent.learning.prediction import get_v, update_v
from agent.learning.types import Agent, Transition, Update, make_pending_update


def apply_n_step_td(agent: Agent, step: Transition) -> Update:
    """Move the V of n steps ago toward the n rewards since, plus γⁿ·V(next state)."""
    append_step(agent, step)
    first, end = take_due_steps(agent, step)
    if first == end:
        return make_pending_update(agent, get_v(agent, step.state))
    next_value = 0.0 if step.terminated else get_v(agent, step.next_state)
    compute_returns(agent, first, next_value)
    episode = agent.memory
    update = update_v(agent, episode.states[first], episode.returns[first], next_value)
    for t in range(first + 1, end):  # At the end of an episode, shorter returns remain.
        update_v(agent, episode.states[t], episode.returns[t], next_value)
    return update


class NStepTd(NStepLearner):
    predicts_v = True
