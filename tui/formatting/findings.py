"""Rendering of a finding as styled lines, for the diagnosis and report screens."""

from collections.abc import Callable

from agent.analysis.findings import (
    AdviceFormatter,
    Finding,
    LineRole,
    find_expression,
    format_finding,
)
from tui.formatting.spans import Line, Span, make_line

_ROLE_STYLES = {LineRole.RESULT: "muted"}


def render_finding_lines(
    finding: Finding,
    format_advice: AdviceFormatter,
    key: str = "",
    on_click: Callable[[], object] | None = None,
) -> list[Line]:
    """Return the lines of `finding`. A COMMAND line is prefixed with the `key` that runs it."""
    lines = []
    for role, text in format_finding(finding, format_advice):
        if role is LineRole.TITLE:
            lines.append(make_line(finding.category, Span(text, _get_title_style(finding))))
        elif role is LineRole.SOURCE:
            start, end = find_expression(text, finding.expression) or (0, 0)
            parts = (
                (text[:start], "updated"),
                (text[start:end], "bad bold"),
                (text[end:], "updated"),
            )
            lines.append(make_line("", *(Span(*part) for part in parts if part[0])))
        elif role is LineRole.FORMULA:
            label, _, formula = text.partition("  ")
            lines.append(make_line(label, Span(formula, "updated")))
        elif role is LineRole.MARKER:
            continue  # The source line's colours mark the expression.
        elif role is LineRole.COMMAND:
            lines.append(make_key_prompt(key, text, on_click))
        else:
            lines.append(make_line("", Span(text, _ROLE_STYLES.get(role, ""))))
    return lines


def make_key_prompt(key: str, purpose: str, on_click: Callable[[], object] | None) -> Line:
    """Return the clickable line "Press `key` `purpose`"."""
    press = Span(f"Press {key}", "accent bold", on_click)
    return make_line("", press, Span(f" {purpose}", "", on_click))


def _get_title_style(finding: Finding) -> str:
    if finding.fault:
        return "bad bold"
    return "good bold" if finding.code == "healthy" else "bold"
