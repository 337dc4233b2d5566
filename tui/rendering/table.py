"""The Q-table view. It draws only the visible rows, and scrolls to the agent or the selection."""

import math
from collections.abc import Callable, Sequence, Set
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from rich.cells import cell_len

from agent.solver.policies import drop_full_ties
from envs import World
from envs.model import BoolArray, FloatArray
from tui.formatting.numbers import format_fixed_width, get_decimal_count
from tui.formatting.spans import ARROWS, Span, mark_bootstrap_value, mark_updated_value
from tui.rendering.canvas import Canvas, truncate_text
from tui.rendering.scene import ColourScale
from tui.rendering.text import compute_scroll_offset

_MIN_CELL_WIDTH, _MAX_CELL_WIDTH = 6, 13
_MAX_UNSCROLLED_COLUMNS = 8
_MAX_FULLY_LISTED_STATES = 100
_BAR_AREA_WIDTH = 18  # The width of the bars and their heading.
_TILE_LABELS = {"H": "hole", "C": "hole", "G": "goal", "#": "wall"}


class TableSection(NamedTuple):
    """One displayed table, such as the learned Q or Q*. Each callable takes a list of states."""

    name: str
    get_values: Callable[[list[int]], FloatArray]
    get_greedy_mask: Callable[[list[int]], BoolArray] | None = None


class TableColumns(NamedTuple):
    """The columns of each section, which are usually the world's actions."""

    names: Sequence[str]
    directions: Sequence[str]
    mask: BoolArray  # Whether each (state, column) has a value.


@dataclass
class TableView:
    world: World
    columns: TableColumns
    sections: list[TableSection]
    current_state: int
    updated_cell: tuple[int, int] | None
    updated_section: int
    bootstrap_cells: Set[tuple[int, int]]  # The cells that the update bootstrapped from.
    bootstrap_section: int  # The index of the section that contains them.
    colour_scale: ColourScale | None
    exact_values: FloatArray | None  # Each state's exact value, for the progress bars.
    other_updated_cells: Set[tuple[int, int]]  # Other cells that the step updated.
    selected_cell: tuple[int, int] | None
    optimal_mask: BoolArray | None
    on_select: Callable[[int, int | None], object]
    pinned_states: Sequence[int] = ()  # States whose rows stay visible.


class _ColumnLayout(NamedTuple):
    actions: range
    width: int
    colour_scale: ColourScale
    decimals: int


def get_label_width(world: World) -> int:
    states = (*range(min(world.n_states, 50)), world.n_states - 1)
    return 2 + min(10, max(3, *(cell_len(world.get_state_name(state)) for state in states)))


def get_required_width(view: TableView, cell_width: int, section_count: int = 1) -> int:
    """Return the width for every column, or for a few if there are so many that they scroll."""
    column_count = len(view.columns.names)
    column_count = column_count if column_count <= _MAX_UNSCROLLED_COLUMNS else 5
    return 2 + get_label_width(view.world) + section_count * (column_count * cell_width + 1)


