"""Construction of an `Agent`, and access to the arrays that a checkpoint copies."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.random import Generator

from agent.learning.learner import NamedArrays
from agent.learning.types import Agent, Counters, Hyperparameters, QTable
from agent.settings import SAMPLE_AVERAGE, Settings
from agent.solver.policies import make_q_table
from agent.solver.policy_resolution import resolve_policy
from envs.model import FloatArray, IntArray
from envs.world import World


def create_rngs(seed: int | None) -> tuple[Generator, Generator]:
    """Return the environment's generator, seeded as Gymnasium does, and the agent's generator."""
    agent_bit_generator = np.random.SFC64(np.random.SeedSequence(seed, spawn_key=(1,)))
    return np.random.default_rng(seed), Generator(agent_bit_generator)


@lru_cache(1024)  # Seeding is slow, and every variant of a comparison uses the same seeds.
def get_rng_states(seed: int | None) -> tuple[Any, ...]:
    return tuple(rng.bit_generator.state for rng in create_rngs(seed))


def create_agent(
    world: World,
    settings: Settings,
    q: QTable,
    visits: IntArray,
    counters: Counters,
    rng: Generator,
) -> Agent:
    """Return an agent that shares `q`, `visits` and `counters`, with an empty learner memory."""
    learner, uses_sample_average = settings.learner, settings.alpha == SAMPLE_AVERAGE
    counts = visits
    cumulative_policy: FloatArray = np.zeros((0, 0))
    if learner.predicts_v:
        q[:] = make_q_table(world, q.max(axis=1, keepdims=True))
        counts = np.broadcast_to(visits.sum(axis=1, keepdims=True), visits.shape)
        cumulative_policy = _accumulate_policy(world, settings.evaluated_policy, settings.gamma)
    table_count = len(learner.table_names) if uses_sample_average else 0
    agent = Agent(
        q=q,
        visits=visits,
        memory=(),
        hyperparameters=Hyperparameters(
            gamma=settings.gamma,
            alpha=settings.initial_alpha,
            alpha_end=settings.final_alpha,
            epsilon=settings.epsilon,
            epsilon_end=settings.final_epsilon,
            decay_episodes=settings.decay * settings.episodes,
            temperature=settings.softmax_temperature,
            trace_decay=settings.trace_decay,
            planning_steps=settings.planning,
            n_steps=settings.n_steps,
            max_episode_steps=world.limit,
            uses_sample_average=uses_sample_average,
            has_fixed_policy=learner.predicts_v,
            has_gaussian_rewards=bool(world.model and world.model.has_gaussian_rewards),
        ),
        counters=counters,
        agent_rng=rng,
        cached_argmax=np.zeros(world.n_states, np.uint32),
        # After a change to 1/n during a run, earlier visits count as samples.
        update_counts=np.repeat(counts[None], table_count, axis=0),
        cumulative_policy=cumulative_policy,
    )
    return agent._replace(memory=learner.create_memory(agent, world))


@lru_cache(4)
def _accumulate_policy(world: World, policy: Any, gamma: float) -> FloatArray:
    """Return each row's cumulative probabilities, which end at exactly 1."""
    totals = resolve_policy(world, policy, gamma).cumsum(axis=1)
    return totals / np.where(world.terminal_mask[:, None], 1, totals[:, -1:])


def get_agent_arrays(agent: Agent, settings: Settings) -> NamedArrays:
    """Return views of the Q-table, the counts and the learner's memory, keyed by name."""
    arrays = {"q": agent.q, "visits": agent.visits, "update_counts": agent.update_counts}
    return arrays | settings.learner.get_state_arrays(agent)


def restore_agent_arrays(agent: Agent, arrays: NamedArrays) -> None:
    """Copy each of `arrays` into the start of the agent's array with the same name."""
    for name, array in arrays.items():
        destination = getattr(agent if name in Agent._fields else agent.memory, name)
        destination[: len(array)] = array
