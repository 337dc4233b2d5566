"""Detection of a CSV table's layout: title, header, state column, and long or wide format."""

import itertools
import re
from collections import Counter
from collections.abc import Sequence

from agent.serialization.tables.csv_tokenizer import (
    CsvRow,
    parse_cell,
    parse_columns,
    split_footer,
    split_rows,
)
from agent.serialization.tables.labels import parse_action_labels, parse_state_labels
from agent.serialization.tables.validation import ParsedCells, make_shape_error
from envs.errors import InputError
from envs.model import FloatArray
from envs.world import World

# A number with stray punctuation, such as (7.5).
_MALFORMED_NUMBER = re.compile(r"\W*\d+[.,]\d+\W*")
_COLUMN_ROLES = {
    "state": r"s|(state|obs|observation)s?(id|index|no|number)?|stateaction|level0",
    "action": r"a|(action|move)s?(id|index|name)?|level1|variable",
    "value": r"q|qsa|q?val(ue)?s?",
    "ignored": r"v|v?max(q|value)?|(best|greedy|argmax|policy)(action|move)?|visits|notes?|tile",
    "index": r"|index|id|row|unnamed0",
}


def parse_csv_text(text: str, world: World) -> ParsedCells:
    body, footer = split_footer(text)
    rows = split_rows(body)
    if len(actions := _find_action_words(footer, world)) == len(world.actions):
        rows.insert(0, CsvRow(0, actions))  # It serves as the header, unless there is another.
    return parse_csv_rows(rows, world)


def parse_csv_rows(
    rows: list[CsvRow], world: World, header: list[str] | None = None
) -> ParsedCells:
    if header is None:
        header, rows = _split_header(rows, world)
    if header is None:
        return _parse_headerless_rows(rows, world)
    header, rows = _merge_state_columns(header, rows, world)
    roles = [_get_column_role(name) for name in header]
    # Match actions first, because "s" for south or "a" could be mistaken for a role.
    n_actions = len(world.actions)
    if (
        len(header) - n_actions in (0, 1)
        and parse_action_labels(header[-n_actions:], world) is not None
    ):
        roles[-n_actions:] = [None] * n_actions
    if roles.count("state") == roles.count("action") == 1 and (
        roles.count("value") == 1 or len(roles) == 3
    ):
        state, action = roles.index("state"), roles.index("action")
        value = roles.index("value") if "value" in roles else 3 - state - action
        return _make_long_cells(rows, (state, action, value))

    columns = [
        index for index, role in enumerate(roles) if role not in ("state", "index", "ignored")
    ]
    label_columns = [
        index
        for label_role in ("state", "index")
        for index, role in enumerate(roles)
        if role == label_role
    ]
    if (
        not label_columns
        and len(columns) == n_actions + 1
        and _is_state_column(rows, columns[0], world)
    ):
        label_columns = [columns.pop(0)]  # A state column with an unrecognized name.
    if len(columns) > n_actions:  # Ignore columns that contain no number.
        columns = [i for i in columns if any(re.search(r"\d", cells[i]) for _, cells in rows)]
    if not columns or (not label_columns and len(rows) != world.n_states):
        raise make_shape_error((len(rows), len(columns)), world)
    states = (
        _get_column(rows, label_columns[0])
        if label_columns
        else list(map(world.get_state_name, range(len(rows))))
    )
    names = [header[index] for index in columns]
    has_unknown_names = all(
        name.isalpha() and parse_action_labels([name], world) is None for name in names
    )
    if has_unknown_names and len(names) == n_actions:
        note = f"Its columns were taken by position, as {', '.join(world.actions)}."
        return _make_wide_cells(states, world.actions, parse_columns(rows, columns))._replace(
            note=note
        )
    return _make_wide_cells(states, names, parse_columns(rows, columns))


def _merge_state_columns(
    header: list[str], rows: list[CsvRow], world: World
) -> tuple[list[str], list[CsvRow]]:
    """Join the columns before the actions if together they name a state, as a MultiIndex does."""
    state_column_count = len(header) - len(world.actions)
    if (
        state_column_count > 1
        and parse_action_labels(header[state_column_count:], world) is not None
    ):
        merged = [
            CsvRow(line, [",".join(cells[:state_column_count]), *cells[state_column_count:]])
            for line, cells in rows
        ]
        if _is_state_column(merged, 0, world):
            is_position = world.grid and len(world.grid.layers) == 1 and state_column_count == 2
            if is_position and _get_column_role(header[0]) not in ("state", "index"):
                raise InputError(
                    f'the state columns "{header[0]}" and "{header[1]}" could be in either order. '
                    "Put the row first, and name the columns row and col."
                )
            return ["state", *header[state_column_count:]], merged
    return header, rows


def _make_wide_cells(states: list[str], actions: Sequence[str], values: FloatArray) -> ParsedCells:
    repeated_states = [state for state in states for _ in actions]
    return ParsedCells(values.ravel(), repeated_states, list(actions) * len(states))


def _get_column_role(name: str) -> str | None:
    normalized = re.sub(r"[\W_]", "", name.lower())
    if name and not normalized and name != "#":
        return None  # An arrow.
    return next(
        (role for role, names in _COLUMN_ROLES.items() if re.fullmatch(names, normalized)), None
    )


def _get_column(rows: list[CsvRow], index: int) -> list[str]:
    return [cells[index] for _, cells in rows]


