"""Sentences that describe the analysis of a user program."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from agent.analysis.findings import FindingLine, LineRole
from agent.analysis.formatting import describe_metrics, format_count, format_number, format_percent
from agent.settings import SETTING_SPECS, format_setting_value
from agent.solver.finite_horizon import PolicyMetrics
from agent.tracing.analysis import TrainingAnalysis
from agent.tracing.constants import Constant
from agent.tracing.planner import PlannerAnalysis
from agent.tracing.report import DebugReport, TableResult
from agent.tracing.reruns import ReportChanges
from agent.tracing.verdicts import RULE_TITLES, Verdict
from agent.tracing.verification import UpdateStatus
from envs import World

_ROUNDS_TO_CERTAIN = 0.9995  # A higher success rate rounds to 100.0%.


def get_rule_title(result: TableResult) -> str:
    name = result.rule_name
    return RULE_TITLES.get(name, name) if name else "Q-learning or SARSA"


def describe_verdict(report: DebugReport) -> str:
    """Return the sentences that open the report."""
    verdict, recording = report.verdict, report.recording
    if verdict is Verdict.PASSED:
        return "passed: Its updates were verified, and no fault was found."
    if verdict is Verdict.FAILED:
        count = len(report.faults)
        causes = [f"has {format_count(count, 'fault')}"] * bool(count)
        return f"failed: It {' and '.join(causes + ['crashed'] * bool(recording.traceback))}."
    if report.internal_error:
        return f"unchecked: qscope's analysis hit a bug of its own. {report.internal_error}"
    for result in report.results:
        if result.unchecked_reason:
            name = result.analysis.name
            return f"unchecked: `{name}` was not verified, as {result.unchecked_reason}."
    if report.results and report.expected_rule:
        expected = RULE_TITLES[report.expected_rule]
        return f"unchecked: No fault was found, but its updates do not show that it is {expected}."
    return (
        "unchecked: No table of values was found. qscope looks for a list, dict or array whose "
        "entries are computed from rewards and from each other."
    )


def describe_changes(changes: ReportChanges) -> list[str]:
    sentences = [
        f"{label}: {fault.title}."
        for label, faults in changes.list_fault_groups()
        for fault in faults
    ]
    return [
        *(sentences or ["No fault before, and none now."]),
        *filter(None, [changes.performance]),
    ]


def describe_result(result: TableResult) -> list[str]:
    analysis = result.analysis
    if isinstance(analysis, PlannerAnalysis):
        return _describe_planner(result, analysis)
    world, training = analysis.mapping.world, analysis.training
    length = format_count(len(training), "step" if training.has_steps else "update")
    if training.known_episode_count:
        length = f"{format_count(training.episode_count, 'episode')}, {length}"
    title = (
        _get_world_title(world)
        if world.has_model or "id" in training.environment
        else "its own world"
    )
    sentences = [
        f"{analysis.recording.name} learns {title} in `{analysis.name}`"
        + ("." if result.unchecked_reason else f": {length}."),
        "" if result.unchecked_reason else _describe_update_rule(result, analysis),
        _describe_exploration(analysis),
        _describe_final_table(result, analysis),
    ]
    return list(filter(None, sentences))


def _get_world_title(world: World) -> str:
    return world.title + ", on firm ice," * (
        world.slip == 0 and world.name.startswith("FrozenLake")
    )


def _describe_constant(symbol: str, first: Constant, last: Constant | None = None) -> str:
    if last and last.value != first.value:
        return f"{symbol} that varies, from {format_number(first.value, 3)} at first"
    name = f" ({first.name})" if re.search(r"[^\W\d]", first.name) else ""
    return f"{symbol} {format_number(first.value, 6)}{name}"


def _describe_update_rule(result: TableResult, analysis: TrainingAnalysis) -> str:
    updates = analysis.updates
    if not updates.samples:
        return ""
    parts = [
        "the mean of the returns"
        if updates.is_mean
        else _describe_constant("α", *updates.alpha_range)
    ]
    parts += [f"n {updates.rule.step_count}"] * (
        updates.rule.step_count > 1 and updates.rule.operator != "none"
    )
    gamma = (
        _describe_constant("γ", updates.gamma)
        if updates.is_gamma_known
        else "a γ that no update showed"
    )
    rule = f"{get_rule_title(result)} with {', '.join(parts)} and {gamma}"
    status = updates.verification.status
    count = int(np.sum(status != UpdateStatus.UNVERIFIABLE))
    fraction = format_percent(updates.explained_fraction or 0)
    scope = (
        "its updates" if count > 0.95 * len(status) else f"the {count:,} updates that were checked"
    )
    if np.any(status == UpdateStatus.OTHER_REWARD) and updates.rule.step_count == 1:
        basis = f"That is judged from a sample of {len(updates.samples):,} updates."
        return f"Its rule is {rule}, on rewards of its own. {basis}"
    if result.faults and (updates.explained_fraction or 0) < 1:
        return f"Its update is nearest to {rule}. That rule explains {fraction} of {scope}."
    return f"Its rule is {rule}. That explains {fraction} of {scope}."


def _describe_planner(result: TableResult, planner: PlannerAnalysis) -> list[str]:
    sweeps, title = (
        result.sweeps,
        _get_world_title(planner.model.world) if planner.model else "its own world",
    )
    length = (
        f": {format_count(sweeps.sweep_count, 'sweep')}"
        if sweeps and planner.is_fully_logged
        else ""
    )
    sentences = [f"{planner.recording.name} plans for {title} in `{planner.name}`{length}."]
    if result.unchecked_reason or not sweeps:
        return sentences
    standard = (
        "the world's own probabilities and rewards"
        if planner.model
        else (
            "the form of the Bellman equation. Its own probabilities and rewards were not checked"
        )
    )
    gamma = "" if result.faults else f" with {_describe_constant('γ', planner.gamma)}"
    sentences.append(
        f"Its rule is {get_rule_title(result)}{gamma}. A sample of {len(planner.backups):,} "
        f"backups was compared with {standard}."
    )
    if planner.is_fully_logged and (error := sweeps.final_error) is not None:
        sentences.append(f"Its last values differ from the exact ones by up to {error:.3g}.")
    return sentences


def _describe_exploration(analysis: TrainingAnalysis) -> str:
    if not analysis.training.table.has_actions or not (schedule := analysis.exploration.schedule):
        return ""
    first, last = map(format_percent, schedule.get_epsilons(analysis.training.tick[[0, -1]]))
    fraction = f"{first} of the time" + (
        "" if first == last else f" at first, and {last} at the end"
    )
    name = schedule.channel.metadata["name"]
    name = f"1 - {name}" if schedule.is_inverse else name
    return f"It explores {fraction}" + (f" ({name})." if re.search(r"[^\W\d]", name) else ".")


def _describe_policy(metrics: PolicyMetrics, world: World) -> str:
    if world.rewards == (1, 0, 0):  # The expected return then equals the success rate.
        return f"succeeds {format_percent(metrics.success_rate or 0)} of the time"
    return describe_metrics(metrics.success_rate, float(format_number(metrics.expected_return, 3)))


def _describe_final_table(result: TableResult, analysis: TrainingAnalysis) -> str:
    if not (truth := analysis.truth) or not result.metrics:
        return analysis.mapping.warning
    random_description, argmax_description = (
        _describe_policy(x, truth.world) for x in result.metrics
    )
    text = f"Its last table {random_description}."
    if argmax_description != random_description:
        text = f"Played with np.argmax, its last table {argmax_description}. "
        text += f"With ties broken at random, it {random_description}."
    if analysis.exploration.masks_actions:
        text += " That leaves out the actions that the program does not allow itself."
    if truth.world.rewards != (1, 0, 0) and (truth.ceiling or 1) > _ROUNDS_TO_CERTAIN:
        return f"{text} The best possible play earns {truth.max_return:.4g}."
    return (
        f"{text} The best possible play succeeds {format_percent(truth.ceiling or 0)} of the time."
    )


def describe_recording(report: DebugReport) -> list[str]:
    """Return sentences on how the recording was made and what it omits."""
    recording, sentences = report.recording, [*report.recording.warnings]
    if recording.stop_reason:
        sentences.append(f"{recording.stop_reason} This is about the steps before that.")
    if repeats := len(report.results) - len(report.distinct_results):
        sentences.append(f"The same lines ran {format_count(repeats, 'more training')} like that.")
    if report.skipped_count:
        sentences.append(
            f"It ran {format_count(report.skipped_count, 'further training')}, which qscope did "
            "not look at."
        )
    if not report.results and (log := report.transitions):
        episodes = f"{format_count(log.episode_count, 'episode')}, " if log.episode_count else ""
        sentences.append(f"It took {episodes}{format_count(len(log.tick), 'step')}.")
    return sentences


def format_program_advice(advice: Mapping[str, Any]) -> FindingLine:
    """Describe `advice` by the settings' labels, because a user program takes no flags."""
    texts = {
        name: format_setting_value(value) for name, value in advice.items() if value is not None
    }
    changes = []
    for name, text in texts.items():
        label, end = SETTING_SPECS[name.removesuffix("_end")].label, texts.get(f"{name}_end")
        if name in ("episodes", "limit"):
            unit = "episodes" if name == "episodes" else "steps an episode"
            changes.append(f"{int(text):,} {unit}")
        elif name == "decay":
            changes.append(f"decay over the first {format_percent(float(text))} of the episodes")
        elif not name.endswith("_end"):
            changes.append(f"{label} {text}" + (f" falling to {end}" if end else ""))
        elif name.removesuffix("_end") not in texts:
            changes.append(f"{label} falling to {text}")
    return FindingLine(LineRole.TEXT, f"Try {', '.join(changes)}.")
