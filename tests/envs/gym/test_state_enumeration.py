"""Environments without `P` get a model only if state enumeration shows them deterministic."""

import json
from pathlib import Path

import numpy as np
import pytest

from agent import Run, load, save, solve
from envs import InputError, make_world
from envs.gym.adapter import remove_model
from tests.app_driver import run_app
from tests.helpers import DATA

ENVS = DATA / "envs_without_model.py"


@pytest.mark.parametrize(
    "name",
    [
        "GridEnv",
        "IntegerBoxEnv",
        "DictObservationEnv",
        "SeedlessResetEnv",
        "TimeLimitEnv",
        "LegacyApiEnv",
    ],
)
def test_deterministic_environment_is_solved_exactly(name):
    """The goal is three steps away, so V*(start) is 0.9²."""
    world = make_world(f"{ENVS}:{name}")
    solution = solve(world, gamma=0.9)
    assert (world.n_states, solution.success_rate) == (
        6,
        1,
    ) and "tried all 20" in world.model_provenance
    assert solution.start_value == pytest.approx(0.81)
    assert world.limit == (50 if name in ("TimeLimitEnv", "LegacyApiEnv") else 1000)


@pytest.mark.parametrize(
    "name",
    [
        *("StepDependentRewardEnv", "EpisodeDependentRewardEnv", "GlobalCounterEnv"),
        *(
            "EnvRngEnv",
            "NumpyRngEnv",
            "StdlibRngEnv",
            "ModuleRngEnv",
            "LocalRngEnv",
            "SystemRngEnv",
        ),
    ],
)
def test_hidden_state_or_randomness_prevents_model(name):
    world = make_world(f"{ENVS}:{name}")
    assert not world.has_model and world.no_model_reason and not world.model_provenance


def test_wrapper_can_provide_transition_table():
    start_value = solve(f"{ENVS}:TableWrapper", gamma=0.99).start_value
    assert start_value == pytest.approx(0.542026, abs=1e-6)


def test_environment_without_model_is_evaluated_by_sampling(run_cli):
    _, result, _ = run_cli(f"train --world {ENVS}:EnvRngEnv --episodes 300 --seed 0 --json")
    assert (
        result["success_rate"],
        result["expected_return"],
        result["expected_return_margin"],
    ) == (1, 1, 0)
    assert result["sampled_episodes"] > 1000


@pytest.mark.parametrize("has_model", [True, False])
def test_run_is_identical_with_and_without_model(has_model):
    """A run saved without a model has no digest."""
    world = make_world(f"{ENVS}:TimeLimitEnv")
    runs = [Run(variant, seed=1, initial_q=0.5) for variant in (remove_model(world, "none"), world)]
    for run in runs:
        run.train(steps=300)
    assert np.array_equal(runs[0].q[:5], runs[1].q[:5])
    save(runs[has_model], "run.json")
    assert bool(json.loads(Path("run.json").read_text())["world"]["digest"]) == has_model
    loaded = load("run.json", f"{ENVS}:TimeLimitEnv")
    assert loaded.step() == runs[has_model].step() and not loaded.world.warning


async def test_app_supports_enumerated_model():
    async with run_app(f"{ENVS}:GridEnv", (100, 30), {"episodes": 50}) as app:
        assert "tried all 20 moves" in app.unwrapped_text
        await app.press_keys("n b f t h a enter escape d escape m 3 3 2 o enter enter m")
        assert "Q*" in app.text


def test_table_created_by_reset_is_used_unless_it_depends_on_seed():
    assert solve(f"{ENVS}:LazyTableEnv", gamma=1).start_value == pytest.approx(-4 / 0.8)
    assert solve(f"{ENVS}:LazyMapEnv", gamma=0.5).start_value == 0.5
    assert not make_world(f"{ENVS}:SeededTableEnv").has_model
    with pytest.raises(InputError, match="takes no slip"):
        solve(f"{ENVS}:LazyMapEnv", slip=0.5)
