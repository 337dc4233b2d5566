"""Concurrent evaluation of independent solver results in large worlds."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import cache
from typing import TypeVar

from envs.world import World

T = TypeVar("T")

_MIN_WORK_FOR_THREAD = 10_000_000  # Table cells times the step limit.


def submit_task(world: World, function: Callable[[], T]) -> Callable[[], T]:
    """Start `function` in a thread, and return a callable that waits for its result.

    In a small world, `function` is instead evaluated lazily by that callable. The thread is a
    daemon so that, unlike an executor's, it does not delay interpreter exit.
    """
    if world.action_mask.size * world.limit < _MIN_WORK_FOR_THREAD:
        return cache(function)
    future = Future[T]()

    def run_task() -> None:
        try:
            future.set_result(function())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run_task, name="background", daemon=True).start()
    return future.result
