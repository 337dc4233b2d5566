"""The exact solution for a world and its settings, and a Q-table's error against it."""

from functools import cached_property, partial
from typing import Any

import numpy as np

from agent.learning.types import QTable
from agent.settings import Settings
from agent.solver.concurrency import submit_task
from agent.solver.errors import UnboundedValuesError
from agent.solver.finite_horizon import (
    PolicyMetrics,
    compute_max_return,
    compute_max_success_rate,
    evaluate_policy,
)
from agent.solver.policies import (
    PolicyLike,
    get_greedy_mask,
    make_greedy_policy,
    make_q_table,
)
from agent.solver.policy_resolution import get_policy_name, resolve_policy
from agent.solver.values import (
    ValueFunctions,
    compute_on_policy_values,
    compute_optimal_values,
    compute_policy_values,
)
from envs.model import BoolArray, FloatArray
from envs.world import World


class GroundTruth:
    """Lazily computed exact results. `settings` must already be applied to `world`."""

    def __init__(
        self, world: World, settings: Settings, warm_start: ValueFunctions | None = None
    ) -> None:
        world.require_model()
        self.world, self.settings, self._warm_start = world, settings, warm_start
        self.on_policy = settings.learner.on_policy
        self._variants: dict[Settings, GroundTruth] = {}

    def prefetch_maxima(self) -> "GroundTruth":
        """Start computing the maximum success rate and return, which are the slowest results.

        They are cached per world, so a later request waits for the same computation.
        """
        submit_task(self.world, partial(compute_max_success_rate, self.world))
        if not self._return_is_success:
            submit_task(self.world, partial(compute_max_return, self.world))
        return self

    def apply_changes(self, **changes: Any) -> "GroundTruth":
        """Return the ground truth for these settings with `changes`."""
        settings = self.settings.apply_changes(**changes)
        if settings not in self._variants:
            warm_start = vars(self).get("optimal")  # Only if it is already computed.
            self._variants[settings] = GroundTruth(
                settings.configure_world(self.world), settings, warm_start
            )
        return self._variants[settings]

    @cached_property
    def optimal(self) -> ValueFunctions:
        return compute_optimal_values(self.world, self.settings.gamma, self._warm_start)

    @cached_property
    def fixed_point(self) -> ValueFunctions:
        """The values that the learner converges to: Q*, its own policy's Q, or a fixed one's V."""
        settings = self.settings
        if settings.predicts_v:
            return self.compute_v_table(settings.evaluated_policy)
        if not self.on_policy:
            return self.optimal
        exploration = settings.final_epsilon, settings.softmax_temperature
        return compute_on_policy_values(self.world, self.optimal, settings.gamma, *exploration)

    @cached_property
    def optimal_metrics(self) -> PolicyMetrics:
        return evaluate_policy(self.world, self.optimal.policy)

    @cached_property
    def attainable_metrics(self) -> PolicyMetrics:
        """The optimal policy's metrics, or the worst possible metrics if values are unbounded."""
        try:
            return self.optimal_metrics
        except UnboundedValuesError:
            return PolicyMetrics(0.0, -np.inf)

    @cached_property
    def fixed_point_metrics(self) -> PolicyMetrics:
        return evaluate_policy(self.world, self.fixed_point.policy)

    @cached_property
    def ceiling(self) -> float | None:
        """The maximum success rate over all policies."""
        return compute_max_success_rate(self.world)

    @cached_property
    def max_return(self) -> float:
        return (self.ceiling or 0.0) if self._return_is_success else compute_max_return(self.world)

    def compute_values(self, policy: PolicyLike) -> ValueFunctions:
        """Return the values of `policy`: "optimal", "random" or action probabilities."""
        if get_policy_name(policy) == "optimal":
            return self.optimal
        table = resolve_policy(self.world, policy, self.settings.gamma)
        return compute_policy_values(self.world, table, self.settings.gamma)

    def compute_v_table(self, policy: PolicyLike) -> ValueFunctions:
        """Return the values of `policy`, with Vπ for every action as in a prediction learner."""
        values = self.compute_values(policy)
        q = make_q_table(self.world, values.v[:, None])
        return values._replace(q=q, greedy_mask=self.world.action_mask)

    def evaluate_greedy_policy(self, q: QTable) -> PolicyMetrics:
        return evaluate_policy(self.world, make_greedy_policy(self.world, q))

    @property
    def _return_is_success(self) -> bool:
        return self.world.rewards == (1, 0, 0)


def compute_errors(world: World, q: QTable, reference: ValueFunctions) -> FloatArray:
    """Return `q - reference.q`, with 0 for unreachable states and unavailable actions."""
    is_measured = world.action_mask & world.reachable_mask[:, None]
    errors = np.subtract(q, reference.q, out=np.zeros_like(q), where=is_measured)
    for rows in map(list, world.hidden_states.items()):
        # States that share one value are correct anywhere between their exact values.
        shared, exact = q[..., rows, :], reference.q[rows]
        distance = shared - shared.clip(exact.min(axis=0), exact.max(axis=0))
        is_shared = np.ptp(shared, axis=-2, keepdims=True) == 0
        errors[..., rows, :] = np.where(is_shared, distance, errors[..., rows, :])
    return errors


def compute_max_error(world: World, q: QTable, reference: ValueFunctions) -> float:
    # NaN if a reference value is undefined.
    return float(abs(compute_errors(world, q, reference)).max())


def compute_rms_error(
    world: World, q: QTable, reference: ValueFunctions, states: Any = None
) -> float:
    """Return the RMS error of a prediction learner's V over `states`, by default all reachable."""
    errors = abs(compute_errors(world, q, reference)).max(axis=1)
    return float(np.sqrt(np.mean(errors[world.reachable_mask if states is None else states] ** 2)))


def find_suboptimal_states(world: World, q: QTable, reference: ValueFunctions) -> BoolArray:
    """Return a mask of the reachable states where a greedy action of `q` is suboptimal."""
    return world.reachable_mask & np.any(
        get_greedy_mask(q, world.action_mask) & ~reference.greedy_mask, axis=1
    )
