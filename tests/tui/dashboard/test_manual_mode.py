"""Manual mode, through Pilot."""

import re

import pytest

from agent import load, save
from agent.debugger.game import Game
from tests.app_driver import run_app
from tests.helpers import make_run
from tui.session import manual
from tui.session.autosave import AutosaveStore

ROUND = "right " * 5
MATCH = f"left {ROUND} enter " + f"{ROUND} enter " * 4


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    """Replace the manual mode's clock with one that the test advances."""
    now = [0.0]
    monkeypatch.setattr(manual, "perf_counter", lambda: now[0])
    return now


async def test_five_right_moves_update_last_cell():
    async with run_app() as app:
        await app.press_keys("m")
        assert app.header_fields[0] == "manual" and "has no preference yet" in app.text
        assert "←" in app.lines[-1] and "Round 1 of 5" in app.text
        await app.press_keys(ROUND)
        assert app.run.q[:, 1].tolist() == [0, 0, 0, 0, 0.1, 0]
        assert "Q(4, right) 0 → 0.1" in app.unwrapped_text
        await app.press_keys("enter " + "right " * 4)
        assert "suggests right" in app.text and "0.1*" in app.text


async def test_round_end_ignores_key_repeat(clock):
    async with run_app(manual=True) as app:
        await app.press_keys(ROUND)
        assert (
            app.session.manual.get_displayed_players()[0].state == 5
            and "round is over" in app.unwrapped_text
        )
        assert "you 0 : 0 rival" in app.text  # The opponent's episode has not ended.
        assert "enter go on" in app.lines[-1]
        for _ in range(40):
            clock[0] += 0.1
            await app.press_keys("right")
        assert app.run.steps == 5 and "you 1 : 0 rival" in app.text
        assert "Your round. You reached the treasure in 5 steps." in app.text
        clock[0] += 1
        await app.press_keys("right")
        assert app.run.steps == 6 and "enter go on" not in app.lines[-1]


@pytest.mark.parametrize("size", [(80, 24), (140, 40)])
async def test_match_shows_review_and_restarts(size):
    async with run_app(size=size, manual=True) as app:
        await app.press_keys("o " + MATCH)
        assert "you 0 : 1 rival" in app.text and "The rival won." in app.text
        assert "best 25 times in 26" in app.text and "Press 7 to redo left from 0." in app.text
        assert "rounds L D D D D" in app.text or "│ rival won " in app.text
        await app.press_keys("7")
        assert app.run.steps == 0 and "Here you chose left" in app.text
        await app.press_keys("end")
        assert "Match over" in app.text
        await app.press_keys("enter")
        assert "Round 1 of 5" in app.text and "you 0 : 0 rival" in app.text


async def test_match_resumes_with_saved_run():
    async with run_app(manual=True) as app:
        await app.press_keys(f"o left {ROUND} enter right")
        save(app.run, "run.json")
    async with run_app(load("run.json"), manual=True) as app:
        assert "Round 2 of 5" in app.text and "you 0 : 1 rival" in app.text
        assert "rival: perfect" in app.text


async def test_opponent_does_not_reveal_solution_and_hints_toggle():
    async with run_app("FrozenLake-v1", size=(140, 40), manual=True) as app:
        await app.press_keys("o")
        assert "rival: perfect" in app.text and "has no preference yet" in app.text
        assert not app.run.q.any() and "the agent's Q" in app.text
        await app.press_keys("h enter")
        assert "playing blind" in app.text and "the agent's Q" not in app.text
        assert app.run.steps == 0


async def test_learning_can_be_disabled():
    async with run_app(manual=True) as app:
        await app.press_keys("x " + ROUND)
        assert "not learning" in app.text
        assert app.run.episodes == 1 and not app.run.q.any()


async def test_manual_mode_toggles_mid_episode():
    async with run_app(settings={"epsilon": 1}) as app:
        await app.press_keys("n m right up")
        assert "no move up" in app.text
        await app.press_keys("m n")
        assert app.header_fields == ("paused", 1, 3)


