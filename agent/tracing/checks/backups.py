"""Checks on a planner's Bellman backups."""

from collections.abc import Iterator
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from agent.analysis.findings import Finding, SourceLocation
from agent.analysis.formatting import format_number
from agent.tracing.checks.constants import find_gamma_mismatch
from agent.tracing.checks.source_locations import (
    find_matching_lines,
    get_node_location,
    make_finding,
)
from agent.tracing.formulas import format_expression
from agent.tracing.graph import ARITHMETIC
from agent.tracing.planner import Backup, Branch, PlannerAnalysis
from agent.tracing.planner_model import BranchMatch, PlannerModel
from agent.tracing.transitions import format_atoms

_TOLERANCE = 1e-6
_MAX_LOST_PROBABILITY = (
    0.05  # A distribution such as Poisson's is cut off, and sums to less than 1.
)
_MAX_TERMS = 4
_TERM_MESSAGES = {
    "index": "takes the best action's number, where it needs that action's value",
    "product": "multiplies or divides by a value from the table",
    "min": "takes the next state's worst value",
}
_WEIGHT_FIX = "Sum p × (reward + γ × next value) over all outcomes of the action."


class _Problem(NamedTuple):
    node: int
    message: str
    evidence: str = ""
    code: str = "wrong-target"
    fix: str = _WEIGHT_FIX
    is_missing_outcomes: bool = False


def check_planner(planner: PlannerAnalysis) -> list[Finding]:
    """Return the first finding on each line."""
    findings: dict[SourceLocation | None, Finding] = {}
    for finding in (
        *_check_discount(planner),
        *_check_backups(planner),
        *_check_actions(planner),
        *_check_improvement(planner),
    ):
        findings.setdefault(finding.location, finding)
    return sorted(findings.values(), key=lambda finding: not finding.fault)


def _check_backups(planner: PlannerAnalysis) -> Iterator[Finding]:
    """Yield the first finding of each kind, for the backups and for the policy improvements."""
    for backups in (planner.backups, planner.improvements):
        reported = set()
        for backup in backups:
            model, matches = planner.matches.get(backup.node, (None, []))
            if backup.operation == "min" and model and "min" not in reported:
                reported.add("min")
                message = "takes the worst action, where it needs the best"
                yield _report(
                    planner,
                    backup,
                    backup.branches[0],
                    _Problem(backup.root, message, fix="Use max, not min."),
                )
            for branch, match in zip_longest(backup.branches, matches):
                problem = _find_wrong_term(branch, model) or _find_wrong_sum(
                    planner, branch, model, match
                )
                if problem and problem.code not in reported:
                    reported.add(problem.code)
                    yield _report(planner, backup, branch, problem)


def _find_wrong_term(branch: Branch, model: PlannerModel | None) -> _Problem | None:
    # Without a model, a minimum may be that of a cost.
    terms = (
        x
        for x in branch.form.terms
        if x.operation in _TERM_MESSAGES and (model or x.operation != "min")
    )
    return next((_Problem(term.node, _TERM_MESSAGES[term.operation]) for term in terms), None)


