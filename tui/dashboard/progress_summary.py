"""A one-sentence summary of learning progress, derived from the run's current state."""

import numpy as np

from agent import Run
from agent.analysis.formatting import format_number, format_percent
from agent.analysis.grading import NEAR_CERTAIN_SUCCESS
from agent.solver.policy_resolution import get_policy_name
from tui.session.session import Session
from tui.session.solution_cache import GreedyEvaluation

_NEAR_CEILING_RATIO = 0.97


def summarize_progress(session: Session) -> str:
    run, world = session.run, session.run.world
    evaluation = session.solutions.get_evaluation(session.scheduler.is_active)
    goal = world.get_event_name("goal")
    if run.learner.predicts_v:
        return _summarize_prediction(run, evaluation)
    if evaluation and evaluation.is_optimal and not evaluation.all_tied:
        if _has_only_goal_reward(run) and not world.slip:
            return "Reward has come back to the start, and its route is optimal."
        return f"Its best moves are optimal, and {_describe_evaluation(evaluation, goal)}."
    # In a game, wins are common and have no location to find.
    tracks_goal = world.has_goal and run.initial_table is None and goal != "win"
    if tracks_goal and run.statistics.goal_count == 0:
        if _has_only_goal_reward(run):
            return f"It has no preference yet, and wanders until it finds the {goal}."
        return f"It has not reached the {goal} yet, so it knows nothing of what that pays."
    if _has_only_goal_reward(run):
        if not _has_positive_start_value(run):
            return f"{_describe_first_success(run)} Its reward is spreading back."
        if not world.slip:
            return f"The {goal}'s reward has come all the way back to the start."
    if tracks_goal and run.statistics.goal_count == 1:
        return _describe_first_success(run)
    if not evaluation or evaluation.all_tied:
        return ""
    sentence, ceiling = (
        f"Its best moves {_describe_evaluation(evaluation, goal)}",
        session.solutions.get_ceiling(),
    )
    if world.has_goal and ceiling and ceiling < NEAR_CERTAIN_SUCCESS:
        if (evaluation.success_rate or 0) >= _NEAR_CEILING_RATIO * ceiling:
            return f"{sentence}, about as often as any can."
        return f"{sentence}, where {ceiling:.0%} is possible."
    return f"{sentence}."


def _summarize_prediction(run: Run, evaluation: GreedyEvaluation | None) -> str:
    sentence = f"It learns V for the {get_policy_name(run.settings.evaluated_policy)} policy"
    if evaluation and np.isfinite(evaluation.rms_error):
        return f"{sentence}, and is off by about {format_number(evaluation.rms_error, 2)}."
    return f"{sentence}."


def _describe_evaluation(evaluation: GreedyEvaluation, goal: str) -> str:
    if evaluation.success_rate is None or evaluation.success_rate > NEAR_CERTAIN_SUCCESS:
        return f"earn {format_number(evaluation.expected_return, 3)} an episode"
    rate = evaluation.success_rate
    # Whole percentages, except where they would round to 0% or 100%.
    percentage = f"{rate:.0%}" if 0.01 < rate < 0.99 else format_percent(rate)
    return f"{'win' if goal == 'win' else f'reach the {goal}'} {percentage} of the time"


def _has_only_goal_reward(run: Run) -> bool:
    """Return whether any positive Q-value must have propagated from the goal's reward."""
    rewards, is_unchanged = run.world.rewards, not run.get_change_steps()
    is_goal_only = bool(rewards and rewards[0] > 0 and rewards[1:] == (0, 0))
    return (
        is_goal_only and is_unchanged and run.settings.initial_q == 0 and run.initial_table is None
    )


def _has_positive_start_value(run: Run) -> bool:
    return bool(np.any(run.q[run.world.require_model().start_states] > 0))


def _describe_first_success(run: Run) -> str:
    curve, goal = run.curve(uniform_bins=False), run.world.get_event_name("goal")
    index = int(np.argmax(curve.goals > 0))
    episode = curve.episodes[index]
    preposition = "in" if episode == index + 1 else "by"  # Later bins contain several episodes.
    return f"It first reached the {goal} {preposition} episode {episode:,}."
