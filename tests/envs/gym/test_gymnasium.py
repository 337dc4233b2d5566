"""Compares worlds with Gymnasium's environments."""

from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from agent import Run, Settings, solve
from envs import InputError, list_builtin_worlds, make_world
from envs.gym_env import WorldEnv
from envs.registry import build_world
from envs.world import WorldSource
from tests.helpers import USER_ENVS, make_run, make_trained_run, record_steps

POND = ["SFFHF", "FHFFF", "FFSHG"]


def assert_replay_matches(run, env, steps):
    state, _ = env.reset(seed=run.settings.seed)
    records = record_steps(run, steps)
    for step in records:
        assert step.state == state
        state, reward, terminated, truncated, _ = env.step(int(step.action))
        assert (step.next_state, step.reward) == (state, reward)
        assert (step.terminated, step.truncated) == (terminated, truncated)
        if terminated or truncated:
            state, _ = env.reset()
    return records


@pytest.mark.parametrize("limit", [100, 6])
@pytest.mark.parametrize(
    ("name", "changes", "gym_id", "options"),
    [
        ("lake", {}, "FrozenLake-v1", {"reward_schedule": (20, -20, -1)}),
        ("FrozenLake-v1", {}, "FrozenLake-v1", {}),
        ("FrozenLake-v1", {"slip": 0}, "FrozenLake-v1", {"is_slippery": False}),
        ("FrozenLake-v1", {"slip": 0.2}, "FrozenLake-v1", {"success_rate": 0.8}),
        ("lake", {"rewards": (3, -2, 0.5)}, "FrozenLake-v1", {"reward_schedule": (3, -2, 0.5)}),
        ("lake8", {}, "FrozenLake8x8-v1", {}),
        ("cliff", {}, "CliffWalking-v1", {}),
        ("cliff", {"slip": 2 / 3}, "CliffWalkingSlippery-v1", {}),
        ("taxi", {}, "Taxi-v4", {}),
    ],
)
def test_same_seed_and_actions_match_gymnasium(name, changes, gym_id, options, limit):
    run = make_run(name, seed=11, limit=limit, **changes)
    records = assert_replay_matches(run, gym.make(gym_id, max_episode_steps=limit, **options), 3000)
    assert run.episodes > 20
    assert limit == 100 or any(step.truncated for step in records)


def test_map_matches_frozen_lake():
    run = Run(build_world(WorldSource("pond.txt", "\n".join(POND))), Settings(seed=3))
    assert_replay_matches(run, gym.make("FrozenLake-v1", desc=POND), 3000)
    assert run.episodes > 100


@pytest.mark.parametrize("name", [entry.name for entry in list_builtin_worlds()])
def test_builtin_worlds_pass_check_env(name):
    check_env(WorldEnv(make_world(name)), skip_render_check=True)
    assert_replay_matches(make_run(name, seed=5), WorldEnv(make_world(name)), 300)


@pytest.mark.parametrize(("name", "state_count"), [("lake", 11), ("cliff", 37), ("taxi", 400)])
def test_reachable_state_count(name, state_count):
    assert make_world(name).reachable_mask.sum() == state_count


def test_cliff_resets_position_without_terminating():
    step = make_run("cliff").step(1)
    assert (step.next_state, step.reward, step.ended) == (36, -100, False)


@pytest.mark.parametrize(
    ("deprecated_id", "current_id"),
    [
        ("FrozenLake-v0", "FrozenLake-v1"),
        ("Taxi-v3", "Taxi-v4"),
        ("CliffWalking-v0", "CliffWalking-v1"),
    ],
)
def test_deprecated_id_resolves_to_current_version(deprecated_id, current_id):
    world = make_world(deprecated_id)
    assert world.name == current_id
    assert deprecated_id in world.warning and current_id in world.warning


def test_blackjack_policy_sticks_on_20_and_hits_on_8():
    run = make_trained_run("Blackjack-v1", episodes=20_000)
    q = run.q.reshape(32, 11, 2, 2)[:, 1:, 0].mean(axis=1)
    assert (q[20].argmax(), q[8].argmax()) == (0, 1)


def test_spaces_support_nonzero_start():
    run = make_trained_run(f"{USER_ENVS}:LinearEnv", alpha=1, gamma=0.5, episodes=100)
    assert run.q[:4, 1].tolist() == [0.125, 0.25, 0.5, 1]
    assert (run.world.get_state_name(0), run.world.actions) == ("10", ("-1", "0"))


def test_multi_discrete_states_use_row_major_order():
    run = make_run(f"{USER_ENVS}:MultiDiscreteEnv")
    step = run.step(1)
    assert (step.state, step.next_state, run.world.get_state_name(5)) == (0, 5, "1,6")


def test_options_are_passed_to_environment():
    run = Run(make_world(f"{USER_ENVS}:LinearEnv", {"goal_reward": 7}))
    assert [run.step(1).reward for _ in range(4)] == [0, 0, 0, 7]


