"""`diagnose`: how close a run is to optimal, and the causes if it is not.

Positive verdicts rest on exact metrics. A cause is reported, with advice, only if retraining with
that advice improves the result. If retraining is not possible, the advice is marked untested.
"""

from dataclasses import replace

from agent.analysis import training_checks
from agent.analysis.advice_validation import (
    AdviceValidator,
    Objective,
    SettingChanges,
    TrialBudgetError,
)
from agent.analysis.environment_checks import (
    check_environment,
    evaluate_changed_optimum,
    is_limit_too_short,
    suggest_longer_limit,
)
from agent.analysis.findings import Finding, Findings
from agent.analysis.formatting import describe_metrics, format_count, format_percent
from agent.analysis.policy_metrics import (
    OptimalityCriteria,
    PolicyScore,
    score_policy,
)
from agent.analysis.prediction_diagnosis import diagnose_prediction
from agent.analysis.rule_file_diagnosis import diagnose_rule_file
from agent.analysis.training_checks import (
    DECAYING_ALPHA,
    DECAYING_EPSILON,
    RECENT_FRACTION,
    get_default_settings,
)
from agent.debugger.episode_statistics import compute_recent_mean
from agent.debugger.run import Run
from agent.debugger.snapshots import RunSnapshot
from agent.settings import MAX_EPISODES
from agent.solver.concurrency import submit_task
from agent.solver.errors import PrecisionError
from agent.solver.finite_horizon import evaluate_policy
from agent.solver.ground_truth import GroundTruth
from agent.solver.policies import make_behaviour_policy, make_greedy_policy
from agent.solver.tolerances import METRIC_TOLERANCE

_LEARNING_SETTINGS = (
    *("alpha", "alpha_end", "epsilon", "epsilon_end", "decay", "initial_q"),
    *("exploration", "temperature", "trace_decay", "planning"),
)


_ON_POLICY_TOLERANCE = 0.1  # The relative shortfall allowed against the on-policy fixed point.
_MIN_SUCCESS_GAIN = 0.01  # A smaller gain in success rate is judged by return instead.
_MIN_PROGRESS_GAIN = 0.1  # The progress that advice must add to that of more episodes alone.
# The step limit is reported if it holds the optimal success rate below this value, and
# `is_limit_too_short` is true.
_LOW_SUCCESS_RATE = 0.5
_CERTAIN_SUCCESS = 0.999  # From this success rate, the return is the informative metric.


def diagnose(run: Run) -> Findings:
    return Findings(diagnose_snapshot(run.take_snapshot()))


def diagnose_snapshot(snapshot: RunSnapshot) -> list[Finding]:
    if not snapshot.world.has_model:
        return _diagnose_without_solution(snapshot, snapshot.world.no_model_reason)
    try:
        if snapshot.settings.predicts_v:
            return diagnose_prediction(snapshot)
        diagnosis = _Diagnosis(snapshot)
        if snapshot.settings.learner.is_rule_file:
            return diagnose_rule_file(snapshot, diagnosis.truth, diagnosis.collect_findings)
        return diagnosis.collect_findings()
    except PrecisionError as error:
        return _diagnose_without_solution(snapshot, error.message.rstrip("."))


def _has_trained_enough(snapshot: RunSnapshot) -> bool:
    return snapshot.counters.episode >= min(
        snapshot.settings.episodes, get_default_settings(snapshot).episodes
    )


def _make_insufficient_training_finding(snapshot: RunSnapshot, performance: str) -> Finding:
    progress = (
        f"It has had {snapshot.counters.episode:,} of "
        f"{format_count(snapshot.settings.episodes, 'episode')}."
    )
    return Finding("early", "It is too early to judge", f"{progress} {performance}", fault=False)


