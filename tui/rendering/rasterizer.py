"""The pixel layer of a grid board: tiles, sprites and players."""

from functools import lru_cache
from itertools import pairwise

import numpy as np

from envs.model import DIRECTION_OFFSETS
from tui.rendering.players import compute_player_positions
from tui.rendering.scene import ColourScale
from tui.rendering.sprites import Pixels, blit, blit_centred, get_sprite, get_terrain
from tui.rendering.tile_layout import TileLayout
from tui.rendering.tiles import VisibleTiles, get_ramp_roles

_TERRAIN_SPRITES = {"H": "hole", "C": "cliff", "#": "wall"}
# For tiles that are too small for sprites.
_TILE_COLOURS = {"H": "deep", "C": "deep", "#": "brick", "G": "gold"}
_TAXI_LOCATION_COLOURS = {"R": "red", "G": "green", "Y": "yellow", "B": "blue"}
_QUARTER_TURNS = {"right": 0, "up": 1, "left": 2, "down": 3}
_BRIGHT_LEVEL = 6  # From this brightness level up, markings on a tile are dark.


def has_arrow_sprites(tiles: VisibleTiles) -> bool:
    """Return whether arrows are sprites instead of characters."""
    scene, layout = tiles.scene, tiles.layout
    is_large_tile = layout.tile_width >= 9 and layout.tile_height >= 7
    return is_large_tile and not scene.has_numbers and scene.wedge_values is None


def rasterize_board(tiles: VisibleTiles) -> Pixels:
    layout, tile_colours = tiles.layout, tiles.colours
    is_tiny = layout.tile_width < 3
    if is_tiny:
        tile_colours = tile_colours.copy()
        for kind, colour in _TILE_COLOURS.items():
            tile_colours[tiles.kinds == kind] = colour
    scaled = tile_colours.repeat(layout.pitch_y, axis=0).repeat(layout.pitch_x, axis=1)
    if layout.gap_x:
        scaled[:, layout.pitch_x - 1 :: layout.pitch_x] = ""
    if layout.gap_y:
        scaled[layout.pitch_y - 1 :: layout.pitch_y] = ""
    image = np.full((2 * layout.height, layout.width), "", object)
    image[: len(scaled)] = scaled[: len(image), : layout.width]
    if is_tiny:
        _draw_goals(image, tiles)
    else:
        _draw_tiles(image, tiles)
    _draw_fences(image, tiles)
    _draw_path(image, tiles)
    for sprite in compute_player_positions(tiles, tiles.scene.progress):
        blit(image, *sprite)
    return image


def _get_tile_pixels(image: Pixels, layout: TileLayout, i: int, j: int) -> Pixels:
    y, x = i * layout.pitch_y, j * layout.pitch_x
    return image[y : y + layout.tile_height, x : x + layout.tile_width]


def _draw_goals(image: Pixels, tiles: VisibleTiles) -> None:
    """Draw the goals of a subsampled map, whose rows may have been skipped."""
    for row, letters in enumerate(tiles.grid.tiles if tiles.layout.stride > 1 else ()):
        if "G" in letters:
            blit(
                image,
                get_sprite("treasure", 1, 1),
                *tiles.layout.get_tile_origin(row, letters.index("G")),
            )


