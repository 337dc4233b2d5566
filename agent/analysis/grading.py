"""Grading of manual moves. The action is graded separately from its random outcome."""

from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from agent.debugger.episode_statistics import TIMED_OUT
from agent.debugger.turns import Turn
from agent.settings import Settings
from agent.solver.tolerances import METRIC_TOLERANCE
from envs.model import GOAL, HOLE, FloatArray
from envs.world import World

if TYPE_CHECKING:
    from agent.solver.values import ValueFunctions

BEST, CLOSE, WEAK, MISTAKE = range(4)
NEAR_CERTAIN_SUCCESS = 0.999
# The maximum regret of each level, as a fraction of the value scale.
_CLOSE_REGRET, _WEAK_REGRET = 0.03, 0.1
_FARSIGHTED_GAMMA = 0.999
# The fraction of the best possible result that the reference policy must achieve.
_MIN_RESULT_FRACTION = 0.97
_ROUNDING_ERROR = 1e-12


class GradingReference(NamedTuple):
    """The value functions that grade moves and drive an expert opponent."""

    world: World
    gamma: float
    values: "ValueFunctions"
    scale: float
    uses_run_settings: bool  # Whether `values` is Q* for the run's own settings.


class Grade(NamedTuple):
    level: int
    best_action: int
    regret: float  # V*(state) - Q*(state, action).
    luck: float  # The outcome's value minus Q*(state, action).
    is_lucky: bool | None  # None if `luck` is negligible.


def select_grading_reference(world: World, settings: Settings) -> GradingReference:
    """Return Q* or, if its policy would lose rounds, the values of a policy that wins them.

    Rewards can make an early hole optimal, and a small γ can hide the goal. Rounds are still won by
    reaching the goal, so a move that gives up must not be graded best.
    """
    from agent.solver.errors import ValuesUnavailableError
    from agent.solver.ground_truth import GroundTruth

    def make_reference(truth: GroundTruth, uses_run_settings: bool) -> GradingReference:
        values = truth.optimal.v[world.reachable_mask]
        values = values[np.isfinite(values)]
        scale = max(np.ptp(values), abs(values).max()) if len(values) else 0.0
        return GradingReference(
            truth.world, truth.settings.gamma, truth.optimal, float(scale), uses_run_settings
        )

    def is_winning_policy(truth: GroundTruth) -> bool:
        try:
            success, expected = truth.optimal_metrics
        except ValuesUnavailableError:
            return False
        # With no goal or with near-certain success, the return decides a round.
        if success is None or (success > NEAR_CERTAIN_SUCCESS and world.rewards != (1, 0, 0)):
            slack = (1 - _MIN_RESULT_FRACTION) * abs(run_truth.max_return)
            return expected >= run_truth.max_return - slack - METRIC_TOLERANCE
        return success >= _MIN_RESULT_FRACTION * (run_truth.ceiling or 0)

    run_truth = GroundTruth(world, settings)
    farsighted_truth = run_truth.apply_changes(gamma=_FARSIGHTED_GAMMA)
    has_no_time_preference = (
        settings.gamma == 1 and world.rewards is not None and world.rewards[2] == 0
    )
    if is_winning_policy(run_truth) and not has_no_time_preference:
        return make_reference(run_truth, uses_run_settings=True)
    if not (world.has_goal and run_truth.ceiling) or is_winning_policy(farsighted_truth):
        return make_reference(farsighted_truth, uses_run_settings=False)
    model = world.require_model()
    goal_reward_world = replace(
        world, model=model._replace(reward=(model.event == GOAL).astype(float))
    )
    truths = [
        GroundTruth(goal_reward_world, settings.apply_changes(gamma=gamma))
        for gamma in (0.99, _FARSIGHTED_GAMMA)
    ]
    return make_reference(
        max(truths, key=lambda truth: truth.optimal_metrics.success_rate or 0),
        uses_run_settings=False,
    )


def grade_turn(reference: GradingReference, turn: Turn) -> Grade:
    values, model = reference.values, reference.world.require_model()
    state, action, player = turn.state, turn.action, turn.player
    action_value = values.q[state, action]
    regret = 0.0 if values.greedy_mask[state, action] else float(values.v[state] - action_value)
    outcomes = [
        index
        for index in model.get_outcome_indices(state, action)
        if model.next_state[index] == player.state
    ]
    reward = min(
        (model.reward[index] for index in outcomes),
        key=lambda candidate: abs(candidate - turn.reward),
        default=0,
    )
    reward = turn.reward if model.has_gaussian_rewards else reward
    is_over = player.has_ended and player.end_reason != TIMED_OUT
    with np.errstate(invalid="ignore"):
        outcome_value = reward + (0 if is_over else reference.gamma * values.v[player.state])
        luck = float(np.nan_to_num(outcome_value - action_value, posinf=0, neginf=0))
    level = BEST
    if not values.greedy_mask[state, action]:
        fraction = regret / reference.scale if reference.scale else 1.0
        if fraction < _CLOSE_REGRET:
            level = CLOSE
        elif fraction < _WEAK_REGRET:
            level = WEAK
        else:
            level = MISTAKE
        if level == CLOSE and not reference.world.slip and reference.world.has_goal:
            level = WEAK  # In a deterministic world, one extra step loses the round.
    is_lucky = luck > 0 if abs(luck) > _CLOSE_REGRET * reference.scale + _ROUNDING_ERROR else None
    return Grade(level, int(values.policy[state].argmax()), regret, luck, is_lucky)


def compute_hole_probabilities(world: World, state: int) -> FloatArray:
    """Return each action's probability of a HOLE event in one step from `state`."""
    model = world.require_model()
    return np.array(
        [
            sum(
                model.probability[index]
                for index in model.get_outcome_indices(state, action)
                if model.event[index] == HOLE
            )
            for action in range(len(world.actions))
        ]
    )


def get_next_state_probabilities(world: World, state: int, action: int) -> dict[int, float]:
    model, probabilities = world.require_model(), dict[int, float]()
    for index in model.get_outcome_indices(state, action):
        if model.probability[index] > 0:
            next_state = int(model.next_state[index])
            probabilities[next_state] = probabilities.get(next_state, 0.0) + float(
                model.probability[index]
            )
    return probabilities
