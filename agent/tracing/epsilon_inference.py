"""Inference of a program's exploration rate from its random comparisons and its actions."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from agent.learning.types import MASKED
from agent.serialization.recordings import Channel
from agent.solver.tolerances import INFINITY_SENTINEL
from agent.tracing.training_runs import TrainingRun
from envs.model import BoolArray, FloatArray, IntArray

_MAX_SAMPLE_SIZE, _BIN_COUNT = 40_000, 8


_MAX_CANDIDATES = 40
_MIN_EXPECTED_COUNT = 30  # Fewer expected non-greedy actions cannot test a hypothesis.
# Action masking is inferred only if a maximal action is skipped at least this often.
_MIN_SKIPPED_COUNT, _MIN_SKIPPED_FRACTION = 50, 0.1


def _is_significantly_above(observed_count: float, expected_count: float) -> bool:
    """Return whether a Poisson count exceeds its mean by 10% plus four standard deviations."""
    return bool(observed_count > 1.1 * expected_count + 4 * np.sqrt(expected_count))


class EpsilonSchedule(NamedTuple):
    """The threshold of the random comparison that decides whether the agent explores."""

    channel: Channel
    is_inverse: bool  # Whether the variable is the probability of the greedy action.

    def get_values(self, ticks: IntArray) -> FloatArray:
        change_ticks, values = self.channel.columns
        return values[np.maximum(np.searchsorted(change_ticks, ticks) - 1, 0)].astype(float)

    def get_epsilons(self, ticks: IntArray) -> FloatArray:
        values = self.get_values(ticks)
        return np.clip(1 - values if self.is_inverse else values, 0, 1)


class ExplorationAnalysis:
    def __init__(self, training: TrainingRun) -> None:
        self.training, table = training, training.table
        # SARSA selects its action before the previous update, so skip steps whose row that update
        # changed.
        is_changed = np.zeros(len(training), np.bool_)
        is_changed[training.step_of_write[table.new != table.old]] = True
        is_stale = np.roll(is_changed, 1) & (np.roll(training.row, 1) == training.row)
        is_known = (training.row >= 0) & (training.column >= 0) & table.is_fully_traced
        steps = np.flatnonzero(is_known & ~is_stale)
        self.steps = steps = steps[:: len(steps) // _MAX_SAMPLE_SIZE + 1]
        write_indices, row = np.searchsorted(table.tick, training.tick[steps]), training.row[steps]
        values = sum(
            table.get_values_before(table.get_row_cells(table_index, row), write_indices[:, None])
            for table_index in range(table.shape[0])
        )
        self.values: FloatArray = np.nan_to_num(
            values, posinf=INFINITY_SENTINEL, neginf=-INFINITY_SENTINEL
        )
        self.column = training.column[steps]
        self._available_mask = table.updated_mask[row] | self._is_taken
        self._bin_indices = np.arange(len(steps)) * _BIN_COUNT // max(1, len(steps))

    @property
    def _is_taken(self) -> BoolArray:
        return np.asarray(self.column[:, None] == np.arange(self.values.shape[1]))

    def _get_greedy_mask(self, available_mask: BoolArray) -> BoolArray:
        values = np.where(available_mask, self.values, MASKED)
        if self._breaks_ties_by_index:
            return np.asarray(values.argmax(axis=1)[:, None] == np.arange(values.shape[1]))
        return np.asarray(values == values.max(axis=1, keepdims=True)) & available_mask

    @cached_property
    def _breaks_ties_by_index(self) -> bool:
        """Whether ties go to the first action. Otherwise any tied action counts as greedy."""
        is_tied, width = np.ptp(self.values, axis=1) == 0, self.values.shape[1]
        expected_count = is_tied.sum() / width
        return _is_significantly_above(np.sum(self.column[is_tied] == 0), expected_count)

    @cached_property
    def _non_greedy_samples(self) -> list[tuple[FloatArray, FloatArray]]:
        """Pairs of (action was non-greedy, probability that a random action is non-greedy).

        The first pair assumes that all actions are available, and the second only those ever tried.
        """
        samples = []
        for available_mask in (np.ones_like(self._available_mask), self._available_mask):
            greedy = self._get_greedy_mask(available_mask)
            is_non_greedy = ~(greedy & self._is_taken).any(axis=1)
            samples.append((is_non_greedy.astype(float), 1 - greedy.sum(1) / available_mask.sum(1)))
        return samples

    def compute_deviation(self, schedule: EpsilonSchedule) -> float:
        """Return the deviation of the actions from `schedule`. Up to 1 is within sampling noise."""
        epsilons, deviations = schedule.get_epsilons(self.training.tick[self.steps]), [np.inf]
        for is_non_greedy, probabilities in self._non_greedy_samples:
            observed_count, expected_count, opportunities = (
                np.bincount(self._bin_indices, weights)
                for weights in (is_non_greedy, epsilons * probabilities, probabilities)
            )
            if opportunities.sum() >= _MIN_EXPECTED_COUNT:
                tolerance = (
                    4 * np.sqrt(expected_count + 1) + 0.15 * expected_count + 0.02 * opportunities
                )
                deviations.append(float(np.max(abs(observed_count - expected_count) / tolerance)))
        return min(deviations)

    @cached_property
    def schedule(self) -> EpsilonSchedule | None:
        """The random comparison that fits the actions best, if any fits them."""
        options = [
            EpsilonSchedule(channel, is_inverse)
            for channel in self.random_comparisons[:_MAX_CANDIDATES]
            for is_inverse in (False, True)
        ]
        deviations = [self.compute_deviation(option) for option in options if len(self.steps)]
        return options[np.argmin(deviations)] if min(deviations, default=np.inf) <= 1 else None

    @property
    def random_comparisons(self) -> list[Channel]:
        """The channels of comparisons with a random number that ran before training ended."""
        comparisons = self.training.recording.get_channels("coin")
        return [
            channel
            for channel in comparisons
            if channel.columns and channel.columns[0][0] < self.training.tick[-1]
        ]

    def get_epsilon_range(self) -> tuple[float, float] | None:
        """Return ε at the first and at the last step."""
        if not self.schedule:
            return None
        first, last = self.schedule.get_epsilons(self.training.tick[[0, -1]]).tolist()
        return first, last

    @property
    def prefers_high_values(self) -> bool:
        """Whether a greedy action is taken significantly more often than by chance."""
        is_non_greedy, probabilities = self._non_greedy_samples[1]
        is_informative = np.ptp(self.values, axis=1) > 0
        counts = (np.sum(1 - column[is_informative]) for column in (is_non_greedy, probabilities))
        return _is_significantly_above(*counts)

    @property
    def prefers_low_values(self) -> bool:
        """Whether the argmin action is taken significantly often, as when minimizing costs."""
        values = np.where(self._available_mask, self.values, np.inf)
        lowest = values == values.min(axis=1, keepdims=True)
        probabilities = lowest.sum(axis=1) / self._available_mask.sum(axis=1)
        observed_count, expected_count = (
            (lowest & self._is_taken)[probabilities < 1].sum(),
            probabilities[probabilities < 1].sum(),
        )
        return _is_significantly_above(observed_count, expected_count)

    @property
    def masks_actions(self) -> bool:
        """Whether some actions are never taken, even when their value is the highest."""
        best_tried = np.where(self._available_mask, self.values, MASKED).max(axis=1)
        skipped_count = np.count_nonzero(self.values.max(axis=1) > best_tried)
        is_greedy_step = np.asarray(
            (self._get_greedy_mask(self._available_mask) & self._is_taken).any(axis=1)
        )
        is_greedy = is_greedy_step[self.values.max(axis=1) > best_tried].sum() > 0.5 * skipped_count
        return bool(
            skipped_count > max(_MIN_SKIPPED_COUNT, _MIN_SKIPPED_FRACTION * len(self.steps))
            and is_greedy
        )

    def compute_first_action_fraction(self) -> float:
        """Return how often action 0 is taken from all-tied rows, in the last quarter of steps."""
        is_tied = (np.ptp(self.values, axis=1) == 0) & (self._bin_indices >= _BIN_COUNT - 2)
        return float(np.mean(self.column[is_tied] == 0)) if is_tied.any() else 0.0

    def find_unexplored_action(self, n_actions: int) -> int | None:
        """Return an action never explored despite an expected count of `_MIN_EXPECTED_COUNT`."""
        is_non_greedy = ~self._get_greedy_mask(np.ones_like(self._available_mask))[:, :n_actions]
        is_non_greedy &= self.values[:, :n_actions] > -INFINITY_SENTINEL
        opportunities, observed_count = (
            np.array([np.bincount(self._bin_indices, column, _BIN_COUNT) for column in mask.T])
            for mask in (is_non_greedy, is_non_greedy & self._is_taken[:, :n_actions])
        )
        is_used = observed_count.any(axis=1)
        rate = observed_count[is_used].sum(axis=0) / np.maximum(
            opportunities[is_used].sum(axis=0), 1
        )
        missing = np.flatnonzero(~is_used & (opportunities @ rate >= _MIN_EXPECTED_COUNT))
        return int(missing[0]) if len(missing) else None