def _draw_tiles(image: Pixels, tiles: VisibleTiles) -> None:
    scene, layout, grid = tiles.scene, tiles.layout, tiles.grid
    size = layout.tile_width, layout.tile_height
    treasure = get_sprite("treasure", *(side - 2 if size[1] >= 7 else side for side in size))
    if scene.wedge_values is not None:
        _draw_wedges(image, tiles)
    for i, j in np.argwhere(np.isin(tiles.kinds, list(_TILE_COLOURS))).tolist():
        tile, kind = _get_tile_pixels(image, layout, i, j), tiles.kinds[i, j]
        if kind != "G":
            blit(tile, get_terrain(_TERRAIN_SPRITES[kind], *size), 0, 0)
        # Shift it aside for the agent.
        elif tiles.states[i, j] == scene.agent and scene.progress == 1:
            blit_centred(tile, treasure, x_offset=size[0] // 5)
        else:
            blit_centred(tile, treasure)
    if grid.wind and size[1] >= 5 and scene.wedge_values is None:
        _draw_wind(image, tiles)
    for position, letter in tiles.layer.labels.items():
        if tiles.layer.agent_sprite != "agent":
            pad = np.full((max(1, size[1] // 4), size[0]), _TAXI_LOCATION_COLOURS[letter], object)
            x, y = layout.get_tile_origin(*position)
            blit(image, pad, x, y + size[1] - len(pad))
    for position, sprite_name in tiles.layer.sprites.items():
        pixels, (x, y) = get_sprite(sprite_name, *size), layout.get_tile_origin(*position)
        slack_x = size[0] - pixels.shape[1]
        left = slack_x // 2 if sprite_name == "portal" else slack_x
        blit(image, pixels, x + left, y + (size[1] - len(pixels)) // 2)
    if has_arrow_sprites(tiles):
        _draw_arrows(image, tiles)


def _draw_wind(image: Pixels, tiles: VisibleTiles) -> None:
    width, height = tiles.layout.tile_width, tiles.layout.tile_height
    for i, j in np.argwhere(tiles.is_active).tolist():
        wind, level = tiles.grid.wind[tiles.layout.columns[j]], tiles.levels[i, j]
        streak = get_ramp_roles(tiles.grid.scenery)[
            level - 3 if level >= _BRIGHT_LEVEL else level + 4
        ]
        gust = get_sprite("gust", max(1, width // 3), 2, shade=streak)[:: 1 if wind > 0 else -1]
        for x in (width - gust.shape[1], 0)[: min(abs(wind), 2)]:
            blit(_get_tile_pixels(image, tiles.layout, i, j), gust, x, height - 2)


def _draw_arrows(image: Pixels, tiles: VisibleTiles) -> None:
    scene, layout, directions = tiles.scene, tiles.layout, tiles.scene.world.directions
    greedy_mask = scene.get_greedy_actions(tiles.states)
    for i, j, action in np.argwhere(greedy_mask & tiles.is_active[:, :, None]).tolist():
        direction, state = directions[action] if directions else "", tiles.states[i, j]
        if (
            not direction
            or state == scene.opponent
            or (state == scene.agent and scene.progress == 1)
        ):
            continue
        is_bright, is_tied = tiles.levels[i, j] >= _BRIGHT_LEVEL, greedy_mask[i, j].sum() > 1
        colour = "shade" if is_bright else "gleam"
        if scene.updated_cell == (state, action):
            colour = "amber" if is_bright else "gold"
        length = 3 if is_tied else max(5, layout.tile_height * 2 // 3)
        arrow = np.rot90(
            get_sprite("arrow", length, length, shade=colour), _QUARTER_TURNS[direction]
        )
        row_offset, column_offset = (
            2 * offset if is_tied else 0 for offset in DIRECTION_OFFSETS[direction]
        )
        blit_centred(_get_tile_pixels(image, layout, i, j), arrow, column_offset, row_offset)


def _draw_wedges(image: Pixels, tiles: VisibleTiles) -> None:
    layout, world = tiles.layout, tiles.scene.world
    wedge_actions = _compute_wedge_actions(
        world.directions, len(world.actions), layout.tile_width, layout.tile_height
    )
    colours = get_wedge_colours(tiles)
    for i, j in np.argwhere(tiles.is_active).tolist():
        _get_tile_pixels(image, layout, i, j)[:] = np.append(colours[i, j], "")[wedge_actions]


def get_wedge_colours(tiles: VisibleTiles) -> Pixels:
    """Return each action's wedge colour. The scale extends lower, as Q can be below every V."""
    assert tiles.scene.wedge_values is not None
    low, high = tiles.colour_scale
    colour_scale = ColourScale(low - 0.3 * (high - low) if low else 0, high)
    return get_ramp_roles(tiles.grid.scenery)[
        colour_scale.get_levels(tiles.scene.wedge_values[tiles.states])
    ]


@lru_cache(16)
def _compute_wedge_actions(
    directions: tuple[str, ...], count: int, width: int, height: int
) -> np.ndarray:
    """Return the action index of each pixel of a tile. Actions without directions get stripes."""
    y, x = np.meshgrid(
        *(np.linspace(-1, 1, 2 * side + 1)[1::2] for side in (height, width)), indexing="ij"
    )
    if not directions:
        return ((x + 1) / 2 * count).astype(int)
    projections = [
        DIRECTION_OFFSETS[direction][0] * y + DIRECTION_OFFSETS[direction][1] * x
        for direction in directions
        if direction
    ]
    return np.argmax(projections, axis=0)


def _draw_fences(image: Pixels, tiles: VisibleTiles) -> None:
    layout = tiles.layout
    for row, column in tiles.grid.fences if layout.gap_x else ():
        x, y = layout.get_tile_origin(row, column)
        fence = np.full((layout.pitch_y, 1), "cream", object)
        blit(image, fence, x + layout.tile_width, y)


def _draw_path(image: Pixels, tiles: VisibleTiles) -> None:
    layout = tiles.layout
    middle = (
        (layout.tile_width - 1) // 2,
        min(max(layout.tile_height // 2, 2), layout.tile_height - 1),
    )
    corners = [
        layout.get_tile_origin(*tiles.grid.decode_state(state)[:2]) for state in tiles.scene.path
    ]
    for start, end in pairwise(np.add(corners, middle) if corners else ()):
        x, y = np.linspace(start, end, int(abs(end - start).max()) + 1).round().astype(int).T
        inside = (x >= 0) & (x < image.shape[1]) & (y >= 0) & (y < image.shape[0])
        image[y[inside], x[inside]] = "route"
