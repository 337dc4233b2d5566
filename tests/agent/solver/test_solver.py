"""Solver results against published values, analytic values, brute force and sampling."""

import itertools
import tracemalloc
from fractions import Fraction
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

from agent import Run, Settings, evaluate, solve
from agent.solver.errors import UnboundedValuesError
from agent.solver.ground_truth import GroundTruth, find_suboptimal_states
from agent.solver.sweeps import iter_policy_iteration, iter_value_iteration
from envs import InputError, make_world
from tests.helpers import make_random_world, make_trained_run, parse_world


def solve_world(name, policy="optimal", **changes):
    world = make_world(name)
    return solve(world, Settings.for_world(world, **changes), policy)


def test_corridor_values():
    assert solve_world("corridor").v == pytest.approx([0.6561, 0.729, 0.81, 0.9, 1, 0], abs=1e-15)


@pytest.mark.parametrize(
    ("name", "slip", "gamma", "value", "success"),
    [
        ("lake", None, 0.9, -8.124909, 0.7402),
        ("lake", None, 0.99, -20.492666, 0.1111),
        ("lake", 0, 0.9, 7.714700, 1),
        ("FrozenLake-v1", None, 0.9, 0.068891, 0.7298),
        ("FrozenLake-v1", None, 0.99, 0.542026, 0.7402),
        ("FrozenLake-v1", None, 1, 0.823529, None),
        ("FrozenLake-v1", 0, 1, 1, 1),
        ("FrozenLake-v1", 0, 1 - 1e-12, 1, 1),
        ("lake8", None, 0.99, 0.414640, None),
        ("taxi", None, 0.99, 6.327464, 1),
        ("cliff", None, 1, -13, 1),
        ("windy", None, 1, -15, 1),
        ("maze", None, 0.95, 0.95**13, 1),
    ],
)
def test_start_value_and_success_rate(name, slip, gamma, value, success):
    solution = solve_world(name, slip=slip, gamma=gamma)
    assert solution.start_value == pytest.approx(value, abs=5e-7)
    assert success is None or solution.success_rate == pytest.approx(success, abs=5e-5)


def test_maximum_success_rate_and_return():
    assert solve_world("lake").truth.ceiling == pytest.approx(0.7442, abs=5e-5)
    assert solve_world("lake8").truth.ceiling == pytest.approx(0.9132, abs=5e-5)
    assert solve_world("taxi").truth.max_return == pytest.approx(7.93)
    assert solve_world("lake", "random").success_rate == pytest.approx(0.0139, abs=5e-5)


def test_gridworld_example_3_5():
    assert solve_world("gridworld", "random").v[:5].round(1).tolist() == [3.3, 8.8, 4.4, 5.3, 1.5]
    assert solve_world("gridworld").v[:5].round(1).tolist() == [22.0, 24.4, 22.0, 19.4, 17.5]


def test_russell_norvig_4x3():
    expected = [0.812, 0.868, 0.918, 0, 0.762, 0, 0.660, 0, 0.705, 0.655, 0.611, 0.388]
    assert solve_world("4x3").v.round(3).tolist() == expected


def test_choice_gamble_and_homework_values():
    assert [solve_world("choice", p).v[0] for p in ("0.4,0.6", "0.5,0.5", "0.6,0.4")] == [
        16,
        15,
        14,
    ]
    assert solve_world("gamble").q[0, 0] == 10.5
    assert solve_world("homework").q[0, :2].tolist() == [1, -2]


def test_optimal_policy_reaches_goal_at_gamma_1():
    env = gym.make("FrozenLake-v1", is_slippery=False)
    policy, (state, _) = solve_world("FrozenLake-v1", slip=0, gamma=1).policy, env.reset()
    for _ in range(6):
        state, reward, *_ = env.step(policy[state])
    assert reward == 1


@pytest.mark.parametrize("gamma", [0.999, 0.999999])
def test_gamma_near_1_keeps_precision(gamma):
    exact = 10 / (1 - Fraction(gamma) ** 5)  # From A, the reward of 10 recurs every five steps.
    assert abs(solve_world("gridworld", gamma=gamma).v[1] - float(exact)) < 1e-8


def test_unbounded_values_are_reported():
    for name, changes in (("gridworld", {}), ("lake", {"rewards": (1, 0, 0.1)})):
        with pytest.raises(UnboundedValuesError, match="unbounded"):
            solve_world(name, gamma=1, **changes)
    assert solve_world("cliff", "1,0,0,0").start_value == -np.inf
    assert solve_world("corridor", "1,0", gamma=1).start_value == 0
    assert solve_world("gridworld", "random", gamma=1).start_value == -np.inf


