"""The lesson picker."""

from functools import cache, partial

from envs import make_world
from tui.formatting.spans import make_line, make_muted_span
from tui.lessons.lesson_state import LessonState
from tui.lessons.loader import Lesson, load_builtin_lessons
from tui.lessons.progress import read_lesson_scores
from tui.lessons.written_rules import PROMPT, load_written_rule
from tui.rendering.board import BoardRenderer
from tui.rendering.canvas import Canvas
from tui.rendering.scene import Scene
from tui.rendering.text import draw_lines
from tui.screens.dialogs import InputDialog
from tui.screens.picker import PickerOption, PickerScreen

_INSTRUCTIONS = (
    "A lesson drives the real run, in place of the one on screen. It asks what you expect, "
    "then runs and shows what happened. All the usual keys keep working, and z brings your own "
    "run back."
)
_get_cached_world = cache(make_world)


def make_lesson_picker(lesson_state: LessonState) -> PickerScreen:
    """Return a picker that highlights the first incomplete lesson."""
    lessons, scores = load_builtin_lessons(), read_lesson_scores()
    title_width = max(len(lesson.title) for lesson in lessons)
    options = [
        PickerOption(
            f"{'✓' if lesson.title in scores else ' '} {number} {lesson.title:<{title_width}} "
            + scores.get(lesson.title, ""),
            partial(_draw_preview, lesson),
            partial(lesson_state.start_lesson, lesson),
        )
        for number, lesson in enumerate(lessons, 1)
    ]
    incomplete_indices = (
        index for index, lesson in enumerate(lessons) if lesson.title not in scores
    )
    return PickerScreen("Lessons", options, next(incomplete_indices, 0))


def _draw_preview(lesson: Lesson, canvas: Canvas) -> None:
    if source := lesson.steps[0].world:
        world = _get_cached_world(source.name)
        start = int(world.require_model().start_states[0])
        BoardRenderer().draw(
            canvas.get_region(0, 0, canvas.width, canvas.height - 10), Scene(world, agent=start)
        )
    inside = canvas.get_region(0, canvas.height - 10, canvas.width, 10).draw_frame(lesson.title)
    draw_lines(
        inside,
        [
            make_line("", lesson.description),
            make_line("", drop_priority=1),
            make_line("", make_muted_span(_INSTRUCTIONS)),
        ],
    )


def make_rule_dialog(lesson_state: LessonState) -> InputDialog:
    runner = lesson_state.runner
    assert runner
    return InputDialog(
        f"{runner.text.replace('*', '')} {PROMPT}",
        lambda text: partial(runner.use_written_rule, load_written_rule(text)),
    )
