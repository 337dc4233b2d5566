"""Runs the examples in docs/."""

import doctest
import re
from pathlib import Path

import pytest

from agent import Settings, solve
from agent.learning.exploration import get_max_q
from agent.learning.one_step import td_update
from agent.learning.registry import LEARNERS, Learner
from agent.learning.types import Agent, Transition, Update
from agent.serialization.recordings import load_recording
from agent.settings import SETTING_SPECS
from envs import list_builtin_worlds, make_world
from tests.app_driver import run_app
from tests.helpers import ROOT, make_run
from tui.lessons.loader import read_lesson
from tui.lessons.template_variables import TEMPLATE_VARIABLES


def read_page(name):
    return (ROOT / "docs" / name).read_text("utf-8")


def extract_example(name, language):
    return re.search(f"```{language}\n(.*?)```", read_page(name), re.DOTALL)[1]


def test_python_doctests_pass():
    result = doctest.testfile(str(ROOT / "docs/python.md"), False, encoding="utf-8")
    assert result.attempted > 30 and not result.failed


def test_map_and_toml_examples_solve():
    Path("pond.txt").write_text(extract_example("worlds.md", "map"))
    Path("bus.toml").write_text(extract_example("worlds.md", "toml"))
    assert solve(make_world("pond.txt"), Settings(slip=0)).start_value == pytest.approx(0.9**4)
    assert solve(make_world("bus.toml")).q[0, :2] == pytest.approx([-4, -1 - 2 / 3 - 10 / 3])


async def test_lesson_example_runs():
    Path("mine.toml").write_text(extract_example("lessons.md", "toml"), "utf-8")
    async with run_app(lesson=read_lesson("mine.toml")) as app:
        await app.press_keys("down enter")
        assert re.search(
            r"Correct. After \d+ steps it is 0.5. The right value is 1.", app.unwrapped_text
        )


def test_custom_learner_example_runs(disable_jit):
    namespace = {
        symbol.__name__: symbol
        for symbol in (Agent, Transition, Update, Learner, get_max_q, td_update)
    }
    exec(extract_example("code.md", "python"), namespace | {"LEARNERS": LEARNERS})
    try:
        assert make_run("corridor", algo="cautious", initial_q=2).step().target == 0.9
    finally:
        del LEARNERS["cautious"]


def test_rule_file_example_is_q_learning(disable_jit):
    Path("my_rule.py").write_text(extract_example("learners.md", "python"))
    runs = [make_run("lake", algo=algo) for algo in ("my_rule.py", "q-learning")]
    for run in runs:
        run.train(steps=500)
    assert runs[0].q.tolist() == runs[1].q.tolist()


def test_all_settings_worlds_and_template_variables_are_documented():
    assert all(f"`--{name.replace('_', '-')}" in read_page("guide.md") for name in SETTING_SPECS)
    assert all(f"`{entry.name}`" in read_page("worlds.md") for entry in list_builtin_worlds())
    assert all(f"`{variable}" in read_page("lessons.md") for variable in TEMPLATE_VARIABLES)


def test_homework_report_matches_docs(run_cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    _, out, _ = run_cli("debug --report --seed 3 --world corridor", ROOT / "docs/homework.py")
    assert extract_example("debugging.md", "report") in out
    recording = load_recording(ROOT / "tui/lessons/course/8-debugging.npz")
    assert recording.sources[0]["text"] == read_page("homework.py")
