"""Chart axes with rounded ticks, and the timeline below a chart."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from agent.analysis.formatting import format_number
from envs.model import FloatArray
from tui.formatting.numbers import format_compact_count
from tui.rendering.canvas import Canvas

_MAX_LINEAR_LENGTH = 100  # A longer axis is logarithmic, because most learning happens early.


class XAxis(NamedTuple):
    """A linear or logarithmic axis of episodes or steps. Episode n spans n - 1 to n."""

    end: float
    is_logarithmic: bool

    @classmethod
    def from_end(cls, end: float, first_known: float = 1) -> "XAxis":
        """Return an axis up to `end`, logarithmic if `end` exceeds `_MAX_LINEAR_LENGTH`.

        It stays linear if `first_known` is after the first 2% of the range.
        """
        return cls(max(end, 1), end > _MAX_LINEAR_LENGTH and first_known <= end / 50)

    def to_fraction(self, time: FloatArray | float) -> FloatArray:
        time = np.clip(time, 0, self.end)
        return np.log1p(time) / math.log1p(self.end) if self.is_logarithmic else time / self.end

    def from_fraction(self, fraction: FloatArray | float) -> FloatArray:
        fraction = np.asarray(fraction)
        return (
            np.expm1(fraction * math.log1p(self.end))
            if self.is_logarithmic
            else fraction * self.end
        )

    def get_column(self, time: float, width: int) -> int:
        """Return the column at the middle of the interval that ends at `time`."""
        middle = (self.to_fraction(time - 1) + self.to_fraction(time)) / 2
        return min(int(middle * width), width - 1)

    def get_ticks(self, width: int) -> list[int]:
        if self.is_logarithmic:
            return [10**power for power in range(int(math.log10(self.end)) + 1)]
        interval = max(1, int(round_up_tick_interval(self.end * 4 / width)))
        return sorted({1, *range(interval, int(self.end) + 1, interval)})


class SeekBar(NamedTuple):
    current: float
    maximum: float
    change_times: Sequence[float]  # The times at which settings changed.
    on_seek: Callable[[int], object] | None


def round_up_tick_interval(size: float) -> float:
    """Return the smallest of 1, 2, 5, 10, 20, ... times a power of ten that is >= `size`."""
    power = 10.0 ** math.floor(math.log10(size))
    return next(power * factor for factor in (1, 2, 5, 10) if power * factor >= size * (1 - 1e-9))


def widen_empty_range(low: float, high: float) -> tuple[float, float]:
    """Return a non-empty range. The range of a constant series is extended to 0."""
    if high - low <= 1e-9 * abs(high) + 1e-300:
        return min(low, 0.0), max(high, 0.0) if low or high else 1.0
    return low, high


def draw_y_ticks(
    canvas: Canvas,
    row_count: int,
    low: float,
    high: float,
    format_label: Callable[[float], str] = format_number,
    top_label: str = "",
) -> int:
    """Draw the y-axis tick labels, and return their width."""
    interval = round_up_tick_interval((high - low) / max(1.5, min(row_count / 2, 5)))
    values = (
        np.arange(math.ceil(low / interval - 1e-9), math.floor(high / interval + 1e-9) + 1)
        * interval
    )
    ticks = {
        min(int((high - value) / (high - low) * row_count), row_count - 1): format_label(
            round(value, 12)
        )
        for value in values.tolist()
    }
    if top_label:
        ticks[0] = top_label
    width = max(map(len, ticks.values()), default=0) + 2
    for y, text in ticks.items():
        canvas.draw_text(0, y, text.rjust(width - 1), "muted")
    return width


def draw_x_ticks(canvas: Canvas, x_axis: XAxis) -> None:
    next_free_x = 0
    for tick in x_axis.get_ticks(canvas.width):
        text = f"{tick:,}" if tick < 1e5 else format_compact_count(tick, 4)
        x = min(
            max(x_axis.get_column(tick, canvas.width) - len(text) // 2, 0), canvas.width - len(text)
        )
        if x >= next_free_x:
            next_free_x = canvas.draw_text(x, 0, text, "muted") + 1


def draw_seek_bar(canvas: Canvas, x_axis: XAxis, timeline: SeekBar) -> None:
    """Draw the timeline in the last row. A click or drag on the canvas seeks to that time."""
    width, y = canvas.width, canvas.height - 1
    current_x = x_axis.get_column(timeline.current, width)
    canvas.draw_text(0, y, "┄" * width, "faint")
    canvas.draw_text(0, y, "─" * (x_axis.get_column(timeline.maximum, width) + 1), "muted")
    canvas.draw_text(0, y, "━" * current_x, "accent")
    for change in timeline.change_times:
        canvas.draw_text(x_axis.get_column(change, width), y, "s", "warn bold")
    canvas.draw_text(current_x, y, "●", "accent bold")

    if not (on_seek := timeline.on_seek):
        return

    def make_click_handler(x: int, _: int) -> Callable[[], object]:
        time = math.ceil(x_axis.from_fraction((x + 0.5) / width)) if x < width - 1 else x_axis.end
        return partial(on_seek, int(min(time, timeline.maximum)))

    canvas.add_point_handler(make_click_handler)
