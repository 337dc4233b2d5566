"""The trajectory of the current episode, which Monte Carlo and n-step learners keep."""

import numpy as np

from agent.learning.learner import Learner
from agent.learning.types import Agent, Transition
from envs.model import FloatArray, IntArray
from envs.world import World


def append_step(agent: Agent, step: Transition) -> None:
    episode, index = agent.memory, agent.counters.recent_count
    episode.states[index], episode.actions[index] = step.state, step.action
    episode.rewards[index] = step.reward
    agent.counters.recent_count += 1


def compute_returns(agent: Agent, first: int, next_value: float) -> None:
    """Store the return of each step from index `first`, with `next_value` after the last step."""
    episode, step_return = agent.memory, next_value
    for t in range(agent.counters.recent_count - 1, first - 1, -1):
        step_return = episode.rewards[t] + agent.hyperparameters.gamma * step_return
        episode.returns[t] = step_return


def create_step_arrays(
    agent: Agent, world: World
) -> tuple[IntArray, IntArray, FloatArray, FloatArray]:
    """Return arrays for one episode's states, actions, rewards and returns."""
    # The step limit may have been lowered mid-episode.
    length = max(world.limit, agent.counters.recent_count + 1)
    return (
        np.zeros(length, np.int32),
        np.zeros(length, np.int32),
        np.zeros(length),
        np.zeros(length),
    )


class EpisodeLearner(Learner):
    """A learner whose memory starts with the arrays of `create_step_arrays`."""

    is_one_step = False

    def is_memory_valid(self, agent: Agent, world: World) -> bool:
        episode, counters = self.get_state_arrays(agent), agent.counters
        is_length_valid = (
            counters.episode_step == 0 or counters.recent_count <= counters.episode_step
        )
        return is_length_valid and bool(
            world.action_mask[episode["states"], episode["actions"]].all()
        )
