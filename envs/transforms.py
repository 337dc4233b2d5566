"""Transforms that change a grid model's slip probability or rewards."""

import numpy as np

from envs.model import DIRECTIONS, GOAL, HOLE, NO_EVENT, NO_SLIP, Model, build_model

Rewards = tuple[float, float, float]  # Rewards for the goal, a hole and any other step.


def replace_rewards(model: Model, rewards: Rewards) -> Model:
    reward_by_event = np.empty(3)
    reward_by_event[[GOAL, HOLE, NO_EVENT]] = rewards
    return model._replace(reward=reward_by_event[model.event])


def get_perpendicular_directions(directions: tuple[str, ...]) -> list[tuple[str, str]]:
    """Return each direction's two perpendicular directions, in Gymnasium's order."""
    cycle = directions if len(directions) == 4 else DIRECTIONS
    return [
        (cycle[cycle.index(direction) - 1], cycle[cycle.index(direction) - 3])
        for direction in directions
    ]


def replace_slip(
    model: Model, directions: tuple[str, ...], slip: float, step_reward: float
) -> Model:
    """Return a model in which a move deviates to each side with probability `slip / 2`."""
    intended = np.flatnonzero(model.slip == NO_SLIP).reshape(-1, model.n_actions)
    cells = model.get_outcome_cells()[intended]
    state = cells[:, :1] // model.n_actions
    # The outcome of a move in each direction. A direction that has no action acts as a wall.
    action_indices = [
        directions.index(direction) if direction in directions else -1 for direction in DIRECTIONS
    ]
    outcome_columns = [
        np.where(np.array(action_indices) >= 0, column[intended[:, action_indices]], wall_value)
        for column, wall_value in (
            (model.next_state, state),
            (model.reward, step_reward),
            (model.terminated, False),
            (model.event, NO_EVENT),
        )
    ]
    sides = get_perpendicular_directions(directions)
    names = [
        (first, direction, second)
        for direction, (first, second) in zip(directions, sides, strict=True)
    ]
    direction_indices = np.array(
        [[DIRECTIONS.index(direction) for direction in triple] for triple in names]
    )
    slip_directions = np.where([True, False, True], direction_indices, NO_SLIP)
    probabilities = np.array([slip / 2, 1 - slip, slip / 2])
    selected = [0, 1, 2] if slip else [1]
    next_state, reward, terminated, event = (
        column[:, direction_indices[:, selected]] for column in outcome_columns
    )
    return build_model(
        model.get_start_distribution(),
        model.n_actions,
        np.repeat(cells[:, :, None], len(selected), axis=2),
        probabilities[selected],
        next_state,
        reward,
        terminated,
        event,
        slip_directions[:, selected],
    )
