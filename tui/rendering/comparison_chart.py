"""A comparison's chart: its mean curves against episodes, or its means against one setting."""

import re

import numpy as np

from agent.analysis.comparison import Comparison
from agent.analysis.parameter_study import build_parameter_study
from agent.curve_metrics import CURVE_METRICS
from tui.formatting.spans import Span, make_muted_span
from tui.rendering.axes import XAxis
from tui.rendering.canvas import Canvas
from tui.rendering.line_chart import LineSeries, draw_line_chart, draw_line_plot

VARIANT_LETTERS = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"


def strip_setting_names(label: str) -> str:
    """Return a variant's `label` without the setting names."""
    return re.sub(r"\w+=", "", label)


def draw_comparison_chart(
    canvas: Canvas, comparison: Comparison, curve: str, selected_index: int, progress: list[Span]
) -> None:
    """Draw `curve`, which is "metric" or "lengths", with a band around the selected variant."""
    if comparison.x_axis:
        _draw_parameter_study(canvas, comparison, comparison.x_axis, progress)
        return
    metric = CURVE_METRICS[comparison.metric or "return" if curve == "metric" else "length"]
    series = [
        LineSeries(
            variant.episodes.astype(float),
            variant.mean(curve),
            f"series{index % 6}",
            variant.band(curve) if index == selected_index else None,
            f"{VARIANT_LETTERS[index % 26]} {strip_setting_names(variant.label)}",
        ).smooth_values()
        for index, variant in enumerate(comparison.variants)
    ]
    title = f"{comparison.variants[0].world.title}: {metric.axis_label}, smoothed"
    x_axis = XAxis.from_end(max(variant.settings.episodes for variant in comparison.variants))
    scale = [make_muted_span("episode, on a log scale" if x_axis.is_logarithmic else "episode")]
    band = [make_muted_span(f"shaded: the 95% band of {VARIANT_LETTERS[selected_index % 26]}")]
    draw_line_chart(canvas.draw_frame(title, progress, band, bottom_right=scale), series, x_axis)


def _draw_parameter_study(
    canvas: Canvas, comparison: Comparison, setting: str, progress: list[Span]
) -> None:
    study = build_parameter_study(comparison.variants, setting, comparison.varied_names)
    metric = CURVE_METRICS[comparison.metric or "return"]
    inside = canvas.draw_frame(
        f"{comparison.variants[0].world.title}: {metric.axis_label}",
        progress,
        [make_muted_span(f"mean over {study.episodes}")],
        bottom_right=[make_muted_span(setting)],
    )
    first_x = min(study.ticks)
    x_axis = XAxis(max(study.ticks) - first_x or 1, False)
    series = [
        LineSeries(line.x - first_x, line.means, f"series{index % 6}", label=line.label)
        for index, line in enumerate(study.lines)
        if np.isfinite(line.means).all()
    ]
    if area := draw_line_plot(
        inside.get_region(0, 0, inside.width, inside.height - 1), series, x_axis
    ):
        left, next_free_x = area.get_relative_offset(inside)[0], 0
        for x, text in study.ticks.items():
            column = left + round(float(x_axis.to_fraction(x - first_x)) * (area.width - 1))
            if (start := max(column - len(text) // 2, 0)) >= next_free_x:
                next_free_x = inside.draw_text(start, inside.height - 1, text, "muted") + 1
