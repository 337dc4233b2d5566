"""The lesson panel."""

from __future__ import annotations

import re
from functools import partial
from typing import TYPE_CHECKING

from tui.formatting.glossary import GLOSSARY
from tui.formatting.spans import NO_BREAK, Line, Span, make_line, make_muted_span
from tui.lessons.lesson_state import LessonState
from tui.rendering.canvas import Canvas, ClickHandler
from tui.rendering.text import draw_lines

if TYPE_CHECKING:
    from tui.lessons.lesson_runner import LessonRunner

_GLOSSARY_TERM = re.compile(rf"\*({'|'.join(map(re.escape, GLOSSARY))})\*")
_SPACE_IN_FORMULA = re.compile(r"(?<=,) (?=\w+\))| (?=[×+=] )|(?<= [×+=]) ")


def format_lesson_lines(
    lesson_state: LessonState, runner: LessonRunner, is_running: bool
) -> list[Line]:
    if runner.is_finished:
        return _format_summary(lesson_state, runner)
    if runner.phase == "running":
        return [
            make_line(
                "",
                make_muted_span("Watch it go…" if is_running else "It is paused. Space goes on."),
            )
        ]
    text = _highlight_terms(runner.text)
    if runner.phase == "asking":
        choices = (
            _format_choice(lesson_state, runner, index) for index in range(len(runner.choices))
        )
        return [make_line("", *text), *(make_line("", choice) for choice in choices)]
    if runner.phase == "calculating":
        typed = Span(f" {runner.typed_answer}_ ", "accent bold reverse")
        return [make_line("", *text), make_line("", "Type the new Q-value: ", typed)]
    step = runner.step
    if runner.phase == "explaining" and (
        step.question or step.calculation_prompt or step.write_prompt
    ):
        feedback = Span(f"{runner.feedback or 'Not so.'} ", "bad bold")
        text.insert(0, Span("Correct. ", "good bold") if runner.answers[-1] else feedback)
    return [make_line("", *text)]


def draw_lesson(
    canvas: Canvas,
    lesson_state: LessonState,
    runner: LessonRunner,
    is_running: bool,
    advance: ClickHandler,
) -> None:
    prompt = _get_enter_label(lesson_state, runner)
    bottom = [Span("enter", "accent bold", advance), Span(f" {prompt}", "", advance)]
    progress = [make_muted_span("done" if runner.is_finished else runner.progress)]
    inside = canvas.draw_frame(runner.lesson.title, progress, bottom if prompt else [], "accent")
    lines = format_lesson_lines(lesson_state, runner, is_running)
    draw_lines(inside.get_region(0, 0, inside.width - 1, inside.height), lines)


def _get_enter_label(lesson_state: LessonState, runner: LessonRunner) -> str:
    if runner.is_finished:
        return "start the next lesson" if lesson_state.get_next_lesson() else "close"
    if runner.phase == "asking" and runner.step.segment:
        return "see what happens"
    answer_labels = dict.fromkeys(("asking", "calculating"), "check my answer")
    answer_labels["writing"] = "type it"
    return {**answer_labels, "running": "skip ahead", "explaining": "go on"}.get(runner.phase, "")


def _highlight_terms(text: str) -> list[Span]:
    """Return `text` as spans, highlighting glossary terms that are written between asterisks."""
    parts = _GLOSSARY_TERM.split(_SPACE_IN_FORMULA.sub(NO_BREAK, text))
    return [Span(part, "accent bold" if index % 2 else "") for index, part in enumerate(parts)]


def _format_choice(lesson_state: LessonState, runner: LessonRunner, index: int) -> Span:
    if index == runner.choice_index:
        return Span(f"▸ {runner.choices[index]}", "accent bold", lesson_state.advance_lesson)
    return Span(f"  {runner.choices[index]}", "", partial(setattr, runner, "choice_index", index))


def _format_summary(lesson_state: LessonState, runner: LessonRunner) -> list[Line]:
    answers, next_lesson = runner.answers, lesson_state.get_next_lesson()
    symbols = [
        Span("✓", "good bold") if is_correct else Span("✗", "bad bold") for is_correct in answers
    ]
    score_text = f" You got {sum(answers)} of {len(answers)} right: " if answers else ""
    next_text = (
        f'Next is "{next_lesson.title}". {next_lesson.description}'
        if next_lesson
        else "Press w to choose a world, and then m to play in it."
    )
    return [
        make_line("", Span("That was the lesson.", "bold"), score_text, *symbols),
        make_line("", next_text),
        make_line("", make_muted_span("Or press esc to stay here, and try things on this run.")),
    ]
