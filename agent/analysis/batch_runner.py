"""A thread pool that trains a comparison's seeds in batches."""

import itertools
import os
import threading
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any

import numpy as np

from agent.analysis.variants import METRIC_NAMES, BatchResult, Variant
from agent.debugger.batch_training import start_compilation, train_seeds
from agent.debugger.episode_probe import EpisodeProbe
from agent.debugger.episode_statistics import LearningCurve, compute_recent_means
from agent.debugger.stepper import CompileFuture
from agent.settings import SAMPLE_AVERAGE, Settings
from agent.solver.finite_horizon import evaluate_policies
from agent.solver.ground_truth import compute_errors
from agent.solver.policies import make_greedy_policy

_MAX_BATCH_SIZE = 50
_MIN_BATCH_COUNT = 10  # So that progress is reported regularly.
_MAX_SPLIT_BATCHES = 300  # With many variants, fewer rounds keep the batches' overhead low.
_MAX_BATCH_WORK = 100_000  # The limit on both the episodes and the table cells of one batch.
_CURVE_COLUMNS = {"return": "returns", "length": "lengths", "success": "goals"}


class BatchRunner:
    def __init__(self, variants: Sequence[Variant], seed_count: int, metric: str) -> None:
        self._variants, self._seed_count, self._metric = variants, seed_count, metric
        self.cancelled = threading.Event()
        self._compilations: list[CompileFuture | None] = []
        self._probes: dict[int, EpisodeProbe | None] = {}

    @property
    def is_compiling(self) -> bool:
        return any(compilation and not compilation.done() for compilation in self._compilations)

    def iter_batches(self, thread_count: int | None) -> Generator[list[BatchResult], None, None]:
        """Yield, in seed order, a list with one batch of the same seeds for each variant."""
        variants = self._variants
        is_model_based = not variants[0].world.open_env
        has_rule_file = any(variant.settings.learner.is_rule_file for variant in variants)
        thread_count = (thread_count or os.cpu_count() or 1) if is_model_based else 1
        if is_model_based:
            has_probe = self._metric not in _CURVE_COLUMNS
            # Only these settings select another compiled loop.
            distinct = {_get_loop_key(variant.settings): variant for variant in variants}
            self._compilations = [
                start_compilation(variant.world, variant.settings, has_probe)
                for variant in distinct.values()
            ]
        self._probes = {id(variant): variant.create_probe(self._metric) for variant in variants}
        pool = ThreadPoolExecutor(thread_count, "compare")
        futures = (pool.submit(self._train_batch, *task) for task in self._iter_tasks())
        finished: list[BatchResult] = []
        try:
            pending = deque(itertools.islice(futures, 3 * thread_count))
            while pending and (batch := self._wait_for_result(pending.popleft())):
                pending.extend(itertools.islice(futures, 1))
                finished.append(batch)
                if len(finished) == len(variants):
                    yield finished
                    finished = []
        finally:
            self.cancelled.set()
            # User code may never return.
            pool.shutdown(wait=is_model_based and not has_rule_file, cancel_futures=True)

    def _wait_for_result(self, future: Future[BatchResult | None]) -> BatchResult | None:
        while not wait([future], 0.1).done:
            if self.cancelled.is_set():
                return None
        return future.result()

    def _iter_tasks(self) -> Iterator[tuple[Variant, range]]:
        """Yield (variant, seed offsets). Short runs are batched, as bulk evaluation is cheaper."""
        episodes = max(variant.settings.episodes for variant in self._variants)
        cell_count = self._variants[0].world.action_mask.size
        round_count = min(_MIN_BATCH_COUNT, max(2, _MAX_SPLIT_BATCHES // len(self._variants)))
        batch_size = min(_MAX_BATCH_SIZE, self._seed_count // round_count)
        batch_size = max(
            1, min(batch_size, _MAX_BATCH_WORK // episodes, _MAX_BATCH_WORK // cell_count)
        )
        for first_offset in range(0, self._seed_count, batch_size):
            for variant in self._variants:
                yield variant, range(first_offset, min(first_offset + batch_size, self._seed_count))

    def _train_batch(self, variant: Variant, seed_offsets: range) -> BatchResult | None:
        world, settings = variant.world, variant.settings
        seeds = [(settings.seed or 0) + offset for offset in seed_offsets]
        probe = self._probes[id(variant)]
        results = list(train_seeds(world, settings, seeds, self.cancelled, probe))
        if len(results) < len(seeds):
            return None

        # Each column is indexed by (seed, episode bin).
        curve = LearningCurve._make(
            map(np.array, zip(*(run.curve for run in results), strict=True))
        )
        episodes, tables = results[0].curve.episodes, np.array([run.q for run in results])
        measurements = (
            np.array([run.measurements for run in results])
            if probe
            else getattr(curve, _CURVE_COLUMNS[self._metric])
        )
        success_rates: Any = np.full(len(seeds), np.nan)
        if world.has_model and not settings.predicts_v:
            policy_metrics = evaluate_policies(world, make_greedy_policy(world, tables))
            success_rates = np.array([success for success, _ in policy_metrics], float)
        max_errors: Any = np.full(len(seeds), np.nan)
        if variant.reference:
            max_errors = abs(compute_errors(world, tables, variant.reference)).max(axis=(1, 2))
        metrics = {
            "final_return": compute_recent_means(episodes, curve.returns),
            "success_rate": success_rates,
            "max_error": max_errors,
            "mean_length": curve.steps[:, -1] / settings.episodes,
            "metric_mean": compute_recent_means(episodes, measurements, 1),
        }
        return BatchResult(
            episodes,
            np.stack([curve.returns, curve.lengths, measurements], axis=1),
            np.stack([metrics[name] for name in METRIC_NAMES], axis=1),
        )


def _get_loop_key(settings: Settings) -> tuple[object, ...]:
    return settings.algo, settings.exploration, settings.alpha == SAMPLE_AVERAGE, settings.slip
