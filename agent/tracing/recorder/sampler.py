"""The choice of when to trace data flow, which is about 30 times slower than running.

Tracing runs in windows. One opens when a statement first runs, when an environment first returns a
kind of result, and at geometrically spaced changes of a table.
"""

from __future__ import annotations

from collections.abc import Callable

from .tape import Tape
from .tracer import Probe, Tracer

# A window ends after this many (writes by one statement, nodes), whichever comes first.
LONG_WINDOW, SHORT_WINDOW = (100, 20_000), (10, 6_000)
_MAX_NODES = 120_000  # After this many in total, windows are shorter by the next factor.
_LATE_WINDOW_DIVISOR = 5
_TRACED_RUN_COUNT = 3  # Each statement opens a window on this many of its first runs.


class StatementProbe(Probe):
    """Selects the traced version of one statement."""

    def __init__(self, sampler: Sampler) -> None:
        self._sampler, self.run_count = sampler, 0

    def enter(self) -> bool:
        """Return whether this run of the statement is traced."""
        self.run_count += 1
        if self.run_count <= _TRACED_RUN_COUNT:
            self._sampler.open_window(*LONG_WINDOW)
        return self._sampler.continue_window()


class Sampler:
    def __init__(self, tracer: Tracer, tape: Tape, on_close: Callable[[], None]) -> None:
        self._tracer, self._tape, self._on_close = tracer, tape, on_close
        self._statements: list[StatementProbe] = []
        self._write_counts: dict[int, int] = {}  # For each site, since the window was extended.
        self._max_writes = self._max_nodes = 0
        self.is_open = False

    def add_statement(self) -> StatementProbe:
        self._statements.append(StatementProbe(self))
        return self._statements[-1]

    def open_window(self, write_count: int, node_count: int) -> None:
        """Trace at least the next `write_count` writes of a site, or `node_count` nodes."""
        if self._tracer.is_stopped:
            return
        if not self.is_open:
            self.is_open, self._max_writes, self._max_nodes = True, 0, 0
            self._tape.add_node("window", 0, 0.0)
            for statement in self._statements:
                statement.is_enabled = True
        if write_count >= self._max_writes:
            self._max_writes, self._write_counts = write_count, {}
        if self._tape.node_count > _MAX_NODES:
            node_count //= _LATE_WINDOW_DIVISOR
        self._max_nodes = max(self._max_nodes, self._tape.node_count + node_count)

    def count_write(self, site: int) -> None:
        self._write_counts[site] = self._write_counts.get(site, 0) + 1

    def continue_window(self) -> bool:
        """Close the window if it has reached a limit, and return whether it is open."""
        self._tape.node_count += 1  # A statement without arithmetic takes time too.
        # An inner loop writes its scratch array many times for each write of the table.
        write_count = min(self._write_counts.values(), default=0)
        if self.is_open and (
            self._tape.node_count > self._max_nodes or write_count >= self._max_writes
        ):
            self.is_open = False
            self._tape.add_node("window", 0, 0.0)  # A calling statement may still be traced.
            for statement in self._statements:
                statement.is_enabled = statement.run_count < _TRACED_RUN_COUNT
            self._on_close()
            self._tracer.flush()
        return self.is_open
