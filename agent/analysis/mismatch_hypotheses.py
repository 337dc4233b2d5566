"""Hypotheses for a table that does not match Q*: another γ, slip or column order.

An unconverged, optimistic or noisy table also differs from Q*. A hypothesis is therefore reported
only if the table has a small Bellman residual under it and is close to its exact values.
"""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from agent.analysis.findings import Finding
from agent.analysis.formatting import describe_metrics
from agent.analysis.grading import NEAR_CERTAIN_SUCCESS
from agent.analysis.policy_metrics import NEAR_OPTIMAL_SUCCESS_RATIO
from agent.learning.types import QTable
from agent.settings import format_flags
from agent.solver.dynamics import get_dynamics
from agent.solver.errors import ValuesUnavailableError
from agent.solver.ground_truth import GroundTruth
from agent.solver.policies import make_greedy_policy
from agent.solver.reachability import find_most_likely_path
from envs.model import BoolArray

_COMMON_GAMMAS = (0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.95, 0.98, 0.99, 0.999, 1.0)
_MAX_CELLS_FOR_FULL_SEARCH = 10_000
_MAX_ACTIONS_TO_PERMUTE = 6
_MAX_INITIAL_ROW_FRACTION = 0.1
_NEGLIGIBLE_SUCCESS = 0.001

# Errors for another γ or slip, relative to the mean magnitude of the table's values.
_MIN_CURRENT_ERROR = 0.02
_MAX_CANDIDATE_ERROR = 0.15
_MAX_ROW_ERROR = 0.17
_EXACT_MATCH_TOLERANCE = 1e-6

_MIN_PATH_LENGTH = 4
_PATH_TOLERANCE = 0.01

# Another column order must be right in this fraction of the learned states, gain this fraction
# over the current order, and reach this fraction of the optimal success rate.
_MIN_AGREEMENT = 0.7
_MIN_AGREEMENT_GAIN = 0.15
_MIN_REORDERED_SUCCESS = 0.8


def check_setting_mismatches(truth: GroundTruth, q: QTable) -> Iterator[Finding]:
    learned_mask = truth.world.reachable_mask & np.any(np.isfinite(q) & (q != 0), axis=1)
    if not learned_mask.any() or _is_unconverged_optimistic(truth, q, learned_mask):
        return
    if match := _find_matching_settings(truth, q, learned_mask):
        finding, truth = match
        yield finding
    elif deterministic := _check_deterministic_path(truth, q):
        yield deterministic
    yield from _check_column_order(truth, q, learned_mask)


def _is_unconverged_optimistic(truth: GroundTruth, q: QTable, learned_mask: BoolArray) -> bool:
    """Return whether `q` is still at an optimistic initial value, which resembles γ = 1."""
    is_initial = np.all(q[learned_mask] == q[learned_mask].max(), axis=1)
    success = (
        truth.evaluate_greedy_policy(q).success_rate
        if is_initial.mean() > _MAX_INITIAL_ROW_FRACTION
        else None
    )
    return success is not None and success < _NEGLIGIBLE_SUCCESS


def _find_matching_settings(
    truth: GroundTruth, q: QTable, learned_mask: BoolArray
) -> tuple[Finding, GroundTruth] | None:
    world, v = truth.world, q.max(axis=1)

    def compute_mean_error(candidate: GroundTruth) -> float:
        """Return the mean error of the row maxima, which converge first and ignore column order."""
        try:
            return float(abs(v - candidate.optimal.v)[learned_mask].mean())
        except ValuesUnavailableError:
            return np.inf

    options: list[dict[str, Any]] = [{"gamma": gamma} for gamma in _COMMON_GAMMAS]
    # Solve only for the γ with the smallest Bellman residual.
    if q.size > _MAX_CELLS_FOR_FULL_SEARCH:
        dynamics = get_dynamics(world).restrict_actions(world.action_mask.T)
        residuals = [
            abs(dynamics.compute_backup(v, gamma).max(axis=0) - v)[learned_mask].mean()
            for gamma in _COMMON_GAMMAS
        ]
        options = [options[int(np.argmin(residuals))]]
    elif world.slip is not None:
        options += [option | {"slip": 0.0 if world.slip else 2 / 3} for option in options]
    truths = [truth.apply_changes(**option) for option in options]
    errors, current = (
        [compute_mean_error(candidate) for candidate in truths],
        compute_mean_error(truth),
    )
    closest, scale = int(np.argmin(errors)), abs(v)[learned_mask].mean()
    option, candidate, error = options[closest], truths[closest], errors[closest]
    if truth.on_policy:  # An on-policy learner's values are expected to be below Q*.
        current = min(current, float(abs(v - truth.fixed_point.q.max(axis=1))[learned_mask].mean()))
    if not (
        current > _MIN_CURRENT_ERROR * scale
        and error < min(current / 3, _MAX_CANDIDATE_ERROR * scale)
    ):
        return None
    # The other values of each row must match too, in any column order.
    actual, expected = (np.sort(table[learned_mask], axis=1) for table in (q, candidate.optimal.q))
    is_finite = np.isfinite(actual) & np.isfinite(expected)
    if (
        "slip" not in option
        and abs(actual[is_finite] - expected[is_finite]).mean()
        > _MAX_ROW_ERROR * abs(actual[is_finite]).mean()
    ):
        return None
    if not _is_consistent_with_settings(
        candidate, truth, q, learned_mask, has_other_slip="slip" in option
    ):
        return None
    is_lower = "slip" not in option and option["gamma"] < truth.settings.gamma
    caveat = " A table from SARSA, or one that is unfinished, can look so too." if is_lower else ""
    finding = Finding(
        "other-slip" if "slip" in option else "other-gamma",
        f"It may have been trained {'on other ice' if 'slip' in option else 'with another γ'}",
        f"With {format_flags(option)} its best values are off by {round(error, 12):.2g} on "
        "average, "
        f"not {current:.2g}.{caveat}",
        option,
        certain=False,
        result=f"Checked with that, it {describe_metrics(*candidate.evaluate_greedy_policy(q))}.",
    )
    # An exact match is certain.
    if abs(v - candidate.optimal.v)[learned_mask].max() <= _EXACT_MATCH_TOLERANCE * scale:
        ice = ""
        if "slip" in option:
            ice = "for slippery ice " if option["slip"] else "for firm ice "
        title = f"It is exact {ice}at γ {option['gamma']:g}"
        evidence = f"With {format_flags(option)}, the best value of every state is the right one. "
        evidence += "The figures below are for the settings that it was checked with."
        finding = replace(finding, title=title, evidence=evidence, certain=True, fault=False)
    return finding, candidate


