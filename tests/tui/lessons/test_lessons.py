"""Lesson playback and validation."""

import re
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent.debugger.game import Game
from envs import InputError
from tests.app_driver import run_app
from tests.helpers import ROOT, make_run
from tui.formatting.glossary import GLOSSARY
from tui.lessons.lesson_runner import LessonRunner
from tui.lessons.loader import load_builtin_lessons, read_lesson
from tui.lessons.progress import read_lesson_scores
from tui.lessons.template_variables import PLACEHOLDER
from tui.rendering import text as text_rendering
from tui.rendering.canvas import Canvas
from tui.session.autosave import get_state_directory
from tui.session.session import Session
from tui.session.tabs import Tab
from tui.session.workers import WorkerPool

# Each lesson's correct answers, and an analytic or published value that it must display.
ANSWERS = [[1, "0.19"], [1, "0.81", 0, 1], [1, 0, 1], [1, 0, 0, 1], [1, 1], [1, 0], [0, 0]]
ANSWERS += [[0, 1, 1], [1, 0, 1], ["old + alpha * (reward + gamma * best - old)", 1]]
EXPECTED_TEXTS = [
    "from 0.1 to 0.19",
    "1, 0.9, 0.81, 0.729, 0.6561",
    "earned 10",
    "worth 10.5",
    "beats 74.4%",
    "11.1%",
    "return of -13",
    "should be 0.6561",
    "0.8333",
    "the same as Q-learning",
]


@pytest.fixture
def overflows(monkeypatch):
    """Collect the paragraphs and rows that do not fit their panel."""
    overflowing_rows, lay_out_lines, draw_spans = (
        [],
        text_rendering.lay_out_lines,
        Canvas.draw_spans,
    )

    def check_height(lines, width, height=None):
        rows = lay_out_lines(lines, width, height)
        overflowing_rows.extend(rows[height:] if height else [])
        return rows

    def check_width(canvas, x, y, spans):
        text = "".join(span.text for span in (list(spans)))
        if canvas.height and x + len(text.rstrip()) > canvas.width:
            overflowing_rows.append(text)
        return draw_spans(canvas, x, y, spans)

    monkeypatch.setattr(text_rendering, "lay_out_lines", check_height)
    monkeypatch.setattr(Canvas, "draw_spans", check_width)
    return overflowing_rows


def read_panel(app, name):
    panel = app.app.main_screen.query_one(f"#{name}")
    assert panel.display, f"the {name} panel is hidden"
    region = panel.region
    return "\n".join(line[region.x : region.right] for line in app.lines[region.y : region.bottom])


def assert_step_is_visible(app, runner):
    """Assert that the highlighted panel, and each cell and value in the text, are on screen."""
    step, table = runner.step, read_panel(app, "table")
    assert "»" not in app.lines[2][:1]
    if step.highlighted_panel:
        assert read_panel(app, step.highlighted_panel).startswith("┏")
    template = step.explanation if runner.phase == "explaining" else step.question
    states = re.findall(r"Q\((\w+),", runner.text)
    states += re.findall(r"\{(?:q|exact-q|visits|best) (\w+)", template)
    for state in states:
        assert re.search(rf"(?m)^.[▸…x ]*{state} ", table), f"row {state} is not in\n{table}"
    if not app.run.world.grid:  # A graph shows every action of every state.
        assert (
            len(re.findall("[├╰]─ [a-z[]", read_panel(app, "board")))
            == app.run.world.action_mask.sum()
        )
    if runner.phase == "explaining":
        for state in re.findall(r"\{exact-v (\w+)\}", template):
            assert f"({state}) V* " in read_panel(app, "board")


