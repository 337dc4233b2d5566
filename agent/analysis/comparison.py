"""Comparison of setting variants over many seeds. All variants use the same seeds."""

import itertools
import math
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from copy import copy
from typing import Any

import numpy as np

from agent.analysis.batch_runner import BatchRunner
from agent.analysis.confidence_intervals import SIGNIFICANCE_LEVEL, estimate_mean
from agent.analysis.parameter_study import build_parameter_study, format_label
from agent.analysis.variants import METRIC_NAMES, Variant
from agent.curve_metrics import CURVE_METRICS, select_episode_metric
from agent.learning.rule_files import resolve_algo
from agent.plotting.figures import make_curves_figure, make_study_figure
from agent.plotting.learning_curves import CurveSeries
from agent.settings import (
    Settings,
    make_choice_parser,
    make_int_parser,
    normalize_setting_name,
    parse_setting,
    resolve_world_and_settings,
)
from envs.errors import InputError
from envs.file_io import FileName
from envs.registry import WorldLike
from envs.world import World

MAX_SEEDS, MAX_VARIANTS = 1_000_000, 256
# The metrics on which a leader is reported.
RANKED_METRICS = ("final_return", "success_rate", "mean_length")
_ROUNDING_ERROR = 1e-12


class Comparison:
    def __init__(
        self,
        world: World,
        vary: Mapping[str, Sequence[Any]],
        settings: Settings | None = None,
        seeds: int = 30,
        metric: str | None = None,
        x_axis: str | None = None,
    ) -> None:
        settings = settings or Settings.for_world(world)
        self.seed_count = parse_setting("seeds", make_int_parser(1, MAX_SEEDS), seeds)
        vary = {normalize_setting_name(name): values for name, values in vary.items()}
        if any(isinstance(values, str | int | float) for values in vary.values()):
            raise InputError('vary takes a list for each setting, as in {"alpha": [0.1, 0.5]}.')
        if "algo" in vary:
            vary["algo"] = list(map(resolve_algo, vary["algo"]))
        if "seed" in vary:
            raise InputError(
                "every variant runs on the same seeds. Set --seed and --seeds instead."
            )
        if not 1 <= math.prod(map(len, vary.values())) <= MAX_VARIANTS:
            raise InputError(f"a comparison has from 1 to {MAX_VARIANTS} variants.")
        first_seed = settings.seed or 0
        # Validates the last seed.
        settings = settings.replace_seed(first_seed + self.seed_count - 1)
        settings = settings.replace_seed(first_seed)
        self.varied_names = [name for name, values in vary.items() if len(values) > 1] or list(vary)
        self.variants: list[Variant] = []
        for values in itertools.product(*vary.values()):
            variant_settings = settings.apply_changes(**dict(zip(vary, values, strict=True)))
            label = format_label(variant_settings, self.varied_names)
            metrics = np.empty((self.seed_count, len(METRIC_NAMES)))
            self.variants.append(
                Variant(
                    label, world, variant_settings.configure_world(world), variant_settings, metrics
                )
            )
        # Varied settings that have no effect, such as `planning` without Dyna-Q.
        self.ineffective_settings = [
            name
            for name in vary
            if all(variant.settings.is_ignored(name) for variant in self.variants)
        ]
        self.x_axis = normalize_setting_name(x_axis) if x_axis else None
        if self.x_axis and self.x_axis not in vary:
            raise InputError(f"x-axis must be a varied setting: {', '.join(vary)}, not {x_axis}.")
        self.metric = self._select_metric(metric)
        self._runner, self._merge_lock = (
            BatchRunner(self.variants, self.seed_count, self.metric or "return"),
            threading.Lock(),
        )

    def _select_metric(self, metric: str | None) -> str | None:
        """Validate `metric`. Without one, a comparison of control learners has none."""
        world = self.variants[0].world
        if metric is None:
            if self.predicts_v and world.has_model:
                return "rms-error"
            return "return" if self.x_axis else None
        metric = parse_setting("metric", make_choice_parser(CURVE_METRICS), metric)
        if metric in ("rms-error", "optimal-action"):
            world.require_model()
        has_predictor = any(variant.settings.predicts_v for variant in self.variants)
        if metric == "optimal-action" and has_predictor:
            raise InputError("optimal-action does not apply to a learner with a fixed policy.")
        if metric == "rms-error" and has_predictor and not self.predicts_v:
            raise InputError("rms-error cannot rank learners of Vπ against learners of Q*.")
        if metric == "success" and not world.has_goal:
            raise InputError(f"{world.name} has no goal, so it has no success rate.")
        return metric

    @property
    def predicts_v(self) -> bool:
        return all(variant.settings.predicts_v for variant in self.variants)

    @property
    def completed_seed_count(self) -> int:
        """The number of completed seeds, which is the same for every variant."""
        return self.variants[-1].completed_seed_count

    @property
    def is_compiling(self) -> bool:
        return self._runner.is_compiling

    def __repr__(self) -> str:
        metric, name = self.main_metric, "final return"
        if self.metric:
            name = f"mean {CURVE_METRICS[self.metric].name}"
        lines, leader = [self._title], self.leader(metric)
        for variant in self.variants:
            if (estimate := variant.estimate(metric)) and leader:
                is_tied = variant is not leader and self.within_noise(variant, leader, metric)
                lines.append(
                    f"  {variant.label}: {name} {estimate.mean:.4g} ± {estimate.margin:.2g}"
                    + (", within the noise of the best" if is_tied else "")
                )
        return "\n".join(lines)

    @property
    def main_metric(self) -> str:
        """The entry of METRIC_NAMES by which the variants are ranked."""
        return "metric_mean" if self.metric else "final_return"

    @property
    def _title(self) -> str:
        return f"{self.variants[0].world.title}, mean of {self.completed_seed_count:,} seeds"

    def plot(self, name: FileName | None = None) -> Any:
        """Return a Matplotlib figure of the curves or the study, saved to `name` if given."""
        variants = self.take_snapshot().variants
        metric = self.metric or select_episode_metric([variant.mean() for variant in variants])
        if self.x_axis:
            study = build_parameter_study(variants, self.x_axis, self.varied_names)
            return make_study_figure(study, CURVE_METRICS[metric], self._title, name)
        curve = "metric" if self.metric or metric == "return" else "lengths"
        curves = [
            CurveSeries(variant.episodes, variant.mean(curve), variant.label, variant.band(curve))
            for variant in variants
        ]
        return make_curves_figure(curves, CURVE_METRICS[metric], self._title, name)

    def take_snapshot(self) -> "Comparison":
        """Return a copy of the current results, which another thread can read during training."""
        snapshot = copy(self)
        with self._merge_lock:
            snapshot.variants = list(map(copy, self.variants))
        return snapshot

    def cancel(self) -> None:
        """Stop within milliseconds, keeping the completed seeds. Thread-safe."""
        self._runner.cancelled.set()

    def iter_run(self, threads: int | None = None) -> Iterator[None]:
        """Yield after each batch.

        Batches merge in seed order, so `threads` does not affect results.
        """
        with closing(self._runner.iter_batches(threads)) as rounds:
            for batches in rounds:
                with self._merge_lock:
                    for variant, batch in zip(self.variants, batches, strict=True):
                        variant.merge_batch(batch)
                yield

    def rank_seeds(self, variant: Variant) -> list[int]:
        """Return the seeds of `variant` from worst to best, by the metric if there is one."""
        if not self.metric:
            return variant.ranked_seeds()
        sign = -1 if self.is_lower_better("metric_mean") else 1
        offsets = np.argsort(sign * variant.get_seed_values("metric_mean"), kind="stable")
        return [(variant.settings.seed or 0) + offset for offset in offsets.tolist()]

    def run_to_completion(self, threads: int | None = None) -> None:
        for _ in self.iter_run(threads):
            pass

    def is_lower_better(self, metric: str) -> bool:
        if metric == "metric_mean":
            return CURVE_METRICS[self.metric or "return"].is_lower_better
        return metric in ("max_error", "mean_length")

    def leader(self, metric: str = "final_return") -> Variant | None:
        """Return the variant with the best mean `metric`: lowest for errors and lengths."""
        sign = -1 if self.is_lower_better(metric) else 1
        means = [
            (sign * interval.mean, variant)
            for variant in self.variants
            if (interval := variant.estimate(metric))
        ]
        return max(means, key=lambda pair: pair[0])[1] if means else None

    def within_noise(self, variant: Variant, other: Variant, metric: str = "final_return") -> bool:
        """Return whether the paired difference in `metric` is statistically insignificant.

        A leader is selected post hoc from every pair and metric, so the significance level is
        divided among all those tests (Bonferroni correction).
        """
        pair_count = max(1, math.comb(len(self.variants), 2))
        ranked_metrics = ("metric_mean",) if self.metric else RANKED_METRICS
        metric_count = max(1, sum(variant.estimate(name) is not None for name in ranked_metrics))
        difference = estimate_mean(
            variant.get_seed_values(metric) - other.get_seed_values(metric),
            SIGNIFICANCE_LEVEL / (pair_count * metric_count),
        )
        return not (difference and abs(difference.mean) > difference.margin + _ROUNDING_ERROR)


