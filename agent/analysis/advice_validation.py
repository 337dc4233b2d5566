"""Validation of advice by retraining the run with the suggested settings on several seeds."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from agent.analysis.findings import Finding
from agent.analysis.formatting import describe_metrics
from agent.analysis.policy_metrics import PolicyScore, score_policy
from agent.debugger.run import Run
from agent.debugger.snapshots import RunSnapshot
from agent.debugger.time_slicing import TimeSlicer
from agent.settings import SAMPLE_AVERAGE, Settings
from agent.solver.ground_truth import GroundTruth
from agent.solver.policies import make_greedy_policy
from agent.solver.tolerances import METRIC_TOLERANCE
from envs.errors import InputError

SettingChanges = Mapping[str, Any]

TRIAL_SEED_COUNT = 3  # The run's seed and its successors.
_UPDATE_BUDGET = 150_000_000  # For all trials of one diagnosis: a few seconds.
_MAX_UPDATES_PER_TRIAL = _UPDATE_BUDGET // 10
_SCORING_COST_PER_CELL = 300  # The cost of exact scoring per table cell, in updates.
_MAX_INTERPRETED_STEPS = 500_000  # For a rule that cannot be compiled.
_MAX_SHORTENING_FACTOR = 100  # No change is expected to shorten episodes by a larger factor.
# Progress, as a fraction of the gap between the run's score and the objective.
_MIN_PROGRESS, _SUFFICIENT_PROGRESS = 0.2, 0.7


_REGRESSION_TOLERANCE = 0.01


class Objective(NamedTuple):
    """The metric that a change should increase, and its best attainable value."""

    metric: str  # A field name of `PolicyScore`.
    best_value: float


class Trial(NamedTuple):
    changes: SettingChanges
    score: PolicyScore  # The score on the run's own seed.
    metric: str
    progress: float  # The fraction of the gap to the objective that was closed, on the worst seed.


class TrialBudgetError(Exception):
    """A trial would exceed the update budget."""


class AdviceValidator:
    def __init__(self, snapshot: RunSnapshot) -> None:
        self._snapshot = snapshot
        self._scores: dict[Settings, PolicyScore] = {}
        self._budget, self._slicer = _UPDATE_BUDGET, TimeSlicer()

    def find_best_trial(
        self, candidates: Sequence[SettingChanges], baseline: PolicyScore, objective: Objective
    ) -> Trial | None:
        """Return the first trial whose progress is at least `_SUFFICIENT_PROGRESS`.

        Otherwise return the best one, or None if its progress is below `_MIN_PROGRESS`. Raise
        `TrialBudgetError` if no candidate fits the budget.
        """
        trials = []
        for changes in candidates:
            try:
                trial = self._run_trial(changes, baseline, objective)
            except TrialBudgetError:
                continue
            if trial.progress >= _SUFFICIENT_PROGRESS:
                return trial
            trials.append(trial)
        if not trials:
            raise TrialBudgetError
        best = max(trials, key=lambda trial: trial.progress)
        return best if best.progress >= _MIN_PROGRESS else None

    def attach_advice(self, finding: Finding, trial: Trial | None) -> Finding:
        """Return `finding` with the changes of `trial`, if there is one, as its advice."""
        if trial is None:
            return replace(finding, advice={}, result="")
        success, expected, value = trial.score
        description = describe_metrics(success if self._snapshot.world.has_goal else None, expected)
        if trial.metric == "value":
            description += f", and the start is worth {value:.4g} to it"
        condition = "Trained again with that, on the same seed"
        if self._snapshot.is_recorded:
            condition = "When qscope's learner trains so"
        result = f"{condition}, its greedy policy {description}."
        return replace(finding, advice=self.normalize_changes(trial.changes), result=result)

    def normalize_changes(self, changes: SettingChanges) -> SettingChanges:
        """Return the effective `changes` as flags that can follow the run's own flags.

        The `_end` values are made explicit.
        """
        old = self._snapshot.settings
        new = old.apply_changes(**changes)
        advice = {name: value for name, value in changes.items() if value != getattr(old, name)}
        for name in ("alpha", "epsilon"):
            end = f"{name}_end"
            ends = getattr(old, end), getattr(new, end)
            has_end = getattr(new, name) != SAMPLE_AVERAGE
            if has_end and (ends[0] != ends[1] or (name in advice and ends[0] is not None)):
                advice[end] = getattr(new, f"final_{name}")
        return {name: advice[name] for name in new.to_dict() if name in advice}

    def score_changes(self, changes: SettingChanges, seed_offset: int = 0) -> PolicyScore:
        """Retrain with `changes`, and return the score of the final greedy policy."""
        settings = self.make_trial_settings(changes, seed_offset)
        if settings not in self._scores:
            run = self.train_trial(settings)
            policy = make_greedy_policy(run.world, run.q)
            self._scores[settings] = score_policy(GroundTruth(run.world, settings), policy)
        return self._scores[settings]

    def make_trial_settings(self, changes: SettingChanges, seed_offset: int) -> Settings:
        settings = self._snapshot.settings
        seed = ((settings.seed or 0) + seed_offset) % 2**64
        return settings.apply_changes(**self.normalize_changes(changes), seed=seed)

    def _run_trial(
        self, changes: SettingChanges, baseline: PolicyScore, objective: Objective
    ) -> Trial:
        start, progress = getattr(baseline, objective.metric), 1.0
        for seed in range(TRIAL_SEED_COUNT):
            score = self.score_changes(changes, seed)
            gain = getattr(score, objective.metric) - start
            progress = min(
                progress,
                gain / (objective.best_value - start) if objective.best_value > start else 0.0,
            )
            if not progress >= _MIN_PROGRESS or _has_regression(score, baseline, objective):
                return Trial(changes, score, objective.metric, 0.0)
        return Trial(changes, self.score_changes(changes), objective.metric, progress)

    def train_trial(self, settings: Settings) -> Run:
        """Return a finished run with `settings`, or raise `TrialBudgetError`."""
        cost = settings.updates_per_step
        self._budget -= _SCORING_COST_PER_CELL * self._snapshot.q.size
        max_steps = min(self._budget, _MAX_UPDATES_PER_TRIAL) // cost
        counters = self._snapshot.counters
        min_episode_length = max(
            1, min(counters.step / max(counters.episode, 1), 1000) / _MAX_SHORTENING_FACTOR
        )
        if max_steps < settings.episodes * min_episode_length or self._snapshot.base_world.open_env:
            raise TrialBudgetError
        run = Run(self._snapshot.base_world, settings, self._snapshot.initial_table, rewind=False)
        run.set_time_slicer(self._slicer)
        with suppress(InputError):  # A rule file can fail with the new settings.
            for _ in run.iter_advance(max_steps, settings.episodes):
                is_uncompilable = not (run.is_compiling or run.is_compiled)
                if self._slicer.interpreted_step_count > _MAX_INTERPRETED_STEPS and is_uncompilable:
                    break
        self._budget -= cost * run.steps
        if run.episodes < settings.episodes:
            raise TrialBudgetError
        return run


def _has_regression(score: PolicyScore, baseline: PolicyScore, objective: Objective) -> bool:
    """Return whether `score` is worse than `baseline` on a higher-priority metric.

    The priority is success rate, then expected return, then value.
    """
    priority = PolicyScore._fields.index(objective.metric)
    pairs = zip(score[:priority], baseline[:priority], strict=True)
    return any(
        new < old - _REGRESSION_TOLERANCE * abs(old) - METRIC_TOLERANCE for new, old in pairs
    )
