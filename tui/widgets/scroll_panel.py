"""A framed, scrollable text panel."""

from collections.abc import Callable

from textual.containers import VerticalScroll
from textual.content import Content
from textual.geometry import Size

from tui.formatting.numbers import sanitize_text
from tui.formatting.spans import Span
from tui.key_bindings import KeyBinding
from tui.rendering.canvas import Canvas
from tui.widgets.panel import Panel

RowLayout = Callable[[int], list[list[Span]]]  # Lays out the text for a width.


class _TextPanel(Panel):
    def __init__(self, lay_out_rows: RowLayout) -> None:
        super().__init__(self._draw_rows)
        self._lay_out_rows = lay_out_rows

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return len(self._lay_out_rows(width))

    def repaint(self) -> None:
        if len(self._lay_out_rows(self.size.width)) != self.size.height:
            self.refresh(layout=True)
        super().repaint()

    def _draw_rows(self, canvas: Canvas) -> None:
        for y, row in enumerate(self._lay_out_rows(canvas.width)):
            canvas.draw_spans(0, y, row)


class ScrollPanel(VerticalScroll, can_focus=False):
    def __init__(self, lay_out_rows: RowLayout, title: str = "", subtitle: str = "") -> None:
        super().__init__(_TextPanel(lay_out_rows), classes="framed")
        self.set_titles(title, subtitle)

    def set_titles(self, title: str, subtitle: str) -> None:
        self.border_title = Content(sanitize_text(title))
        self.border_subtitle = Content(sanitize_text(subtitle))

    def get_key_bindings(self, include_arrows: bool = True) -> list[KeyBinding]:
        footer_label = "more" if self.max_scroll_y > self.scroll_y else ""
        page_bindings = [
            KeyBinding("pagedown", "Scroll a page down", self.scroll_page_down, footer_label),
            KeyBinding("pageup", "Scroll a page up", self.scroll_page_up),
            KeyBinding("end", "Scroll to the end", self.scroll_end),
            KeyBinding("home", "Scroll to the top", self.scroll_home),
        ]
        line_bindings = [
            KeyBinding("down", "Scroll down", self.scroll_down),
            KeyBinding("up", "Scroll up", self.scroll_up),
        ]
        return page_bindings + line_bindings if include_arrows else page_bindings
