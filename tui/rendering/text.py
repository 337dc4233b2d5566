"""Wrapping and vertical fitting of labelled paragraphs."""

import re
from itertools import groupby

from rich.cells import cell_len, chop_cells

from tui.formatting.spans import Line, Span
from tui.rendering.canvas import Canvas, measure_spans


def wrap_spans(spans: list[Span], width: int) -> list[list[Span]]:
    if measure_spans(spans) <= width or width < 2:
        return [spans]
    rows: list[list[Span]] = [[]]
    used_width = 0
    for word in _split_into_words(spans):
        # A word that is wider than a row is split between its pieces.
        pieces = [
            span._replace(text=text) for span in word for text in chop_cells(span.text, width)
        ]
        for unit in [word] if measure_spans(word) <= width else [[piece] for piece in pieces]:
            if used_width + measure_spans(unit) > width:
                rows.append([])
                used_width = 0
            if used_width or len(rows) == 1 or unit[0].text.strip(" "):
                rows[-1] += unit
                used_width += measure_spans(unit)
    return [row for row in rows if row]


def _split_into_words(spans: list[Span]) -> list[list[Span]]:
    """Split `spans` into words and runs of spaces. A word may consist of several spans."""
    pieces = (
        span._replace(text=text) for span in spans for text in re.findall("[^ ]+| +", span.text)
    )
    return [list(word) for _, word in groupby(pieces, lambda piece: piece.text[0] == " ")]


def lay_out_lines(lines: list[Line], width: int, height: int | None = None) -> list[list[Span]]:
    """Wrap `lines` into rows of spans. Lines are dropped by priority until they fit `height`."""
    indent = max((cell_len(line.label) + 1 for line in lines if line.label), default=0)
    wrapped = [(line, wrap_spans(line.spans, width - indent)) for line in lines]
    while height is not None and sum(len(rows) for _, rows in wrapped) > height:
        lowest_entry = max(reversed(wrapped), key=lambda entry: entry[0].drop_priority)
        if not lowest_entry[0].drop_priority:
            break
        wrapped = [entry for entry in wrapped if entry is not lowest_entry]
    result, previous = [], ""
    for line, rows in wrapped:
        for row in rows:
            label, previous = "" if line.label == previous else line.label, line.label
            result.append([Span(label + " " * (indent - cell_len(label)), "muted"), *row])
    return result


def draw_lines(canvas: Canvas, lines: list[Line]) -> None:
    for y, row in enumerate(lay_out_lines(lines, canvas.width - 1, canvas.height)):
        canvas.draw_spans(1, y, row)


def compute_scroll_offset(offset: int, focus: int, visible_count: int, item_count: int) -> int:
    """Return the first visible index of a list, scrolling only when `focus` nears an edge."""
    margin = min(2, (visible_count - 1) // 2)
    if not offset - visible_count < focus < offset + 2 * visible_count:
        offset = focus - visible_count // 2
    offset = min(max(offset, focus + margin + 1 - visible_count), focus - margin)
    return max(0, min(offset, item_count - visible_count))
