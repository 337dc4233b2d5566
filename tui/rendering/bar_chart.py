"""The learning chart: one filled column per range of episodes, above a timeline."""

import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from envs.model import FloatArray
from tui.formatting.numbers import BAR_GLYPHS
from tui.rendering.axes import (
    SeekBar,
    XAxis,
    draw_seek_bar,
    draw_x_ticks,
    draw_y_ticks,
    widen_empty_range,
)
from tui.rendering.canvas import Canvas

_BLOCK_GLYPHS = np.array(list(f" {BAR_GLYPHS}"))
MIN_FRAMED_HEIGHT = 7  # With fewer rows, the chart has no frame and no axes.


_MAX_BEST_LINE_POSITION = 0.6  # As a fraction of the height, from the top.


class BarSeries(NamedTuple):
    episodes: FloatArray  # The last episode of each bin, or the episode of each sample.
    values: FloatArray
    format_value: Callable[[float], str]
    best: float | None = None  # The best possible value, drawn as a line.
    are_means: bool = True  # True for bin means, False for samples to interpolate.
    latest: float | None = None  # A more recent value than the last of `values`, if there is one.


def draw_bar_chart(canvas: Canvas, series: BarSeries, x_axis: XAxis, timeline: SeekBar) -> None:
    row_count = canvas.height - 2
    low, high = _compute_y_range(series, x_axis)
    top_label = series.format_value(high) if high == series.best else ""
    left = draw_y_ticks(canvas, row_count, low, high, series.format_value, top_label)
    area = canvas.get_region(left, 0, canvas.width - left - 1, row_count + 1)
    if area.width < 2 or row_count < 1:
        return
    best_position = 1.0 if series.best is None else (high - series.best) / (high - low)
    y = min(max(int(best_position * row_count - 0.5), 0), row_count - 1)
    if best_position < _MAX_BEST_LINE_POSITION:  # A lower line would be hidden by the columns.
        area.draw_text(0, y, "╌" * area.width, "faint")
    draw_bars(area, series, x_axis, timeline)
    if series.best is not None and best_position < _MAX_BEST_LINE_POSITION:
        label = "best average" if series.are_means else "best possible"
        area.draw_text(
            1,
            y,
            f" {label} " if top_label else f" {label} {series.format_value(series.best)} ",
            "muted",
        )
    draw_x_ticks(canvas.get_region(left, row_count + 1, area.width, 1), x_axis)


def draw_bars(area: Canvas, series: BarSeries, x_axis: XAxis, timeline: SeekBar) -> None:
    row_count, (low, high) = area.height - 1, _compute_y_range(series, x_axis)
    values = _resample_to_columns(series, x_axis, area.width)
    eighths = np.maximum(1, np.rint(np.clip((values - low) / (high - low), 0, 1) * 8 * row_count))
    has_separate_bars = (
        series.are_means and not x_axis.is_logarithmic and area.width >= 3 * x_axis.end
    )
    if has_separate_bars:  # One separate bar per episode.
        episode = np.ceil(x_axis.from_fraction((np.arange(area.width + 1) + 0.5) / area.width))
        eighths[np.diff(episode) > 0] = np.nan
    filled = np.fmin(np.fmax(eighths - 8 * np.arange(row_count)[::-1, None], 0), 8).astype(int)
    for y, blocks in enumerate(_BLOCK_GLYPHS[filled].tolist()):
        for match in re.finditer("[^ ]+", "".join(blocks)):
            area.draw_text(match.start(), y, match[0], "chart")
    if has_separate_bars and row_count > 1:
        for episode, value in zip(series.episodes.tolist(), series.values.tolist(), strict=True):
            text, x = series.format_value(value), x_axis.get_column(episode, area.width)
            height = max(1, round(np.clip((value - low) / (high - low), 0, 1) * 8 * row_count))
            y = row_count - 1 - (height + 7) // 8
            if len(text) < area.width / x_axis.end:
                style, background = ("bold", None) if y >= 0 else ("auto bold", "chart")
                area.draw_text(x - (len(text) + 1) // 2, max(y, 0), text, style, background)
    draw_seek_bar(area, x_axis, timeline)


def _resample_to_columns(series: BarSeries, x_axis: XAxis, width: int) -> FloatArray:
    """Return the series' value for each of `width` columns, or NaN where there is no data."""
    episodes, values = series.episodes, series.values
    if not len(values):
        return np.full(width, np.nan)
    edges = x_axis.from_fraction(np.arange(width + 1) / width)
    middles = (edges[:-1] + edges[1:]) / 2
    if not series.are_means:
        is_known = (edges[1:] >= episodes[0]) & (edges[:-1] <= episodes[-1])
        return np.where(is_known, np.interp(middles, episodes, values), np.nan)
    ends = np.r_[0, episodes]
    if edges[1] < 0.5 and not x_axis.is_logarithmic:  # Several columns per episode.
        return np.r_[values, np.nan][np.searchsorted(episodes, middles)]
    edges = np.minimum(edges, ends[-1])
    totals = np.interp(edges, ends, np.r_[0, np.cumsum(values * np.diff(ends))])
    with np.errstate(invalid="ignore"):
        return np.diff(totals) / np.diff(edges)


def _compute_y_range(series: BarSeries, x_axis: XAxis) -> tuple[float, float]:
    """Return the y range, clipping early outliers that would compress the rest."""
    values = _resample_to_columns(series, x_axis, 60)
    values = np.r_[values[np.isfinite(values)], [] if series.best is None else series.best]
    if not len(values):
        return 0.0, 1.0
    low, high = float(values.min()), float(values.max())
    if low >= 0:  # Leave headroom for the value labels above the bars.
        return widen_empty_range(
            0, high * 1.2 if series.are_means and not x_axis.is_logarithmic else high
        )
    if x_axis.is_logarithmic and len(values) > 30:
        low = max(low, high - 4 * (high - float(np.median(values))) - 0.2 * abs(high))
    return widen_empty_range(low, high)