def test_consistent_user_table_is_solved_exactly():
    solution = solve(make_world(f"{USER_ENVS}:ConsistentTableEnv"), Settings(gamma=0.99))
    assert solution.start_value == pytest.approx(0.542026, abs=1e-6)


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        (f"{USER_ENVS}:LinearEnv", {}, "no transition table"),
        (f"{USER_ENVS}:RewardMismatchEnv", {}, "does not follow its table"),
        (f"{USER_ENVS}:ProbabilityMismatchEnv", {}, "probabilities"),
        (f"{USER_ENVS}:make_reward_wrapper", {}, "TransformReward"),
        ("Taxi-v4", {"fickle_passenger": True}, "fickle"),
    ],
)
def test_inconsistent_table_is_not_used_as_model(name, options, cause):
    world = make_world(name, options)
    with pytest.raises(InputError, match=cause):
        solve(world)
    run = Run(world)
    run.train(steps=200)
    assert run.visits.sum() == 200


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("CartPole-v1", "continuous"),
        (f"{USER_ENVS}:MissingInfoEnv", r"step returned \(10, 0.0, False, False\)"),
        (f"{USER_ENVS}:InvalidTruncatedEnv", "fourth value, truncated, is not a boolean"),
        (f"{USER_ENVS}:InvalidObservationEnv", "observation 99 is not in"),
        (f"{USER_ENVS}:OversizedEnv", "The limit is 5,000,000"),
        (f"{USER_ENVS}:LinaerEnv", 'Did you mean "LinearEnv"'),
        ("missing.py:Env", "no file"),
        ("laek", 'Did you mean "lake"'),
        ("random:201", "limit is 200x200"),
    ],
)
def test_invalid_environment_error_names_cause(name, cause):
    with pytest.raises(InputError, match=cause):
        make_run(name).step()


def test_missing_library_error_says_how_to_install_it():
    Path("mine.py").write_text("import no_such_library.display")
    with pytest.raises(InputError, match=r"line 1\)\. .*`pipx inject qscope no_such_library`"):
        make_world("mine.py:Env")


def test_user_exception_preserves_run():
    run = make_run(f"{USER_ENVS}:FailingStepEnv")
    with pytest.raises(InputError, match=r"KeyError.*user_envs.py, line \d+"):
        run.train()
    assert run.steps == run.visits.sum() == 50


def test_non_terminating_environment_is_truncated():
    assert (
        make_trained_run(f"{USER_ENVS}:NonTerminatingEnv", episodes=2).statistics.timeout_count == 2
    )


@pytest.mark.parametrize("size", [2, 5, 30])
def test_random_maps_have_path_to_goal(size):
    for seed in range(5):
        world = make_world(f"random:{size}:{seed}")
        assert solve(world, Settings(slip=0)).success_rate == pytest.approx(1)
        assert np.prod(world.shape) == 4 * size * size


def test_internal_step_limit_is_detected():
    assert make_world(f"{USER_ENVS}:make_time_limit_wrapper").limit == 10
    world = make_world(f"{USER_ENVS}:InternalTimeLimitEnv")
    assert world.limit == 200
    with pytest.raises(InputError, match="at most 200"):
        world.apply_overrides(limit=201)


@pytest.mark.parametrize(
    ("options", "goal"),
    [
        ({}, "state 4, because nothing else pays as much"),
        ({"left": -100, "step": -1, "right": -1}, "state 4, because each step costs"),
        ({"max_state": 3}, None),  # Only the failure state is reachable.
        ({"left": -1, "step": -1, "right": 10, "max_state": 3}, None),
        ({"left": 1, "step": 1, "right": 1}, None),  # Every step is rewarded, as in CartPole.
        ({"left": -1, "step": -1, "right": -1, "max_state": 3}, None),
        ({"left": 1, "right": 10}, None),
        ({"left": -1, "step": -1, "right": -1}, None),
    ],
)
def test_success_rate_requires_unambiguous_goal(options, goal):
    world = make_world(f"{USER_ENVS}:TwoTerminalEnv", options)
    assert solve(world).success_rate == (1 if goal else None)
    assert goal in world.assumed_goal if goal else not world.assumed_goal


@pytest.mark.parametrize(("max_episode_steps", "limit"), [(None, 100), (-1, 100_000), (7, 7)])
def test_max_episode_steps_follows_gymnasium(max_episode_steps, limit):
    assert make_world("FrozenLake-v1", {"max_episode_steps": max_episode_steps}).limit == limit


def test_option_conflicting_with_world_file_is_rejected():
    schedule = {"reward_schedule": (5, -1, 0)}
    assert make_world("FrozenLake-v1", schedule).rewards == (5, -1, 0)
    with pytest.raises(InputError, match="Use --rewards"):
        make_world("lake", schedule)
