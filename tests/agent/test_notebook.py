"""The Python API as used from a notebook, and its plots."""

import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

import agent
from agent import Run, check, compare, diagnose, solve
from agent.plotting import figures
from envs import InputError
from tests.app_driver import run_app
from tests.helpers import ROOT


def test_api_accepts_name_rows_or_env_and_keyword_settings():
    env = gym.make("FrozenLake-v1", is_slippery=False)
    env.reset(seed=0), env.step(2)
    assert solve(env, gamma=0.9).start_value == pytest.approx(0.9**5)
    assert solve(["SFG"], gamma=0.5, slip=0).start_value == 0.5
    assert solve("lake", gamma=0.9).start_value == pytest.approx(-8.124909)
    assert check(solve(env).q, env).success_rate == 1 and env.unwrapped.s == 1
    assert Run(env, alpha=0.25).settings.alpha == 0.25
    assert Run(gym.make("FrozenLake-v1", max_episode_steps=7)).world.limit == 7


def test_modified_environment_is_not_resolved_by_id():
    env = gym.make("FrozenLake-v1", is_slippery=False)
    env.unwrapped.P[14][2] = [(1.0, 15, 5.0, True)]
    assert solve(env, gamma=1).start_value == 5


@pytest.mark.parametrize(
    ("call", "expected_text"),
    [
        (lambda: solve(3), "not a world"),
        (lambda: solve("lake", gama=0.9), 'Did you mean "gamma"'),
        (lambda: solve("lake", 0.9), "as keywords"),
    ],
)
def test_invalid_argument_raises_input_error(call, expected_text):
    with pytest.raises(InputError, match=expected_text):
        call()


def test_results_have_text_and_png_representations():
    run = Run("corridor", seed=0)
    run.train()
    results = {
        "the start is worth 0.6561": solve("corridor"),
        "13 of 13 episodes": run,
        "succeeds 100%": check(run.q, "corridor"),
        "alpha=0.5: final return 1": compare("corridor", {"alpha": [0.1, 0.5]}, seeds=3),
    }
    for expected_text, result in results.items():
        assert expected_text in repr(result) and result.plot()._repr_png_().startswith(b"\x89PNG")
    assert "as good as" in repr(diagnose(run)) and {"check", "solve", "Run"} <= set(dir(agent))


def test_board_plot_shows_values_and_path():
    (board, _) = solve(["SFG"], gamma=0.5, slip=0).plot().axes
    assert [text.get_text() for text in board.texts] == ["goal", "0.5", "1"]
    assert board.lines[0].get_xydata().tolist() == [[0, 0], [1, 0], [2, 0]]


def test_success_axis_includes_minimum():
    run = Run("lake", seed=0)
    run.train()
    (axes,) = (candidate for candidate in run.plot().axes if candidate.get_xlabel() == "Episode")
    assert axes.get_ylim()[0] <= min(axes.lines[0].get_ydata()) < 0.2


def test_curves_plot_lengths_when_returns_are_constant():
    result = compare("maze", {"planning": [0, 5]}, seeds=3, algo="dyna-q", episodes=20)
    (axes,) = result.plot().axes
    assert axes.get_ylabel().startswith("Steps") and len(axes.collections) == 2
    assert np.allclose(axes.lines[1].get_ydata(), result.variants[1].mean("lengths"))


@pytest.mark.parametrize(
    ("line", "name", "magic_bytes"),
    [
        ("train --world lake --steps 1", "p.png", b"\x89PNG"),
        ("solve --world taxi", "p.PDF", b"%PDF"),
        ("solve --world homework", "p.svg", b"<?xml"),
        ("compare --vary alpha=0.1,0.5 --seeds 1", "p.svg", b"<?xml"),
    ],
)
def test_commands_write_plots(run_cli, line, name, magic_bytes):
    assert run_cli(f"{line} --plot {name}")[0] == 0 and Path(name).read_bytes().startswith(
        magic_bytes
    )


def test_invalid_plot_request_is_rejected_before_training(run_cli, monkeypatch):
    assert ".png, .svg or .pdf" in run_cli("train --steps 1e14 --plot p.gif")[2]
    monkeypatch.setattr(figures, "find_spec", lambda name: None)
    status, _, err = run_cli("train --steps 1e14 --plot p.png")
    assert status == 2 and err.count("\n") == 1 and "pip install matplotlib" in err


def test_matplotlib_is_imported_lazily():
    code = "import agent, sys; agent.check([[0, 1]] * 6); assert 'matplotlib' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], cwd=ROOT, check=True, timeout=120)


async def test_save_prompt_writes_plot():
    async with run_app("lake") as app:
        await app.press_keys("e ctrl+s")
        await app.set_input("lake.png")
        await app.press_keys("enter")
        assert "Saved lake.png" in app.text and Path("lake.png").read_bytes()[1:4] == b"PNG"


@pytest.mark.parametrize(
    ("world", "policy", "policy_name", "caption"),
    [
        ("gridworld", "random", "random", "It chooses every move equally often."),
        ("lake", "optimal", "optimal", "Arrows: its moves. Orange: its likeliest route."),
        (
            "lake",
            "0.1,0.7,0.1,0.1",
            "given",
            "Arrows: its likeliest moves. Orange: its likeliest route.",
        ),
        ("random:60", "optimal", "optimal", "Orange: its likeliest route."),
    ],
)
def test_board_plot_names_policy_and_captions_only_what_is_drawn(
    world, policy, policy_name, caption
):
    figure = solve(world, policy=policy).plot()
    board = figure.axes[0]
    assert f"the {policy_name} policy" in figure.get_suptitle() and board.get_xlabel() == caption
    assert (bool(board.patches), bool(board.lines)) == ("Arrows" in caption, "route" in caption)
