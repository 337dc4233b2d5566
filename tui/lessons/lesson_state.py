"""The active lesson, if any, and the transitions between lessons."""

from __future__ import annotations

from itertools import pairwise
from typing import TYPE_CHECKING

from tui.lessons.progress import save_lesson_score
from tui.session.session import Session

if TYPE_CHECKING:
    from tui.lessons.lesson_runner import LessonRunner
    from tui.lessons.loader import Lesson


class LessonState:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._runner: LessonRunner | None = None

    @property
    def runner(self) -> LessonRunner | None:
        """The active runner. It remains after the lesson is finished, to show the score."""
        runner = self._runner
        return runner if runner and (runner.phase != "over" or runner.is_finished) else None

    def start_lesson(self, lesson: Lesson) -> None:
        # Imported here, so that it does not delay the first frame.
        from tui.lessons.lesson_runner import LessonRunner

        self._runner = LessonRunner(lesson, self._session)

    def get_next_lesson(self) -> Lesson | None:
        from tui.lessons.loader import load_builtin_lessons

        pairs = pairwise(load_builtin_lessons())
        lesson = self._runner.lesson if self._runner else None
        return next((later for earlier, later in pairs if earlier is lesson), None)

    def advance_lesson(self) -> None:
        assert self._runner
        if not self._runner.is_finished:
            self._runner.advance_phase()
            if self._runner.is_finished:
                save_lesson_score(self._runner.lesson.title, self._runner.answers)
        elif lesson := self.get_next_lesson():
            self.start_lesson(lesson)
        else:
            self.leave_lesson()

    def leave_lesson(self) -> None:
        if self._session.manual.walk:
            self._session.manual.set_walk(None)
        self._runner = None

    def handle_command_end(self) -> None:
        """End the lesson if the user has switched to another run."""
        session, runner = self._session, self.runner
        if runner and runner.run is not session.run:
            self.leave_lesson()
            if not runner.is_finished:
                session.show_message(f"{session.message} That ends the lesson.".strip())
        elif runner:
            runner.handle_command_end()
