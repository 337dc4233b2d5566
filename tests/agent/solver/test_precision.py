"""Ill-conditioned values, against exact rational arithmetic."""

import itertools
from fractions import Fraction

import numpy as np
import pytest

from agent import diagnose, solve
from agent.solver.errors import PrecisionError
from tests.helpers import make_trained_run, parse_world

GAMMAS = [0.5, 1 - 1e-6, 1 - 1e-10, 1 - 1e-13, 1 - 2**-53, 1]
SLIPS = [0, 1e-18, 1e-8, 2 / 3, 1 - 1e-9]


def evaluate_exactly(world, policy, gamma):
    """Solve the Bellman equation by Gauss-Jordan elimination on fractions."""
    model, n_states = world.model, world.n_states
    rows = [[Fraction(i == j) for j in range(n_states + 1)] for i in range(n_states)]
    for state, action in np.argwhere(world.action_mask * policy):
        outcomes = model.get_outcome_indices(state, action)
        weight = Fraction(policy[state, action]) / sum(map(Fraction, policy[state]))
        weight /= sum(Fraction(model.probability[i]) for i in outcomes)
        for i in outcomes:
            probability = weight * Fraction(model.probability[i])
            rows[state][-1] += probability * Fraction(model.reward[i])
            if not model.terminated[i]:
                rows[state][model.next_state[i]] -= probability * Fraction(gamma)
    for state, pivot_row in enumerate(rows):
        pivot_row[:] = [entry / pivot_row[state] for entry in pivot_row]
        for row in rows:
            if row is not pivot_row and row[state]:
                row[:] = [a - row[state] * b for a, b in zip(row, pivot_row, strict=True)]
    return np.array([float(row[-1]) for row in rows])


def make_extreme_world(rng, rewards):
    """Return a world of 4 states in which every action may terminate, usually very rarely."""
    lines = ['start = "s0"', 'endings = { end = "goal" }']
    for state in range(4):
        lines.append(f"[states.s{state}]")
        for action in range(2):
            exit_probability, jump_probability = 10.0 ** -rng.choice([1, 6, 12, 20], 2)
            successors = [f"s{rng.integers(4)}", f"s{rng.integers(4)}", "end"]
            probabilities = [1 - exit_probability - jump_probability, jump_probability]
            outcomes = (
                f'{{ p = {p}, to = "{successor}", reward = {reward} }}'
                for p, successor, reward in zip(
                    [*probabilities, exit_probability],
                    successors,
                    [rng.choice(rewards), rng.choice(rewards), rng.integers(10)],
                    strict=True,
                )
            )
            lines.append(f"a{action} = [{', '.join(outcomes)}]")
    return parse_world("\n".join(lines))


def test_cliff_policy_that_rarely_terminates(run_cli):
    _, result, _ = run_cli("solve --world cliff --policy 0.01,0.01,0.01,0.97 --json")
    assert result["start_value"] == pytest.approx(-4.02225e24, rel=1e-5)


@pytest.mark.parametrize("rows", [["S" + "F" * 20 + "G"], ["G" + "F" * 198 + "S"], None])
def test_certain_goal_has_value_1_however_long_it_takes(rows):
    rows = rows or ["S" + "F" * 39, *["F" * 40] * 38, "F" * 39 + "G"]
    policy = [0.7, 0.1, 0.1, 0.1] if rows[0][0] == "S" else [0.001, 0, 0.999, 0]
    assert solve(rows, gamma=1, slip=0, policy=policy).start_value == pytest.approx(1, rel=1e-12)


@pytest.mark.parametrize("seed", range(60))
def test_policy_values_match_fractions(seed):
    rng = np.random.default_rng(seed)
    rewards = [(1, 0, 0), (20, -20, -1), (-1, -100, -1), (1, -1, 0.25)][seed % 4]
    rows = [["SFFFFFFFFFFG"], ["SFFF", "FFFF", "FFFG"], ["SFFF", "FFFF", "HFFG"]][seed % 3]
    gamma, slip = rng.choice(GAMMAS), rng.choice(SLIPS)
    policy = 10.0 ** -rng.choice([0, 1, 3, 9, 17], (12, 4) if seed % 5 else 4)
    policy /= policy.sum(axis=-1, keepdims=True)
    solution = solve(rows, gamma=gamma, slip=slip, rewards=rewards, policy=policy)
    expected = evaluate_exactly(solution.truth.world, np.broadcast_to(policy, (12, 4)), gamma)
    assert solution.v == pytest.approx(expected, rel=1e-11, abs=0)


@pytest.mark.parametrize("seed", range(60))
def test_optimal_values_and_policy_match_enumeration_on_fractions(seed):
    rng = np.random.default_rng(seed)
    world = make_extreme_world(rng, [(0,), (-1, -2, -7), (0, 1, 2, 3)][seed % 3])
    gamma = rng.choice(GAMMAS[1:])
    policies = (np.eye(2)[[*actions, 0]] for actions in itertools.product(range(2), repeat=4))
    expected = np.max([evaluate_exactly(world, policy, gamma) for policy in policies], axis=0)
    solution = solve(world, gamma=gamma)
    assert solution.v == pytest.approx(expected, rel=1e-8, abs=0)
    attained = evaluate_exactly(world, solution.probabilities, gamma)
    assert attained == pytest.approx(expected, rel=1e-7, abs=1e-8)


CANCELLING_WORLD = """
start = "a"
endings = { end = "end" }
states.a.go = [{ p = 1, to = "b", reward = 0.3 }, { p = 1e-20, to = "end" }]
states.b.go = { to = "a", reward = -0.3 }
"""


def test_cancellation_beyond_input_precision_is_reported():
    with pytest.raises(PrecisionError, match=r"cannot be computed.*cancel"):
        solve(parse_world(CANCELLING_WORLD), gamma=1)


def test_run_without_computable_values_is_diagnosed_as_unknown(tmp_path):
    (tmp_path / "w.toml").write_text(CANCELLING_WORLD)
    (finding,) = diagnose(make_trained_run("w.toml", gamma=1, episodes=2, limit=5))
    assert finding.code == "unknown" and "cannot be computed" in finding.evidence


def test_value_beyond_float_range_is_reported(run_cli, tmp_path):
    (tmp_path / "long.txt").write_text("S" + "F" * 198 + "G")
    flags = "--gamma 1 --slip 0 --rewards 0,0,-1 --policy 0.999,0,0.001,0"
    status, _, stderr = run_cli(f"solve --world long.txt {flags}")
    assert status == 2 and "cannot be computed" in stderr


def test_ill_conditioned_world_beyond_size_limit_is_reported():
    rows = ["S" + "F" * 149, *["F" * 150] * 148, "F" * 149 + "G"]
    with pytest.raises(PrecisionError, match="too large"):
        solve(rows, gamma=1, slip=0, policy=[0.7, 0.1, 0.1, 0.1])


def test_unconverged_iterative_solver_falls_back_to_lu(monkeypatch):
    monkeypatch.setattr("agent.solver.linear_solver._MAX_LU_FILL", 0)
    monkeypatch.setattr("scipy.sparse.linalg.lgmres", lambda _, rhs, **options: (rhs, 1))
    assert solve("lake").start_value == pytest.approx(-8.124909)
