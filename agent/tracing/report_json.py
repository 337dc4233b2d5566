"""The JSON form of a debug report, which docs/files.md describes."""

from typing import Any

from agent.analysis.findings import UNTESTED_ADVICE, Finding
from agent.tracing.analysis import TrainingAnalysis
from agent.tracing.descriptions import describe_recording, describe_verdict, format_program_advice
from agent.tracing.planner import PlannerAnalysis
from agent.tracing.report import DebugReport, TableResult
from agent.tracing.reruns import ReportChanges

_RESULT_KEYS = (
    *("world", "table", "rule", "alpha", "gamma", "epsilon", "epsilon_end", "explained"),
    *("success_rate", "success_rate_argmax", "expected_return", "steps", "episodes"),
)


def encode_report(report: DebugReport, reference_findings: list[Finding]) -> dict[str, Any]:
    """Return the JSON report, with the primary run's metrics and the findings of all runs."""
    recording, primary, log = report.recording, report.primary_result, report.transitions
    results = sorted(report.distinct_results, key=lambda result: result is not primary)
    findings = [finding for result in results for finding in result.findings]
    findings = [*report.program_findings, *findings, *reference_findings]
    metrics = _encode_result(primary) if primary else dict.fromkeys(_RESULT_KEYS)
    if log and not primary:
        metrics |= {"steps": len(log.tick), "episodes": log.episode_count}
    analysis = primary and primary.analysis
    has_q = isinstance(analysis, TrainingAnalysis) and analysis.training.table.has_actions
    return (
        {"file": recording.name, "verdict": report.verdict.value}
        | metrics
        | {
            "summary": describe_verdict(report),
            "findings": list(map(_encode_finding, findings)),
            "recorded_steps": len(log.tick) if log else metrics["steps"],
            "cut_short": recording.stop_reason or None,
            "traceback": recording.traceback or None,
            "remarks": describe_recording(report),
            "trainings": list(map(_encode_result, report.results)),
            "q": analysis.q if isinstance(analysis, TrainingAnalysis) and has_q else None,
        }
    )


def _encode_result(result: TableResult) -> dict[str, Any]:
    analysis = result.analysis
    metrics: dict[str, Any] = dict.fromkeys(_RESULT_KEYS)
    metrics |= {"table": analysis.name, "rule": result.rule_name}
    metrics["findings"] = list(map(_encode_finding, result.findings))
    if isinstance(analysis, PlannerAnalysis):
        metrics["world"] = analysis.model.world.name if analysis.model else None
        return metrics | {
            "gamma": analysis.gamma.value if result.rule_name and not result.faults else None
        }
    training, updates = analysis.training, analysis.updates
    if updates.samples and not result.unchecked_reason:
        metrics["alpha"] = None if updates.is_mean else updates.alpha_range[0].value
        metrics["gamma"] = updates.gamma.value if updates.is_gamma_known else None
        metrics["explained"] = updates.explained_fraction
    if training.table.has_actions and (epsilons := analysis.exploration.get_epsilon_range()):
        metrics["epsilon"], metrics["epsilon_end"] = epsilons
    if result.metrics:
        metrics |= result.metrics[0]._asdict() | {"world": analysis.mapping.world.name}
        metrics["success_rate_argmax"] = result.metrics[1].success_rate
    if result.unchecked_reason:  # Then it is not certain which steps the table learns from.
        return metrics
    step_count = len(training) if training.has_steps else None
    return metrics | {"steps": step_count, "episodes": training.known_episode_count}


def _encode_finding(finding: Finding) -> dict[str, Any]:
    location, fix = finding.location, finding.fix
    if finding.advice:
        fix = f"{format_program_advice(finding.advice).text} {finding.result or UNTESTED_ADVICE}"
    return {
        "kind": finding.code,
        "fault": finding.fault,
        "file": location.source.name if location else None,
        "cell": location.source.cell if location else None,
        "line": location.line if location else None,
        "expression": finding.expression or None,
        "computes": finding.formulas and finding.formulas[0],
        "expected": finding.formulas and finding.formulas[1],
        "step": finding.step,
        "title": finding.title,
        "evidence": finding.evidence,
        "fix": fix or None,
    }


def encode_changes(changes: ReportChanges) -> dict[str, Any]:
    groups = changes._asdict()
    performance = groups.pop("performance") or None
    encoded = {name: list(map(_encode_finding, faults)) for name, faults in groups.items()}
    return {**encoded, "performance": performance}