def _find_wrong_sum(
    planner: PlannerAnalysis, branch: Branch, model: PlannerModel | None, match: BranchMatch | None
) -> _Problem | None:
    actual = {format_atoms(key): weight for key, weight in branch.weights.items()}
    evidence = f"It computes {_format_sum(branch.form.constant, actual)}."
    if model and match:
        expected = {model.world.get_state_name(state): w for state, w in match.weights.items()}
        evidence += f" The nearest Bellman backup is {_format_sum(match.reward, expected)}."
    if _is_improper(weights := [term.weight for term in branch.form.terms]):
        message = f"gives the next values a total weight of {format_number(branch.total_weight)}"
        message = "gives a next value a negative weight" if min(weights) < 0 else message
        return _Problem(_locate_weights(planner, branch), message, evidence)
    # In a first sweep, the values may come from an array that is not yet part of the table.
    if not (model and match) or (planner.group.is_recurrent and match.weights and not weights):
        return None
    if match.has_wrong_weights:
        is_partial = 0 < len(branch.weights) < len(match.weights)
        is_partial &= branch.total_weight < sum(match.weights.values())
        message = "does not weight each next state by γ × its probability"
        message = message if weights else "never counts the next state's value"
        message = "leaves out some outcomes" if is_partial else message
        return _Problem(
            _locate_weights(planner, branch), message, evidence, is_missing_outcomes=is_partial
        )
    if match.terminal_state is not None:
        state = model.world.get_state_name(match.terminal_state)
        evidence = f"The episode ends in state {state}, but the value of that state is not 0."
        message = "counts a next value after the episode has ended"
        fix = "When an outcome ends the episode, count its reward alone."
        return _Problem(branch.form.terms[0].node, message, evidence, "bootstraps-past-end", fix)
    if not match.has_wrong_reward:
        return None
    known = {
        value for rows in model.outcomes.values() for row in rows for value in (row[1], row[3])
    }
    known |= {0, 1, *match.policy.tolist(), *(x.value for x in planner.declared if x.role)}
    if any(planner.graph.has_other_inputs(addend, known) for addend in branch.form.addends):
        message = "plans with other rewards than the world pays"
        return _Problem(branch.node, message, evidence, "reward-changed", fix="")
    message = "does not weight each reward by its probability"
    return _Problem(_locate_weights(planner, branch), message, evidence)


def _is_improper(weights: list[float]) -> bool:
    return min(weights, default=0) < 0 or sum(weights) > 1 + _TOLERANCE


def _locate_weights(planner: PlannerAnalysis, branch: Branch) -> int:
    """Return the first operation whose weights are impossible, or else the first of all."""
    nodes, form = planner.graph.nodes, branch.form
    operations = [
        tick
        for tick in sorted(set(form.weights) - set(form.addends))
        if nodes[tick].operation in ARITHMETIC
    ]
    for tick in operations[:200]:
        if _is_improper([term.weight for term in planner.linearizer.linearize(tick).terms]):
            return tick
    return next(iter(operations), planner.graph.find_origin(branch.node))


def _check_discount(planner: PlannerAnalysis) -> Iterator[Finding]:
    """Check the total weight of the next values, which needs no model."""
    backup = max(planner.backups, key=lambda x: max(branch.total_weight for branch in x.branches))
    branch, gamma = max(backup.branches, key=lambda x: x.total_weight), planner.gamma
    if _is_improper([term.weight for term in branch.form.terms]) or not planner.group.is_recurrent:
        return
    if _find_wrong_term(branch, planner.model):
        return  # Such a term has no meaningful weight.
    node, constants = _locate_weights(planner, branch), [1.0, *(x.value for x in planner.factors)]
    is_near = any(0 <= 1 - gamma.value / value < _MAX_LOST_PROBABILITY for value in constants)
    has_own_gamma = any(
        x.role == "gamma" and 0 <= 1 - gamma.value / x.value + _TOLERANCE < _MAX_LOST_PROBABILITY
        for x in planner.factors
    )
    mismatch = (
        None
        if has_own_gamma
        else find_gamma_mismatch(gamma, gamma, planner.factors, planner.declared)
    )
    if mismatch and (not planner.model or gamma.value == 1 or gamma.role):
        yield _report(
            planner,
            backup,
            branch,
            _Problem(node, mismatch.message, "", "wrong-constant", mismatch.fix),
        )
    elif not (is_near or planner.model or gamma.name):
        message = (
            f"gives the next values a total weight of at most {format_number(gamma.value)}, not γ"
        )
        yield _report(planner, backup, branch, _Problem(node, message))
    elif all(set(x.weights) <= {item.key} for item in planner.backups for x in item.branches):
        message = "takes every next value from the state that it updates"
        yield _report(planner, backup, branch, _Problem(branch.form.terms[0].node, message))


