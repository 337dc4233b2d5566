"""Check for a program that learns from modified rewards, which is often intended shaping."""

from dataclasses import replace

import numpy as np

from agent.analysis.findings import Finding
from agent.analysis.formatting import describe_metrics
from agent.solver.errors import ValuesUnavailableError
from agent.solver.finite_horizon import PolicyMetrics, evaluate_policy
from agent.solver.ground_truth import GroundTruth
from agent.solver.values import compute_optimal_values
from agent.tracing.analysis import TrainingAnalysis
from agent.tracing.checks.formula import locate_missing_part, locate_node, report_update
from agent.tracing.checks.source_locations import get_site_location, make_finding
from agent.tracing.graph import NO_NODE
from agent.tracing.verification import UpdateStatus
from envs.model import IntArray, Model

_HARMFUL_SUCCESS_RATIO = 0.6  # Relative to the optimal policy.


def check_modified_rewards(analysis: TrainingAnalysis) -> Finding | None:
    updates = analysis.updates
    samples = updates.find_samples(UpdateStatus.OTHER_REWARD)
    if not samples or updates.rule.step_count > 1:
        return None
    sample, position = samples[0], updates.get_position(samples[0])
    if updates.has_other_constants:
        return None
    for group in updates.group_by_statement():
        if (
            (group[0].bootstrap or not updates.bootstrapping)
            and {x.write for x in group} & {x.write for x in samples}
            and not any(x.form.addends for x in group)
        ):
            message, fix = "leaves the reward out of the target", "Add the reward to the target."
            node = locate_missing_part(updates, group[0], "reward")
            return report_update(analysis, "wrong-target", group[0], node, message, fix)
    if not updates.bootstrapping:
        return None
    positions, writes = [updates.get_position(x) for x in samples], [x.write for x in samples]
    latest_rewards = updates.training.reward[updates.training.step_of_write[writes]]  # type: ignore[index]
    if np.allclose(updates.used_rewards[positions], latest_rewards):
        message = "pairs a replayed step with the reward of the latest real one"
        fix, node = (
            "Use the reward that was stored with that step.",
            max(sample.form.addends, default=sample.root),
        )
        return report_update(
            analysis, "wrong-target", sample, node, message, fix, position=position
        )
    step = int(updates.verification.step[position])
    evidence = (
        f"At step {step + 1:,} the world paid {updates.verification.reward[position]:g}, and the "
        f"update used {updates.used_rewards[position]:.6g}."
    )
    message = "learns from other rewards than the world pays"
    graph, addends = updates.graph, sample.form.addends
    node = max(set(addends) - {NO_NODE}, key=lambda x: abs(graph.nodes[x].value), default=NO_NODE)
    location = locate_node(analysis, sample, node if node == NO_NODE else graph.find_origin(node))
    if location < get_site_location(analysis.recording, analysis.training.get_call_site(step)):
        location = locate_node(analysis, sample, node)  # The value is not computed for this step.
    effective_model = _build_effective_model(analysis) if analysis.truth else None
    if not (analysis.truth and effective_model):
        return make_finding("reward-changed", location, message, step + 1, evidence, fault=False)
    if not (metrics := evaluate_effective_model(analysis.truth, effective_model)):
        evidence += " The best policy for these rewards still reaches the goal."
        return make_finding("reward-changed", location, message, step + 1, evidence, fault=False)
    evidence += f" With these rewards even a perfect table {describe_metrics(*metrics)}. With the "
    evidence += f"world's, it {describe_metrics(*analysis.truth.optimal_metrics)}."
    if (
        analysis.training.reward is not None
        and analysis.training.reward.max() < analysis.truth.world.require_model().reward.max()
    ):
        evidence += " That assumes no larger bonus at the goal, which it never reached."
    fix = "Use the world's reward, or make arriving pay better than any way of not arriving."
    return make_finding("reward-changed", location, message, step + 1, evidence, fix)


def evaluate_effective_model(truth: GroundTruth, effective_model: Model) -> PolicyMetrics | None:
    """Return the true metrics of `effective_model`'s optimal policy, or None if it succeeds."""
    try:
        policy = compute_optimal_values(
            replace(truth.world, model=effective_model), truth.settings.gamma
        ).policy
        optimal_rate = truth.optimal_metrics.success_rate or 0
    except ValuesUnavailableError:
        return None
    metrics = evaluate_policy(truth.world, policy)
    return metrics if (metrics.success_rate or 0) < _HARMFUL_SUCCESS_RATIO * optimal_rate else None


def _build_effective_model(analysis: TrainingAnalysis) -> Model | None:
    """Return the model with the program's rewards, or None if they vary for one transition."""
    assert analysis.truth
    model, n_states = analysis.truth.world.require_model(), analysis.truth.world.n_states
    result, used_rewards = analysis.updates.verification, analysis.updates.used_rewards
    is_known = np.isfinite(used_rewards) & (result.status <= UpdateStatus.OTHER_REWARD)
    is_known &= ~analysis.training.truncated[result.step]
    steps, used_rewards = result.step[is_known], used_rewards[is_known]
    state, next_state = (column[steps] for column in analysis.states)
    outcome_state, outcome_action = np.divmod(model.get_outcome_cells(), model.n_actions)
    _, outcome_kind = np.unique(model.reward * 3 + model.event, return_inverse=True)
    transition_keys = (
        outcome_state * model.n_actions + outcome_action
    ) * n_states + model.next_state
    order = np.argsort(transition_keys, kind="stable")
    observed_keys = (
        state * np.int64(model.n_actions) + analysis.actions[steps]
    ) * n_states + next_state
    outcome = order[
        np.minimum(np.searchsorted(transition_keys[order], observed_keys), len(order) - 1)
    ]

    # An unobserved outcome takes the reward of similar outcomes, if those all agree.
    rewards, is_self_loop = np.full(len(transition_keys), np.nan), outcome_state == model.next_state
    for key in (
        transition_keys,
        model.next_state * 2 + is_self_loop,
        outcome_kind * 2 + is_self_loop,
        outcome_kind,
    ):
        _, group = np.unique(key, return_inverse=True)
        rewards = np.where(
            np.isnan(rewards),
            _get_common_group_values(group[outcome], used_rewards, group.max() + 1)[group],
            rewards,
        )
        if key is transition_keys and np.isnan(rewards[outcome]).any():
            return None
    # Otherwise it takes the bonus that all terminations had, or all steps with its action.
    bonuses = used_rewards - model.reward[outcome]
    for group in (model.terminated.astype(int), outcome_action) * bool(
        model.terminated[outcome].any()
    ):
        bonus = _get_common_group_values(group[outcome], bonuses, group.max() + 1)[group]
        is_additive = (group is outcome_action) | (bonus == 0)
        rewards = np.where(np.isnan(rewards) & is_additive, model.reward + bonus, rewards)
    is_reachable = analysis.truth.world.reachable_mask[outcome_state]
    if np.isnan(rewards[is_reachable]).any():
        return None
    return model._replace(reward=np.where(np.isnan(rewards), model.reward, rewards))


def _get_common_group_values(group: IntArray, values: np.ndarray, count: int) -> np.ndarray:
    low, high = np.full(count, np.inf), np.full(count, -np.inf)
    np.minimum.at(low, group, values)
    np.maximum.at(high, group, values)
    return np.where(np.isclose(low, high), low, np.nan)
