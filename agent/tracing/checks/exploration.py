"""Checks on which actions a program explores."""

import ast
import re

import numpy as np

from agent.analysis.findings import Finding, SourceLocation
from agent.analysis.formatting import format_percent
from agent.tracing.analysis import TrainingAnalysis
from agent.tracing.checks.source_locations import (
    find_matching_lines,
    find_nearest_location,
    get_site_location,
    iter_syntax_nodes,
    make_finding,
)

_RANGE_PATTERN = r"randint|range|integers|choice\(\s*\w+\s*-|choice\(\s*\d|int\(.*rand"
_RANDOM_ACTION_PATTERN = r"randint|randrange|integers|choice|sample\(|int\(.*rand"
# In a shorter run, finding no reward is not evidence of a fault.
_LONG_RUN_EPISODES, _LONG_RUN_STEPS = 100, 5000


def check_unexplored_action(analysis: TrainingAnalysis) -> Finding | None:
    training, comparisons = analysis.training, analysis.exploration.random_comparisons
    action_count = training.environment.get("actions") or len(training.table.columns)
    column = (
        analysis.exploration.find_unexplored_action(action_count)
        if comparisons and action_count <= 12
        else None
    )
    if column is None or (action := analysis.mapping.action_of_column[column]) < 0:
        return None
    comparison = (
        analysis.exploration.schedule.channel if analysis.exploration.schedule else comparisons[0]
    )
    name = analysis.mapping.world.actions[action]
    number = training.table.columns[column][0]
    name = f"action {number}" + ("" if name == str(number) else f" ({name})")
    location = find_nearest_location(
        find_matching_lines(training.recording, _RANDOM_ACTION_PATTERN),
        get_site_location(analysis.recording, comparison.metadata),
    )
    message, evidence = (
        f"never explores {name}",
        f"It was not once taken at random, in {len(training):,} steps.",
    )
    # A short action list may be intended. The greedy choice is then restricted to it too.
    is_range = re.search(_RANGE_PATTERN, location.text)
    if not np.any(training.column == column) and (
        analysis.exploration.masks_actions or not is_range
    ):
        return make_finding(
            "exploration", location, message, None, f"{evidence} That may be meant.", "", False
        )
    fix = f"Draw from all {action_count} actions."
    fix += " NumPy's randint(0, n) stops short of n, and Python's does not." if is_range else ""
    return make_finding("exploration", location, message, 1, evidence, fix)


def check_never_rewarded(analysis: TrainingAnalysis) -> Finding | None:
    training, table = analysis.training, analysis.training.table
    if training.reward is None or training.reward.any():
        return None
    if np.any(table.new != table.initial.flat[table.cell]):
        return None
    evidence = f"All {len(training):,} steps paid 0, so the table has not changed."
    fraction = analysis.exploration.compute_first_action_fraction()
    is_long = training.episode_count >= _LONG_RUN_EPISODES or len(training) >= _LONG_RUN_STEPS
    # Midway between uniform tie-breaking and always taking the first action.
    bias_threshold = 0.5 + 0.5 / len(table.columns)
    if not is_long or fraction < bias_threshold:
        fix = "Train for longer, or explore more."
        return make_finding(
            "never-rewarded", None, "No reward ever arrived", None, evidence, fix, False
        )
    first_action = analysis.mapping.world.actions[max(analysis.mapping.action_of_column[0], 0)]
    evidence += (
        f" Late in the run, {format_percent(fraction)} of its moves were the first action, "
        f"{first_action}."
    )
    message = "gives every tie to the first action, so the agent never finds a reward"
    fix = "Break ties at random, and keep exploring until rewards have been found."
    return make_finding(
        "never-rewarded", _locate_greedy_choice(analysis), message, 1, evidence, fix
    )


def _locate_greedy_choice(analysis: TrainingAnalysis) -> SourceLocation:
    schedule, recording = analysis.exploration.schedule, analysis.recording
    site = schedule.channel.metadata if schedule else analysis.training.get_call_site(0)
    choices = find_matching_lines(recording, r"argmax|idxmax|\.index\(|key\s*=")
    return find_nearest_location(choices, get_site_location(recording, site))


def check_step_in_random_branch(analysis: TrainingAnalysis) -> Finding | None:
    """Find a call to `step` that is made only when the agent explores."""
    training, recording = analysis.training, analysis.recording
    if len(training.transitions.call_sites) > 1 or analysis.exploration.prefers_high_values:
        return None
    call = get_site_location(recording, training.get_call_site(0))
    for channel in analysis.exploration.random_comparisons:
        comparison = get_site_location(recording, channel.metadata)
        for node in iter_syntax_nodes(call) if comparison.source == call.source else ():
            if isinstance(node, ast.If) and node.lineno == comparison.line and node.orelse:
                message = f"takes the step in only one branch of the choice on {comparison}"
                evidence = (
                    f"So the greedy action is never taken: all {len(training):,} moves are random."
                )
                fix = "Unindent the step and the update, so that they follow both branches."
                return make_finding("exploration", call, message, 1, evidence, fix)
    return None
