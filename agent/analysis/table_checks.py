"""Checks for definite defects in a loaded Q-table."""

from collections.abc import Iterator

import numpy as np

from agent.analysis.findings import Finding, get_state_indices
from agent.analysis.formatting import format_count, format_state_names
from agent.learning.types import QTable
from agent.serialization.tables.validation import AlignedTable
from agent.solver.ground_truth import GroundTruth
from envs.world import World

DEBUG_HINT = "The table alone cannot tell which. `qscope debug your_program.py` finds the line."
DIVERGENCE_THRESHOLD = 1e30


def check_table_values(world: World, table: AlignedTable) -> Iterator[Finding]:
    """Yield the findings that need no model."""
    q, is_measured = table.q, world.action_mask & world.reachable_mask[:, None]
    is_diverged, is_nonzero = is_measured & ~(abs(q) < DIVERGENCE_THRESHOLD), is_measured & (q != 0)
    if (diverged_states := np.asarray(is_diverged.any(axis=1))).any():
        evidence = (
            f"State {format_state_names(world, diverged_states)} holds values such as "
            f"{q[is_diverged][0]:.3g}. The update may not subtract the old value, "
            f"or α or γ may be above 1. {DEBUG_HINT}"
        )
        yield Finding(
            "blown-up", "The values blew up", evidence, states=get_state_indices(diverged_states)
        )
    if table.has_integer_dtype:
        evidence = "Any update is cut to a whole number. Make the table with dtype=float."
        yield Finding("integer-table", "The table holds integers", evidence)
    is_learned = np.any(is_nonzero, axis=1)
    unused = ~np.any(is_nonzero, axis=0) & is_measured.any(axis=0)
    if is_learned.sum() > 2 and unused.any() and not _is_always_zero(world, unused):
        names = " and ".join(f'"{world.actions[action]}"' for action in np.flatnonzero(unused))
        evidence = (
            "That column is 0 in every state. See that random moves are drawn from all "
            f"{len(world.actions)} actions: NumPy's randint(0, n) stops short of n."
        )
        yield Finding("never-tried", f"It seems that {names} was never tried", evidence)
    if is_learned.sum() == 1 and world.reachable_mask.sum() > 3:
        evidence = (
            f"Only state {format_state_names(world, is_learned)} has values. "
            "The program may never move "
            f"on to the next state, or may look for the next value in the wrong row. Or it may "
            f"have been rewarded only once. {DEBUG_HINT}"
        )
        yield Finding(
            "one-row", "Only one row was learned", evidence, states=get_state_indices(is_learned)
        )
    if (
        world.has_model
        and (
            unvisited := (table.missing_mask == is_measured).all(axis=1) & world.reachable_mask
        ).any()
    ):
        title = f"It has no entry for {format_count(int(unvisited.sum()), 'state')}"
        evidence = (
            f"State {format_state_names(world, unvisited)} was never visited, and counts as 0."
        )
        yield Finding(
            "never-visited", title, evidence, fault=False, states=get_state_indices(unvisited)
        )


def _is_always_zero(world: World, columns: np.ndarray) -> bool:
    """Return whether the actions in `columns` always terminate with reward 0, so that Q is 0."""
    if not (model := world.model):
        return False
    is_selected = columns[model.get_outcome_cells() % model.n_actions]
    return bool(np.all(model.terminated[is_selected] & (model.reward[is_selected] == 0)))


def check_against_ground_truth(
    truth: GroundTruth, q: QTable, missing_mask: np.ndarray
) -> Iterator[Finding]:
    world, gamma = truth.world, truth.settings.gamma
    expects_nonzero = np.any(world.action_mask & (truth.optimal.q != 0), axis=1)
    zero_rows = (
        world.reachable_mask & expects_nonzero & ~np.any(world.action_mask & (q != 0), axis=1)
    )
    zero_rows &= ~missing_mask.any(axis=1)
    if zero_rows.any():
        yield Finding(
            "never-updated",
            f"{format_count(int(zero_rows.sum()), 'row')} should not be all zero",
            f"State {format_state_names(world, zero_rows)}: "
            "never visited, or no reward has come back so far. "
            "Explore more, or train for longer.",
            states=get_state_indices(zero_rows),
        )
    if (nonzero_terminals := world.terminal_mask & np.any(q != 0, axis=1)).any():
        yield Finding(
            "terminal-values",
            "Rows where the episode is over are not zero",
            f"State {format_state_names(world, nonzero_terminals)}. "
            "That is harmless if your update drops the future "
            "on the last step. If it does not, these values have leaked into all the others.",
            states=get_state_indices(nonzero_terminals),
        )
    low, high = _compute_value_bounds(world, gamma)
    tolerance = 1e-6 * max(abs(bound) for bound in (1.0, low, high) if np.isfinite(bound))
    outside = (
        world.action_mask
        & world.reachable_mask[:, None]
        & ((q < low - tolerance) | (q > high + tolerance))
    )
    if outside.any() and abs(q[outside]).max() < DIVERGENCE_THRESHOLD:
        worst = q[outside][np.argmax(abs(q[outside]))]
        states = format_state_names(world, outside.sum(axis=1) > 0)
        yield Finding(
            "impossible-values",
            "These rewards cannot produce some of the values",
            f"At γ {gamma:g} every Q lies from {low:.4g} to {high:.4g}, but state "
            f"{states} holds values such as {worst:.4g}. Look at "
            "the rewards, the starting values, and whether the last step drops the future.",
            states=get_state_indices(outside.sum(axis=1) > 0),
        )


def _compute_value_bounds(world: World, gamma: float) -> tuple[float, float]:
    """Return the lowest and highest Q-value that updates from an all-zero table can produce."""
    model = world.require_model()
    if model.has_gaussian_rewards:
        return -np.inf, np.inf

    def compute_upper_bound(reward: np.ndarray) -> float:
        max_step_reward = reward[~model.terminated].max(initial=0.0)
        if gamma == 1 and max_step_reward:
            return np.inf
        max_sum = max_step_reward / (1 - gamma) if gamma < 1 else 0.0
        return float(max(reward.max(), max_sum, 0.0))

    return 0.0 - compute_upper_bound(-model.reward), compute_upper_bound(model.reward)
