"""The reasons for which a table's updates cannot be judged."""

import numpy as np

from agent.tracing.analysis import TrainingAnalysis
from agent.tracing.graph import NO_NODE
from agent.tracing.table_layout import MAX_DELAY
from agent.tracing.verification import UpdateStatus

_MIN_EXPLAINED_FRACTION, _MAX_UNPAIRED_FRACTION = 0.95, 0.2
_INSPECTED_SAMPLE_COUNT = 5  # Later returns may begin outside their tracing window.


def find_unsupported_reason(analysis: TrainingAnalysis) -> str:
    """Return why the updates may follow a valid rule that has other invariants, or ""."""
    if not analysis.updates.samples:
        return "its updates could neither be traced nor fitted"
    return (
        _describe_other_target(analysis)
        or _describe_unknown_return(analysis)
        or _describe_other_schedule(analysis)
    )


def _describe_other_target(analysis: TrainingAnalysis) -> str:
    updates, table = analysis.updates, analysis.training.table
    terms = [term for sample in updates.bootstrapping for term in sample.bootstrap]
    operations = {term.operation: term.node for term in reversed(terms)}
    if "opaque" in operations:
        return (
            f"its target is not linear in the table: {updates.graph.get_text(operations['opaque'])}"
        )
    if "min" in operations and analysis.exploration.prefers_low_values:
        return "it minimises a cost"
    if any(term.weight < 0 for term in terms) and _is_game(analysis):
        return "it subtracts the values of other states, as self-play and batch updating do"
    if _reads_several_states(analysis) or ("max" in operations and not table.has_actions):
        return "its target mixes the values of several states"
    has_no_reward = not any(sample.constant for sample in updates.samples)
    if (
        has_no_reward
        and table.preset_terminal_rows.any()
        and updates.find_samples(UpdateStatus.OTHER_REWARD)
    ):
        return "its rewards are stored in the table"
    return ""


def _describe_unknown_return(analysis: TrainingAnalysis) -> str:
    updates, training = analysis.updates, analysis.training
    has_return = updates.rule.step_count > 1 or not (updates.bootstrapping or training.has_steps)
    if updates.wrong_weights or not has_return:
        return ""
    has_states = training.keys_are_states and not (updates.is_mean and np.any(training.cell < 0))
    if training.reward is None or not has_states:
        return "its returns could not be compared with a step function's states and rewards"
    if (
        not updates.bootstrapping
        and np.mean(updates.verification.step < 0) > _MAX_UNPAIRED_FRACTION
    ):
        return "its updates do not follow the states that it visits"
    return "it changes the rewards before it sums them" if _has_modified_rewards(analysis) else ""


def _describe_other_schedule(analysis: TrainingAnalysis) -> str:
    updates, training, table = analysis.updates, analysis.training, analysis.training.table
    if training.transitions.has_siblings and updates.replay_count > len(training) / 2:
        return "it learns from several environments at once"
    statement_count = len(np.unique(table.channel[table.is_update]))
    if updates.trace_roots and updates.wrong_weights and statement_count > 1:
        return "it updates the table in several statements for each step"
    has_ends = training.episode_count > 1 or training.transitions.has_episode_ends
    if training.has_steps and not (has_ends or updates.bootstrapping):
        return "the ends of its episodes could not be seen"
    return "its returns span varying numbers of steps" if _has_varying_horizon(analysis) else ""


def _reads_several_states(analysis: TrainingAnalysis) -> bool:
    """Return whether a target reads more than one row besides that of the written cell."""
    updates, table = analysis.updates, analysis.training.table
    for sample in () if updates.is_fitted or updates.wrong_weights else updates.bootstrapping:
        cells = table.flat_cells[[term.cells[0] for term in sample.bootstrap if term.cells]]
        if len(set(cells // table.shape[2]) - {table.cell[sample.write] // table.shape[2]}) > 1:
            return True
    return False


def _has_varying_horizon(analysis: TrainingAnalysis) -> bool:
    """Return whether an n-step update within an episode bootstraps at several depths."""
    updates, training = analysis.updates, analysis.training
    is_end = training.is_episode_end[training.step_of_write]
    discounts = {
        round(sample.bootstrap_weight / sample.alpha, 6)
        for sample in updates.representatives
        if sample.bootstrap and sample.alpha and not is_end[sample.write]
    }
    gammas = updates.rule.gamma, *(constant.value for constant in updates.declared)
    depths = range(1, min(updates.rule.step_count, MAX_DELAY) + 1)
    powers = {round(gamma**depth, 6) for gamma in gammas for depth in depths}
    return len(depths) > 1 and len(discounts) > 1 and discounts <= powers


def _is_game(analysis: TrainingAnalysis) -> bool:
    """Return whether the world is unknown, and never returns to a state within an episode."""
    training = analysis.training
    visits = training.episode * np.int64(training.table.shape[1]) + training.row
    return not analysis.mapping.world.has_model and len(np.unique(visits)) == len(visits)


def _has_modified_rewards(analysis: TrainingAnalysis) -> bool:
    """Return whether a return that differs from the environment's has numbers of its own."""
    updates, log = analysis.updates, analysis.training.transitions
    status = UpdateStatus.WRONG if updates.is_mean else UpdateStatus.OTHER_REWARD
    if not (samples := updates.find_samples(status)) or log.reward is None:
        return False
    graph, known = updates.graph, {*np.unique(log.reward).tolist(), 0, 1}
    known |= {constant.value for constant in updates.declared if constant.role}
    known |= {updates.rule.gamma, *(constant.value for constant in updates.alpha_range)}
    return log.is_reward_reassigned or any(
        graph.has_other_inputs(addend, known)
        for sample in samples[:_INSPECTED_SAMPLE_COUNT]
        for addend in sample.form.addends
        if addend != NO_NODE and not updates.is_mean
    )


def find_unverified_reason(analysis: TrainingAnalysis) -> str:
    """Return why a training run without faults still does not pass, or ""."""
    fraction = analysis.updates.explained_fraction
    if fraction is None:
        return "none of its updates could be paired with a step"
    if analysis.updates.rule.operator != "none" and not analysis.updates.bootstrapping:
        return "no traced update gave the next state's value any weight"
    if fraction < _MIN_EXPLAINED_FRACTION:
        return f"{1 - fraction:.0%} of its updates differ from its rule, for an unknown reason"
    return ""
