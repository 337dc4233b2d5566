"""Conversion of an environment's transition table `P` to a `Model`."""

from typing import Any

import numpy as np

from envs.errors import InputError
from envs.gym.env_wrapper import IndexedEnv
from envs.model import (
    GOAL,
    NO_EVENT,
    BoolArray,
    FloatArray,
    IntArray,
    Model,
    build_model,
    compute_start_distances,
)
from envs.world import World

_START_DISTRIBUTION_ATTRIBUTES = ("initial_state_distrib", "initial_state_distribution", "isd")
_PROBABILITY_TOLERANCE = 1e-6  # Admits probabilities stored as float32.


class ModelUnavailableError(Exception):
    """The environment has no valid model. The message gives the reason."""


class MissingTableError(ModelUnavailableError):
    """The environment lacks a transition table or a start distribution."""


def read_transition_table(env: Any, wrapper: IndexedEnv) -> Model:
    if getattr(env, "P", None) is None:
        raise MissingTableError("it has no transition table P")
    try:
        start, rows = _read_start_distribution(env, wrapper), _read_outcome_rows(env.P, wrapper)
    except (InputError, LookupError, TypeError, ValueError) as error:
        raise ModelUnavailableError(
            f"its table P cannot be read ({type(error).__name__}: {error})"
        ) from None
    return build_model_from_rows(start, rows, wrapper)


def build_model_from_rows(start: FloatArray, rows: FloatArray, wrapper: IndexedEnv) -> Model:
    """Build a model from `rows` of (cell, probability, next state, reward, terminated)."""
    n_states, n_actions = wrapper.states.count, wrapper.actions.count
    cell, next_state = rows[:, 0].astype(np.int64), rows[:, 2].astype(np.int64)
    probability, reward, terminated = rows[:, 1], rows[:, 3], rows[:, 4] != 0
    if not (np.isfinite(rows).all() and np.all(probability >= 0)):
        raise ModelUnavailableError(
            "its table P holds a negative probability, or a number that is not finite"
        )
    full_model = build_model(
        start, n_actions, cell, probability, next_state, reward, terminated, NO_EVENT
    )
    reachable = compute_start_distances(full_model) >= 0
    totals = np.bincount(cell, probability, n_states * n_actions).reshape(n_states, n_actions)
    incomplete = np.any(abs(totals - 1) > _PROBABILITY_TOLERANCE, axis=1)
    if np.any(incomplete & reachable):
        name = wrapper.states.format_index(int(np.argmax(incomplete & reachable)))
        raise ModelUnavailableError(
            f"the probabilities in its table P do not sum to 1 at state {name}"
        )

    # Only FrozenLake makes terminal states absorbing, so detect them by their incoming transitions.
    state = cell // n_actions
    terminations = terminated & reachable[state] & (probability > 0)
    has_exit = np.bincount(state[~terminated | (next_state != state)], minlength=n_states) > 0
    is_entered_on_termination = np.bincount(next_state[terminations], minlength=n_states) > 0
    terminal = ~reachable & (is_entered_on_termination | ~has_exit | incomplete)
    event = np.where(
        _infer_goal_outcomes(reward, next_state, terminated, reachable[state], probability),
        GOAL,
        NO_EVENT,
    )
    columns = cell, probability, next_state, reward, terminated | terminal[next_state], event
    return build_model(start, n_actions, *(column[~terminal[state]] for column in columns))


def _infer_goal_outcomes(
    reward: FloatArray,
    next_state: IntArray,
    terminated: BoolArray,
    reached: BoolArray,
    probability: FloatArray,
) -> BoolArray:
    """Return a mask of the outcomes that reach the goal.

    It is all False if the goal is ambiguous.
    """
    terminations, steps = (
        terminated & reached & (probability > 0),
        ~terminated & reached & (probability > 0),
    )
    max_step_reward = reward[steps].max(initial=-np.inf)
    if np.any(terminated & (probability > 0) & (reward > 0)):
        # Require a single positive terminal reward or state, with a reward above every step's.
        goals = terminations & (reward > 0)
        is_unique = len(set(reward[goals])) == 1 or len(set(next_state[goals])) == 1
        is_unambiguous = is_unique and reward[goals].min() > max_step_reward
    else:
        # Require negative step rewards, and a single terminal state whose reward is no lower.
        goals = terminations & (reward >= max_step_reward)
        all_are_reached = set(next_state[terminated & (probability > 0)]) == set(
            next_state[terminations]
        )
        is_unambiguous = (
            max_step_reward < 0 and len(set(next_state[goals])) == 1 and all_are_reached
        )
    return goals & is_unambiguous


def describe_inferred_goal(world: World) -> str:
    """Return a sentence that names the inferred goal states, or "" if there are none."""
    model = world.require_model()
    states = np.unique(model.next_state[model.event == GOAL]).tolist()
    if not states:
        return ""
    names = ", ".join(map(world.get_state_name, states[:6])) + (", ..." if len(states) > 6 else "")
    has_positive_reward = model.reward[model.event == GOAL].min() > 0
    reason = (
        "nothing else pays as much"
        if has_positive_reward
        else "each step costs something until then"
    )
    return f"The goal is taken to be the ending in state {names}, because {reason}."


def _read_start_distribution(env: Any, wrapper: IndexedEnv) -> FloatArray:
    name = next((name for name in _START_DISTRIBUTION_ATTRIBUTES if hasattr(env, name)), None)
    if name is None:
        raise MissingTableError("it has a table P but no start distribution, initial_state_distrib")
    start = np.array(getattr(env, name), np.float64).ravel()
    if not (
        len(start) == wrapper.states.count
        and start.min() >= 0
        and abs(start.sum() - 1) < _PROBABILITY_TOLERANCE
    ):
        raise ModelUnavailableError(f"its {name} is not a probability for each state")
    return start


def _read_outcome_rows(table: Any, wrapper: IndexedEnv) -> FloatArray:
    """Return one row per outcome: (cell, probability, next state, reward, terminated)."""

    def iter_items(container: Any) -> Any:
        return container.items() if isinstance(container, dict) else enumerate(container)

    get_state_index, get_action_index = wrapper.states.get_index, wrapper.actions.get_index
    rows = np.array(
        [
            (cell, probability, get_state_index(next_state), reward, terminated)
            for state, actions in iter_items(table)
            for action, outcomes in iter_items(actions)
            for cell in [get_state_index(state) * wrapper.actions.count + get_action_index(action)]
            for probability, next_state, reward, terminated in outcomes
        ],
        np.float64,
    )
    return rows[np.argsort(rows[:, 0], kind="stable")]
