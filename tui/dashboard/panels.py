"""The main screen's panels. Each is a function that draws the session on a canvas."""

from collections.abc import Callable
from functools import partial

from envs import World
from tui.dashboard import charts
from tui.dashboard.animation_timer import AnimationTimer
from tui.dashboard.header import draw_header
from tui.dashboard.layout import (
    MIN_FULL_MATCH_HEIGHT,
    LayoutRequirements,
    PanelBoxes,
    compute_layout,
    overlay_message,
)
from tui.dashboard.lesson import draw_lesson, format_lesson_lines
from tui.dashboard.match import draw_match, draw_review
from tui.dashboard.message_line import draw_message, wrap_message_lines
from tui.dashboard.move_panel import draw_move_panel, format_action_label
from tui.dashboard.scenes import (
    build_scene,
    format_board_caption,
)
from tui.dashboard.tables import build_table_view, format_table_caption, get_table_title
from tui.dashboard.update_panel import draw_update_panel
from tui.formatting.spans import Span, make_line, make_muted_span
from tui.lessons.lesson_state import LessonState
from tui.rendering.blackjack_board import BLACKJACK_BOARD_HEIGHT
from tui.rendering.board import BoardRenderer
from tui.rendering.canvas import Canvas, ClickHandler
from tui.rendering.table import TableRenderer, get_required_width
from tui.rendering.text import draw_lines, lay_out_lines
from tui.session.session import Session
from tui.session.view_state import get_board_views

_MIN_BOARD_HEIGHTS = {"blackjack": BLACKJACK_BOARD_HEIGHT, "line": 10}


def _get_board_shape(world: World) -> tuple[int, int] | None:
    if world.board:  # These boards take the full width, as a corridor does.
        return 1, world.n_states
    return (world.grid.row_count, world.grid.column_count) if world.grid else None


