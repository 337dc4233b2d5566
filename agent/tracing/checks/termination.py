"""Checks on the handling of termination and truncation."""

import numpy as np

from agent.analysis.findings import Finding
from agent.analysis.formatting import describe_metrics, format_count
from agent.tracing.analysis import TrainingAnalysis
from agent.tracing.checks.formula import describe_wrong_update, locate_node, report_update
from agent.tracing.checks.rewards import evaluate_effective_model
from agent.tracing.checks.source_locations import (
    find_matching_lines,
    get_site_location,
    get_write_location,
    make_finding,
)
from agent.tracing.verification import UpdateStatus
from envs.model import IntArray, build_model

_MIN_SKIPPED_COUNT = 3
_MAX_EXIT_LINE_DISTANCE = 15  # From the `step` call, if the update is elsewhere.
_HARMLESS_SUCCESS_RATIO = 0.75  # Relative to the optimal policy.


def check_skipped_terminal_update(analysis: TrainingAnalysis) -> Finding | None:
    training = analysis.training
    is_written = np.zeros(len(training), np.bool_)
    is_written[training.step_of_write[training.step_of_write >= 0]] = True
    if training.delay == 1:
        is_written = training.write_index >= 0
    terminal_steps = np.flatnonzero(training.terminated[:-1])
    terminal_rewards = (
        np.zeros(len(terminal_steps))
        if training.reward is None
        else training.reward[terminal_steps]
    )
    # The program may skip only one kind of termination, such as the goal.
    skipped = [
        steps
        for steps in (
            terminal_steps,
            terminal_steps[terminal_rewards > 0],
            terminal_steps[terminal_rewards <= 0],
        )
        if len(steps) >= _MIN_SKIPPED_COUNT and not is_written[steps].any()
    ]
    is_per_step = training.delay in (0, 1) and not training.is_episodic
    if (
        not (skipped and is_per_step)
        or training.table.is_whole
        or (analysis.updates.samples and analysis.updates.rule.step_count > 1)
    ):
        return None
    steps = skipped[0]
    rewards = np.zeros(len(steps)) if training.reward is None else training.reward[steps]
    if len(steps) < len(terminal_steps) and not rewards.any() and not training.table.initial.any():
        return None  # In a deterministic environment, 0 is already these cells' value.
    step = int(steps[np.argmax(rewards != 0)])
    write, call = (
        get_write_location(training),
        get_site_location(analysis.recording, training.get_call_site(step)),
    )
    exits = [
        location
        for location in find_matching_lines(training.recording, r"\b(break|continue|return)\b")
        if location.source == call.source and location.line > call.line
        if location.line
        < (
            write.line
            if write.source == call.source and write > call
            else call.line + _MAX_EXIT_LINE_DISTANCE
        )
    ]
    message = (
        "leaves the episode before its last update"
        if exits
        else "is not run on an episode's last step"
    )
    reward_phrase = (
        "" if training.reward is None else f" with a reward of {training.reward[step]:g}"
    )
    evidence = (
        f"First at step {step + 1:,}: the episode ended{reward_phrase}, and "
        f"{analysis.format_step_cell(step)} "
    )
    evidence += f"was not updated. That happened on {format_count(len(steps), 'ending')}."
    fix = "Update first, with the reward alone as the target, and only then leave the episode."
    return make_finding(
        "last-update-skipped", (exits or [write])[0], message, step + 1, evidence, fix
    )


def check_bootstrap_after_termination(analysis: TrainingAnalysis) -> Finding | None:
    updates, status = analysis.updates, UpdateStatus.BOOTSTRAPS_AFTER_TERMINATION
    positions = np.flatnonzero(updates.verification.status == status)
    if not (len(positions) and updates.bootstrapping) or updates.wrong_weights:
        return None
    sample = next(
        (x for x in updates.find_samples(status) if x.bootstrap), updates.bootstrapping[0]
    )
    message = "counts a next value after the episode has ended"
    fix = "When the episode has really ended, the target is the reward alone."
    evidence = f"That changed {format_count(len(positions), 'update')}."
    node = sample.bootstrap[0].node
    return report_update(
        analysis,
        "bootstraps-past-end",
        sample,
        node,
        message,
        fix,
        evidence,
        int(positions[0]),
        "(0 if terminated else {})",
    )


def check_truncation_as_termination(analysis: TrainingAnalysis) -> Finding | None:
    updates = analysis.updates
    is_affected = updates.verification.status == UpdateStatus.TRUNCATION_AS_TERMINATION
    is_affected &= analysis.training.truncated[updates.verification.step]
    if not (is_affected.any() and updates.bootstrapping) or updates.wrong_weights:
        return None
    if any(term.operation == "index" for term in updates.bootstrapping[0].bootstrap):
        return None  # An index of 0 looks like a dropped value.
    harm = _describe_truncation_bias(analysis, updates.verification.step[is_affected])
    step, evidence = describe_wrong_update(analysis, int(is_affected.argmax()))
    evidence += f" That changed {format_count(is_affected.sum(), 'update')}.{harm}"
    sample = updates.bootstrapping[0]
    location = locate_node(analysis, sample, sample.bootstrap[0].node)
    message = "drops the next value at a time-out, where the episode could have gone on"
    fix = "Drop it only when the episode has terminated, and not when it is truncated."
    return make_finding("timeout-as-ending", location, message, step, evidence, fix, bool(harm))


def _describe_truncation_bias(analysis: TrainingAnalysis, steps: IntArray) -> str:
    """Describe the bias from dropping the bootstrap at truncation, or return "" if there is none.

    The learner's effective model terminates each cell as often as it was truncated in the second
    half of training.
    """
    truth, second_half = analysis.truth, slice(len(analysis.training) // 2, None)
    if not truth or not (model := truth.world.model):
        return ""
    cells = (analysis.states[0] * model.n_actions + analysis.actions)[second_half]
    is_truncation = np.isin(np.arange(len(analysis.training))[second_half], steps)
    visits = np.bincount(cells, minlength=analysis.q.size)
    truncation_probability = (
        np.bincount(cells, is_truncation, analysis.q.size) / np.maximum(visits, 50)
    )[model.get_outcome_cells()]
    duplicated = np.repeat(np.arange(len(truncation_probability)), 2)
    effective_model = build_model(
        model.get_start_distribution(),
        model.n_actions,
        model.get_outcome_cells()[duplicated],
        (
            model.probability[:, None]
            * np.column_stack([1 - truncation_probability, truncation_probability])
        ).ravel(),
        model.next_state[duplicated],
        model.reward[duplicated],
        np.column_stack([model.terminated, np.ones(len(truncation_probability), np.bool_)]).ravel(),
        model.event[duplicated],
    )
    effective_metrics = (
        evaluate_effective_model(truth, effective_model) if truncation_probability.any() else None
    )
    success_rate = truth.evaluate_greedy_policy(analysis.effective_q).success_rate or 0
    if not effective_metrics or success_rate > _HARMLESS_SUCCESS_RATIO * (
        truth.optimal_metrics.success_rate or 0
    ):
        return ""
    return (
        " It changes the policy: a perfect table of such values "
        f"{describe_metrics(*effective_metrics)}."
    )
