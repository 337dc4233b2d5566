"""Secondary screens, through Pilot."""

import re
from pathlib import Path

import numpy as np
import pytest
from rich.cells import cell_len
from textual import events

from agent import load, save, solve
from envs import make_world
from tests.app_driver import run_app
from tests.helpers import make_trained_run, snapshot_state


async def test_policy_edit_updates_v_in_choice_world():
    async with run_app("choice") as app:
        await app.press_keys("enter")
        assert "1·20 = 20" in app.text
        await app.press_keys("p minus")
        assert "0.4·10 + 0.6·20 = 16" in app.text
        await app.press_keys("plus")
        assert "0.5·10 + 0.5·20 = 15" in app.text
        await app.press_keys("plus")
        assert "0.6·10 + 0.4·20 = 14" in app.text
        await app.press_keys("y")
        await app.set_input("0.9,0.9")
        await app.press_keys("enter")
        assert "sum to 1.8" in app.text
        await app.set_input("1/4, 3/4")
        await app.press_keys("enter")
        assert "= 17.5" in app.text


async def test_backup_diagram_shows_three_bellman_equations():
    async with run_app("gamble") as app:
        await app.press_keys("enter")
        assert all(name in app.text for name in ("V from Q", "Q from V", "V from V"))
        assert "0.5·(10+1·0) + 0.2·(20+1·0) + 0.3·(5+1·0) = 10.5" in app.text
        await app.press_keys("v")
        assert "= 10.5, but the table says 0" in app.unwrapped_text


async def test_planning_advances_by_sweep():
    async with run_app() as app:
        await app.press_keys("p n n")
        assert "sweep 2" in app.text and "0.900" in app.text and "0.810" not in app.text
        await app.press_keys("space")
        await app.wait_until(lambda: "Done" in app.text)
        assert "V(0) = 0.6561" in app.text
        await app.press_keys("p n")
        assert "Evaluate" in app.text


async def test_diagnosis_advice_is_applied_by_one_key():
    async with run_app("lake", settings={"gamma": 0.99}) as app:
        await app.press_keys("d")
        assert "The rewards make failing optimal" in app.text
        await app.press_keys("1 f d")
        assert "as good as this world allows" in app.text


async def test_settings_apply_restart_and_reject_invalid_values():
    async with run_app(size=(140, 40)) as app:
        await app.press_keys("e e s")
        before = snapshot_state(app.run)
        await app.set_input("1.5")
        await app.press_keys("enter")
        assert "gamma must be a finite number from 0 to 1" in app.text
        assert snapshot_state(app.run) == before
        await app.set_input("0.5")
        await app.press_keys("enter e t")
        assert (app.run.episodes, app.run.settings.gamma) == (3, 0.5)
        assert re.search("━s━*●", app.text)  # The timeline's settings marker.
        assert "0.0625" in app.text
        await app.press_keys("s up enter down enter ctrl+r")
        assert (app.run.steps, app.run.settings.algo, app.run.settings.gamma) == (0, "sarsa", 0.5)


async def test_breakpoints_stop_in_both_directions_with_reason():
    async with run_app("lake") as app:
        await app.press_keys("right_square_bracket")
        assert "No breakpoint is set" in app.text
        await app.press_keys("k down space enter f")
        first = app.run.steps
        assert app.run.last.next_state == 15 and f"Stopped at step {first}: the goal." in app.text
        await app.press_keys("right_square_bracket")
        assert app.run.statistics.goal_count == 2
        await app.press_keys("left_square_bracket")
        assert app.run.steps == first
        await app.press_keys("left_square_bracket")
        assert "No earlier step" in app.text


async def test_value_is_traced_to_source_reward():
    async with run_app(settings={"alpha": 1}) as app:
        await app.press_keys("f left")
        for state in range(5):
            await app.press_keys("u")
            assert (app.run.last.state, app.run.last.action) == (state, 1)
        assert "came from this reward of 1" in app.unwrapped_text and app.run.episodes == 1


async def test_seek_by_step_episode_or_chart_position():
    async with run_app("lake", (140, 40)) as app:
        await app.press_keys("f g")
        await app.set_input("1,234")
        await app.press_keys("enter")
        assert app.header_fields[2] == 1234
        await app.press_keys("g")
        await app.set_input("episode 9000")
        await app.press_keys("enter")
        assert app.header_fields[1] == 9000
        ticks = next(y for y, line in enumerate(app.lines) if re.search(" 100 +1,000 ", line))
        x = app.lines[ticks].index(" 100 ") + 2
        await app.pilot.mouse_down(offset=(x, ticks - 1))
        await app.wait_until_idle()
        assert 80 < app.header_fields[1] < 125
        move = events.MouseMove(None, x + 9, ticks - 1, 0, 0, 1, False, False, False)
        app.app.post_message(move)
        await app.wait_until(lambda: 200 < app.header_fields[1] < 500)


