"""Worker threads that keep slow computations off the UI thread."""

import threading
import time
from collections import deque
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

from envs import InputError


class _TaskResult(NamedTuple):
    key: Hashable
    value: Any
    error: Exception | None
    finish_time: float
    duration_seconds: float


class WorkerPool:
    """Runs one task per name, each in its own thread.

    Screens request results, and rendering reads them.

    A result becomes visible only in `collect_results`, so none changes during a frame. The threads
    are daemons, so they never delay exit.
    """

    def __init__(self, on_result: Callable[[], object]) -> None:
        self._on_result = on_result  # Called in the worker thread.
        self._results: dict[str, _TaskResult] = {}
        self._uncollected: deque[tuple[str, _TaskResult]] = deque()
        self._running: set[str] = set()

    @property
    def is_busy(self) -> bool:
        return bool(self._running)

    def collect_results(self) -> None:
        while self._uncollected:
            name, self._results[name] = self._uncollected.popleft()
            self._running.discard(name)

    def request_result(
        self,
        name: str,
        key: Hashable,
        prepare: Callable[[], Callable[[], object]],
        cooldown_seconds: float = 0,
    ) -> None:
        """Start computing the result for `key`, unless it exists or the task `name` is running.

        `prepare` runs in the calling thread to copy mutable state, and returns the task.
        `cooldown_seconds` is the minimum pause after the previous result, and grows for slow tasks.
        """
        previous = self._results.get(name)
        should_skip = previous is not None and (
            previous.key == key
            or time.monotonic()
            < previous.finish_time + cooldown_seconds * max(1, 20 * previous.duration_seconds)
        )
        if not (should_skip or name in self._running):
            self._running.add(name)
            arguments = name, key, prepare()
            threading.Thread(
                target=self._run_task, args=arguments, name="background", daemon=True
            ).start()

    def get_result(self, name: str, key: Hashable) -> Any:
        """Return the result for `key`, or None if it is pending or raised `InputError`."""
        result = self._results.get(name)
        if not result or result.key != key:
            return None
        if result.error and not isinstance(result.error, InputError):
            raise result.error
        return result.value

    def get_latest_result(self, name: str) -> tuple[Any, Any]:
        """Return the (key, value) of the latest result of `name`."""
        return self._results[name][:2] if name in self._results else (None, None)

    def get_error_message(self, name: str, key: Hashable) -> str:
        result = self._results.get(name)
        return str(result.error) if result and result.key == key and result.error else ""

    def _run_task(self, name: str, key: Hashable, task: Callable[[], object]) -> None:
        value = error = None
        start_time = time.monotonic()
        try:
            value = task()
        except Exception as raised:
            error = raised
        now = time.monotonic()
        self._uncollected.append((name, _TaskResult(key, value, error, now, now - start_time)))
        self._on_result()
