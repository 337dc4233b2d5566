"""A list of options, with a preview of the highlighted one."""

from collections.abc import Callable
from typing import NamedTuple

from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.content import Content
from textual.widgets import OptionList

from tui.formatting.numbers import sanitize_text
from tui.key_bindings import KeyBinding
from tui.rendering.canvas import Canvas
from tui.screens.base_screen import BaseScreen
from tui.widgets.panel import Panel


class PickerOption(NamedTuple):
    label: str
    draw_preview: Callable[[Canvas], object]
    on_select: Callable[[], object]


class PickerScreen(BaseScreen):
    def __init__(self, title: str, options: list[PickerOption], initial_index: int = 0) -> None:
        super().__init__()
        self._options = options
        labels = (Content(sanitize_text(option.label)) for option in options)
        self._list = OptionList(*labels, classes="framed")
        self._list.border_title, self._list.highlighted = title, initial_index

    def compose_body(self) -> ComposeResult:
        yield Horizontal(self._list, Panel(self._draw_preview))

    def get_key_bindings(self) -> list[KeyBinding]:
        return [
            KeyBinding("enter", "Open it", self._list.action_select, "open"),
            KeyBinding("down", "Next", self._list.action_cursor_down, "next"),
            KeyBinding("up", "Previous", self._list.action_cursor_up, "previous"),
        ]

    def on_option_list_option_highlighted(self) -> None:
        self.update_screen()

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        self.close(self._options[event.option_index].on_select)

    def _draw_preview(self, canvas: Canvas) -> None:
        self._options[self._list.highlighted or 0].draw_preview(canvas)
