"""Checks on which values of the table an update bootstraps from."""

from collections import Counter, defaultdict

import numpy as np

from agent.analysis.findings import Finding
from agent.tracing.analysis import TrainingAnalysis
from agent.tracing.checks.formula import locate_missing_part, report_update
from agent.tracing.graph import NO_NODE
from agent.tracing.update_samples import UpdateSample, is_close
from agent.tracing.verification import UpdateStatus
from envs.model import FloatArray

_MIN_SAMPLE_COUNT = 3
_NEXT_ROW_FIX = "Read the row of the state that the step led to."
_PROBLEMS = {
    "index": (
        "takes the best action's number, where it needs that action's value",
        "Use max in place of argmax.",
    ),
    "min": (
        "takes the next state's worst value, where it needs the best",
        "Use max in place of min.",
    ),
    "several rows": ("takes the maximum over several states", _NEXT_ROW_FIX),
    "own row": ("takes the next value from the state that the agent has just left", _NEXT_ROW_FIX),
    "other row": ("takes the next value from a state that the step did not lead to", _NEXT_ROW_FIX),
    "own table": (
        "takes the next value from the table that it updates",
        "Choose the action by this table, and take its value from the other.",
    ),
    "double": (
        "does not read the other table at this table's best action",
        "Choose the action by this table, and take its value from the other.",
    ),
    "next-action": (
        "learns from one next action, but the agent then takes another",
        "Choose the next action once, use it in the target, and take it on the next step.",
    ),
    "max": ("does not take the next state's best value", "Take the maximum over all its actions."),
    "missing": (
        "never counts the next state's value",
        "Add γ × the next value, except at an ending.",
    ),
}


def check_bootstrap(analysis: TrainingAnalysis) -> Finding | None:
    updates = analysis.updates
    if updates.rule.operator == "none":
        return None
    problems = defaultdict(list)
    for sample, status in zip(
        updates.samples, updates.verification.status[updates.positions], strict=True
    ):
        problem = sample.is_complete and _classify_bootstrap(analysis, sample)
        # These are wrong even where, as in a table of zeros, they give the correct number.
        is_structural = problem in ("index", "min", "several rows") or not updates.has_changes
        if problem and (status == UpdateStatus.WRONG or is_structural):
            problems[problem].append(sample)
    if not problems:
        return _check_illegal_actions(analysis)
    problem, samples = max(problems.items(), key=lambda item: len(item[1]))
    untraced_count = np.sum(updates.verification.status == UpdateStatus.WRONG) - len(
        updates.find_samples(UpdateStatus.WRONG)
    )
    if len(samples) + untraced_count * (problem != "missing") < _MIN_SAMPLE_COUNT:
        return None
    sample, code = samples[0], "sarsa-other-action" if problem == "next-action" else "wrong-target"
    terms = sorted(sample.bootstrap, key=lambda term: -term.weight)
    node = terms[0].node if terms else locate_missing_part(updates, sample, "bootstrap")
    if (
        problem in ("double", "max")
        and terms
        and terms[0].operation == "read"
        and not updates.is_fitted
    ):
        node = _find_action_choice(analysis, node)
    return report_update(analysis, code, sample, node, *_PROBLEMS[problem])


def _classify_bootstrap(analysis: TrainingAnalysis, sample: UpdateSample) -> str:
    """Return the key in `_PROBLEMS` for `sample`, or "" if its bootstrap is not at fault."""
    updates, training, table = analysis.updates, analysis.training, analysis.training.table
    position, operations = (
        updates.get_position(sample),
        {term.operation for term in sample.bootstrap},
    )
    if problems := operations & {"index", "min"}:
        return min(problems)
    step = updates.verification.step[position]
    end = min(step + updates.rule.step_count - 1, training.step_of_write[sample.write])
    # Where the weights are wrong, every number is, so only the cells that it read are evidence.
    has_evidence = updates.has_changes and not updates.has_other_constants
    if not sample.bootstrap:
        # A number of unknown origin may be a next value that tracing could not follow.
        known = {0, 1, updates.verification.reward[position], *(x.value for x in updates.declared)}
        is_known = not any(
            updates.graph.has_other_inputs(x, known, False)
            for x in sample.form.addends
            if x != NO_NODE
        )
        return "missing" if has_evidence and is_known and not training.is_episode_end[end] else ""
    table_index, row, _ = table.locate_cells(updates.get_cells(sample))
    written_table_index, own_row, _ = table.locate_cells(table.cell[sample.write])
    if step < 0 or not len(row) or (len(sample.bootstrap) > 1 and updates.wrong_weights):
        return ""
    if len(set(row.tolist())) > 1:
        return "several rows" if len(sample.bootstrap) == 1 else "own row"
    if not has_evidence and (training.delay != 0 or updates.replay_count):
        return ""  # Then it is not certain which step the update belongs to.
    if row[0] != training.next_row[end] >= 0:
        return "own row" if row[0] == own_row else "other row"
    if updates.rule.operator == "double" and table_index[0] == written_table_index:
        return "own table"
    is_other_value = not is_close(
        sample.bootstrap[0].value, updates.verification.bootstrap[position]
    )
    if operations == {"max"} == {updates.rule.operator} and len(row) == table.shape[2]:
        return ""  # It reads an earlier copy of the correct row.
    return (
        updates.rule.operator
        if has_evidence and is_other_value and updates.rule.operator in _PROBLEMS
        else ""
    )


