"""The `Learner` base class: an update rule, and hooks that expose its memory to the debugger.

A rule that uses only the Q-table needs no subclass. A rule with additional memory overrides the
relevant hooks in its own module.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from agent.learning.types import Agent, QTable, Step, Transition, Update
from envs.world import World

UpdateRule = Callable[[Agent, Transition], Update]
NamedArrays = dict[str, np.ndarray]


class Annotation(NamedTuple):
    """A label to display on the board for a state-action pair in a learner's memory."""

    state: int
    action: int
    label: str
    value: float | None = None


class Backup(NamedTuple):
    """The cell that an update changed, and the rewards in its target, oldest first."""

    state: int
    action: int
    rewards: tuple[float, ...]


@dataclass(frozen=True)
class Learner:
    title: str
    rule: UpdateRule
    # Display template for the bootstrap value. {s} is the next state, {a} the next action, and
    # {other} the table that was not updated.
    bootstrap_template: str
    on_policy: bool = False  # Whether it estimates the values of its behaviour policy.

    specific_settings: ClassVar[tuple[str, ...]] = ()  # Settings that other learners ignore.
    predicts_v: ClassVar[bool] = False  # Whether it learns V for a fixed policy: see prediction.py.
    is_one_step: ClassVar[bool] = True  # Whether each step updates its own cell from one reward.
    is_rule_file: ClassVar[bool] = False  # See rule_files.py.
    updates_at_episode_end: ClassVar[bool] = False
    table_names: ClassVar[tuple[str, ...]] = ("Q",)  # The tables that the rule updates.

    def create_memory(self, agent: Agent, world: World) -> Any:
        """Return the named tuple of arrays that the rule reads as `agent.memory`."""
        return ()

    def get_state_arrays(self, agent: Agent) -> NamedArrays:
        """Return views of the used parts of `agent.memory`.

        Checkpoints and saved runs store these.
        """
        return agent.memory._asdict() if agent.memory else {}

    def get_retained_arrays(self, agent: Agent, world_changed: bool) -> NamedArrays:
        """Return the memory arrays to retain after a change of settings."""
        return self.get_state_arrays(agent)

    def is_memory_valid(self, agent: Agent, world: World) -> bool:
        """Return whether memory loaded from a file is valid. Compiled code has no bounds checks."""
        return agent.counters.recent_count == 0

    def get_tables(self, agent: Agent) -> list[QTable]:
        return [agent.q]

    def estimate_updates_per_step(self, planning_steps: int) -> int:
        """Return the approximate cost of one step, in Q-learning updates."""
        return 1

    def format_cell_name(self, world: World, state: int, action: int) -> str:
        if self.predicts_v:
            return f"V({world.get_state_name(int(state))})"
        return world.format_cell_name(state, action)

    def get_backup(self, agent: Agent, step: Step) -> Backup:
        """Return what the update of `step`, which must be the latest, was applied to."""
        return Backup(step.state, step.action, (step.reward,))

    def describe_wait(self, agent: Agent, step: Step) -> str:
        """Return why the rule made no update in `step`."""
        return "none yet"

    def get_annotations(self, agent: Agent, max_count: int) -> list[Annotation]:
        """Return annotations for the last `max_count` memory entries.

        Later ones are drawn on top.
        """
        return []

    def describe_step(self, agent: Agent, step: Step) -> tuple[str, str] | None:
        """Return a (label, text) pair that describes the rule's additional work in `step`."""
        return None


def get_recent_rows(agent: Agent, max_count: int, *columns: np.ndarray) -> list[tuple[Any, ...]]:
    """Return up to `max_count` of the latest rows in use, as tuples over `columns`."""
    rows = slice(max(0, agent.counters.recent_count - max_count), agent.counters.recent_count)
    return list(zip(*(column[rows].tolist() for column in columns), strict=True))
