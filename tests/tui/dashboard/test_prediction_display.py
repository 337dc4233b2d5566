"""The app with a prediction learner, and the boards of the line and Blackjack worlds."""

import pytest

from tests.app_driver import run_app

pytestmark = pytest.mark.usefixtures("disable_jit")


async def test_table_shows_v_beside_exact_values():
    async with run_app("random-walk", manual=True) as app:
        await app.press_keys("right right right m")
        assert "V(5) = 0.5" in app.text and "0.5 + 0.1 × 0.5 = [0.55]" in app.text
        assert "[0.5500]    0.8333    -0.2833" in app.text
        assert "RMS error 0.222" in app.text


async def test_n_step_update_names_earlier_state_and_marks_steps():
    settings = {"algo": "n-step-td", "n_steps": 3, "gamma": 0.5, "initial_q": 1}
    async with run_app("random-walk-19", (140, 40), settings=settings, manual=True) as app:
        await app.press_keys("right right m")
        assert "it waits for 3 steps, and has 2" in app.text
        await app.press_keys("m right m")
        assert "V(10) = 1" in app.text and "3 rewards + γ^3 × V(13)" in app.text
        assert "0 + 0.125 × <1> = 0.125" in app.text
        track = next(line for line in app.lines if "■" in line)
        assert [glyph for glyph in track if glyph.isalnum()] == ["1", "2", "3", "o"]


async def test_settings_form_switches_between_prediction_and_control():
    async with run_app("random-walk", settings={"policy": "optimal"}) as app:
        await app.press_keys("s")
        assert "policy" in app.text and "exploration" not in app.text
        app.app.screen.query_one("#algo").value = "sarsa"
        await app.press_keys("ctrl+s")
        assert app.run.settings.policy is None and "Q-table" in app.text


async def test_gambler_stake_is_chosen_from_list():
    async with run_app("gambler", manual=True) as app:
        await app.press_keys("down pagedown up")
        assert "→ $11" in app.text
        await app.press_keys("right")
        assert app.run.last.next_state in (39, 61)


async def test_blackjack_board_shows_hand_and_optimal_boundary():
    async with run_app("blackjack") as app:
        assert "against the dealer's" in app.text
        await app.press_keys("v v v v")
        hard_12 = next(line for line in app.lines if line.count(" 12 ") == 2).split(" 12 ")[2]
        assert "".join(hard_12.strip(" │").split()) == "HHHSSSHHHH"


async def test_comparison_plots_metric_against_setting():
    async with run_app("random-walk", settings={"episodes": 5}) as app:
        await app.press_keys("c v")
        await app.set_input("algo=td0,mc-prediction alpha=0.1,0.5")
        await app.press_keys("enter a")
        await app.set_input("alpha")
        await app.press_keys("enter")
        assert "RMS error of V" in app.text and "mean over 5 episodes" in app.text
        assert "algo=td0 " in app.text and "30 of 30 seeds" in app.text