async def test_save_confirms_overwrite_and_file_reloads():
    async with run_app("lake") as app:
        await app.press_keys("e ctrl+s enter")
        saved = snapshot_state(app.run)
        await app.press_keys("e ctrl+s enter")
        assert "run.json exists" in app.text
        await app.press_keys("n")
        assert snapshot_state(load("run.json")) == saved
        await app.press_keys("1 ctrl+o")
        await app.set_input("run.json")
        await app.press_keys("enter")
        assert snapshot_state(app.run) == saved


async def test_opened_table_is_checked():
    q = solve(make_world("lake")).q
    q[5] = 3
    np.save("q.npy", q)
    async with run_app("lake") as app:
        await app.press_keys("ctrl+o")
        await app.set_input("q.npy")
        await app.press_keys("enter d")
        assert "succeeds 74% of the time" in app.unwrapped_text
        assert "Rows where the episode is over are not zero. State 5." in app.unwrapped_text


@pytest.mark.parametrize("name", ["pond.txt", "pond.csv"])
async def test_map_with_date_in_title_opens_as_map(name):
    Path(name).write_text("Homework 3, 2027-01-02 12:30\nS,F,F\nF,H,G\n")
    async with run_app("lake") as app:
        await app.press_keys("ctrl+o")
        await app.set_input(name)
        await app.press_keys("enter")
        assert app.run.world.grid.tiles == ("SFF", "FHG")


async def test_partial_update_is_not_reported_as_value_source():
    async with run_app(settings={"initial_q": 5}, manual=True) as app:
        await app.press_keys("right " * 5 + "m u")
        assert "A reward of 1 moved it from 5 to 4.6." in app.unwrapped_text


async def test_last_step_is_shown_with_its_original_settings():
    async with run_app(size=(140, 40), manual=True) as app:
        await app.press_keys("right " * 3 + "left")
        for changes in ({}, {"algo": "sarsa", "gamma": 0}):
            app.session.change_settings(app.run.settings.apply_changes(**changes))
            await app.press_keys("v")
            assert "left from 3 is truly worth 0.729, and right 0.9." in app.unwrapped_text
            await app.press_keys("m")
            assert "best Q in 2" in app.text and "Q-learning  α 0.1  γ 0.9" in app.text
            await app.press_keys("m")


async def test_form_applies_learner_defaults_and_keeps_edits():
    Path("w.toml").write_text('map = "SG"\n[defaults]\nsarsa = { gamma = 0.3, alpha = 0.7 }')
    async with run_app("w.toml") as app:
        await app.press_keys("s")
        await app.set_input("0.5")
        await app.press_keys("up enter down enter ctrl+r")
        assert (app.run.settings.gamma, app.run.settings.alpha) == (0.5, 0.7)


@pytest.mark.parametrize("keys", ["a", "h h right right right right"])
async def test_loaded_run_has_same_chart(keys):
    async def get_chart_lines(run):
        async with run_app(run, (140, 40)) as app:
            await app.press_keys(keys)
            return app.lines[26:37]

    run = make_trained_run("lake", episodes=300)
    save(run, "run.json")
    assert await get_chart_lines(load("run.json")) == await get_chart_lines(run)


async def test_editor_edits_undoes_and_saves_map_with_settings():
    async with run_app("lake") as app:
        await app.press_keys("i")
        assert "succeeds 74%" in app.text
        await app.press_keys("right w down left h")
        assert "succeeds 0%" in app.text
        await app.press_keys("u i")
        assert "succeeds 100%" in app.text
        await app.click_text("15")
        await app.press_keys("right_square_bracket escape i ctrl+s enter")
        saved = make_world("map.txt")
        assert saved.grid.tiles == ("S#FFF", "FHFHF", "FFFHF", "HFFHF")
        assert (saved.slip, saved.rewards, saved.defaults["gamma"]) == (0, (20, -20, -1), "0.9")
        await app.press_keys("g enter")
        assert app.run.world.grid.tiles[3] == "HFFGF" and app.run.world.slip == 0
        await app.press_keys("1 w up enter")
        assert app.run.world.grid.tiles[3] == "HFFGF"


