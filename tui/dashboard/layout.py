"""Computation of the main screen's panel positions."""

from typing import NamedTuple

from tui.rendering.bar_chart import MIN_FRAMED_HEIGHT


class Box(NamedTuple):
    x: int
    y: int
    width: int
    height: int


PanelBoxes = dict[str, Box]  # Keyed by panel name.

_MIN_COLUMN_WIDTH = 40
_UPDATE_HEIGHT, _FULL_UPDATE_HEIGHT = 7, 13  # The compact and the full height of the update panel.
_COMPACT_CHART_HEIGHT = 2
MIN_FRAMED_MATCH_HEIGHT = 5
MIN_FULL_MATCH_HEIGHT = 11  # A lower match panel cannot hold a move's feedback, or the review.
# Thresholds on the height between the header and the message line.
_SHORT_HEIGHT, _TALL_HEIGHT = 17, 26


class LayoutRequirements(NamedTuple):
    table_width: int  # The minimum width that shows every column.
    table_row_count: int
    board_shape: tuple[int, int] | None  # (tile rows, tile columns), or None for a graph.
    min_board_height: int  # For a flat board.
    has_wind: bool
    message_row_count: int
    lesson_rows: int
    move_rows: int  # The height of the move panel, or 0 outside manual mode.
    has_match: bool
    is_reviewing: bool
    has_source: bool
    prefers_chart: bool  # If True, the chart takes priority over the table.


