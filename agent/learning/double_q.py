"""Double Q-learning. Sutton & Barto, section 6.7.

The maximum of noisy estimates is biased upward (maximization bias). With two tables, one selects
the greedy action and the other evaluates it, which removes that bias.
"""

from typing import NamedTuple

import numpy as np

from agent.learning.exploration import get_max_q, sample_action_at_least
from agent.learning.learner import Learner
from agent.learning.one_step import td_update
from agent.learning.types import NO_ACTION, Agent, QTable, Step, Transition, Update
from envs.model import FloatArray
from envs.world import World


class DoubleTables(NamedTuple):
    double_tables: FloatArray  # Tables A and B. Actions are selected from their mean, `agent.q`.


def apply_double_q(agent: Agent, step: Transition) -> Update:
    """Update a random table, bootstrapping from the other table at this table's argmax."""
    table_index = int(agent.agent_rng.random() < 0.5)
    updated_table, other_table = (
        agent.memory.double_tables[table_index],
        agent.memory.double_tables[1 - table_index],
    )
    next_action, next_value = NO_ACTION, 0.0
    if not step.terminated:
        max_q = get_max_q(updated_table, step.next_state)
        next_action, _ = sample_action_at_least(
            max_q, updated_table, step.next_state, agent.agent_rng
        )
        next_value = other_table[step.next_state, next_action]
    update = td_update(agent, updated_table, step, next_value, next_action, table_index)
    agent.q[step.state, step.action] = (update.q_after + other_table[step.state, step.action]) / 2
    return update


class DoubleQ(Learner):
    table_names = ("A", "B")

    def create_memory(self, agent: Agent, world: World) -> DoubleTables:
        return DoubleTables(np.array([agent.q, agent.q]))

    def get_tables(self, agent: Agent) -> list[QTable]:
        return list(agent.memory.double_tables)

    def describe_step(self, agent: Agent, step: Step) -> tuple[str, str]:
        return "tables", f"a coin picked {self.table_names[step.table_index]}; Q is the mean"
