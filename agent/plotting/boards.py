"""Plot of a world's grid, with state values, policy arrows and the most likely path."""

from typing import Any, NamedTuple

import numpy as np

from agent.learning.types import QTable
from agent.solver.policies import (
    compute_state_values,
    drop_full_ties,
    get_greedy_mask,
    make_greedy_policy,
    normalize_rows,
)
from envs.model import DIRECTION_OFFSETS, BoolArray, FloatArray
from envs.world import Grid, World

_TILE_STYLES = {"H": ("hole", "#222222"), "C": ("cliff", "#222222"), "G": ("goal", "#E69F00")}
_TILE_STYLES |= {"#": ("", "#888888"), " ": ("", "white")}
_MAX_LABELLED_TILES = 150
_MAX_ARROW_TILES = 2500
_MAX_TABLE_ROWS = 40
_MAX_LABELLED_CELLS = 400
_MAX_GRID_LINES = 40
_LIGHT_BACKGROUND_THRESHOLD = 0.55  # The position on the colour map above which text is black.


class BoardTable(NamedTuple):
    """The contents of a plotted board."""

    world: World
    q: QTable
    policy: FloatArray | None = None  # None selects the greedy policy of `q`.
    greedy_mask: BoolArray | None = None  # Every optimal action, if `policy` takes only some.
    exact_v: FloatArray | None = None  # Drawn for comparison, on a board that has room for it.

    @property
    def v(self) -> FloatArray:
        return compute_state_values(self.get_policy(), self.q)

    def get_policy(self) -> FloatArray:
        return make_greedy_policy(self.world, self.q) if self.policy is None else self.policy


