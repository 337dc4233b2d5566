"""Line charts drawn with Braille dots."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from envs.model import FloatArray
from tui.rendering.axes import (
    SeekBar,
    XAxis,
    draw_seek_bar,
    draw_x_ticks,
    draw_y_ticks,
    widen_empty_range,
)
from tui.rendering.canvas import Canvas, truncate_text

_BRAILLE_BITS = np.array([[0x01, 0x08], [0x02, 0x10], [0x04, 0x20], [0x40, 0x80]])


class LineSeries(NamedTuple):
    x: FloatArray
    y: FloatArray
    style: str
    band: FloatArray | None = None
    label: str = ""  # Drawn at the line's end, so that lines are distinguishable without colour.

    def smooth_values(self) -> "LineSeries":
        """Return the series with each value averaged over a window of ±6% of its x."""
        first, last = np.searchsorted(self.x, [self.x * 0.94, self.x * 1.06 + 1e-9])

        def compute_window_means(values: FloatArray) -> FloatArray:
            sums = np.r_[0, np.cumsum(values)]
            return (sums[last] - sums[first]) / (last - first)

        return self._replace(
            y=compute_window_means(self.y),
            band=None if self.band is None else compute_window_means(self.band),
        )


def draw_line_chart(
    canvas: Canvas,
    series: Sequence[LineSeries],
    x_axis: XAxis,
    reference_level: float | None = None,
    timeline: SeekBar | None = None,
) -> None:
    """Draw `series`, with a dashed horizontal line at `reference_level` if given."""
    row_count = canvas.height - (2 if timeline else 1)
    plot = canvas.get_region(0, 0, canvas.width, row_count)
    if not (area := draw_line_plot(plot, series, x_axis, reference_level)):
        return
    left = area.get_relative_offset(canvas)[0]
    draw_x_ticks(canvas.get_region(left, canvas.height - 1, area.width, 1), x_axis)
    if timeline:
        draw_seek_bar(canvas.get_region(left, 0, area.width, row_count + 1), x_axis, timeline)


def draw_line_plot(
    canvas: Canvas,
    series: Sequence[LineSeries],
    x_axis: XAxis,
    reference_level: float | None = None,
) -> Canvas | None:
    """Draw `series` and the y axis. Return the region of the lines, or None if there are none."""
    series, row_count = [curve for curve in series if len(curve.x)], canvas.height
    if not series or row_count < 1:
        canvas.draw_centred_text(row_count // 2, "nothing to show yet", "muted")
        return None
    low, high = _compute_y_range(series, reference_level)
    left = draw_y_ticks(canvas, row_count, low, high)
    margin = min(max(len(curve.label) for curve in series), canvas.width // 4) + 1
    area = canvas.get_region(left, 0, canvas.width - left - margin, row_count)
    if area.width < 2:
        return None

    def to_dot_rows(y: FloatArray) -> FloatArray:
        return np.clip((high - y) / (high - low), 0, 1) * (4 * row_count - 1)

    if reference_level is not None:
        area.draw_text(
            0, int(to_dot_rows(np.array(reference_level))) // 4, "╌" * area.width, "muted"
        )
    lines, ends = [], []
    for curve in series:
        x = x_axis.to_fraction(curve.x) * (2 * area.width - 1)
        if curve.band is not None and np.isfinite(curve.band).all():
            columns, tops = _resample_series(x / 2, curve.y + curve.band)
            bottoms = _resample_series(x / 2, curve.y - curve.band)[1]
            for column, top, bottom in zip(
                columns, to_dot_rows(tops) // 4, to_dot_rows(bottoms) // 4, strict=True
            ):
                area.fill_background(column, int(top), 1, int(bottom - top) + 1, "bar")
        columns, values = _resample_series(x, curve.y)
        heights = np.rint(to_dot_rows(values)).astype(int)
        lines.append(_compute_braille_bits(area, columns, heights))
        ends.append(int(heights[-3:].mean()) // 4)
    _draw_lines(area, np.array(lines), [curve.style for curve in series])
    labels = canvas.get_region(left + area.width + 1, 0, margin, row_count)
    for curve, y in zip(series, _assign_label_rows(ends, row_count), strict=True):
        labels.draw_text(0, y, truncate_text(curve.label, margin - 1), f"{curve.style} bold")
    return area


def _compute_y_range(
    series: Sequence[LineSeries], reference_level: float | None
) -> tuple[float, float]:
    """Return the y range, clipping early outliers that would compress the rest."""
    values = np.concatenate([curve.y for curve in series])
    low, high = float(values.min()), float(values.max())
    if reference_level is not None:
        return widen_empty_range(min(low, reference_level), max(high, reference_level))
    lowest_median = min(float(np.median(curve.y)) for curve in series)
    if len(values) > 60 and lowest_median - low > 4 * (high - lowest_median) > 0:
        low = lowest_median - 3 * (high - lowest_median)
    return widen_empty_range(low, high)


def _resample_series(x: FloatArray, y: FloatArray) -> tuple[np.ndarray, FloatArray]:
    """Return one value per integer x, by averaging duplicates and interpolating gaps."""
    rounded = np.rint(x).astype(int)
    counts = np.bincount(rounded)
    occupied = np.flatnonzero(counts)
    columns = np.arange(occupied[0], occupied[-1] + 1)
    return columns, np.interp(
        columns, occupied, np.bincount(rounded, y)[occupied] / counts[occupied]
    )


def _compute_braille_bits(area: Canvas, columns: np.ndarray, heights: np.ndarray) -> np.ndarray:
    """Return the Braille bit pattern of each cell."""
    previous = np.r_[heights[0], heights[:-1]]
    # Connect each column to the previous one.
    start_heights = previous + np.sign(heights - previous)
    y = np.arange(4 * area.height)[:, None]
    dots = np.zeros((4 * area.height, 2 * area.width), np.bool_)
    dots[:, columns] = (y >= np.minimum(heights, start_heights)) & (
        y <= np.maximum(heights, start_heights)
    )
    return (dots.reshape(area.height, 4, area.width, 2) * _BRAILLE_BITS[:, None]).sum(axis=(1, 3))


def _draw_lines(area: Canvas, lines: np.ndarray, styles: list[str]) -> None:
    """Draw the lines. A cell has one colour, so overlapping lines alternate to stay visible."""
    for row, column in np.argwhere(lines.any(axis=0)).tolist():
        line_indices = np.flatnonzero(lines[:, row, column])
        dots = np.bitwise_or.reduce(lines[line_indices, row, column])
        area.draw_text(
            column, row, chr(0x2800 + dots), styles[line_indices[column % len(line_indices)]]
        )


def _assign_label_rows(preferred_rows: list[int], row_count: int) -> list[int]:
    """Return a distinct row for each label, as close to `preferred_rows` as possible."""
    order = sorted(range(len(preferred_rows)), key=lambda i: preferred_rows[i])
    assigned_rows, next_free_row = [0] * len(preferred_rows), 0
    for rank, i in enumerate(order):
        assigned_rows[i] = max(
            next_free_row, min(preferred_rows[i], row_count - (len(order) - rank))
        )
        next_free_row = assigned_rows[i] + 1
    return assigned_rows
