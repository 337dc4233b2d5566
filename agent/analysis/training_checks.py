"""Candidate causes of poor learning, each with the setting changes that would confirm it."""

from collections.abc import Iterator

import numpy as np

from agent.analysis.findings import Finding, get_state_indices
from agent.analysis.formatting import format_count, format_percent, format_state_names
from agent.debugger.episode_statistics import compute_recent_mean
from agent.debugger.snapshots import RunSnapshot
from agent.settings import SAMPLE_AVERAGE, Settings
from agent.solver.finite_horizon import find_nonterminating_states
from agent.solver.ground_truth import GroundTruth, find_suboptimal_states
from agent.solver.policies import Policy
from envs.world import World

MIN_VISITS = 10  # Fewer visits give no reliable estimate of an action's value.
DECAYING_EPSILON = {
    "exploration": "epsilon-greedy",
    "epsilon": 1.0,
    "epsilon_end": 0.1,
    "decay": 0.7,
}
DECAYING_ALPHA = {"alpha": 0.5, "alpha_end": 0.005}
RECENT_FRACTION = 0.2  # The final fraction of the episodes that counts as recent.

_MAX_TIMEOUT_FRACTION = 0.5
_NEGLECTED_VISIT_FRACTION = 0.1  # Of the visits of the state's most visited action.
_NEGLIGIBLE_EPSILON = 0.02
_UNDERSAMPLED_STATE_FRACTION = 0.3  # Of the states with a suboptimal greedy action.
_SMALL_ALPHA = 0.02
_LARGE_ON_POLICY_ALPHA = 0.1
_MIN_TOTAL_STEP_SIZE = 10  # Visits times α, above which a value has reached its steady state.
_ROUNDING_FACTOR = 0.999  # Allows for rounding error in the binned episode lengths.


def get_default_settings(snapshot: RunSnapshot) -> Settings:
    return Settings.for_world(snapshot.base_world, algo=snapshot.settings.algo)


def check_policy_cycles(world: World, policy: Policy) -> Finding | None:
    """Return a finding if `policy` can enter a set of states that it never leaves."""
    cycle_mask = find_nonterminating_states(world, policy)
    if not cycle_mask.any():
        return None
    behaviour = "stays in state" if cycle_mask.sum() == 1 else "goes round and round among states"
    evidence = (
        f"It {behaviour} {format_state_names(world, cycle_mask)} until the episode times out."
    )
    state = int(cycle_mask.argmax())
    if (
        cycle_mask.sum() == 1
        and world.directions
        and (direction := world.directions[policy[state].argmax()])
    ):
        evidence += f" There it goes {direction}, into a wall."
    return Finding(
        "loops",
        "The greedy policy can get caught in a loop",
        evidence,
        states=get_state_indices(cycle_mask),
    )


def check_timeouts(snapshot: RunSnapshot) -> Finding | None:
    fraction = (
        compute_recent_mean(snapshot.curve, snapshot.curve.timeouts, RECENT_FRACTION)
        if snapshot.counters.episode
        else 0.0
    )
    limit = snapshot.world.limit
    if fraction <= _MAX_TIMEOUT_FRACTION:
        return None
    evidence = f"{format_percent(fraction)} of recent episodes hit the limit of {limit:,} steps."
    if (
        compute_recent_mean(snapshot.curve, snapshot.curve.lengths, RECENT_FRACTION)
        < _ROUNDING_FACTOR * fraction * limit
    ):
        subject = "The program" if snapshot.is_recorded else "The environment itself"
        evidence = f"{subject} cut {format_percent(fraction)} of recent episodes short."
    return Finding("timeouts", "Most episodes time out", evidence)


