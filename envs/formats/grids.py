"""Construction of a world from a rectangular tile map."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from envs.model import DIRECTION_OFFSETS, DIRECTIONS, GOAL, HOLE, NO_EVENT, build_model
from envs.transforms import Rewards
from envs.world import Grid, Layer, Position, World, WorldSource


@dataclass(frozen=True)
class GridRules:
    """The dynamics of a tile map. The defaults are those of FrozenLake-v1."""

    actions: tuple[str, ...] = DIRECTIONS
    slip: float = 2 / 3
    rewards: Rewards = (1.0, 0.0, 0.0)
    wind: tuple[int, ...] = ()  # The upward displacement in each column, in rows.
    # The reward for moving into a wall. None uses the step reward.
    wall_reward: float | None = None
    jumps: Mapping[Position, tuple[Position, float]] = field(default_factory=dict)


def build_grid_world(
    source: WorldSource, title: str, tiles: tuple[str, ...], rules: GridRules
) -> World:
    board = np.array([list(row) for row in tiles])
    row_count, column_count = board.shape
    state = np.flatnonzero(np.isin(board, ["S", "F"]))[:, None]
    row, column = np.divmod(state, column_count)

    def resolve_move(
        next_row: np.ndarray, next_column: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        next_row, next_column = (
            next_row.clip(0, row_count - 1),
            next_column.clip(0, column_count - 1),
        )
        is_blocked = board[next_row, next_column] == "#"
        return np.where(is_blocked, row, next_row), np.where(is_blocked, column, next_column)

    row_offset, column_offset = np.array([DIRECTION_OFFSETS[action] for action in rules.actions]).T
    wind = np.array(rules.wind)[column] if rules.wind else 0
    next_row, next_column = resolve_move(row + row_offset - wind, column + column_offset)
    next_state = next_row * column_count + next_column
    for origin, (destination, _) in rules.jumps.items():
        next_state[state[:, 0] == origin[0] * column_count + origin[1]] = (
            destination[0] * column_count + destination[1]
        )

    tile = board.ravel()[next_state]
    event = np.select([tile == "G", tile == "H"], [GOAL, HOLE], NO_EVENT)
    reward = np.select([tile == "G", tile == "H"], rules.rewards[:2], rules.rewards[2])
    if rules.wall_reward is not None:
        reward[next_state == state] = rules.wall_reward
    labels: dict[Position, str] = {}
    for jump_index, (origin, (destination, jump_reward)) in enumerate(rules.jumps.items()):
        reward[state[:, 0] == origin[0] * column_count + origin[1]] = jump_reward
        name = chr(ord("A") + jump_index % 26)
        labels |= {origin: name, destination: name.lower()}

    start = (board == "S").ravel() / np.sum(board == "S")
    cells = state * len(rules.actions) + np.arange(len(rules.actions))
    model = build_model(
        start, len(rules.actions), cells, 1.0, next_state, reward, event != NO_EVENT, event
    )
    deterministic_world = World(
        source,
        title,
        rules.actions,
        board.size,
        model,
        # Matches Gymnasium: 100 at 4x4, 200 at 8x8.
        limit=100 * max(1, max(row_count, column_count) // 4),
        grid=Grid(
            tiles, (Layer(labels=labels, sprites=dict.fromkeys(labels, "portal")),), wind=rules.wind
        ),
        directions=rules.actions,
        slip=0.0,
        rewards=None if rules.jumps or rules.wall_reward is not None else rules.rewards,
        defaults=get_lake_defaults(board.size),
    )
    return deterministic_world.apply_overrides(slip=rules.slip)


def get_lake_defaults(tile_count: int) -> dict[str, float]:
    """Return default settings for a lake of `tile_count` tiles.

    An optimistic initial Q drives exploration to distant tiles. A large lake needs a higher γ
    because the goal is distant, and a lower ε because random moves often end in a hole.
    """
    is_large = tile_count > 100
    return {
        "gamma": 0.997 if is_large else 0.99,
        "alpha": 0.5,
        "alpha_end": 0.03 if is_large else 0.01,
        "epsilon": 0.05 if is_large else 0.3,
        "epsilon_end": 0.01 if is_large else 0.05,
        "initial_q": 1.0,
        "episodes": max(10_000, 200 * tile_count),
    }
