"""The positions of the players' sprites on a grid board."""

from typing import NamedTuple

import numpy as np

from envs.world import Position
from tui.rendering.interpolation import get_fall_position, interpolate_position
from tui.rendering.sprites import Pixels, get_sprite
from tui.rendering.tiles import VisibleTiles


class PlacedSprite(NamedTuple):
    pixels: Pixels
    x: int
    y: int


def find_player_cells(tiles: VisibleTiles) -> set[tuple[int, int]]:
    """Return the (x, y) terminal cells that the players cover at the end of the last step."""
    return {
        (x + column, (y + row) // 2)
        for pixels, x, y in compute_player_positions(tiles, progress=1)
        for row, column in np.argwhere(pixels != "").tolist()
    }


def compute_player_positions(tiles: VisibleTiles, progress: float) -> list[PlacedSprite]:
    """Return the sprites in drawing order, when `progress` of the last step is complete."""
    sprites: list[PlacedSprite] = []
    scene, grid, agent_sprite = tiles.scene, tiles.grid, tiles.layer.agent_sprite
    last, shift_unit = scene.last_step, tiles.layout.tile_width // 5

    def add_sprite(
        name: str, position: tuple[float, float], shift: int = 0, **colour_overrides: str
    ) -> None:
        width, height = tiles.layout.tile_width, tiles.layout.tile_height
        pixels = (
            get_sprite(name, width, height, **colour_overrides)
            if width > 2
            else _make_solid_sprite(colour_overrides, width, height)
        )
        slack_x, slack_y = width - pixels.shape[1], height - pixels.shape[0]
        x, y = tiles.layout.get_tile_origin(*position)
        left = slack_x if slack_x <= 4 and not shift else (slack_x + 1) // 2 + shift
        x, y = x + min(max(left, 0), slack_x), y + (slack_y + 1) // 2
        sprites.append(PlacedSprite(pixels, round(x), round(y)))

    def add_player(state: int, shift: int, **colour_overrides: str) -> None:
        position: Position = grid.decode_state(state)[:2]
        kind = grid.tiles[position[0]][position[1]]
        shift = -shift_unit - 1 if kind == "G" and not shift else shift
        add_sprite("fallen" if kind == "H" else agent_sprite, position, shift, **colour_overrides)

    is_shared = scene.opponent is not None and scene.agent is not None
    is_shared = (
        is_shared
        and grid.decode_state(scene.opponent or 0)[:2] == grid.decode_state(scene.agent or 0)[:2]
    )
    if scene.opponent is not None:
        opponent_colours = {"black": "plum", "white": "blush", "orange": "slip", "yellow": "plum"}
        add_player(scene.opponent, shift_unit + 1 if is_shared else 0, **opponent_colours)
    if scene.agent is None:
        return sprites
    if last and progress < 1:
        add_sprite(agent_sprite, interpolate_position(scene.world, grid, last, progress))
        return sprites
    if last and (cliff := get_fall_position(scene.world, grid, last)):
        add_sprite("fallen", cliff)
    add_player(scene.agent, -shift_unit - 1 if is_shared else 0)
    if is_shared:
        sprites[-1] = _clip_to_reveal(sprites[-1], sprites[0])
    return sprites


def _clip_to_reveal(front: PlacedSprite, back: PlacedSprite) -> PlacedSprite:
    """Return `front` without the columns that would cover the right half of `back`."""
    column_count = back.x + (back.pixels.shape[1] + 1) // 2 - front.x
    return front._replace(pixels=front.pixels[:, :column_count])


def _make_solid_sprite(colour_overrides: dict[str, str], width: int, height: int) -> Pixels:
    return np.full((height, width), colour_overrides.get("orange", "route"), object)
