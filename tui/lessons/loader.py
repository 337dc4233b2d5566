"""Parsing and validation of lesson files."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from agent import Breakpoint, Settings
from agent.debugger.breakpoints import BREAKPOINT_KINDS
from agent.debugger.game import OPPONENTS
from envs import InputError
from envs.errors import add_error_context
from envs.file_io import MEGABYTE, FileName, read_text
from envs.formats.toml_table import TomlTable, parse_toml, require_type
from envs.registry import requires_import, resolve_source
from envs.world import WorldSource
from tui.lessons.template_variables import PLACEHOLDER, validate_condition, validate_variable
from tui.session.manual import Walk
from tui.session.view_state import BOARD_VIEWS, CHART_VIEWS, TABLE_VIEWS

_COURSE_DIRECTORY = Path(__file__).with_name("course")
_VIEWS = {"board": tuple(BOARD_VIEWS), "table": TABLE_VIEWS, "chart": CHART_VIEWS}
_STEP_KEYS = ["world", "settings", *_VIEWS, "pick", "point", "ask", "choices", "run", "sum", "play"]
_STEP_KEYS += ["rival", "grades", "write", "remember", "say", "recording"]
HIGHLIGHTABLE_PANELS = ("board", "table", "update", "chart", "source")
_MIN_SPEED = 0.01


class Choice(NamedTuple):
    text: str
    condition: str | bool  # Whether it is correct, or a comparison that decides after the run.


@dataclass(frozen=True)
class TrainingSegment:
    """The stop condition of a lesson step's training. The default is the end of the run."""

    steps: int | None
    episodes: int | None
    until: Breakpoint | None
    speed: float


@dataclass(frozen=True)
class LessonStep:
    """One `[[steps]]` table. Its keys apply in the order `ask`, `run`, `sum` or `play`, `say`."""

    world: WorldSource | None
    recording: Path | None  # A recording in `world`, played instead of a new run.
    settings: dict[str, Any]
    views: dict[str, str]
    selected_state: int | None
    highlighted_panel: str
    question: str
    choices: tuple[Choice, ...]
    segment: TrainingSegment | None
    calculation_prompt: str  # Asks the student to compute the run's last update.
    play_prompt: str  # Asks the student to play an episode.
    write_prompt: str  # Asks the student to type the update rule, which the step's run then uses.
    walk: Walk
    stored_variables: dict[str, str]
    explanation: str


@dataclass(frozen=True)
class Lesson:
    title: str
    description: str
    steps: tuple[LessonStep, ...]


@cache
def load_builtin_lessons() -> tuple[Lesson, ...]:
    paths = _COURSE_DIRECTORY.glob("*.toml")
    return tuple(map(read_lesson, sorted(paths, key=lambda path: int(path.name.split("-")[0]))))


def find_lesson(name: str) -> Lesson:
    numbers = [str(number) for number in range(1, len(load_builtin_lessons()) + 1)]
    if name.isdigit() and name not in numbers:
        raise InputError(f"there is no lesson {name}. They go from 1 to {numbers[-1]}.")
    return load_builtin_lessons()[numbers.index(name)] if name in numbers else read_lesson(name)


def read_lesson(name: FileName) -> Lesson:
    with add_error_context(str(name)):
        document = TomlTable(parse_toml(read_text(name, MEGABYTE)), ["title", "about", "steps"])
        steps: list[LessonStep] = []
        stored_names: set[str] = set()
        for number, entry in enumerate(document.get("steps", list), 1):
            with add_error_context(f"[[steps]] {number}"):
                steps.append(
                    _parse_step(
                        TomlTable(entry, _STEP_KEYS, "a step"), Path(name).parent, stored_names
                    )
                )
        if not steps or steps[0].world is None:
            raise InputError('the first of the [[steps]] must name a world, as in world = "lake".')
        return Lesson(document.get("title", str), document.get("about", str, ""), tuple(steps))


