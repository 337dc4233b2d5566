"""Policies as (state, action) probability tables. A terminal state's row is all zeros."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from agent.learning.types import MASKED, QTable
from envs.errors import InputError, add_error_context
from envs.model import BoolArray, FloatArray
from envs.number_parsing import parse_probability
from envs.world import World

Policy = FloatArray
PolicyLike = str | Sequence[Any] | np.ndarray
_PROBABILITY_TOLERANCE = 1e-6


def normalize_rows(weights: BoolArray | FloatArray) -> Policy:
    """Normalize each row of `weights` to sum to 1. A row of zeros is unchanged."""
    total = weights.sum(axis=-1, keepdims=True)
    return weights / np.where(total > 0, total, 1)


def make_q_table(world: World, values: QTable | float) -> QTable:
    """Return a Q-table of `values`, with 0 in terminal states and MASKED where unavailable."""
    fill = np.where(world.terminal_mask[:, None], 0.0, MASKED)
    return np.ascontiguousarray(np.where(world.action_mask, values, fill), np.float64)


def get_greedy_mask(q: FloatArray, action_mask: BoolArray, tolerance: float = 0.0) -> BoolArray:
    """Return a mask of the maxima along the last axis of `q`, within relative `tolerance`."""
    max_q = np.where(action_mask, q, MASKED).max(axis=-1, keepdims=True)
    return action_mask & (q >= (max_q - tolerance * abs(max_q) if tolerance else max_q))


def drop_full_ties(greedy_mask: BoolArray, action_mask: BoolArray) -> BoolArray:
    """Return `greedy_mask`, cleared in the states where all available actions are tied."""
    return greedy_mask & (
        greedy_mask.sum(axis=-1, keepdims=True) < action_mask.sum(axis=-1, keepdims=True)
    )


def make_random_policy(world: World) -> Policy:
    return normalize_rows(world.action_mask)


def make_greedy_policy(world: World, q: QTable, epsilon: float = 0.0) -> Policy:
    """Return the ε-greedy policy of `q`. Tied actions have equal probability."""
    greedy = normalize_rows(get_greedy_mask(q, world.action_mask))
    return (1 - epsilon) * greedy + epsilon * make_random_policy(world)


def make_behaviour_policy(world: World, q: QTable, epsilon: float, temperature: float) -> Policy:
    """Return the action probabilities of `choose_action`."""
    if temperature == 0:
        return make_greedy_policy(world, q, epsilon)
    return normalize_rows(
        world.action_mask * np.exp((q - q.max(axis=1, keepdims=True)) / temperature)
    )


def parse_policy(world: World, raw_policy: PolicyLike) -> Policy:
    """Parse a policy's name, a probability per action, a (state, action) table, or each action.

    In a state with unavailable actions, the probabilities are renormalized over the others.
    """
    with add_error_context("policy"):
        if isinstance(raw_policy, str):
            raw_policy = world.named_policies.get(raw_policy.strip().lower(), raw_policy)
        if isinstance(raw_policy, str) and re.match(r"\s*[a-z]", raw_policy, re.IGNORECASE):
            names = ", ".join(["optimal", "random", *world.named_policies])
            raise InputError(f'use {names} or a probability for each action, not "{raw_policy}".')
        parts = raw_policy.replace(",", " ").split() if isinstance(raw_policy, str) else None
        try:
            probabilities = np.array(
                [parse_probability(part) for part in parts] if parts else raw_policy, float
            )
        except InputError:
            raise
        except (TypeError, ValueError):
            raise InputError("give one probability for each action.") from None
        if (
            probabilities.shape == world.shape[:1] != world.shape[1:]
            and np.isin(probabilities, range(len(world.actions))).all()
            and not parts
        ):
            probabilities = np.eye(len(world.actions))[probabilities.astype(int)]
        if probabilities.shape not in (world.shape[1:], world.shape):
            raise InputError(
                f"{world.name} needs {len(world.actions)} probabilities "
                f"({', '.join(world.actions[:8])}), not {'x'.join(map(str, probabilities.shape))}."
            )
        if probabilities.shape == world.shape:
            world.fill_hidden_rows(probabilities)
        if not np.all((probabilities >= 0) & (probabilities <= 1)):
            raise InputError("probabilities must be from 0 to 1.")
        totals = np.broadcast_to(probabilities, world.shape).sum(axis=1)[~world.terminal_mask]
        if np.any(abs(totals - 1) > _PROBABILITY_TOLERANCE):
            total = totals[np.argmax(abs(totals - 1))]
            raise InputError(f"the probabilities sum to {total:.10g}, not 1. Fractions work: 1/3.")
        has_single_action = world.action_mask.sum(axis=1, keepdims=True) == 1
        policy = normalize_rows(np.where(has_single_action, 1.0, probabilities) * world.action_mask)
        has_no_action = world.reachable_mask & (policy.sum(axis=1) == 0)
        if has_no_action.any():
            state = world.get_state_name(int(has_no_action.argmax()))
            raise InputError(f"the probability is 0 for every action available in {state}.")
        return policy


def compute_state_values(policy: Policy, q: QTable) -> FloatArray:
    """Return V(s) = Σ π(a|s)·Q(s,a). An action with probability 0 adds 0, even if Q is infinite."""
    with np.errstate(invalid="ignore"):
        return (policy * np.where(policy > 0, q, 0.0)).sum(axis=-1)