def check_no_reward(snapshot: RunSnapshot, truth: GroundTruth | None) -> Finding | None:
    is_all_zero = not np.any(snapshot.q[snapshot.world.action_mask])
    episodes = format_count(snapshot.counters.episode, "episode")
    if snapshot.world.has_goal and snapshot.statistics.goal_count == 0:
        title = "The goal was never reached" + (
            ", so the table is still zero" if is_all_zero else ""
        )
        evidence = f"None of {episodes} got there, so the table knows nothing of its reward."
    elif (
        is_all_zero
        and snapshot.statistics.positive_reward_count == 0
        and snapshot.statistics.total_return == 0
    ):
        title = "No reward has arrived, so the table is still zero"
        evidence = f"Every step of {episodes} paid 0."
    else:
        return None
    optimistic_q = (
        float(f"{truth.optimal.v[snapshot.world.reachable_mask].max():.2g}") if truth else 1.0
    )
    optimistic_q = optimistic_q if optimistic_q > 0 else 0.0
    # An initial Q far above the true values is slow to converge.
    is_optimistic = (
        optimistic_q <= snapshot.settings.initial_q <= (2 * optimistic_q if truth else np.inf)
    )
    return Finding(
        "never-reached", title, evidence, {} if is_optimistic else {"initial_q": optimistic_q}
    )


def iter_hypotheses(snapshot: RunSnapshot, truth: GroundTruth) -> Iterator[Finding]:
    """Yield hypotheses, which are unconfirmed until retraining with their advice helps."""
    yield from _check_gamma_one(snapshot, truth)
    yield from _check_underexploration(snapshot, truth)
    yield from _check_large_alpha(snapshot, truth)
    yield from _check_small_alpha(snapshot)
    yield from _check_on_policy_bias(snapshot, truth)


def check_undiscounted_ties(truth: GroundTruth) -> Finding | None:
    """Return a finding if, at γ = 1, a zero-cost detour ties with the path to the goal."""
    optimal, world = truth.optimal, truth.world
    has_tied_detour = world.reachable_mask & np.any(
        optimal.greedy_mask & (optimal.policy == 0), axis=1
    )
    if truth.settings.gamma < 1 or not has_tied_detour.any():
        return None
    return Finding(
        "gamma-one",
        "At γ 1 there is no hurry to arrive",
        f"In state {format_state_names(world, has_tied_detour)} a detour is worth as much as "
        "the way to the "
        "goal, so the greedy policy can walk in circles.",
        {"gamma": 0.99},
        states=get_state_indices(has_tied_detour),
    )


def _check_gamma_one(snapshot: RunSnapshot, truth: GroundTruth) -> Iterator[Finding]:
    if snapshot.statistics.goal_count and (finding := check_undiscounted_ties(truth)):
        yield finding


def _check_underexploration(snapshot: RunSnapshot, truth: GroundTruth) -> Iterator[Finding]:
    world, fixed_point = snapshot.world, truth.fixed_point
    best_action_visits = np.where(fixed_point.greedy_mask, snapshot.visits, 0).max(axis=1)
    is_suboptimal = find_suboptimal_states(world, snapshot.q, fixed_point)
    is_neglected = is_suboptimal & (
        best_action_visits
        < np.maximum(MIN_VISITS, _NEGLECTED_VISIT_FRACTION * snapshot.visits.max(axis=1))
    )
    is_undersampled = is_suboptimal & (best_action_visits < MIN_VISITS)
    if (
        not snapshot.settings.softmax_temperature
        and snapshot.counters.epsilon < _NEGLIGIBLE_EPSILON
        and is_neglected.any()
    ):
        yield Finding(
            "exploration-ended",
            "Exploration ended too soon",
            f"It now explores {format_percent(snapshot.counters.epsilon)} of the time, so it "
            "seldom tries the "
            "better move that it has neglected in state "
            f"{format_state_names(world, is_neglected)}.",
            DECAYING_EPSILON,
            states=get_state_indices(is_neglected),
        )
    elif is_undersampled.sum() > _UNDERSAMPLED_STATE_FRACTION * is_suboptimal.sum():
        yield Finding(
            "hardly-tried",
            "Some actions were hardly tried",
            f"The best move was tried fewer than {MIN_VISITS} times in state "
            f"{format_state_names(world, is_undersampled)}, so the table cannot know that it is "
            "best.",
            DECAYING_EPSILON,
            states=get_state_indices(is_undersampled),
        )


