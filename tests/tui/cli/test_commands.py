"""The train, solve, check, compare and worlds commands."""

import csv
from pathlib import Path

import numpy as np
import pytest

from envs import list_builtin_worlds
from tests.helpers import MODEL_FREE_WORLD, USER_ENVS


def test_train_prints_table_episodes_and_best_return(run_cli):
    status, out, _ = run_cli("train --seed 0")
    assert status == 0
    assert f"{1 - 0.9**13:.6f}*" in out
    assert "13 episodes" in out and "Best return 1." in out


def test_unseeded_run_reports_reproducing_seed(run_cli):
    _, first, _ = run_cli("train --world lake --episodes 20 --json")
    assert run_cli("train --world lake --episodes 20 --json --seed", first["seed"])[1] == first


def test_trace_reconstructs_table(run_cli):
    _, result, _ = run_cli(
        "train --world lake --steps 2000 --episodes 3 --limit 9 --alpha 0.25 "
        "--json --trace t.csv --table q.npy"
    )
    with Path("t.csv").open() as file:
        header, *rows = csv.reader(file)
    assert (
        ",".join(header) == "step,episode,state,action,reward,next_state,"
        "terminated,truncated,q_before,target,q_after"
    )
    q = np.zeros((16, 4))
    for step_number, row in enumerate(rows, 1):
        step, _, state, action, _, next_state, terminated, _ = (int(float(x)) for x in row[:8])
        target = float(row[4]) + (0 if terminated else 0.9 * q[next_state].max())
        assert (step, q[state, action], target) == (step_number, float(row[8]), float(row[9]))
        q[state, action] += 0.25 * (target - q[state, action])
    assert result["steps"] == len(rows) == 2000
    assert q.tolist() == result["q"] == np.load("q.npy").tolist()


def test_save_and_load_matches_uninterrupted_run(run_cli):
    uninterrupted = run_cli("train --world lake --seed 1 --steps 900 --json")[1]
    run_cli("train --world lake --seed 1 --steps 400 --save r.json")
    run_cli("train --load r.json --steps 100 --save r.json")
    assert run_cli("train --load r.json --steps 400 --json")[1] == uninterrupted


def test_solve_output(run_cli):
    _, result, _ = run_cli("solve --world homework --json")
    assert result["q"] == [[1, -2, None], [2, -2, None], [None, None, -3], [0, 0, 0], [0, 0, 0]]
    assert (result["v"][0], result["policy"][:3], result["success_rate"]) == (1, [0, 0, 2], 1)
    assert "V(start) = 16." in run_cli("solve --world choice --policy 0.4,0.6")[1]
    status, result, err = run_cli("solve --world cliff --policy 1,0,0,0 --json")
    assert (status, result["start_value"]) == (0, None) and "unbounded" in err


def test_negative_rewards_are_not_parsed_as_flags(run_cli):
    _, result, _ = run_cli("--world lake solve --slip 0 --gamma 1 --rewards -1,-50,-1 --json")
    assert result["start_value"] == -6


def test_check_reads_table_written_by_train(run_cli):
    _, train_result, _ = run_cli("train --world lake --seed 0 --episodes 50 --json --table q.csv")
    _, check_result, _ = run_cli("check q.csv --world lake --json")
    assert all(
        check_result[key] == train_result[key] for key in ("q", "success_rate", "expected_return")
    )
    assert "is wrong in" in " ".join(run_cli("check q.csv --world lake")[1].split())
    assert "it fits lake and FrozenLake-v1" in run_cli("check q.csv")[2]


def test_compare_output(run_cli):
    line = "compare --world lake --episodes 1500 --seeds 3 --vary alpha=0.5,0.1 --alpha-end 0.01"
    _, result, _ = run_cli(f"{line} --json --csv c.csv")
    settings = [variant["settings"] for variant in result["variants"]]
    assert [(s["alpha"], s["alpha_end"]) for s in settings] == [(0.5, 0.01), (0.1, 0.01)]
    assert len(result["variants"][0]["returns"]) == 750
    assert len(Path("c.csv").read_text().splitlines()) == 1501


@pytest.mark.parametrize(
    "line",
    [
        "train --world pond.txt --trace ./pond.txt",
        "train --world link.txt --save pond.txt",
        "train --world mine.py:LinearEnv --save mine.py",
        "train --world mine.py:LinearEnv --option goal_reward=pond.txt --trace pond.txt",
        "compare --vary alpha=0.1 --world mine.py:LinearEnv --csv mine.py",
        "train --load r.json --trace r.json",
    ],
)
def test_output_cannot_overwrite_input(run_cli, line):
    Path("pond.txt").write_text("SG")
    Path("link.txt").hardlink_to("pond.txt")
    Path("mine.py").write_text(USER_ENVS.read_text())
    run_cli("train --save r.json")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    status, _, err = run_cli(line)
    assert status == 2 and "will not be overwritten" in err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_large_table_is_diagnosed(run_cli):
    assert "never reached" in run_cli("train --world random:75 --episodes 1 --limit 300")[1]


def test_assumed_goal_is_reported(run_cli):
    for line in ("train --episodes 5", "solve", "compare --vary alpha=1 --seeds 2 --episodes 5"):
        assert "goal is taken to be" in run_cli(f"{line} --world", f"{USER_ENVS}:TwoTerminalEnv")[1]


def test_worlds_lists_all_builtin_worlds(run_cli):
    out = run_cli("worlds")[1]
    assert all(entry.name in out for entry in list_builtin_worlds())


def test_json_is_valid_when_environment_prints_and_raises(run_cli):
    status, result, err = run_cli(
        "train --json --table q.csv --world", f"{USER_ENVS}:FailingStepEnv"
    )
    assert (status, result["steps"], result["success_rate"]) == (2, 50, None)
    assert "KeyError" in err and Path("q.csv").exists()


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("train --alpha 0", "alpha must be"),
        ("train --gamma nan", "gamma must be"),
        ("train --initial-q -inf", "initial-q must be"),
        ("train --epsilon 1.1", "epsilon must be"),
        ("train --seed -1", "seed must be"),
        ("train --steps 1.5", "steps must be"),
        ("train --algo dqn", "one of q-learning"),
        ("train --rewards 1,2", "three finite numbers"),
        ("train --world nowhere", "unknown world"),
        ("train --world pond.txt", "cannot read it"),
        ("train --world taxi --slip 0.1", "takes no slip"),
        ("train --world maze --option a=1", "only a Gymnasium environment"),
        ("train --world lake --option colour=red", "colour"),
        ("train --steps 1e15 --save no/such/r.json", "cannot write"),
        ("train --steps 1e15 --trace .", "it is a folder"),
        ("train --steps 1e15 --table q.xlsx", ".csv or .npy"),
        ("train --trace a.csv --table a.csv", "named twice"),
        ("train --save homework.py", "name of a Python program"),
        ("solve --world gridworld --gamma 1", "unbounded"),
        (f"solve --world {MODEL_FREE_WORLD}", "no transition table"),
        ("compare --vary alpah=1", 'Did you mean "alpha"'),
        ("compare --vary alpha=0.1,7", "alpha must be"),
        ("compare --vary seed=1,2", "same seeds"),
        ("--speed 0", "speed must be"),
        ("--lesson 99", "no lesson 99"),
        ("--world lake", "qscope train"),
    ],
)
def test_invalid_input_exits_2_without_creating_files(run_cli, line, cause):
    status, out, err = run_cli(line)
    assert (status, out) == (2, "")
    assert cause in err
    assert not list(Path().iterdir())
