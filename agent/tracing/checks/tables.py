"""Checks on the table itself: its rows, its type, which cell is written, and how it grows."""

import re

import numpy as np

from agent.analysis.findings import Finding, SourceLocation
from agent.analysis.formatting import format_number
from agent.tracing.analysis import TrainingAnalysis
from agent.tracing.checks.source_locations import (
    find_matching_lines,
    find_nearest_location,
    get_write_location,
    make_finding,
)
from agent.tracing.training_runs import TrainingRun

_MIN_MOVE_COUNT, _MIN_CONTINUOUS_MOVE_COUNT = 10, 1000
_MIN_GROWTH_WRITES, _MIN_GROWTH_RATIO = 500, 0.7


def _locate_table_creation(training: TrainingRun) -> SourceLocation:
    name = re.escape(training.table.name.rpartition(".")[2])
    lines = find_matching_lines(training.recording, rf"(?<![\w\]]){name}\s*=(?!=).*[(\[]")
    return find_nearest_location(lines, get_write_location(training))


def check_shared_rows(analysis: TrainingAnalysis) -> Finding | None:
    if not analysis.training.table.shares_rows:
        return None
    message = "gives every state the very same row, so each update changes them all"
    fix = "Make a new row for each state, as in [[0.0] * actions for _ in range(states)]."
    location, evidence = _locate_table_creation(analysis.training), "All its rows are one object."
    return make_finding("wrong-cell", location, message, 1, evidence, fix)


def check_integer_table(analysis: TrainingAnalysis) -> Finding | None:
    training, table, nodes = (
        analysis.training,
        analysis.training.table,
        analysis.updates.graph.nodes,
    )
    if "int" not in table.dtype_name:
        return None
    values = {x.write: nodes[x.root].value for x in analysis.updates.samples if x.root in nodes}
    if not nodes:  # Format 1 logs the right-hand side, and the sign of an augmented assignment.
        (metadata, columns), count = table.channels[table.channel[-1]], len(table.cell)
        right = columns[4][table.channel_row] if len(table.channels) == 1 else np.zeros(count)
        values = dict(
            enumerate(table.old * abs(metadata["sign"]) + right * (metadata["sign"] or 1))
        )
    write = next(
        (write for write, value in values.items() if abs(value - round(value)) > 1e-9), None
    )
    if write is None:
        return None
    step, location = int(training.step_of_write[write]), _locate_table_creation(training)
    message = "writes to" if location == get_write_location(training) else "makes"
    message += f" a table of whole numbers ({table.dtype_name}), which cuts off all decimals"
    evidence = f"At step {step + 1:,}, {analysis.format_step_cell(step)} should have become "
    evidence += f"{format_number(values[write])}, and became {format_number(table.new[write])}."
    fix = "Make it a table of floats, as with np.zeros(shape) or dtype=float."
    return make_finding("integer-table", location, message, step + 1, evidence, fix)


def check_updated_cell(analysis: TrainingAnalysis) -> Finding | None:
    training, mapping = analysis.training, analysis.mapping
    if not analysis.updates.bootstrapping or analysis.updates.trace_roots:
        return None
    row, is_written = training.written_row, training.write_index >= 0
    is_pair = is_written & np.roll(is_written, -1) & ~training.is_episode_end
    is_continuous = bool(np.all(training.next_state < 0))
    moves = is_pair & ((training.state != training.next_state) | is_continuous)
    if moves.sum() < (_MIN_CONTINUOUS_MOVE_COUNT if is_continuous else _MIN_MOVE_COUNT):
        return None
    if np.all(
        (row == np.roll(row, -1))[moves]
    ) and training.table.final_size > training.table.shape[2] - (row[0] == training.row[0]):
        message = "writes every update of an episode to the same row, though the agent moves on"
        fix = "At the end of each step, make the next state the current one."
    elif training.keys_are_states and np.all((row == training.next_row)[moves]):
        message = "updates the row of the state that the step led to"
        fix = "Update the state that the agent acted in, and only then move on to the next."
    elif training.delay == -1:
        message = "updates the cell of the next step, and not of the one just taken"
        fix = "Update the action just taken, and only then move on to the next."
    else:
        return None
    _, _, column = training.table.locate_cells(training.table.cell[training.write_index])
    state, action = mapping.state_of_row[row], mapping.action_of_column[column]
    differs = (
        is_written & (state >= 0) & ((state != analysis.states[0]) | (action != analysis.actions))
    )
    step = int(differs.argmax())
    evidence = f"That holds from the first step on, over {len(training):,} steps."
    if differs[step]:
        written = analysis.format_cell(state[step], action[step])
        evidence = f"First at step {step + 1:,}: it wrote {written}"
        evidence += f", where the step was about {analysis.format_step_cell(step)}."
    location = get_write_location(training, training.write_index[step])
    return make_finding("wrong-cell", location, message, step + 1, evidence, fix)


def check_unbounded_values(analysis: TrainingAnalysis) -> Finding | None:
    """Find positive rewards that are summed for ever, with no discount and no ending."""
    training, updates = analysis.training, analysis.updates
    is_endless = not training.terminated.any() and updates.rule.operator != "none"
    if updates.rule.gamma < 1 or not is_endless or len(updates.writes) < _MIN_GROWTH_WRITES:
        return None
    halves = np.array_split(training.table.new[updates.writes], 2)
    first, middle, last = float(training.table.old[updates.writes[0]]), *(x.max() for x in halves)
    if not last - middle > _MIN_GROWTH_RATIO * (middle - first) > 0:
        return None
    step = int(training.step_of_write[updates.writes[len(halves[0]) + halves[1].argmax()]])
    evidence = (
        f"γ is 1 and no episode terminates, so rewards add up for ever. The largest value was "
        f"{format_number(middle)} half-way through, and {format_number(last)} at the end."
    )
    fix = "End the episode at the goal, with the reward alone as the target, or make γ less than 1."
    location, message = get_write_location(training), "makes values that grow without bound"
    return make_finding("unbounded-values", location, message, step + 1, evidence, fix)
