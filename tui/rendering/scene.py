"""The data that a board displays."""

from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from agent import Step
from agent.learning.types import QTable
from agent.solver.policies import drop_full_ties, get_greedy_mask
from envs import World
from envs.model import BoolArray, FloatArray, IntArray
from tui.formatting.spans import ARROWS
from tui.theme import MAX_BRIGHTNESS


class ColourScale(NamedTuple):
    """A mapping from values to brightness levels."""

    low: float
    high: float

    @classmethod
    def from_values(cls, values: np.ndarray) -> "ColourScale":
        """Return a scale that covers `values` and starts at or below 0, so that 0 is dark."""
        finite = values[np.isfinite(values)]
        return cls(float(finite.min(initial=0)), float(finite.max()) if finite.size else 0.0)

    def get_levels(self, values: np.ndarray) -> IntArray:
        if self.high <= self.low:
            return np.zeros(np.shape(values), np.int64)
        # NaN maps to 0.
        fraction = np.fmin(np.fmax((values - self.low) / (self.high - self.low), 0), 1)
        # Values decay by γ per step, so an exponent below 1 keeps small ones visible.
        return np.ceil(fraction ** (0.45 if self.low == 0 else 0.7) * MAX_BRIGHTNESS).astype(
            np.int64
        )


@dataclass
class Scene:
    world: World
    focus: int = 0  # The state that stays in view, and whose layer is shown.
    zoomed: bool = False  # Keep tiles readable, even if the board must scroll.
    agent: int | None = None
    opponent: int | None = None
    selected_state: int | None = None
    # The maximal entries of each row are shown as greedy actions.
    action_scores: FloatArray | None = None
    optimal_mask: BoolArray | None = None  # If set, suboptimal greedy actions are marked.
    values: np.ndarray | None = None  # One value per state, or a row of Q-values or counts.
    exact_v: FloatArray | None = None  # Drawn beside the values, on a board that is a line.
    colour_scale: ColourScale | None = None  # None fits the scale to the visible values.
    visits: IntArray | None = None  # If set, unvisited states stay dark.
    value_kind: str = "value"  # "value", "count" or "error", which has a colour per sign.
    value_label: str = "worth"  # The word before a value, on a graph.
    has_numbers: bool = False  # Whether values are also drawn as text.
    wedge_values: QTable | None = None
    # Learner-specific labels by state.
    annotations: Mapping[int, str] = field(default_factory=dict)
    path: Sequence[int] = ()
    # For the previewed action.
    next_state_probabilities: Mapping[int, float] = field(default_factory=dict)
    flagged_states: Set[int] = frozenset()  # The states that a finding refers to.
    last_step: Step | None = None
    progress: float = 1.0  # The completed fraction of the last step's animation.
    updated_cell: tuple[int, int] | None = None
    bootstrap_state: int | None = None  # The state that the update bootstrapped from.
    on_select: Callable[[int], object] | None = None

    def get_state_values(self, states: IntArray) -> FloatArray:
        if self.values is None:
            return np.zeros(np.shape(states))
        values = self.values[states]
        if self.values.ndim == 1:
            return values
        return values.sum(axis=-1) if self.value_kind == "count" else values.max(axis=-1)

    def get_greedy_actions(self, states: IntArray) -> BoolArray:
        """Return the greedy-action mask of `states`, all False where all actions are tied."""
        available = self.world.action_mask[states]
        if self.action_scores is None:
            return np.zeros_like(available)
        has_no_choice = available.sum(axis=-1, keepdims=True) == 1
        greedy_mask = drop_full_ties(
            get_greedy_mask(self.action_scores[states], available), available
        )
        return greedy_mask | (available & has_no_choice)

    def find_suboptimal_states(self, states: IntArray, greedy_mask: BoolArray) -> BoolArray:
        if self.optimal_mask is None:
            return np.zeros(np.shape(states), np.bool_)
        return (
            np.any(greedy_mask & ~self.optimal_mask[states], axis=-1)
            & self.world.reachable_mask[states]
        )


def get_action_glyph(world: World, action: int) -> str:
    """Return a one-character label for `action`: its arrow or its initial."""
    direction = world.directions[action] if world.directions else ""
    return ARROWS.get(direction) or world.actions[action][:1]
