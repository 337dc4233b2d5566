"""Checks on the sums of rewards in Monte Carlo and n-step methods."""

import ast
import re
from collections import defaultdict

import numpy as np

from agent.analysis.findings import Finding
from agent.analysis.formatting import format_number
from agent.tracing.analysis import TrainingAnalysis
from agent.tracing.checks.formula import locate_first_use, report_update
from agent.tracing.checks.source_locations import (
    get_node_location,
    get_write_location,
    iter_syntax_nodes,
    make_finding,
)
from agent.tracing.graph import ARITHMETIC, Graph
from agent.tracing.update_samples import UpdateSample
from agent.tracing.verification import UpdateStatus
from envs.model import IntArray

_MIN_COUNT = 3
_MIN_UPDATED_FRACTION = 0.9


def check_returns(analysis: TrainingAnalysis) -> Finding | None:
    updates = analysis.updates
    status = UpdateStatus.WRONG if updates.is_mean else UpdateStatus.OTHER_REWARD
    samples, positions = (
        updates.find_samples(status),
        np.flatnonzero(updates.verification.status == status),
    )
    if updates.rule.step_count == 1 or not samples or len(positions) < _MIN_COUNT:
        return None
    position = updates.get_position(sample := samples[0])
    used = updates.table.new[sample.write] if updates.is_mean else sample.constant / sample.alpha
    subject = "mean of the returns" if updates.is_mean else "discounted sum of the rewards"
    message = f"does not compute the {subject} that followed the step"
    explanation = (
        f"The program has {format_number(used)}, where with γ {updates.rule.gamma:g} the {subject} "
        f"is {format_number(updates.verification.reward[position])}."
    )
    fix = "The reward k steps after the updated one has weight γ^k, from k = 0."
    node = locate_return(analysis, samples)
    return report_update(
        analysis, "wrong-target", sample, node, message, fix, explanation, position
    )


def locate_return(analysis: TrainingAnalysis, samples: list[UpdateSample]) -> int:
    """Return a node on the line that does most of the arithmetic on the rewards."""
    graph, scores, nodes = (
        analysis.updates.graph,
        defaultdict[object, float](float),
        dict[object, int](),
    )
    if analysis.updates.is_mean and (total := _find_wrong_total(graph, samples[-1])):
        return total
    for sample in samples[:: len(samples) // 10 + 1]:
        write_location = get_node_location(graph, sample.root)
        for addend in sample.form.addends:
            for tick in graph.iter_subgraph(
                addend, leaves=() if analysis.updates.is_mean else ("read",)
            ):
                operation, location = graph.nodes[tick].operation, get_node_location(graph, tick)
                # With no arithmetic at all, the return is whatever an assignment copied.
                is_origin = operation == "name" and re.match(r"\s*\w+\s*=", location.text)
                if operation in (*ARITHMETIC, "opaque") or is_origin:
                    weight = 1e-3 if is_origin else 1 + (operation == "*")
                    scores[location] += weight * (1e-6 if location == write_location else 1)
                    nodes[location] = max(nodes.get(location, tick), tick)
    if samples[0].bootstrap and max(scores.values(), default=0) < 1:
        return locate_first_use(graph, samples[0])
    return nodes[max(scores, key=scores.__getitem__)] if scores else samples[0].root


def _find_wrong_total(graph: Graph, sample: UpdateSample) -> int | None:
    """Return the write to the total of `total / count`, unless that write is an addition."""
    numerator = graph.nodes[graph.nodes[graph.find_origin(sample.root)].left]
    store = graph.nodes.get(numerator.left) if numerator.operation == "read" else None
    is_wrong = store and store.operation == "store" and graph.nodes[store.left].operation != "+"
    return numerator.left if is_wrong else None


def _count_visits(analysis: TrainingAnalysis) -> tuple[IntArray, IntArray]:
    """Return, for each step, its cell's number of visits and of updates in that episode."""
    training, table, writes = analysis.training, analysis.training.table, analysis.updates.writes
    visits = training.episode * np.int64(table.initial.size) + training.cell
    updated = training.episode[training.step_of_write[writes]] * np.int64(table.initial.size)
    updated += table.cell[writes] % table.initial[0].size
    counts = (
        np.searchsorted(keys, visits, "right") - np.searchsorted(keys, visits)
        for keys in (np.sort(visits), np.sort(updated))
    )
    return tuple(counts)  # type: ignore[return-value]


def check_last_visit(analysis: TrainingAnalysis) -> Finding | None:
    updates, training, result = analysis.updates, analysis.training, analysis.updates.verification
    if updates.rule.operator != "none" or updates.rule.averaged_visits in ("first", "every"):
        return None
    visit_counts, update_counts = _count_visits(analysis)
    visits = training.episode * np.int64(training.table.initial.size) + training.cell
    is_first = np.isin(np.arange(len(visits)), np.unique(visits, return_index=True)[1])
    is_single = (result.status == UpdateStatus.CORRECT) & np.isfinite(updates.alpha)
    is_single &= ((visit_counts > 1) & (update_counts == 1))[result.step]
    positions = np.flatnonzero(is_single & ~is_first[result.step])
    steps = np.flatnonzero(~is_first) if updates.is_mean else result.step[positions]
    if (
        len(steps) < _MIN_COUNT
        or (update_counts == 0).mean() > 1 - _MIN_UPDATED_FRACTION
        or (update_counts > 1).any()
    ):
        return None
    step = int(steps[0])
    message = "learns from a state's last visit in an episode, which biases the values"
    cell = analysis.format_step_cell(step)
    evidence = f"First at step {step + 1:,}, which is not the episode's first visit to {cell}."
    fix = "Update at the first visit, or at every visit. A backward loop meets the last one first."
    return make_finding(
        "wrong-target", get_write_location(training), message, step + 1, evidence, fix
    )


def check_skipped_steps(analysis: TrainingAnalysis) -> Finding | None:
    """Find a loop over an episode that leaves out its first or its last step."""
    updates, training = analysis.updates, analysis.training
    if (
        updates.rule.step_count == 1
        or training.table.is_whole
        or training.episode_count < _MIN_COUNT
    ):
        return None
    visit_counts, update_counts = _count_visits(analysis)
    is_last = training.is_episode_end & training.terminated
    for kind, is_edge, shift in (("first", training.is_episode_start, 1), ("last", is_last, -1)):
        is_unique = (
            (visit_counts == 1)
            & (training.cell >= 0)
            & (training.episode < training.episode_count - 1)
        )
        steps = np.flatnonzero(is_edge & is_unique)
        # Off-policy Monte Carlo rightly stops early, but then it also leaves out the second step.
        others = update_counts[is_unique & (np.roll(is_edge, shift) if shift > 0 else ~is_edge)] > 0
        is_pattern = others.sum() > _MIN_UPDATED_FRACTION * len(others) * (shift > 0)
        if len(steps) >= _MIN_COUNT and not update_counts[steps].any() and is_pattern:
            location, step = get_write_location(training), int(steps[0])
            loops = [x for x in iter_syntax_nodes(location) if isinstance(x, ast.For | ast.While)]
            location = location._replace(line=loops[-1].lineno) if loops else location
            evidence = (
                f"First at step {step + 1:,}: {analysis.format_step_cell(step)} was not updated."
            )
            message, fix = f"leaves out each episode's {kind} step", "Check the bounds of the loop."
            return make_finding(
                f"{kind}-update-skipped", location, message, step + 1, evidence, fix
            )
    return None
