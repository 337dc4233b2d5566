"""SARSA(λ) with replacing traces. Sutton & Barto, section 12.7.

Each step sets the eligibility trace of its state-action pair to 1, and the other traces decay by
γλ. The TD error updates every pair in proportion to its trace.
"""

from typing import NamedTuple

import numpy as np

from agent.learning.learner import Annotation, Learner, NamedArrays, get_recent_rows
from agent.learning.one_step import apply_sarsa
from agent.learning.step_size import get_step_size
from agent.learning.types import Agent, Step, Transition, Update
from envs.model import FloatArray, IntArray
from envs.world import World

# Smaller traces are dropped, so that a step's cost depends only on the active traces.
MIN_TRACE = 1e-6
_MIN_DISPLAYED_TRACE = 0.005


class Traces(NamedTuple):
    """The active eligibility traces, oldest first."""

    states: IntArray
    actions: IntArray
    traces: FloatArray


def apply_sarsa_lambda(agent: Agent, step: Transition) -> Update:
    update = apply_sarsa(agent, step)
    td_error = update.target - update.q_before

    # Cut the traces after a manual override, which is an off-policy action.
    trace_count = 0 if step.overridden else agent.counters.recent_count
    memory, hyperparameters = agent.memory, agent.hyperparameters
    agent.counters.recent_count = 0  # The list is compacted in place.
    for i in range(trace_count):
        state, action = memory.states[i], memory.actions[i]
        trace = memory.traces[i] * hyperparameters.gamma * hyperparameters.trace_decay
        if trace >= MIN_TRACE and (state, action) != (step.state, step.action):
            agent.q[state, action] += get_step_size(agent, state, action, 0) * td_error * trace
            add_trace(agent, state, action, trace)
    add_trace(agent, step.state, step.action, 1.0)
    return update


def add_trace(agent: Agent, state: int, action: int, trace: float) -> None:
    memory, i = agent.memory, agent.counters.recent_count
    memory.states[i], memory.actions[i], memory.traces[i] = state, action, trace
    agent.counters.recent_count = i + 1


class SarsaLambda(Learner):
    specific_settings = ("trace_decay",)

    def create_memory(self, agent: Agent, world: World) -> Traces:
        capacity = agent.q.size
        return Traces(
            np.zeros(capacity, np.int32), np.zeros(capacity, np.int32), np.zeros(capacity)
        )

    def get_state_arrays(self, agent: Agent) -> NamedArrays:
        count = agent.counters.recent_count
        return {name: array[:count] for name, array in agent.memory._asdict().items()}

    def is_memory_valid(self, agent: Agent, world: World) -> bool:
        states, actions, _ = self.get_state_arrays(agent).values()
        are_distinct = len(set(zip(states, actions, strict=True))) == agent.counters.recent_count
        return are_distinct and bool(world.action_mask[states, actions].all())

    def estimate_updates_per_step(self, planning_steps: int) -> int:
        return 10

    def get_annotations(self, agent: Agent, max_count: int) -> list[Annotation]:
        return [
            Annotation(state, action, "e" if trace >= _MIN_DISPLAYED_TRACE else "", trace)
            for state, action, trace in get_recent_rows(agent, max_count, *agent.memory)
        ]

    def describe_step(self, agent: Agent, step: Step) -> tuple[str, str] | None:
        earlier_count = agent.counters.recent_count - 1
        text = f"{earlier_count:,} earlier {'move' if earlier_count == 1 else 'moves'} shared it"
        return ("traces", text) if earlier_count > 0 else None
