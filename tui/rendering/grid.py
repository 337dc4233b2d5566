"""A grid world's board, with its axis labels and annotations."""

from functools import partial

from envs.world import Grid, Position
from tui.formatting.numbers import format_fixed_width
from tui.formatting.spans import Span, make_muted_span
from tui.rendering.canvas import Canvas
from tui.rendering.rasterizer import rasterize_board
from tui.rendering.scene import Scene
from tui.rendering.tile_labels import TileLabeler
from tui.rendering.tile_layout import TileLayout, compute_tile_layout
from tui.rendering.tiles import VisibleTiles

_GUTTER_WIDTH = 4  # For row numbers.


def draw_grid(canvas: Canvas, scene: Scene, grid: Grid, scroll_origin: Position) -> TileLayout:
    """Draw the tiles starting near `scroll_origin`, and return their layout."""
    is_corridor = (
        grid.row_count == 1 and bool(scene.world.event_names.get("F")) and canvas.height >= 4
    )
    left = _GUTTER_WIDTH if grid.axis_origin else 0
    top_margin = int(is_corridor or bool(grid.axis_origin))
    bottom_margin = min(2, canvas.height - 5) if is_corridor else int(bool(grid.wind))
    bottom_margin = max(0, bottom_margin)
    available_size = max(1, canvas.width - left), max(1, canvas.height - top_margin - bottom_margin)
    row, column, layer = grid.decode_state(scene.focus)
    layout = compute_tile_layout(
        grid,
        available_size,
        (row, column),
        scroll_origin,
        supports_pixels=canvas.supports_pixels,
        zoomed=scene.zoomed,
    )
    x, y = (
        left + (available_size[0] - layout.width) // 2,
        top_margin + (available_size[1] - layout.height) // 2,
    )
    board = canvas.get_region(x, y, layout.width, layout.height)
    if (board.width, board.height) != (layout.width, layout.height):
        return layout

    tiles = VisibleTiles(scene, grid, layout)
    if canvas.supports_pixels:
        board.draw_pixels(0, 0, rasterize_board(tiles))
    if layout.tile_width >= 3:
        TileLabeler(board, tiles).draw_labels()
    if on_select := scene.on_select:

        def make_click_handler(x: int, y: int) -> partial[object]:
            state = grid.encode_state(*layout.get_position(x, y), layer)
            return partial(on_select, min(state, scene.world.n_states - 1))

        board.add_point_handler(make_click_handler)

    def get_column_region(j: int, row: int) -> Canvas:
        return canvas.get_region(x + j * layout.pitch_x, row, layout.tile_width, 1)

    for j, column in enumerate(layout.columns.tolist()):
        if grid.wind and (wind := grid.wind[column]):
            get_column_region(j, y + layout.height).draw_centred_text(
                0, f"{'↑' if wind > 0 else '↓'}{abs(wind)}", "bold"
            )
        if grid.axis_origin:
            get_column_region(j, y - 1).draw_centred_text(
                0, str(grid.axis_origin[1] + column), "muted"
            )
    for i, row in enumerate(layout.rows.tolist() if grid.axis_origin else ()):
        assert grid.axis_origin
        middle = y + (i * layout.pitch_y + layout.text_row_count - 1) // 2
        canvas.draw_text(x - _GUTTER_WIDTH, middle, f"{grid.axis_origin[0] + row:3}", "muted")
    if is_corridor:
        event_names = scene.world.event_names
        line = [
            "o" if state == scene.agent else event_names.get(tile, tile)
            for state, tile in enumerate(grid.tiles[0])
        ]
        canvas.draw_centred_text(max(0, y - 2), "".join(line), "accent bold")
        _draw_corridor_values(
            canvas.get_region(x, y + layout.height, layout.width, bottom_margin), tiles
        )
    return layout


def _draw_corridor_values(canvas: Canvas, tiles: VisibleTiles) -> None:
    """Draw each tile's value below a one-row grid, and an arrow for the last bootstrap."""
    scene, layout = tiles.scene, tiles.layout
    updated = scene.updated_cell[0] if scene.updated_cell else None
    for j, state in enumerate(tiles.states[0].tolist()):
        style = {scene.bootstrap_state: "source bold", updated: "updated bold"}.get(state, "")
        spans = [
            make_muted_span("worth "),
            Span(_format_value(tiles.values[0, j], layout.pitch_x - 1), style),
        ]
        if not tiles.is_active[0, j]:
            word = scene.world.get_event_name("goal")
            word = word if len(word) <= layout.tile_width else "goal"
            spans = [Span(word, "accent")] if tiles.kinds[0, j] == "G" else []
        elif scene.values is None or scene.has_numbers:
            spans = []
        width = sum(len(span.text) for span in spans)
        spans = spans if width <= layout.tile_width else spans[-1:]
        width = sum(len(span.text) for span in spans)
        canvas.draw_spans(j * layout.pitch_x + (layout.tile_width - width + 1) // 2, 0, spans)
    if (
        updated is not None
        and scene.bootstrap_state is not None
        and abs(updated - scene.bootstrap_state) == 1
    ):
        x = (
            int(layout.get_tile_origin(0, min(updated, scene.bootstrap_state))[0])
            + layout.tile_width // 2
        )
        line = " learns from ".center(layout.pitch_x - 1, "─")
        if updated < scene.bootstrap_state:
            canvas.draw_spans(x, 1, [Span("◂", "updated"), Span(f"{line}╯", "source")])
        else:
            line = " teaches ".center(layout.pitch_x - 1, "─")
            canvas.draw_spans(x, 1, [Span(f"╰{line}", "source"), Span("▸", "updated")])


def _format_value(value: float, available_width: int) -> str:
    return format_fixed_width(float(value), min(6, available_width), 4) if value else "0"
