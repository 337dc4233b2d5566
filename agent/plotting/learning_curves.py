"""Plots of learning curves and parameter studies."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from agent.curve_metrics import CurveMetric
from envs.model import FloatArray, IntArray

# The Okabe-Ito palette, which is colour-blind safe. Line styles differ as well.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_LINE_STYLES = ("-", "--", "-.", ":")
_MAX_ZOOM_FRACTION = 0.6  # Zoom in if the later episodes span less of the y range than this.


class CurveSeries(NamedTuple):
    episodes: IntArray
    values: FloatArray
    label: str = ""
    band: FloatArray | None = None  # The half-width of each value's confidence interval.


class StudyLine(NamedTuple):
    label: str
    x: FloatArray
    means: FloatArray
    margins: FloatArray


class ParameterStudy(NamedTuple):
    setting: str
    lines: list[StudyLine]
    ticks: dict[float, str]  # The setting's values as text, keyed by x.
    is_linear: bool  # Whether x is the setting's value, as opposed to its index.
    episodes: str  # Describes the episodes that the means cover.


def draw_curves(axes: Any, curves: Sequence[CurveSeries], metric: CurveMetric) -> None:
    """Plot `metric` against episodes."""
    window = max(1, min(len(curve.episodes) for curve in curves) // 50) if metric.is_noisy else 1
    later_values = []
    for index, curve in enumerate(curves):
        style, values = _get_line_style(index), _compute_moving_average(curve.values, window)
        axes.plot(curve.episodes, values, label=curve.label, **style)
        if curve.band is not None:
            band = _compute_moving_average(curve.band, window)
            _shade_band(axes, curve.episodes, values, band, style["color"])
        is_zoomable = metric.is_noisy and not metric.is_fraction
        later_values.append(values[len(values) // 25 if is_zoomable else 0 :])
    full_range, visible_values = axes.get_ylim(), np.concatenate(later_values)
    # Exclude the first episodes from the y range if they would compress the rest.
    if len(visible_values) and 0 < np.ptp(visible_values) < _MAX_ZOOM_FRACTION * np.ptp(full_range):
        margin = 0.15 * np.ptp(visible_values)
        axes.set_ylim(
            max(visible_values.min() - margin, full_range[0]),
            min(visible_values.max() + margin, full_range[1]),
        )
    episodes_per_point = max(
        (int(np.diff(curve.episodes, prepend=0)[0]) for curve in curves if len(curve.episodes)),
        default=1,
    )
    mean_suffix = (
        f", mean of {window * episodes_per_point:,}" if window * episodes_per_point > 1 else ""
    )
    _label_axes(axes, "Episode", metric, mean_suffix)
    if any(curve.label for curve in curves):
        axes.legend(frameon=False, title="Shaded: 95% band of an episode's mean")


def draw_parameter_study(axes: Any, study: ParameterStudy, metric: CurveMetric) -> None:
    """Plot the mean of `metric` against one setting, with a line for each value of the others."""
    for index, line in enumerate(study.lines):
        style = _get_line_style(index)
        axes.plot(line.x, line.means, label=line.label, marker="o", markersize=3.5, **style)
        _shade_band(axes, line.x, line.means, line.margins, style["color"])
    if not study.is_linear:
        axes.set_xticks(range(len(study.ticks)), study.ticks.values(), parse_math=False)
    _label_axes(axes, study.setting, metric, f", mean over {study.episodes}")
    if len(study.lines) > 1:
        position = {"loc": "center left", "bbox_to_anchor": (1, 0.5)}
        axes.legend(frameon=False, title="Shaded: 95% band", **position)


def _get_line_style(index: int) -> dict[str, Any]:
    return {
        "color": COLOURS[index % len(COLOURS)],
        "linestyle": _LINE_STYLES[index % len(_LINE_STYLES)],
        "linewidth": 1.8,
    }


def _shade_band(axes: Any, x: Any, values: FloatArray, band: FloatArray, colour: str) -> None:
    axes.fill_between(x, values - band, values + band, color=colour, alpha=0.18, linewidth=0)


def _label_axes(axes: Any, x_label: str, metric: CurveMetric, suffix: str) -> None:
    axes.set_xlabel(x_label)
    axes.set_ylabel(metric.axis_label[0].upper() + metric.axis_label[1:] + suffix)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)


def _compute_moving_average(values: FloatArray, window: int) -> FloatArray:
    """Return the trailing moving average of `values` over `window` entries."""
    totals, ends = np.r_[0, np.cumsum(values)], np.arange(1, len(values) + 1)
    return (totals[ends] - totals[np.maximum(ends - window, 0)]) / np.minimum(ends, window)