def test_zero_reward_loop_can_be_optimal():
    world = parse_world("""
        start = "a"
        endings = { end = "failure" }
        states.a = { jump = { to = "end", reward = -1 }, wait = { to = "a" } }
    """)
    solution = solve(world, Settings(gamma=1))
    assert (solution.start_value, solution.policy[0]) == (0, 1)


@pytest.mark.parametrize("limit", [1, 16, 17, 100])
def test_non_terminating_policy_accumulates_reward_until_limit(limit):
    assert solve_world("cliff", "1,0,0,0", limit=limit).expected_return == -limit


def test_corridor_slip_incurs_step_reward():
    world = parse_world("""
        map = "SG"
        actions = ["left", "right"]
        slip = 0.75
        rewards = [10, 0, -1]
    """)
    # Three slips are expected.
    assert solve(world, Settings(gamma=1)).start_value == pytest.approx(10 - 3)


def test_wind_into_wall_cancels_move():
    world = parse_world("""
        map = ".#\\nSG"
        wind = [1, 0]
        slip = 0
    """)
    assert Run(world, Settings(seed=0)).step(world.actions.index("right")).next_state == 2


def test_zero_probability_successor_is_unreachable():
    world = make_world("corridor").apply_overrides(slip=1)  # Every move slips into a side wall.
    assert np.flatnonzero(world.reachable_mask).tolist() == [0]


def apply_bellman_backup(table, v, gamma):
    return np.array(
        [
            [
                sum(
                    p * (r + gamma * (0 if next_state is None else v[next_state]))
                    for p, next_state, r in a
                )
                for a in row
            ]
            for row in table
        ]
    )


@pytest.mark.parametrize("seed", range(25))
def test_bellman_equations_hold_on_random_worlds(seed):
    rng = np.random.default_rng(seed)
    (world, table), gamma = make_random_world(rng), rng.choice([0, 0.5, 0.9, 0.9999])
    optimal = solve(world, Settings(gamma=gamma))
    assert optimal.q[:-1] == pytest.approx(apply_bellman_backup(table, optimal.v, gamma), abs=1e-9)
    assert optimal.v == pytest.approx(optimal.q.max(axis=1), abs=1e-9)
    policy = rng.dirichlet([1, 1, 1], 7)
    evaluated = solve(world, Settings(gamma=gamma), policy)
    assert evaluated.v[:-1] == pytest.approx(
        (policy[:-1] * apply_bellman_backup(table, evaluated.v, gamma)).sum(1), abs=1e-9
    )
    assert np.all(evaluated.v <= optimal.v + 1e-9)


@pytest.mark.parametrize("seed", range(60))
def test_gamma_1_matches_policy_enumeration(seed):
    rewards = [(-2, -1, 0, 0), (0, 0, 0, 0, 1), (-3, -1, 0, 0, 0, 0, 0.0, 2)][seed % 3]
    world, table = make_random_world(
        np.random.default_rng(seed), 4, 2, rewards, termination_probability=0.15
    )
    totals = []  # Each policy's expected reward over 2**20 and 2**24 steps, by repeated squaring.
    for policy in itertools.product(range(2), repeat=4):
        step = np.zeros((5, 5))
        step[4, 4] = 1
        for state, action in enumerate(policy):
            for p, next_state, r in table[state][action]:
                step[state, 4] += p * r
                if next_state is not None:
                    step[state, next_state] += p
        totals.append([np.linalg.matrix_power(step, 2**n)[:4, 4] for n in (20, 24)])
    shorter_total, longer_total = np.max(totals, axis=0)
    if np.any(longer_total > shorter_total + 1):
        with pytest.raises(UnboundedValuesError):
            solve(world, Settings(gamma=1))
        return
    solution = solve(world, Settings(gamma=1))
    expected = np.where(longer_total < shorter_total - 1, -np.inf, longer_total)
    assert solution.v[:4] == pytest.approx(expected, abs=1e-6)
    evaluated = solve(world, Settings(gamma=1), solution.probabilities)
    assert evaluated.v[:4] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("limit", [100, 15])
