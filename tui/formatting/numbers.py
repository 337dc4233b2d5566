"""Width-limited number formatting, and sanitization of text for the terminal."""

import math
import re
from functools import lru_cache

from agent.analysis.formatting import format_number

BAR_GLYPHS = "▁▂▃▄▅▆▇█"


@lru_cache(4096)
def format_fixed_width(value: float, width: int = 6, decimals: int = 2) -> str:
    """Format `value` in at most `width` characters, or return "" if that is impossible.

    A nonzero value is never formatted as 0.
    """
    if not math.isfinite(value):
        return "?" if math.isnan(value) else str(value)[:width]
    value += 0.0  # Normalizes -0.0.
    for decimal_count in (*range(decimals, -1, -1), *range(decimals + 1, 4)):
        text = f"{value:.{decimal_count}f}"
        if len(text) > width and decimal_count:
            text = re.sub(r"^(-?)0\.", r"\1.", text)
        if len(text) <= width and (value == 0 or float(text) != 0):
            return text
    for digits in (2, 1, 0):
        mantissa, exponent = f"{value:.{digits}e}".split("e")
        if len(text := f"{mantissa}e{int(exponent)}") <= width:
            return text
    tiny, huge = ("~0", ">>") if value > 0 else ("-~0", "<<")
    text = tiny if abs(value) < 1 else huge
    return text if len(text) <= width and width > 3 else ""


def get_decimal_count(largest: float, width: int, signed: bool = True) -> int:
    """Return the number of decimals that fits every value up to `largest` in `width`."""
    digits = len(f"{largest:.0f}") if math.isfinite(largest) else 1
    return max(0, min(4, width - digits - 1 - signed))


def format_compact_count(count: float, width: int) -> str:
    """Format `count` in `width` characters with an SI suffix, as in 950, 12k or 3M."""
    for scale, unit in ((1, ""), (1e3, "k"), (1e6, "M"), (1e9, "G"), (1e12, "T")):
        text = f"{count / scale:.0f}{unit}"
        if len(text) <= width and (count >= scale / 2 or not count):
            return text
    return ""


def get_bar_glyph(fraction: float) -> str:
    """Return the block character whose height is `fraction` of a cell."""
    return BAR_GLYPHS[min(int(max(fraction, 0) * len(BAR_GLYPHS)), len(BAR_GLYPHS) - 1)]


def sanitize_text(text: str) -> str:
    """Replace control characters, which a terminal would interpret, with spaces."""
    return (
        text
        if text.isprintable()
        else "".join(character if character.isprintable() else " " for character in text)
    )


def format_distinct_numbers(*values: float, min_digits: int = 3) -> list[str]:
    """Format `values` with the fewest digits, at least `min_digits`, that distinguish them."""
    for digits in range(min_digits, 10):
        texts = [format_number(value, digits) for value in values]
        if len(set(texts)) == len(set(values)):
            return texts
    return [format_number(value, min_digits) for value in values]
