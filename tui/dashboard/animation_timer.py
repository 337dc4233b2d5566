"""Timing of the agent's move animation, which never delays the run."""

from time import perf_counter

from envs.model import NO_SLIP
from tui.session.session import Session

_MOVE_SECONDS, _SLIP_SECONDS = 0.16, 0.27


class AnimationTimer:
    def __init__(self) -> None:
        self._last_position: tuple[object, int] = (None, 0)
        self._start_time, self._duration_seconds = 0.0, 0.0

    def sync_with_session(self, session: Session) -> None:
        """Start an animation if the run has advanced exactly one step at a watchable speed."""
        run, (last_run, last_steps) = session.run, self._last_position
        if (run, run.steps) == self._last_position:
            return
        self._last_position, self._start_time, self._duration_seconds = (
            (run, run.steps),
            perf_counter(),
            0.0,
        )
        is_next_step = run is last_run and run.steps == last_steps + 1
        if is_next_step and run.last and run.world.directions and session.is_watchable:
            self._duration_seconds = _MOVE_SECONDS if run.last.slip == NO_SLIP else _SLIP_SECONDS
            if session.scheduler.is_active:
                self._duration_seconds = min(self._duration_seconds, 0.9 / session.speed)

    @property
    def progress(self) -> float:
        return (
            min(1.0, (perf_counter() - self._start_time) / self._duration_seconds)
            if self._duration_seconds
            else 1.0
        )
