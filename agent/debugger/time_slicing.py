"""Time slicing of long operations, so that the UI, progress output and signals stay responsive."""

from collections.abc import Callable, Generator
from concurrent.futures import wait
from time import perf_counter
from typing import TypeVar

import numpy as np

from agent.debugger.breakpoints import BreakpointSet
from agent.debugger.loop import TrainingJob
from agent.debugger.signals import defer_signals
from agent.debugger.stepper import NO_FEATURES, LoopFeatures, Stepper
from agent.debugger.timeline import NEVER
from agent.learning.types import Step
from agent.settings import Settings
from envs.model import FloatArray

T = TypeVar("T")
SlicedTask = Generator[None, None, T]  # Yields between time slices, and returns a T.
# Receives one row per step, with the fields of `Step` as columns.
StepLogCallback = Callable[[FloatArray], None]

# Interpreting this many updates takes half as long as importing Numba and loading compiled code.
_MIN_UPDATES_TO_COMPILE = 50_000
_MAX_STEP_LOG_ROWS = 1 << 15
_ESTIMATED_EPISODE_LENGTH = 10
_INITIAL_COMPILED_STEPS = 256
_MAX_GROWTH_FACTOR = 16  # Bounds the effect of one imprecise timing.


def is_worth_compiling(settings: Settings, steps: int = NEVER, episodes: int = NEVER) -> bool:
    """Return whether `steps` or `episodes` imply over `_MIN_UPDATES_TO_COMPILE` updates."""
    return (
        min(steps, _ESTIMATED_EPISODE_LENGTH * episodes) * settings.updates_per_step
        > _MIN_UPDATES_TO_COMPILE
    )


class TimeSlicer:
    """Adapts the step count per time slice, and starts compilation once it is worthwhile."""

    def __init__(self, slice_seconds: float = 0.02, waits_for_compiler: bool = True) -> None:
        self.slice_seconds = slice_seconds
        self.waits_for_compiler = waits_for_compiler  # False in the interactive app.
        self._steps_per_slice = 1
        self.interpreted_step_count = 0
        self.features = NO_FEATURES  # The features of the latest job.
        # The conditions under which `_steps_per_slice` was measured.
        self._calibration_key: tuple[Settings, bool] | None = None

    def prepare_compilation(
        self, stepper: Stepper, steps: int, episodes: int, features: LoopFeatures
    ) -> SlicedTask[None]:
        """Start compilation if it is worthwhile, and wait while its result is loaded.

        Training continues while a worker compiles. It would contend for the GIL with loading.
        """
        settings, self.features = stepper.settings, features
        is_worthwhile = is_worth_compiling(settings, steps, episodes)
        if is_worthwhile or is_worth_compiling(settings, self.interpreted_step_count):
            compilation = stepper.start_compilation(features)
            while compilation and self.waits_for_compiler and compilation.is_loading:
                wait([compilation], self.slice_seconds)
                yield

    def run_slice(
        self,
        stepper: Stepper,
        job: TrainingJob,
        breakpoint_set: BreakpointSet | None,
        on_steps: StepLogCallback | None,
    ) -> tuple[int, int]:
        """Run as much of `job` as is estimated to fit in one slice.

        Call `prepare_compilation` first.
        """
        first_step, is_compiled = stepper.agent.counters.step, stepper.is_compiled(self.features)
        if self._calibration_key != (stepper.settings, is_compiled):
            self._calibration_key, self._steps_per_slice = (
                (stepper.settings, is_compiled),
                _INITIAL_COMPILED_STEPS if is_compiled else 1,
            )
        step_count = min(job.until_step - first_step, self._steps_per_slice)
        if stepper.runs_user_code:
            step_count = 1
        if on_steps:
            step_count = min(step_count, _MAX_STEP_LOG_ROWS)
        step_log = np.empty((step_count, len(Step._fields))) if on_steps else None
        start_time = perf_counter()
        try:
            return stepper.advance(
                job._replace(until_step=first_step + step_count), breakpoint_set, step_log
            )
        finally:
            completed_steps = stepper.agent.counters.step - first_step
            estimated_steps = int(
                completed_steps * self.slice_seconds / max(perf_counter() - start_time, 1e-7)
            )
            if completed_steps == self._steps_per_slice or estimated_steps < completed_steps:
                self._steps_per_slice = max(
                    1, min(estimated_steps, _MAX_GROWTH_FACTOR * completed_steps)
                )
            self.interpreted_step_count += 0 if is_compiled else completed_steps
            if on_steps and step_log is not None:
                on_steps(step_log[:completed_steps])


def run_to_completion(task: SlicedTask[T]) -> T:
    """Run `task` to completion and return its result. Ctrl+C stops it between two slices."""
    with defer_signals() as interrupts:
        while not interrupts:
            try:
                next(task)
            except StopIteration as stop:
                if not interrupts:
                    return stop.value
    raise KeyboardInterrupt
