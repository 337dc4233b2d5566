"""The check on an update's weights, and the report that sets it beside the expected update."""

import ast
import re

import numpy as np

from agent.analysis.findings import Finding, SourceLocation
from agent.analysis.formatting import format_number
from agent.tracing.analysis import TrainingAnalysis
from agent.tracing.checks.source_locations import (
    get_node_location,
    get_site_location,
    get_write_location,
    iter_syntax_nodes,
    make_finding,
)
from agent.tracing.equations import format_equations
from agent.tracing.formulas import format_expression, get_target_text
from agent.tracing.graph import ARITHMETIC, NO_NODE, Graph
from agent.tracing.least_squares import get_inputs
from agent.tracing.update_analysis import UpdateAnalysis
from agent.tracing.update_samples import UpdateSample, is_close
from agent.tracing.verification import UpdateStatus
from agent.tracing.weights import get_reward_weight, locate_wrong_weight, select_example

_BOOTSTRAP_TEXTS = {
    "max": "max({table}[{next_state}])",
    "next-action": "{table}[{next_state}, next_action]",
    "expectation": "sum(policy[{next_state}] * {table}[{next_state}])",
    "double": "other_table[{next_state}, argmax({table}[{next_state}])]",
}


def check_weights(analysis: TrainingAnalysis) -> Finding | None:
    updates = analysis.updates
    if not updates.wrong_weights:
        return None
    graph, sample = updates.graph, select_example(updates.wrong_weights)
    alpha, discount = updates.alpha_range[0].value, updates.discount
    parts = [("the old value", sample.old_weight, "1 - α", 1 - alpha)]
    if sample.form.addends and (updates.rule.step_count == 1 or not sample.bootstrap):
        weight = get_reward_weight(graph, sample.form, (alpha, discount))
        parts.append(
            ("the reward" if updates.rule.step_count == 1 else "the return", weight, "α", alpha)
        )
    if sample.bootstrap and updates.rule.operator != "none":
        parts.append(("the next value", sample.bootstrap_weight, "α × γ", alpha * discount))
    wrong_parts = [
        f"{name} a weight of {format_number(weight)}, not {symbol} = {format_number(expected)}"
        for name, weight, symbol, expected in parts
        if not is_close(weight, expected)
    ]
    message = f"gives {', and '.join(wrong_parts)}" if wrong_parts else "adds an extra term"
    node = sample.root
    if any(term.operation == "product" for term in sample.bootstrap):
        message = "multiplies or divides by a value from the table"
    if not updates.is_fitted:
        node = locate_wrong_weight(updates.linearizer, sample, alpha, updates.rule)
        is_bare = not (sample.bootstrap or sample.form.addends)
        is_unlocated = node == sample.root or (updates.trace_roots and wrong_parts)
        is_product = any(term.operation == "product" for term in sample.bootstrap)
        if is_bare or (is_unlocated and sample.old_weight == 1 and not is_product):
            node = locate_missing_part(updates, sample, "old value")
    return report_update(analysis, "wrong-target", sample, node, message)