class TableRenderer:
    """Draws sections side by side if they fit, and otherwise as several rows per state."""

    def __init__(self) -> None:
        self._first_state = self._first_action = 0

    def draw(self, canvas: Canvas, view: TableView) -> None:
        world, sections, label_width = view.world, view.sections, get_label_width(view.world)
        is_side_by_side = (
            len(sections) > 1 and get_required_width(view, 7, len(sections)) <= canvas.width + 2
        )
        horizontal_count, vertical_count = (
            (len(sections), 1) if is_side_by_side else (1, len(sections))
        )
        section_width, top = (canvas.width - label_width) // horizontal_count, 1 + is_side_by_side
        states = self._select_visible_states(
            view, max(1, (canvas.height - top) // vertical_count), only_reachable=vertical_count > 1
        )
        values = np.array([section.get_values(states) for section in sections])
        columns = self._lay_out_columns(view, section_width, values)
        greedy_mask = [_get_starred_actions(view, states, section) for section in sections]

        bars_x = label_width + len(columns.actions) * columns.width + 2
        has_bars = (
            view.exact_values is not None
            and len(sections) == 1
            and bars_x + _BAR_AREA_WIDTH <= canvas.width
        )
        if has_bars:
            canvas.draw_text(bars_x, 0, "of its true value", "muted")
        canvas.draw_text(0, top - 1, "state".rjust(label_width), "muted")
        for index, section in enumerate(sections[:horizontal_count]):
            heading = canvas.get_region(label_width + index * section_width, 0, section_width, top)
            _draw_heading(heading, view.columns, section.name, columns)
        for i, state in enumerate(states):
            rows = canvas.get_region(0, top + i * vertical_count, canvas.width, vertical_count)
            _draw_label(rows, view, state, label_width, greedy_mask[0][i])
            if (
                i
                and world.reachable_mask[states[i - 1] + 1 : state].any()
                and state != view.current_state
            ):
                rows.draw_text(0, 0, "…", "accent")
            if placeholder := _get_placeholder(world, state):
                rows.draw_text(label_width + 2, 0, placeholder, "faint")
                continue
            for index, section in enumerate(sections):
                x, y = (
                    (label_width + index * section_width, 0)
                    if is_side_by_side
                    else (label_width, index)
                )
                if y:
                    rows.draw_text(0, y, section.name[:label_width].rjust(label_width), "muted")
                row = rows.get_region(x, y, section_width + 1, 1)
                _draw_row(row, view, state, values[index, i], greedy_mask[index][i], columns, index)
            if has_bars:
                _draw_bar(
                    rows.get_region(bars_x, 0, canvas.width - bars_x - 1, 1),
                    view,
                    state,
                    values[0, i],
                )

    def _select_visible_states(
        self, view: TableView, row_count: int, only_reachable: bool
    ) -> list[int]:
        """Return the visible states: a window around the focus, with any pinned or updated row."""
        world, focus = (
            view.world,
            view.selected_cell[0] if view.selected_cell else view.current_state,
        )
        if not view.selected_cell and view.updated_cell and not world.reachable_mask[focus]:
            focus = view.updated_cell[0]
        reachable_count = int(np.count_nonzero(world.reachable_mask))
        # Either they fit exactly, or most rows would be placeholders.
        is_sparse = world.n_states > max(2 * reachable_count, _MAX_FULLY_LISTED_STATES)
        only_reachable |= reachable_count == row_count or is_sparse
        candidates = (
            np.flatnonzero(world.reachable_mask) if only_reachable else np.arange(world.n_states)
        )
        visible_count, index = (
            min(row_count, len(candidates)),
            int(np.searchsorted(candidates, focus)),
        )
        self._first_state = compute_scroll_offset(
            self._first_state, index, visible_count, len(candidates)
        )
        states: list[int] = candidates[
            self._first_state : self._first_state + visible_count
        ].tolist()
        updated_states = view.updated_cell[:1] if view.updated_cell and visible_count > 2 else ()
        by_priority = dict.fromkeys([*view.pinned_states, focus, *updated_states])
        required = [
            state for state in by_priority if world.reachable_mask[state] or state in states
        ]
        others = sorted(
            (state for state in states if state not in required), key=lambda x: abs(x - focus)
        )
        return sorted([*required, *others][:visible_count])

    def _lay_out_columns(
        self, view: TableView, available_width: int, values: FloatArray
    ) -> _ColumnLayout:
        count, cell = len(view.columns.names), view.selected_cell or view.updated_cell or (0, 0)
        width = max(_MIN_CELL_WIDTH, min(available_width // count, _MAX_CELL_WIDTH))
        visible_count = max(1, min(count, available_width // width))
        first = self._first_action = compute_scroll_offset(
            self._first_action, cell[1], visible_count, count
        )
        low, high = visible_scale = ColourScale.from_values(values)
        magnitude = max(-low, high)
        decimals = min(
            max(get_decimal_count(magnitude, width - 2, low < 0), 1), 4 if magnitude < 2 else 2
        )
        return _ColumnLayout(
            range(first, first + visible_count), width, view.colour_scale or visible_scale, decimals
        )


def _get_starred_actions(view: TableView, states: list[int], section: TableSection) -> BoolArray:
    """Return each row's greedy-action mask, all False if all actions are tied."""
    available = view.columns.mask[states]
    return drop_full_ties(
        section.get_greedy_mask(states) if section.get_greedy_mask else available, available
    )


def _get_placeholder(world: World, state: int) -> str:
    """Return the label that replaces the values of a terminal or unreachable state, or ""."""
    if world.reachable_mask[state]:
        return ""
    if grid := world.grid:
        row, column, _ = grid.decode_state(state)
        if placeholder := _TILE_LABELS.get(grid.tiles[row][column]):
            return world.get_event_name(placeholder)
    return "the end" if world.terminal_mask[state] else "never reached"


def _draw_heading(
    canvas: Canvas, headings: TableColumns, name: str, columns: _ColumnLayout
) -> None:
    if canvas.height > 1:
        canvas.draw_centred_text(0, name, "bold")
    for index, action in enumerate(columns.actions, 1):
        text = headings.names[action]
        direction = headings.directions[action] if headings.directions else ""
        if direction and max(map(cell_len, headings.names)) + 4 < columns.width:
            text = f"{ARROWS[direction]} {text}"
        text = truncate_text(text, columns.width - 1)
        canvas.draw_text(
            index * columns.width - cell_len(text) - (columns.width > _MIN_CELL_WIDTH),
            canvas.height - 1,
            text,
            "muted",
        )
    if len(columns.actions) < len(headings.names):
        canvas.draw_text(canvas.width - 1, canvas.height - 1, "…", "accent")


def _draw_label(
    rows: Canvas, view: TableView, state: int, width: int, greedy_mask: BoolArray
) -> None:
    style, name = "muted", truncate_text(view.world.get_state_name(state), width - 2)
    if state == view.current_state:
        style = "bold"
        rows.draw_text(0, 0, "▸", style)
    if view.selected_cell and view.selected_cell[0] == state:
        style = "warn bold reverse"
    if (
        view.optimal_mask is not None
        and view.world.reachable_mask[state]
        and (greedy_mask & ~view.optimal_mask[state]).any()
    ):
        rows.draw_text(1, 0, "x", "bad bold")
    rows.draw_text(width - cell_len(name), 0, name, style)
    rows.add_click_handler(0, 0, rows.width, rows.height, partial(view.on_select, state, None))


def _draw_row(
    row: Canvas,
    view: TableView,
    state: int,
    values: FloatArray,
    greedy_mask: BoolArray,
    columns: _ColumnLayout,
    section_index: int,
) -> None:
    """Draw one state's values, each with a column on either side for markers."""
    width = columns.width
    for index, action in enumerate(columns.actions):
        if not view.columns.mask[state, action]:
            continue
        value, cell, end = float(values[action]), (state, action), (index + 1) * width
        text = format_fixed_width(value, width - 2, columns.decimals) if value else "0"
        span, background = Span(f" {text} ", "muted"), None
        if section_index == 0 and cell in view.other_updated_cells:
            span = Span(f"•{text} ", "updated")
        if greedy_mask[action]:
            span = Span(f"{span.text[:-1]}*", "bold")
            background = f"glow:{columns.colour_scale.get_levels(np.array(value))}"
        if section_index == view.bootstrap_section and cell in view.bootstrap_cells:
            span, background = mark_bootstrap_value(text), None
        if cell == view.updated_cell and section_index in (0, view.updated_section):
            span, background = mark_updated_value(text), None
        row.draw_text(end - len(span.text), 0, span.text, span.style, background)
        if section_index == 0 and cell == view.selected_cell:
            row.draw_text(end - len(text) - 1, 0, text, "warn bold reverse", "")
        row.add_click_handler(end - width, 0, width, 1, partial(view.on_select, *cell))


def _draw_bar(canvas: Canvas, view: TableView, state: int, values: FloatArray) -> None:
    """Draw the state's maximum Q as a fraction of its exact value."""
    assert view.exact_values is not None
    fraction = values.max() / view.exact_values[state] if view.exact_values[state] else 0.0
    available_width = min(canvas.width - 5, 30)
    canvas.draw_text(0, 0, "╌" * available_width, "faint")
    canvas.draw_text(0, 0, "━" * math.ceil(min(max(fraction, 0), 1) * available_width), "chart")
    if 0 <= fraction < 10:
        canvas.draw_text(
            available_width + 1, 0, " <1%" if 0 < fraction < 0.005 else f"{fraction:4.0%}", "muted"
        )
