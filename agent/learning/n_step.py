"""What the n-step learners share: which of the episode's steps are due for an update."""

from typing import NamedTuple

import numpy as np

from agent.learning.episode_buffer import EpisodeLearner, create_step_arrays
from agent.learning.learner import Annotation, Backup, NamedArrays
from agent.learning.types import Agent, Step, Transition
from envs.model import FloatArray, IntArray
from envs.world import World

_MAX_LISTED_REWARDS = 6


class NStepBuffer(NamedTuple):
    """The current episode's trajectory, with one entry per step."""

    states: IntArray
    actions: IntArray
    rewards: FloatArray
    returns: FloatArray
    updated_range: IntArray  # The (first, end) indices of the steps that the last step updated.


def take_due_steps(agent: Agent, step: Transition) -> tuple[int, int]:
    """Return the (first, end) indices of the steps whose returns are complete after `step`."""
    updated_range, length = agent.memory.updated_range, agent.counters.recent_count
    first = updated_range[1] if length > 1 else 0
    end = max(first, length - agent.hyperparameters.n_steps + 1)
    if step.terminated or step.truncated:
        end = length
    updated_range[0], updated_range[1] = first, end
    return first, end


class NStepLearner(EpisodeLearner):
    specific_settings = ("n_steps",)

    def create_memory(self, agent: Agent, world: World) -> NStepBuffer:
        return NStepBuffer(*create_step_arrays(agent, world), np.zeros(2, np.int64))

    def get_state_arrays(self, agent: Agent) -> NamedArrays:
        memory, length = agent.memory, agent.counters.recent_count
        arrays = {name: getattr(memory, name)[:length] for name in ("states", "actions", "rewards")}
        return arrays | {"updated_range": memory.updated_range}

    def is_memory_valid(self, agent: Agent, world: World) -> bool:
        (first, end), length = agent.memory.updated_range, agent.counters.recent_count
        return super().is_memory_valid(agent, world) and (first <= end <= length or not length)

    def estimate_updates_per_step(self, planning_steps: int) -> int:
        return 2

    def get_backup(self, agent: Agent, step: Step) -> Backup:
        memory, length = agent.memory, agent.counters.recent_count
        first = int(memory.updated_range[0])
        rewards = tuple(memory.rewards[first:length].tolist())
        return Backup(int(memory.states[first]), int(memory.actions[first]), rewards)

    def get_annotations(self, agent: Agent, max_count: int) -> list[Annotation]:
        """Number the steps that the last update spans, or that wait for their first."""
        memory, length = agent.memory, agent.counters.recent_count
        first = int(memory.updated_range[0])
        return [
            Annotation(int(memory.states[t]), int(memory.actions[t]), str(t - first + 1))
            for t in reversed(range(first, min(length, first + max_count)))
        ]

    def describe_wait(self, agent: Agent, step: Step) -> str:
        n_steps, step_count = agent.hyperparameters.n_steps, agent.counters.recent_count
        return f"it waits for {n_steps:,} steps, and has {step_count:,}"

    def describe_step(self, agent: Agent, step: Step) -> tuple[str, str]:
        first, end = agent.memory.updated_range
        if end - first > 1:
            return "also", f"{end - first - 1:,} later steps learn too"
        rewards = [f"{reward:.3g}" for reward in self.get_backup(agent, step).rewards]
        if len(rewards) > _MAX_LISTED_REWARDS:
            rewards[_MAX_LISTED_REWARDS - 2 : -1] = ["…"]
        return "rewards", ", ".join(rewards)
