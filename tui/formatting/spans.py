"""Styled text as plain data. It is never parsed, so user text cannot become markup."""

from collections.abc import Callable
from typing import NamedTuple

NO_BREAK = "\N{NO-BREAK SPACE}"
ARROWS = {"left": "←", "down": "↓", "right": "→", "up": "↑"}


class Span(NamedTuple):
    text: str
    style: str = ""  # A colour role and attributes from tui/theme.py, such as "accent bold".
    on_click: Callable[[], object] | None = None


class Line(NamedTuple):
    """A labelled paragraph. On overflow, the highest `drop_priority` is dropped first."""

    label: str
    spans: list[Span]
    drop_priority: int = 0


def make_line(label: str, *parts: str | Span, drop_priority: int = 0) -> Line:
    return Line(
        label, [Span(part) if isinstance(part, str) else part for part in parts], drop_priority
    )


def make_bold_span(text: str) -> Span:
    return Span(text, "bold")


def make_muted_span(text: str) -> Span:
    return Span(text, "muted")


def mark_updated_value(text: str) -> Span:
    """Return the marker of the updated value, shared by the board, table and equation."""
    return Span(f"[{text}]", "updated bold reverse")


def mark_bootstrap_value(text: str) -> Span:
    """Return the marker of the bootstrap value."""
    return Span(f"<{text}>", "source bold reverse")
