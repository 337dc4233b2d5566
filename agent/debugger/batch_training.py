"""Training without checkpoints, for comparisons that need thousands of runs."""

import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import wait
from itertools import count, starmap
from typing import NamedTuple

import numpy as np

from agent.debugger.episode_probe import EpisodeProbe
from agent.debugger.episode_statistics import (
    MAX_HISTORY_ROWS,
    EpisodeHistory,
    LearningCurve,
    compute_bin_means,
    compute_learning_curve,
)
from agent.debugger.jit.dependencies import is_user_code
from agent.debugger.jit.dispatcher import CompiledLoop
from agent.debugger.jit.stacked_runs import StackedRuns
from agent.debugger.loop import TrainingJob
from agent.debugger.stepper import CompileFuture, LoopFeatures
from agent.debugger.trainer import Trainer
from agent.learning.types import Counters, QTable
from agent.settings import Settings
from envs.model import FloatArray
from envs.world import World

_POLL_SECONDS = 0.005
# Updates between two checks for cancellation.
_COMPILED_SLICE = 1_000_000
_INTERPRETED_SLICE = 200


class TrainingResult(NamedTuple):
    curve: LearningCurve
    q: QTable
    measurements: FloatArray | None  # The probe's mean for each bin of `curve`.


def start_compilation(world: World, settings: Settings, has_probe: bool) -> CompileFuture | None:
    return Trainer(world, settings).start_compilation(_select_features(settings, has_probe))


def _select_features(settings: Settings, has_probe: bool) -> LoopFeatures:
    """A probe needs its own compiled variant anyway, so that one is stacked if it can be."""
    is_stacked = has_probe and not is_user_code(settings.learner.rule)
    return LoopFeatures(probe=has_probe, stacked=is_stacked)


def train_seeds(
    world: World,
    settings: Settings,
    seeds: Sequence[int],
    cancelled: threading.Event,
    probe: EpisodeProbe | None = None,
) -> Iterator[TrainingResult]:
    """Yield the result of a complete run for each of `seeds`, until `cancelled` is set.

    Training is interpreted while a worker compiles, and waits while the result is loaded.
    """
    features = _select_features(settings, probe is not None)
    for index, seed in enumerate(seeds):
        trainer = Trainer(world, settings.replace_seed(seed))
        compilation = trainer.start_compilation(features)
        if probe:
            probe = probe._replace(sums=np.zeros(min(settings.episodes, MAX_HISTORY_ROWS) + 1))
        while (counters := trainer.agent.counters).episode < settings.episodes:
            if cancelled.is_set():
                return
            if compilation and compilation.is_loading:
                wait([compilation], _POLL_SECONDS)
                continue
            compiled = trainer.get_compiled_loop(features)
            if compiled and probe and features.stacked:
                yield from _train_stacked(compiled, trainer, seeds[index:], cancelled, probe)
                return
            update_count = _COMPILED_SLICE if compiled else _INTERPRETED_SLICE
            until_step = counters.step + update_count // settings.updates_per_step + 1
            trainer.advance_with(compiled, TrainingJob(until_step, settings.episodes), probe)
        yield _make_result(
            trainer.history, counters, trainer.agent.q, probe.sums if probe else None
        )


def _train_stacked(
    compiled: CompiledLoop,
    trainer: Trainer,
    seeds: Sequence[int],
    cancelled: threading.Event,
    probe: EpisodeProbe,
) -> Iterator[TrainingResult]:
    settings, probe = trainer.settings, probe._replace(sums=np.zeros_like(probe.sums))
    if trainer.agent.counters.step:  # It began in the interpreter, and starts again.
        trainer = trainer.create_empty_copy()
    runs = StackedRuns(trainer.world.require_model(), trainer.agent, probe, seeds)
    steps_per_slice = _COMPILED_SLICE // (settings.updates_per_step * len(seeds)) + 1
    for until_step in count(steps_per_slice, steps_per_slice):
        if cancelled.is_set():
            return
        runs.advance(compiled, TrainingJob(until_step, settings.episodes))
        if runs.count_completed_episodes() == settings.episodes:
            break
    yield from starmap(_make_result, runs.iter_runs())


def _make_result(
    history: EpisodeHistory, counters: Counters, q: QTable, sums: FloatArray | None
) -> TrainingResult:
    curve = compute_learning_curve(history, counters)
    measurements = None if sums is None else compute_bin_means(history, curve, sums)
    return TrainingResult(curve, q, measurements)