def draw_board(axes: Any, table: BoardTable) -> None:
    world, q, policy = table.world, table.q, table.get_policy()
    if not world.grid:
        _draw_table(axes, world, q, policy)
        return
    grid, starts = world.grid, world.model.start_states if world.model else [0]
    start = int(starts[len(starts) // 2])
    layer, tile_count = grid.decode_state(start)[2], grid.row_count * grid.column_count
    states = np.minimum(np.arange(tile_count) * len(grid.layers) + layer, world.n_states - 1)
    tiles = np.array(list("".join(grid.tiles)))
    is_floor = ~np.isin(tiles, list(_TILE_STYLES)) | (world.reachable_mask[states] & (tiles != " "))
    values = np.where(
        is_floor & world.reachable_mask[states], compute_state_values(policy, q)[states], np.nan
    )
    image = axes.imshow(np.ma.masked_invalid(values.reshape(grid.row_count, -1)), cmap="viridis")
    axes.figure.colorbar(image, ax=axes, label="Value of the state", shrink=0.7)
    _draw_tiles(axes, world, grid, np.where(is_floor, "F", tiles))

    policy_mask = drop_full_ties(get_greedy_mask(policy, world.action_mask), world.action_mask)
    font_size = _get_font_size(grid)
    for index in (
        np.flatnonzero(np.isfinite(values)).tolist() if tile_count <= _MAX_ARROW_TILES else ()
    ):
        (row, column), state = divmod(index, grid.column_count), states[index]
        colour = _get_text_colour(image, values[index])
        action_names, background = [], image.to_rgba(values[index])
        for action in np.flatnonzero(policy_mask[state]).tolist():
            direction = world.directions[action] if world.directions else ""
            if direction:
                row_offset, column_offset = (
                    0.24 * offset for offset in DIRECTION_OFFSETS[direction]
                )
                style = {"head_width": 0.13, "width": 0.02, "length_includes_head": True}
                axes.arrow(
                    column,
                    row,
                    column_offset,
                    row_offset,
                    color=colour,
                    zorder=4,
                    linewidth=0,
                    **style,
                )
            else:
                action_names.append(world.actions[action])
        if tile_count <= _MAX_LABELLED_TILES:
            _draw_text(
                axes, column, row + 0.37, f"{values[index]:.3g}", colour, font_size, background
            )
        _draw_text(
            axes,
            column,
            row,
            "/".join(action_names)
            if tile_count <= _MAX_LABELLED_TILES
            else "/".join(action_names)[:1],
            colour,
            font_size,
        )
    legend = []
    if axes.patches:
        is_every_move_drawn = np.array_equal(
            policy_mask, drop_full_ties(policy > 0, world.action_mask)
        )
        legend.append(f"Arrows: its {'moves' if is_every_move_drawn else 'likeliest moves'}.")
    if not policy_mask[world.reachable_mask].any():
        legend.append("It chooses every move equally often.")
    elif world.model and world.directions:
        _draw_path(axes, world, grid, policy, start)
        legend.append("Orange: its likeliest route.")
    caption = f"{grid.layers[layer].caption}\n{' '.join(legend)}"
    axes.set_xlabel(caption.strip(), parse_math=False)


def _draw_tiles(axes: Any, world: World, grid: Grid, tiles: np.ndarray) -> None:
    from matplotlib.colors import to_rgba

    colours = [
        to_rgba(_TILE_STYLES[tile][1]) if tile in _TILE_STYLES else (0, 0, 0, 0) for tile in tiles
    ]
    axes.imshow(np.reshape(colours, (grid.row_count, grid.column_count, 4)))
    for index in (
        np.flatnonzero(np.isin(tiles, ["H", "C", "G"])).tolist()
        if len(tiles) <= _MAX_LABELLED_TILES
        else ()
    ):
        label, colour = (
            world.get_event_name(_TILE_STYLES[tiles[index]][0]),
            "black" if tiles[index] == "G" else "white",
        )
        _draw_text(
            axes,
            index % grid.column_count,
            index // grid.column_count,
            label,
            colour,
            _get_font_size(grid),
        )
    for (row, column), marker in grid.layers[0].labels.items():
        _draw_text(axes, column - 0.36, row - 0.36, marker, "black", 11, "white")
    for row, column in grid.fences:
        axes.plot([column + 0.5] * 2, [row - 0.5, row + 0.5], color="black", linewidth=4, zorder=5)
    for axis, tile_count, origin in zip(
        (axes.yaxis, axes.xaxis),
        (grid.row_count, grid.column_count),
        grid.axis_origin or (None, None),
        strict=True,
    ):
        ticks = range(0, tile_count, tile_count // 16 + 1) if origin is not None else range(0)
        axis.set_ticks(ticks, [str(tick + (origin or 0)) for tick in ticks])
        axis.set_ticks(
            np.arange(tile_count + 1) - 0.5 if tile_count <= _MAX_GRID_LINES else [], minor=True
        )
    axes.grid(which="minor", color="white", linewidth=1.5)
    axes.tick_params(which="both", length=0)
    axes.spines[:].set_visible(False)


def _draw_path(axes: Any, world: World, grid: Grid, policy: FloatArray, start: int) -> None:
    from agent.solver.reachability import find_most_likely_path

    positions = [
        grid.decode_state(state)
        for state in find_most_likely_path(world, normalize_rows(policy), start)
    ]
    # Only the displayed layer.
    positions = [position for position in positions if position[2] == positions[0][2]]
    rows, columns, _ = np.transpose(positions)
    width = max(1.5, min(9, 60 / max(grid.row_count, grid.column_count)))
    axes.plot(
        columns, rows, color="#E69F00", linewidth=width, alpha=0.8, solid_capstyle="round", zorder=3
    )
    axes.plot(columns[0], rows[0], "o", color="#E69F00", markersize=2 * width, zorder=3)


def _draw_table(axes: Any, world: World, q: QTable, policy: FloatArray) -> None:
    """Plot the Q-table as a heat map, for a world that has no grid."""
    states = np.flatnonzero(~world.terminal_mask)[:_MAX_TABLE_ROWS]
    image = axes.imshow(np.ma.masked_invalid(q[states]), cmap="viridis", aspect="auto")
    axes.figure.colorbar(image, ax=axes, label="Q-value", shrink=0.7)
    axes.set_xticks(range(len(world.actions)), world.actions, parse_math=False)
    axes.set_yticks(
        range(len(states)), list(map(world.get_state_name, states.tolist())), parse_math=False
    )
    for row, action in (
        np.argwhere(np.isfinite(q[states])).tolist()
        if q[states].size <= _MAX_LABELLED_CELLS
        else ()
    ):
        value, marker = q[states[row], action], "*" if policy[states[row], action] else ""
        _draw_text(
            axes,
            action,
            row,
            f"{value:.4g}{marker}",
            _get_text_colour(image, value),
            10,
        )
    truncation_note = (
        f" These are the first {_MAX_TABLE_ROWS} states."
        if np.sum(~world.terminal_mask) > _MAX_TABLE_ROWS
        else ""
    )
    axes.set_xlabel(f"* marks its moves.{truncation_note}")


def _get_font_size(grid: Grid) -> float:
    return min(11, 110 / grid.column_count, 60 / grid.row_count)


def _get_text_colour(image: Any, value: float) -> str:
    return "white" if image.norm(value) < _LIGHT_BACKGROUND_THRESHOLD else "black"


def _draw_text(
    axes: Any, x: float, y: float, text: str, colour: str, font_size: float, background: Any = None
) -> None:
    if text:
        box = {"facecolor": background, "linewidth": 0, "pad": 0.6} if background else None
        axes.text(
            x,
            y,
            text,
            color=colour,
            size=font_size,
            ha="center",
            va="center",
            zorder=6,
            bbox=box,
            parse_math=False,
        )
