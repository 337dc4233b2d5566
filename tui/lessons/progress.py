"""Lesson scores, stored in the user's state directory.

Each line is a title, optionally followed by a tab and a score such as "2/3". The last line of a
title counts.
"""

from contextlib import suppress

from tui.session.autosave import get_state_directory


def read_lesson_scores() -> dict[str, str]:
    """Return the score of each completed lesson by title, or "" where none was recorded."""
    try:
        lines = (get_state_directory() / "lessons.txt").read_text("utf-8").splitlines()
    except (OSError, ValueError):
        return {}
    return {title: score for title, _, score in (line.partition("\t") for line in lines)}


def save_lesson_score(title: str, answers: list[bool]) -> None:
    score = f"{sum(answers)}/{len(answers)}" if answers else ""
    with suppress(OSError):  # Failing to record progress must not interrupt the lesson.
        get_state_directory().mkdir(parents=True, exist_ok=True)
        with (get_state_directory() / "lessons.txt").open("a", encoding="utf-8") as file:
            print(title, score, sep="\t", file=file)
