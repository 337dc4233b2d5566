"""Assembly of the debug report, and of its verdict, from a recording."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from agent.analysis.findings import Finding
from agent.analysis.table_report import make_argmax_policy
from agent.serialization.recordings import Recording
from agent.solver.finite_horizon import PolicyMetrics, evaluate_policy
from agent.tracing.analysis import TrainingAnalysis
from agent.tracing.checks import run_checks
from agent.tracing.checks.backups import check_planner
from agent.tracing.checks.support import find_unsupported_reason, find_unverified_reason
from agent.tracing.graph import Graph
from agent.tracing.planner import PlannerAnalysis
from agent.tracing.planner_detection import find_stalled_planner, is_planner
from agent.tracing.planner_sweeps import PlannerSweeps
from agent.tracing.training_runs import extract_training_runs
from agent.tracing.transitions import TransitionLog, extract_transitions
from agent.tracing.verdicts import RULE_TITLES, Verdict
from agent.tracing.write_groups import find_value_tables
from envs.errors import InputError
from envs.model import FloatArray
from envs.world import World

_MIN_VERIFIED_FRACTION = 0.9


@dataclass(frozen=True, eq=False)
class TableResult:
    """The analysis and findings of one learner or planner."""

    analysis: TrainingAnalysis | PlannerAnalysis
    findings: list[Finding]
    unchecked_reason: str = ""  # A clause, if its updates were not verified.

    @property
    def faults(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.fault]

    @property
    def rule_name(self) -> str | None:
        return None if self.unchecked_reason else self.analysis.rule_name

    @cached_property
    def sweeps(self) -> PlannerSweeps | None:
        analysis = self.analysis
        has_sweeps = isinstance(analysis, PlannerAnalysis) and analysis.backups
        return (
            PlannerSweeps(analysis)
            if isinstance(analysis, PlannerAnalysis) and has_sweeps
            else None
        )

    @cached_property
    def episode_returns(self) -> FloatArray:
        """The return of each episode, or an empty array if the episodes are not known."""
        training = self.analysis.training if isinstance(self.analysis, TrainingAnalysis) else None
        if training is None or training.reward is None or not training.known_episode_count:
            return np.zeros(0)
        return np.nan_to_num(np.bincount(training.episode, training.reward)).astype(float)

    @cached_property
    def metrics(self) -> tuple[PolicyMetrics, PolicyMetrics] | None:
        """The final Q-table's metrics, with ties broken at random and by `np.argmax`."""
        analysis = self.analysis
        if not isinstance(analysis, TrainingAnalysis) or not (truth := analysis.truth):
            return None
        argmax_policy = make_argmax_policy(truth.world, analysis.effective_q)
        return truth.evaluate_greedy_policy(analysis.effective_q), evaluate_policy(
            truth.world, argmax_policy
        )


@dataclass(frozen=True)
class DebugReport:
    recording: Recording
    results: list[TableResult]  # In chronological order.
    skipped_count: int  # Further training runs at the same write sites, which were not analysed.
    transitions: TransitionLog | None  # The longest log, including the steps outside training.
    internal_error: str = ""  # The exception, if the analysis itself failed.
    requested_world: World | None = None
    expected_rule: str | None = None  # A key of RULE_TITLES.

    @property
    def verdict(self) -> Verdict:
        if self.recording.traceback or self.faults:
            return Verdict.FAILED
        return Verdict.PASSED if self.is_verified and self.has_expected_rule else Verdict.UNCHECKED

    @property
    def is_verified(self) -> bool:
        return bool(self.results) and not any(result.unchecked_reason for result in self.results)

    @property
    def has_expected_rule(self) -> bool:
        return self.expected_rule in (None, *(result.rule_name or "" for result in self.results))

    @property
    def findings(self) -> list[Finding]:
        results = self.distinct_results
        return self.program_findings + [finding for item in results for finding in item.findings]

    @property
    def faults(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.fault]

    @cached_property
    def program_findings(self) -> list[Finding]:
        """A fault if the program is known to implement another rule than expected, or none."""
        if self.expected_rule is None or self.has_expected_rule or self.internal_error:
            return []
        expected, names = RULE_TITLES[self.expected_rule], [x.rule_name for x in self.results]
        if not (self.results or self.recording.stop_reason):
            evidence = "It ran to its end, and no table was updated from rewards or other values."
            return [Finding("no-rule", f"No {expected} update was found", evidence)]
        # With a fault, the name is only that of the nearest rule.
        if not self.results or None in names or any(result.faults for result in self.results):
            return []
        titles = " and ".join(RULE_TITLES.get(name, name) for name in dict.fromkeys(names) if name)
        evidence = f"Its updates were verified as {titles}."
        return [Finding("wrong-rule", f"It does not implement {expected}", evidence)]

    @property
    def primary_result(self) -> TableResult | None:
        """The first result with a fault, or else the first with a known rule."""
        return min(self.results, key=lambda x: (not x.faults, not x.rule_name), default=None)

    @property
    def playable_result(self) -> TableResult | None:
        """The primary result, unless it is a learned table of state values, which has no board."""
        if not (result := self.primary_result):
            return None
        has_q = (
            isinstance(result.analysis, TrainingAnalysis)
            and result.analysis.training.table.has_actions
        )
        return result if has_q or result.sweeps else None

    @property
    def distinct_results(self) -> list[TableResult]:
        """The results, without repetitions of the same lines, rule and faults."""
        representatives: dict[object, TableResult] = {}
        for result in filter(None, [self.primary_result, *self.results]):
            faults = tuple((fault.code, fault.location) for fault in result.faults)
            key = result.analysis.group, result.rule_name, faults
            representatives.setdefault(key, result)
        return [result for result in self.results if result in representatives.values()]


