"""Per-episode statistics in bounded memory.

A row of running totals is recorded after each of the first 1,000 episodes, after every second
episode up to 2,000, every fourth up to 4,000, and so on. Rows are never merged, so any earlier step
can be charted with 500 to 1,000 equal bins, and a rewind has nothing to undo.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from agent.learning.types import Counters, Step
from envs.model import GOAL, FloatArray, IntArray

TIMED_OUT = 3  # An end reason, in addition to the events NO_EVENT, GOAL and HOLE.
MAX_CURVE_POINTS = 1000
MAX_HISTORY_ROWS = MAX_CURVE_POINTS + MAX_CURVE_POINTS // 2 * 44  # Enough for 2**53 episodes.
_EPISODE, _STEP, _TOTAL, _GOALS, _TIMEOUTS, _RETURN = range(6)


class LearningCurve(NamedTuple):
    """Means over bins of episodes. A bin holds one episode until there are more than 1,000."""

    episodes: IntArray  # The last episode of each bin.
    steps: IntArray  # The step on which that episode ended.
    returns: FloatArray
    goals: FloatArray
    timeouts: FloatArray
    lengths: FloatArray


@dataclass(slots=True)
class EpisodeStatistics:
    """Running totals over a run."""

    positive_reward_count: int = 0  # The number of steps with a reward above 0.
    goal_count: int = 0
    timeout_count: int = 0
    total_return: float = 0.0
    last_return: float = 0.0  # The `last_` fields describe the last completed episode.
    last_length: int = 0
    last_end_reason: int = 0  # The terminal event, or TIMED_OUT.
    best_return: float = -np.inf
    row_count: int = 0  # The number of history rows written.
    next_row_episode: int = 1
    row_interval: int = 1  # Episodes between two rows.


class EpisodeHistory(NamedTuple):
    statistics: EpisodeStatistics
    rows: FloatArray


def create_history() -> EpisodeHistory:
    # Pages are allocated when first written.
    return EpisodeHistory(EpisodeStatistics(), np.empty((MAX_HISTORY_ROWS, 6)))


def get_end_reason(step: Step) -> int:
    return step.event if step.terminated else TIMED_OUT


def record_episode(history: EpisodeHistory, last_step: Step) -> None:
    statistics, end_reason = history.statistics, get_end_reason(last_step)
    statistics.goal_count += end_reason == GOAL
    statistics.timeout_count += end_reason == TIMED_OUT
    statistics.total_return += last_step.episode_return
    statistics.last_return, statistics.last_length = (
        last_step.episode_return,
        last_step.episode_step,
    )
    statistics.last_end_reason = end_reason
    statistics.best_return = max(statistics.best_return, last_step.episode_return)
    if last_step.episode == statistics.next_row_episode:
        for column, total in enumerate(
            make_totals_row(statistics, last_step.episode, last_step.step)
        ):
            history.rows[statistics.row_count, column] = total
        statistics.row_count += 1
        if last_step.episode == MAX_CURVE_POINTS * statistics.row_interval:
            statistics.row_interval *= 2
        statistics.next_row_episode += statistics.row_interval


def make_totals_row(statistics: EpisodeStatistics, episode: int, step: int) -> tuple[float, ...]:
    goals, timeouts = float(statistics.goal_count), float(statistics.timeout_count)
    return (
        float(episode),
        float(step),
        statistics.total_return,
        goals,
        timeouts,
        statistics.last_return,
    )


def compute_row_schedule(episode_count: int) -> tuple[int, int, int]:
    """Return (`row_count`, `next_row_episode`, `row_interval`) at `episode_count`."""
    row_count, row_interval, first_episode = 0, 1, 0
    while episode_count >= MAX_CURVE_POINTS * row_interval:
        row_count += (MAX_CURVE_POINTS * row_interval - first_episode) // row_interval
        first_episode, row_interval = MAX_CURVE_POINTS * row_interval, row_interval * 2
    extra_rows = (episode_count - first_episode) // row_interval
    return row_count + extra_rows, first_episode + (extra_rows + 1) * row_interval, row_interval


def compute_learning_curve(
    history: EpisodeHistory, counters: Counters, uniform_bins: bool = True
) -> LearningCurve:
    """Return the learning curve. Without `uniform_bins`, early bins keep their finer resolution."""
    bin_width = 1 << (max(counters.episode - 1, 0) // MAX_CURVE_POINTS).bit_length()
    rows = history.rows[: history.statistics.row_count]
    if bin_width > 1 and uniform_bins:
        # `& (bin_width - 1)` is a faster modulo for a power of two.
        is_edge = rows[:, _EPISODE].astype(np.int64) & (bin_width - 1) == 0
        rows = rows.compress(is_edge, axis=0)
    if counters.episode and (not len(rows) or rows[-1, _EPISODE] < counters.episode):
        last_end = counters.step - counters.episode_step
        rows = np.vstack([rows, make_totals_row(history.statistics, counters.episode, last_end)])
    sums = rows.copy()
    sums[1:] -= rows[:-1]
    means = sums / sums[:, :1]
    return LearningCurve(
        rows[:, _EPISODE].astype(np.int64),
        rows[:, _STEP].astype(np.int64),
        rows[:, _RETURN].copy() if bin_width == 1 else means[:, _TOTAL],
        means[:, _GOALS],
        means[:, _TIMEOUTS],
        means[:, _STEP],
    )


def compute_bin_means(
    history: EpisodeHistory, curve: LearningCurve, sums: FloatArray
) -> FloatArray:
    """Return the mean per episode in each bin of `curve`, given `sums` per row of `history`."""
    row_count = history.statistics.row_count
    if row_count == len(curve.episodes) == curve.episodes[-1]:  # Each bin is one episode.
        return sums[:row_count]
    first_rows = np.searchsorted(history.rows[:row_count, _EPISODE], curve.episodes[:-1], "right")
    return np.add.reduceat(sums, np.r_[0, first_rows]) / np.diff(curve.episodes, prepend=0)


def compute_recent_mean(curve: LearningCurve, values: FloatArray, fraction: float = 0.1) -> float:
    """Return the mean of the `curve` column `values` over the last `fraction` of episodes."""
    return float(compute_recent_means(curve.episodes, values, fraction))


def compute_recent_means(episodes: IntArray, values: FloatArray, fraction: float = 0.1) -> Any:
    """Like `compute_recent_mean`, along the last axis of `values`, whose bins end at `episodes`."""
    count = max(1, round(len(episodes) * fraction))
    ends = np.concatenate([[0], episodes])[-count - 1 :]
    return (values[..., -count:] * (ends[1:] - ends[:-1])).sum(axis=-1) / (ends[-1] - ends[0])
