"""Playback of a recorded program in the app."""

from pathlib import Path

import pytest

from agent.debugger.game import Game
from envs import make_world
from tests.agent.tracing.in_process import analyze_source
from tests.app_driver import run_app
from tests.helpers import DATA
from tests.sample_programs import BUGS, generate_source
from tui.program_controller import ProgramController
from tui.session.program import RecordedProgram, open_recording
from tui.session.tabs import Tab


def run_app_with_program(program, size=(80, 24)):
    return run_app([Tab(Game(program.run), program=program)], size)


def make_recorded_program(text):
    return RecordedProgram(analyze_source(text, max_steps=5000))


@pytest.mark.parametrize("size", [(80, 24), (140, 40)])
async def test_fault_shows_actual_and_expected_update_and_source_line(size):
    """The fixture is in format 1, which every release must load."""
    async with run_app_with_program(
        open_recording(DATA / "recording-1.npz", make_world("corridor")), size
    ) as app:
        await app.press_keys("x")
        assert (
            app.header_fields == ("paused", 2, 55) and "Line 23 takes the best action's" in app.text
        )
        assert "✗23" in app.text and "best = np.argmax(Q[after])" in app.text
        assert "Q(3, right) becomes [0.45]" in app.text and "0.225" in app.text
        assert "to the treasure at…" not in app.text
        await app.press_keys("b")
        assert "✗23" not in app.text and "That is Q-learning's update." in app.text
        await app.press_keys("d")
        assert "With the fault mended, 30 of 30 runs" in app.unwrapped_text
        await app.press_keys("1")
        assert app.header_fields[2] == 55


async def test_playback_stops_at_end_and_is_read_only():
    async with run_app_with_program(open_recording(DATA / "recording-1.npz")) as app:
        await app.press_keys("f n")
        assert app.header_fields == ("paused", 30, 245) and "The recording ends here." in app.text
        for key in "msci":
            await app.press_keys(key)
            assert "cannot be changed" in app.text and app.header_fields[0] == "paused"
        await app.press_keys("2")
        assert app.run.world.name == "lake"
        await app.press_keys("z r")
        assert "homework.py" in app.text and app.header_fields[2] == 0


async def test_x_jumps_to_next_fault():
    edits = [*BUGS["decay undone"][1], *BUGS["no minus"][1]]
    async with run_app_with_program(
        make_recorded_program(generate_source("lake", "array", edits))
    ) as app:
        await app.press_keys("x")
        assert "is meant to lower epsilon" in app.unwrapped_text
        await app.press_keys("x")
        assert "gives the old value a weight of 1" in app.unwrapped_text


async def test_recording_round_trips_and_source_is_not_parsed_as_markup():
    text = generate_source("pond", "strings").replace(
        "future = 0 if", "future = 0 if '[b]\\x1b' and"
    )
    async with run_app_with_program(make_recorded_program(text), (140, 40)) as app:
        await app.press_keys("n x")
        assert "no fault to go to" in app.text and "'[b]" in app.text
        await app.press_keys("ctrl+s enter 1 ctrl+o")
        await app.set_input("recording.npz")
        await app.press_keys("enter f")
        assert (
            Path("recording.npz").exists() and app.session.program and app.header_fields[1] == 400
        )


@pytest.mark.parametrize(
    ("world", "bug"), [("lake", "no minus"), ("cart-pole", "never advances"), ("taxi", "integers")]
)
async def test_all_views_render_for_faulty_program(world, bug):
    edits = [*BUGS[bug][1], ("0.25, 0.9", "0.25, 1.0")]
    async with run_app_with_program(
        make_recorded_program(generate_source(world, "array", edits))
    ) as app:
        await app.press_keys(
            "x n e v v t h a f v v h u left v v h enter escape p escape d escape B"
        )
        assert app.header_fields[0] == "paused" and "homework.py" in app.text


@pytest.mark.parametrize("size", [(80, 24), (140, 40)])
async def test_planner_sweeps_show_backups_and_exact_values(size):
    report = analyze_source((DATA / "programs/value_iteration_first_outcome.py").read_text())
    controller = ProgramController(report, None, watches=False)
    async with run_app(controller.make_tabs(), size, controller=controller) as app:
        # From 14, three actions reach the goal with probability 1/3. V*(14) is 0.639 at γ 0.9.
        assert "V(14) goes from 0 to 0.3333. Its exact value is 0.639." in app.text
        assert "sweep 1 of 100" in app.text and "leaves out some outcomes" in app.text
        await app.press_keys("n up")
        assert "sweep 2 of 100" in app.text and "V(10) goes from 0 to 0.1." in app.text
        await app.press_keys("f d")
        assert "failed: It has 1 fault." in app.text