def _parse_step(table: TomlTable, directory: Path, stored_names: set[str]) -> LessonStep:
    settings = table.get("settings", dict, {})
    Settings().apply_changes(**settings)
    views = {name: table.get(name, str) for name in _VIEWS if name in table}
    for name, view in views.items():
        if view not in _VIEWS[name]:
            raise InputError(f'{name} must be one of {", ".join(_VIEWS[name])}, not "{view}".')
    choices = tuple(map(_parse_choice, table.get("choices", list, [])))
    question, explanation = table.get("ask", str, ""), table.get("say", str)
    if bool(question) != (2 <= len(choices) <= 5) or (choices and not question):
        raise InputError("a question needs both ask and from 2 to 5 choices.")
    if choices and not any(choice.condition for choice in choices):
        raise InputError("no choice can be right. Give one `correct = true`, or a `when`.")
    highlighted_panel, calculation_prompt, play_prompt, write_prompt = (
        table.get(key, str, "") for key in ("point", "sum", "play", "write")
    )
    if highlighted_panel and highlighted_panel not in HIGHLIGHTABLE_PANELS:
        raise InputError(
            f'point must be one of {", ".join(HIGHLIGHTABLE_PANELS)}, not "{highlighted_panel}".'
        )
    if sum(map(bool, (question, calculation_prompt, play_prompt, write_prompt))) > 1 or (
        calculation_prompt and "run" not in table
    ):
        raise InputError("a step has at most one of ask, sum, play and write, and sum needs a run.")
    if play_prompt and "run" in table:
        raise InputError("in a step with play, the student moves, so it takes no run.")
    for variable in PLACEHOLDER.findall(
        " ".join(
            [
                question,
                calculation_prompt,
                play_prompt,
                write_prompt,
                *(text for text, _ in choices),
            ]
        )
    ):
        validate_variable(variable, stored_names)
    stored_variables = table.get("remember", dict, {})
    for key, variable in stored_variables.items():
        validate_variable(require_type(variable, str, key), stored_names)
    stored_names.update(stored_variables)
    for variable in PLACEHOLDER.findall(explanation):
        validate_variable(variable, stored_names)
    for choice in choices:
        if isinstance(choice.condition, str):
            validate_condition(choice.condition, stored_names)
    world = _resolve_world(table.get("world", str), directory) if "world" in table else None
    if "recording" in table and (world is None or settings):
        raise InputError("a recording needs its world, and takes no settings.")
    segment = _parse_segment(table["run"]) if "run" in table else None
    return LessonStep(
        world=world,
        recording=directory / table.get("recording", str) if "recording" in table else None,
        settings=settings,
        views=views,
        selected_state=table.get("pick", int, None),
        highlighted_panel=highlighted_panel,
        question=question,
        choices=choices,
        segment=segment,
        calculation_prompt=calculation_prompt,
        play_prompt=play_prompt,
        write_prompt=write_prompt,
        walk=_parse_walk(table),
        stored_variables=stored_variables,
        explanation=explanation,
    )


def _parse_choice(entry: Any) -> Choice:
    table = TomlTable(entry, ["text", "when", "correct"], "a choice")
    if "when" in table and "correct" in table:
        raise InputError("a choice has either `when` or `correct`, not both.")
    condition = table.get("when", str) if "when" in table else table.get("correct", bool, False)
    return Choice(table.get("text", str), condition)


def _parse_walk(table: TomlTable) -> Walk:
    if ("rival" in table or "grades" in table) and "play" not in table:
        raise InputError("rival and grades apply only to a step with play.")
    opponent_kind = table.get("rival", str, None)
    if opponent_kind not in (None, *OPPONENTS):
        raise InputError(f'rival must be one of {", ".join(OPPONENTS)}, not "{opponent_kind}".')
    return Walk(opponent_kind, table.get("grades", bool, False))


def _resolve_world(name: str, directory: Path) -> WorldSource:
    """Return the source of the world `name`. A file is resolved relative to `directory`."""
    source = resolve_source(str(directory / name) if "." in name else name, {})
    if requires_import(source):
        raise InputError(f'"{name}" is not a built-in world or a data file. A lesson runs no code.')
    return source


def _parse_segment(entry: Any) -> TrainingSegment:
    table = TomlTable(
        entry, ["steps", "episodes", "until", "state", "action", "value", "speed"], "run"
    )
    until = None
    if "until" in table:
        if table.get("until", str) not in BREAKPOINT_KINDS:
            raise InputError(f"until must be one of {', '.join(BREAKPOINT_KINDS)}.")
        state, action = table.get("state", int, None), table.get("action", int, None)
        until = Breakpoint(table["until"], state, action, table.get("value", float, None))
    speed = table.get("speed", float, float("inf"))
    if speed < _MIN_SPEED:
        raise InputError(f"speed is in steps a second, from {_MIN_SPEED}.")
    return TrainingSegment(
        table.get("steps", int, None), table.get("episodes", int, None), until, speed
    )
