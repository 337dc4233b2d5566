"""What the learners of V share. They follow a fixed policy π, and estimate its value Vπ.

V(s) is stored in every available cell of row s of `agent.q`. Checkpoints, breakpoints and boards
then treat V and Q alike.
"""

from agent.learning.exploration import get_max_q
from agent.learning.step_size import advance_step_size
from agent.learning.types import MASKED, NO_ACTION, Agent, Update


def get_v(agent: Agent, state: int) -> float:
    return get_max_q(agent.q, state)


def update_v(agent: Agent, state: int, target: float, next_value: float) -> Update:
    """Apply V(`state`) += α·(`target` - V(`state`)). `next_value` is only reported."""
    old_v, alpha = get_v(agent, state), advance_step_size(agent, state, 0, 0)
    new_v = old_v + alpha * (target - old_v)
    for action in range(agent.q.shape[1]):
        if agent.q[state, action] != MASKED:
            agent.q[state, action] = new_v
    return Update(old_v, next_value, target, new_v, NO_ACTION, 0, alpha)