def _is_state_column(rows: list[CsvRow], index: int, world: World) -> bool:
    states = parse_state_labels(_get_column(rows, index), world)
    return states is not None and len(set(states.tolist())) == len(rows)


def _split_header(rows: list[CsvRow], world: World) -> tuple[list[str] | None, list[CsvRow]]:
    if not rows:
        raise InputError("the file holds no numbers.")
    width = Counter(len(cells) for _, cells in reversed(rows)).most_common(1)[0][0]
    body_start = next(
        (i for i, row in enumerate(rows) if _is_data_row(row.cells, width, world)), len(rows)
    )
    body_start += _is_numbered_header(rows[body_start:], world)
    leading_rows, body = rows[:body_start], rows[body_start:]
    if not body:
        raise InputError("the file holds no rows of numbers.")
    for line, cells in body:
        if len(cells) != width:
            raise InputError(
                f"this row has {len(cells)} cells, but others have {width}.", f"line {line}"
            )
    headers = (_parse_header(cells, width, world) for _, cells in reversed(leading_rows))
    return next(filter(None, headers), None), body


def _is_numbered_header(rows: list[CsvRow], world: World) -> bool:
    """Return whether `rows[0]` is a header of action indices.

    It is if `len(rows)` is `world.n_states + 1`, or if `rows[1]` contains decimals.
    """
    n_actions = len(world.actions)
    if len(rows) < 2 or set(rows[0].cells[-n_actions:]) != set(map(str, range(n_actions))):
        return False
    has_decimals = all(re.search("[.,]", cell) for cell in rows[1].cells[-n_actions:])
    return len(rows) == world.n_states + 1 or (has_decimals and n_actions > 2)


def _is_data_row(cells: list[str], width: int, world: World) -> bool:
    """Return whether `cells` is a data row. A row with a typo counts, so it is not a title."""
    number_count = sum(
        bool(cell) and (parse_cell(cell) is not None or bool(_MALFORMED_NUMBER.fullmatch(cell)))
        for cell in cells
    )
    if len(cells) != width:
        return number_count == len(cells) > 1
    if _get_column_role(cells[0]) in ("state", "index"):
        return any("." in cell for cell in cells[1:]) and number_count > 0
    return number_count >= (
        1 if parse_state_labels(cells[:1], world) is not None else max(1, width - 2)
    )


def _find_action_words(text: str, world: World) -> list[str]:
    words = [
        word
        for word in re.findall(r"[^\W\d_]+|[←↓→↑]", text)
        if len(word) > 1 or word in "←↓→↑" or word.isupper()
    ]
    return [word for word in words if parse_action_labels([word], world) is not None]


def _parse_header(cells: list[str], width: int, world: World) -> list[str] | None:
    """Return the column names in `cells`, or None if the row is a title."""
    n_actions, text = len(world.actions), " ".join(cells)
    if len(cells) == width and (
        parse_action_labels(cells[-n_actions:], world) is not None
        or "state" in map(_get_column_role, cells)
    ):
        return cells
    actions = _find_action_words(text, world)
    if len(actions) == n_actions > 1:  # The row names every action, with any separator.
        if width - n_actions in (0, 1) and (len(cells) != width or width == n_actions):
            return [*[""] * (width - n_actions), *actions]
        if len(cells) != width:
            raise InputError(f"the header names {n_actions} actions, but rows have {width} cells.")
    is_prose = bool(re.search(r"table|\bq\b|=", text.lower())) and not actions
    is_full = len(cells) == width and sum(map(bool, cells)) >= max(2, width - 1)
    return cells if is_full and not is_prose else None


def _parse_headerless_rows(rows: list[CsvRow], world: World) -> ParsedCells:
    width, n_actions = len(rows[0].cells), len(world.actions)
    has_state_column = len(rows) > 2 and _is_state_column(rows, 0, world)
    if width == n_actions + 1 and (has_state_column or len(rows) == world.n_states <= 2):
        return _make_wide_cells(
            _get_column(rows, 0), world.actions, parse_columns(rows, list(range(1, width)))
        )
    if width == 3 and len(rows) > world.n_states:
        layouts = [
            order
            for order in itertools.permutations(range(3))
            if _is_long_format(rows, order, world)
        ]
        if len(layouts) == 1:
            return _make_long_cells(rows, layouts[0])
        raise InputError(
            "three columns could be state, action and value, but "
            + ("in more than one order." if layouts else f"no order of them fits {world.name}.")
            + " Add a header: state,action,value."
        )
    is_sequential = _get_column(rows, 0) == [str(state) for state in range(len(rows))]
    if is_sequential and len(rows) > 2:  # The first column holds state numbers, not values.
        raise make_shape_error((len(rows), width - 1), world)
    return ParsedCells(parse_columns(rows, list(range(width))))


def _is_long_format(rows: list[CsvRow], order: tuple[int, ...], world: World) -> bool:
    states = parse_state_labels(_get_column(rows, order[0]), world)
    actions = None if states is None else parse_action_labels(_get_column(rows, order[1]), world)
    if states is None or actions is None:
        return False
    return len(set(zip(states.tolist(), actions.tolist(), strict=True))) == len(rows)


def _make_long_cells(rows: list[CsvRow], order: tuple[int, ...]) -> ParsedCells:
    state, action, value = order
    return ParsedCells(
        parse_columns(rows, [value])[:, 0], _get_column(rows, state), _get_column(rows, action)
    )