async def test_comparison_seed_opens_identical_run():
    async with run_app("cliff", settings={"episodes": 100}) as app:
        await app.press_keys("c down")
        assert "30 of 30 seeds" in app.text and "algo=sarsa clearly has the highest" in app.text
        await app.press_keys("ctrl+s enter")
        assert len(Path("comparison.csv").read_text().splitlines()) == 201
        worst = app.app.screen._comparison.variants[1].ranked_seeds()[0]
        await app.press_keys("w")
        assert snapshot_state(app.run) == snapshot_state(
            make_trained_run("cliff", episodes=100, algo="sarsa", seed=worst, alpha=0.5, decay=0.7)
        )


async def test_comparison_can_be_cancelled():
    async with run_app("lake", settings={"episodes": 10**11}) as app:
        await app.press_keys("c", wait=False)
        await app.wait_until(lambda: "x cancel" in app.text)
        await app.press_keys("x")
        assert "cancelled" in app.text


async def test_user_names_are_escaped_and_wide_characters_align():
    Path("w.toml").write_text(
        'title = "[/b] 世界\\u001b[2J"\nstart = "[red]"\n'
        '[states."[red]"]\n"[/]行く" = { to = "[red]" }',
        "utf-8",
    )
    async with run_app("w.toml") as app:
        for keys in ("n", "m", "question_mark", "escape m enter", "escape k", "escape m ctrl+p"):
            await app.press_keys(keys)
            assert {cell_len(line) for line in app.lines} == {80}
            assert "\x1b" not in app.text
        await app.press_keys("escape m")
        assert "[/b] 世界" in app.text and "Q([red], [/]行く)" in app.text


async def test_file_name_is_completed():
    Path("maps").mkdir()
    Path("maps/pond.txt").write_text("SFG")
    async with run_app() as app:
        await app.press_keys("ctrl+o m tab p tab")
        assert "maps/pond.txt" in app.text
        await app.press_keys("enter")
        assert app.run.world.grid.tiles == ("SFG",)


async def test_repaint_submits_no_tasks():
    async with run_app("lake", (140, 40)) as app:
        for keys in ("h", "c", "escape d", "escape i", "escape enter"):
            await app.press_keys(keys)
            app.app.screen.worker_pool._results.clear()
            app.app.screen.repaint_panels()
            assert (
                not app.app.screen.worker_pool.is_busy and not app.app.screen.worker_pool._results
            )


async def test_settings_form_shows_only_applicable_fields():
    async with run_app("taxi") as app:
        await app.press_keys("s")
        assert not any(word in app.text for word in ("planning", "temperature", "λ", "slip"))
    async with run_app("lake", settings={"algo": "dyna-q", "exploration": "softmax"}) as app:
        await app.press_keys("s")
        assert all(word in app.text for word in ("planning", "temperature", "slip"))
        assert "ε at end" not in app.text


async def test_diagnosis_highlights_reported_state():
    async with run_app("windy", (120, 36), {"algo": "sarsa", "alpha": 0.5}) as app:
        await app.press_keys("f d")
        assert "stays in state 15" in app.unwrapped_text and "!15" in app.text
        assert "Steps in each episode" in app.text


async def test_overlapping_curves_are_visible_and_labelled():
    async with run_app("maze", settings={"episodes": 30}) as app:
        await app.press_keys("c v")
        await app.set_input("planning=1,2,3")  # Q-learning ignores it.
        await app.press_keys("enter")
        cells = [(c, s.style.color) for row in app.segments for s in row for c in s.text]
        assert len({colour for glyph, colour in cells if "⠁" <= glyph <= "⣿"}) == 3
        assert all(label in app.text for label in ("A 1", "B 2", "C 3"))


async def test_long_text_scrolls():
    async with run_app() as app:
        await app.press_keys("question_mark")
        assert "Pause or resume" in app.text
        await app.press_keys("pagedown")
        assert "Pause or resume" not in app.text and "Open the lake" in app.text


@pytest.mark.parametrize(
    "changes", [{"algo": "dyna-q"}, {"algo": "sarsa-lambda", "exploration": "softmax"}]
)
async def test_setting_descriptions_are_not_truncated(changes):
    async with run_app("lake", (80, 24), changes) as app:
        await app.press_keys("s")
        assert "The same seed gives the same run." in app.text and "…" not in app.text


async def test_solver_error_is_not_truncated_on_explain_screen():
    async with run_app("gridworld", settings={"gamma": 1}) as app:
        await app.press_keys("enter")
        assert "collected for ever. Use a gamma below 1." in app.unwrapped_text
