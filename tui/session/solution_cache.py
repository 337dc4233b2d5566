"""Solver results for the current run. Each is None until its worker has computed it."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Callable, Hashable
from functools import partial
from operator import attrgetter
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from agent import Run, Settings
from agent.analysis.grading import GradingReference, select_grading_reference
from agent.debugger.stepper import Checkpoint
from agent.debugger.time_slicing import TimeSlicer
from agent.learning.types import QTable
from agent.solver.policies import drop_full_ties, get_greedy_mask, normalize_rows
from envs import World
from tui.session.workers import WorkerPool

if TYPE_CHECKING:
    from agent.solver.ground_truth import GroundTruth
    from agent.solver.values import ValueFunctions

_CURVE_POINTS_PER_DOUBLING = 8
# The charts of a longer loaded run start at the step where it was loaded.
_MAX_REPLAY_STEPS = 10**9
_COOLDOWN_SECONDS = 0.3  # The minimum pause between two evaluations during training.


_SUCCESS_TOLERANCE = 0.02


class GreedyEvaluation(NamedTuple):
    success_rate: float | None
    expected_return: float
    max_error: float | None
    rms_error: float  # Only meaningful for a table of V.
    all_tied: bool  # The greedy policy is then the random policy.
    is_optimal: bool  # Whether every reachable greedy action is optimal.


class SolutionCache:
    """The `request_` methods start computations, and the `get_` methods only read their results."""

    def __init__(self, run: Run, workers: WorkerPool) -> None:
        self.run, self.workers = run, workers
        self._truths: dict[Hashable, GroundTruth] = {}
        self._curve_points: dict[Hashable, float] = {}

    def request_values(self, is_running: bool) -> None:
        self._request_result("optimal", self._solution_key, lambda: attrgetter("optimal"))
        if self.run.learner.on_policy:
            self._request_result(
                "fixed point", self._solution_key, lambda: attrgetter("fixed_point")
            )
        self._request_result(
            "evaluation",
            self._step_key,
            lambda: partial(_evaluate_greedy_policy, self.run.q.copy()),
            is_running,
        )

    def get_optimal_values(self) -> ValueFunctions | None:
        return self.workers.get_result("optimal", self._solution_key)

    def get_fixed_point(self) -> ValueFunctions | None:
        """Return the values that the current learner converges to."""
        return self.workers.get_result(
            "fixed point" if self.run.learner.on_policy else "optimal", self._solution_key
        )

    def get_exact_values(self) -> ValueFunctions | None:
        """Return the right answer to the learner's problem: Vπ for prediction, and else V*."""
        return self.get_fixed_point() if self.run.learner.predicts_v else self.get_optimal_values()

    def get_evaluation(self, is_running: bool) -> GreedyEvaluation | None:
        """Return the greedy policy's evaluation. While `is_running`, it may be slightly stale."""
        key, latest = self.workers.get_latest_result("evaluation")
        is_recent = is_running and key is not None and key[0] == self._solution_key
        return self.workers.get_result("evaluation", self._step_key) or (
            latest if is_recent else None
        )

    def explain_missing_solution(self) -> str:
        if not self.run.world.has_model:
            return f"no exact answer: {self.run.world.no_model_reason}"
        name = "fixed point" if self.run.learner.predicts_v else "optimal"
        return self.workers.get_error_message(name, self._solution_key) or "working it out…"

    def request_grading_references(self, first_step: int) -> None:
        """Request a reference for each of the settings that applied from `first_step` onward."""
        base_world = self.run.base_world
        steps = [
            first_step,
            *(step + 1 for step in self.run.get_change_steps() if step >= first_step),
        ]
        for settings in {self.run.settings, *map(self.run.get_step_settings, steps)}:
            if base_world.has_model:
                prepare = partial(partial, _compute_grading_reference, base_world, settings)
                self.workers.request_result(_get_reference_task_name(settings), base_world, prepare)

    def get_grading_reference(self, step: int | None = None) -> GradingReference | None:
        """Return the grading reference for the settings of `step`, by default the current ones."""
        settings = self.run.settings if step is None else self.run.get_step_settings(step)
        return self.workers.get_result(_get_reference_task_name(settings), self.run.base_world)

    def request_checkpoints(self) -> None:
        """Rebuild the checkpoints of a loaded run by replaying it."""
        run = self.run
        if (
            run.unreplayed_steps
            and run.unreplayed_steps.stop <= min(run.steps, _MAX_REPLAY_STEPS)
            and run.can_rewind
        ):
            key = run, run.unreplayed_steps.stop
            self.workers.request_result(
                "checkpoints", key, lambda: partial(_replay_checkpoints, run.fork())
            )

    def get_checkpoints(self) -> list[Checkpoint]:
        """Return the checkpoints before the current step."""
        run, replayed = self.run, None
        if run.unreplayed_steps and run.unreplayed_steps.stop <= run.steps:
            replayed = self.workers.get_result("checkpoints", (run, run.unreplayed_steps.stop))
        return (replayed or []) + run.get_earlier_checkpoints(run.steps)

    def request_score_curve(self, is_running: bool) -> None:
        self.request_checkpoints()
        run, checkpoints = self.run, self.get_checkpoints()

        def prepare_task() -> Callable[[GroundTruth], list[tuple[int, float]]]:
            steps = [checkpoint.counters.step for checkpoint in checkpoints]
            # Evenly spaced on a logarithmic axis, and stable as the run grows.
            per_doubling = _CURVE_POINTS_PER_DOUBLING if run.q.size < 1000 else 2
            target_steps = 2 ** np.arange(0, math.log2(run.steps + 1), 1 / per_doubling)
            indices = {0, *(bisect_left(steps, step) for step in target_steps)} - {len(checkpoints)}
            tables = [
                (
                    checkpoints[i].counters.step,
                    checkpoints[i].counters.episode,
                    checkpoints[i].arrays["q"],
                )
                for i in sorted(indices)
            ]
            tables.append((run.steps, run.episodes, run.q.copy()))
            return partial(self._compute_curve, (run.world, run.branch_count, run.settings), tables)

        self._request_result("curve", (*self._step_key, len(checkpoints)), prepare_task, is_running)

    def get_score_curve(self) -> list[tuple[int, float]]:
        """Return (episode, score) pairs up to the current step, as `_score_table` defines it."""
        key, latest = self.workers.get_latest_result("curve")
        is_current_branch = bool(latest) and key[:3] == self._step_key[:3]
        points = self.workers.get_result("curve", key) if is_current_branch else []
        return [point for point in points if point[0] <= self.run.episodes]

    def get_ceiling(self) -> float | None:
        """Return the maximum success rate or, if the world has no goal, the maximum return."""
        return self.workers.get_result("ceiling", self.run.world)

    def request_chart_optimum(self, chart: str) -> None:
        """Request the best possible value of the metric that `chart` shows."""
        if chart == "success":
            self._request_result("ceiling", self.run.world, lambda: _compute_ceiling)
        elif chart == "returns":
            self._request_result("best return", self.run.world, lambda: attrgetter("max_return"))
        elif chart == "steps":
            self._request_result("fewest steps", self.run.world, lambda: _compute_goal_distance)

    def get_max_return(self) -> float | None:
        return self.workers.get_result("best return", self.run.world)

    def get_goal_distance(self) -> int | None:
        return self.workers.get_result("fewest steps", self.run.world)

    def request_path(self, is_running: bool) -> None:
        run = self.run
        if run.world.model:
            starts = run.world.model.start_states
            start = int(starts[0]) if len(starts) == 1 else run.counters.state
            self._request_result(
                "path",
                self._step_key,
                lambda: partial(_compute_path, run.action_scores.copy(), start),
                is_running,
            )

    def get_path(self) -> list[int]:
        key, latest = self.workers.get_latest_result("path")
        return latest if latest and key[:2] == self._step_key[:2] else []

    @property
    def _solution_key(self) -> Hashable:
        """The inputs of the exact solution."""
        settings, on_policy = self.run.settings, self.run.learner.on_policy
        exploration = (settings.final_epsilon, settings.softmax_temperature) if on_policy else None
        policy = settings.evaluated_policy if settings.predicts_v else None
        return self.run.world, settings.gamma, exploration, policy

    @property
    def _step_key(self) -> tuple[Hashable, ...]:
        return (
            self._solution_key,
            self.run,
            self.run.branch_count,
            self.run.steps,
            self.run.settings,
        )

    def _request_result(
        self,
        name: str,
        key: Hashable,
        prepare: Callable[[], Callable[[GroundTruth], object]],
        is_running: bool = False,
    ) -> None:
        """Like `WorkerPool.request_result`, for a task that receives the `GroundTruth`."""
        world, settings, truth_key = self.run.world, self.run.settings, self._solution_key

        def prepare_with_truth() -> Callable[[], object]:
            task = prepare()
            return lambda: task(self._get_ground_truth(truth_key, world, settings))

        if world.has_model:
            self.workers.request_result(
                name, key, prepare_with_truth, _COOLDOWN_SECONDS if is_running else 0
            )

    def _get_ground_truth(self, key: Hashable, world: World, settings: Settings) -> GroundTruth:
        from agent.solver.ground_truth import GroundTruth

        truth = self._truths.get(key) or GroundTruth(world, settings)
        self._truths = {key: truth}
        return truth

    def _compute_curve(
        self, branch_key: Hashable, tables: list[tuple[int, int, QTable]], truth: GroundTruth
    ) -> list[tuple[int, float]]:
        cached, self._curve_points = self._curve_points, {}
        for step, _, q in tables:
            if (branch_key, step) not in cached:
                cached[branch_key, step] = _score_table(q, truth)
            self._curve_points[branch_key, step] = cached[branch_key, step]
        return [(episode, cached[branch_key, step]) for step, episode, _ in tables]


