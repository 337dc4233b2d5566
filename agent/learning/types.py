"""Record types for the agent's state and for the data of one step."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from envs.model import FloatArray, IntArray

QTable = FloatArray  # Indexed by (state, action).

MASKED = -np.inf  # The Q-value of an unavailable action, which is never the maximum.
NO_ACTION = -1
GREEDY, TIED, EXPLORED, SOFTMAX, HUMAN, FIXED_POLICY = range(6)  # Values of `Step.choice_type`.


class Hyperparameters(NamedTuple):
    gamma: float
    alpha: float
    alpha_end: float
    epsilon: float
    epsilon_end: float
    decay_episodes: float  # The number of episodes over which α and ε decay.
    temperature: float  # The softmax temperature, or 0 for ε-greedy.
    trace_decay: float  # λ.
    planning_steps: int
    n_steps: int
    max_episode_steps: int
    uses_sample_average: bool  # Whether the step size is 1/n instead of α.
    has_fixed_policy: bool  # Whether actions come from `Agent.cumulative_policy`.
    has_gaussian_rewards: bool


@dataclass(slots=True)
class Counters:
    """The scalar state that changes during training."""

    step: int = 0  # Completed steps.
    episode: int = 0  # Completed episodes.
    state: int = 0  # The current state.
    episode_step: int = 0  # Completed steps in the current episode.
    episode_return: float = 0.0  # The undiscounted sum of rewards in the current episode.
    alpha: float = 0.0  # The current values of the α and ε schedules.
    epsilon: float = 0.0
    next_action: int = NO_ACTION  # SARSA selects its next action during the previous update.
    next_choice_type: int = GREEDY
    recent_count: int = 0  # The number of recent state-action pairs in the learner's memory.


class Agent(NamedTuple):
    q: QTable
    visits: IntArray  # The update count of each state-action pair.
    memory: Any  # Learner-specific arrays: see `Learner.create_memory`.
    hyperparameters: Hyperparameters
    counters: Counters
    agent_rng: Generator  # Independent of the environment's generator.
    cached_argmax: IntArray  # An optimization: see `choose_greedy_action`.
    # These two are empty unless their flag in `hyperparameters` is set.
    update_counts: IntArray  # Indexed by (table, state, action).
    cumulative_policy: FloatArray  # Each state's cumulative action probabilities.


class Transition(NamedTuple):
    """One step of experience: the input of an update rule."""

    state: int
    action: int
    reward: float
    next_state: int
    terminated: bool  # A terminal state was reached, such as a goal or a hole.
    truncated: bool  # The step limit was reached.
    overridden: bool  # A manual action replaced the agent's selected action.


class Update(NamedTuple):
    """The operands and result of one update, for display. Operands that were not used are NaN."""

    q_before: float
    next_value: float  # The bootstrap value, before discounting.
    target: float
    q_after: float
    next_action: int  # The action of `next_value`, or NO_ACTION.
    table_index: int  # The updated table, for a learner that has several.
    alpha: float


def make_pending_update(agent: Agent, value: float) -> Update:
    """Return the report of a step that leaves `value` unchanged."""
    return Update(value, np.nan, np.nan, value, NO_ACTION, 0, agent.counters.alpha)


class Step(NamedTuple):
    """The complete record of one step. `step` and `episode` are numbered from 1.

    For an n-step learner, the `q_` fields and `target` describe an earlier step's cell.
    """

    step: int
    episode: int
    state: int
    action: int
    reward: float
    next_state: int
    terminated: bool
    truncated: bool
    q_before: float
    target: float
    q_after: float
    next_value: float
    next_action: int
    table_index: int
    choice_type: int  # GREEDY, TIED, EXPLORED, SOFTMAX, HUMAN or FIXED_POLICY.
    event: int  # For `event` and `slip`, see `envs.model.Outcome`.
    slip: int
    learned: bool
    alpha: float
    gamma: float
    episode_step: int
    episode_return: float

    @property
    def ended(self) -> bool:
        return self.terminated or self.truncated
