"""A buffer of styled terminal cells, with click handlers for its regions."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import groupby

import numpy as np
from rich.cells import cell_len, get_character_cell_size

from tui.formatting.numbers import sanitize_text
from tui.formatting.spans import NO_BREAK, Span
from tui.rendering.sprites import Pixels

ClickHandler = Callable[[], object]
StyledRun = tuple[str, str, str]  # (text, style, background).
_HEAVY_BORDER_GLYPHS = dict(zip("╭╮╰╯─│", "┏┓┗┛━┃", strict=True))


class Canvas:
    def __init__(self, width: int, height: int, supports_pixels: bool = True) -> None:
        self.supports_pixels = supports_pixels  # False if the terminal can show only text.
        self.width, self.height = max(width, 0), max(height, 0)
        self._left = self._top = 0
        self._glyphs = [[" "] * self.width for _ in range(self.height)]
        self._styles = [[""] * self.width for _ in range(self.height)]
        self._backgrounds = [[""] * self.width for _ in range(self.height)]
        self._click_regions: list[tuple[range, range, Callable[[int, int], ClickHandler]]] = []

    def get_region(self, x: int, y: int, width: int, height: int) -> "Canvas":
        """Return a clipped view that shares this canvas's cells."""
        region = Canvas.__new__(Canvas)  # A board creates hundreds of views, and copy.copy is slow.
        region.__dict__.update(self.__dict__)
        region._left, region._top = self._left + x, self._top + y
        region.width = max(0, min(width, self.width - x))
        region.height = max(0, min(height, self.height - y)) if min(x, y) >= 0 else 0
        return region

    def get_relative_offset(self, parent: "Canvas") -> tuple[int, int]:
        """Return the (x, y) of this region within `parent`."""
        return self._left - parent._left, self._top - parent._top

    def draw_text(
        self, x: int, y: int, text: str, style: str = "", background: str | None = None
    ) -> int:
        """Draw `text` at (x, y), and return the x after it. None keeps the background."""
        cells = text if text.isascii() and text.isprintable() else _split_into_cells(text)
        start, end = max(x, 0), min(x + len(cells), self.width)
        if 0 <= y < self.height and start < end:
            row, span = self._top + y, slice(self._left + start, self._left + end)
            self._glyphs[row][span] = cells[start - x : end - x]
            self._styles[row][span] = [style] * (end - start)
            if background is not None:
                self._backgrounds[row][span] = [background] * (end - start)
        return x + len(cells)

    def draw_centred_text(self, y: int, text: str, style: str = "") -> None:
        self.draw_text((self.width - cell_len(text)) // 2, y, text, style)

    def draw_spans(self, x: int, y: int, spans: Iterable[Span]) -> int:
        for text, style, handler in spans:
            start, x = x, self.draw_text(x, y, text, style)
            if handler:
                self.add_click_handler(start, y, x - start, 1, handler)
        return x

    def fill_background(self, x: int, y: int, width: int, height: int, background: str) -> None:
        start, end = self._left + max(x, 0), self._left + min(x + width, self.width)
        for row in range(max(y, 0), min(y + height, self.height)):
            self._backgrounds[self._top + row][start:end] = [background] * (end - start)

    def draw_pixels(self, x: int, y: int, pixels: Pixels) -> None:
        """Draw two stacked pixels per cell. `pixels` must fit and have an even height."""
        upper, lower = pixels[0::2], pixels[1::2]
        is_uniform, is_top_transparent = upper == lower, upper == ""
        glyphs = np.where(is_uniform, " ", np.where(is_top_transparent, "▄", "▀")).tolist()
        styles = np.where(is_uniform, "", np.where(is_top_transparent, lower, upper)).tolist()
        backgrounds = np.where(is_top_transparent, "", lower).tolist()
        span = slice(self._left + x, self._left + x + pixels.shape[1])
        for row, cells in enumerate(zip(glyphs, styles, backgrounds, strict=True), self._top + y):
            self._glyphs[row][span], self._styles[row][span], self._backgrounds[row][span] = cells

    def add_point_handler(self, make_handler: Callable[[int, int], ClickHandler]) -> None:
        """Handle a click anywhere on this canvas with the result of `make_handler(x, y)`."""
        columns = range(self._left, self._left + self.width)
        rows = range(self._top, self._top + self.height)
        self._click_regions.append(
            (columns, rows, lambda x, y: make_handler(x - columns[0], y - rows[0]))
        )

    def add_click_handler(
        self, x: int, y: int, width: int, height: int, handler: ClickHandler
    ) -> None:
        columns = range(self._left + max(x, 0), self._left + min(x + width, self.width))
        rows = range(self._top + max(y, 0), self._top + min(y + height, self.height))
        self._click_regions.append((columns, rows, lambda *_: handler))

    def get_click_handler(self, x: int, y: int) -> ClickHandler | None:
        for columns, rows, make_handler in reversed(self._click_regions):
            if x in columns and y in rows:
                return make_handler(x, y)
        return None

    def draw_frame(
        self,
        title: str,
        top_right: Iterable[Span] = (),
        bottom_left: Iterable[Span] = (),
        style: str = "faint",
        bottom_right: Iterable[Span] = (),
    ) -> "Canvas":
        """Draw a border with captions, and return the region inside it."""
        horizontal_edge, top_right, bottom_left = (
            "─" * (self.width - 2),
            list(top_right),
            list(bottom_left),
        )
        self.draw_text(0, 0, f"╭{horizontal_edge}╮", style)
        self.draw_text(0, self.height - 1, f"╰{horizontal_edge}╯", style)
        for y in range(1, self.height - 1):
            self.draw_text(0, y, "│", style)
            self.draw_text(self.width - 1, y, "│", style)
        edges = self.get_region(1, 0, self.width - 2, self.height)
        caption_width = measure_spans(top_right) + 2 if top_right else 0
        title_width = edges.width - caption_width - 2
        # Drop the title's second clause.
        title = title if cell_len(title) <= title_width else title.partition("; ")[0]
        edges.draw_text(0, 0, f" {truncate_text(title, title_width)} ", "bold")
        if top_right:
            edges.draw_spans(edges.width - caption_width, 0, [Span(" "), *top_right, Span(" ")])
        if (bottom_right := list(bottom_right)) and measure_spans(
            [*bottom_left, *bottom_right]
        ) + 5 <= edges.width:
            bottom_right = [Span(" "), *bottom_right, Span(" ")]
            edges.draw_spans(
                edges.width - measure_spans(bottom_right), self.height - 1, bottom_right
            )
        if bottom_left:
            edges.draw_spans(0, self.height - 1, [Span(" "), *bottom_left, Span(" ")])
        return self.get_region(1, 1, self.width - 2, self.height - 2)

    def highlight_frame(self, style: str) -> None:
        """Redraw the border from `draw_frame` with heavy lines in `style`."""
        for y in range(self.height):
            glyphs = self._glyphs[self._top + y]
            is_edge_row = y in (0, self.height - 1)
            for x in range(self.width) if is_edge_row else (0, self.width - 1):
                if heavy_glyph := _HEAVY_BORDER_GLYPHS.get(glyphs[self._left + x]):
                    self.draw_text(x, y, heavy_glyph, style)

    def iter_rows(self) -> Iterator[tuple[StyledRun, ...]]:
        for cells in zip(self._glyphs, self._styles, self._backgrounds, strict=True):
            yield _group_runs(*map(tuple, cells))


def measure_spans(spans: Iterable[Span]) -> int:
    return sum(cell_len(span.text) for span in spans)


def truncate_text(text: str, width: int) -> str:
    if cell_len(text) <= width:
        return text
    return (
        "".join(_blank_split_glyphs(_split_into_cells(text)[: width - 1])) + "…"
        if width > 0
        else ""
    )


@lru_cache(256)  # Most rows are unchanged from the previous frame.
def _group_runs(
    glyphs: Sequence[str], styles: Sequence[str], backgrounds: Sequence[str]
) -> tuple[StyledRun, ...]:
    if "" in glyphs or cell_len("".join(glyphs)) != len(glyphs):
        glyphs = _blank_split_glyphs(glyphs)
    runs, x = [], 0
    for appearance, cells in groupby(zip(styles, backgrounds, strict=True)):
        start, x = x, x + len(list(cells))
        runs.append(("".join(glyphs[start:x]), *appearance))
    return tuple(runs)


@lru_cache(4096)
def _split_into_cells(text: str) -> list[str]:
    """Return one string per cell. "" follows a wide glyph, and zero-width glyphs are omitted."""
    text = sanitize_text(text.replace(NO_BREAK, " "))
    if cell_len(text) == len(text) and max(text, default="") < "\u2e80":
        return list(text)
    return [cell for glyph in text for cell in [glyph, ""][: get_character_cell_size(glyph)]]


def _blank_split_glyphs(cells: Sequence[str]) -> list[str]:
    """Replace with spaces the halves of wide glyphs that were clipped or overwritten."""
    is_wide = [
        cell_len(cell) == 2 and next_cell == ""
        for cell, next_cell in zip(cells, [*cells[1:], " "], strict=False)
    ]
    return [
        cell if cell_len(cell) == 1 or is_wide[x] or (x and is_wide[x - 1]) else " "
        for x, cell in enumerate(cells)
    ]
