"""First-visit, constant-α Monte Carlo control. Sutton & Barto, section 5.4 and equation 6.1.

It does not bootstrap. At the end of an episode it updates each state-action pair toward its return
G, the discounted sum of the rewards that followed.
"""

from typing import NamedTuple

import numpy as np

from agent.learning.episode_buffer import (
    EpisodeLearner,
    append_step,
    compute_returns,
    create_step_arrays,
)
from agent.learning.exploration import compute_expected_q
from agent.learning.learner import Annotation, NamedArrays, get_recent_rows
from agent.learning.one_step import update_q
from agent.learning.types import NO_ACTION, Agent, Step, Transition, Update, make_pending_update
from envs.model import BoolArray, FloatArray, IntArray
from envs.world import World


class EpisodeBuffer(NamedTuple):
    """The current episode's trajectory, with one entry per step."""

    states: IntArray
    actions: IntArray
    rewards: FloatArray
    returns: FloatArray  # Computed when the episode ends.
    first_visit_done: BoolArray  # Indexed by (state, action).


def apply_monte_carlo(agent: Agent, step: Transition) -> Update:
    """At the end of an episode, move each Q toward the return after its first visit."""
    append_step(agent, step)
    reported_update = make_pending_update(agent, agent.q[step.state, step.action])
    if step.terminated or step.truncated:
        # After truncation, bootstrap from the last state's value.
        next_value = 0.0 if step.terminated else compute_expected_q(agent, step.next_state)
        compute_returns(agent, 0, next_value)
        episode, length = agent.memory, agent.counters.recent_count
        for t in range(length):
            episode.first_visit_done[episode.states[t], episode.actions[t]] = False
        for t in range(length):
            cell = episode.states[t], episode.actions[t]
            if not episode.first_visit_done[cell]:
                episode.first_visit_done[cell] = True
                update = update_q(
                    agent, agent.q, cell, episode.returns[t], next_value, NO_ACTION, 0
                )
                if cell == (step.state, step.action):
                    reported_update = update
    return reported_update


class MonteCarlo(EpisodeLearner):
    updates_at_episode_end = True

    def create_memory(self, agent: Agent, world: World) -> EpisodeBuffer:
        return EpisodeBuffer(*create_step_arrays(agent, world), np.zeros(world.shape, np.bool_))

    def get_state_arrays(self, agent: Agent) -> NamedArrays:
        names = "states", "actions", "rewards" if agent.counters.episode_step else "returns"
        return {name: getattr(agent.memory, name)[: agent.counters.recent_count] for name in names}

    def describe_wait(self, agent: Agent, step: Step) -> str:
        noun = "step" if step.episode_step == 1 else "steps"
        return f"it waits for the episode's end, with {step.episode_step:,} {noun} noted"

    def get_annotations(self, agent: Agent, max_count: int) -> list[Annotation]:
        episode = agent.memory
        first_visits_last = reversed(
            get_recent_rows(agent, max_count, episode.states, episode.actions, episode.returns)
        )
        if agent.counters.episode_step:
            return [Annotation(state, action, "noted") for state, action, _ in first_visits_last]
        return [Annotation(state, action, "G", value) for state, action, value in first_visits_last]

    def describe_step(self, agent: Agent, step: Step) -> tuple[str, str] | None:
        count = agent.counters.recent_count
        text = f"each first visit of {count:,} steps learns its own G"
        return ("returns", text) if count > 1 else None
