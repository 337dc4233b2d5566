"""Checks on eligibility traces, which are inferred from each write's share of the TD error."""

import numpy as np

from agent.analysis.findings import Finding, SourceLocation
from agent.tracing.analysis import TrainingAnalysis
from agent.tracing.checks.source_locations import (
    get_node_location,
    get_write_location,
    make_finding,
)
from agent.tracing.graph import READS
from agent.tracing.verification import UpdateStatus
from envs.model import FloatArray, IntArray

_MIN_COUNT = 3
_MIN_CHANGE = 1e-7  # Relative to the value. A smaller change is mostly rounding error.


def _get_last_visits(analysis: TrainingAnalysis, writes: IntArray) -> IntArray:
    """Return the latest step on the cell of each write, or -1."""
    training, count = analysis.training, np.int64(len(analysis.training))
    keys, cells = np.sort(training.cell * count + np.arange(count)), training.table.cell[writes]
    visits = keys[
        np.searchsorted(keys, cells * count + training.step_of_write[writes], "right") - 1
    ]
    return np.where(visits // count == cells, visits % count, -1)


def _list_changes(analysis: TrainingAnalysis) -> tuple[IntArray, FloatArray]:
    table, is_checked = (
        analysis.training.table,
        analysis.updates.trace_roots and analysis.training.has_steps,
    )
    change = table.new - table.old.astype(float)
    is_change = table.is_update & (abs(change) > _MIN_CHANGE * abs(table.old)) & bool(is_checked)
    writes = np.flatnonzero(is_change & (analysis.training.step_of_write >= 0))
    return writes, change[writes]


def check_cleared_traces(analysis: TrainingAnalysis) -> Finding | None:
    training, writes = analysis.training, _list_changes(analysis)[0]
    steps, visits = training.step_of_write[writes], _get_last_visits(analysis, writes)
    is_stale = (visits >= 0) & (training.episode[visits] < training.episode[steps])
    if is_stale.sum() < _MIN_COUNT:
        return None
    step, visit = int(steps[is_stale][0]), int(visits[is_stale][0])
    evidence = (
        f"First at step {step + 1:,}: it changed {analysis.format_step_cell(visit)}, which was "
        f"last visited at step {visit + 1:,}, in an earlier episode."
    )
    message, fix = (
        "uses traces from earlier episodes",
        "Set all traces to 0 when an episode starts.",
    )
    return make_finding("traces", get_write_location(training), message, step + 1, evidence, fix)


def check_trace_decay(analysis: TrainingAnalysis) -> Finding | None:
    """Check that at each step, an unvisited cell's trace falls by γλ, for λ in [0, 1]."""
    training, updates, result = analysis.training, analysis.updates, analysis.updates.verification
    writes, changes = _list_changes(analysis)
    if not len(writes) or (updates.explained_fraction or 0) < 0.9:
        return None
    errors, is_correct = np.full(len(training), np.nan), result.status == UpdateStatus.CORRECT
    targets = result.reward + np.nan_to_num(result.discount * result.bootstrap)
    errors[result.step[is_correct]] = (targets - training.table.old[updates.writes])[is_correct]
    order = np.lexsort((writes, training.table.cell[writes]))
    writes, steps = writes[order], training.step_of_write[writes[order]]
    traces, cells = changes[order] / errors[steps], training.table.cell[writes]
    is_pair = (np.diff(cells) == 0) & (np.diff(steps) == 1) & (training.cell[steps] != cells)[1:]
    ratios = (traces[1:] / traces[:-1])[is_pair]
    ratios = ratios[np.isfinite(ratios)]
    if len(ratios) < _MIN_COUNT or 0 <= np.median(ratios) <= updates.rule.gamma * (1 + 1e-4):
        return None
    step = int(steps[1:][is_pair].min()) + 1
    message = f"multiplies the traces by {np.median(ratios):.4g} at each step"
    evidence = f"They should fall by γ × λ, which is from 0 to {updates.rule.gamma:g}."
    fix = "Multiply every trace by γ × λ after each step."
    return make_finding("traces", _locate_decay(analysis), message, step, evidence, fix)


def _locate_decay(analysis: TrainingAnalysis) -> SourceLocation:
    """Return the line that last wrote the trace of a cell that was not just visited."""
    graph, cells = analysis.updates.graph, analysis.training.table.group.cells
    for root in analysis.updates.trace_roots:
        for tick in graph.iter_subgraph(root):
            node = graph.nodes[tick]
            if (
                node.operation in READS
                and node.cell not in cells
                and node.value
                and node.left in graph.nodes
            ):
                return get_node_location(graph, node.left)
    return get_write_location(analysis.training)