async def test_grade_includes_reason():
    async with run_app("FrozenLake-v1", size=(140, 40), manual=True) as app:
        while app.run.counters.state != 4:
            await app.press_keys("left")
            assert "That was the best move." in app.text
        await app.press_keys("down")
        assert "That was a mistake." in app.text
        assert "Down from 4 ends in a hole one time in three." in app.text


async def test_taxi_and_graph_actions_have_keys():
    async with run_app("taxi", manual=True) as app:
        await app.press_keys("p")
        assert app.run.last.action == 4
        await app.press_keys("tab tab full_stop")
        assert app.run.last.action == 2
    async with run_app("homework", manual=True) as app:
        await app.click_text("→ tv")
        await app.press_keys("left")
        assert app.run.statistics.last_return == -2


async def test_different_move_after_rewind_creates_branch():
    async with run_app(manual=True) as app:
        await app.press_keys("right right right b b right")
        assert "new future" not in app.text and "1 back" in app.text
        await app.press_keys("left")
        assert "A new future starts here" in app.text


@pytest.mark.parametrize(("world", "state_count"), [("corridor", 6), ("lake", 16)])
async def test_whole_table_is_visible_at_minimum_size(world, state_count):
    async with run_app(world, manual=True) as app:
        await app.press_keys("left")
        labels = re.findall(r"(?m)^.{40}│[▸ ] +(\d+)[ \[]", app.text)
        assert labels == [str(state) for state in range(state_count)]
        assert " from 0 " in app.lines[-2] and "your moves" in app.text


@pytest.mark.parametrize("world", ["corridor", "lake", "cliff", "windy", "taxi"])
@pytest.mark.parametrize("size", [(80, 24), (100, 30)])
async def test_board_keeps_its_size_throughout_match(world, size, clock):
    async with run_app(world, size, {"limit": 2}) as app:
        board = app.app.main_screen.query_one("#board")
        region = board.region
        for key in ["m", "x", "left", "b", "right", "o", *["left", "left", "enter"] * 5]:
            await app.press_keys(key)
            assert board.region == region
            if app.session.manual.is_reviewing:
                break
        assert "Match over" in app.text


async def test_take_back_marks_match_as_practice():
    async with run_app(manual=True) as app:
        await app.press_keys("right left")
        assert "practice" not in app.text
        await app.press_keys("b")
        assert "practice" in app.lines[0]
        await app.press_keys("right " * 4 + "enter " + f"{ROUND} enter " * 4)
        assert "practice" in app.lines[0] and "That was practice" in app.text
        assert app.session.manual.game.get_match().get_score()[0] > 2
        assert "won the match" not in app.text
        save(app.run, "run.json")
        await app.press_keys("enter right")
        assert "practice" not in app.text
    assert Game(load("run.json")).is_practice


def test_repeating_a_taken_back_move_is_practice_but_viewing_it_is_not():
    game = Game(make_run("lake"))
    game.play_move(0), game.play_move(0)
    game.run.seek(0)
    game.run.seek(2)
    assert not game.is_practice
    game.run.seek(0)
    game.play_move(0)
    game.run.seek(2)
    assert game.is_practice and len(game.get_match().turns) == 2


async def test_enter_makes_no_move_without_suggestion():
    async with run_app(manual=True) as app:
        await app.press_keys("enter")
        assert app.run.steps == 0 and "no suggestion" in app.text


async def test_options_and_opponent_are_resumed():
    async with run_app(manual=True) as app:
        await app.press_keys("right h x o")
        app.app.save_open_runs()
    async with run_app(AutosaveStore().load_tabs(None, {})) as app:
        assert "show hints" in app.text and "not learning" in app.text
        assert "rival: perfect" in app.text


async def test_each_move_is_graded_once(monkeypatch):
    graded_turns, grade_turn = [], manual.grade_turn
    monkeypatch.setattr(
        manual, "grade_turn", lambda *args: graded_turns.append(args[1]) or grade_turn(*args)
    )
    async with run_app(manual=True) as app:
        await app.press_keys("left " * 12)
        assert "0 of 12 best" in app.text and len(graded_turns) == 12
