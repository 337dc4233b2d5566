"""Formatting of a comparison's results, shared by the app and the command line."""

import math
from collections.abc import Iterator
from typing import Any

from agent.analysis.comparison import Comparison
from agent.analysis.confidence_intervals import Estimate
from agent.analysis.formatting import format_number, format_percent
from agent.analysis.variants import Variant
from agent.curve_metrics import CURVE_METRICS
from agent.settings import format_setting_value
from agent.solver.tolerances import METRIC_TOLERANCE

_MAX_LISTED_VARIANTS = 6


def format_summary_rows(comparison: Comparison) -> list[list[str]]:
    """Return a heading and a row per variant. A fixed policy's return and length are left out."""
    columns = {"metric_mean": "m" + _get_metric_title(comparison)[1:]} if comparison.metric else {}
    if comparison.predicts_v:
        columns["max_error"] = "largest final error"
    else:
        has_predictor = any(variant.settings.predicts_v for variant in comparison.variants)
        columns |= {"final_return": "final return", "success_rate": "exact success"}
        columns |= {
            "max_error": "largest error" if has_predictor else "error vs Q*",
            "mean_length": "steps",
        }
    rows = [["variant", *columns.values(), "worst seed"]]
    for variant in comparison.variants:
        cells = [
            (_format_with_interval if name == "success_rate" else _format_with_margin)(
                variant.estimate(name)
            )
            for name in columns
        ]
        worst_seed = (
            f"#{comparison.rank_seeds(variant)[0]}" if variant.completed_seed_count else "-"
        )
        rows.append([variant.label, *cells, worst_seed])
    return rows


def _get_metric_title(comparison: Comparison) -> str:
    return f"Mean {CURVE_METRICS[comparison.metric or 'return'].name}"


def _format_with_margin(estimate: Estimate | None) -> str:
    if estimate is None:
        return "-"
    mean = format_number(estimate.mean, 3)
    return (
        mean
        if math.isnan(estimate.margin)
        else f"{mean} ± {format_number(round(estimate.margin, 9), 2)}"
    )


def _format_with_interval(rate: Estimate | None) -> str:
    if rate is None:
        return "-"
    if math.isnan(rate.margin) or rate.margin < METRIC_TOLERANCE:
        return format_percent(rate.mean)
    low, high = rate.get_rate_bounds()
    return f"{format_percent(rate.mean)} ({math.floor(100 * low)}-{math.ceil(100 * high)}%)"


def iter_verdicts(comparison: Comparison) -> Iterator[str]:
    for name in comparison.ineffective_settings:
        yield f"{name} has no effect with this learner and exploration. Set those too."
    if len(comparison.variants) < 2:
        return
    if comparison.completed_seed_count < 2:
        yield "It takes two seeds or more to tell a difference from noise."
        return
    for metric, name in _select_ranked_metrics(comparison).items():
        if leader := comparison.leader(metric):
            yield f"{name}: {_describe_lead(comparison, leader, metric)}"


def _select_ranked_metrics(comparison: Comparison) -> dict[str, str]:
    if comparison.metric:
        return {"metric_mean": _get_metric_title(comparison)}
    names = {"final_return": "Final return", "success_rate": "Exact success"}
    first = comparison.variants[0]
    # If only the goal is rewarded, episode length still separates the variants.
    if all(comparison.within_noise(first, variant) for variant in comparison.variants):
        names["mean_length"] = "Steps an episode"
    return names


def _describe_lead(comparison: Comparison, leader: Variant, metric: str) -> str:
    others = [variant for variant in comparison.variants if variant is not leader]
    beaten = [
        variant.label for variant in others if not comparison.within_noise(leader, variant, metric)
    ]
    if not beaten:
        return "the difference is within the noise."
    if len(beaten) == len(others):
        best = "lowest" if comparison.is_lower_better(metric) else "highest"
        return f"{leader.label} clearly has the {'fewest' if metric == 'mean_length' else best}."
    labels = ", ".join(beaten)
    if len(beaten) > _MAX_LISTED_VARIANTS:
        labels = f"{len(beaten)} of the other {len(others)}"
    return f"{leader.label} beats {labels}. The rest are within the noise of it."


def iter_csv_rows(comparison: Comparison) -> Iterator[list[Any]]:
    """Yield a row per variant of a parameter study, and otherwise per variant and episode bin."""
    rows = _iter_study_rows(comparison) if comparison.x_axis else _iter_curve_rows(comparison)
    for row in rows:
        yield [None if isinstance(cell, float) and math.isnan(cell) else cell for cell in row]


def _iter_study_rows(comparison: Comparison) -> Iterator[list[Any]]:
    names = comparison.varied_names
    yield ["variant", "seeds", *names, "metric_mean", "metric_mean_margin"]
    for variant in comparison.variants:
        values = [getattr(variant.settings, name) for name in names]
        values = [format_setting_value(x) if isinstance(x, tuple) else x for x in values]
        estimate = variant.estimate("metric_mean") or (None, None)
        yield [variant.label, variant.completed_seed_count, *values, *estimate]


def _iter_curve_rows(comparison: Comparison) -> Iterator[list[Any]]:
    curves = {"returns": "return", "lengths": "length"}
    curves |= {"metric": "metric"} if comparison.metric else {}
    headings = [name + suffix for name in curves.values() for suffix in ("", "_margin")]
    yield ["variant", "seeds", "episode", *headings]
    for variant in comparison.variants:
        columns = [
            get_column(curve).tolist()
            for curve in curves
            for get_column in (variant.mean, variant.band)
        ]
        for row in zip(variant.episodes.tolist(), *columns, strict=True):
            yield [variant.label, variant.completed_seed_count, *row]
