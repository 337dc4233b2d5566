"""Each learner's update rule against analytically computed values."""

import numpy as np
import pytest

from agent import Run, Settings
from agent.learning.exploration import choose_action
from agent.learning.registry import LEARNERS
from agent.learning.step import compute_decayed_value
from agent.solver.policies import make_behaviour_policy
from envs import corridor, list_builtin_worlds
from tests.helpers import make_run, parse_world, record_steps, snapshot_state

LEFT, RIGHT = 0, 1
TABLE = [[1, 2], [4, 8], [0, 0], [0, 0], [0, 0], [0, 0]]


def make_run_with_table(algo, **changes):
    return Run(
        corridor(),
        Settings(**{"alpha": 0.5, "gamma": 0.5, "seed": 0, "algo": algo} | changes),
        TABLE,
    )


def apply_moves(run, moves):
    return [run.step(move) for move in moves][-1]


def test_first_reward_updates_only_last_move():
    run = Run(corridor(), Settings(alpha=0.1, gamma=0.9))
    apply_moves(run, [RIGHT] * 5)
    assert run.q[:5, RIGHT].tolist() == [0, 0, 0, 0, 0.1]
    apply_moves(run, [RIGHT] * 5)
    assert run.q[3:5, RIGHT] == pytest.approx([0.009, 0.19])


def test_q_learning_bootstraps_from_maximum():
    step = make_run_with_table("q-learning").step(RIGHT)
    assert (step.q_before, step.next_value, step.target, step.q_after) == (2, 8, 4, 3)


def test_sarsa_bootstraps_from_next_action():
    targets = set()
    for seed in range(10):
        run = make_run_with_table("sarsa", epsilon=1, seed=seed)
        step = run.step(RIGHT)
        assert step.target == {LEFT: 2, RIGHT: 4}[run.step().action]
        targets.add(step.target)
    assert targets == {2, 4}


def test_expected_sarsa_bootstraps_from_expectation():
    assert (
        make_run_with_table("expected-sarsa", epsilon=0.5).step(RIGHT).next_value
        == 0.25 * 4 + 0.75 * 8
    )
    run = make_run_with_table("expected-sarsa", exploration="softmax", temperature=4 / np.log(3))
    assert run.step(RIGHT).next_value == pytest.approx(0.25 * 4 + 0.75 * 8)


def test_expected_sarsa_respects_action_mask():
    world = parse_world("""
        start = "a"
        endings = { end = "end" }
        states.a = { go = { to = "b" } }
        states.b = { low = { to = "end" }, high = { to = "end" } }
    """)
    table = [[0, 0, 0], [0, 4, 8], [0, 0, 0]]
    run = Run(world, Settings(algo="expected-sarsa", gamma=1, epsilon=0.5, seed=0), table)
    assert run.step().target == 0.25 * 4 + 0.75 * 8


def test_double_q_selects_and_evaluates_with_different_tables():
    seen = set()
    for seed in range(10):
        run = make_run_with_table("double-q", seed=seed)
        run.agent.memory.double_tables[:, 1] = [[1, 3], [10, 6]]
        step = run.step(RIGHT)
        # A prefers right, which B values at 6. B prefers left, which A values at 1.
        assert (step.q_after, run.q[0, RIGHT]) == [(2.5, 2.25), (1.25, 1.625)][step.table_index]
        seen.add(step.table_index)
    assert seen == {0, 1}


def test_monte_carlo_updates_first_visits_at_episode_end():
    run = Run(corridor(), Settings(algo="monte-carlo", alpha=0.5, gamma=0.5))
    apply_moves(run, [RIGHT, LEFT, RIGHT, RIGHT, RIGHT, RIGHT])
    assert not run.q.any()
    run.step(RIGHT)
    assert run.q[:5, RIGHT].tolist() == [1 / 128, 1 / 16, 1 / 8, 1 / 4, 1 / 2]
    assert run.q[1, LEFT] == 1 / 64


def test_monte_carlo_bootstraps_on_truncation():
    step = make_run_with_table("monte-carlo", limit=1, epsilon=0.5).step(RIGHT)
    assert step.target == 0.5 * (0.25 * 4 + 0.75 * 8)


def test_monte_carlo_discards_steps_before_non_learning_move():
    run = Run(corridor(), Settings(algo="monte-carlo", alpha=1, gamma=0.5, seed=0))
    for learn in (True, True, False, True, True):
        run.step(RIGHT, learn=learn)
    assert run.q[:5, RIGHT].tolist() == [0, 0, 0, 0.5, 1]


