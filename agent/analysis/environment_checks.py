"""Checks for rewards, γ or step limits under which even the optimal policy is poor."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from agent.analysis.findings import Finding
from agent.analysis.formatting import describe_metrics, format_percent, format_state_names
from agent.solver.dynamics import get_dynamics
from agent.solver.errors import UnboundedValuesError
from agent.solver.finite_horizon import PolicyMetrics, find_nonterminating_states
from agent.solver.ground_truth import GroundTruth
from envs.model import GOAL
from envs.world import World

_POOR_SUCCESS_RATIO = 0.75  # Success rates, as fractions of the maximum over all policies.
_GOOD_SUCCESS_RATIO = 0.85
_CANDIDATE_GAMMAS = (0.9, 0.99, 0.999, 0.9999)
_MIN_RETURN_GAIN = 0.1  # Relative to the current optimal return.
_MAX_SUCCESS_LOSS = 0.01
_SUFFICIENT_GAIN_RATIO = 0.9  # Suggest the lowest γ that achieves this fraction of the best gain.
# A step limit is too short if a longer one raises the best success rate by this factor and margin.
_LIMIT_GAIN_FACTOR, _LIMIT_GAIN_MARGIN = 1.5, 0.1


def check_environment(truth: GroundTruth) -> Finding | None:
    """Return a finding about the world's settings, with advice verified by the solver, or None.

    A finding without effective advice is not marked as a fault.
    """
    try:
        success = truth.optimal_metrics.success_rate
    except UnboundedValuesError:
        evidence = "a reward can be collected for ever, so the table grows and never settles"
        return _make_undefined_values_finding(truth, "unbounded", evidence)
    if success == 0 and not truth.ceiling:
        return _make_unreachable_finding(truth)
    if not np.any(get_dynamics(truth.world).reward.T[truth.world.reachable_mask]):
        evidence = "Every step that the agent can take is worth 0, so there is nothing to learn."
        return Finding("unreachable", "No reward can be reached", evidence, fault=False)
    if np.isnan(truth.optimal.start_value):
        evidence = "the best plan is a loop whose rewards cancel, so their sum never settles"
        return _make_undefined_values_finding(truth, "unsettled", evidence)
    if np.isinf(truth.optimal.start_value):
        return _make_undefined_values_finding(
            truth, "unbounded", "the agent may be stuck losing reward for ever"
        )
    # The ceiling is slow to compute and at most 1, so a high success rate short-circuits it.
    if (
        success is not None
        and success < _POOR_SUCCESS_RATIO
        and success < _POOR_SUCCESS_RATIO * (truth.ceiling or 0)
    ):
        return _explain_poor_optimum(truth, success, truth.ceiling or 0)
    return _check_small_gamma(truth)


def compute_goal_distance(world: World) -> int | None:
    """Return the minimum step count from a start state to the goal, or None if unreachable."""
    model = world.require_model()
    reaches_goal = (model.event == GOAL) & (model.probability > 0)
    distances = world.start_distances[model.get_outcome_cells()[reaches_goal] // model.n_actions]
    return int(distances[distances >= 0].min()) + 1 if distances.max(initial=-1) >= 0 else None


def evaluate_changed_optimum(truth: GroundTruth, changes: dict[str, Any]) -> PolicyMetrics:
    """Return the optimal policy's metrics under the setting `changes`."""
    return truth.apply_changes(**changes).attainable_metrics


def suggest_longer_limit(world: World) -> dict[str, Any]:
    return {"limit": min(10 * world.limit, world.max_limit)}


def is_limit_too_short(truth: GroundTruth) -> bool:
    """Return whether a longer limit gives far more success than any policy has within this one."""
    extended_rate = evaluate_changed_optimum(truth, suggest_longer_limit(truth.world)).success_rate
    return (extended_rate or 0) >= _LIMIT_GAIN_FACTOR * (truth.ceiling or 0) + _LIMIT_GAIN_MARGIN


def _make_advised_finding(
    truth: GroundTruth, advice: dict[str, Any], code: str, title: str, evidence: str
) -> Finding:
    result = (
        f"With that, a perfect table {describe_metrics(*evaluate_changed_optimum(truth, advice))}."
    )
    return Finding(code, title, evidence, advice, result=result)


def _make_undefined_values_finding(truth: GroundTruth, code: str, evidence: str) -> Finding:
    evidence = f"At γ 1 {evidence}. Any γ below 1 gives every state a finite value."
    return _make_advised_finding(truth, {"gamma": 0.9}, code, f"The values are {code}", evidence)


