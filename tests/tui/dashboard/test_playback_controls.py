"""The main screen's controls, through Pilot."""

import math
import re

import pytest

from agent.learning.registry import LEARNERS
from envs import list_builtin_worlds
from tests.app_driver import run_app
from tests.helpers import MODEL_FREE_WORLD, USER_ENVS, make_run, snapshot_state


async def test_app_starts_running_and_space_toggles_pause():
    async with run_app(paused=False) as app:
        assert re.search("[-o]{5}T", app.text)
        await app.wait_until(lambda: app.header_fields[2] >= 1)
        assert app.header_fields[0] == "running"
        await app.press_keys("space")
        paused = app.header_fields
        await app.pilot.pause(0.4)
        assert app.header_fields == paused and paused[0] == "paused"
        await app.press_keys("space", wait=False)
        await app.wait_until(lambda: app.header_fields[2] > paused[2])


async def test_step_episode_back_and_restart_keys():
    async with run_app("lake") as app:
        await app.press_keys("n n n")
        assert app.header_fields[2] == 3
        reference_run = make_run("lake")
        reference_run.train(steps=2)
        await app.press_keys("b")
        assert snapshot_state(app.run) == snapshot_state(reference_run)
        assert "1 back" in app.lines[0]
        await app.press_keys("e e")
        assert app.run.episodes == 2
        assert re.search(r"Episode 2 fell into a hole after \d+ steps", app.text)
        await app.press_keys("B")
        assert (app.run.last.episode, app.run.last.episode_step) == (2, 1)
        await app.press_keys("B")
        assert app.header_fields == ("paused", 1, 1)
        await app.press_keys("r")
        assert app.header_fields == ("paused", 1, 0)


async def test_update_formula_is_shown():
    async with run_app(manual=True, size=(140, 40)) as app:
        await app.press_keys("right " * 5 + "enter " + "right " * 4 + "m")
        assert "reward + γ × best Q in 4" in app.text
        assert "0 + 0.9 × <0.1> = 0.09" in app.text
        assert "0 + 0.1 × 0.09 = [0.009]" in app.text
        assert "[0.0090]" in app.text and "<0.1000>" in app.text


async def test_all_lake_rows_and_slip_are_visible():
    async with run_app("lake", settings={"slip": 1}, manual=True) as app:
        await app.press_keys("right m")
        labels = [line[41:46].strip(" ▸x") for line in app.lines[3:19]]
        assert labels == [str(state) for state in range(16)]
        assert re.search("chose → right, slipped (↓ down|↑ up)", app.text)


async def test_timeout_is_reported():
    async with run_app(settings={"limit": 3}) as app:
        await app.press_keys("e")
        assert "Episode 1 timed out after 3 steps." in app.text


async def test_finished_run_can_continue_and_rewind():
    async with run_app("lake") as app:
        await app.press_keys("f")
        assert app.header_fields[:2] == ("paused", 10_000)
        assert "Run finished" in app.text and "reach the goal 7" in app.text
        await app.press_keys("f")
        assert app.header_fields[1] == 20_000
        steps = app.header_fields[2]
        await app.press_keys("b b")
        assert app.header_fields[2] == steps - 2


async def test_keys_respond_at_max_speed():
    async with run_app("lake", settings={"episodes": 10**12}, paused=False, speed=math.inf) as app:
        await app.wait_until(lambda: app.run.steps > 1_000_000)
        await app.press_keys("v", wait=False)
        assert "learned V" in app.text and app.header_fields[0] == "running"
        await app.press_keys("space")
        assert app.header_fields[0] == "paused"


@pytest.mark.parametrize(("plus", "minus"), [("plus", "minus"), ("add", "subtract")])
async def test_speed_keys_work_on_keyboard_and_keypad(plus, minus):
    async with run_app() as app:
        await app.press_keys(plus)
        assert "6 steps/s" in app.text
        await app.press_keys(f"{minus} {minus}")
        assert "0.5 s a step" in app.text


