"""TD(0) prediction. Sutton & Barto, section 6.1."""

from agent.learning.learner import Learner
from agent.learning.prediction import get_v, update_v
from agent.learning.types import Agent, Transition, Update


def apply_td0(agent: Agent, step: Transition) -> Update:
    """Move V(state) toward reward + γ·V(next state)."""
    next_value = 0.0 if step.terminated else get_v(agent, step.next_state)
    target = step.reward + agent.hyperparameters.gamma * next_value
    return update_v(agent, step.state, target, next_value)


class Td0(Learner):
    predicts_v = True
