"""The text layer of a grid board. Without pixel support, it is the only layer."""

import numpy as np
from rich.cells import cell_len

from envs.model import DIRECTION_OFFSETS, NO_SLIP
from tui.formatting.numbers import (
    format_compact_count,
    format_fixed_width,
    get_bar_glyph,
    get_decimal_count,
)
from tui.formatting.spans import ARROWS, Span, mark_bootstrap_value, mark_updated_value
from tui.rendering.canvas import Canvas
from tui.rendering.interpolation import get_actual_direction
from tui.rendering.players import find_player_cells
from tui.rendering.rasterizer import get_wedge_colours, has_arrow_sprites
from tui.rendering.scene import get_action_glyph
from tui.rendering.tiles import VisibleTiles
from tui.theme import MAX_BRIGHTNESS

_TILE_EVENTS = {"H": "hole", "C": "hole", "G": "goal"}
_SPRITE_GLYPHS = {"passenger": "@", "flag": "!", "portal": ""}
_SLIP_GLYPHS = {"left": "««", "right": "»»", "up": "↑↑", "down": "↓↓"}


class TileLabeler:
    def __init__(self, board: Canvas, tiles: VisibleTiles) -> None:
        self.board, self.tiles, self.scene = board, tiles, tiles.scene
        self.world, self.supports_pixels = tiles.scene.world, board.supports_pixels
        self.width, self.row_count = tiles.layout.tile_width, tiles.layout.text_row_count
        self.has_arrow_sprites = self.supports_pixels and has_arrow_sprites(tiles)
        greedy_mask = self.scene.get_greedy_actions(tiles.states)
        self.greedy_mask, self.is_suboptimal = (
            greedy_mask.tolist(),
            self.scene.find_suboptimal_states(tiles.states, greedy_mask).tolist(),
        )
        self.path_states = set(self.scene.path)
        # No label may cover these cells. Text markers and values are added as they are drawn.
        self.reserved_cells = find_player_cells(tiles) if self.supports_pixels else set()
        max_name_width = max(
            cell_len(self._get_state_name(state)) for state in (0, tiles.states.max())
        )
        # In a one-row tile, the action shares the row with the state name.
        action_width = 0 if self.row_count > 1 else 2
        self.has_names = max_name_width + action_width <= self.width and not tiles.grid.axis_origin
        is_narrow = self.width < (12 if self.scene.wedge_values is not None else 9)
        if (
            self.row_count == 1
            and is_narrow
            and (self.scene.has_numbers or self.scene.wedge_values is not None)
        ):
            self.has_names = self.has_names and self.world.n_states <= 16

    def draw_labels(self) -> None:
        tiles, layout = self.tiles, self.tiles.layout
        if not self.supports_pixels:
            self._draw_grid_lines()
        wedge_colours = get_wedge_colours(tiles) if self.scene.wedge_values is not None else None
        states, kinds, tile_colours = (
            tiles.states.tolist(),
            tiles.kinds.tolist(),
            tiles.colours.tolist(),
        )
        for i, j in np.argwhere(tiles.kinds != " ").tolist():
            state, kind, tile_colour = states[i][j], kinds[i][j], tile_colours[i][j]
            tile = self.board.get_region(
                j * layout.pitch_x, i * layout.pitch_y // 2, self.width, self.row_count
            )
            if not self.supports_pixels:
                tile.fill_background(
                    0, 0, self.width, self.row_count, "deep" if kind in "HC" else tile_colour
                )
            if kind == "#" and not self.supports_pixels:
                for y in range(self.row_count):
                    tile.draw_text(0, y, "░" * self.width, "auto", "brick")
            is_occupied = self.supports_pixels and state == self.scene.agent and self.width < 20
            if (
                wedge_colours is not None
                and tiles.is_active[i, j]
                and self._fits_q_values
                and not is_occupied
            ):
                self._draw_q_values(tile, state, self.greedy_mask[i][j], wedge_colours[i, j])
            left = self._draw_state_name(tile, state, kind, tile_colour)
            self._draw_centre(
                tile.get_region(left, 0, self.width, self.row_count), i, j, tile_colour
            )
            self._draw_corners(tile, i, j, tile_colour)
        self._draw_slip()

    @property
    def _fits_q_values(self) -> bool:
        return self.width >= 11 and self.row_count >= 3

    def _get_state_name(self, state: int) -> str:
        return self.world.get_state_name(int(state))

    def _draw_state_name(self, tile: Canvas, state: int, kind: str, tile_colour: str) -> int:
        """Draw the state's name. Return the width that it occupies in a one-row tile."""
        scene, name = self.scene, self._get_state_name(state)
        markers = [
            *([Span(f"!{name}", "bad bold reverse")] if state in scene.flagged_states else []),
            *([mark_updated_value(name)] if state in (scene.updated_cell or ())[:1] else []),
            *([mark_bootstrap_value(name)] if state == scene.bootstrap_state else []),
        ]
        is_large_tile = self.row_count >= 4 and self.width >= 12
        does_name_fit = self.has_names
        # The name would cover too much of the terrain.
        if (
            self.supports_pixels
            and kind in "HGC"
            and self.world.n_states > 16
            and not is_large_tile
        ):
            does_name_fit = (
                does_name_fit and self.row_count > 2 and cell_len(name) <= self.width // 2
            )
        if len(markers) > 1 and (
            is_large_tile or (self.row_count > 1 and not self.supports_pixels)
        ):
            self._draw_label(tile, markers[1], "", [(0, self.row_count - 1)])
        end = 0
        if markers:
            texts = [markers[0].text, name] if does_name_fit else []
            fitting = (
                text for text in texts if cell_len(text) <= self.width - (self.row_count == 1)
            )
            for text in (*fitting, "•"):
                label = markers[0]._replace(text=text)
                if (end := self._draw_label(tile, label, "", self._list_corners(text))) >= 0:
                    break
        elif does_name_fit and kind != "#":
            label = Span(name, "soft" if self.width < 6 else "auto")
            background = "water" if kind in "HC" else tile_colour
            end = self._draw_label(
                tile, label, background if self.supports_pixels else None, [(0, 0)]
            )
        return max(end, 0) if self.row_count == 1 and does_name_fit else 0

    def _list_corners(self, text: str) -> list[tuple[int, int]]:
        """Return the (x, y) positions for `text` in a tile, starting at the top left."""
        right, bottom = self.width - cell_len(text), self.row_count - 1
        corners = [(0, 0), (0, bottom), (right, 0), (right, bottom)]
        # Above a one-row tile is a row that no other label uses.
        has_free_row = self.row_count == 1 and self.tiles.layout.pitch_y > 2
        return [*corners, (0, -1)] if has_free_row else corners

    def _draw_label(
        self,
        tile: Canvas,
        label: Span,
        background: str | None,
        positions: list[tuple[int, int]],
        is_reserved: bool = False,
    ) -> int:
        """Draw `label` at the first of `positions` in `tile` where it covers no reserved cell.

        Return the x after it, or -1 if there is no such position.
        """
        left, top = tile.get_relative_offset(self.board)
        for x, y in positions:
            cells = [(left + x + offset, top + y) for offset in range(cell_len(label.text))]
            if (
                x >= 0
                and 0 <= top + y < self.board.height
                and self.reserved_cells.isdisjoint(cells)
            ):
                self.reserved_cells.update(cells if is_reserved else ())
                return (
                    self.board.draw_text(left + x, top + y, label.text, label.style, background)
                    - left
                )
        return -1

    def _draw_centre(self, tile: Canvas, i: int, j: int, tile_colour: str) -> None:
        scene, tiles = self.scene, self.tiles
        state, kind = tiles.states[i, j], tiles.kinds[i, j]
        spans = [] if self.supports_pixels else self._format_markers(i, j, tile.width)
        is_covered = self.supports_pixels and (
            state in (scene.agent, scene.opponent) or state in self.path_states
        )
        # Leave a space after the state name.
        available_width = tile.width - (tile.width < self.width)
        value_text = (
            self._format_value(i, j, available_width)
            if scene.has_numbers and tiles.is_active[i, j]
            else ""
        )
        y = (
            self.row_count // 2
            if not value_text
            else max(0, min(self.row_count // 2, self.row_count - 2))
        )
        if tiles.is_active[i, j] and not is_covered:
            spans += self._format_actions(i, j, tile.width - sum(len(span.text) for span in spans))
        elif kind in _TILE_EVENTS and not self.supports_pixels and self.row_count > 1:
            word = self.world.get_event_name(_TILE_EVENTS[kind])
            if len(word) + 3 <= tile.width and tiles.grid.row_count > 1:
                tile.draw_text(tile.width - len(word), 0, word, "auto")
        background = tile_colour if self.supports_pixels else None
        if scene.wedge_values is not None and self._fits_q_values:
            spans = spans[:1]
        if value_text and self.row_count == 1 and not (spans and "reverse" in spans[0].style):
            spans = [] if is_covered else [Span(value_text, "auto")]
        elif value_text and self.row_count > 1:
            positions = [((tile.width - len(value_text) + 1) // 2, y + 1), (0, self.row_count - 1)]
            label = Span(value_text, "auto bold")
            # If the player fills the tile, use the row at its feet.
            if self._draw_label(tile, label, background, positions, is_reserved=True) < 0:
                left, top = tile.get_relative_offset(self.board)
                self.board.draw_text(
                    left, top + self.row_count, value_text, label.style, background
                )
        x = (tile.width - sum(len(span.text) for span in spans) + 1) // 2
        if y == 0 and self.row_count > 1:  # The row is shared with the state name.
            x = tile.width - sum(len(span.text) for span in spans)
        left, top = tile.get_relative_offset(self.board)
        for span in spans:
            is_player, start = "reverse" in span.style, x
            x = tile.draw_text(x, y, span.text, span.style, "" if is_player else background)
            if is_player or span.text == value_text:
                self.reserved_cells.update((left + column, top + y) for column in range(start, x))

    def _format_markers(self, i: int, j: int, available_width: int) -> list[Span]:
        """Return the text markers that replace sprites."""
        tiles, scene = self.tiles, self.scene
        state, kind = tiles.states[i, j], tiles.kinds[i, j]
        position = int(tiles.layout.rows[i]), int(tiles.layout.columns[j])
        spans = []
        if state == scene.agent:
            spans.append(Span(" o " if available_width >= 7 else "o", "bold reverse"))
        if scene.opponent is not None and tiles.grid.decode_state(scene.opponent)[:2] == position:
            spans.append(Span("r", "slip bold reverse"))
        if kind in _TILE_EVENTS:
            spans.append(Span(self.world.event_names.get(kind, kind), "auto bold"))
        if label := tiles.layer.labels.get(position):
            suffix = _SPRITE_GLYPHS.get(tiles.layer.sprites.get(position, ""), "")
            spans.append(Span(label + suffix, "auto bold"))
        return spans

    def _format_actions(self, i: int, j: int, available_width: int) -> list[Span]:
        scene, state, directions = self.scene, self.tiles.states[i, j], self.world.directions
        actions = [action for action, is_best in enumerate(self.greedy_mask[i][j]) if is_best]
        if self.has_arrow_sprites:
            actions = [action for action in actions if not (directions and directions[action])]
        if (
            not actions
            and not self.supports_pixels
            and scene.action_scores is not None
            and available_width > 2
        ):
            return [Span("?", "auto")]
        style = (
            "route bold underline"
            if state in self.path_states and not self.supports_pixels
            else "auto bold"
        )
        return [
            Span(get_action_glyph(self.world, action), style)
            for action in actions[: max(0, min(available_width, 3))]
        ]

    def _format_value(self, i: int, j: int, available_width: int) -> str:
        """Return the tile's value as text, or "" if it does not fit."""
        value, colour_scale = float(self.tiles.values[i, j]), self.tiles.colour_scale
        available_width = min(available_width - (0 if self.tiles.layout.gap_x else 1), 7)
        if self.scene.value_kind == "count":
            return format_compact_count(value, available_width)
        magnitude = max(-colour_scale.low, colour_scale.high)
        decimal_count = min(
            3, get_decimal_count(magnitude, available_width + (magnitude < 1), colour_scale.low < 0)
        )
        if decimal_count or magnitude >= 5:
            return format_fixed_width(value, available_width, decimal_count)
        return (
            "" if self.supports_pixels else get_bar_glyph(self.tiles.levels[i, j] / MAX_BRIGHTNESS)
        )

    def _draw_corners(self, tile: Canvas, i: int, j: int, tile_colour: str) -> None:
        scene, tiles, state = self.scene, self.tiles, self.tiles.states[i, j]
        background, right, bottom = (
            tile_colour if self.supports_pixels else None,
            self.width - 1,
            self.row_count - 1,
        )
        position = int(tiles.layout.rows[i]), int(tiles.layout.columns[j])
        if self.row_count > 1 and not scene.has_numbers and tiles.is_active[i, j]:
            if not self.supports_pixels and scene.values is not None and scene.wedge_values is None:
                level = (
                    get_bar_glyph(tiles.levels[i, j] / MAX_BRIGHTNESS) * 2
                    if tiles.levels[i, j]
                    else ""
                )
                self._draw_label(tile, Span(level, "chart"), None, [(right - 1, 0)])
            if tiles.kinds[i, j] == "S" and scene.agent is None:
                tile.draw_text(right, 0, "S", "auto bold", background)
        label = tiles.layer.labels.get(position)
        if self.supports_pixels and label and self.row_count > 1:
            self._draw_label(tile, Span(label, "auto bold"), background, [(0, bottom)])
        if note := scene.annotations.get(state):
            fits = self.row_count > 2 and len(note) <= self.width and not scene.has_numbers
            text = note if fits else "•"
            positions = [(self.width - len(text), bottom), (0, bottom)]
            self._draw_label(tile, Span(text, "updated bold"), "", positions)
        if probability := scene.next_state_probabilities.get(state):
            style = "bad bold reverse" if tiles.kinds[i, j] == "H" else "good bold reverse"
            text = f"{probability:.0%}"
            top_left, bottom_left, top_right, *others = self._list_corners(text)
            self._draw_label(
                tile, Span(text, style), "", [top_right, bottom_left, *others, top_left]
            )
        if self.is_suboptimal[i][j]:
            self._draw_label(tile, Span("x", "bad bold reverse"), "", [(right, 0), (0, bottom)])
        if state == scene.selected_state:
            for y in range(1, self.row_count) or [0]:
                self._draw_label(tile, Span("▐", "warn bold"), "", [(0, y)])
                self._draw_label(tile, Span("▌", "warn bold"), "", [(right, y)])

    def _draw_q_values(
        self, tile: Canvas, state: int, greedy_mask: list[bool], colours: np.ndarray
    ) -> None:
        """Draw each action's Q-value at the tile edge in its direction."""
        assert self.scene.wedge_values is not None
        available_width = min(6, (self.width - 3) // 2)
        magnitude = max(-self.tiles.colour_scale.low, self.tiles.colour_scale.high)
        decimal_count = min(2, get_decimal_count(magnitude, available_width + (magnitude < 1)))
        for action, direction in enumerate(self.world.directions):
            text = (
                format_fixed_width(
                    float(self.scene.wedge_values[state, action]), available_width, decimal_count
                )
                if direction
                else ""
            )
            sides = {"left": 0, "right": self.width - len(text)}
            x = sides.get(direction, (self.width - len(text) + 1) // 2)
            y = {"up": 0, "down": self.row_count - 1}.get(direction, self.row_count // 2)
            style = "auto bold underline" if greedy_mask[action] else "auto"
            tile.draw_text(x, y, text, style, colours[action])

    def _draw_slip(self) -> None:
        step, layout = self.scene.last_step, self.tiles.layout
        is_crowded = (
            self.width < 5
            or self.scene.wedge_values is not None
            or self.scene.next_state_probabilities
        )
        if not step or step.slip == NO_SLIP or is_crowded:
            return
        direction = get_actual_direction(self.world, step)
        x, y = map(int, layout.get_tile_origin(*self.tiles.grid.decode_state(step.state)[:2]))
        row_offset, column_offset = DIRECTION_OFFSETS[direction]
        text = _SLIP_GLYPHS[direction] if self.width > 6 else ARROWS[direction]
        x += {0: (self.width - len(text) + 1) // 2, 1: self.width - 1, -1: 1 - len(text)}[
            column_offset
        ]
        y = y // 2 + {0: self.row_count // 2, 1: layout.pitch_y // 2 - 1, -1: -1}[row_offset]
        x, y = min(max(x, 0), self.board.width - len(text)), min(max(y, 0), self.board.height - 1)
        self._draw_label(self.board, Span(text, "slip bold"), "", [(x, y)])

    def _draw_grid_lines(self) -> None:
        layout, board = self.tiles.layout, self.board
        pitch = layout.pitch_y // 2
        for y in range(pitch - 1, board.height, pitch) if layout.gap_y else ():
            board.draw_text(0, y, "─" * board.width, "faint")
        for x in range(layout.pitch_x - 1, board.width, layout.pitch_x) if layout.gap_x else ():
            for y in range(board.height):
                board.draw_text(
                    x, y, "┼" if layout.gap_y and y % pitch == pitch - 1 else "│", "faint"
                )
        for position in self.tiles.grid.fences:
            x, y = map(int, layout.get_tile_origin(*position))
            for row in range(y // 2, y // 2 + self.row_count):
                board.draw_text(x + self.width, row, "█", "bold")
