"""The user's display choices: the board, table and chart views, and the selected cell."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from agent import Run
from envs import World
from envs.blackjack import get_adjacent_state
from envs.model import DIRECTION_OFFSETS, HOLE

BOARD_VIEWS = {
    "policy": "best moves",
    "values": "learned V",
    "q": "Q by direction",
    "visits": "visits",
    "exact": "exact V*",
    "error": "error",
}
_PREDICTION_BOARD_VIEWS = {
    "values": "learned V",
    "visits": "visits",
    "exact": "exact Vπ",
    "error": "error",
}
TABLE_VIEWS = ("learned", "truth", "twins")
_CONTROL_CHARTS = ("returns", "success", "steps", "cell")
_PREDICTION_CHARTS = ("error", "cell", "returns", "steps")
CHART_VIEWS = (*_CONTROL_CHARTS, "error")
_LARGE_WORLD_CELLS = 20_000


@dataclass
class ViewState:
    board: str = "policy"
    table: str = "learned"
    chart: str | None = None  # None selects the world's default chart.
    shows_path: bool = False
    selected_state: int | None = None  # None follows the agent.
    selected_action: int | None = None  # None selects the greedy action.

    def get_selected_cell(self, run: Run) -> tuple[int, int]:
        """Return the selected (state, action), or the last updated one if nothing is selected."""
        if self.selected_state is None:
            return (run.last.state, run.last.action) if run.last else (run.counters.state, 0)
        greedy_action = int(run.q[self.selected_state].argmax())
        return (
            self.selected_state,
            greedy_action if self.selected_action is None else self.selected_action,
        )

    def select_cell(self, state: int | None, action: int | None = None) -> None:
        self.selected_state, self.selected_action = state, action

    def move_selection(self, run: Run, direction: str) -> None:
        state = run.counters.state if self.selected_state is None else self.selected_state
        self.select_cell(get_neighbour(run.world, state, direction))

    def scroll_selection(self, run: Run, row_count: int) -> None:
        state = run.counters.state if self.selected_state is None else self.selected_state
        self.select_cell(min(max(state + row_count, 0), run.world.n_states - 1))

    def cycle_action(self, run: Run) -> None:
        state, action = self.get_selected_cell(run)
        self.select_cell(state, (action + 1) % len(run.world.actions))

    def reset_views(self) -> None:
        self.board, self.table, self.chart = ViewState.board, ViewState.table, ViewState.chart

    def get_board(self, run: Run) -> str:
        """Return `board`, or the first view if the learner of `run` has no such view."""
        views = get_board_views(run)
        return self.board if self.board in views else next(iter(views))

    def cycle_board_view(self, run: Run) -> None:
        self.board = _get_next_view(self.get_board(run), tuple(get_board_views(run)))

    def cycle_table_view(self, run: Run) -> None:
        has_several_tables = len(run.learner.table_names) > 1
        self.table = _get_next_view(
            self.table, TABLE_VIEWS if has_several_tables else ("learned", "truth")
        )

    def get_chart(self, run: Run) -> str:
        if self.chart and self.chart in _get_charts(run):
            return self.chart
        is_measurable = run.learner.predicts_v and run.world.has_model
        return "error" if is_measurable else _get_default_chart(run.world)

    def cycle_chart(self, run: Run) -> None:
        self.chart = _get_next_view(self.get_chart(run), _get_charts(run))

    def toggle_path(self) -> None:
        self.shows_path = not self.shows_path


def get_board_views(run: Run) -> dict[str, str]:
    return _PREDICTION_BOARD_VIEWS if run.learner.predicts_v else BOARD_VIEWS


def _get_charts(run: Run) -> tuple[str, ...]:
    return _PREDICTION_CHARTS if run.learner.predicts_v else _CONTROL_CHARTS


def is_large_world(world: World) -> bool:
    return world.action_mask.size > _LARGE_WORLD_CELLS


@lru_cache(8)
def _get_default_chart(world: World) -> str:
    """Return the chart whose metric shows learning most clearly in `world`."""
    model = world.model
    if model and world.board and not world.directions:  # Its returns are mostly luck.
        return "success"
    if not (model and world.has_goal and world.rewards):
        return "returns"
    is_hole = model.event == HOLE
    if np.any(is_hole & ~model.terminated):
        return "returns"
    # In a large world, the exact success rate is too slow to keep up with training.
    if is_hole.any():
        return "returns" if is_large_world(world) else "success"
    return "steps"


def _get_next_view(current: str, views: tuple[str, ...]) -> str:
    return views[(views.index(current) + 1) % len(views)] if current in views else views[0]


def get_neighbour(world: World, state: int, direction: str) -> int:
    """Return the state that is drawn next to `state` in `direction`."""
    row_offset, column_offset = DIRECTION_OFFSETS[direction]
    if world.board == "blackjack":
        return get_adjacent_state(world.hidden_states.get(state, state), -row_offset, column_offset)
    if grid := world.grid:
        row, column, layer = grid.decode_state(state)
        row = min(max(row + row_offset, 0), grid.row_count - 1)
        column = min(max(column + column_offset, 0), grid.column_count - 1)
        state = grid.encode_state(row, column, layer)
    else:
        state += row_offset + column_offset
    return min(max(state, 0), world.n_states - 1)
