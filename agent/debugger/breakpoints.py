"""Breakpoints: conditions that stop a run on the step that satisfies them."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from agent.debugger.episode_statistics import EpisodeStatistics
from agent.learning.exploration import get_max_q
from agent.learning.types import EXPLORED, QTable, Step
from envs.errors import InputError, suggest_close_match
from envs.model import GOAL, HOLE, NO_SLIP
from envs.world import World


class BreakpointKind(NamedTuple):
    description_template: str
    required_fields: tuple[str, ...] = ()


# The order defines each kind's bit, and must match `evaluate_breakpoints`.
BREAKPOINT_KINDS = {
    "reward": BreakpointKind("the first reward above 0"),
    "goal": BreakpointKind("the {goal}"),
    "hole": BreakpointKind("a {hole}"),
    "timeout": BreakpointKind("a time-out"),
    "slip": BreakpointKind("a slip"),
    "explore": BreakpointKind("an exploring move"),
    "state": BreakpointKind("entering state {state}", ("state",)),
    "cell": BreakpointKind("Q({state}, {action}) changing", ("state", "action")),
    "best": BreakpointKind("the best action of state {state} changing", ("state",)),
    "error": BreakpointKind("an error larger than {value}", ("value",)),
    "episode": BreakpointKind("the start of episode {value}", ("value",)),
}
_KIND_BITS = {kind: 1 << index for index, kind in enumerate(BREAKPOINT_KINDS)}
_CELL_BIT, _BEST_BIT = _KIND_BITS["cell"], _KIND_BITS["best"]


@dataclass(frozen=True)
class Breakpoint:
    """A stop condition, such as `Breakpoint("cell", 4, 1)` or `Breakpoint("error", value=2)`.

    The "error" kind compares `value` with the absolute TD error.
    """

    kind: str
    state: int | None = None
    action: int | None = None
    value: float | None = None

    def validate_fields(self, world: World) -> None:
        if self.kind not in BREAKPOINT_KINDS:
            raise InputError(
                f'"{self.kind}" is not a '
                f"breakpoint.{suggest_close_match(self.kind, BREAKPOINT_KINDS)}"
            )
        bounds = {"state": world.n_states, "action": len(world.actions), "value": 1e18}
        for field_name in BREAKPOINT_KINDS[self.kind].required_fields:
            value = getattr(self, field_name)
            if value is None or not 0 <= value < bounds[field_name]:
                upper_bound = "" if field_name == "value" else f" to {bounds[field_name] - 1}"
                raise InputError(
                    f"the {self.kind} breakpoint needs its {field_name}, from 0{upper_bound}."
                )

    def format_description(self, world: World) -> str:
        hole_name = world.get_event_name("hole")
        return BREAKPOINT_KINDS[self.kind].description_template.format(
            goal=world.get_event_name("goal"),
            hole="fall" if hole_name == "cliff" else hole_name,
            state=world.get_state_name(self.state or 0),
            action=world.actions[self.action or 0],
            value=f"{self.value or 0:.12g}",
        )

    def is_in_mask(self, hit_mask: int) -> bool:
        return bool(hit_mask & _KIND_BITS[self.kind])


class BreakpointSet(NamedTuple):
    """A set of breakpoints, flattened to scalars for the compiled loop. `kinds` is a bit mask."""

    kind_mask: int = 0
    # If False, the loop continues and records the last hit, for a backward search.
    stop_on_hit: bool = True
    state: int = 0
    cell_state: int = 0
    cell_action: int = 0
    best_state: int = 0
    error: float = 0.0
    episode: int = 0


def pack_breakpoints(
    breakpoints: Iterable[Breakpoint], world: World, stop_on_hit: bool = True
) -> BreakpointSet:
    enabled: dict[str, Breakpoint] = {}
    for point in breakpoints:
        point.validate_fields(world)
        if enabled.setdefault(point.kind, point) != point:
            raise InputError(f"only one {point.kind} breakpoint can be set at a time.")

    def get_field(kind: str, field_name: str) -> float:
        return getattr(enabled.get(kind), field_name, None) or 0

    return BreakpointSet(
        kind_mask=sum(_KIND_BITS[kind] for kind in enabled),
        stop_on_hit=stop_on_hit,
        state=int(get_field("state", "state")),
        cell_state=int(get_field("cell", "state")),
        cell_action=int(get_field("cell", "action")),
        best_state=int(get_field("best", "state")),
        error=float(get_field("error", "value")),
        episode=int(get_field("episode", "value")),
    )


def read_watched_values(breakpoint_set: BreakpointSet, q: QTable) -> tuple[float, int]:
    """Return the watched cell's Q-value, and a bit mask of the watched state's greedy actions."""
    value, greedy_bits = 0.0, 0
    if breakpoint_set.kind_mask & _CELL_BIT:
        value = q[breakpoint_set.cell_state, breakpoint_set.cell_action]
    if breakpoint_set.kind_mask & _BEST_BIT:
        max_q = get_max_q(q, breakpoint_set.best_state)
        for action in range(q.shape[1]):
            greedy_bits ^= int(q[breakpoint_set.best_state, action] == max_q) << (action % 62)
    return value, greedy_bits


def evaluate_breakpoints(
    breakpoint_set: BreakpointSet,
    step: Step,
    previous_values: tuple[float, int],
    q: QTable,
    statistics: EpisodeStatistics,
) -> int:
    """Return the bit mask of the enabled breakpoints that `step` satisfies."""
    value, greedy_bits = read_watched_values(breakpoint_set, q)
    # In the order of BREAKPOINT_KINDS. `&` instead of `and` avoids a branch misprediction.
    conditions = (
        (step.reward > 0) & (statistics.positive_reward_count == 1),
        step.event == GOAL,
        step.event == HOLE,
        step.truncated & (not step.terminated),
        step.slip != NO_SLIP,
        step.choice_type == EXPLORED,
        step.next_state == breakpoint_set.state,
        value != previous_values[0],
        greedy_bits != previous_values[1],
        abs(step.target - step.q_before) > breakpoint_set.error,
        (step.episode == breakpoint_set.episode) & (step.episode_step == 1),
    )
    hit_mask = 0
    for index in range(len(conditions)):
        hit_mask |= int(conditions[index]) << index
    return hit_mask & breakpoint_set.kind_mask