def _check_actions(planner: PlannerAnalysis) -> Iterator[Finding]:
    """Find an action that value iteration never considers."""
    backups = [x for x in planner.backups if x.operation and x.node in planner.matches]
    matches = [match for backup in backups for match in planner.matches[backup.node][1]]
    if not (model := planner.model) or not matches or any(match.error for match in matches):
        return
    missing = np.flatnonzero(sum(match.policy for match in matches) == 0)
    branch_count = max(len(backup.branches) for backup in backups)
    if len(missing) and branch_count + len(missing) == len(model.world.actions):
        message = f"never considers the action {model.world.actions[missing[0]]}"
        fix = "Take the maximum over all actions."
        yield _report(
            planner, backups[0], backups[0].branches[0], _Problem(backups[0].root, message, fix=fix)
        )


def _check_improvement(planner: PlannerAnalysis) -> Iterator[Finding]:
    """Find a policy improvement that compares the actions without reading the values."""
    graph, model = planner.graph, planner.model
    if not model or planner.improvements or planner.rule_name == "value-iteration":
        return
    first_tick, last_tick = planner.backups[0].node, planner.group.tick[-1]
    for tick in (tick for tick in graph.find_nodes("index") if first_tick < tick < last_tick):
        sums = graph.list_candidates(graph.nodes[tick].left, lambda tick: False)
        inputs = (node for item in sums for node in graph.iter_subgraph(item, ()))
        reads_values = any(graph.nodes[node].cell in planner.group.cells for node in inputs)
        is_computed = all(graph.nodes[item].operation in ARITHMETIC for item in sums)
        if is_computed and len(sums) == len(model.world.actions) and not reads_values:
            location, message = (
                get_node_location(graph, sums[0]),
                "compares the actions without the next states' values",
            )
            evidence = f"So the policy does not depend on `{planner.name}`."
            yield make_finding("wrong-target", location, message, None, evidence, _WEIGHT_FIX)
            return


def _format_sum(reward: float, weights: dict[str, float]) -> str:
    terms = [f"{format_number(weight)} × V({state})" for state, weight in sorted(weights.items())]
    return " + ".join(
        [format_number(reward), *terms[:_MAX_TERMS], *["…"] * (len(terms) > _MAX_TERMS)]
    )


def _report(planner: PlannerAnalysis, backup: Backup, branch: Branch, problem: _Problem) -> Finding:
    location, formulas = get_node_location(planner.graph, problem.node), None
    if problem.is_missing_outcomes:
        location = _locate_outcome_choice(planner, location)
    subject, is_fault = "an improvement of the policy", problem.code != "reward-changed"
    if backup.key is not None:
        subject = f"the backup of {planner.name}[{format_atoms(backup.key)}]"
        formulas = _format_formulas(planner, branch, problem.node) if is_fault else None
    evidence = f"First in {subject}. {problem.evidence}".rstrip()
    details = {"expression": planner.graph.get_text(problem.node), "formulas": formulas}
    return make_finding(
        problem.code, location, problem.message, None, evidence, problem.fix, is_fault, **details
    )


def _format_formulas(planner: PlannerAnalysis, branch: Branch, node: int) -> tuple[str, str]:
    """Return the sum that `branch` computes, and the expected one."""
    inlined = set(branch.form.weights) - set(branch.form.addends) | {node}
    operations = [tick for tick in inlined if planner.graph.nodes[tick].operation in ARITHMETIC]
    actual = format_expression(planner.graph, max(operations, default=node), inlined)
    gamma = next((constant.name for constant in planner.declared if constant.role == "gamma"), "γ")
    value = f"{planner.name}[next_state]"
    value = f"max({value})" if planner.has_actions else value
    return actual, f"sum(p * (reward + {gamma} * {value}))"


def _locate_outcome_choice(planner: PlannerAnalysis, location: SourceLocation) -> SourceLocation:
    """Return the line just before `location` that picks one outcome by its index, if any."""
    lines = find_matching_lines(planner.recording, r"=.*\]\[-?\d\]")
    is_near = [x.source == location.source and 0 <= location.line - x.line < 4 for x in lines]
    return lines[is_near.index(True)] if any(is_near) else location
