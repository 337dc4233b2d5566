"""The map editor, which shows the optimal policy after each edit."""

from collections.abc import Callable
from copy import copy
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from textual.app import ComposeResult

from agent import Settings
from agent.analysis.formatting import format_number, format_percent
from envs import InputError, World
from envs.file_io import write_atomically
from envs.model import DIRECTIONS
from envs.world import Grid, WorldSource
from tui.formatting.spans import Span, make_line, make_muted_span
from tui.key_bindings import KeyBinding
from tui.rendering.board import BoardRenderer
from tui.rendering.canvas import Canvas
from tui.rendering.scene import Scene
from tui.rendering.text import draw_lines
from tui.screens.base_screen import BaseScreen
from tui.screens.dialogs import make_save_path_dialog
from tui.session.map_document import MapDocument, is_editable_map
from tui.session.session import Session
from tui.widgets.panel import Panel

if TYPE_CHECKING:
    from agent.analysis.solution import Solution

_BRUSHES = {
    "S": ("s", "start"),
    "F": ("f", "ice"),
    "H": ("h", "hole"),
    "G": ("g", "goal"),
    "#": ("w", "wall"),
}


class EditorScreen(BaseScreen):
    def __init__(self, session: Session) -> None:
        super().__init__()
        run, tab = session.run, session.tabs.current
        # Otherwise resume the unsaved document.
        if not (tab.map_document and tab.map_document.is_unsaved):
            tab.map_document = MapDocument.from_run(run)
        self._session, self._document, self._board = session, tab.map_document, BoardRenderer()
        self._brush = "H"
        self._file_name = run.world.name if run.world.name.lower().endswith(".txt") else "map.txt"
        self._was_never_saved = tab.has_unsaved_map
        # Keep the source world's settings, except for those that the map defines.
        self._settings: dict[str, Any] = {"algo": run.settings.algo}
        if is_editable_map(run.world):
            map_settings = {"slip": None, "rewards": None, "gamma": self._document.gamma}
            self._settings = run.settings.to_dict() | map_settings

    def compose_body(self) -> ComposeResult:
        yield Panel(self._draw_editor, is_draggable=True)

    def get_key_bindings(self) -> list[KeyBinding]:
        document = self._document
        return [
            KeyBinding("enter", "Train on this map", self._train_on_map, "train"),
            KeyBinding("ctrl+s", "Save the map", self._ask_to_save, "save"),
            KeyBinding("u ctrl+z", "Undo", document.undo, "undo"),
            KeyBinding("U ctrl+y", "Redo", document.redo, "redo"),
            KeyBinding("i", "Slippery or firm ice", document.toggle_slip, "ice"),
            *(
                KeyBinding(key, f"Draw: {name}", partial(self._paint_cursor_tile, tile))
                for tile, (key, name) in _BRUSHES.items()
            ),
            KeyBinding(
                "space", "Draw the same again", lambda: self._paint_cursor_tile(self._brush)
            ),
            *(
                KeyBinding(direction, f"Move {direction}", partial(document.move_cursor, direction))
                for direction in DIRECTIONS
            ),
            KeyBinding("right_square_bracket", "Add a column", partial(document.resize, 0, 1)),
            KeyBinding("left_square_bracket", "Remove a column", partial(document.resize, 0, -1)),
            KeyBinding("right_curly_bracket", "Add a row", partial(document.resize, 1, 0)),
            KeyBinding("left_curly_bracket", "Remove a row", partial(document.resize, -1, 0)),
        ]

    def get_back_bindings(self) -> list[KeyBinding]:
        return [
            KeyBinding("escape", "Go back", partial(self.close, self._report_unsaved_map), "back")
        ]

    def _report_unsaved_map(self) -> None:
        if self._document.is_unsaved:
            self._session.show_message(
                "Your map is waiting in the editor. Press i to go back to it."
            )

    def _paint_cursor_tile(self, tile: str) -> None:
        self._brush = tile
        self._document.set_tile(tile)

    def _paint_state(self, state: int) -> None:
        self._document.set_cursor(*divmod(state, len(self._document.tiles[0])))
        self._document.set_tile(self._brush)

    def _train_on_map(self) -> None:
        world, session = self._document.build_world(self._file_name), self._session
        is_unsaved = self._document.is_unsaved or self._was_never_saved

        def start_run() -> None:
            source_tab = session.tabs.current
            session.start_world(world, "training on the map", **self._settings)
            session.tabs.current.has_unsaved_map, source_tab.map_document = is_unsaved, None

        self.close(start_run)

    def _ask_to_save(self) -> None:
        self._document.build_world(self._file_name)
        self.open_screen(
            make_save_path_dialog("Save the map as a text file.", self._file_name, self._save_map)
        )

    def _save_map(self, name: str) -> None:
        if Path(name).suffix.lower() in ("", ".toml", ".py"):
            raise InputError(f"A map is plain text. Name it {Path(name).stem}.txt.")
        with write_atomically(name) as temporary_path:
            temporary_path.write_text(self._document.text, encoding="utf-8")
        self._document.saved_text, self._file_name, self._was_never_saved = (
            self._document.text,
            name,
            False,
        )
        if self._session.run.world.source.text == self._document.text:
            self._session.tabs.current.has_unsaved_map = False
        self.show_message(f"Saved. To open it: qscope --world {name}")

    def prepare_frame(self) -> None:
        self.worker_pool.request_result("solution", self._document.text, self._make_solve_task)

    def _make_solve_task(self) -> Callable[[], "Solution"]:
        document, settings = copy(self._document), self._settings

        def solve_map() -> "Solution":
            from agent.analysis.solution import solve

            world = document.build_world("map.txt")
            return solve(world, Settings.for_world(world, **settings))

        return solve_map

    def _draw_editor(self, canvas: Canvas) -> None:
        document, key = self._document, self._document.text
        solution = self.worker_pool.get_result("solution", key)
        row_count, column_count = len(document.tiles), len(document.tiles[0])
        cursor_state = document.row * column_count + document.column
        unsolved_world = World(
            WorldSource(""),
            f"map.txt {row_count}x{column_count}",
            DIRECTIONS,
            row_count * column_count,
            None,
            grid=Grid(document.tiles),
        )
        world = solution.truth.world if solution else unsolved_world
        scene = Scene(
            world,
            cursor_state,
            zoomed=True,
            selected_state=cursor_state,
            on_select=self._paint_state,
        )
        verdict = make_muted_span(
            self.worker_pool.get_error_message("solution", key) or "Working it out…"
        )
        if solution:
            scene.action_scores, scene.values = solution.probabilities, solution.v
            success = format_percent(solution.success_rate or 0)
            verdict = Span(
                f"Optimal play succeeds {success}. V*(start) = "
                f"{format_number(solution.start_value)}."
            )
        self._board.draw(
            canvas.get_region(0, 0, canvas.width, canvas.height - 5),
            scene,
            [make_muted_span("the best moves; brighter is better")],
        )

        brushes = []
        for tile, (letter, name) in _BRUSHES.items():
            click, is_selected = partial(setattr, self, "_brush", tile), tile == self._brush
            brushes += [
                Span(letter, "accent bold", click),
                Span(
                    f" [{name}] " if is_selected else f" {name}  ",
                    "bold" if is_selected else "",
                    click,
                ),
            ]
        sizes = [
            Span(text, "accent bold", partial(document.resize, *delta))
            if delta
            else make_muted_span(text)
            for text, delta in (
                ("[", (0, -1)),
                (" ", ()),
                ("]", (0, 1)),
                (" columns  ", ()),
                ("{", (-1, 0)),
                (" ", ()),
                ("}", (1, 0)),
                (" rows", ()),
            )
        ]
        inside = canvas.get_region(0, canvas.height - 5, canvas.width, 5).draw_frame(
            "Map editor: draw by keys, or click and drag"
        )
        draw_lines(
            inside,
            [
                make_line("", *brushes, *sizes),
                make_line("", Span(self.message, "warn bold") if self.message else verdict),
            ],
        )