def _check_deterministic_path(truth: GroundTruth, q: QTable) -> Finding | None:
    """Detect a table trained without slip, whose values along its path decay by a factor γ."""
    if not truth.world.slip or truth.world.rewards != (1, 0, 0):
        return None
    deterministic = truth.apply_changes(slip=0.0)
    start, metrics = (
        int(deterministic.world.require_model().start_states[0]),
        deterministic.evaluate_greedy_policy(q),
    )
    values = q.max(axis=1)[
        find_most_likely_path(
            deterministic.world, make_greedy_policy(deterministic.world, q), start
        )[:-1]
    ]
    if (
        (metrics.success_rate or 0) < NEAR_CERTAIN_SUCCESS
        or len(values) < _MIN_PATH_LENGTH
        or values.min() <= 0
    ):
        return None
    ratios = values[:-1] / values[1:]
    if np.ptp(ratios) > _PATH_TOLERANCE or abs(values[-1] - 1) > _PATH_TOLERANCE:
        return None
    option = {"gamma": min(round(float(ratios.mean()), 2), 1.0), "slip": 0.0}
    evidence = f"On firm ice, each value along its route is {option['gamma']:g} times the next."
    result = f"Checked with that, it {describe_metrics(*metrics)}."
    title = "It may have been trained on other ice"
    return Finding("other-slip", title, evidence, option, certain=False, result=result)


def _is_consistent_with_settings(
    candidate: GroundTruth,
    truth: GroundTruth,
    q: QTable,
    learned_mask: BoolArray,
    has_other_slip: bool,
) -> bool:
    def get_relative_success(candidate: GroundTruth) -> float:
        return (candidate.evaluate_greedy_policy(q).success_rate or 0) / (
            candidate.optimal_metrics.success_rate or 1
        )

    def compute_residual(candidate: GroundTruth) -> float:
        """Return the median Bellman residual of the greedy actions under `candidate`."""
        greedy_actions = q.argmax(axis=1)
        targets = get_dynamics(candidate.world).compute_backup(
            q.max(axis=1), candidate.settings.gamma
        )
        states = np.flatnonzero(learned_mask)
        return float(
            np.median(
                abs(targets[greedy_actions[states], states] - q[states, greedy_actions[states]])
            )
        )

    if has_other_slip:
        candidate_success, current_success = (
            get_relative_success(candidate),
            get_relative_success(truth),
        )
        return (
            candidate_success >= NEAR_OPTIMAL_SUCCESS_RATIO
            and candidate_success >= current_success
            and compute_residual(candidate) < compute_residual(truth) / 3
        )
    return compute_residual(candidate) < compute_residual(truth) / 2


def _check_column_order(
    truth: GroundTruth, q: QTable, learned_mask: BoolArray
) -> Iterator[Finding]:
    world, n_actions = truth.world, q.shape[1]
    if n_actions > _MAX_ACTIONS_TO_PERMUTE or not np.isfinite(q[world.reachable_mask]).all():
        return
    # agreement[column, action] counts the states where `column` is greedy and `action` is optimal.
    greedy = np.eye(n_actions)[q[learned_mask].argmax(axis=1)]
    agreement = greedy.T @ truth.optimal.greedy_mask[learned_mask]
    orders = list(itertools.permutations(range(n_actions)))
    match_counts = [agreement[range(n_actions), order].sum() for order in orders]
    order, learned_count = orders[int(np.argmax(match_counts))], learned_mask.sum()
    if max(match_counts) < _MIN_AGREEMENT * learned_count:
        return
    if max(match_counts) - match_counts[0] < max(2, _MIN_AGREEMENT_GAIN * learned_count):
        return
    current, reordered = (
        truth.evaluate_greedy_policy(q),
        truth.evaluate_greedy_policy(q[:, np.argsort(order)]),
    )
    is_near_optimal = (reordered.success_rate or 0) >= _MIN_REORDERED_SUCCESS * (
        truth.optimal_metrics.success_rate or 0
    )
    is_better = (reordered.success_rate or 0, reordered.expected_return) > (
        current.success_rate or 0,
        current.expected_return,
    )
    if is_near_optimal and is_better:
        yield Finding(
            "other-order",
            "Its columns may be in another order",
            f"Read as {', '.join(world.actions[action] for action in order)}, it is right in "
            f"{max(match_counts):.0f} of {learned_count} states, not {match_counts[0]:.0f}, and "
            f"{describe_metrics(*reordered)}.",
            certain=False,
        )
