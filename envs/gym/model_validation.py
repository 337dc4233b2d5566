"""Validation of an environment's transition table `P` against its `step` method.

Sampling is directed at the least visited state-action pairs until every reachable pair has been
visited. Each observed outcome must have a positive probability in `P`, and the observed frequencies
must be consistent with those probabilities.
"""

from collections import Counter, defaultdict

import numpy as np

from envs.errors import InputError
from envs.gym.env_wrapper import IndexedEnv
from envs.gym.transition_table import ModelUnavailableError
from envs.model import FloatArray, Model
from envs.world import World

_MIN_STEPS, _MAX_STEPS = 20_000, 400_000
_EPSILON = 0.1
# A correct table must practically never be rejected, even when the counts are small.
_MAX_STANDARD_DEVIATIONS = 6
_CHI_SQUARED_MARGIN = 10
_RESET_CELL = -1  # The pseudo-cell under which resets are counted.
OutcomeKey = tuple[int, float, bool]


def validate_model(env: IndexedEnv, world: World) -> int | None:
    """Raise `ModelUnavailableError` if `world.model` disagrees with the steps of `env`.

    Return the step at which `env` truncates episodes, or None if it never does.
    """
    model = world.require_model()
    required_cells = np.repeat(world.reachable_mask, model.n_actions)
    if required_cells.sum() > _MAX_STEPS / 4:
        raise ModelUnavailableError("its table P is too large to check against its step")
    try:
        outcome_counts, limit = _sample_outcomes(env, model, required_cells, world.limit)
    except InputError as error:
        raise ModelUnavailableError(f"its table P could not be checked, as {error}") from None
    _check_outcome_frequencies(outcome_counts, model, world)
    if sum(cell != _RESET_CELL for cell in outcome_counts) < required_cells.sum():
        raise ModelUnavailableError(
            "some of its table P could not be reached by sampling, to check it"
        )
    return limit


def _sample_outcomes(
    env: IndexedEnv, model: Model, required_cells: np.ndarray, limit: int
) -> tuple[dict[int, Counter[OutcomeKey]], int | None]:
    """Return the outcome counts of each cell, and the step at which `env` truncates, if any."""
    outcome_counts: dict[int, Counter[OutcomeKey]] = defaultdict(Counter)
    visit_counts = np.zeros(len(required_cells))
    value: FloatArray = np.zeros(model.n_states)
    rng = np.random.default_rng(0)
    truncation_steps, max_length, episode_step, state = set(), 0, 0, 0
    env.next_seed = 0
    survival_policy = _compute_survival_policy(model)
    for step in range(_MAX_STEPS):
        if step % (100 + len(required_cells) // 20) == 0:
            if step >= _MIN_STEPS and visit_counts[required_cells].all():
                break
            future_bonus, value = _propagate_exploration_bonus(model, visit_counts, value)
        if episode_step == 0:
            state = env.reset()
            outcome_counts[_RESET_CELL][state, 0.0, False] += 1
        cells = slice(state * model.n_actions, (state + 1) * model.n_actions)
        action = int(
            np.argmax(_compute_exploration_bonus(visit_counts[cells]) + future_bonus[cells])
        )
        if step < _MIN_STEPS / 4:
            action = int(survival_policy[state])  # Long episodes reveal a built-in step limit.
        elif rng.random() < _EPSILON:
            action = int(rng.integers(model.n_actions))
        state, reward, terminated, truncated, *_ = env.step(action)
        outcome_counts[cells.start + action][state, _round_reward(reward), terminated] += 1
        visit_counts[cells.start + action] += 1
        episode_step += 1
        if truncated and not terminated:
            truncation_steps.add(episode_step)
        max_length = max(max_length, episode_step)
        if terminated or truncated or episode_step >= limit:
            episode_step = 0
    if truncation_steps - {max_length}:
        raise ModelUnavailableError("it truncates episodes in a way that its table P does not show")
    return outcome_counts, max_length if truncation_steps else None


def _round_reward(reward: float) -> float:
    return float(np.float32(reward))  # `step` may return float32 rewards.


def _compute_survival_policy(model: Model) -> np.ndarray:
    """Return, for each state, the action with the highest probability of not terminating."""
    cells, continue_probability = model.get_outcome_cells(), model.probability * ~model.terminated
    survival_probability = np.ones((model.n_states, model.n_actions))
    for _ in range(50):
        next_survival = continue_probability * survival_probability.max(axis=1)[model.next_state]
        survival_probability[:] = np.bincount(
            cells, next_survival, survival_probability.size
        ).reshape(survival_probability.shape)
    return survival_probability.argmax(axis=1)


def _compute_exploration_bonus(visit_counts: FloatArray) -> FloatArray:
    return 1 / (1 + visit_counts) ** 3


def _propagate_exploration_bonus(
    model: Model, visit_counts: FloatArray, value: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the discounted future bonus of each cell and state, by truncated value iteration."""
    cells, continue_probability = model.get_outcome_cells(), model.probability * ~model.terminated
    bonus = _compute_exploration_bonus(visit_counts) * (np.diff(model.offsets) > 0)
    value = value / 2
    for _ in range(30):
        future_bonus = 0.95 * np.bincount(
            cells, continue_probability * value[model.next_state], len(visit_counts)
        )
        value = np.maximum(bonus, future_bonus).reshape(model.n_states, -1).max(axis=1)
    return future_bonus, value


def _check_outcome_frequencies(
    outcome_counts: dict[int, Counter[OutcomeKey]], model: Model, world: World
) -> None:
    """Raise `ModelUnavailableError` for an impossible outcome or a failed chi-squared test."""
    excess = variance = 0.0
    for cell, counts in outcome_counts.items():
        state, action = divmod(cell, model.n_actions)
        expected: dict[OutcomeKey, float] = defaultdict(float)
        if cell == _RESET_CELL:
            for start, probability in zip(model.start_states, model.start_probability, strict=True):
                expected[int(start), 0.0, False] += probability
        else:
            for index in model.get_outcome_indices(state, action):
                if model.probability[index] > 0:
                    reward = _round_reward(model.reward[index])
                    outcome = int(model.next_state[index]), reward, bool(model.terminated[index])
                    expected[outcome] += model.probability[index]
        if not counts.keys() <= expected.keys():
            if cell == _RESET_CELL:
                raise ModelUnavailableError("its reset does not follow its start distribution")
            next_state, reward, _ = min(counts.keys() - expected.keys())
            raise ModelUnavailableError(
                f"its step does not follow its table P: action {world.actions[action]} led from "
                f"{world.get_state_name(state)} to {world.get_state_name(next_state)}, with reward "
                f"{reward:g}"
            )
        sample_count, outcome_count = counts.total(), len(expected)
        excess += sum(
            (counts[outcome] - sample_count * probability) ** 2 / (sample_count * probability)
            for outcome, probability in expected.items()
        ) - (outcome_count - 1)
        variance += (
            2 * (outcome_count - 1)
            + (
                sum(1 / probability for probability in expected.values())
                - outcome_count * outcome_count
                - 2 * outcome_count
                + 2
            )
            / sample_count
        )
    if excess > _MAX_STANDARD_DEVIATIONS * max(variance, 0) ** 0.5 + _CHI_SQUARED_MARGIN:
        raise ModelUnavailableError(
            "its step and reset do not match the probabilities in its table P"
        )
