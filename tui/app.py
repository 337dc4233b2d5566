"""The Textual app: themes, the command palette and the main screen."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from textual import events
from textual.app import App, SystemCommand
from textual.binding import Binding
from textual.driver import Driver
from textual.filter import LineFilter
from textual.markup import escape
from textual.message import Message
from textual.screen import Screen

from agent import Run
from agent.debugger.game import Game
from agent.debugger.signals import schedule_user_code_timeout
from tui.ascii_filter import AsciiFilter
from tui.key_queue import KeyBarrier, KeyQueue
from tui.screen_ids import ScreenId
from tui.screens.base_screen import BaseScreen
from tui.screens.main import MainScreen
from tui.screens.router import create_screen
from tui.session.autosave import AutosaveStore
from tui.session.tabs import Tab
from tui.theme import ThemeVariant, get_colour_count, make_theme

if TYPE_CHECKING:
    from tui.lessons.loader import Lesson
    from tui.program_controller import ProgramController


class QscopeApp(App[None]):
    TITLE = "qscope"
    CSS_PATH = "app.tcss"
    # A priority binding, so that it also works in a text field or the palette.
    BINDINGS = [Binding("ctrl+c,ctrl+q", "leave", show=False, priority=True)]

    def __init__(
        self,
        run: Run | list[Tab],
        *,
        paused: bool = False,
        manual: bool = False,
        speed: float | None = None,
        lesson: Lesson | None = None,
        ascii_only: bool = False,
        light: bool = False,
        autosave: AutosaveStore | None = None,
        controller: ProgramController | None = None,
    ) -> None:
        """Show `run`, or the last of a list of tabs. `controller` is for a debugged program."""
        self.controller = controller
        self._extra_filters = [AsciiFilter()] if ascii_only else []
        super().__init__()
        self.animation_level = "none"
        self.set_class(ascii_only, "-ascii", update=False)
        colour_count = get_colour_count(self.console.color_system, self.no_color)
        for dark in (True, False):
            self.register_theme(make_theme(ThemeVariant(dark, colour_count)))
        self.theme = "qscope-light" if light else "qscope-dark"
        self.autosave = autosave or AutosaveStore()
        self.has_autosaved = False
        tabs = run if isinstance(run, list) else [Tab(Game(run))]
        self.main_screen = MainScreen(tabs, speed, self.open_screen)
        if lesson:
            self.main_screen.lesson_state.start_lesson(lesson)
        elif manual:
            self.main_screen.session.is_manual = True
        elif not paused:
            self.main_screen.session.resume()
        self.key_queue = KeyQueue(self, super().on_event)

    def on_mount(self) -> None:
        self.screen_change_signal.subscribe(self, self.key_queue.release_barrier, immediate=True)
        self.run_worker(self.key_queue.deliver_keys)  # type: ignore[arg-type]
        if self.controller:
            self.controller.attach_to_app(self, self.main_screen)

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.Key) and not event.is_forwarded and event.key != "ctrl+c":
            self.key_queue.put(event)
        else:
            await super().on_event(event)

    def open_screen(self, screen_id: ScreenId) -> None:
        self.push_screen(
            create_screen(
                screen_id, self.main_screen.session, self.main_screen.lesson_state, self.open_screen
            )
        )

    def on_base_screen_help_requested(self, message: BaseScreen.HelpRequested) -> None:
        from tui.screens.help import HelpScreen

        self.push_screen(HelpScreen(message.bindings))

    def on_key_barrier(self, barrier: KeyBarrier) -> None:
        barrier.released.set()

    def get_default_screen(self) -> Screen[Any]:
        return self.main_screen

    def get_line_filters(self) -> Sequence[LineFilter]:
        return [*super().get_line_filters(), *self._extra_filters]

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        if isinstance(screen, BaseScreen):
            for key in (key for key in screen.get_all_bindings() if key.description):
                yield SystemCommand(
                    escape(key.description),
                    escape(key.display_name),
                    partial(screen.run_command, key.callback),
                )

    def get_driver_class(self) -> type[Driver]:
        class InterruptibleDriver(super().get_driver_class()):  # type: ignore[misc]
            """Handles quit keys in the input thread, which runs even if user code blocks the UI."""

            def process_message(self, message: Message) -> None:
                if isinstance(message, events.Key) and message.key in ("ctrl+c", "ctrl+q"):
                    schedule_user_code_timeout()
                super().process_message(message)

        return InterruptibleDriver

    def save_open_runs(self) -> None:
        self.main_screen.session.pause()
        self.autosave.save_tabs(self.main_screen.session.tabs.list_tabs())
        self.has_autosaved = True

    def action_leave(self) -> None:
        from tui.screens.dialogs import ConfirmDialog

        self.save_open_runs()
        if self.autosave.errors and not isinstance(self.screen, ConfirmDialog):
            self.has_autosaved = False  # The user may cancel and make more changes.
            question = f"Your work could not be kept: {self.autosave.errors[0]} Quit and lose it?"
            self.push_screen(ConfirmDialog(question, self.exit))
        else:
            self.exit()
