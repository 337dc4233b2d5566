"""A world's transition model as flat arrays, and sampling from it."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike, NDArray

from envs.errors import InputError

FloatArray = NDArray[np.floating[Any]]
IntArray = NDArray[np.integer[Any]]
BoolArray = NDArray[np.bool_]

NO_EVENT, GOAL, HOLE = 0, 1, 2  # Values of `Outcome.event`.
# (row, column) offset of each direction.
DIRECTION_OFFSETS = {"left": (0, -1), "down": (1, 0), "right": (0, 1), "up": (-1, 0)}
DIRECTIONS = tuple(DIRECTION_OFFSETS)
NO_SLIP = -1
MAX_TABLE_CELLS = 5_000_000


class Model(NamedTuple):
    """The outcomes of every state-action pair, in CSR layout and in Gymnasium's order.

    The outcomes of cell `state * n_actions + action` have indices `offsets[cell]` to `offsets[cell
    + 1]`. The range is empty for an unavailable action. A terminal state has no available action.
    """

    n_actions: int
    outcomes_per_action: int  # 0 if the count differs between available actions.
    offsets: IntArray
    probability: FloatArray
    cumulative_probability: FloatArray
    next_state: IntArray
    reward: FloatArray  # The mean reward.
    reward_deviation: FloatArray  # The standard deviation of a Gaussian reward. Empty if all are 0.
    terminated: BoolArray
    event: IntArray  # NO_EVENT, GOAL or HOLE.
    slip: IntArray  # An index into DIRECTIONS, or NO_SLIP.
    start_states: IntArray
    start_probability: FloatArray
    start_cumulative_probability: FloatArray

    @property
    def n_states(self) -> int:
        return (len(self.offsets) - 1) // self.n_actions

    @property
    def has_gaussian_rewards(self) -> bool:
        return len(self.reward_deviation) > 0

    def get_reward_deviations(self) -> FloatArray:
        """Return the standard deviation of each outcome's reward."""
        if self.has_gaussian_rewards:
            return self.reward_deviation
        return np.broadcast_to(0.0, self.reward.shape)

    def get_outcome_cells(self) -> IntArray:
        """Return the cell index of each outcome."""
        return np.repeat(np.arange(len(self.offsets) - 1), np.diff(self.offsets))

    def get_outcome_indices(self, state: int, action: int) -> range:
        cell = state * self.n_actions + action
        return range(self.offsets[cell], self.offsets[cell + 1])

    def get_start_distribution(self) -> FloatArray:
        distribution = np.zeros(self.n_states)
        distribution[self.start_states] = self.start_probability
        return distribution


class Outcome(NamedTuple):
    """The result of one environment step."""

    next_state: int
    reward: float
    terminated: bool
    truncated: bool
    event: int
    slip: int


def sample_start_state(model: Model, env_rng: Generator) -> int:
    """Sample a start state by binary search on the cumulative probabilities, with one draw."""
    sample = env_rng.random()
    low, count = 0, len(model.start_states)
    while count > 1:
        half = count // 2
        low += half * int(model.start_cumulative_probability[low + half - 1] <= sample)
        count -= half
    return model.start_states[low]


def select_outcome_sampler(model: Model) -> Callable[[Model, int, int, Generator], Outcome]:
    """Return the step function of `model`. The simpler one compiles and runs faster."""
    return sample_gaussian_outcome if model.has_gaussian_rewards else sample_outcome


def sample_outcome(model: Model, state: int, action: int, env_rng: Generator) -> Outcome:
    index = sample_outcome_index(model, state, action, env_rng)
    return make_outcome(model, index, model.reward[index])


def sample_gaussian_outcome(model: Model, state: int, action: int, env_rng: Generator) -> Outcome:
    index = sample_outcome_index(model, state, action, env_rng)
    # The Box-Muller transform, because compiled code has only uniform samples.
    radius = math.sqrt(-2 * math.log(1 - env_rng.random()))
    noise = model.reward_deviation[index] * radius * math.cos(2 * math.pi * env_rng.random())
    return make_outcome(model, index, model.reward[index] + noise)