def _check_small_gamma(truth: GroundTruth) -> Finding | None:
    """Return a finding if a higher γ increases the return without lowering the success rate."""
    gamma, current = truth.settings.gamma, truth.optimal_metrics
    min_return = current.expected_return + _MIN_RETURN_GAIN * abs(current.expected_return) + 1e-9
    if truth.world.rewards == (1, 0, 0) or truth.max_return <= min_return:
        return None
    metrics_by_gamma = {
        candidate: evaluate_changed_optimum(truth, {"gamma": candidate})
        for candidate in _CANDIDATE_GAMMAS
        if candidate > gamma
    }
    gains = {
        other_gamma: metrics.expected_return - current.expected_return
        for other_gamma, metrics in metrics_by_gamma.items()
        if metrics.expected_return > min_return
        and (metrics.success_rate or 0) >= (current.success_rate or 0) - _MAX_SUCCESS_LOSS
    }
    if not gains:
        return None
    suggested_gamma = next(
        candidate
        for candidate, gain in gains.items()
        if gain >= _SUFFICIENT_GAIN_RATIO * max(gains.values())
    )
    evidence = (
        f"At γ {gamma:g} even a perfect table earns {current.expected_return:.4g} an episode. "
    )
    evidence += (
        f"At γ {suggested_gamma:g} it earns "
        f"{metrics_by_gamma[suggested_gamma].expected_return:.4g}."
    )
    title = "γ is too small to see the rewards ahead"
    return _make_advised_finding(truth, {"gamma": suggested_gamma}, "gamma-small", title, evidence)


def _make_unreachable_finding(truth: GroundTruth) -> Finding:
    world, title = truth.world, "The goal cannot be reached"
    if (steps := compute_goal_distance(world)) is not None:
        evidence = (
            f"It is at least {steps} steps away, and an episode times out after {world.limit}."
        )
        advice: dict[str, Any] = {"limit": min(20 * steps, world.max_limit)}
    elif world.slip and compute_goal_distance(world.apply_overrides(slip=0.0)):
        evidence, advice = "Every move slips past it.", {"slip": 0.0}
    else:
        evidence, advice = (
            "No path leads from the start to a goal. The world needs a way through.",
            {},
        )
    if advice and evaluate_changed_optimum(truth, advice).success_rate:
        return _make_advised_finding(truth, advice, "unreachable", title, evidence)
    return Finding("unreachable", title, evidence)


def _explain_poor_optimum(truth: GroundTruth, success: float, ceiling: float) -> Finding | None:
    world, gamma = truth.world, truth.settings.gamma

    def find_first_advice(
        candidates: Iterable[dict[str, Any]], min_return: float
    ) -> dict[str, Any]:
        for advice in candidates:
            metrics = evaluate_changed_optimum(truth, advice)
            reaches_goal = (metrics.success_rate or 0) >= _GOOD_SUCCESS_RATIO * ceiling
            if reaches_goal and metrics.expected_return > min_return:
                return advice
        return {}

    gap = (
        f"succeeds {format_percent(success)} of the time, where {format_percent(ceiling)} is "
        "possible."
    )
    gammas = ({"gamma": candidate} for candidate in _CANDIDATE_GAMMAS if candidate > gamma)
    if advice := find_first_advice(gammas, truth.optimal_metrics.expected_return + 1e-9):
        steps = compute_goal_distance(world) or 1
        evidence = f"At γ {gamma:g} even a perfect table {gap}"
        if steps > 1:
            evidence += (
                f" The goal is {steps} or more steps away, so from the start that γ leaves at "
            )
            evidence += f"most {format_percent(gamma ** (steps - 1))} of its reward."
        return _make_advised_finding(
            truth, advice, "gamma-small", "γ is too small to see the goal", evidence
        )
    needs_longer_limit = bool(find_first_advice([suggest_longer_limit(world)], -np.inf))
    if needs_longer_limit and is_limit_too_short(truth):
        return None  # The diagnosis reports the step limit.

    title = "The rewards make failing optimal"
    evidence = (
        f"At γ {gamma:g}, the goal does not pay enough for the costs and risks of going there. "
    )
    if (cycle_mask := find_nonterminating_states(world, truth.optimal.policy)).any() and np.any(
        truth.optimal.v[cycle_mask]
    ):
        title = "Looping pays better than arriving"
        evidence = f"At γ {gamma:g} it pays best to keep the episode going, in state "
        evidence += f"{format_state_names(world, cycle_mask)}. "
    elif needs_longer_limit:  # The optimal policy does reach the goal, but often after the limit.
        step_reward = world.rewards[2] if world.rewards else 0
        title = "The rewards favour a slow route"
        evidence = f"At γ {gamma:g} the best-paid route often takes over {world.limit:,} steps. "
        if step_reward > 0:
            title = "The step reward pays for delay"
            evidence = f"Each step pays {step_reward:g}, so it pays to put off arriving. "
    evidence += f"The optimal policy {gap}"
    if world.rewards:
        goal, hole, _ = world.rewards
        # With a step reward of 0, only γ < 1 favours arriving sooner.
        discount = {"gamma": 0.99} if gamma == 1 else {}
        candidates: list[dict[str, Any]] = [{"rewards": (goal, hole, 0), **discount}]
        candidates.append({"rewards": (1, 0, 0), "gamma": 0.999})
        if advice := find_first_advice(candidates, -np.inf):
            return _make_advised_finding(truth, advice, "rewards-backfire", title, evidence)
    return _check_small_gamma(truth) or Finding("rewards-backfire", title, evidence, fault=False)
