"""One variant of a comparison: its settings and its results across seeds."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from agent.analysis.confidence_intervals import Estimate, compute_margin, estimate_mean
from agent.debugger.episode_probe import EMPTY_PROBE, EpisodeProbe
from agent.debugger.run import Run
from agent.settings import Settings
from agent.solver.cache import LruCache
from agent.solver.errors import ValuesUnavailableError
from agent.solver.ground_truth import GroundTruth
from agent.solver.values import ValueFunctions
from envs.errors import InputError
from envs.model import FloatArray, IntArray
from envs.world import World

# "metric" is the comparison's entry of CURVE_METRICS, and "metric_mean" its mean over all episodes.
METRIC_NAMES = ("final_return", "success_rate", "max_error", "mean_length", "metric_mean")
CURVE_NAMES = ("returns", "lengths", "metric")
_reference_cache = LruCache[ValueFunctions](4)  # Most variants share their exact values.


class BatchResult(NamedTuple):
    """The results of one variant on consecutive seeds."""

    episodes: IntArray
    curves: FloatArray  # Indexed by (seed, curve name, episode bin).
    metrics: FloatArray  # Indexed by (seed, metric name).


@dataclass
class Variant:
    """Aggregated results. Curves are accumulated, and only `METRIC_NAMES` are stored per seed."""

    label: str
    base_world: World = field(repr=False)
    world: World = field(repr=False)  # `base_world` with the settings applied.
    settings: Settings
    metrics: FloatArray = field(repr=False)
    completed_seed_count: int = 0
    episodes: IntArray = field(default_factory=lambda: np.zeros(0, np.int64), repr=False)
    _means: FloatArray = field(default_factory=lambda: np.zeros((len(CURVE_NAMES), 0)), repr=False)
    _squared_deviations: FloatArray = field(
        default_factory=lambda: np.zeros((len(CURVE_NAMES), 0)), repr=False
    )

    def mean(self, curve: str = "returns") -> FloatArray:
        """Return the mean of `curve` across seeds, for each bin of `episodes`."""
        return self._means[CURVE_NAMES.index(curve)]

    def band(self, curve: str = "returns") -> FloatArray:
        """Return the half-width of the 95% confidence band around `mean(curve)`."""
        standard_deviation = np.sqrt(
            self._squared_deviations[CURVE_NAMES.index(curve)]
            / max(self.completed_seed_count - 1, 1)
        )
        return compute_margin(standard_deviation, max(self.completed_seed_count, 1))

    def get_seed_values(self, metric: str) -> FloatArray:
        return self.metrics[: self.completed_seed_count, METRIC_NAMES.index(metric)]

    def estimate(self, metric: str) -> Estimate | None:
        return estimate_mean(self.get_seed_values(metric))

    def ranked_seeds(self) -> list[int]:
        """Return the seeds from worst to best, by exact success rate and then by final return."""
        keys = (
            self.get_seed_values("final_return"),
            np.nan_to_num(self.get_seed_values("success_rate")).round(9),
        )
        return [(self.settings.seed or 0) + offset for offset in np.lexsort(keys).tolist()]

    def run_of(self, seed: int) -> Run:
        """Return a new run with `seed`, at step 0."""
        return Run(self.base_world, self.settings.replace_seed(seed))

    @cached_property
    def reference(self) -> ValueFunctions | None:
        """The values that errors are measured against, or None if they are unavailable."""
        if not self.world.has_model:
            return None
        settings = self.settings
        key = settings.gamma, settings.evaluated_policy if settings.predicts_v else None
        truth = GroundTruth(self.world, settings)
        try:
            return _reference_cache.get_or_compute(
                self.world, key, lambda: truth.fixed_point if settings.predicts_v else truth.optimal
            )
        except ValuesUnavailableError:
            return None

    def create_probe(self, metric: str) -> EpisodeProbe | None:
        """Return the probe that measures `metric`, or None if the learning curve has it."""
        world = self.world
        if metric == "optimal-action":
            optimal = GroundTruth(world, self.settings).optimal
            return EMPTY_PROBE._replace(optimal_mask=np.ascontiguousarray(optimal.greedy_mask))
        if metric != "rms-error":
            return None
        world.require_model()
        states = np.flatnonzero(world.reachable_mask)
        if world.open_env:
            states = np.setdiff1d(states, list(world.hidden_states))
        if not (self.reference and np.isfinite(self.reference.v[states]).all()):
            raise InputError("rms-error needs finite exact values. Use a gamma below 1.")
        return EMPTY_PROBE._replace(states=states, exact_v=self.reference.v)

    def merge_batch(self, batch: BatchResult) -> None:
        """Merge the means and squared deviations of `batch`, by Chan's parallel algorithm."""
        old_count, new_count, mean = (
            self.completed_seed_count,
            len(batch.curves),
            batch.curves.mean(axis=0),
        )
        squared_deviations = ((batch.curves - mean) ** 2).sum(axis=0)
        if old_count:
            delta = mean - self._means
            squared_deviations += self._squared_deviations + delta**2 * old_count * new_count / (
                old_count + new_count
            )
            mean = self._means + delta * new_count / (old_count + new_count)
        self.metrics[old_count : old_count + new_count] = batch.metrics
        self.episodes, self._means, self._squared_deviations, self.completed_seed_count = (
            batch.episodes,
            mean,
            squared_deviations,
            old_count + new_count,
        )
