"""Modal dialogs for a line of text or a confirmation."""

import os
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

from textual.app import ComposeResult
from textual.containers import Vertical
from textual.suggester import Suggester
from textual.widgets import Input, Label

from agent.debugger.run import parse_count
from agent.settings import parse_setting
from envs import InputError
from envs.file_io import check_writable
from tui.formatting.numbers import sanitize_text
from tui.key_bindings import KeyBinding
from tui.screens.base_screen import BaseScreen
from tui.session.session import Session
from tui.widgets.panel import Panel

Command = Callable[[], object]  # The command to run after the dialog closes.


class Dialog(BaseScreen):
    def __init__(self, question: str) -> None:
        super().__init__()
        self._question = question

    def compose_fields(self) -> ComposeResult:
        yield from ()

    def compose_body(self) -> ComposeResult:
        with Vertical(classes="form"):
            yield Label(sanitize_text(self._question), markup=False)
            yield from self.compose_fields()
            yield Panel(self.draw_message, "notice")


class ConfirmDialog(Dialog):
    def __init__(self, question: str, then: Callable[[], object]) -> None:
        super().__init__(question)
        self._then, self.message = then, "Press y for yes, or n for no."

    def get_key_bindings(self) -> list[KeyBinding]:
        confirm = partial(self.close, self._then)
        return [KeyBinding("y", "Yes", confirm, "yes"), KeyBinding("n", "No", self.close, "no")]


class InputDialog(Dialog):
    """A text prompt. `parse` runs in a worker, and returns a command or raises `InputError`."""

    HAS_TEXT_INPUT = True

    def __init__(
        self,
        question: str,
        parse: Callable[[str], Command],
        text: str = "",
        suggester: Suggester | None = None,
    ) -> None:
        super().__init__(question)
        self._parse, self._text, self._suggester = parse, text, suggester
        self._pending_token: object | None = None  # A token for the input that is being parsed.

    @property
    def defers_keys(self) -> bool:
        return self._pending_token is not None

    def compose_fields(self) -> ComposeResult:
        yield Input(self._text, compact=True, suggester=self._suggester)

    def get_key_bindings(self) -> list[KeyBinding]:
        complete = [KeyBinding("tab", "Complete the name", self._complete_text, "complete")]
        return [
            KeyBinding("enter", "Confirm", self._submit_text, "confirm"),
            *(complete if self._suggester else []),
        ]

    def _complete_text(self) -> None:
        field = self.query_one(Input)
        field.cursor_position = len(field.value)
        field.action_cursor_right()

    def _submit_text(self) -> None:
        if not self.worker_pool.is_busy:
            text, self._pending_token = self.query_one(Input).value.strip(), object()
            self.worker_pool.request_result(
                "read", self._pending_token, lambda: partial(self._parse, text)
            )
        self.show_message("Working…")

    def handle_result(self) -> None:
        self._close_if_parsed()
        self.update_screen()

    def on_screen_resume(self) -> None:
        self._close_if_parsed()  # The result may have arrived while the help screen was open.

    def _close_if_parsed(self) -> None:
        then = self.worker_pool.get_result("read", self._pending_token)
        if error_message := self.worker_pool.get_error_message("read", self._pending_token):
            self._pending_token = None
            self.show_message(error_message)
        elif then and self.app.screen is self:
            self._pending_token = None
            self.close(then)


class PathSuggester(Suggester):
    """Completes a file or directory name."""

    def __init__(self) -> None:
        super().__init__(use_cache=False, case_sensitive=True)

    async def get_suggestion(self, value: str) -> str | None:
        directory, prefix = os.path.split(value)
        try:
            with os.scandir(os.path.expanduser(directory) or ".") as entries:
                names = [
                    entry.name + os.sep if entry.is_dir() else entry.name
                    for entry in entries
                    if prefix and entry.name.startswith(prefix) and entry.name.isprintable()
                ]
        except (OSError, ValueError):
            return None
        return value + min(names)[len(prefix) :] if names else None


def make_save_path_dialog(question: str, name: str, write: Callable[[str], object]) -> InputDialog:
    """Return a dialog that asks for an output path, and confirms before overwriting."""

    def parse_path(text: str) -> Command:
        if not text:
            raise InputError("Type a file name.")
        check_writable(text)
        if Path(text).expanduser().exists():
            return lambda: dialog.open_screen(
                ConfirmDialog(f"{text} exists. Overwrite it?", partial(write, text))
            )
        return partial(write, text)

    dialog = InputDialog(question, parse_path, name, PathSuggester())
    return dialog


def make_seek_dialog(session: Session) -> InputDialog:
    def parse_target(text: str) -> Command:
        match = re.fullmatch(r"(?:(e)[a-z]*|s[a-z]*)?\s*(.*)", text.lower(), re.DOTALL)
        assert match
        number = parse_setting("episode" if match[1] else "step", parse_count, match[2])
        navigation = session.navigation
        return partial(navigation.seek_episode if match[1] else navigation.seek_step, number)

    question = f"Go to a step (120) or an episode (e 7). So far: {session.run.max_step} steps."
    return InputDialog(question, parse_target)