def _check_large_alpha(snapshot: RunSnapshot, truth: GroundTruth) -> Iterator[Finding]:
    """Check whether the steady-state noise in Q exceeds the gaps between actions.

    That noise is sqrt(α / (2 - α)) times the standard deviation of the target.
    """
    world, model, fixed_point = snapshot.world, snapshot.world.require_model(), truth.fixed_point
    alpha, cells = snapshot.settings.final_alpha, model.get_outcome_cells()
    has_finite_targets = np.isfinite(fixed_point.v).all() and (
        snapshot.statistics.goal_count or not world.has_goal
    )
    is_average = snapshot.settings.alpha == SAMPLE_AVERAGE
    if is_average or alpha <= _SMALL_ALPHA or not has_finite_targets:
        return
    advice = DECAYING_ALPHA | {"alpha": min(snapshot.settings.initial_alpha, 0.5)}
    title = "α is too large for the values to settle"
    next_values = np.where(model.terminated, 0, fixed_point.v[model.next_state])
    td_errors = model.reward + snapshot.settings.gamma * next_values - fixed_point.q.ravel()[cells]
    squared_errors = td_errors**2 + model.get_reward_deviations() ** 2
    variance = np.bincount(cells, model.probability * squared_errors, fixed_point.q.size)
    noise = np.sqrt(alpha / (2 - alpha) * variance).reshape(world.shape).max(axis=1)
    action_gap = fixed_point.q.max(axis=1) - np.where(
        fixed_point.greedy_mask, -np.inf, fixed_point.q
    ).max(axis=1)
    is_well_visited = snapshot.visits.sum(axis=1) * alpha > _MIN_TOTAL_STEP_SIZE
    is_noisy = world.reachable_mask & is_well_visited & (noise > action_gap / 2)
    if is_noisy.any():
        weights = 1 + find_suboptimal_states(world, snapshot.q, fixed_point) * snapshot.visits.sum(
            axis=1
        )
        state = int(np.argmax(is_noisy * weights))
        evidence = (
            f"With α {alpha:g}, luck keeps the values of state {world.get_state_name(state)} "
            "wobbling "
            f"by about {noise[state]:.2g}, and its best move leads by only {action_gap[state]:.2g}."
        )
        yield Finding("alpha-large", title, evidence, advice, states=(state,))
    elif (
        truth.on_policy
        and snapshot.counters.epsilon + snapshot.settings.softmax_temperature > 0
        and alpha > _LARGE_ON_POLICY_ALPHA
    ):
        evidence = (
            f"With α {alpha:g}, each update takes {format_percent(alpha)} of its value from one "
            "target, "
            "and this learner's targets depend on its own random moves."
        )
        yield Finding("alpha-large", title, evidence, advice)


def _check_small_alpha(snapshot: RunSnapshot) -> Iterator[Finding]:
    median_visits = float(np.median(snapshot.visits.max(axis=1)[snapshot.world.reachable_mask]))
    alpha = max(snapshot.settings.initial_alpha, snapshot.settings.final_alpha)
    if median_visits >= 10 * MIN_VISITS and alpha * median_visits < 1:
        defaults = get_default_settings(snapshot)
        yield Finding(
            "alpha-small",
            "α is too small for the values to get there",
            f"A typical state's most tried move has had {median_visits:,.0f} updates. "
            f"With α {alpha:g} "
            f"they have closed only {format_percent(1 - (1 - alpha) ** median_visits)} of the "
            "gap to its target.",
            {"alpha": defaults.alpha, "alpha_end": defaults.alpha_end},
        )


def _check_on_policy_bias(snapshot: RunSnapshot, truth: GroundTruth) -> Iterator[Finding]:
    """Check whether the on-policy fixed point is suboptimal for a greedy agent."""
    world = snapshot.world
    is_biased = find_suboptimal_states(
        world, truth.fixed_point.q, truth.optimal
    ) & find_suboptimal_states(world, snapshot.q, truth.optimal)
    if truth.on_policy and is_biased.any():
        yield Finding(
            "on-policy",
            "It learns what is best while exploring, and it never stops exploring",
            f"In state {format_state_names(world, is_biased)}, the best move for an agent that "
            "goes on "
            "making random moves is not the best move for one that does not.",
            DECAYING_EPSILON
            | {"epsilon": max(snapshot.settings.epsilon, 0.1), "epsilon_end": 0.005},
            fault=False,
            states=get_state_indices(is_biased),
        )