def _diagnose_without_solution(snapshot: RunSnapshot, reason: str) -> list[Finding]:
    performance = f"There is no exact answer to compare it with: {reason}."
    if snapshot.counters.episode:
        recent_return = compute_recent_mean(snapshot.curve, snapshot.curve.returns, RECENT_FRACTION)
        performance = f"Its recent episodes earned {recent_return:.4g} on average. {performance}"
    if not _has_trained_enough(snapshot):
        return [_make_insufficient_training_finding(snapshot, performance)]
    if unrewarded := training_checks.check_no_reward(snapshot, None):
        return [unrewarded]
    if timeouts := training_checks.check_timeouts(snapshot):
        performance = (
            f"{timeouts.evidence} That may be good or bad in this environment. {performance}"
        )
    return [Finding("unknown", "How good this is cannot be told", performance, fault=False)]


class _Diagnosis:
    def __init__(self, snapshot: RunSnapshot) -> None:
        self.snapshot, self.world = snapshot, snapshot.world
        self.truth = GroundTruth(snapshot.world, snapshot.settings).prefetch_maxima()
        self.criteria, self.validator = OptimalityCriteria(self.truth), AdviceValidator(snapshot)
        self.greedy_policy = make_greedy_policy(snapshot.world, snapshot.q)
        self._get_score = submit_task(
            snapshot.world, lambda: score_policy(self.truth, self.greedy_policy)
        )
        episodes = max(get_default_settings(snapshot).episodes, 3 * snapshot.settings.episodes)
        self.more_episodes = {"episodes": min(episodes, MAX_EPISODES)}

    @property
    def score(self) -> PolicyScore:
        return self._get_score()

    def collect_findings(self) -> list[Finding]:
        fault = check_environment(self.truth)
        if fault and fault.code in ("unbounded", "unsettled"):
            is_harmless = self.criteria.is_near_maximum(self.score)
            return [replace(self._validate_advice(fault), fault=not is_harmless)]
        if fault and fault.code == "unreachable":
            return [self._validate_advice(fault)]
        is_near_maximum = self.criteria.is_near_maximum
        if is_near_maximum(self.score) and not is_near_maximum(self.criteria.optimal):
            # The optimal policy for these settings is poor, but the learned policy is near the best
            # possible.
            return [self._make_healthy_finding("This is about as good as this world allows")]
        if fault and fault.fault:
            return [self._validate_advice(fault)]
        short_limit = self._check_step_limit()
        notes = [fault, *short_limit] if fault else short_limit
        shortfall = self.criteria.find_shortfall(self.score)
        if not shortfall:
            return [self._make_healthy_finding(self._get_healthy_title()), *notes]
        if self._is_near_on_policy_optimum():
            return [
                self._make_healthy_finding(
                    "This is about as good as an agent that explores can do here"
                )
            ]
        score_if_successful = self.score._replace(success_rate=1)
        if self.criteria.has_near_max_return(self.score) and not self.criteria.find_shortfall(
            score_if_successful
        ):
            title = "These rewards pay about as well for missing the goal as for reaching it"
            return [
                Finding("rewards-indifferent", title, self._describe_performance(), fault=False)
            ]
        if not _has_trained_enough(self.snapshot):
            return [
                _make_insufficient_training_finding(self.snapshot, self._describe_performance()),
                *notes,
            ]
        if short_limit and shortfall == "value":  # The missing value lies beyond the step limit.
            return notes
        findings = self._explain_shortfall(
            Objective(shortfall, getattr(self.criteria.optimal, shortfall))
        )
        if self.criteria.is_near_maximum(self.score):  # The policy's only defect is a longer path.
            findings = [replace(finding, fault=False) for finding in findings]
        return [*findings, *notes]

    def _make_healthy_finding(self, title: str) -> Finding:
        return Finding("healthy", title, self._describe_performance(), fault=False)

    def _get_healthy_title(self) -> str:
        if self.criteria.is_near_maximum(self.score):
            return "This is about as good as this world allows"
        if self.world.has_goal and self.criteria.has_near_max_success(self.score):
            return "At reaching the goal, this is about as good as this world allows"
        optimal_value = self.criteria.optimal.value
        qualifier = (
            "optimal"
            if self.score.value >= optimal_value - METRIC_TOLERANCE * abs(optimal_value)
            else "nearly optimal"
        )
        return f"Its greedy policy is {qualifier} for these rewards and this γ"

    def _is_near_on_policy_optimum(self) -> bool:
        """Return whether an on-policy learner's detour is justified by its own exploration."""
        snapshot, truth = self.snapshot, self.truth
        if not (truth.on_policy and self.criteria.has_small_value_loss(self.score)):
            return False
        exploration = snapshot.settings.final_epsilon, snapshot.settings.softmax_temperature
        behaviour_metrics = evaluate_policy(
            self.world, make_behaviour_policy(self.world, snapshot.q, *exploration)
        )
        fixed_point_return = truth.fixed_point_metrics.expected_return
        optimal_behaviour = evaluate_policy(
            self.world, make_behaviour_policy(self.world, truth.optimal.q, *exploration)
        )
        # Otherwise exploration justifies no detour.
        is_detour_beneficial = (
            fixed_point_return > optimal_behaviour.expected_return + METRIC_TOLERANCE
        )
        scale = min(
            abs(fixed_point_return - self.criteria.random.expected_return),
            2 * abs(fixed_point_return),
        )
        return (
            is_detour_beneficial
            and behaviour_metrics.expected_return
            >= fixed_point_return - _ON_POLICY_TOLERANCE * scale
        )

    def _describe_performance(self) -> str:
        truth, (success, expected, value) = self.truth, self.score
        description = describe_metrics(success if self.world.has_goal else None, expected)
        text = f"The greedy policy {description}. The best possible play "
        if truth.ceiling is not None and success < _CERTAIN_SUCCESS:
            text += f"succeeds {format_percent(truth.ceiling)}."
        else:
            text += f"earns {truth.max_return:.6g}."
        if self.criteria.find_shortfall(self.score) == "value" and self.snapshot.settings.gamma < 1:
            optimal_value = self.criteria.optimal.value
            text += (
                f" With the discount, the start is worth {value:.4g} to it, not "
                f"{optimal_value:.4g}."
            )
        if truth.on_policy and self.snapshot.counters.episode:
            recent_return = compute_recent_mean(
                self.snapshot.curve, self.snapshot.curve.returns, RECENT_FRACTION
            )
            fixed_point_return = truth.fixed_point_metrics.expected_return
            text += (
                f" With its random moves it has lately earned {recent_return:.3g}, where a fully "
            )
            text += f"trained learner of its kind earns {fixed_point_return:.3g}."
        return text

    def _validate_advice(self, fault: Finding) -> Finding:
        """Return `fault` with its advice validated by retraining, not only by the solver."""
        if not fault.advice:
            return fault
        advice = dict(fault.advice)
        corrected_metrics = evaluate_changed_optimum(self.truth, advice)
        try:
            baseline = (
                self.score
                if _has_trained_enough(self.snapshot)
                else self.validator.score_changes({})
            )
            objective = Objective("expected_return", corrected_metrics.expected_return)
            if (corrected_metrics.success_rate or 0) > baseline.success_rate + _MIN_SUCCESS_GAIN:
                objective = Objective("success_rate", corrected_metrics.success_rate or 0)
            elif "rewards" in advice:  # Returns under different rewards are not comparable.
                return self.validator.attach_advice(fault, None)
            candidates = [
                advice,
                *({**changes, **advice} for changes in self._list_generic_changes()),
            ]
            return self.validator.attach_advice(
                fault, self.validator.find_best_trial(candidates, baseline, objective)
            )
        except TrialBudgetError:
            return fault

    def _check_step_limit(self) -> list[Finding]:
        """Return a note if the step limit is what keeps the optimal success rate low."""
        baseline, advice = self.criteria.optimal.success_rate, suggest_longer_limit(self.world)
        if not self.world.has_goal or baseline > _LOW_SUCCESS_RATE:
            return []
        if not is_limit_too_short(self.truth):
            return []
        extended_rate = evaluate_changed_optimum(self.truth, advice).success_rate or 0
        evidence = (
            f"Within {self.world.limit:,} steps even the optimal policy succeeds only "
            f"{format_percent(baseline)} of the time. Within {advice['limit']:,} it succeeds "
            f"{format_percent(extended_rate)}."
        )
        finding = Finding("timeouts", "The step limit is too short", evidence, advice, fault=False)
        return [self._validate_advice(finding)]

    def _list_generic_changes(self) -> list[SettingChanges]:
        defaults = {
            name: getattr(get_default_settings(self.snapshot), name) for name in _LEARNING_SETTINGS
        }
        defaults = {
            name: value
            for name, value in defaults.items()
            if not self.snapshot.settings.is_ignored(name)
        }
        many_more_episodes = {"episodes": min(5 * self.more_episodes["episodes"], MAX_EPISODES)}
        decaying_schedules = DECAYING_EPSILON | DECAYING_ALPHA | {"epsilon_end": 0.02}
        long_slow_decay = {
            "alpha_end": 0.001,
            "episodes": min(30 * self.more_episodes["episodes"], MAX_EPISODES),
        }
        longer_runs = [
            self.more_episodes,
            defaults | self.more_episodes,
            decaying_schedules | self.more_episodes,
        ]
        return [*longer_runs, decaying_schedules | many_more_episodes, long_slow_decay]

    def _explain_shortfall(self, objective: Objective) -> list[Finding]:
        """Return the observed symptoms, the causes confirmed by retraining, and a summary."""
        symptoms = self._collect_symptoms(objective)
        causes = [
            finding
            for hypothesis in training_checks.iter_hypotheses(self.snapshot, self.truth)
            if (finding := self._confirm_hypothesis(hypothesis, objective))
        ]
        candidates = self._list_generic_changes()
        summary = Finding(
            "unfinished", "It falls short of the best", self._describe_performance(), fault=False
        )
        if causes or any(finding.advice for finding in symptoms):
            return [*symptoms, *causes, summary]
        try:
            trial = self.validator.find_best_trial(candidates, self.score, objective)
        except TrialBudgetError:
            return [*symptoms, replace(summary, advice=self.more_episodes)]
        if trial is None:
            summary = replace(summary, title=f"{summary.title}, and no change that was tried helps")
        elif trial.changes is self.more_episodes:
            summary = replace(summary, title="It is still learning")
        return [*symptoms, self.validator.attach_advice(summary, trial)]

    def _collect_symptoms(self, objective: Objective) -> list[Finding]:
        """Return findings that are observed directly, and hold whether or not a change helps."""
        findings = []
        if objective.metric == "success_rate" and (
            loop := training_checks.check_policy_cycles(self.world, self.greedy_policy)
        ):
            findings.append(loop)
        symptom, specific_changes = training_checks.check_no_reward(self.snapshot, self.truth), {}
        if symptom and (objective.metric == "success_rate" or not self.world.has_goal):
            specific_changes = dict(symptom.advice)
        elif objective.metric == "success_rate" and (
            symptom := training_checks.check_timeouts(self.snapshot)
        ):
            specific_changes = suggest_longer_limit(self.world)
        else:
            return findings
        candidates = [
            *(
                [specific_changes, specific_changes | self.more_episodes]
                if specific_changes
                else []
            ),
            *self._list_generic_changes(),
        ]
        try:
            trial = self.validator.find_best_trial(candidates, self.score, objective)
        except TrialBudgetError:
            return [
                *findings,
                replace(
                    symptom,
                    advice=self.validator.normalize_changes(specific_changes | self.more_episodes),
                ),
            ]
        return [*findings, self.validator.attach_advice(symptom, trial)]

    def _confirm_hypothesis(self, hypothesis: Finding, objective: Objective) -> Finding | None:
        """Return `hypothesis` if retraining confirms its advice, else None.

        The advice includes more episodes only if more episodes alone do not help as much.
        """
        advice = dict(hypothesis.advice)
        try:
            trial = self.validator.find_best_trial(
                [advice, advice | self.more_episodes], self.score, objective
            )
            if trial and trial.changes is not advice:
                episodes_only_trial = self.validator.find_best_trial(
                    [self.more_episodes], self.score, objective
                )
                if (
                    episodes_only_trial
                    and episodes_only_trial.progress > trial.progress - _MIN_PROGRESS_GAIN
                ):
                    trial = self.validator.find_best_trial([advice], self.score, objective)
        except TrialBudgetError:
            return replace(
                hypothesis, advice=self.validator.normalize_changes(advice), certain=False
            )
        return self.validator.attach_advice(hypothesis, trial) if trial else None