def analyze_recording(
    recording: Recording, world: World | None = None, expected_rule: str | None = None
) -> DebugReport:
    """Analyse `recording`.

    Raise `InputError` if the program stopped before any training, or does not match `world`.
    """
    try:
        report = _build_report(recording, world)
    except InputError:
        raise
    except Exception as error:  # Any program may come, and one must not end a class's marking.
        report = DebugReport(recording, [], 0, None, f"{type(error).__name__}: {error}")
    return replace(report, requested_world=world, expected_rule=expected_rule)


@np.errstate(all="ignore")
def _build_report(recording: Recording, world: World | None) -> DebugReport:
    logs, results, skipped_count = extract_transitions(recording), [], 0
    candidates: list[tuple[TrainingAnalysis, int]] = []
    for group in (groups := find_value_tables(Graph(recording))):
        if is_planner(group, logs):
            results.append(_check_planner(PlannerAnalysis(group, world)))
        elif logs or group.rewrites_keys:
            runs, skipped = extract_training_runs(group, logs)
            candidates += [
                (TrainingAnalysis(run, world), skipped * (run is runs[0])) for run in runs
            ]
    tables = [analysis for analysis, _ in candidates if analysis.updates.is_value_table]
    has_planner = bool(results)
    for analysis, skipped in candidates:
        if analysis in tables and not _is_auxiliary(analysis, tables, has_planner):
            results.append(_check_training(analysis))
            skipped_count += skipped
    if not results and (stalled := find_stalled_planner(groups)):
        results.append(_check_planner(PlannerAnalysis(stalled, world)))
    named_logs = [log for log in logs if log.call_sites[0]["is_named"]]
    if not (results or named_logs) and (recording.traceback or recording.stop_reason):
        raise InputError(_describe_early_stop(recording))
    results.sort(key=lambda result: result.analysis.group.tick[0])
    longest = max(named_logs, key=lambda log: (log.reward is not None, len(log.tick)), default=None)
    return DebugReport(recording, results, skipped_count, longest)


def _check_planner(planner: PlannerAnalysis) -> TableResult:
    if not planner.backups:
        return TableResult(planner, [], "none of its backups was traced from start to end")
    if any(term.operation == "opaque" for branch in planner.branches for term in branch.form.terms):
        return TableResult(planner, [], "its backups are not linear in its values")
    return TableResult(planner, check_planner(planner))


def _check_training(analysis: TrainingAnalysis) -> TableResult:
    _ = analysis.mapping  # Raises InputError if the recording does not match the requested world.
    reason = find_unsupported_reason(analysis)
    findings = run_checks(analysis, is_rule_supported=not reason)
    if not (reason or any(finding.fault for finding in findings)):
        reason = find_unverified_reason(analysis)
    return TableResult(analysis, findings, reason)


def _is_auxiliary(
    analysis: TrainingAnalysis, tables: list[TrainingAnalysis], has_planner: bool
) -> bool:
    """Return whether `analysis` is of a table of counts, sums or traces beside a value table."""

    def get_rank(candidate: TrainingAnalysis) -> tuple[float, ...]:
        updates = candidate.updates
        is_verified = (
            updates.explained_fraction or 0
        ) > _MIN_VERIFIED_FRACTION and updates.has_changes
        return (
            bool(updates.bootstrapping) or (is_verified and candidate.training.is_episodic),
            candidate.group.has_step_size,
            updates.is_mean,
            updates.explained_fraction or 0,
        )

    ticks, rank = analysis.training.table.tick, get_rank(analysis)
    return not rank[0] and (
        has_planner
        or any(get_rank(other) > rank and other.training.tick[0] < ticks[-1] for other in tables)
    )


def _describe_early_stop(recording: Recording) -> str:
    if not recording.traceback:
        return f"no training was seen. {recording.stop_reason}"
    is_missing = "ModuleNotFoundError" in recording.traceback
    hint = " If another Python has that module, name it with --python." if is_missing else ""
    summary = recording.stop_reason.removeprefix("It ").replace(
        "crashed", "crashed before any training", 1
    )
    return f"it {summary}{hint}\n{recording.traceback.rstrip()}"
