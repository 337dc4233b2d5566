"""Dyna-Q. Sutton & Barto, section 8.2.

The agent learns a model by counting the outcomes of each state-action pair. After each real step it
plans: it samples transitions from the model and applies the Q-learning update to them.
"""

from typing import NamedTuple

import numpy as np

from agent.learning.learner import Annotation, Learner, NamedArrays, get_recent_rows
from agent.learning.one_step import apply_q_learning
from agent.learning.types import Agent, Step, Transition, Update
from envs.model import BoolArray, FloatArray, IntArray
from envs.world import World

_MAX_SLOTS_PER_PAIR = 16  # The number of distinct outcomes stored per state-action pair.
_MAX_TOTAL_SLOTS = 5_000_000  # A large table gets fewer slots per pair, to bound the total.


class DynaModel(NamedTuple):
    visited_count: IntArray  # Length 1: the number of rows of `visited_pairs` in use.
    visited_pairs: IntArray  # One (state, action) row for each visited pair.
    # Indexed by (state, action, slot), with one slot per distinct outcome.
    counts: IntArray
    next_states: IntArray
    rewards: FloatArray
    terminated: BoolArray
    # The latest planning updates, for display.
    planned_states: IntArray
    planned_actions: IntArray
    planned_changes: FloatArray


def apply_dyna_q(agent: Agent, step: Transition) -> Update:
    update = apply_q_learning(agent, step)
    model = agent.memory
    update_model(model, step, agent.hyperparameters.has_gaussian_rewards)
    for i in range(agent.hyperparameters.planning_steps):
        simulated = sample_model(agent)
        planned = apply_q_learning(agent, simulated)
        model.planned_states[i], model.planned_actions[i] = simulated.state, simulated.action
        model.planned_changes[i] = planned.q_after - planned.q_before
    agent.counters.recent_count = agent.hyperparameters.planning_steps
    return update


def update_model(model: DynaModel, step: Transition, averages_rewards: bool) -> None:
    """Count the outcome of `step`. With `averages_rewards`, a slot holds its mean reward.

    The book's model stores only the latest outcome, which is wrong in a stochastic environment.
    """
    state, action = step.state, step.action
    if model.counts[state, action, 0] == 0:
        (
            model.visited_pairs[model.visited_count[0], 0],
            model.visited_pairs[model.visited_count[0], 1],
        ) = state, action
        model.visited_count[0] += 1
    outcome, least_frequent = (step.next_state, step.reward, step.terminated), 0
    for k in range(model.counts.shape[2]):
        slot = state, action, k
        reward = step.reward if averages_rewards else model.rewards[slot]
        stored_outcome = model.next_states[slot], reward, model.terminated[slot]
        if model.counts[slot] > 0 and stored_outcome == outcome:
            model.counts[slot] += 1
            if averages_rewards:
                model.rewards[slot] += (step.reward - model.rewards[slot]) / model.counts[slot]
            return
        if model.counts[slot] < model.counts[state, action, least_frequent]:
            least_frequent = k
    # A new outcome takes an empty slot, or else evicts the least frequent outcome.
    slot = state, action, least_frequent
    model.next_states[slot], model.rewards[slot], model.terminated[slot] = outcome
    model.counts[slot] = 1


def sample_model(agent: Agent) -> Transition:
    """Sample a visited pair uniformly, then one of its outcomes in proportion to its count."""
    model = agent.memory
    row = int(agent.agent_rng.random() * model.visited_count[0])
    state, action = model.visited_pairs[row, 0], model.visited_pairs[row, 1]
    total = 0
    for k in range(model.counts.shape[2]):
        total += model.counts[state, action, k]
    # Select a random visit, and find the slot whose cumulative count contains it.
    remaining, chosen = int(agent.agent_rng.random() * total), 0
    for k in range(model.counts.shape[2] - 1):
        remaining -= model.counts[state, action, k]
        chosen += remaining >= 0
    slot = state, action, chosen
    reward, next_state = model.rewards[slot], model.next_states[slot]
    return Transition(state, action, reward, next_state, model.terminated[slot], False, False)


class DynaQ(Learner):
    specific_settings = ("planning",)

    def create_memory(self, agent: Agent, world: World) -> DynaModel:
        max_outcome_count = (
            np.diff(world.model.offsets).max() if world.model else _MAX_SLOTS_PER_PAIR
        )
        slot_count = min(
            max_outcome_count, _MAX_SLOTS_PER_PAIR, max(3, _MAX_TOTAL_SLOTS // agent.q.size)
        )
        slots_shape, planning_steps = (
            (*world.shape, slot_count),
            agent.hyperparameters.planning_steps,
        )
        return DynaModel(
            visited_count=np.zeros(1, np.int64),
            visited_pairs=np.zeros((agent.q.size, 2), np.int32),
            counts=np.zeros(slots_shape, np.int64),
            next_states=np.zeros(slots_shape, np.int32),
            rewards=np.zeros(slots_shape),
            terminated=np.zeros(slots_shape, np.bool_),
            planned_states=np.zeros(planning_steps, np.int32),
            planned_actions=np.zeros(planning_steps, np.int32),
            planned_changes=np.zeros(planning_steps),
        )

    def get_state_arrays(self, agent: Agent) -> NamedArrays:
        arrays: NamedArrays = agent.memory._asdict()
        arrays["visited_pairs"] = arrays["visited_pairs"][: agent.memory.visited_count[0]]
        for name in ("planned_states", "planned_actions", "planned_changes"):
            arrays[name] = arrays[name][: agent.counters.recent_count]
        return arrays

    def get_retained_arrays(self, agent: Agent, world_changed: bool) -> NamedArrays:
        agent.counters.recent_count = 0  # `planning_steps` may have decreased.
        return {} if world_changed else self.get_state_arrays(agent)

    def is_memory_valid(self, agent: Agent, world: World) -> bool:
        model, arrays = agent.memory, self.get_state_arrays(agent)
        is_visited = np.zeros(world.shape, np.bool_)
        is_visited[tuple(arrays["visited_pairs"].T)] = True
        return bool(
            np.array_equal(is_visited, model.counts[:, :, 0] > 0)
            and is_visited.sum() == model.visited_count[0]
            and model.next_states.max() < world.n_states
            and agent.counters.recent_count <= len(model.planned_states)
            and world.action_mask[arrays["planned_states"], arrays["planned_actions"]].all()
        )

    def estimate_updates_per_step(self, planning_steps: int) -> int:
        return 1 + planning_steps

    def get_annotations(self, agent: Agent, max_count: int) -> list[Annotation]:
        planned = get_recent_rows(
            agent, max_count, agent.memory.planned_states, agent.memory.planned_actions
        )
        return [Annotation(state, action, "plan") for state, action in planned]

    def describe_step(self, agent: Agent, step: Step) -> tuple[str, str]:
        changes = self.get_state_arrays(agent)["planned_changes"]
        return "plan", f"{len(changes)} recalled, {np.count_nonzero(changes)} changed Q"
