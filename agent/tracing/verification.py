"""The value that a textbook rule gives each write, computed from the logged steps."""

from collections.abc import Iterator
from enum import IntEnum
from typing import Literal, NamedTuple

import numpy as np

from agent.learning.types import MASKED
from agent.tracing.training_runs import TrainingRun
from agent.tracing.transitions import UNKNOWN
from envs.model import FloatArray, IntArray

WHOLE_EPISODE = 1 << 30  # The step count of a Monte Carlo return.
_CHUNK_SIZE, _MAX_PAIRS = 1 << 15, 6_000_000


class UpdateStatus(IntEnum):
    """A write that may belong to several steps has the lowest of their statuses."""

    CORRECT = 0
    TRUNCATION_AS_TERMINATION = 1  # Counts as correct: see checks/termination.py.
    OTHER_REWARD = 2  # Correct for another reward than the environment's.
    BOOTSTRAPS_AFTER_TERMINATION = 3
    WRONG = 4
    UNVERIFIABLE = 5


class UpdateRule(NamedTuple):
    """new = old + α (Σ γ^k reward + γ^n bootstrap - old), with n = `step_count`."""

    # "max", "next-action", "expectation", "double" or "none".
    operator: str
    gamma: float
    step_count: int = 1
    # If the value is the mean of the returns so far, the visits in an episode that count.
    averaged_visits: Literal["", "first", "every", "last"] = ""


class Verification(NamedTuple):
    """For each write, the best of the steps that it may learn from."""

    status: IntArray
    step: IntArray
    reward: FloatArray  # The discounted sum of the rewards.
    discount: FloatArray  # The bootstrap's factor, which is 0 after termination.
    bootstrap: FloatArray