def test_sarsa_lambda_weights_td_error_by_traces():
    almost_zero = [[-1, 0]] * 6  # The greedy action is right in every state.
    settings = Settings(algo="sarsa-lambda", alpha=0.5, gamma=0.5, trace_decay=0.5, epsilon=0)
    run = Run(corridor(), settings, almost_zero)
    apply_moves(run, [None] * 5)
    assert run.q[:5, RIGHT].tolist() == [1 / 512, 1 / 128, 1 / 32, 1 / 8, 1 / 2]


def test_manual_move_clears_sarsa_lambda_traces():
    table = [[-1, 0], [-1, 0], [-1, 0], [-1, 0], [0, -1], [0, 0]]
    run = Run(corridor(), Settings(algo="sarsa-lambda", alpha=0.5, epsilon=0), table)
    apply_moves(run, [None] * 4 + [RIGHT])
    assert run.q[:5, RIGHT].tolist() == [0, 0, 0, 0, 0]


def test_dyna_q_planning_propagates_reward():
    run = Run(corridor(), Settings(algo="dyna-q", alpha=1, gamma=0.5, planning=500, seed=0))
    apply_moves(run, [RIGHT] * 5)
    assert run.q[:5, RIGHT].tolist() == [1 / 16, 1 / 8, 1 / 4, 1 / 2, 1]


@pytest.mark.parametrize(
    ("change", "value"), [({"rewards": (5, 0, 0)}, 0), ({"slip": 0.1}, 0), ({"limit": 50}, 0.5)]
)
def test_dyna_q_clears_model_only_when_dynamics_change(change, value):
    run = Run(corridor(), Settings(algo="dyna-q", alpha=1, gamma=0.5, planning=0, seed=0))
    apply_moves(run, [RIGHT] * 5)
    run.change(planning=100, **change)
    run.step(LEFT)
    assert run.q[3, RIGHT] == value  # Only a planning update can change this value.


def test_dyna_q_samples_outcomes_by_frequency():
    run = make_run("gamble", algo="dyna-q", planning=20, episodes=5000, alpha=0.001)
    run.train()
    assert run.q[0, 0] == pytest.approx(10.5, abs=0.5)


def test_dyna_q_evicts_least_frequent_outcome(disable_jit):
    outcomes = ", ".join(f'{{ p = "1/17", to = "end", reward = {n} }}' for n in range(17))
    world = parse_world(f"""
        start = "a"
        endings = {{ end = "end" }}
        states.a = {{ bet = [{outcomes}], leave = {{ to = "end" }} }}
    """)
    run, bet, leave = Run(world, Settings(algo="dyna-q", alpha=1, planning=8, seed=0)), 0, 1
    counts = [2 if reward == 7 else 3 for reward in range(16)] + [1]
    for reward in np.repeat(range(17), counts):
        while run.step(bet, learn=False).reward != reward:
            pass
        run.seek(run.steps - 1)  # Replay the same outcome with learning enabled.
        run.step(bet)

    sampled_rewards = []
    for _ in range(2000):
        run.step(leave)
        sampled_rewards.append(int(run.q[0, bet]))  # With α = 1, Q equals the last sampled reward.
    assert set(sampled_rewards) == set(range(17)) - {7}
    counts[7] = 0
    assert np.bincount(sampled_rewards) / 2000 == pytest.approx(np.divide(counts, 46), abs=0.02)


@pytest.mark.parametrize("algo", LEARNERS)
def test_truncation_bootstraps_and_termination_does_not(algo):
    step = make_run_with_table(algo, limit=1, epsilon=0, planning=0).step(RIGHT)
    assert (step.truncated, step.terminated, step.target) == (True, False, 4)
    run = Run(corridor(), Settings(algo=algo, limit=5, initial_q=9))
    step = apply_moves(run, [RIGHT] * 5)
    expected_target = 0.9**3 if algo.startswith("n-step") else 1  # It reports the earliest step.
    assert (step.truncated, step.terminated) == (True, True)
    assert step.target == pytest.approx(expected_target)


@pytest.mark.parametrize("algo", LEARNERS)
def test_non_learning_move_does_not_update_table(algo):
    run = make_run("corridor", algo=algo)
    for _ in range(5):
        run.step(RIGHT, learn=False)
    assert run.episodes == 1
    assert not run.q.any()


