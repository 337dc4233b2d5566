"""Alignment of `ParsedCells`, which every format is parsed into, with a world's shape."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from agent.learning.types import QTable
from agent.serialization.tables.labels import parse_action_labels, parse_state_labels
from agent.solver.policies import make_q_table
from agent.solver.tolerances import INFINITY_SENTINEL
from envs.errors import InputError
from envs.model import BoolArray
from envs.registry import list_builtin_worlds, make_world
from envs.world import World


class ParsedCells(NamedTuple):
    """Either an array whose last axis is the action, or values with state and action labels."""

    values: Any
    states: Sequence[Any] | None = None
    actions: Sequence[Any] = ()
    is_sparse: bool = False  # True for a dict, which may omit unvisited entries.
    note: str = ""  # Describes any assumption that the parser made.


class AlignedTable(NamedTuple):
    q: QTable  # May contain non-finite values. Terminal rows keep their loaded values.
    missing_mask: BoolArray  # The cells that had no entry, and are set to 0.
    has_integer_dtype: bool
    note: str


def align_cells(cells: ParsedCells, world: World) -> AlignedTable:
    try:
        values = np.asarray(cells.values, np.float64)
    except (TypeError, ValueError, OverflowError):
        raise InputError("a table must be rows of numbers, all of one length.") from None
    is_present = np.ones(world.shape, np.bool_)
    if cells.states is not None:
        indices = _get_flat_indices(cells, cells.states, world)
        is_present = np.isin(np.arange(is_present.size), indices).reshape(world.shape)
        values, labelled_values = np.zeros(world.shape), values
        values.ravel()[indices] = labelled_values
    elif not _is_shape_compatible(values.shape, world):
        raise make_shape_error(values.shape, world)
    values, is_present = values.reshape(world.shape).copy(), world.fill_hidden_rows(is_present)
    # Only training on the model itself can tell the hidden states apart, and vary their values.
    if world.open_env or len(np.unique(values[list(world.hidden_states)])) == 1:
        world.fill_hidden_rows(values)
    q = make_q_table(world, values)
    q[world.terminal_mask] = np.nan_to_num(values[world.terminal_mask], posinf=0, neginf=0)
    has_integer_dtype = isinstance(cells.values, np.ndarray) and cells.values.dtype.kind in "iu"
    return AlignedTable(
        q,
        world.action_mask & world.reachable_mask[:, None] & ~is_present,
        has_integer_dtype,
        cells.note,
    )


def require_finite(q: QTable, world: World) -> QTable:
    if (is_invalid := world.action_mask & ~(abs(q) < INFINITY_SENTINEL)).any():
        state, action = np.argwhere(is_invalid)[0]
        value = "empty or NaN" if np.isnan(q[state, action]) else q[state, action]
        raise InputError(
            f"{world.format_cell_name(state, action)} is {value}. "
            "Every action that a state offers needs a finite value."
        )
    return q


def _is_shape_compatible(shape: tuple[int, ...], world: World) -> bool:
    """Return whether `shape` is (state, action) or (row, column, ..., action)."""
    grid = world.grid
    grid_shape = (grid.row_count, grid.column_count, len(world.actions)) if grid else None
    has_matching_size = math.prod(shape) == world.action_mask.size and len(shape) > 2
    return shape == world.shape or (has_matching_size and (*shape[:2], shape[-1]) == grid_shape)


def _get_flat_indices(cells: ParsedCells, states: Sequence[Any], world: World) -> np.ndarray:
    """Return the flat table index of each labelled value. Unreachable states may be omitted."""
    rows, columns = parse_state_labels(states, world), parse_action_labels(cells.actions, world)
    if rows is None or columns is None:
        raise _make_label_error(states, cells.actions, rows is None, world)
    indices = rows * len(world.actions) + columns
    counts = np.bincount(indices, minlength=world.action_mask.size).reshape(world.shape)
    missing = (
        world.action_mask & world.reachable_mask[:, None] & (world.fill_hidden_rows(counts) == 0)
    )
    missing &= world.has_model and not cells.is_sparse
    for is_invalid, problem in ((counts > 1, "is given twice"), (missing, "is missing")):
        if is_invalid.any():
            state, action = np.argwhere(is_invalid)[0]
            found_shape = (len(set(states)), len(set(cells.actions)))
            raise InputError(
                f"{world.format_cell_name(state, action)} {problem}."
                + (f" {make_shape_error(found_shape, world)}" if found_shape != world.shape else "")
            )
    return indices


def _make_label_error(
    states: Sequence[Any], actions: Sequence[Any], is_state_label: bool, world: World
) -> InputError:
    found_shape = (len(set(states)), len(set(actions)))
    labels, parse_labels = (
        (states, parse_state_labels) if is_state_label else (actions, parse_action_labels)
    )
    distinct = list(dict.fromkeys(labels))[:200]
    label = next(
        (label for label in distinct if parse_labels([label], world) is None), distinct[-1]
    )
    if (found_shape[0] != world.n_states and not is_state_label) or (
        found_shape != world.shape and str(label).isdigit()
    ):
        return make_shape_error(found_shape, world)
    if is_state_label:
        first, last = map(world.get_state_name, (0, world.n_states - 1))
        return InputError(f'"{label}" is not a state of {world.name}: use {first} to {last}.')
    names = ", ".join(world.actions[:8])
    return InputError(f'"{label}" is not an action of {world.name}: use {names}, or their numbers.')


def make_shape_error(shape: tuple[int, ...], world: World) -> InputError:
    message = (
        f"The table's shape is {'x'.join(map(str, shape)) or 'a single number'}, but {world.name} "
        f"needs {world.n_states}x{len(world.actions)}, with a row for each state and a column for "
        "each action."
    )
    side = math.isqrt(shape[0]) if shape else 0
    if shape == world.shape[::-1]:
        message += " It looks transposed."
    elif math.prod(shape) == world.action_mask.size:
        message += " It has the right number of values, in an order that we will not guess."
    elif matching_names := [
        entry.name for entry in list_builtin_worlds() if make_world(entry.name).shape == shape
    ]:
        message += f" It would fit --world {' or '.join(matching_names)}."
    elif shape[1:] == (4,) and side > 1 and side**2 == shape[0]:
        message += f" It would fit a {side}x{side} map."
    return InputError(message)