@pytest.mark.parametrize("lesson_index", range(len(ANSWERS)))
async def test_lesson_runs_to_completion(lesson_index, overflows):
    async with run_app() as app:
        assert "Press l" in app.text
        await app.press_keys("l " + "down " * lesson_index)
        await app.press_keys("enter", wait=False)
        runner, answers, displayed_text = (
            app.app.main_screen.lesson_state.runner,
            iter(ANSWERS[lesson_index]),
            "",
        )
        while runner.phase != "over":
            if runner.phase == "running":
                # A key press could arrive after the phase ends, and skip the next.
                runner.advance_phase()
                app.app.main_screen.update_screen()
                await app.wait_until_idle()
                continue
            await app.wait_until_idle()
            # The text is not truncated.
            assert runner.text.replace("*", "") in app.unwrapped_text.replace("*", "")
            assert_step_is_visible(app, runner)
            overflows.clear()  # A panel is first painted at its previous size.
            app.app.main_screen.repaint_panels()
            assert not overflows
            displayed_text += app.unwrapped_text
            assert ("see what happens" in app.text) <= bool(runner.step.segment)
            if runner.phase == "playing":
                await app.press_keys("right")
                continue
            if runner.phase == "asking":
                await app.press_keys("down " * next(answers))
            elif runner.phase == "writing":
                await app.press_keys("enter")
                await app.set_input(next(answers))
            elif runner.phase == "calculating":
                await app.press_keys(" ".join(next(answers)).replace(".", "full_stop"))
            await app.press_keys("enter", wait=False)
        await app.wait_until_idle()
        question_count = len(ANSWERS[lesson_index])
        assert (
            EXPECTED_TEXTS[lesson_index] in displayed_text
            and f"You got {question_count} of {question_count} right" in app.text
        )
        await app.press_keys("escape l")
        (completed_line,) = [line for line in app.lines if "✓" in line]
        assert runner.lesson.title in completed_line
        assert f" {question_count}/{question_count}" in completed_line


def test_glossary_terms_are_defined_before_use():
    texts = [
        text
        for lesson in load_builtin_lessons()
        for step in lesson.steps
        for text in (
            step.question,
            *(text for text, _ in step.choices),
            step.calculation_prompt,
            step.play_prompt,
            step.explanation,
        )
    ]
    course = PLACEHOLDER.sub("", " ".join(texts))
    for word in GLOSSARY:
        first_use = re.search(rf"(?<![\w-]){re.escape(word)}s?(?![\w-])", course).start()
        assert course[first_use - 1] == "*", word
    assert "cell" not in course


async def test_completed_lesson_opens_next():
    async with run_app(lesson=load_builtin_lessons()[3]) as app:
        while "That was the lesson" not in app.text:
            await app.press_keys("enter")
        assert "You got 2 of 4 right: ✗✓✓✗" in app.text
        await app.press_keys("enter")
        assert "Slippery ice" in app.text and app.run.world.n_states == 16


async def test_wrong_answer_is_reported_and_escape_exits():
    async with run_app(lesson=load_builtin_lessons()[2]) as app:
        await app.wait_until_idle()
        await app.press_keys("enter enter")
        assert "Not so." in app.text
        await app.press_keys("escape")
        assert "Trying something new" not in app.text and app.run.episodes == 200


VALID_LESSON = (
    'title = "t"\n[[steps]]\nworld = "corridor"\nrun = { until = "goal" }\nsay = "{q 4 right}"\n'
)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("{q 4 right}", "{qq 4 right}", r'\[\[steps\]\] 1: "qq" is not a fact'),
        ("{q 4 right}", "{q 4}", "takes 2 arguments"),
        ("{q 4 right}", "{__import__('os')}", "is not a fact"),
        ('"corridor"', '"trap.py:Env"', "runs no code"),
        ("say =", 'point = "sky"\nsay =', "point must be one of"),
        ("say =", 'play = "Go."\nsay =', "takes no run"),
        ("say =", 'rival = "good"\nsay =', "only to a step with play"),
        ("say =", 'ask = "?"\nchoices = [{ text = "a" }, { text = "b" }]\nsay =', "can be right"),
        ('"goal"', '"gaol"', "until must be one of"),
        ('world = "corridor"', "", "must name a world"),
    ],
)
def test_invalid_lesson_error_names_step_and_cause(old, new, cause):
    Path("lesson.toml").write_text(VALID_LESSON.replace(old, new))
    with pytest.raises(InputError, match=cause):
        read_lesson("lesson.toml")


