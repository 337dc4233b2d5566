"""Immutable copies of a run, for diagnosis and serialization."""

from typing import NamedTuple

from agent.debugger.episode_statistics import EpisodeStatistics, LearningCurve
from agent.debugger.stepper import Checkpoint
from agent.debugger.timeline import ManualMove
from agent.debugger.turns import Turn
from agent.learning.types import Counters, QTable
from agent.settings import Settings
from envs.model import FloatArray, IntArray
from envs.world import World


class RunSnapshot(NamedTuple):
    """A copy of a run's current state, which diagnosis can read while training continues."""

    base_world: World  # The world before the settings are applied.
    world: World
    settings: Settings
    initial_table: QTable | None
    q: QTable
    visits: IntArray
    counters: Counters
    statistics: EpisodeStatistics
    curve: LearningCurve
    is_recorded: bool


class InterventionLog(NamedTuple):
    """Manual moves and setting changes, keyed by the number of steps completed before them."""

    moves: dict[int, ManualMove]
    changes: dict[int, list[Settings]]


class RunRecord(NamedTuple):
    """The data needed to resume a run and to replay its earlier steps."""

    initial_settings: Settings
    initial_table: QTable | None
    interventions: InterventionLog
    turns: list[Turn]
    max_step: int
    checkpoint: Checkpoint
    history_rows: FloatArray