@pytest.mark.parametrize(
    ("changes", "probabilities"),
    [
        ({"epsilon": 0}, [0, 0.5, 0.5, 0]),
        ({"epsilon": 0.4}, [0.1, 0.4, 0.4, 0.1]),
        (
            {"exploration": "softmax", "temperature": 1 / np.log(2)},
            [1 / 11, 4 / 11, 4 / 11, 2 / 11],
        ),
    ],
)
def test_action_frequencies_match_policy(changes, probabilities):
    run = make_run("lake", **changes)
    run.q[0] = [0, 2, 2, 1]
    counts = np.bincount([choose_action(run.agent, 0)[0] for _ in range(10_000)], minlength=4)
    assert counts / 10_000 == pytest.approx(probabilities, abs=0.02)
    policy = make_behaviour_policy(
        run.world, run.q, run.counters.epsilon, run.settings.softmax_temperature
    )
    assert policy[0] == pytest.approx(probabilities)


def test_softmax_maps_random_number_in_action_order():
    """Saved runs replay only if the same random number selects the same action."""
    action_by_bin, seen = [0, 1, 1, 1, 1, 2, 2, 2, 2, 3, 3], set()  # Weights 1, 4, 4 and 2.
    for seed in range(60):
        # The agent's stream.
        stream = np.random.SFC64(np.random.SeedSequence(seed, spawn_key=(1,)))
        bin_index = int(11 * np.random.Generator(stream).random())
        run = make_run("lake", exploration="softmax", temperature=1 / np.log(2), seed=seed)
        run.q[0] = [0, 2, 2, 1]
        assert run.step().action == action_by_bin[bin_index]
        seen.add(bin_index)
    assert len(seen) == 11


def test_softmax_is_shift_invariant():
    q = np.array([[5000, 5001], [-5000, -4999], [0, 1], [0, 1], [0, 1], [0, 0]])
    policy = make_behaviour_policy(corridor(), q, epsilon=0, temperature=1 / np.log(3))
    assert policy[:5] == pytest.approx(np.array([[0.25, 0.75]] * 5))


def test_initial_q_change_affects_only_unvisited_cells():
    run = Run(corridor(), Settings(seed=0), [[0, 0], [0, 0], [7, 0], [0, 0], [0, 0], [0, 0]])
    run.step(RIGHT)  # Visited, with Q still 0. The 7 is user-supplied, so it is kept too.
    run.change(initial_q=3)
    assert run.q.tolist() == [[3, 0], [3, 3], [7, 3], [3, 3], [3, 3], [0, 0]]


def test_initial_q_change_affects_both_double_q_tables():
    run = Run(corridor(), Settings(algo="double-q", alpha=0.5, gamma=0.5, seed=0))
    run.step(RIGHT)
    run.change(initial_q=8)
    step = run.step(RIGHT)
    assert (step.q_before, step.target, step.q_after, run.q[1, RIGHT]) == (8, 4, 6, 7)


def test_decay_is_geometric_and_clamped():
    assert [
        compute_decayed_value(1, 0.01, episode, 10) for episode in (0, 5, 10, 99)
    ] == pytest.approx([1, 0.1, 0.01, 0.01])
    assert compute_decayed_value(1, 0, 5, 10) == 0.5


@pytest.mark.parametrize("name", [entry.name for entry in list_builtin_worlds()])
@pytest.mark.parametrize("algo", LEARNERS)
def test_learner_contract_holds_on_every_world(algo, name, disable_jit):
    exploration = "softmax" if len(algo + name) % 2 else "epsilon-greedy"
    run = make_run(name, algo=algo, limit=30, initial_q=0.5, exploration=exploration)
    world = run.world
    for step in record_steps(run, 200):
        assert world.action_mask[int(step.state), int(step.action)]
        assert step.episode_step <= 30
        if LEARNERS[algo].is_one_step:
            assert step.target == step.reward + step.gamma * step.next_value
            assert step.q_after == step.q_before + step.alpha * (step.target - step.q_before)
    assert np.isfinite(run.q[world.action_mask]).all()
    assert not run.q[world.terminal_mask].any()
    state_at_200 = snapshot_state(run)
    run.seek(77)
    run.seek(200)
    assert snapshot_state(run) == state_at_200
