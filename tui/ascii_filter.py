"""The line filter for `--ascii`. It applies to every widget, so none needs its own support."""

import unicodedata

from rich.cells import cell_len
from rich.segment import Segment
from textual.color import Color
from textual.filter import LineFilter

_ASCII_REPLACEMENTS = dict(
    zip(
        "»←↓→↑·…▸±αγελπΣ▁▂▃▄▅▆▇█░─│┊╌━┃▼▲▔▕▏▐▌▊▎×«○●◆◂┄•✓✗\N{NO-BREAK SPACE}",
        "~<v>^*.>~agelPS__.-=+*#:-|:-=!v^-||||||x~oO#<.*+x ",
        strict=True,
    )
)


class _AsciiTranslationTable(dict[int, str]):
    def __missing__(self, code: int) -> str:
        glyph = chr(code)
        if code < 128:
            replacement = glyph
        elif glyph in _ASCII_REPLACEMENTS:
            replacement = _ASCII_REPLACEMENTS[glyph]
        elif 0x2800 <= code <= 0x28FF:  # Braille: approximate the vertical position of the dots.
            top, bottom = code & 0b00011011, code & 0b11100100
            replacement = " '.:"[bool(top) + 2 * bool(bottom)]
        elif 0x2500 <= code <= 0x259F:
            replacement = "+" if code < 0x2580 else "#"
        else:
            letter = unicodedata.normalize("NFKD", glyph)[0]
            replacement = (letter if letter.isascii() else "?").ljust(2)[: cell_len(glyph)]
        self[code] = replacement
        return replacement


class AsciiFilter(LineFilter):
    _translation = _AsciiTranslationTable()

    def apply(self, segments: list[Segment], background: Color) -> list[Segment]:
        return [Segment(text.translate(self._translation), style) for text, style, _ in segments]