def locate_missing_part(updates: UpdateAnalysis, sample: UpdateSample, part: str) -> int:
    """Return the node to which the "old value", "reward" or "bootstrap" should have been added."""
    graph = updates.graph
    if updates.is_fitted:
        return NO_NODE
    operations = [x for x in sorted(sample.form.weights) if graph.nodes[x].operation in ARITHMETIC]
    if part == "reward" and sample.bootstrap:
        for tick in operations:
            terms = updates.linearizer.linearize(tick).terms
            if (
                set(sample.bootstrap)
                and len(terms) >= len(sample.bootstrap)
                and sum(x.weight for x in terms) < 1 - 1e-9
            ):
                return tick if tick > sample.bootstrap[0].node else sample.root
    if part == "bootstrap" and sample.form.addends:
        addend = max(sample.form.addends)
        for tick in [addend, *graph.get_operands(addend)]:
            if is_close(
                graph.nodes[tick].value, sample.constant / (sample.alpha or 1)
            ) and _is_assigned(updates, tick):
                return graph.nodes[tick].left
        return next((tick for tick in operations if tick >= addend), sample.root)
    if not (sample.bootstrap or sample.form.addends):
        variables = [tick for tick in sorted(sample.form.weights) if _is_assigned(updates, tick)]
        is_shared = len(sample.form.terms) == 1  # Then the variable is just the old value.
        return graph.nodes[variables[0]].left if variables and not is_shared else sample.root
    for tick in sorted(set(sample.form.weights) - set(sample.form.addends), reverse=True):
        # With traces, the shared error must hold the old value. Otherwise a mere copy is suspect.
        left = graph.nodes[tick].left
        is_old_value = graph.find_origin(tick, updates.linearizer.is_table_read) in {
            x.node for x in sample.form.terms
        }
        if (
            _is_assigned(updates, tick)
            and not is_old_value
            and (updates.trace_roots or graph.nodes[left].operation == "name")
        ):
            return left
    return sample.root


def locate_first_use(graph: Graph, sample: UpdateSample) -> int:
    """Return the first operation on the bootstrap."""
    ticks = (tick for tick in sorted(sample.form.weights) if tick > sample.bootstrap[0].node)
    return next(
        (
            tick
            for tick in ticks
            if graph.nodes[tick].operation in ARITHMETIC and tick not in sample.form.addends
        ),
        sample.root,
    )


def _is_assigned(updates: UpdateAnalysis, tick: int) -> bool:
    """Return whether the node `tick` is a variable whose value is from a traced assignment."""
    graph, node = updates.graph, updates.graph.nodes[tick]
    if node.operation != "name" or node.left not in graph.nodes:
        return False
    pattern = rf"\s*{re.escape(graph.get_text(tick))}\s*[-+*/]?="
    return bool(re.match(pattern, get_node_location(graph, node.left).text))


def locate_node(analysis: TrainingAnalysis, sample: UpdateSample, node: int) -> SourceLocation:
    if not analysis.updates.is_fitted and node != NO_NODE:
        return get_node_location(analysis.updates.graph, node)
    return get_write_location(analysis.training, sample.write)


def locate_fitted_bootstrap(
    analysis: TrainingAnalysis, samples: list[UpdateSample]
) -> SourceLocation:
    """Return the line of the logged input that holds the bootstrap, in a recording of format 1."""
    table, writes = analysis.training.table, np.array([sample.write for sample in samples])
    lines = dict(table.channels[table.channel[writes[0]]].metadata.get("inputs", ()))
    location, values = (
        get_write_location(analysis.training, writes[0]),
        [x.bootstrap[0].value for x in samples],
    )
    inputs = get_inputs(analysis.training, writes).items()
    matches = [lines.get(text) for text, column in inputs if np.allclose(column, values)]
    return location._replace(line=min(filter(None, matches), default=location.line))


def describe_wrong_update(analysis: TrainingAnalysis, position: int) -> tuple[int, str]:
    """Return the number of the step at which a write was made, and the write's arithmetic."""
    training, table, mapping = analysis.training, analysis.training.table, analysis.mapping
    write = analysis.updates.writes[position]
    _, row, column = table.locate_cells(table.cell[write])
    cell = analysis.format_cell(
        int(mapping.state_of_row[row]), int(mapping.action_of_column[column])
    )
    step = int(training.step_of_write[write]) + 1
    prefix = f"First at {'step' if training.has_steps else 'update'} {step:,}: {cell} became"
    equations = format_equations(analysis.updates, position)
    if equations and equations.actual != equations.expected:
        return step, f"{prefix} {equations.actual}. It should be {equations.expected}."
    return step, f"{prefix} {format_number(table.new[write])}."


