"""The comparison of the α and γ that an update uses with those that the program declares."""

from typing import NamedTuple

import numpy as np

from agent.analysis.findings import Finding
from agent.tracing.analysis import TrainingAnalysis
from agent.tracing.checks.formula import locate_first_use, locate_node, report_update
from agent.tracing.checks.returns import locate_return
from agent.tracing.checks.source_locations import make_finding
from agent.tracing.constants import Constant, find_constant, infer_role
from agent.tracing.graph import NO_NODE, Graph
from agent.tracing.training_runs import TrainingRun
from agent.tracing.update_samples import UpdateSample, is_close
from agent.tracing.weights import locate_wrong_weight, select_example

_MIN_OUTCOMES_PER_CELL = 1.2  # The mean above which an environment counts as stochastic.
_MAX_TYPICAL_ALPHA = 0.5


class Mismatch(NamedTuple):
    alpha: Constant  # `alpha` and `gamma` are the expected values.
    gamma: Constant
    message: str  # A predicate that follows a source location, as in "Line 15 ...".
    fix: str
    node: int = NO_NODE  # The wrong constant, if the update has one.
    is_fault: bool = True
    code: str = "wrong-constant"


def _find_value(constants: list[Constant], role: str, value: float) -> Constant | None:
    return next((x for x in constants if x.role == role and is_close(x.value, value)), None)


def find_gamma_mismatch(
    alpha: Constant, gamma: Constant, factors: list[Constant], declared: list[Constant]
) -> Mismatch | None:
    """`factors` are the numbers that the update is computed from."""
    used = [constant for constant in factors if constant.role == "gamma"]
    expected = next(
        iter(used + [constant for constant in declared if constant.role == "gamma"]), None
    )
    if not expected or _find_value(used or declared, "gamma", gamma.value):
        return None
    fix = f"Multiply the next value by {expected.name}."
    if gamma.role:
        return Mismatch(alpha, expected, f"uses {gamma} where γ belongs", fix, gamma.node)
    if used or gamma.value == 1 or is_close(gamma.value, 1 - expected.value):
        message = f"discounts by {gamma.value:.6g}, though the program declares {expected}"
        return Mismatch(
            alpha, expected, message, fix, code="wrong-target" if used else "wrong-constant"
        )
    return None


def _find_mismatch(analysis: TrainingAnalysis, samples: list[UpdateSample]) -> Mismatch | None:
    """Check the constants of `samples`, which are those of one statement."""
    updates, declared = analysis.updates, analysis.updates.declared
    alpha, last_alpha = updates.get_alpha_range(samples)
    gamma, factors = updates.gamma, updates.list_factors(samples)
    if updates.rule.step_count == 1 and samples[0].bootstrap and samples[0].alpha:
        gamma = find_constant(factors, samples[0].bootstrap_weight / samples[0].alpha, "gamma")
    has_gamma = samples[0].bootstrap or (updates.is_gamma_known and updates.rule.operator == "none")
    as_gamma, as_alpha = (
        _find_value(declared, "alpha", gamma.value),
        _find_value(declared, "gamma", alpha.value),
    )
    is_consistent = (
        _find_value(declared, "alpha", alpha.value) and alpha.role == "alpha" and not as_alpha
    )
    if (
        as_gamma
        and as_alpha
        and alpha.value != gamma.value
        and not updates.is_mean
        and not is_consistent
    ):
        message = f"has α and γ the wrong way round: α is {as_alpha}, and γ is {as_gamma}"
        return Mismatch(
            as_gamma, as_alpha, message, "Swap them.", _find_renaming(updates.graph, alpha)
        )
    # If α is misplaced, the bootstrap's weight is no evidence about γ.
    is_alpha_misplaced = alpha.value == 1 and any(
        x.role == "alpha" and x.value < 1 for x in factors
    )
    if (
        has_gamma
        and not (is_alpha_misplaced and samples[0].bootstrap and updates.rule.step_count > 1)
        and (mismatch := find_gamma_mismatch(alpha, gamma, factors, declared))
    ):
        return mismatch
    expected = next((constant for constant in declared if constant.role == "alpha"), None)
    if (
        not expected
        or _find_value(declared, "alpha", alpha.value)
        or alpha != last_alpha
        or updates.is_mean
    ):
        return None
    fix = f"Move a share {expected.name} of the way to the target."
    if alpha.role in ("gamma", "epsilon"):
        return Mismatch(expected, gamma, f"uses {alpha} where α belongs", fix)
    if is_close(expected.value, 1 - alpha.value):
        message = f"gives {expected} to the old value, so α is really {alpha.value:.6g}"
        return Mismatch(expected, gamma, message, fix, is_fault=alpha.value > _MAX_TYPICAL_ALPHA)
    # A separate statement for the last step may set the value to the reward.
    if alpha.value == 1 and has_gamma:
        message = f"replaces the value with the target, though the program declares {expected}"
        return Mismatch(expected, gamma, message, fix, is_fault=_is_stochastic(analysis.training))
    return None


def _find_renaming(graph: Graph, alpha: Constant) -> int:
    """Return the node at which the value of `alpha` last had the name of γ, as in a call."""
    tick = alpha.node
    while tick in graph.nodes and graph.nodes[tick].operation == "name":
        if infer_role(graph.get_text(tick)) == "gamma":
            return tick
        tick = graph.nodes[tick].left
    return alpha.node


def check_update_constants(analysis: TrainingAnalysis) -> Finding | None:
    updates = analysis.updates
    for samples in () if updates.wrong_weights else updates.group_by_statement():
        if not (mismatch := _find_mismatch(analysis, samples)):
            continue
        sample, node = select_example(samples), mismatch.node
        if node == NO_NODE and not updates.is_fitted:
            node = _locate_constant(analysis, sample, mismatch)
        if not mismatch.is_fault:
            location, evidence = locate_node(analysis, sample, node), "That may be meant."
            return make_finding(
                "wrong-constant", location, mismatch.message, None, evidence, fault=False
            )
        updates.expect_constants(mismatch.alpha, mismatch.gamma)
        return report_update(analysis, mismatch.code, sample, node, mismatch.message, mismatch.fix)
    return None


def _locate_constant(analysis: TrainingAnalysis, sample: UpdateSample, mismatch: Mismatch) -> int:
    updates, rule = analysis.updates, analysis.updates.rule._replace(gamma=mismatch.gamma.value)
    if sample.alpha == 1 != mismatch.alpha.value:
        return sample.root
    if not is_close(sample.alpha, mismatch.alpha.value) or (
        rule.step_count == 1 and sample.bootstrap
    ):
        return locate_wrong_weight(updates.linearizer, sample, mismatch.alpha.value, rule)
    if sample.bootstrap:
        return locate_first_use(updates.graph, sample)
    return locate_return(analysis, updates.samples)


def _is_stochastic(training: TrainingRun) -> bool:
    """Return whether the observed transitions are stochastic. Otherwise α = 1 is correct."""
    is_known = (training.cell >= 0) & (training.next_row >= 0) & training.has_steps
    cell = training.cell[is_known].astype(np.int64)
    outcomes = np.unique(cell * training.table.shape[1] + training.next_row[is_known])
    return training.row_of_state is not None and len(outcomes) > _MIN_OUTCOMES_PER_CELL * len(
        np.unique(cell)
    )
