"""Alignment of a table of V, which is read as a Q-table that has a single action."""

import re
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from agent.serialization.tables.container_parser import find_value_by_key
from agent.serialization.tables.csv_tokenizer import parse_cell, split_rows
from agent.serialization.tables.reader import RawTable
from agent.serialization.tables.validation import AlignedTable
from agent.solver.policies import make_q_table
from envs.errors import InputError
from envs.world import World

_MAX_HEADER_ROW = 10
_VALUE_KEY_PATTERNS = ("v|vtable|vvalues|values?|statevalues", "table|data|arr0")


def align_state_values(raw_table: RawTable, world: World) -> AlignedTable:
    """Return the table with each state's V in the column of every available action."""
    content = raw_table.content
    if isinstance(content, dict):
        values = find_value_by_key(_VALUE_KEY_PATTERNS, content)
        content = content if values is None else values
    rows = [cells for _, cells in split_rows(content)] if isinstance(content, str) else None
    if isinstance(content, dict):
        content = {state: [value] for state, value in content.items()}
    elif (array := _parse_unlabelled(content if rows is None else rows)) is not None:
        content = _reshape_to_column(array, world, content)
    elif rows:
        content = _select_value_column(rows) or content
    column_world = replace(world, actions=("V",), directions=(), model=None)
    try:
        column = RawTable(content).align_to_world(column_world)
    except InputError as error:  # Its messages are about a Q-table with the action "V".
        raise InputError(
            re.sub(r"Q\((.+?), V\)", r"V(\1)", str(error)).split(" Every action")[0]
        ) from None
    is_missing = column.missing_mask & world.action_mask & world.reachable_mask[:, None]
    return column._replace(q=make_q_table(world, column.q), missing_mask=is_missing)


def _select_value_column(rows: list[list[str]]) -> str | None:
    """Return a text with a state and a value in each row, if a header puts them elsewhere."""
    for index, header in enumerate(rows[:_MAX_HEADER_ROW]):
        names, body = [cell.lower() for cell in header], rows[index + 1 :]
        value_columns = [i for i, name in enumerate(names) if name in ("v", "v(s)", "value")]
        is_header = "state" in names and len(value_columns) == 1
        if is_header and names[:-1] != ["state"] and {*map(len, body)} == {len(names)}:
            state_column = names.index("state")
            lines = (f"{row[state_column]}\t{row[value_columns[0]]}" for row in body)
            return "\n".join(["state\tV", *lines])
    return None


def _parse_unlabelled(content: Any) -> np.ndarray | None:
    """Return `content` as an array if it holds nothing but numbers."""

    def parse_item(item: Any) -> Any:
        if isinstance(item, list | tuple):
            return list(map(parse_item, item))
        if isinstance(item, str) and (item := parse_cell(item)) is None:
            raise ValueError
        return item

    with suppress(TypeError, ValueError, RecursionError):
        if isinstance(content, list | tuple | np.ndarray):
            return np.array(parse_item(content), float)
    return None


def _reshape_to_column(array: np.ndarray, world: World, content: Any) -> Any:
    """Accept a value for each state, for each non-terminal state, or for each tile of a grid."""
    grid, is_vector = world.grid, array.size == max(array.shape, default=0)
    is_grid = grid is not None and array.shape[:2] == (grid.row_count, grid.column_count)
    if array.size == world.n_states and (is_vector or is_grid):
        return array.reshape(-1, 1)
    if is_vector and array.size == np.sum(~world.terminal_mask):
        column = np.zeros((world.n_states, 1))
        column[~world.terminal_mask, 0] = array.ravel()
        return column
    if isinstance(content, str) and array.shape[1:] == (2,):  # Rows of a state and its value.
        return content
    raise InputError(
        f"The table's shape is {'x'.join(map(str, array.shape))}, but V needs one value for each "
        f"of the {world.n_states:,} states of {world.name}."
    )