class Dashboard:
    def __init__(
        self,
        session: Session,
        lesson_state: LessonState,
        make_key_click: Callable[[str], ClickHandler],
    ) -> None:
        self.session, self._lesson_state, self._make_key_click = (
            session,
            lesson_state,
            make_key_click,
        )
        self.boxes: PanelBoxes = {}
        self._board, self._table, self.animation = (
            BoardRenderer(),
            TableRenderer(),
            AnimationTimer(),
        )
        self._message_row_count, self._shows_brief_feedback = 1, True

    def get_draw_functions(self) -> dict[str, Callable[[Canvas], object]]:
        session, make_key_click = self.session, self._make_key_click
        draw_functions: dict[str, Callable[[Canvas], object]] = {
            "top": lambda canvas: draw_header(canvas, session, make_key_click),
            "board": self._draw_board,
            "update": self._draw_update,
            "source": self._draw_source,
            "play": lambda canvas: draw_move_panel(canvas, session, self._make_button),
            "match": lambda canvas: draw_match(canvas, session, self._make_button),
            "review": lambda canvas: draw_review(canvas, session, self.boxes["match"].height),
            "table": self._draw_table,
            "chart": self._draw_chart,
            "lesson": self._draw_lesson,
            "message": lambda canvas: draw_message(
                canvas, session, self._wrap_message(canvas.width)
            ),
        }
        return {
            name: partial(self._draw_panel, name, draw) for name, draw in draw_functions.items()
        }

    def request_solutions(self) -> None:
        """Request the solver results that the panels display."""
        session, solutions = self.session, self.session.solutions
        solutions.request_values(session.scheduler.is_active)
        if session.is_manual:
            turns = session.manual.game.get_match().turns
            solutions.request_grading_references(turns[0].step if turns else session.run.steps + 1)
        chart = session.view_state.get_chart(session.run)
        charts.request_chart(solutions, chart, session.scheduler.is_active)
        if session.view_state.shows_path:
            solutions.request_path(session.scheduler.is_active)

    def compute_layout(self, width: int, height: int) -> PanelBoxes:
        session, world, runner = self.session, self.session.run.world, self._lesson_state.runner
        table_view = build_table_view(session)
        section_count, table_width = len(table_view.sections), get_required_width(table_view, 6)
        is_side_by_side = (
            section_count > 1 and get_required_width(table_view, 7, section_count) <= width - 44
        )
        if is_side_by_side:
            table_width = min(get_required_width(table_view, 9, section_count), width - 44)
        self._message_row_count = 2 if (height >= 30 or session.program) and not runner else 1
        message_row_count = 0 if runner else self._message_row_count
        if session.message and not (runner or session.is_manual):
            message_row_count = max(message_row_count, len(self._wrap_message(width)))
        requirements = LayoutRequirements(
            table_width=table_width,
            table_row_count=4 + world.n_states
            if is_side_by_side
            else 3 + world.n_states * section_count,
            board_shape=_get_board_shape(world),
            min_board_height=_MIN_BOARD_HEIGHTS.get(world.board, 0),
            has_wind=bool(world.grid and world.grid.wind),
            message_row_count=message_row_count,
            lesson_rows=self._get_lesson_height(width),
            move_rows=3 + min(int(world.action_mask.sum(axis=1).max()), 8)
            if session.is_manual
            else 0,
            has_match=not session.manual.walk,
            is_reviewing=session.is_manual and session.manual.is_reviewing,
            has_source=session.program is not None,
            prefers_chart=self._highlighted_panel == "chart"
            or (session.view_state.chart is not None and not runner),
        )
        boxes = compute_layout(width, height, requirements)
        match_box = boxes.get("match")
        self._shows_brief_feedback = not match_box or match_box.height < MIN_FULL_MATCH_HEIGHT
        if session.message or session.is_manual:
            rows = self._wrap_message(width)
            boxes = overlay_message(boxes, len(rows) if rows[0] else 0)
        return boxes

    def _wrap_message(self, width: int) -> list[list[Span]]:
        return wrap_message_lines(
            self.session, self._message_row_count, width, self._shows_brief_feedback
        )

    def make_wheel_handler(self, panel: str) -> Callable[[int], None]:
        """Return a mouse wheel handler that moves the selection by table rows or board rows."""

        def scroll_selection(row_count: int) -> None:
            run = self.session.run
            grid = run.world.grid if panel == "board" else None
            self.session.view_state.scroll_selection(
                run, row_count * (grid.encode_state(1, 0) if grid else 1)
            )

        return scroll_selection

    def _make_button(self, key: str, text: str) -> list[Span]:
        click = self._make_key_click(key)
        return [Span(key, "accent bold", click), Span(f" {text}", "muted", click)]

    def _draw_board(self, canvas: Canvas) -> None:
        session, world = self.session, self.session.run.world
        board = session.view_state.get_board(session.run)
        name = get_board_views(session.run)[board]
        if board == "policy" and world.board == "blackjack" and canvas.width < 140:
            name = "H hit, S stick"
        elif board == "policy" and world.grid and not world.board and canvas.width >= 56:
            name += "; brighter is better" if canvas.supports_pixels else "; taller is better"
        scene = build_scene(session, self.animation.progress)
        can_show_path = bool(world.directions) and not (session.is_manual or world.board)
        path_button = (
            self._make_button("a", "show the route" if canvas.width > 56 else "route")
            if can_show_path and session.run.world.model
            else []
        )
        view = self._make_button("v", name)
        if session.is_manual and board == "policy":
            move = format_action_label(
                session.run.world, scene.focus, session.manual.get_highlighted_action()
            ).strip()
            label = f"where {move} can take you" if canvas.width > 56 else f"odds of {move}"
            view = self._make_button("tab", label) if scene.next_state_probabilities else []
        self._board.draw(canvas, scene, view, format_board_caption(session), path_button)

    def _draw_chart(self, canvas: Canvas) -> None:
        session = self.session
        chart = session.view_state.get_chart(session.run)
        charts.draw_chart(
            canvas,
            session,
            session.solutions,
            chart,
            self._make_button("h", "next chart" if canvas.width > 56 else "next"),
        )

    def _draw_table(self, canvas: Canvas) -> None:
        if self.session.is_manual and not self.session.manual.options.shows_hints:
            draw_lines(
                canvas.draw_frame(get_table_title(self.session)),
                [make_line("", make_muted_span("It is hidden while you play blind."))],
            )
            return
        table_view = build_table_view(self.session)
        if runner := self._lesson_state.runner:
            table_view.pinned_states = runner.mentioned_states
        names = ", ".join(section.name for section in table_view.sections)
        view, title = self._make_button("t", names) if names else [], get_table_title(self.session)
        self._table.draw(
            canvas.draw_frame(title, view, format_table_caption(self.session)), table_view
        )

    def _draw_update(self, canvas: Canvas) -> None:
        if program := self.session.program:
            # Imported here, as only recordings need it.
            from tui.dashboard.program import draw_recorded_step

            draw_recorded_step(canvas, program)
            return
        draw_update_panel(canvas, self.session.run, self._make_key_click("s"))

    def _draw_source(self, canvas: Canvas) -> None:
        if program := self.session.program:
            from tui.dashboard.program import draw_source

            draw_source(canvas, program, self._make_button("d", "report"))

    def _draw_lesson(self, canvas: Canvas) -> None:
        if runner := self._lesson_state.runner:
            is_running, advance = self.session.scheduler.is_active, self._make_key_click("enter")
            draw_lesson(canvas, self._lesson_state, runner, is_running, advance)

    @property
    def _highlighted_panel(self) -> str:
        runner = self._lesson_state.runner
        return runner.step.highlighted_panel if runner and not runner.is_finished else ""

    def _draw_panel(self, name: str, draw: Callable[[Canvas], object], canvas: Canvas) -> None:
        draw(canvas)
        if name == self._highlighted_panel:
            canvas.highlight_frame("warn")

    def _get_lesson_height(self, width: int) -> int:
        if not (runner := self._lesson_state.runner):
            return 0
        lines = format_lesson_lines(self._lesson_state, runner, self.session.scheduler.is_active)
        return 2 + max(4, len(lay_out_lines(lines, width - 4)))