def sample_outcome_index(model: Model, state: int, action: int, env_rng: Generator) -> int:
    """Sample an outcome by inverse transform sampling with one random draw, as Gymnasium does."""
    sample = env_rng.random()
    cell = state * model.n_actions + action
    offset = model.offsets[cell]
    count = (
        model.outcomes_per_action if model.outcomes_per_action else model.offsets[cell + 1] - offset
    )
    index = offset
    for k in range(count - 1):
        index += model.cumulative_probability[offset + k] <= sample
    return index


def make_outcome(model: Model, index: int, reward: float) -> Outcome:
    return Outcome(
        model.next_state[index],
        reward,
        model.terminated[index],
        False,
        model.event[index],
        model.slip[index],
    )


def check_table_size(n_states: int, n_actions: int) -> None:
    if n_states * n_actions > MAX_TABLE_CELLS:
        raise InputError(
            f"{n_states:,} states and {n_actions:,} actions need a table of "
            f"{n_states * n_actions:,} cells. The limit is {MAX_TABLE_CELLS:,}."
        )


def build_model(
    start_distribution: FloatArray,
    n_actions: int,
    cell: ArrayLike,
    probability: ArrayLike,
    next_state: ArrayLike,
    reward: ArrayLike,
    terminated: ArrayLike,
    event: ArrayLike,
    slip: ArrayLike = NO_SLIP,
    reward_deviation: ArrayLike = 0.0,
) -> Model:
    """Build a `Model` from per-outcome arrays sorted by `cell`. Scalar arguments are broadcast."""
    cells = np.asarray(cell, np.int64)

    def make_column(values: ArrayLike, dtype: type) -> NDArray[Any]:
        return np.array(np.broadcast_to(values, cells.shape), dtype, order="C").ravel()

    counts = np.bincount(cells.ravel(), minlength=len(start_distribution) * n_actions)
    offsets = np.concatenate([[0], np.cumsum(counts)])
    probabilities = make_column(probability, np.float64)
    cumulative = probabilities.copy()
    remaining_cells = np.flatnonzero(counts > 1)
    # Accumulate within each cell, so that rounding matches Gymnasium's.
    for k in range(1, counts.max()):
        remaining_cells = remaining_cells[counts[remaining_cells] > k]
        cumulative[offsets[remaining_cells] + k] += cumulative[offsets[remaining_cells] + k - 1]
    start_states = np.flatnonzero(start_distribution)
    return Model(
        n_actions=n_actions,
        outcomes_per_action=int(counts.max())
        if np.all((counts == 0) | (counts == counts.max()))
        else 0,
        offsets=offsets.astype(np.uint32),
        probability=probabilities,
        cumulative_probability=cumulative,
        next_state=make_column(next_state, np.uint32),
        reward=make_column(reward, np.float64),
        reward_deviation=make_column(reward_deviation, np.float64)
        if np.any(reward_deviation)
        else np.zeros(0),
        terminated=make_column(terminated, np.bool_),
        event=make_column(event, np.uint8),
        slip=make_column(slip, np.int8),
        start_states=start_states.astype(np.uint32),
        start_probability=start_distribution[start_states],
        start_cumulative_probability=np.cumsum(start_distribution[start_states]),
    )


def compute_start_distances(model: Model) -> IntArray:
    """Return the minimum step count from a start state to each non-terminal state.

    The distance is -1 for a terminal or unreachable state.
    """
    is_continuing = (model.probability > 0) & ~model.terminated
    successors = model.next_state[is_continuing].tolist()
    offsets = np.concatenate([[0], np.cumsum(is_continuing)])[
        model.offsets[:: model.n_actions]
    ].tolist()
    distance = [-1] * model.n_states
    queue = model.start_states.tolist()
    for state in queue:
        distance[state] = 0
    for state in queue:
        for successor in successors[offsets[state] : offsets[state + 1]]:
            if distance[successor] < 0:
                distance[successor] = distance[state] + 1
                queue.append(successor)
    return np.array(distance)
