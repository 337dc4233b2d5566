"""The main screen's save and open dialogs."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import agent
from agent import Run
from agent.plotting.figures import IMAGE_SUFFIXES as PICTURES
from agent.serialization.recordings import is_recording, save_recording
from agent.serialization.saved_runs import MAX_RUN_FILE_BYTES
from agent.serialization.tables.loader import load_table_with_world
from agent.serialization.tables.validation import require_finite
from envs import InputError, make_world
from envs.errors import add_error_context
from envs.file_io import read_text
from envs.formats.maps import is_map_text
from tui.lessons.lesson_state import LessonState
from tui.lessons.loader import read_lesson
from tui.screens.dialogs import InputDialog, PathSuggester, make_save_path_dialog
from tui.session.session import Session

_BINARY_TABLE_SUFFIXES = (".npy", ".npz", ".pkl", ".pickle", ".p")


def make_save_dialog(session: Session) -> InputDialog:
    def write_file(name: str) -> None:
        if Path(name).suffix.lower() in (".csv", ".npy"):
            agent.write_table(name, session.run.table, session.run.world)
        elif Path(name).suffix.lower() in PICTURES:
            session.run.plot(name)
        elif session.program:
            save_recording(session.program.report.recording, name)
        elif Path(name).suffix.lower() == ".json":
            agent.save(session.run, name)
            session.tabs.current.mark_saved()
        else:
            raise InputError(
                "Not saved: the name must end in .json, .csv, .npy, .png, .svg or .pdf. "
                "For a map, press i."
            )
        session.show_message(f"Saved {name} at step {session.run.steps}.")

    if session.program:
        question = "Save the recording as .npz, its table as .csv or .npy, or a picture as .png."
        return make_save_path_dialog(question, "recording.npz", write_file)
    question = "Save the run as .json, its table as .csv or .npy, or a picture as .png/.svg/.pdf."
    return make_save_path_dialog(question, "run.json", write_file)


def make_open_dialog(session: Session, lesson_state: LessonState) -> InputDialog:
    question = (
        "Open a saved run or recording, a Q-table for this world, a map, a world or a lesson."
    )
    return InputDialog(
        question, partial(_load_file, session, lesson_state), suggester=PathSuggester()
    )


def _load_file(session: Session, lesson_state: LessonState, name: str) -> Callable[[], object]:
    run, suffix = session.run, Path(name).suffix.lower()

    def show_run(opened: Run, message: str) -> None:
        session.open_run(opened, f"opening {name}")
        session.tabs.current.mark_saved()
        session.is_manual = session.manual.game.get_last_turn() is not None
        session.show_message(f"{message} {session.message}".strip())

    def load_table() -> Callable[[], object]:
        aligned = load_table_with_world(name, run.world, run.settings, {})[0]
        with add_error_context(name):
            table = Run(run.base_world, run.settings, require_finite(aligned.q, run.world))
        return partial(
            show_run, table, f"Opened {name}. d checks it, m plays against it, space trains on."
        )

    if not name:
        raise InputError("Type a file name.")
    if is_recording(name):
        from tui.session.program import open_recording

        program = open_recording(name)
        return partial(session.open_run, program.run, f"opening {name}", program)
    if suffix in (".py", ".ipynb"):
        raise InputError(
            f"To run it and see what is wrong with it, quit and type: qscope debug {name}"
        )
    if suffix in _BINARY_TABLE_SUFFIXES:
        return load_table()
    if Path(name).expanduser().is_file():
        with add_error_context(name):
            text = read_text(name, MAX_RUN_FILE_BYTES)
        if '"qscope-run"' in text:
            loaded = agent.load(name)
            return partial(show_run, loaded, f"Opened {name} at step {loaded.steps}.")
        if suffix == ".toml" and "[[steps]]" in text:
            return partial(lesson_state.start_lesson, read_lesson(name))
        if suffix != ".toml" and not is_map_text(text):
            return load_table()
    return partial(session.switch_world, make_world(name), f"opening {name}")
