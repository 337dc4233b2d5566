"""The `World` record: a transition model with the metadata needed to label and render it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Protocol, TypeVar

import numpy as np

from envs.errors import InputError
from envs.model import GOAL, BoolArray, IntArray, Model, Outcome, compute_start_distances
from envs.transforms import Rewards, replace_rewards, replace_slip

DEFAULT_STEP_LIMIT = 1000  # Applies when a world specifies no limit, so that every episode ends.
MAX_STEP_LIMIT = 100_000
SCENERIES = ("ice", "sand", "grass", "stone")
Position = tuple[int, int]
Table = TypeVar("Table", bound=np.ndarray)


@dataclass(frozen=True)
class WorldSource:
    """The data needed to rebuild a world without access to its original file."""

    name: str
    text: str | None = None  # The contents of a map or world file.
    options: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Layer:
    """The appearance of one set of states on a grid, such as one Taxi passenger location."""

    caption: str = ""
    # Letters, such as Taxi's locations.
    labels: Mapping[Position, str] = field(default_factory=dict)
    # "passenger", "flag" or "portal".
    sprites: Mapping[Position, str] = field(default_factory=dict)
    agent_sprite: str = "agent"  # "agent", "taxi" or "full-taxi".


@dataclass(frozen=True)
class Grid:
    """The 2D layout of states: `state = (row * column_count + column) * len(layers) + layer`."""

    tiles: tuple[str, ...]  # S start, F floor, H hole, G goal, # wall, C cliff, space no tile.
    layers: tuple[Layer, ...] = (Layer(),)
    fences: frozenset[Position] = frozenset()  # Tiles with a fence on their right.
    wind: tuple[int, ...] = ()
    scenery: str = "ice"  # One of SCENERIES.
    # The first row and column numbers, if the axes represent observation values.
    axis_origin: Position | None = None

    @property
    def row_count(self) -> int:
        return len(self.tiles)

    @property
    def column_count(self) -> int:
        return len(self.tiles[0])

    def decode_state(self, state: int) -> tuple[int, int, int]:
        """Return the (row, column, layer) of `state`."""
        tile, layer = divmod(state, len(self.layers))
        return tile // self.column_count, tile % self.column_count, layer

    def encode_state(self, row: int, column: int, layer: int = 0) -> int:
        return (row * self.column_count + column) * len(self.layers) + layer


class Environment(Protocol):
    """An environment that is stepped by calling its code instead of sampling a model."""

    next_seed: int | None  # The seed for the next `reset`.

    def reset(self) -> int: ...

    def step(self, action: int) -> Outcome: ...


@dataclass(frozen=True, eq=False)
class World:
    """An environment's states, actions, transition model and display metadata."""

    source: WorldSource
    title: str
    actions: tuple[str, ...]
    n_states: int
    model: Model | None = field(repr=False)
    limit: int = DEFAULT_STEP_LIMIT
    max_limit: int = MAX_STEP_LIMIT  # Lower if the environment truncates episodes itself.
    description: str = ""
    teaching_note: str = ""
    grid: Grid | None = field(default=None, repr=False)  # None: rendered as a graph.
    board: str = ""  # "line" or "blackjack" replaces the picture of the grid or graph.
    get_state_name: Callable[[int], str] = field(default=str, repr=False)
    directions: tuple[str, ...] = ()  # The direction of each action, or "" if it is not a move.
    slip: float | None = None  # `slip` and `rewards` are None if they cannot be overridden.
    rewards: Rewards | None = None
    # Default settings, tuned for this world.
    defaults: Mapping[str, Any] = field(default_factory=dict)
    # Display names that replace "goal" and "hole".
    event_names: Mapping[str, str] = field(default_factory=dict)
    assumed_goal: str = ""  # Describes the inferred goal, if the environment declares none.
    # Describes how the model was derived, if the environment has no `P`.
    model_provenance: str = ""
    gym_action_mask: BoolArray | None = field(
        default=None, repr=False
    )  # Gymnasium's `info["action_mask"]` for each state, which user programs act by.
    warning: str = ""  # Shown to the user when the world is opened.
    # If set, training steps the environment that this returns instead of sampling `model`.
    open_env: Callable[[], Environment] | None = field(default=None, repr=False)
    no_model_reason: str = ""
    # For each state that Gymnasium's observation does not distinguish, the state that it shows.
    hidden_states: Mapping[int, int] = field(default_factory=dict, repr=False)
    # Deterministic policies that `--policy` accepts by name, as one action per state.
    named_policies: Mapping[str, IntArray] = field(default_factory=dict, repr=False)

    @property
    def name(self) -> str:
        return self.source.name

    @property
    def shape(self) -> tuple[int, int]:
        return self.n_states, len(self.actions)

    @property
    def has_model(self) -> bool:
        return self.model is not None

    def has_same_model(self, other: World) -> bool:
        if self.model is None or other.model is None:
            return False
        pairs: Any = zip(self.model, other.model, strict=True)
        return all(np.array_equal(*pair) for pair in pairs)

    def get_available_actions(self, state: int) -> list[int]:
        return [int(action) for action in self.action_mask[state].nonzero()[0]]

    def format_cell_name(self, state: int, action: int) -> str:
        return f"Q({self.get_state_name(int(state))}, {self.actions[action]})"

    def get_event_name(self, event: str) -> str:
        return self.event_names.get(event, event)

    def fill_hidden_rows(self, table: Table) -> Table:
        """Copy each observed state's row of `table` to its hidden states, and return `table`."""
        if self.hidden_states:
            table[list(self.hidden_states)] = table[list(self.hidden_states.values())]
        return table

    def require_model(self) -> Model:
        if self.model is None:
            raise InputError(f"{self.name} has no exact answer: {self.no_model_reason}.")
        return self.model

    @cached_property
    def action_mask(self) -> BoolArray:
        """Whether each action is available in each state."""
        if self.model is None:
            return np.ones(self.shape, np.bool_)
        return (np.diff(self.model.offsets) > 0).reshape(self.shape)

    @cached_property
    def terminal_mask(self) -> BoolArray:
        return np.asarray(~self.action_mask.any(axis=1))

    @cached_property
    def start_distances(self) -> IntArray:
        """The minimum step count from a start to each state, or -1 if terminal or unreachable."""
        if self.model is None:
            return np.zeros(self.n_states, np.int64)
        return compute_start_distances(self.model)

    @cached_property
    def reachable_mask(self) -> BoolArray:
        """Whether each state is reachable and non-terminal. Errors are measured only on these."""
        return self.start_distances >= 0

    @cached_property
    def has_goal(self) -> bool:
        """Whether a success rate is defined, even if the goal is unreachable."""
        if self.model is None:
            return False
        return self.rewards is not None or bool(np.any(self.model.event == GOAL))

    def apply_overrides(
        self, slip: float | None = None, rewards: Rewards | None = None, limit: int | None = None
    ) -> World:
        """Return a copy with the given `slip`, `rewards` and `limit`.

        None keeps the current value.
        """
        world = self
        if slip is not None and slip != self.slip:
            if self.slip is None or self.model is None:
                raise InputError(
                    f"{self.name} is not a tile map with configurable slip, so it takes no slip."
                )
            step_reward = self.rewards[2] if self.rewards else 0.0
            model = replace_slip(self.model, self.directions, slip, step_reward)
            world = replace(world, model=model, slip=slip)
        if rewards is not None and rewards != self.rewards:
            if self.rewards is None or world.model is None:
                raise InputError(f"{self.name} has fixed rewards, which --rewards cannot change.")
            world = replace(world, model=replace_rewards(world.model, rewards), rewards=rewards)
        if limit is not None and limit != self.limit:
            if limit > self.max_limit:
                raise InputError(
                    f"{self.name} truncates episodes itself, so the limit is at most "
                    f"{self.max_limit:,}."
                )
            world = replace(world, limit=limit)
        return world
