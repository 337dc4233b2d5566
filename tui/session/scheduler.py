"""Cooperative scheduling of a run's work in time slices, at a display speed."""

import math
from collections.abc import Generator, Iterator, Sequence
from time import perf_counter

from agent import Breakpoint, Run
from agent.debugger.run import BreakpointStop

# Yields the seconds to wait, or None to resume as soon as pending keys are handled.
Task = Iterator[float | None]
SPEEDS = (0.5, 1, 2, 10 / 3, 6, 10, 30, 100, 300, 1e3, 1e4, 1e5, 1e6, math.inf)
DEFAULT_SPEED = 10 / 3
MAX_WATCHABLE_SPEED = 10  # In steps per second. Up to this speed, individual steps are displayed.
_ACCELERATION_SECONDS = 5.0  # The time in which the automatic speed grows by a factor of e.
_SHORT_RUN_EPISODES = 50
_TICK_SECONDS = 0.05
# The pause at the end of an episode: a multiple of the step interval, and its upper limit.
_EPISODE_PAUSE_FACTOR, _MAX_EPISODE_PAUSE_SECONDS = 5, 2.0


class Scheduler:
    """Runs at most one task at a time."""

    def __init__(self) -> None:
        self._task: Task | None = None
        self._due_time = 0.0

    @property
    def is_active(self) -> bool:
        return self._task is not None

    @property
    def is_slice_due(self) -> bool:
        return self.is_active and perf_counter() >= self._due_time

    def is_running_task(self, task: Task | None) -> bool:
        return self.is_active and self._task is task

    def start_task(self, task: Task, blocking_seconds: float = 0.0) -> None:
        """Start `task`, and run it synchronously for up to `blocking_seconds`."""
        self._task, self._due_time, deadline = task, 0.0, perf_counter() + blocking_seconds
        while self.run_due_slice() == 0 and perf_counter() < deadline:
            pass

    def cancel_task(self) -> None:
        self._task = None  # Dropping a generator closes it.

    def run_due_slice(self) -> float | None:
        """Run a slice if one is due. Return the seconds until the next, or None without a task."""
        if (task := self._task) and perf_counter() >= self._due_time:
            try:
                wait_seconds = next(task)
                self._due_time = perf_counter() + (wait_seconds or 0)
            except StopIteration:
                self._task = None
        return max(0.0, self._due_time - perf_counter()) if self._task else None


def compute_automatic_speed(run: Run) -> float:
    """Return the automatic speed, which grows exponentially so that a long run ends in a minute."""
    default_episodes = run.base_world.defaults.get("episodes", math.inf)
    is_short = run.settings.episodes <= _SHORT_RUN_EPISODES or (
        isinstance(default_episodes, int) and default_episodes <= _SHORT_RUN_EPISODES
    )
    return DEFAULT_SPEED if is_short else max(DEFAULT_SPEED, run.steps / _ACCELERATION_SECONDS)


def iter_paced_training(
    run: Run, target: tuple[int, int], breakpoints: Sequence[Breakpoint], fixed_speed: float | None
) -> Generator[float | None, None, BreakpointStop | None]:
    """Train until `target`, a (step, episode) pair, at `fixed_speed` or the automatic speed."""
    until_step, until_episode = target
    if fixed_speed == math.inf:
        return (yield from run.iter_advance(until_step, until_episode, breakpoints))
    due_time = perf_counter()
    while run.steps < until_step and run.episodes < until_episode:
        speed = fixed_speed or compute_automatic_speed(run)
        step_count = math.ceil(speed * _TICK_SECONDS)
        wait_seconds = step_count / speed
        if speed <= MAX_WATCHABLE_SPEED and run.last and run.last.ended:
            wait_seconds = max(
                wait_seconds, min(_EPISODE_PAUSE_FACTOR * wait_seconds, _MAX_EPISODE_PAUSE_SECONDS)
            )
        due_time = max(due_time + wait_seconds, perf_counter())
        yield due_time - perf_counter()
        end = min(run.steps + step_count, until_step)
        if stop := (yield from run.iter_advance(end, until_episode, breakpoints)):
            return stop
    return None


def format_speed(speed: float) -> str:
    if speed == math.inf:
        return "full speed"
    return f"{1 / speed:.2g} s a step" if speed < 5 else f"{float(f'{speed:.2g}'):,.0f} steps/s"