class Verifier:
    def __init__(self, training: TrainingRun, rounding_error: float, has_traces: bool) -> None:
        self._training, self._table = training, training.table
        self._rounding_error, self._has_traces = rounding_error, has_traces
        self._episode_ends = np.flatnonzero(training.is_episode_end).astype(np.int32)
        self._own_step = np.full(len(self._table.cell), UNKNOWN, np.int32)
        steps = np.flatnonzero(training.write_index >= 0)
        self._own_step[training.write_index[steps]] = steps

    def verify_writes(
        self,
        rule: UpdateRule,
        writes: IntArray,
        alpha: FloatArray,
        rewards: FloatArray | None = None,
    ) -> Verification:
        """Check `writes`, each with its `alpha`, or with any step size if that is NaN.

        `rewards` replaces the environment's, so that only the bootstrap is checked.
        """
        result = Verification(
            np.full(len(writes), UpdateStatus.UNVERIFIABLE, np.int8),
            np.full(len(writes), UNKNOWN, np.int32),
            *(np.full(len(writes), np.nan) for _ in range(3)),
        )
        if rewards is None and self._training.reward is None:
            return result
        returns = self.compute_returns(rule) if rewards is None else rewards
        if rule.averaged_visits:
            return self._verify_means(rule, writes, returns, result)
        for index, step in self._iter_pairs(rule, writes):
            reward = returns[step if rewards is None else index]
            pairs = self._verify_pairs(rule, writes[index], step, alpha[index], reward)
            order = np.lexsort((pairs.status, index))
            best = order[np.diff(index[order], prepend=-1) > 0]
            for column, values in zip(result, pairs, strict=True):
                column[index[best]] = values[best]
        if rule.step_count > 1:  # A write may belong to a step whose state is unknown.
            episode = self._training.episode
            has_unknown_state = np.bincount(episode, self._training.cell < 0) > 0
            is_doubtful = has_unknown_state[episode[self._training.step_of_write[writes]]]
            result.status[is_doubtful & (result.status == UpdateStatus.WRONG)] = (
                UpdateStatus.UNVERIFIABLE
            )
        return result

    def compute_returns(self, rule: UpdateRule) -> FloatArray:
        """Return each step's discounted sum of the next `rule.step_count` rewards."""
        training = self._training
        assert training.reward is not None
        if rule.step_count == 1:
            return training.reward
        steps = np.arange(len(training))
        remaining = self._episode_ends[training.episode] - steps + 1
        count = min(rule.step_count, int(remaining.max()))
        # `block` holds sums of `length` rewards, which doubles, as in binary exponentiation.
        total, offset, block, length = np.zeros(len(steps)), 0, training.reward.astype(float), 1

        def shift_sums(sums: FloatArray, distance: int) -> FloatArray:
            return (
                np.where(remaining > distance, np.roll(sums, -distance), 0) * rule.gamma**distance
            )

        while length <= count:
            if count & length:
                total, offset = total + shift_sums(block, offset), offset + length
            block, length = block + shift_sums(block, length), 2 * length
        return total

    def _iter_pairs(
        self, rule: UpdateRule, writes: IntArray
    ) -> Iterator[tuple[IntArray, IntArray]]:
        """Yield (index into `writes`, step) for each step that a write may learn from."""
        training, own_step = self._training, self._own_step[writes]
        is_paired = (own_step >= 0) & (rule.step_count == 1)
        for start in range(0, len(writes), _CHUNK_SIZE):
            index = start + np.flatnonzero(is_paired[start : start + _CHUNK_SIZE])
            yield index, own_step[index]
        if is_paired.all() or self._has_traces:
            return
        index = np.flatnonzero(~is_paired)
        steps, last = np.flatnonzero(training.cell >= 0), training.step_of_write[writes[index]]
        if rule.step_count == 1:  # A replayed step may be any earlier one of the same cell.
            reward = np.zeros(len(training)) if training.reward is None else training.reward
            outcomes = np.unique(reward, return_inverse=True)[1] * 2 + training.terminated
            outcomes = outcomes * self._table.shape[1] + training.next_row
            outcomes = outcomes * np.int64(self._table.initial.size) + training.cell
            steps, first = steps[np.unique(outcomes[steps], return_index=True)[1]], last * 0
        else:
            first = np.r_[0, self._episode_ends + 1][training.episode[last]]
            if training.delay and rule.step_count < WHOLE_EPISODE:
                first = np.maximum(first, last - rule.step_count - 1)
        keys = np.sort(training.cell[steps] * np.int64(len(training)) + steps)
        cell = (
            self._table.cell[writes[index]] % self._table.initial[0].size * np.int64(len(training))
        )
        low, high = np.searchsorted(keys, cell + first), np.searchsorted(keys, cell + last, "right")
        counts = high - low
        counts[np.arange(len(counts)) % (counts.sum() // _MAX_PAIRS + 1) > 0] = 0
        for chunk in np.array_split(np.arange(len(counts)), counts.sum() // _CHUNK_SIZE + 1):
            repeats = counts[chunk]
            offsets = np.arange(repeats.sum()) - np.repeat(np.cumsum(repeats) - repeats, repeats)
            positions = np.repeat(low[chunk], repeats) + offsets
            yield np.repeat(index[chunk], repeats), keys[positions] % len(training)

    def _verify_pairs(
        self,
        rule: UpdateRule,
        write: IntArray,
        step: IntArray,
        alpha: FloatArray,
        reward: FloatArray,
    ) -> Verification:
        training, table = self._training, self._table
        end = np.minimum(step + (rule.step_count - 1), self._episode_ends[training.episode[step]])
        old, new = table.old[write].astype(float), table.new[write].astype(float)
        discount = np.power(float(rule.gamma), end - step + 1.0)
        implied = ((new - old) / alpha + old - reward) / discount
        candidates = self._get_bootstraps(rule, write, end, implied)
        size = np.nan_to_num(abs(candidates[:, 0]), posinf=0) + abs(old) + abs(reward)
        precision = {"float32": 1e-6, "float16": 4e-3}.get(table.dtype_name, 1e-10)
        tolerance = (precision * size + self._rounding_error + 1e-300)[:, None]

        def reproduces_write(targets: FloatArray) -> np.ndarray:
            change, error = (new - old)[:, None], targets - old[:, None]
            step_size = alpha[:, None]
            if np.isnan(alpha).any():
                fitted = np.clip(
                    np.nan_to_num(change / error), 1e-9, np.inf if self._has_traces else 1
                )
                step_size = np.where(np.isnan(step_size), fitted, step_size)
            return abs(step_size * error - change) <= tolerance

        is_match = reproduces_write(reward[:, None] + discount[:, None] * candidates)
        has_bootstrap, has_none = is_match.any(axis=1), reproduces_write(reward[:, None])[:, 0]
        is_terminal = training.terminated[end] | (rule.operator == "none")
        is_preset = table.preset_terminal_rows[training.next_row[end]]
        conditions = {
            UpdateStatus.CORRECT: np.where(
                is_terminal, has_none | (has_bootstrap & is_preset), has_bootstrap
            ),
            UpdateStatus.TRUNCATION_AS_TERMINATION: has_none & training.is_episode_end[end],
            UpdateStatus.BOOTSTRAPS_AFTER_TERMINATION: has_bootstrap,
            UpdateStatus.UNVERIFIABLE: (training.next_row[end] < 0) & (rule.operator != "none")
            | ~np.isfinite(old + reward),
        }
        status = np.select(list(conditions.values()), list(conditions), UpdateStatus.WRONG)
        if rule.step_count == 1:
            is_other_cell = table.cell[write] % table.initial[0].size != training.cell[step]
            status[is_other_cell & (training.cell[step] >= 0)] = UpdateStatus.WRONG
        bootstrap = candidates[np.arange(len(write)), is_match.argmax(axis=1)]
        return Verification(status, step, reward, np.where(is_terminal, 0, discount), bootstrap)

    def _get_bootstraps(
        self, rule: UpdateRule, write: IntArray, end: IntArray, implied: FloatArray
    ) -> FloatArray:
        """Return the bootstrap after each step `end`, and in further columns others as valid."""
        training, table = self._training, self._table
        if rule.operator == "none":
            return np.zeros((len(write), 1))
        table_index, row = table.locate_cells(table.cell[write])[0], training.next_row[end]
        if self._has_traces:  # The TD error is computed before the step's first write.
            write = np.searchsorted(table.tick, training.tick[end])
        values = table.get_values_before(table.get_row_cells(table_index, row), write[:, None])
        best = values.max(axis=1, keepdims=True)
        if rule.operator == "max":  # A program may leave out the actions that are not legal.
            tried = np.where(table.updated_mask[row], values, MASKED).max(axis=1, keepdims=True)
            others = np.where(values >= tried, values, np.nan)
        elif rule.operator == "next-action":  # After the last step, any action may be chosen.
            column = np.where(self._own_step[write] == end, training.next_column[end], UNKNOWN)
            column = (
                training.next_column[end] if rule.step_count > 1 or self._has_traces else column
            )[:, None]
            others = np.where((column < 0) | (column == np.arange(table.shape[2])), values, np.nan)
            best = np.fmax.reduce(others, axis=1, keepdims=True)
        elif rule.operator == "expectation":  # Only the traced updates show the probabilities.
            low = np.where(values > MASKED, values, best).min(axis=1, keepdims=True)
            others = np.hstack([low, best])
            best = np.where(np.isnan(implied[:, None]), best, np.clip(implied[:, None], low, best))
        else:
            other = table.get_values_before(
                table.get_row_cells(1 - table_index, row), write[:, None]
            )
            others = np.where(values == best, other, np.nan)
            best = np.take_along_axis(other, values.argmax(axis=1)[:, None], axis=1)
        return np.where(row[:, None] < 0, np.nan, np.hstack([best, others]))

    def _verify_means(
        self, rule: UpdateRule, writes: IntArray, returns: FloatArray, result: Verification
    ) -> Verification:
        """Compare each cell's last write in an episode with the mean of its returns so far."""
        training, table, count = self._training, self._table, np.int64(len(self._training))
        steps = np.flatnonzero(training.cell >= 0)
        if rule.averaged_visits != "every":
            steps = steps[::-1] if rule.averaged_visits == "last" else steps
            visits = training.cell[steps] * count + training.episode[steps]
            steps = steps[np.unique(visits, return_index=True)[1]]
        keys = np.sort(training.cell[steps] * count + steps)
        sums = np.r_[0, np.cumsum(returns[keys % count], dtype=np.longdouble)]
        cell, step = table.cell[writes] * count, training.step_of_write[writes]
        low, high = np.searchsorted(keys, cell), np.searchsorted(keys, cell + step, "right")
        mean = ((sums[high] - sums[low]) / np.maximum(high - low, 1)).astype(float)
        is_equal = np.isclose(table.new[writes], mean, 1e-6, 1e-9 + self._rounding_error)
        later_writes = (table.cell * count + training.step_of_write)[::-1]
        last_writes = len(later_writes) - 1 - np.unique(later_writes, return_index=True)[1]
        result.status[np.isin(writes, last_writes)] = UpdateStatus.WRONG
        result.status[is_equal] = UpdateStatus.CORRECT
        result.step[:], result.reward[:], result.discount[:], result.bootstrap[:] = step, mean, 0, 0
        return result
