"""Vectorized per-tile data for the visible part of a grid."""

from functools import lru_cache

import numpy as np

from envs.model import IntArray
from envs.world import Grid
from tui.rendering.scene import ColourScale, Scene
from tui.rendering.tile_layout import TileLayout
from tui.theme import MAX_BRIGHTNESS

_DEFAULT_LEVEL = 9  # The brightness of a board that shows no values.


class VisibleTiles:
    """Arrays indexed by visible (row, column)."""

    def __init__(self, scene: Scene, grid: Grid, layout: TileLayout) -> None:
        self.scene, self.grid, self.layout = scene, grid, layout
        layer = grid.decode_state(scene.focus)[2]
        self.layer = grid.layers[layer]
        self.kinds = _convert_to_array(grid.tiles)[np.ix_(layout.rows, layout.columns)]
        tile_indices = layout.rows[:, None] * grid.column_count + layout.columns
        self.states = np.minimum(tile_indices * len(grid.layers) + layer, scene.world.n_states - 1)
        self.is_active = scene.world.reachable_mask[self.states] & (
            (self.kinds == "S") | (self.kinds == "F")
        )
        self.values = scene.get_state_values(self.states)
        self.colour_scale = scene.colour_scale or ColourScale.from_values(
            self.values[self.is_active]
        )
        self.levels = self._compute_levels()
        self.colours = get_ramp_roles(grid.scenery)[self.levels]
        if scene.value_kind == "error":
            signed = np.where(
                self.values > 0,
                get_ramp_roles("over")[self.levels],
                get_ramp_roles("under")[self.levels],
            )
            self.colours = np.where(self.is_active, signed, self.colours)
        self.colours[self.kinds == " "] = ""

    def _compute_levels(self) -> IntArray:
        scene, values = self.scene, self.values
        if scene.values is None:
            levels = np.full(values.shape, _DEFAULT_LEVEL)
        elif scene.value_kind == "count":
            levels = ColourScale(0, max(self.colour_scale.high, 1)).get_levels(values)
        elif scene.value_kind == "error":
            magnitude = max(-self.colour_scale.low, self.colour_scale.high)
            levels = ColourScale(0, magnitude).get_levels(abs(values).round(12))
        else:
            levels = self.colour_scale.get_levels(values)
        if scene.visits is not None:
            levels = np.where(scene.visits[self.states].any(axis=-1), levels, 0)
        levels = np.where(self.is_active, levels, 0 if scene.values is not None else _DEFAULT_LEVEL)
        levels[self.kinds == "H"] = 3
        levels[self.kinds == "G"] = MAX_BRIGHTNESS
        return levels


@lru_cache(8)
def _convert_to_array(tiles: tuple[str, ...]) -> np.ndarray:
    return np.array([list(row) for row in tiles])


@lru_cache(16)
def get_ramp_roles(name: str) -> np.ndarray:
    return np.array([f"{name}:{level}" for level in range(MAX_BRIGHTNESS + 1)], object)
