"""Matching of a training run to a known world. Every step must be consistent with that world."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from agent.solver.tolerances import INFINITY_SENTINEL
from agent.tracing.recorded_world import build_recorded_world, make_generic_world
from agent.tracing.training_runs import TrainingRun
from agent.tracing.transitions import UNKNOWN, Atoms, compute_majority_map, format_atoms
from envs import InputError, World
from envs.model import FloatArray, IntArray

_MAX_UNSEEN_EXPECTED_COUNT = 25  # An outcome expected this often is missed with probability e^-25.


@dataclass(frozen=True)
class EnvironmentMapping:
    """A world, and the mapping of a program's rows, columns and states to its indices."""

    world: World
    state_of_row: IntArray  # Each array has an extra last entry that maps UNKNOWN.
    action_of_column: IntArray
    state_of_name: IntArray
    warning: str = ""

    def convert_table(self, values: FloatArray) -> FloatArray:
        """Return one table's `values`, indexed by the world's states and actions."""
        q = np.zeros(self.world.shape)
        rows, columns = (
            np.flatnonzero(mapping >= 0) for mapping in (self.state_of_row, self.action_of_column)
        )
        q[np.ix_(self.state_of_row[rows], self.action_of_column[columns])] = values[
            np.ix_(rows, columns)
        ]
        self.world.fill_hidden_rows(q)
        return np.nan_to_num(q, posinf=INFINITY_SENTINEL, neginf=-INFINITY_SENTINEL)


def match_environment(training: TrainingRun, requested_world: World | None) -> EnvironmentMapping:
    if requested_world:
        return _map_to_world(training, requested_world)
    try:
        limit = training.environment.get("limit") or training.step_limit
        if world := build_recorded_world(training.environment, limit):
            return _map_to_world(training, world)
    except InputError as error:
        return _make_generic_mapping(training, f"There are no exact answers, as {error}")
    return _make_generic_mapping(training, "")


def _map_to_world(training: TrainingRun, world: World) -> EnvironmentMapping:
    """Return a mapping to `world`, trying several state numberings, or raise `InputError`."""
    world.require_model()
    errors = []
    for decode_state in _iter_state_decoders(training, world):
        states = np.array([*map(decode_state, training.state_names), UNKNOWN], np.int32)
        try:
            actions = _map_actions(training, world, states)
        except InputError as error:
            errors.append(error)
            continue
        rows, _ = compute_majority_map(
            training.row, states[training.state], len(training.table.rows)
        )
        if training.state_rows == training.state_names:
            rows = np.array([*map(decode_state, training.table.rows), UNKNOWN], np.int32)
        columns = np.full(len(training.table.columns) + 1, UNKNOWN)
        if training.table.columns == [(n,) for n in range(len(world.actions))] and all(
            name == (action,) for name, action in zip(training.action_names, actions, strict=True)
        ):
            columns[:-1] = range(len(world.actions))
        columns[training.column_of_action[:-1]] = actions
        columns[-1] = UNKNOWN
        if training.row_of_state is None:
            raise InputError(f"its table does not have a row for each state of {world.name}.")
        return EnvironmentMapping(world, rows, columns, states)
    raise errors[0]


def _iter_state_decoders(training: TrainingRun, world: World) -> Iterator[Any]:
    grid, states_by_name = (
        world.grid,
        {world.get_state_name(state): state for state in range(min(world.n_states, 5000))},
    )

    def decode_index(name: Atoms, origin: int = 0) -> int:
        if len(name) == 1 and isinstance(name[0], int) and 0 <= name[0] - origin < world.n_states:
            return name[0] - origin
        return states_by_name.get(",".join(map(str, name)), UNKNOWN)

    def decode_position(name: Atoms, order: int, origin: int, from_below: bool) -> int:
        assert grid
        if len(name) != 2 or not all(isinstance(part, int) for part in name):
            return UNKNOWN
        row, column = (part - origin for part in name[::order])
        row = grid.row_count - 1 - row if from_below else row
        is_inside = 0 <= row < grid.row_count and 0 <= column < grid.column_count
        return grid.encode_state(row, column) if is_inside else UNKNOWN

    if grid and any(len(name) == 2 for name in training.state_names):
        for convention in (
            (order, origin, from_below)
            for origin in (0, 1)
            for from_below in (False, True)
            for order in (1, -1)
        ):
            yield lambda name, convention=convention: decode_position(name, *convention)
    yield decode_index
    yield lambda name: decode_index(name, 1)