def report_update(
    analysis: TrainingAnalysis,
    code: str,
    sample: UpdateSample,
    node: int,
    message: str,
    fix: str = "",
    explanation: str = "",
    position: int | None = None,
    template: str = "{}",
) -> Finding:
    """Return a fault at the sub-expression `node`, with the numbers of the first wrong write.

    `template` turns the usual bootstrap into the expected one.
    """
    updates = analysis.updates
    graph, is_wrong = updates.graph, updates.verification.status == UpdateStatus.WRONG
    if position is None:
        position = int(is_wrong.argmax()) if is_wrong.any() else updates.get_position(sample)
    step, evidence = describe_wrong_update(analysis, position)
    if node == sample.root != NO_NODE:
        node = graph.find_origin(node, updates.linearizer.is_table_read)
    location, details = locate_node(analysis, sample, node), {}
    if not updates.is_fitted:
        old = get_target_text(graph, int(updates.table.tick[sample.write]))
        inlined = {x for x in sample.form.weights if x not in sample.form.addends}
        actual = format_expression(graph, sample.root, inlined)
        formulas = actual, _format_expected(analysis, sample, old, template)
        details = {"expression": graph.get_text(node), "formulas": formulas}
    elif sample.bootstrap and not updates.has_other_constants:
        location = locate_fitted_bootstrap(analysis, updates.bootstrapping)
    evidence = f"{evidence} {explanation}".rstrip()
    return make_finding(code, location, message, step, evidence, fix, **details)  # type: ignore[arg-type]


def _get_next_state_name(analysis: TrainingAnalysis) -> str:
    """Return the variable that the program unpacks the next state into."""
    training, index = analysis.training, analysis.training.transitions.state_index
    for node in iter_syntax_nodes(get_site_location(analysis.recording, training.get_call_site(0))):
        target = node.targets[0] if isinstance(node, ast.Assign) else None
        if isinstance(target, ast.Tuple) and training.has_steps and index < len(target.elts):
            return ast.unparse(target.elts[index])
    return "next_state"


def _format_expected(
    analysis: TrainingAnalysis, sample: UpdateSample, old: str, template: str
) -> str:
    """Return the textbook update, with the program's own name for each part that it has."""
    updates, graph = analysis.updates, analysis.updates.graph
    alpha, gamma = (x.name or f"{x.value:g}" for x in (updates.alpha_range[0], updates.gamma))
    alpha = alpha if re.fullmatch(r"[\w.]+", alpha) else f"({alpha})"
    position, count = updates.get_position(sample), updates.rule.step_count
    if updates.rule.operator == "none":
        return "mean(returns)" if updates.is_mean else f"{old} + {alpha} * (G - {old})"
    reward, value = updates.verification.reward[position], updates.verification.bootstrap[position]
    variables = [x for x in sorted(sample.form.addends) if graph.nodes[x].operation == "name"]
    rewards = [
        graph.get_text(x) for x in variables if graph.nodes[x].value == reward and count == 1
    ]
    rewards += [
        "reward" if count == 1 else f"sum({gamma} ** k * rewards[k] for k in range({count}))"
    ]
    table = re.sub(r"(\.\w+)?\[.*" if ".loc" in old else r"\[.*", "", old)
    usual = (
        _BOOTSTRAP_TEXTS[updates.rule.operator]
        if updates.table.has_actions
        else "{table}[{next_state}]"
    )
    is_correct = updates.has_other_constants or template != "{}"
    is_correct = is_correct and len(sample.bootstrap) == 1 and bool(sample.bootstrap[0].cells)
    names = {"table": table, "next_state": _get_next_state_name(analysis)}
    bootstrap = usual.format(**names)
    if is_correct and sample.bootstrap[0].value == value:
        bootstrap = graph.get_text(sample.bootstrap[0].node)
    bootstrap = template.format(bootstrap, **names)
    gamma += f" ** {count}" * (count > 1)
    return f"{old} + {alpha} * ({rewards[0]} + {gamma} * {bootstrap} - {old})"
