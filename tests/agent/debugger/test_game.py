"""Matches between a manual player and an opponent."""

import json
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

from agent import load, save
from agent.analysis.grading import select_grading_reference
from agent.debugger.episode_statistics import TIMED_OUT
from agent.debugger.game import DRAWN, LOST, WON, Game, compute_round_result
from agent.debugger.turns import PlayerState
from envs import InputError, make_world
from envs.model import GOAL, HOLE
from envs.registry import list_builtin_worlds
from tests.helpers import make_run, snapshot_state


def make_game_with_optimal_opponent(name, **changes):
    game = Game(make_run(name, **changes))
    game.opponent_kind = "perfect"
    return game, select_grading_reference(game.run.world, game.run.settings).values.policy


def play_rounds(game, optimal_policy, choose_action, round_count):
    """Play `round_count` rounds and return the last turn of each."""
    last_turns = []
    while len(last_turns) < round_count:
        turn = game.play_move(choose_action(game.run.counters.state), optimal_policy, learn=False)
        last_turns += [turn] if turn.player.has_ended else []
    return last_turns


@pytest.mark.parametrize(
    ("player", "opponent", "expected"),
    [
        (PlayerState(15, 90, -69, GOAL), PlayerState(5, 2, -21, HOLE), WON),
        (PlayerState(5, 2, -21, HOLE), PlayerState(7, 30, -49, HOLE), DRAWN),
        (PlayerState(5, 2, -21, HOLE), PlayerState(0, 100, -100, TIMED_OUT), DRAWN),
        (PlayerState(15, 6, 10, GOAL), PlayerState(15, 8, 13, GOAL), LOST),
        (PlayerState(15, 6, 1, GOAL), PlayerState(15, 8, 1, GOAL), WON),
        (PlayerState(15, 6, 1, GOAL), PlayerState(15, 6, 1, GOAL), DRAWN),
    ],
)
def test_round_is_ranked_by_success_then_return_then_steps(player, opponent, expected):
    world = make_world("lake")
    assert (
        compute_round_result(world, player, opponent),
        compute_round_result(world, opponent, player),
    ) == (
        expected,
        -expected,
    )


@pytest.mark.parametrize("name", [entry.name for entry in list_builtin_worlds()])
def test_simple_policies_do_not_beat_optimal_opponent(name):
    world, rng = make_world(name), np.random.default_rng(0)

    def make_constant_policy(action):
        return lambda s: action if world.action_mask[s, action] else world.action_mask[s].argmax()

    strategies = [make_constant_policy(action) for action in range(len(world.actions))]
    strategies.append(lambda state: rng.choice(np.flatnonzero(world.action_mask[state])))
    for choose_action in strategies:
        game, optimal_policy = make_game_with_optimal_opponent(name, limit=min(world.limit, 200))
        lead = round_count = 0
        while round_count < 150 and game.run.steps < 600:
            (turn,) = play_rounds(
                game,
                optimal_policy,
                lambda s, choose_action=choose_action: int(choose_action(s)),
                1,
            )
            lead, round_count = (
                lead + compute_round_result(world, turn.player, turn.opponent),
                round_count + 1,
            )
        assert lead <= 0


def test_failed_episode_never_wins():
    game, optimal_policy = make_game_with_optimal_opponent("lake", seed=1)
    turns = play_rounds(game, optimal_policy, lambda state: 2, 56)
    failures = [turn for turn in turns if turn.player.end_reason == HOLE]
    assert len(failures) > 50
    assert WON not in [
        compute_round_result(game.run.world, turn.player, turn.opponent) for turn in failures
    ]


def test_rounds_are_independent_and_match_exact_success_rate():
    game, optimal_policy = make_game_with_optimal_opponent("FrozenLake-v1", seed=3)
    turns = play_rounds(game, optimal_policy, lambda state: 2, 600)
    successes = np.array([turn.opponent.end_reason == GOAL for turn in turns])
    assert successes.mean() == pytest.approx(0.7402, abs=3 * np.sqrt(0.74 * 0.26 / 600))
    assert abs(np.corrcoef(successes[1:], successes[:-1])[0, 1]) < 3 / np.sqrt(600)


def test_both_players_use_gymnasium_random_stream():
    game, env = Game(make_run("FrozenLake-v1", seed=8)), gym.make("FrozenLake-v1")
    game.opponent_kind, always_down = "perfect", np.tile([0.0, 1, 0, 0], (16, 1))
    env.reset(seed=8)
    done = False
    while not done:
        state, _, done, _, _ = env.step(1)
        turn = game.play_move(1, always_down)
        assert turn.player.state == turn.opponent.state == state
    assert game.get_match().get_results() == [DRAWN]


def test_opponent_does_not_affect_run():
    (game, optimal_policy), reference_run = (
        make_game_with_optimal_opponent("lake"),
        make_run("lake"),
    )
    for move in [1, 2, 0, 3] * 10:
        game.play_move(move, optimal_policy)
        reference_run.step(move)
    assert snapshot_state(game.run) == snapshot_state(reference_run)


def test_match_ends_rewinds_and_restarts():
    game, optimal_policy = make_game_with_optimal_opponent("corridor")
    for move in [0] + [1] * 25:  # One extra step, then five optimal episodes.
        game.play_move(move, optimal_policy)
    assert game.get_match().is_over and game.get_match().get_results() == [LOST] + [DRAWN] * 4
    game.run.seek(8)
    assert (len(game.get_match().final_turns), game.get_match().get_score()) == (1, (0, 1))
    game.run.seek(26)
    assert game.play_move(1, optimal_policy).match_number == 2 and game.get_match().get_score() == (
        0,
        0,
    )


def test_loaded_match_continues_identically():
    game, optimal_policy = make_game_with_optimal_opponent("lake")
    for move in [1, 2] * 6:
        game.play_move(move, optimal_policy)
    save(game.run, "run.json")
    resumed = Game(load("run.json"))
    assert (resumed.opponent_kind, resumed.get_match().turns) == ("perfect", game.get_match().turns)
    for move in [2, 1] * 10:
        assert resumed.play_move(move, optimal_policy) == game.play_move(move, optimal_policy)


@pytest.mark.parametrize(
    "corruption", [{"you": [99, 1, 0, -1]}, {"against": "nobody"}, {"step": "1"}, {"move": []}]
)
def test_corrupt_match_raises_input_error(corruption):
    game, optimal_policy = make_game_with_optimal_opponent("lake")
    game.play_move(1, optimal_policy)
    save(game.run, "run.json")
    saved = json.loads(Path("run.json").read_text())
    saved["turns"][0] |= corruption
    Path("run.json").write_text(json.dumps(saved))
    with pytest.raises(InputError, match="damaged"):
        load("run.json")
