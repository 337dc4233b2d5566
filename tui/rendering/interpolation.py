"""Interpolation of the agent's (row, column) position during a step's animation."""

import math

from agent import Step
from envs import World
from envs.model import DIRECTION_OFFSETS, DIRECTIONS, HOLE, NO_SLIP
from envs.world import Grid, Position

_LEAN_DISTANCE = 0.3  # The displacement, in tiles, of a move that is blocked or slips.
# The fraction of a slip's animation spent moving in the chosen direction.
_SLIP_START_FRACTION = 0.35


def get_actual_direction(world: World, step: Step) -> str:
    """Return the direction in which the agent moved, or "" if the action is not a move."""
    if step.slip != NO_SLIP:
        return DIRECTIONS[step.slip]
    return world.directions[step.action] if world.directions else ""


def get_fall_position(world: World, grid: Grid, step: Step) -> Position | None:
    """Return the cliff tile that `step` entered before returning to the start, or None."""
    if (
        step.event != HOLE
        or step.terminated
        or not (direction := get_actual_direction(world, step))
    ):
        return None
    row, column, _ = grid.decode_state(step.state)
    return row + DIRECTION_OFFSETS[direction][0], column + DIRECTION_OFFSETS[direction][1]


def interpolate_position(
    world: World, grid: Grid, step: Step, progress: float
) -> tuple[float, float]:
    start = grid.decode_state(step.state)[:2]
    end = get_fall_position(world, grid, step) or grid.decode_state(step.next_state)[:2]
    chosen = DIRECTION_OFFSETS.get(
        world.directions[step.action] if world.directions else "", (0, 0)
    )
    lean, travelled = (0.0, 0.0), progress
    if step.slip != NO_SLIP:  # Start in the chosen direction, then turn to the slip's.
        travelled = max(0.0, (progress - _SLIP_START_FRACTION) / (1 - _SLIP_START_FRACTION))
        reach = _LEAN_DISTANCE * min(progress / _SLIP_START_FRACTION, 1 - travelled)
        lean = chosen[0] * reach, chosen[1] * reach
    if start == end:  # A blocked move bounces back.
        row_offset, column_offset = DIRECTION_OFFSETS.get(get_actual_direction(world, step), (0, 0))
        bump = _LEAN_DISTANCE * math.sin(math.pi * travelled)
        lean = lean[0] + row_offset * bump, lean[1] + column_offset * bump
    row, column = (
        a + (b - a) * travelled + offset for a, b, offset in zip(start, end, lean, strict=True)
    )
    return row, column
