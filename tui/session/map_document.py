"""The map editor's document, with undo and redo."""

from __future__ import annotations

from typing import Any

from agent import Run
from envs import InputError, World
from envs.formats.grids import GridRules, get_lake_defaults
from envs.formats.map_file import format_map_file
from envs.formats.maps import TILES, check_map_size
from envs.model import DIRECTION_OFFSETS
from envs.registry import build_world
from envs.transforms import Rewards
from envs.world import WorldSource

TileRows = tuple[str, ...]
_BLANK_MAP = ("SFFF", "FFFF", "FFFF", "FFFG")
_DEFAULT_RULES = GridRules()


def is_editable_map(world: World) -> bool:
    """Return whether `world` is a tile map with a start tile, `rewards` and no wind."""
    grid = world.grid
    return bool(grid and world.rewards and not grid.wind and "S" in "".join(grid.tiles))


class MapDocument:
    def __init__(self, tiles: TileRows, slip: float, rewards: Rewards, gamma: float) -> None:
        self.tiles, self.slip, self.rewards, self.gamma = tiles, slip, rewards, gamma
        self.saved_text: str | None = self.text
        self.row = self.column = 0
        self._enabled_slip = slip or _DEFAULT_RULES.slip
        self._undo_stack: list[TileRows] = []
        self._redo_stack: list[TileRows] = []

    @classmethod
    def from_run(cls, run: Run) -> MapDocument:
        """Return a document for the world of `run`, or a blank lake if that is not editable."""
        world = run.world
        slip = _DEFAULT_RULES.slip if world.slip is None else world.slip
        if world.grid and world.rewards and is_editable_map(world):
            tiles = tuple(row.replace("C", "H") for row in world.grid.tiles)
            return cls(tiles, slip, world.rewards, run.settings.gamma)
        return cls(_BLANK_MAP, slip, _DEFAULT_RULES.rewards, get_lake_defaults(16)["gamma"])

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> MapDocument:
        tiles = tuple(map(str, saved["tiles"]))
        if len(set(map(len, tiles))) != 1 or not tiles[0] or set("".join(tiles)) - set(TILES):
            raise ValueError("its tiles are not a map")
        goal, hole, step = map(float, saved["rewards"])
        document = cls(tiles, float(saved["slip"]), (goal, hole, step), float(saved["gamma"]))
        document.saved_text = None
        return document

    def to_json(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("tiles", "slip", "rewards", "gamma")}

    @property
    def is_unsaved(self) -> bool:
        return self.text != self.saved_text

    @property
    def text(self) -> str:
        return format_map_file(self.tiles, self.slip, self.rewards, self.gamma)

    def build_world(self, name: str) -> World:
        if "S" not in "".join(self.tiles):
            raise InputError("The map has no start. Press s to place one.")
        return build_world(WorldSource(name, self.text))

    def toggle_slip(self) -> None:
        self.slip = 0.0 if self.slip else self._enabled_slip

    def move_cursor(self, direction: str) -> None:
        self.set_cursor(
            self.row + DIRECTION_OFFSETS[direction][0],
            self.column + DIRECTION_OFFSETS[direction][1],
        )

    def set_cursor(self, row: int, column: int) -> None:
        self.row = min(max(row, 0), len(self.tiles) - 1)
        self.column = min(max(column, 0), len(self.tiles[0]) - 1)

    def set_tile(self, tile: str) -> None:
        """Set the tile at the cursor. A new start tile replaces the old one."""
        rows = [row.replace("S", "F") if tile == "S" else row for row in self.tiles]
        rows[self.row] = rows[self.row][: self.column] + tile + rows[self.row][self.column + 1 :]
        self._apply_edit(tuple(rows))

    def resize(self, row_delta: int, column_delta: int) -> None:
        height, width = (
            max(1, len(self.tiles) + row_delta),
            max(1, len(self.tiles[0]) + column_delta),
        )
        check_map_size(height, width)
        self._apply_edit(tuple(row.ljust(width, "F")[:width] for row in (*self.tiles, "")[:height]))

    def undo(self) -> None:
        self._restore_tiles(self._undo_stack, self._redo_stack)

    def redo(self) -> None:
        self._restore_tiles(self._redo_stack, self._undo_stack)

    def _apply_edit(self, tiles: TileRows) -> None:
        if tiles != self.tiles:
            self._redo_stack = [tiles]
            self.redo()

    def _restore_tiles(
        self, source_stack: list[TileRows], destination_stack: list[TileRows]
    ) -> None:
        if source_stack:
            destination_stack.append(self.tiles)
            self.tiles = source_stack.pop()
            self.set_cursor(self.row, self.column)