def _map_actions(training: TrainingRun, world: World, states: IntArray) -> list[int]:
    """Return, for each of the program's actions, the world action consistent with its outcomes."""
    known_steps = np.flatnonzero((training.state >= 0) & (training.next_state >= 0))
    if not training.has_steps:  # Only the traced updates show a step's outcome.
        known_steps = known_steps[training.is_traced[known_steps]]
    count = len(training.state_names)
    chosen: list[int] = []
    if not training.table.has_actions and len(training.action_names) == 1:
        # A table of V does not tell the actions apart, so each step may be of any.
        keys = training.state[known_steps] * np.int64(count) + training.next_state[known_steps]
        for step in known_steps[np.unique(keys, return_index=True)[1], None]:
            reasons = [
                _describe_inconsistency(training, world, states, action, step, np.ones(1, int))
                for action in range(len(world.actions))
            ]
            if all(reasons):
                raise InputError(f"the recording does not fit {world.name}: {reasons[0]}.")
        return [0]
    for action_index, name in enumerate(training.action_names):
        action_steps = known_steps[training.action[known_steps] == action_index]
        transition_keys = (
            training.state[action_steps] * np.int64(count) + training.next_state[action_steps]
        )
        _, first_indices, counts = np.unique(transition_keys, return_index=True, return_counts=True)
        preferred = [
            candidate
            for candidate, action_name in enumerate(world.actions)
            if name and str(name[0]).lower() in (action_name, str(candidate))
        ]
        errors = []
        for action in (
            candidate
            for candidate in (*preferred, *range(len(world.actions)))
            if candidate not in chosen
        ):
            errors.append(
                _describe_inconsistency(
                    training, world, states, action, action_steps[first_indices], counts
                )
            )
            if not errors[-1]:
                chosen.append(action)
                break
        else:
            reason = errors[0] if errors else f"it has more than {len(world.actions)} actions"
            raise InputError(f"the recording does not fit {world.name}: {reason}.")
    return chosen


def _describe_inconsistency(
    training: TrainingRun,
    world: World,
    states: IntArray,
    action: int,
    steps: IntArray,
    counts: IntArray,
) -> str:
    model, observed = world.require_model(), dict[int, dict[int, int]]()
    for step, count in sorted(zip(steps.tolist(), counts.tolist(), strict=True)):
        state, next_state = states[training.state[step]], states[training.next_state[step]]
        reward = None if training.reward is None else float(training.reward[step])
        matching = [
            outcome
            for outcome in (model.get_outcome_indices(state, action) if state >= 0 else ())
            if model.probability[outcome] > 0
            if model.next_state[outcome] == next_state
            or (next_state < 0 and model.terminated[outcome])
            if reward is None or math.isclose(model.reward[outcome], reward, rel_tol=1e-6)
        ]
        if state >= 0 and world.terminal_mask[state]:
            continue  # The program continued after termination.
        if not matching:
            start, end = (
                format_atoms(training.state_names[column[step]])
                for column in (training.state, training.next_state)
            )
            reward_phrase = "" if reward is None else f" for a reward of {reward:g}"
            return (
                f"step {step + 1:,} went from {start} to {end}{reward_phrase}, which cannot "
                "happen there"
            )
        observed.setdefault(state, {})[int(model.next_state[matching[0]])] = count
    for state, next_state_counts in observed.items():
        for outcome in model.get_outcome_indices(state, action):
            next_state, visit_count = (
                int(model.next_state[outcome]),
                sum(next_state_counts.values()),
            )
            if (
                next_state not in next_state_counts
                and model.probability[outcome] * visit_count > _MAX_UNSEEN_EXPECTED_COUNT
            ):
                move = f"{world.actions[action]} from {world.get_state_name(state)}"
                return (
                    f"in {visit_count:,} tries, {move} never led to "
                    f"{world.get_state_name(next_state)}"
                )
    return ""


def _make_generic_mapping(training: TrainingRun, warning: str) -> EnvironmentMapping:
    """Return a mapping to a model-free world that has one tile per table row."""
    table, environment = training.table, training.environment
    title = environment.get("id") or (environment["name"] if environment.get("is_object") else "")
    world, indices = make_generic_world(
        training.recording.name, title, {*table.rows, *training.state_rows}, table.columns
    )
    rows = np.array([*map(indices.get, table.rows), UNKNOWN], np.int32)
    states = np.full(len(training.state_names) + 1, UNKNOWN, np.int32)
    states[: len(training.state_rows)] = [indices[row] for row in training.state_rows]
    columns = np.r_[np.arange(len(table.columns)), UNKNOWN]
    return EnvironmentMapping(world, rows, columns, states, warning)
