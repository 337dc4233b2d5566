"""Exact scores of a policy, and the criteria for calling one near-optimal."""

from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from agent.solver.concurrency import submit_task
from agent.solver.finite_horizon import PolicyMetrics, evaluate_policy
from agent.solver.ground_truth import GroundTruth
from agent.solver.policies import Policy, make_random_policy
from agent.solver.tolerances import METRIC_TOLERANCE
from agent.solver.values import compute_policy_values

# The fraction of the best success rate that counts as near-optimal.
NEAR_OPTIMAL_SUCCESS_RATIO = 0.93
_RELATIVE_SLACK = 0.1  # The relative shortfall allowed in a return or a value.


class PolicyScore(NamedTuple):
    success_rate: float  # 0 if the world has no goal.
    expected_return: float
    value: float  # The discounted value of the start distribution.


def score_policy(truth: GroundTruth, policy: Policy) -> PolicyScore:
    get_metrics = submit_task(truth.world, partial(evaluate_policy, truth.world, policy))
    value = compute_policy_values(truth.world, policy, truth.settings.gamma).start_value
    success, expected = get_metrics()
    return PolicyScore(success or 0.0, expected, value)


class OptimalityCriteria:
    """Compares a score with the optimal policy's, and with the maximum over all policies.

    The maximum is slow to compute and never lower, so it is checked only if the first comparison
    passes.
    """

    def __init__(self, truth: GroundTruth) -> None:
        self.truth = truth

    @cached_property
    def optimal(self) -> PolicyScore:
        success, expected = self.truth.optimal_metrics
        return PolicyScore(success or 0.0, expected, self.truth.optimal.start_value)

    @cached_property
    def random(self) -> PolicyScore:
        return score_policy(self.truth, make_random_policy(self.truth.world))

    def find_shortfall(self, score: PolicyScore) -> str | None:
        """Return the name of the first field of `score` that is not near-optimal, or None."""
        optimal = self.optimal
        if (
            score.success_rate
            < NEAR_OPTIMAL_SUCCESS_RATIO * optimal.success_rate - METRIC_TOLERANCE
        ):
            return "success_rate"
        # The optimal discounted policy need not maximize the undiscounted return, so allow more
        # slack.
        gain_over_random = abs(optimal.expected_return - self.random.expected_return)
        slack = _RELATIVE_SLACK * max(gain_over_random, abs(optimal.expected_return))
        if score.expected_return < optimal.expected_return - slack - METRIC_TOLERANCE:
            return "expected_return"
        return None if self._is_near(score.value, optimal.value, "value") else "value"

    def has_small_value_loss(self, score: PolicyScore) -> bool:
        """Return whether `score` has near-optimal success and return, and 2/3 of the value."""
        best, random = self.optimal.value, self.random.value
        allowed_loss = min(_RELATIVE_SLACK * (best - random), abs(best) / 3)
        return self.find_shortfall(score) in (None, "value") and score.value >= best - allowed_loss

    def has_near_max_success(self, score: PolicyScore | PolicyMetrics) -> bool:
        """Return whether the success rate is near the maximum over all policies."""
        scaled_rate = ((score.success_rate or 0) + METRIC_TOLERANCE) / NEAR_OPTIMAL_SUCCESS_RATIO
        return scaled_rate >= (self.truth.attainable_metrics.success_rate or 0) and scaled_rate >= (
            self.truth.ceiling or 0
        )

    def has_near_max_return(self, score: PolicyScore | PolicyMetrics) -> bool:
        """Return whether the expected return is near the maximum over all policies."""
        if _is_far_below(score.expected_return, self.truth.attainable_metrics.expected_return):
            return False
        return self._is_near(score.expected_return, self.truth.max_return, "expected_return")

    def is_near_maximum(self, score: PolicyScore | PolicyMetrics) -> bool:
        return self.has_near_max_success(score) and self.has_near_max_return(score)

    def _is_near(self, value: float, best: float, metric: str) -> bool:
        """Return whether `value` is near `best`, relative to |best| or its gain over random.

        The smaller of those two scales applies.
        """
        if _is_far_below(value, best):
            return False
        return not _is_far_below(value, best, best - getattr(self.random, metric))


def _is_far_below(value: float, best: float, scale: float = np.inf) -> bool:
    """Return whether `best - value` exceeds `_RELATIVE_SLACK` times min(`scale`, |`best`|).

    A `scale` of NaN is ignored.
    """
    return not value >= best - _RELATIVE_SLACK * np.fmin(scale, abs(best)) - METRIC_TOLERANCE * max(
        1, abs(best)
    )
