"""A framed board of any kind, which keeps its scroll position."""

from collections.abc import Iterable

from envs.world import Grid
from tui.formatting.spans import Span, make_muted_span
from tui.rendering.blackjack_board import describe_hand, draw_blackjack_board
from tui.rendering.canvas import Canvas, measure_spans
from tui.rendering.graph import draw_graph
from tui.rendering.grid import draw_grid
from tui.rendering.line_board import draw_line_board
from tui.rendering.scene import Scene
from tui.rendering.tile_layout import TileLayout


class BoardRenderer:
    def __init__(self) -> None:
        self._scroll_origin = (0, 0)

    def draw(
        self,
        canvas: Canvas,
        scene: Scene,
        top_right: Iterable[Span] = (),
        bottom_left: Iterable[Span] = (),
        bottom_right: Iterable[Span] = (),
    ) -> None:
        world, grid, top_right, bottom_left = (
            scene.world,
            scene.world.grid,
            list(top_right),
            list(bottom_left),
        )
        title = f"{world.title}, slippery" if world.slip else world.title
        if world.board == "blackjack":
            title += ", with and without a usable ace"
        if len(title) + measure_spans(top_right) + 6 > canvas.width:
            title = world.title
        inside = canvas.get_region(1, 1, canvas.width - 2, canvas.height - 2)
        if world.board == "line":
            draw_line_board(inside, scene)
        elif world.board == "blackjack":
            draw_blackjack_board(inside, scene)
            bottom_left = bottom_left or [make_muted_span(describe_hand(scene))]
        elif inside.width and inside.height and grid:
            layout = draw_grid(inside, scene, grid, self._scroll_origin)
            self._scroll_origin = int(layout.rows[0]), int(layout.columns[0])
            if not bottom_left and (caption := _get_caption(scene, grid, layout, inside)):
                bottom_left = [make_muted_span(caption)]
        elif inside.width and inside.height:
            self._scroll_origin = draw_graph(inside, scene, self._scroll_origin)
        canvas.draw_frame(title, top_right, bottom_left, bottom_right=bottom_right)


def _get_caption(scene: Scene, grid: Grid, layout: TileLayout, canvas: Canvas) -> str:
    row, column, layer = grid.decode_state(scene.focus)
    if layout.stride > 1:
        return f"one row and column in {layout.stride}; arrows zoom"
    if caption := grid.layers[layer].caption:
        full_caption = f"state {scene.focus}: {caption}"
        return (
            full_caption
            if len(full_caption) + 2 < canvas.width and not grid.axis_origin
            else caption
        )
    if (len(layout.rows), len(layout.columns)) != (grid.row_count, grid.column_count):
        return f"row {row}, column {column}"
    if grid.wind:
        return "↑1: the wind pushes one tile up"
    if not canvas.supports_pixels and scene.agent is not None:
        return "o: the agent; bars: what it values"
    return f"{scene.world.slip:.0%} of moves slip sideways" if scene.world.slip else ""