def test_exact_metrics_match_gymnasium_sampling(limit):
    run = make_trained_run("lake", episodes=40, limit=limit, seed=1)
    run.q[[9, 10, 13, 14]] = [[0, 1, 1, 0], [1, 0, 0, 0], [0, 0, 1, 0], [0, 1, 1, 1]]
    run.q[[0, 4, 8]] = [[1, 1, 0, 0], [1, 0, 0, 0], [0, 0, 0, 1]]
    env = gym.make("FrozenLake-v1", reward_schedule=(20, -20, -1), max_episode_steps=limit)
    rng, results = np.random.default_rng(0), []
    choices = [np.flatnonzero(row == row.max()) for row in run.q]
    for episode in range(4000):
        (state, _), total, done = env.reset(seed=episode), 0, False
        while not done:
            state, reward, *ended, _ = env.step(choices[state][rng.integers(len(choices[state]))])
            total, done = total + reward, any(ended)
        results.append((state == 15, total))
    margin = 4 * np.std(results, axis=0) / np.sqrt(4000)
    assert np.all(abs(np.mean(results, axis=0) - evaluate(run)) < margin)


@pytest.mark.parametrize("planner", [iter_value_iteration, iter_policy_iteration])
def test_sweeps_converge_to_optimal_values(planner):
    *_, last = planner(make_world("lake"), 0.9)
    assert last.v[0] == pytest.approx(-8.124909, abs=1e-4)


def test_value_iteration_propagates_one_state_per_sweep():
    sweeps = list(iter_value_iteration(make_world("corridor"), 0.5))
    assert sweeps[2].v.tolist() == [0, 0, 0, 0.5, 1, 0]


def test_tied_optimal_actions_are_not_suboptimal():
    solution = solve_world("lake")
    world, q, optimal = solution.truth.world, solution.q.copy(), solution.truth.optimal
    for action in (0, 2):  # In state 6, between two holes, left and right are both optimal.
        q[6, action] = q[6].max() + 1
        assert not find_suboptimal_states(world, q, optimal).any()
    q[6, 1] = 99
    assert np.flatnonzero(find_suboptimal_states(world, q, optimal)).tolist() == [6]


@pytest.mark.parametrize(
    "changes", [{"epsilon": 0.3}, {"exploration": "softmax", "temperature": 1}]
)
def test_on_policy_learner_converges_to_fixed_point(changes):
    run = make_trained_run("homework", algo="expected-sarsa", episodes=5000, **changes)
    ground_truth, action_mask = GroundTruth(run.world, run.settings), run.world.action_mask
    assert run.q[action_mask] == pytest.approx(ground_truth.fixed_point.q[action_mask], abs=1e-6)
    assert ground_truth.fixed_point.q[0, 0] < ground_truth.optimal.q[0, 0] - 0.05


@pytest.mark.parametrize(
    ("policy", "cause"),
    [
        ("0.5,0.5", "needs 4"),
        ("0.5,0.5,0.5,0.5", "sum to 2"),
        ("2,-1,0,0", "not a probab"),
        ("", "each action"),
    ],
)
def test_invalid_policy_is_rejected(policy, cause):
    with pytest.raises(InputError, match=cause):
        solve_world("lake", policy)


def test_large_world_is_solved_without_dense_matrix():
    world, table = make_random_world(
        np.random.default_rng(0), 6000, 2, termination_probability=0.01
    )
    tracemalloc.start()
    solution = solve(world, Settings(gamma=0.99, limit=10))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6000 * 6000 * 8 / 10
    assert solution.v[:-1] == pytest.approx(
        apply_bellman_backup(table, solution.v, 0.99).max(axis=1), abs=1e-10
    )


@pytest.mark.parametrize("exit_action", ["", ', leave = { to = "end", reward = -100 }'])
def test_zero_mean_cycle_is_undefined_not_unbounded(exit_action, run_cli):
    Path("w.toml").write_text(f"""
        start = "a"
        endings = {{ end = "end" }}
        states.a = {{ go = {{ to = "b", reward = 1 }}{exit_action} }}
        states.b = {{ go = {{ to = "a", reward = -1 }} }}
        states.c = {{ go = {{ to = "end", reward = 3 }} }}
    """)
    _, result, _ = run_cli("solve --world w.toml --gamma 1 --json")
    assert (result["v"], result["policy"][:2]) == ([None, None, 3, 0], [0, 0])
    assert (result["unsettled_states"], result["unbounded_states"]) == ([0, 1], [])
    for line in ("solve", "train --episodes 3"):
        _, out, err = run_cli(f"{line} --world w.toml --gamma 1")
        assert "unsettled" in out and "unbounded" not in out + err