def compare(
    world: WorldLike,
    vary: Mapping[str, Sequence[Any]],
    settings: Settings | None = None,
    seeds: int = 30,
    threads: int | None = None,
    metric: str | None = None,
    x_axis: str | None = None,
    **changes: Any,
) -> Comparison:
    """Train every combination of the values in `vary` on `seeds` seeds from `settings.seed`."""
    world, settings = resolve_world_and_settings(world, settings, changes)
    comparison = Comparison(world, vary, settings, seeds, metric, x_axis)
    comparison.run_to_completion(threads)
    return comparison


def parse_vary(texts: Sequence[str]) -> dict[str, list[str]]:
    """Parse `--vary` arguments of the form `NAME=A,B,...`."""
    vary = {}
    for text in texts:
        name, equals, values = text.partition("=")
        if not equals or not all(value.strip() for value in values.split(",")):
            raise InputError(f'vary takes NAME=A,B,..., as in algo=q-learning,sarsa, not "{text}".')
        if (name := normalize_setting_name(name)) in vary:
            raise InputError(f"{name} is varied twice. List all its values in one place.")
        if name == "rewards" and ":" not in values:
            raise InputError("to vary rewards, join each three by colons: rewards=1:0:0,20:-20:-1.")
        vary[name] = [value.strip() for value in values.split(",")]
    return vary