async def test_world_is_selected_by_key_picker_or_name():
    async with run_app() as app:
        await app.press_keys("2")
        assert "[2 Lake]" in app.lines[0]
        await app.press_keys("w down down down")
        assert "sends you back" in app.unwrapped_text
        await app.press_keys("enter")
        assert app.run.world.name == "cliff"
        await app.press_keys("1 w up enter")
        await app.set_input("[nowhere]")
        await app.press_keys("enter")
        assert "[nowhere]: unknown world" in app.text
        await app.set_input("Taxi-v3")
        await app.press_keys("enter")
        assert "Taxi-v3 is retired" in app.text
        await app.press_keys("w " + "down " * 10 + "enter")
        await app.set_input("12")
        await app.press_keys("enter")
        assert app.run.world.n_states == 144


async def test_board_table_and_chart_views_cycle():
    async with run_app(size=(140, 40)) as app:
        await app.press_keys("f")
        for view in ("learned V", "Q by direction", "visits", "exact V*"):
            await app.press_keys("v")
            assert f"v {view}" in app.text
        assert "0.656" in app.text
        await app.press_keys("v v t")
        assert "0.6561" in app.text and "error" in app.text
        await app.press_keys("h")
        assert "Q(4, right)" in app.text and "exact 1" in app.text
        await app.press_keys("h")
        assert "Total reward in each episode" in app.text
        await app.press_keys("h")
        assert re.search("100% . best possible", app.text)


@pytest.mark.parametrize("size", [(80, 24), (140, 40)])
@pytest.mark.parametrize(
    "name",
    [
        *(entry.name for entry in list_builtin_worlds()),
        "Blackjack-v1",
        MODEL_FREE_WORLD,
        "random:40",
    ],
)
async def test_every_world_supports_all_views_and_manual_mode(name, size):
    async with run_app(name, size) as app:
        await app.press_keys("n n m full_stop m t v v v v v", wait=False)
        assert app.header_fields[2] == 3
        assert "? help" in app.lines[-1] and "q quit" in app.lines[-1]


@pytest.mark.parametrize(
    ("algo", "expected_text"),
    list(
        zip(
            LEARNERS,
            [
                "best Q in",
                "γ × Q(",
                "average Q in",
                "a coin picked",
                "waits",
                "traces",
                "5 recalled",
                "waits for 4 steps",
                "γ × V(",
                "waits for the episode's end",
                "waits for 4 steps",
            ],
            strict=True,
        )
    ),
)
async def test_each_learner_shows_its_update_formula(algo, expected_text):
    async with run_app("maze", (140, 40), {"algo": algo}) as app:
        await app.press_keys("n n n")
        assert expected_text in app.text


async def test_world_without_model_reports_limits_and_preserves_run():
    async with run_app(f"{USER_ENVS}:FailingStepEnv") as app:
        assert "No exact answers, rewind, rival or full speed" in app.unwrapped_text
        await app.press_keys("n b")
        assert "cannot be rewound" in app.unwrapped_text
        await app.press_keys("f")
        assert "KeyError" in app.unwrapped_text and "kept" in app.unwrapped_text
        assert app.header_fields[2] == 50


async def test_small_terminal_warning_clears_on_resize():
    async with run_app(size=(50, 12)) as app:
        assert "too small" in app.text
        await app.pilot.resize_terminal(100, 30)
        await app.press_keys("n")
        assert "too small" not in app.text and app.header_fields[2] == 1


async def test_help_palette_and_mouse_run_same_commands():
    async with run_app("lake") as app:
        await app.click_text("n step")
        await app.press_keys("question_mark")
        await app.click_text("Take one step")
        await app.press_keys("ctrl+p")
        await app.set_input("Take one step")
        await app.wait_until(lambda: app.text.count("Take one step") > 1)
        await app.press_keys("enter")
        await app.wait_until(lambda: app.run.steps == 3)
        await app.click_text("hole")
        assert app.session.view_state.selected_state == 5
        await app.pilot.press("q")
        assert app.app.return_code == 0


@pytest.mark.parametrize(
    "keys",
    [
        "e e h",
        "question_mark",
        "s",
        "s up enter",
        "k",
        "w",
        "enter",
        "p n",
        "i",
        "l",
        "g",
        "ctrl+p",
    ],
)
async def test_ascii_mode_renders_only_ascii(keys):
    async with run_app("lake", ascii_only=True) as app:
        await app.press_keys(keys)
        assert app.text.isascii() and app.text.strip()
