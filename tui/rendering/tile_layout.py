"""Selection of a grid's tile size and visible range."""

import math
from typing import NamedTuple

import numpy as np

from envs.model import IntArray
from envs.world import Grid, Position
from tui.rendering.text import compute_scroll_offset

_MAX_TILE_HEIGHT = 24  # In pixels. A pixel is one column wide and half a row tall, so about square.
_MAX_TEXT_TILE_HEIGHT = 10
_MIN_READABLE_SIZE = (4, 2)


class TileLayout(NamedTuple):
    rows: IntArray  # The grid rows that are drawn. A very large map is subsampled by `stride`.
    columns: IntArray
    pitch_x: int  # The distance between tile origins, in pixels.
    pitch_y: int
    gap_x: int
    gap_y: int
    stride: int = 1

    @property
    def tile_width(self) -> int:
        return self.pitch_x - self.gap_x

    @property
    def tile_height(self) -> int:
        return self.pitch_y - self.gap_y

    @property
    def text_row_count(self) -> int:
        """The number of complete terminal rows in a tile."""
        return self.tile_height // 2

    @property
    def width(self) -> int:
        return len(self.columns) * self.pitch_x - self.gap_x

    @property
    def height(self) -> int:
        """The height in terminal rows."""
        return (len(self.rows) * self.pitch_y - self.gap_y + 1) // 2

    def get_tile_origin(self, row: float, column: float) -> tuple[float, float]:
        """Return the pixel (x, y) of the tile at `row` and `column`, which may be fractional."""
        column_offset, row_offset = (
            (column - self.columns[0]) / self.stride,
            (row - self.rows[0]) / self.stride,
        )
        if self.stride > 1:
            column_offset, row_offset = math.floor(column_offset), math.floor(row_offset)
        return float(column_offset * self.pitch_x), float(row_offset * self.pitch_y)

    def get_position(self, x: int, y: int) -> Position:
        """Return the grid position under the terminal cell (x, y)."""
        row = min(2 * y // self.pitch_y, len(self.rows) - 1)
        return int(self.rows[row]), int(self.columns[min(x // self.pitch_x, len(self.columns) - 1)])


def compute_tile_layout(
    grid: Grid,
    available_size: tuple[int, int],
    focus: Position,
    scroll_origin: Position,
    *,
    supports_pixels: bool,
    zoomed: bool,
) -> TileLayout:
    """Fit `grid` in `available_size` cells. A scrolling board stays near `scroll_origin`."""
    width, height = available_size
    pitch_x = (width + 1) // grid.column_count
    pitch_x = (
        pitch_x if pitch_x >= 5 else width // grid.column_count
    )  # Only tiles with gaps save a column, by omitting the last gap.
    pitch_y = min(
        2 * (height // grid.row_count),
        _MAX_TILE_HEIGHT if supports_pixels else _MAX_TEXT_TILE_HEIGHT,
    )
    is_readable = pitch_x >= 3 and pitch_y >= 2
    if not is_readable and supports_pixels and not zoomed and not grid.axis_origin:
        side = min(width // grid.column_count, 2 * height // grid.row_count)
        stride = (
            1 if side else math.ceil(max(grid.column_count / width, grid.row_count / (2 * height)))
        )
        rows, columns = (
            np.arange(0, grid.row_count, stride),
            np.arange(0, grid.column_count, stride),
        )
        return TileLayout(rows, columns, max(side, 1), max(side, 1), 0, 0, stride)

    if is_readable:
        pitch_y = min(pitch_y, max(2, 2 * round(pitch_x * (0.5 if pitch_x == 3 else 0.46))))
        pitch_x = min(pitch_x, max(8 if grid.row_count < 6 else 5, round(pitch_y * 1.6)))
    else:
        pitch_x, pitch_y = max(3, min(pitch_x, _MIN_READABLE_SIZE[0] + 1)), _MIN_READABLE_SIZE[1]
    has_gaps = pitch_x >= 5 and pitch_y >= 4
    gap_x = int(has_gaps or pitch_x >= 5 or bool(grid.fences and pitch_x >= 4))
    gap_y = int(has_gaps) if supports_pixels else 2 * (pitch_y >= 6)
    visible_rows = max(1, min(grid.row_count, 2 * height // pitch_y))
    visible_columns = max(1, min(grid.column_count, (width + gap_x) // pitch_x))
    top = compute_scroll_offset(scroll_origin[0], focus[0], visible_rows, grid.row_count)
    left = compute_scroll_offset(scroll_origin[1], focus[1], visible_columns, grid.column_count)
    rows, columns = np.arange(top, top + visible_rows), np.arange(left, left + visible_columns)
    return TileLayout(rows, columns, pitch_x, pitch_y, gap_x, gap_y)
