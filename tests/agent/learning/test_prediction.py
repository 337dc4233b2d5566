"""The prediction and n-step learners and sample averages, against analytic values."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent import Run, check, diagnose, load, save
from agent.learning.registry import LEARNERS
from envs import InputError
from tests.helpers import make_run, make_trained_run, parse_world, record_steps, snapshot_state

LEFT, RIGHT = 0, 1
PREDICTORS = ["td0", "mc-prediction", "n-step-td"]
WALK_VALUES = np.arange(1, 6) / 6
TWO_PAYOUTS = """start = "s"
states.s.go = [{ p = 0.5, to = "end", reward = 1 }, { p = 0.5, to = "end", reward = 5 }]
endings.end = "end"
"""
pytestmark = pytest.mark.usefixtures("disable_jit")


def play_moves(moves, world="random-walk", **changes):
    run = make_run(world, **{"alpha": 0.5, "gamma": 0.5} | changes)
    for move in moves:
        run.step(move)
    return run


def test_td0_bootstraps_from_next_state():
    # Targets: 0.25, 0.25 and 1.
    assert play_moves([RIGHT] * 3).v.tolist() == [0, 0.5, 0.5, 0.375, 0.375, 0.75, 0]


def test_mc_prediction_uses_first_visit_return():
    run = play_moves([RIGHT, LEFT, RIGHT, RIGHT, RIGHT], algo="mc-prediction")
    assert run.v[3:6].tolist() == [(0.5 + 0.5**4) / 2, (0.5 + 0.5**3) / 2, 0.75]


def test_n_step_td_waits_for_n_steps_and_then_flushes():
    run = play_moves([RIGHT], algo="n-step-td", n_steps=2)
    assert run.last_backup is None and run.v[3] == 0.5
    run.step(RIGHT)
    assert run.last_backup == (3, RIGHT, (0, 0)) and run.last.target == 0.25 * 0.5
    run.step(RIGHT)
    assert run.v[3:6].tolist() == [0.3125, 0.5, 0.75]


def test_n_step_sarsa_discounts_each_reward():
    run = play_moves([RIGHT] * 5, "corridor", algo="n-step-sarsa", n_steps=3)
    assert run.q[:5, RIGHT].tolist() == [0, 0, 0.125, 0.25, 0.5]


@pytest.mark.parametrize("algo", PREDICTORS)
def test_truncated_episode_bootstraps(algo):
    assert play_moves([RIGHT], algo=algo, limit=1).v[3] == 0.375


@settings(max_examples=10)
@given(seed=st.integers(0, 1000), world=st.sampled_from(["lake", "windy", "maximization-bias"]))
@pytest.mark.parametrize("algos", [("n-step-td", "td0"), ("n-step-sarsa", "sarsa")])
def test_one_step_case_equals_one_step_learner(algos, seed, world):
    shared = {"alpha": 0.3, "epsilon": 0.2, "n_steps": 1, "initial_q": 0, "limit": 30}
    runs = [make_run(world, algo=algo, seed=seed, **shared) for algo in algos]
    for run in runs:
        run.train(steps=300)
    assert np.array_equal(runs[0].q, runs[1].q)


@pytest.mark.parametrize("algo", [algo for algo in LEARNERS if algo != "double-q"])
def test_sample_average_is_mean_of_targets(algo):
    run = Run(parse_world(TWO_PAYOUTS), algo=algo, alpha="1/n", initial_q=9, planning=0, seed=0)
    rewards = [step.reward for step in record_steps(run, 40)]
    assert run.q[0, 0] == pytest.approx(np.mean(rewards))


def test_double_q_averages_each_table_separately():
    run = Run(parse_world(TWO_PAYOUTS), algo="double-q", alpha="1/n", seed=0)
    steps = record_steps(run, 40)
    for index, table in enumerate(run.learner.get_tables(run.agent)):
        rewards = [step.reward for step in steps if step.table_index == index]
        assert table[0, 0] == pytest.approx(np.mean(rewards))


def test_actions_follow_policy():
    run = make_run("choice", algo="td0", policy="0.2,0.8")
    assert np.mean([step.action for step in record_steps(run, 2000)]) == pytest.approx(
        0.8, abs=0.03
    )


@pytest.mark.parametrize("algo", [*PREDICTORS, "n-step-sarsa"])
def test_rewind_and_saving_are_exact_mid_episode(algo):
    run = make_run("random-walk-19", algo=algo, alpha="1/n")
    run.train(steps=437)
    expected = snapshot_state(run)
    save(run, "run.json")
    run.train(steps=300)
    later = snapshot_state(run)
    run.seek(437)
    loaded = load("run.json")
    assert snapshot_state(run) == snapshot_state(loaded) == expected
    loaded.train(steps=300)
    assert snapshot_state(loaded) == later


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ("train --world lake --policy random", "q-learning learns its own policy"),
        ("train --world lake --n-steps 3", "Use it with n-step-sarsa or n-step-td"),
        ("train --world random-walk --epsilon 0.2", "td0 follows a fixed policy"),
        ("train --world random-walk --policy 0.5,0.6", "sum to 1.1"),
        ("train --world random-walk --policy best", 'not "best"'),
        ("train --alpha 1/n --alpha-end 0.1", "takes no alpha-end"),
        ("compare --vary algo=td0,sarsa --metric rms-error", "cannot rank"),
        ("compare --vary algo=td0 --metric optimal-action", "fixed policy"),
        ("compare --vary n-steps=1,2", "q-learning takes no n-steps"),
        ("compare --vary alpha=0.1,0.2 --x-axis gamma", "must be a varied setting: alpha"),
        ("compare --vary alpha=0.1,0.2 --metric loss", "one of return, length"),
        ("compare --world gridworld --vary alpha=0.1 --metric success", "has no goal"),
    ],
)
def test_conflicting_options_are_rejected(run_cli, arguments, expected_message):
    status, _, error = run_cli(arguments)
    assert status == 2 and expected_message in error


def test_changing_to_control_learner_drops_policy():
    run = make_run("random-walk", policy="optimal")
    run.change(algo="sarsa")
    assert run.settings.policy is None
    with pytest.raises(InputError, match="takes no policy"):
        run.change(policy="random")


def test_diagnosis_advice_reduces_error():
    run = make_trained_run("random-walk", alpha=0.8)
    (finding,) = diagnose(run)
    retrained = make_trained_run("random-walk", **{"alpha": 0.8} | finding.advice)
    error = np.sqrt(np.mean((retrained.v[1:6] - WALK_VALUES) ** 2))
    assert finding.code == "unfinished" and f"RMS error is {error:.3g}" in finding.result
    assert error < 0.05


def test_diagnosis_leaves_out_unreached_states():
    healthy, unreached = diagnose(make_trained_run("cliff", algo="td0", policy="optimal"))
    assert healthy.code == "healthy" and len(unreached.states) == 37 - 13


def test_endless_policy_has_no_value():
    run = make_run("cliff", algo="td0", policy=[1, 0, 0, 0])
    assert [finding.code for finding in diagnose(run)] == ["unbounded"]


@pytest.mark.parametrize(
    "table",
    [
        [0, *WALK_VALUES, 0],
        WALK_VALUES,
        dict(enumerate(WALK_VALUES, 1)),
        {"v": WALK_VALUES.tolist(), "q": None},
        "\n".join(map(str, WALK_VALUES)),
        "V,note,state\n" + "\n".join(f"{v},ok,{s}" for s, v in enumerate(WALK_VALUES, 1)),
        "My values\nSTATE;Value\n\n" + "\n".join(f"{s};{v}" for s, v in enumerate(WALK_VALUES, 1)),
        "\n".join(f"{state},{value}" for state, value in enumerate([0, *WALK_VALUES, 0])),
    ],
)
def test_check_reads_each_form_of_v(table, tmp_path):
    if isinstance(table, str):
        (tmp_path / "v.csv").write_text(table)
        table = "v.csv"
    assert check(table, "random-walk").max_error < 1e-12


def test_check_measures_against_named_policy():
    report = check(np.ones(5), "random-walk")
    assert report.rms_error == pytest.approx(np.sqrt(55 / 180))
    assert "optimal policy" in report.findings[0].title
    assert check(np.ones(5), "random-walk", policy="optimal").rms_error < 1e-12
    with pytest.raises(InputError, match="name its policy"):
        check(np.zeros(16), "lake")


def test_train_writes_v_that_check_reads(run_cli):
    _, trained, _ = run_cli("train --world lake --algo td0 --episodes 50 --table v.csv --json")
    _, checked, _ = run_cli("check v.csv --world lake --policy random --json")
    assert trained["q"] is None and len(trained["v"]) == 16 and checked["v"] == trained["v"]
