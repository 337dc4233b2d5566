"""The `Stepper` protocol: the source of a run's steps, either a trainer or a playback."""

from concurrent.futures import Future
from importlib.util import find_spec
from typing import Any, NamedTuple, Protocol, get_type_hints

from agent.debugger.breakpoints import BreakpointSet
from agent.debugger.episode_statistics import EpisodeHistory, EpisodeStatistics
from agent.debugger.loop import TrainingJob
from agent.learning.learner import NamedArrays
from agent.learning.types import Agent, Counters, Step
from agent.settings import Settings
from envs.errors import InputError
from envs.model import FloatArray
from envs.world import World

HAS_NUMBA = find_spec("numba") is not None  # Numba has no wheels for some platforms.
STEP_FIELD_TYPES = tuple(get_type_hints(Step).values())


class Checkpoint(NamedTuple):
    """The state that a stepper needs to resume from one step."""

    settings: Settings
    counters: Counters
    statistics: EpisodeStatistics
    last_step: Step | None
    arrays: NamedArrays  # The Q-table, the visit counts and the learner's memory.
    rng_states: tuple[Any, Any]  # The environment's and the agent's generator states.


class LoopFeatures(NamedTuple):
    """Optional features of the loop. A variant without them compiles and runs faster."""

    breakpoints: bool = False  # Also required for manual actions.
    step_log: bool = False
    probe: bool = False
    stacked: bool = False  # Trains many seeds in one call: see jit/stacked_runs.py.


NO_FEATURES = LoopFeatures()


class CompileFuture(Future[Any]):
    """A pending compilation of the training loop."""

    is_in_subprocess = False
    # Whether to import Numba while the worker compiles. That slows interpreted training.
    preloads_numba = False

    @property
    def is_loading(self) -> bool:
        return not (self.done() or self.is_in_subprocess)


class Stepper(Protocol):
    base_world: World  # The world before the settings are applied.
    world: World
    settings: Settings
    agent: Agent
    history: EpisodeHistory
    last_step: Step | None
    failure: InputError | None  # Once set, the stepper cannot advance.

    @property
    def can_rewind(self) -> bool:
        """Whether `restore` restores all state, including the environment's."""

    @property
    def is_recorded(self) -> bool:
        """Whether the steps are fixed, so that manual moves and setting changes are impossible."""

    @property
    def runs_user_code(self) -> bool:
        """Whether any step may fail or block, so that steps must be requested one at a time."""

    def is_compiled(self, features: LoopFeatures = NO_FEATURES) -> bool: ...

    def is_compiling(self, features: LoopFeatures = NO_FEATURES) -> bool: ...

    def start_compilation(self, features: LoopFeatures = NO_FEATURES) -> CompileFuture | None:
        """Start compiling in the background. Return None if this stepper cannot be compiled."""

    def advance(
        self, job: TrainingJob, breakpoint_set: BreakpointSet | None, step_log: FloatArray | None
    ) -> tuple[int, int]:
        """Run at least one step of `job`. Return the step and mask of the last breakpoint hit."""

    def apply_settings(self, settings: Settings) -> None:
        """Use `settings` from the current step onward."""

    def create_checkpoint(self) -> Checkpoint: ...

    def restore_checkpoint(self, checkpoint: Checkpoint) -> None: ...

    def create_empty_copy(self) -> "Stepper":
        """Return a new stepper of the same type, into which a checkpoint can be restored."""