def _find_action_choice(analysis: TrainingAnalysis, read: int) -> int:
    """Return the argmax that chose the action of `read`, if there is one just before it."""
    nodes = analysis.updates.graph.nodes
    earlier = [x for x in range(read - 1, read - 12, -1) if x in nodes]
    origins = (analysis.updates.graph.find_origin(tick) for tick in earlier)
    return next((x for x in origins if nodes[x].operation == "index"), read)


def _check_illegal_actions(analysis: TrainingAnalysis) -> Finding | None:
    updates, table, result = (
        analysis.updates,
        analysis.training.table,
        analysis.updates.verification,
    )
    is_plain_max = updates.rule.operator == "max" and updates.rule.step_count == 1
    if not (is_plain_max and analysis.training.has_steps and analysis.exploration.masks_actions):
        return None
    samples = [x for x in updates.bootstrapping if len(updates.get_cells(x)) == table.shape[2]]
    row = analysis.training.next_row[result.step]
    values = table.get_values_before(table.get_row_cells(0, row), updates.writes[:, None])
    legal_best = np.where(table.updated_mask[row], values, -np.inf).max(axis=1)
    is_affected = (result.status == UpdateStatus.CORRECT) & (result.discount > 0)
    is_affected &= np.isfinite(legal_best) & (result.bootstrap > legal_best)
    late = slice(len(row) // 2, None)  # Early on, a legal action may simply be untried.
    if (
        len(samples) < 0.9 * len(updates.bootstrapping)
        or not samples
        or is_affected[late].mean() < 0.2
    ):
        return None
    message = "takes the maximum over all actions, though the agent may choose only some"
    explanation = "The others keep their starting value, which hides every lower one."
    fix = "Take the maximum over the next state's legal actions."
    position, node = int(np.flatnonzero(is_affected)[-1]), samples[0].bootstrap[0].node
    return report_update(
        analysis,
        "wrong-target",
        samples[0],
        node,
        message,
        fix,
        explanation,
        position,
        "max({table}[{next_state}, legal_actions])",
    )


def check_expectation(analysis: TrainingAnalysis) -> Finding | None:
    """Check that Expected SARSA's probabilities are those of a policy in the next state."""
    updates, table = analysis.updates, analysis.training.table
    if updates.rule.operator != "expectation" or updates.is_fitted or updates.has_other_constants:
        return None
    counts, examples = Counter[str](), dict[str, UpdateSample]()
    for sample in updates.bootstrapping:
        _, row, _ = table.locate_cells(updates.get_cells(sample))
        rows = (
            np.array([row[0], table.locate_cells(table.cell[sample.write])[1]]) if len(row) else row
        )
        if not sample.is_complete or len(set(row.tolist())) != 1:
            continue
        values, own_values = table.get_values_before(
            table.get_row_cells(0, rows), np.array(sample.write)
        )
        weights = _get_action_weights(analysis, sample, values)
        favoured = weights >= weights.max() * (1 - 1e-9)
        if np.ptp(values) == 0:
            continue
        if is_close(weights.min(), weights.max()):
            kind = "uniform"
        elif values[favoured].max() == values.max():
            kind = "greedy"
        elif own_values[favoured].max() == own_values.max():
            kind = "own row"
        else:
            kind = "worst" if values[favoured].max() == values.min() else "other"
        counts[kind] += 1
        examples.setdefault(kind, sample)
    messages = {
        "own row": "weights the next values by the policy in the state that the agent has left",
        "worst": "gives the next state's worst action the highest probability",
        "uniform": "takes the plain mean of the next values, though the agent prefers the best",
    }
    for kind, message in messages.items():
        # A stored policy may lag behind the table, but then it is wrong in every way at times.
        others = (
            counts.total()
            - counts[kind]
            - (kind != "uniform") * (counts["greedy"] + counts["uniform"])
        )
        is_consistent = (
            counts[kind] >= _MIN_SAMPLE_COUNT
            and others <= 0.05 * counts[kind] + (kind == "worst") * counts["own row"]
        )
        if is_consistent and (kind != "uniform" or analysis.exploration.prefers_high_values):
            sample, fix = (
                examples[kind],
                "Weight each next action by its probability in the next state.",
            )
            node = (
                _find_policy_choice(analysis, sample)
                if kind != "uniform"
                else sample.bootstrap[0].node
            )
            fix += " For Q-learning, use max." * (kind == "uniform")
            position = updates.get_position(sample)
            return report_update(analysis, "wrong-target", sample, node, message, fix, "", position)
    return None


def _get_action_weights(
    analysis: TrainingAnalysis, sample: UpdateSample, values: FloatArray
) -> FloatArray:
    table, weights = analysis.training.table, np.zeros(len(values))
    for term in sample.bootstrap:
        columns = table.locate_cells(table.flat_cells[list(term.cells)])[2]
        if len(columns):
            weights[columns[np.argmin(abs(values[columns] - term.value))]] += term.weight
    return weights


def _find_policy_choice(analysis: TrainingAnalysis, sample: UpdateSample) -> int:
    """Return the last argmax before the bootstrap's weights were computed."""
    nodes, first = analysis.updates.graph.nodes, sample.bootstrap[0].node
    previous_write = int(analysis.training.tick[analysis.training.step_of_write[sample.write]])
    ticks = (x for x in range(sample.root, previous_write, -1) if x in nodes)
    return next((tick for tick in ticks if nodes[tick].operation == "index"), first)
