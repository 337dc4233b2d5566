"""The state of many seeds in arrays with a leading axis, so that one compiled call trains them all.

For a run of a thousand steps, a call from Python costs more than the steps do.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import astuple, is_dataclass
from typing import Any

import numpy as np

from agent.debugger.agent_factory import create_rngs, get_rng_states
from agent.debugger.episode_probe import EpisodeProbe
from agent.debugger.episode_statistics import EpisodeHistory, EpisodeStatistics
from agent.debugger.jit.entry_point import borrow_generator, get_record_dtype
from agent.debugger.loop import TrainingJob
from agent.learning.types import Agent, Counters, QTable
from envs.model import FloatArray, Model

_thread_state = threading.local()


class StackedRuns:
    def __init__(
        self, model: Model, agent: Agent, probe: EpisodeProbe, seeds: Sequence[int]
    ) -> None:
        """Copy the untrained `agent` for each of `seeds`. A thread may use one stack at a time."""
        self._model, self._count = model, len(seeds)
        env_rng, agent_rng = _seed_generators(seeds)
        self._env_rng = env_rng
        self._agent = self._stack(agent._replace(counters=Counters(), agent_rng=agent_rng))
        rows = np.zeros((len(probe.sums), 6))
        self._history = self._stack(EpisodeHistory(EpisodeStatistics(), rows))
        self._probe = self._stack(probe)

    def _stack(self, value: Any) -> Any:
        if isinstance(value, np.ndarray):
            stacked = np.zeros((self._count, *value.shape), value.dtype)
            if value.any():  # Otherwise its pages stay unallocated until they are used.
                stacked[:] = value
            return stacked
        if is_dataclass(value) and not isinstance(value, type):
            return np.array([astuple(value)], get_record_dtype(type(value))).repeat(self._count)
        if isinstance(value, tuple) and value:
            return type(value)(*map(self._stack, value))
        return value

    def count_completed_episodes(self) -> int:
        """Return the number of episodes that every seed has completed."""
        return int(self._agent.counters["episode"].min())

    def advance(self, compiled: Callable[..., object], job: TrainingJob) -> None:
        compiled(
            self._model, self._env_rng, self._agent, self._history, job, None, None, self._probe
        )

    def iter_runs(self) -> Iterator[tuple[EpisodeHistory, Counters, QTable, FloatArray]]:
        """Yield each seed's history, counters, table and probe sums."""
        records = zip(self._history.statistics.tolist(), self._agent.counters.tolist(), strict=True)
        for index, (statistics, counters) in enumerate(records):
            history = EpisodeHistory(EpisodeStatistics(*statistics), self._history.rows[index])
            yield history, Counters(*counters), self._agent.q[index], self._probe.sums[index]


def _seed_generators(seeds: Sequence[int]) -> list[Any]:
    """Return (function address, state addresses) for the environments, and then for the agents."""
    pool = vars(_thread_state).setdefault("generators", [])  # They are slow to create.
    while len(pool) < len(seeds):
        pool.append([(generator, borrow_generator(generator)) for generator in create_rngs(0)])
    for pair, seed in zip(pool, seeds, strict=False):
        for (generator, _), state in zip(pair, get_rng_states(seed), strict=True):
            generator.bit_generator.state = state
    return [
        [column[0][1].next_double, np.array([borrowed.state for _, borrowed in column], np.int64)]
        for column in zip(*pool[: len(seeds)], strict=True)
    ]
