"""The panels of a recording: the current step's update, and the program's source."""

from __future__ import annotations

import textwrap
from typing import TYPE_CHECKING

from agent.analysis.formatting import format_number
from agent.learning.types import EXPLORED, GREEDY, TIED
from agent.tracing.descriptions import describe_verdict, get_rule_title
from agent.tracing.equations import format_equations
from agent.tracing.verification import UpdateStatus
from tui.formatting.spans import (
    NO_BREAK,
    Line,
    Span,
    make_bold_span,
    make_line,
    make_muted_span,
    mark_updated_value,
)
from tui.formatting.updates import NO_STEP_LINE, format_transition
from tui.rendering.canvas import Canvas, truncate_text
from tui.rendering.text import draw_lines, wrap_spans

if TYPE_CHECKING:
    from tui.session.program import RecordedProgram

_CHOICE_DESCRIPTIONS = {
    GREEDY: "its best known move",
    TIED: "tied for best",
    EXPLORED: "not its best move",
}


def draw_recorded_step(canvas: Canvas, program: RecordedProgram) -> None:
    run, updates = program.run, program.analysis.updates
    numbers = f"α {format_number(run.counters.alpha, 3)}  γ {format_number(run.settings.gamma, 6)}"
    has_correct_rule = program.result.rule_name and updates.is_gamma_known and run.counters.alpha
    inside = canvas.draw_frame("This step", [make_muted_span(numbers)] if has_correct_rule else [])
    draw_lines(inside, _format_step_lines(program, inside.width >= 48))


def _format_step_lines(program: RecordedProgram, is_wide: bool) -> list[Line]:
    step, world, updates = program.run.last, program.run.world, program.analysis.updates
    if step is None:
        return [NO_STEP_LINE]
    lines = [
        make_line(
            "choose",
            make_bold_span(world.actions[step.action]),
            f", {_CHOICE_DESCRIPTIONS[step.choice_type]}",
            drop_priority=2,
        ),
        make_line("act", *format_transition(world, step, is_wide), drop_priority=1),
    ]
    cell, fault = world.format_cell_name(step.state, step.action), program.get_step_fault(step.step)
    if not step.learned or (fault and fault.code == "wrong-cell"):
        message = "none" if updates.step_positions.max() >= 0 else "none straight after this step"
        message = "to another cell" if step.learned else message
        return [*lines, make_line("update", Span(message, "bad bold" if fault else "muted"))]
    lines.append(
        make_line("update", f"{cell} becomes ", mark_updated_value(format_number(step.q_after)))
    )
    position = updates.step_positions[step.step - 1]
    equations = (
        updates.samples
        and not program.result.unchecked_reason
        and format_equations(updates, position)
    )
    if not equations or updates.verification.status[position] == UpdateStatus.UNVERIFIABLE:
        return [*lines, make_line("check", make_muted_span("This update was not checked."))]
    status = updates.verification.status[position]
    actual, expected = (
        text.replace(" × ", f"{NO_BREAK}×{NO_BREAK}").replace("= ", f"={NO_BREAK}")
        for text in equations
    )
    if "=" in actual:  # Otherwise only its result is known.
        lines.append(make_line("it did", Span(actual, "bad" if fault else "")))
    if fault and fault.code == "integer-table":
        return [*lines, make_line("wrong", Span("The table cut its decimals off.", "bad bold"))]
    if status > UpdateStatus.OTHER_REWARD or (fault and actual != expected):
        return [*lines, make_line("correct", Span(expected, "good"))]
    message = {
        UpdateStatus.TRUNCATION_AS_TERMINATION: "It takes a time-out for an ending.",
        UpdateStatus.OTHER_REWARD: "It uses another reward than the world paid.",
    }.get(status, f"That is {get_rule_title(program.result)}'s update.")
    return [
        *lines,
        make_line("check", Span(message, "good" if status == UpdateStatus.CORRECT else "warn")),
    ]


def draw_source(canvas: Canvas, program: RecordedProgram, report_key: list[Span]) -> None:
    """Draw the source around the current fault, or else around the line that made the update."""
    steps = program.run.steps
    fault, active = program.get_step_fault(steps), program.get_step_location(steps)
    focus = fault.location if fault and fault.location else active
    source = focus.source
    title = source.name + (f", cell {source.cell}" if source.cell else "")
    legend = [Span("▸ this step", "updated"), *([Span("  ✗ the fault", "bad")] if fault else [])]
    inside = canvas.draw_frame(title, report_key, legend)
    texts = [text.expandtabs(4) for text in source.lines]
    first = max(0, min(focus.line - (inside.height + 1) // 2, len(texts) - inside.height))
    visible_lines = textwrap.dedent("\n".join(texts[first : first + inside.height])).split("\n")
    gutter = len(str(first + len(visible_lines))) + 2
    rows: list[tuple[str, list[Span], str]] = []
    for line_number, text in enumerate(visible_lines, first + 1):
        is_fault = bool(fault) and line_number == focus.line
        marker, style = ("✗", "bad bold") if is_fault else ("▸", "updated bold")
        indent = (len(text) - len(text.lstrip())) // 2  # Halve the indentation to save width.
        available_width, text = inside.width - gutter - indent, text.strip()
        if not (is_fault or (focus.source, line_number) == active):
            span = Span(
                " " * indent + truncate_text(text, available_width),
                "muted" if text[:1] == "#" else "",
            )
            rows.append((f" {line_number:>{gutter - 2}}", [span], "muted"))
            continue
        for index, part in enumerate(wrap_spans([Span(text, style)], max(available_width, 8))):
            label = "" if index else f"{marker}{line_number:>{gutter - 2}}"
            rows.append((label, [Span(" " * indent), *part], style))
    focus_row = next((y for y, row in enumerate(rows) if row[0][1:].strip() == str(focus.line)), 0)
    for y, (label, spans, style) in enumerate(
        rows[min(focus_row, max(0, (len(rows) - inside.height) // 2)) :]
    ):
        inside.draw_text(0, y, label, style)
        inside.draw_spans(gutter, y, spans)


def format_recording_message(program: RecordedProgram, is_watchable: bool) -> list[Span]:
    """Return the message line for a recording."""
    recording, faults = program.report.recording, program.result.faults
    if program.status:
        return [Span(program.status, "warn bold")]
    if is_watchable and (fault := program.get_step_fault(program.run.steps)):
        return [Span(f"{fault.title}. ", "bad bold"), Span(fault.fix)]
    hint = "Press x for the next fault." if faults else describe_verdict(program.report)
    stop_reason = f" {recording.stop_reason}" if recording.stop_reason else ""
    return [
        make_muted_span(
            f"This is a recording of {recording.name}.{stop_reason} {hint} Press d for the report."
        )
    ]
