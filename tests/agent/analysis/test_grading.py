"""Grading of manual moves."""

import pytest

from agent.analysis.grading import (
    BEST,
    CLOSE,
    MISTAKE,
    compute_hole_probabilities,
    get_next_state_probabilities,
    grade_turn,
    select_grading_reference,
)
from agent.debugger.turns import PlayerState, Turn
from agent.solver.ground_truth import GroundTruth
from envs.model import NO_SLIP
from tests.helpers import make_run

LEFT, DOWN, RIGHT, UP = range(4)


def grade_move(name, state, action, next_state, reward=0.0, **changes):
    run = make_run(name, **changes)
    turn = Turn(
        1, 1, state, action, reward, NO_SLIP, 0, 0, PlayerState(next_state), "agent", None, ()
    )
    return grade_turn(select_grading_reference(run.world, run.settings), turn)


def test_hole_and_next_state_probabilities_match_map():
    world = make_run("FrozenLake-v1").world
    assert compute_hole_probabilities(world, 4) == pytest.approx([0, 1 / 3, 1 / 3, 1 / 3])
    assert get_next_state_probabilities(world, 0, LEFT) == pytest.approx({0: 2 / 3, 4: 1 / 3})


def test_grade_is_independent_of_outcome():
    unlucky, lucky = (
        grade_move("FrozenLake-v1", 14, DOWN, 13),
        grade_move("FrozenLake-v1", 4, DOWN, 8),
    )
    assert (unlucky.level, unlucky.is_lucky) == (BEST, False)
    assert (lucky.level, lucky.best_action, lucky.is_lucky) == (MISTAKE, LEFT, True)


def test_small_regret_is_not_mistake():
    assert grade_move("lake", 0, RIGHT, 1, -1).level <= CLOSE


def test_extra_corridor_step_is_discounted_by_gamma():
    grade = grade_move("corridor", 0, 0, 0)
    assert grade.regret == pytest.approx(0.9**4 - 0.9**5)
    assert grade.level > CLOSE and grade.is_lucky is None


@pytest.mark.parametrize("changes", [{"gamma": 0.99}, {"gamma": 0}, {"gamma": 1}, {}])
def test_grading_policy_reaches_goal_even_if_rewards_favour_holes(changes):
    run = make_run("lake", **changes)
    policy = select_grading_reference(run.world, run.settings).values.policy
    metrics = GroundTruth(run.world, run.settings).evaluate_greedy_policy(policy)
    assert metrics.success_rate > 0.72  # The maximum success rate within 100 steps is 0.7442.