@given(st.sampled_from(sorted((ROOT / "tui/lessons/course").glob("[1-4]*.toml"))), st.data())
def test_corrupt_lesson_runs_or_raises_input_error(path, data):
    words = path.read_text("utf-8").split(" ")
    replacements = ["", "-1", "99", "[]", "{}", '"x"', "true", "{q", "x}", '"q', "=="]
    words[data.draw(st.integers(0, len(words) - 1))] = data.draw(st.sampled_from(replacements))
    Path("lesson.toml").write_text(" ".join(words), "utf-8")
    session = Session([Tab(Game(make_run("corridor")))], WorkerPool(lambda: None))
    with suppress(InputError):
        runner = LessonRunner(read_lesson("lesson.toml"), session)
        for _ in range(100):
            if runner.phase == "playing":
                session.is_manual = False
                runner.handle_command_end()
            elif runner.phase != "over":
                runner.typed_answer = "1"
                runner.advance_phase()
        assert runner.phase == "over" or session.message


async def test_lesson_allows_pause_rewind_and_resume():
    async with run_app(lesson=load_builtin_lessons()[0]) as app:
        await app.press_keys("enter " + "right " * 5 + "enter enter")
        await app.press_keys("f down")  # Finish the run before answering.
        await app.press_keys("enter space", wait=False)
        await app.press_keys("n n space", wait=False)
        await app.press_keys("f")
        assert "Correct." in app.text and app.run.episodes == 1
        await app.press_keys("b enter")
        assert "It had guessed 0, and got 1." in app.unwrapped_text


async def test_help_ends_with_glossary():
    async with run_app(size=(100, 30)) as app:
        await app.press_keys("question_mark end")
        await app.wait_until(lambda: GLOSSARY["seed"] in app.unwrapped_text)
        assert GLOSSARY["episode"] in app.unwrapped_text


async def test_walk_has_no_match_and_enter_makes_no_move():
    async with run_app(lesson=load_builtin_lessons()[0]) as app:
        await app.press_keys("enter enter space f m 2")
        assert app.run.steps == 0 and "2 of 6" in app.text
        await app.press_keys("left right")
        assert not re.search("rival|Round|mistake|your moves", app.text)
        await app.press_keys("right " * 5)
        assert "That took you 6 steps" in app.text and app.session.view_state.selected_state is None
        await app.press_keys("escape m")
        assert "Round 1 of 5 · you 0 : 0 rival" in app.text


async def test_walk_can_have_rival_and_grades():
    walk = 'play = "Go."\nrival = "perfect"\ngrades = true'
    Path("lesson.toml").write_text(VALID_LESSON.replace('run = { until = "goal" }', walk))
    async with run_app(lesson=read_lesson("lesson.toml")) as app:
        await app.wait_until_idle()
        await app.press_keys("left")
        assert "the rival on 1" in app.text and "left from 0 gets you nowhere" in app.text


async def test_exact_value_is_on_board_when_lesson_names_it():
    async with run_app(lesson=load_builtin_lessons()[3]) as app:
        await app.press_keys("enter 2 enter")
        assert "Correct." in app.text
        await app.press_keys("enter enter")
        assert "(table) V* 10.5" in app.text


def test_completion_without_score_is_still_read():
    get_state_directory().mkdir(parents=True)
    (get_state_directory() / "lessons.txt").write_text("First\nSecond\t1/2\nSecond\t2/2\n")
    assert read_lesson_scores() == {"First": "", "Second": "2/2"}