def compute_layout(width: int, height: int, requirements: LayoutRequirements) -> PanelBoxes:
    boxes, bottom = {"top": Box(0, 0, width, 1)}, height - 1
    for name, rows in (
        ("message", requirements.message_row_count),
        ("lesson", requirements.lesson_rows),
    ):
        if rows:
            bottom -= rows
            boxes[name] = Box(0, bottom, width, rows)
    tile_rows, tile_columns = requirements.board_shape or (1, 1)
    is_flat = tile_columns >= 3 * tile_rows and tile_rows <= 4
    right_width = min(width // 2, 60) if tile_columns <= 5 or is_flat else min(2 * width // 5, 56)
    if is_flat and width > 120:
        right_width = width // 2
    right_width = min(max(right_width, requirements.table_width, _MIN_COLUMN_WIDTH), width - 34)
    lay_out = _lay_out_rows if is_flat else _lay_out_columns
    if requirements.has_source:
        lay_out = _lay_out_recording
    panels = lay_out(width - right_width, right_width, bottom - 1, requirements)
    return boxes | (
        _adapt_to_manual_mode(panels, requirements) if requirements.move_rows else panels
    )


def overlay_message(boxes: PanelBoxes, row_count: int) -> PanelBoxes:
    """Give the message `row_count` rows. Extra rows cover the panels above, which do not move."""
    if message := boxes.get("message"):
        bottom, row_count = message.y + message.height, max(row_count, message.height)
    else:
        bottom = boxes["lesson"].y
    overlay = Box(0, bottom - row_count, boxes["top"].width, row_count)
    return boxes | {"message": overlay} if row_count else boxes


def _stack_panels(x: int, width: int, top: int, **heights: int) -> PanelBoxes:
    boxes = {}
    for name, height in heights.items():
        if height > 0:
            boxes[name], top = Box(x, top, width, height), top + height
    return boxes


def _get_chart_height(free_row_count: int, requirements: LayoutRequirements) -> int:
    """Return the chart's height within `free_row_count`: framed, else compact, else 0."""
    if free_row_count >= MIN_FRAMED_HEIGHT or requirements.prefers_chart:
        return max(free_row_count, MIN_FRAMED_HEIGHT)
    return min(free_row_count, 4) if free_row_count >= _COMPACT_CHART_HEIGHT else 0


def _lay_out_columns(
    left_width: int, right_width: int, height: int, requirements: LayoutRequirements
) -> PanelBoxes:
    free_row_count = height - requirements.table_row_count
    # The whole table fits, but not with the update panel below it.
    # A graph cannot be scaled, so it keeps the whole left column.
    if 0 <= free_row_count < _UPDATE_HEIGHT + 3 and requirements.board_shape:
        chart = _get_chart_height(free_row_count, requirements)
        # Gives the board's four tile rows equal heights.
        rows = _UPDATE_HEIGHT + (height - 2 - _UPDATE_HEIGHT) % 4
        return _stack_panels(0, left_width, 1, board=height - rows, update=rows) | _stack_panels(
            left_width, right_width, 1, table=height - chart, chart=chart
        )
    rows = min(
        _FULL_UPDATE_HEIGHT,
        free_row_count
        if free_row_count >= _UPDATE_HEIGHT
        else max(_UPDATE_HEIGHT, height // 2 - 2, requirements.move_rows),
    )
    if height >= _TALL_HEIGHT and not requirements.board_shape:
        under_board = height // 2
    elif (
        height >= _TALL_HEIGHT and requirements.board_shape
    ):  # The board takes whole tile rows, and the chart takes the remainder.
        tile_rows, board_margin = requirements.board_shape[0], 2 + requirements.has_wind
        tile_height = min((height - MIN_FRAMED_HEIGHT - board_margin) // tile_rows, 12)
        under_board = min(height - board_margin - tile_rows * tile_height, height // 3)
        under_board = max(under_board, height // 4)
    else:
        under_board = _get_chart_height(3 if height > _SHORT_HEIGHT else 0, requirements)
    table = (
        min(height - rows, requirements.table_row_count + 4)
        if requirements.board_shape and height - rows > requirements.table_row_count + 10
        else height - rows
    )
    # The chart fits in the right column, so the board takes the whole left one.
    if table < height - rows:
        boxes = _stack_panels(0, left_width, 1, board=height)
    else:
        boxes = _stack_panels(0, left_width, 1, board=height - under_board, chart=under_board)
    return boxes | _stack_panels(
        left_width, right_width, 1, table=table, update=rows, chart=height - rows - table
    )


def _lay_out_rows(
    left_width: int, right_width: int, height: int, requirements: LayoutRequirements
) -> PanelBoxes:
    """Lay out a wide, flat board, such as the corridor or the cliff, across the full width."""
    is_corridor = bool(requirements.board_shape and requirements.board_shape[0] == 1)
    if height > _SHORT_HEIGHT:
        middle = min(_FULL_UPDATE_HEIGHT, max(9, height // 3 + 1))
        min_board_height = 9 if is_corridor else 10
    else:
        # Fit the corridor's five non-terminal states, or else two rows for each of four tiles.
        middle = _UPDATE_HEIGHT + 1 if is_corridor else min(_UPDATE_HEIGHT, max(height - 10, 6))
        middle = max(middle, requirements.move_rows)
        min_board_height = height - middle
    if requirements.min_board_height:
        middle = max(min(middle, height - requirements.min_board_height), _UPDATE_HEIGHT)
        min_board_height = max(
            min_board_height, min(requirements.min_board_height, height - middle)
        )
    board = (
        max(min_board_height, (height - middle) * 3 // 5)
        if height >= _TALL_HEIGHT
        else min_board_height
    )
    if not is_corridor and height >= _TALL_HEIGHT:
        board = 2 + 4 * ((board + 1) // 4 if height >= 30 else (board - 2) // 4)
        middle = min(middle, max(9, height - board - MIN_FRAMED_HEIGHT))
    chart = _get_chart_height(height - middle - board, requirements)
    board = max(height - middle - chart, 5)
    middle = height - board - chart
    return (
        _stack_panels(0, left_width + right_width, 1, board=board)
        | _stack_panels(0, left_width, 1 + board, update=middle)
        | _stack_panels(left_width, right_width, 1 + board, table=middle)
        | _stack_panels(0, left_width + right_width, 1 + board + middle, chart=chart)
    )


def _adapt_to_manual_mode(boxes: PanelBoxes, requirements: LayoutRequirements) -> PanelBoxes:
    """Replace the update panel and the chart with the move panel and the match.

    The board and the table stay where they are while watching.
    """
    move, match = boxes.pop("update"), boxes.pop("chart", None)
    if not requirements.has_match:
        return (
            _extend_panels_down(boxes | {"play": move}, match) if match else boxes | {"play": move}
        )
    if match is None:
        x, y, width, height = boxes["table"]
        boxes["table"] = Box(x, y, width, height - _COMPACT_CHART_HEIGHT)
        match = Box(x, y + height - _COMPACT_CHART_HEIGHT, width, _COMPACT_CHART_HEIGHT)
    if match.x < move.x and match.height >= requirements.move_rows:  # Directly below the board.
        move, match = match, move
    if requirements.is_reviewing and match.height < MIN_FULL_MATCH_HEIGHT:
        boxes["review"] = boxes.pop("table")
    return boxes | {"play": move, "match": match}


def _extend_panels_down(boxes: PanelBoxes, gap: Box) -> PanelBoxes:
    """Return `boxes`, with those directly above `gap` extended over it."""
    return {
        name: box._replace(height=box.height + gap.height)
        if box.y + box.height == gap.y and gap.x <= box.x < gap.x + gap.width
        else box
        for name, box in boxes.items()
    }


def _lay_out_recording(
    left_width: int, right_width: int, height: int, requirements: LayoutRequirements
) -> PanelBoxes:
    """Lay out a recording: board and table above, update panel and source below."""
    width, below = (
        left_width + right_width,
        min(max(_UPDATE_HEIGHT + 1, 2 * height // 5), 14, height - 6),
    )
    # A corridor needs little height.
    if requirements.board_shape and requirements.board_shape[0] == 1:
        below = max(below, height - max(requirements.table_row_count + 2, 14))
    source, above = width - min(max(width * 2 // 5, _MIN_COLUMN_WIDTH), 70), height - below
    step = _UPDATE_HEIGHT + 1 if below >= _UPDATE_HEIGHT + 4 else below
    return (
        _stack_panels(0, left_width, 1, board=above)
        | _stack_panels(left_width, right_width, 1, table=above)
        | _stack_panels(0, width - source, 1 + above, update=step, chart=below - step)
        | _stack_panels(width - source, source, 1 + above, source=below)
    )