def _get_reference_task_name(settings: Settings) -> str:
    return f"standard {settings.gamma, settings.slip, settings.rewards, settings.limit}"


def _compute_grading_reference(base_world: World, settings: Settings) -> GradingReference:
    return select_grading_reference(settings.configure_world(base_world), settings)


def _replay_checkpoints(run: Run) -> list[Checkpoint]:
    end = run.unreplayed_steps.stop
    run.set_time_slicer(TimeSlicer())
    run.seek(0)
    run.train(steps=end)
    return run.get_earlier_checkpoints(end)


def _score_table(q: QTable, truth: GroundTruth) -> float:
    """Return the RMS error of V, or else the greedy policy's success rate or return."""
    from agent.solver.ground_truth import compute_rms_error

    if truth.settings.predicts_v:
        return compute_rms_error(truth.world, q, truth.fixed_point)
    success, expected = truth.evaluate_greedy_policy(q)
    return expected if success is None else success


def _compute_ceiling(truth: GroundTruth) -> float:
    return truth.max_return if truth.ceiling is None else truth.ceiling


def _compute_goal_distance(truth: GroundTruth) -> int | None:
    from agent.analysis.environment_checks import compute_goal_distance

    return compute_goal_distance(truth.world)


def _compute_path(q: QTable, start: int, truth: GroundTruth) -> list[int]:
    """Return the most likely greedy path from `start`, up to the first state with a full tie."""
    from agent.solver.reachability import find_most_likely_path

    mask = truth.world.action_mask
    chosen = drop_full_ties(get_greedy_mask(q, mask), mask) | (
        mask & (mask.sum(axis=1) == 1)[:, None]
    )
    return find_most_likely_path(truth.world, normalize_rows(chosen), start)


