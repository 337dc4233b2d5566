"""A pool of worker processes that can be stopped at once, and survives the death of a worker.

`concurrent.futures.ProcessPoolExecutor` can do neither.
"""

import multiprocessing
import os
import signal
from collections.abc import Callable, Generator, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Any, TypeVar

Result = TypeVar("Result")
_POLL_SECONDS, _EXIT_TIMEOUT_SECONDS = 0.05, 15


def iter_results(
    function: Callable[[str], Result],
    items: Sequence[str],
    process_count: int,
    is_cancelled: Callable[[], bool],
) -> Generator[tuple[int, Result | None], None, None]:
    """Yield (index, result) as each item finishes. The result is None if its worker died."""
    context, pending = multiprocessing.get_context("spawn"), list(enumerate(items))[::-1]
    processes: dict[Any, BaseProcess] = {}
    running: dict[Any, int] = {}  # The index of the item that each connection is working on.
    try:
        while (pending or running) and not is_cancelled():
            while pending and len(running) < process_count:
                connection = next((item for item in processes if item not in running), None)
                if connection is None:
                    connection, child_end = context.Pipe()
                    processes[connection] = context.Process(
                        target=_serve, args=(function, child_end)
                    )
                    processes[connection].start()
                    child_end.close()
                running[connection], item = pending.pop()
                with suppress(OSError):  # `recv` reports a dead worker.
                    connection.send(item)
            ready: list[Any] = wait(list(running), _POLL_SECONDS)
            for connection in ready:
                index = running.pop(connection)
                try:
                    result = connection.recv()
                except (EOFError, OSError):
                    processes.pop(connection).join()
                    if is_cancelled():  # The signal also reached the worker.
                        return
                    result = None
                yield index, result
    finally:
        for connection, process in processes.items():
            connection.close()
            process.terminate()
        for process in processes.values():
            process.join(_EXIT_TIMEOUT_SECONDS)
            process.kill()


def _serve(function: Callable[[str], object], connection: Connection) -> None:
    # Unwinding lets `function` stop its subprocesses.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt, EOFError, BrokenPipeError):
        while True:
            connection.send(function(connection.recv()))
    os._exit(0)
