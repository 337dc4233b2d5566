"""A widget that a function draws, and that repaints only the changed regions."""

from collections.abc import Callable, Iterable
from functools import lru_cache
from itertools import takewhile

from rich.cells import cell_len
from rich.segment import Segment
from textual import events
from textual.filter import LineFilter
from textual.geometry import Region
from textual.message import Message
from textual.strip import Strip
from textual.widget import Widget

from tui.rendering.canvas import Canvas, ClickHandler, StyledRun
from tui.theme import ThemeVariant, get_colour_count, resolve_colour, resolve_style


class Panel(Widget):
    ALLOW_SELECT = False

    class Clicked(Message):
        def __init__(self, handler: ClickHandler) -> None:
            super().__init__()
            self.handler = handler

    def __init__(
        self,
        draw: Callable[[Canvas], object],
        id: str | None = None,
        *,
        on_wheel: Callable[[int], object] | None = None,
        is_draggable: bool = False,
        classes: str | None = None,
    ) -> None:
        super().__init__(id=id, classes=classes)
        self._draw, self._on_wheel, self._is_draggable = draw, on_wheel, is_draggable
        self._canvas = Canvas(0, 0)
        self._rows: list[tuple[StyledRun, ...]] = []

    def set_box(self, box: tuple[int, int, int, int] | None) -> None:
        """Move to `box`, which is (x, y, width, height), or hide if it is None."""
        self.display = box is not None
        if box:
            self.styles.offset, self.styles.width, self.styles.height = box[:2], box[2], box[3]

    @property
    def _theme_variant(self) -> ThemeVariant:
        colour_count = get_colour_count(self.app.console.color_system, self.app.no_color)
        return ThemeVariant(self.app.current_theme.dark, colour_count)

    def repaint(self) -> None:
        supports_pixels = self._theme_variant.colour_count > 16 and not self.app.has_class("-ascii")
        self._canvas = Canvas(*self.size, supports_pixels)
        if self._canvas.width and self._canvas.height:
            self._draw(self._canvas)
        previous_rows, self._rows = self._rows, list(self._canvas.iter_rows())
        if len(previous_rows) != len(self._rows):
            self.refresh()
        elif changed := [
            _find_changed_region(old, new, y)
            for y, (old, new) in enumerate(zip(previous_rows, self._rows, strict=True))
            if old != new
        ]:
            self.refresh(*changed)

    def render_lines(self, crop: Region) -> list[Strip]:
        """Return the rows directly. A panel has no border, padding or tint for Textual to apply."""
        if (self._canvas.width, self._canvas.height) != self.size:
            self.repaint()
        variant, filters = self._theme_variant, tuple(self.get_line_filters())
        return [
            _make_strip(row, variant, filters, self._canvas.width).crop(crop.x, crop.right)
            for row in self._rows[crop.y : crop.bottom]
        ]

    def on_mouse_down(self, event: events.MouseDown) -> None:
        if handler := self._canvas.get_click_handler(event.x, event.y):
            self.post_message(self.Clicked(handler))

    def on_mouse_move(self, event: events.MouseMove) -> None:
        if (
            self._is_draggable
            and event.button == 1
            and (handler := self._canvas.get_click_handler(event.x, event.y))
        ):
            self.post_message(self.Clicked(handler))

    def on_mouse_scroll_down(self) -> None:
        self._handle_wheel(1)

    def on_mouse_scroll_up(self) -> None:
        self._handle_wheel(-1)

    def _handle_wheel(self, rows: int) -> None:
        if on_wheel := self._on_wheel:
            self.post_message(self.Clicked(lambda: on_wheel(3 * rows)))


@lru_cache(128)
def _make_strip(
    row: tuple[StyledRun, ...], variant: ThemeVariant, filters: tuple[LineFilter, ...], width: int
) -> Strip:
    segments = [
        Segment(text, resolve_style(style, background, variant)) for text, style, background in row
    ]
    for line_filter in filters:
        segments = line_filter.apply(segments, resolve_colour("background", variant))
    return Strip(segments, width)


def _find_changed_region(old: tuple[StyledRun, ...], new: tuple[StyledRun, ...], y: int) -> Region:
    """Return the part of row `y` that differs. Sending only that reduces traffic over ssh."""

    def measure_common_prefix(first: Iterable[StyledRun], second: Iterable[StyledRun]) -> int:
        common = takewhile(lambda pair: pair[0] == pair[1], zip(first, second, strict=False))
        return cell_len("".join(run[0] for run, _ in common))

    left, right = (
        measure_common_prefix(old, new),
        measure_common_prefix(reversed(old), reversed(new)),
    )
    width = cell_len("".join(text for text, _, _ in new))
    return Region(left, y, max(1, width - left - right), 1)