def _evaluate_greedy_policy(q: QTable, truth: GroundTruth) -> GreedyEvaluation:
    from agent.solver.errors import ValuesUnavailableError
    from agent.solver.ground_truth import (
        compute_max_error,
        compute_rms_error,
        find_suboptimal_states,
    )
    from agent.solver.reachability import find_reachable_states

    world = truth.world
    greedy_mask = get_greedy_mask(q, world.action_mask)
    try:
        error = compute_max_error(world, q, truth.fixed_point)
        if truth.settings.predicts_v:
            rms_error = compute_rms_error(world, q, truth.fixed_point)
            return GreedyEvaluation(*truth.fixed_point_metrics, error, rms_error, True, False)
        has_suboptimal_action = np.any(
            find_suboptimal_states(world, q, truth.optimal)
            & find_reachable_states(world, normalize_rows(greedy_mask))
        )
    except ValuesUnavailableError:
        error, has_suboptimal_action = None, np.True_
    metrics = truth.evaluate_greedy_policy(q)
    # At γ = 1, individually optimal actions can still form a cycle.
    is_optimal = (
        not has_suboptimal_action
        and (metrics[0] or 0) >= (truth.optimal_metrics[0] or 0) - _SUCCESS_TOLERANCE
    )
    return GreedyEvaluation(
        *metrics, error, math.nan, np.array_equal(greedy_mask, world.action_mask), is_optimal
    )
