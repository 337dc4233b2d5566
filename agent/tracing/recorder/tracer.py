"""The state shared by all probes.

Each row starts with a tick, which orders rows across channels.
"""

from __future__ import annotations

import itertools
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from .containers import Container, ContainerRegistry, has_shared_rows
from .encoding import SymbolTable, convert_to_float, encode_table, is_number
from .environments import describe_environment
from .protocol import MessageWriter
from .source_analysis import format_node

FLUSH_ROW_COUNT = 4096  # A channel is flushed once it has this many rows.
_MAX_SCOPE_VARIABLES, _MAX_SITE_LENGTH = 400, 400
_MAX_ATTRIBUTES = 60  # A larger dict is data, not settings.


class Probe:
    """A constant in the instrumented code, which runs the original code unless `is_enabled`."""

    is_enabled = True

    def __reduce__(self) -> tuple[Any, ...]:
        """Disable the probe in a function that is sent to a worker process."""
        return type, ("DisabledProbe", (), {"is_enabled": False})


class TracedEnvironment:
    """The step counter of one environment configuration."""

    def __init__(self, index: int) -> None:
        self.index, self.step_count = index, 0


class Tracer:
    def __init__(self, writer: MessageWriter, max_steps: int, stop: Callable[[str], None]) -> None:
        self.writer, self.max_steps, self.stop = writer, max_steps, stop
        self.probes: list[Probe] = []
        self.files: set[str] = set()  # The program's own source files.
        self.next_tick, self.symbols = itertools.count().__next__, SymbolTable()
        self.containers = ContainerRegistry()
        self.table_lists: list[list[Container]] = []  # The tables to send, for each write site.
        self._site_count = 0
        self._unsent_sites: list[list[Any]] = []
        self.is_stopped = False
        self.final_callbacks: list[Callable[[], None]] = []  # They log what was deferred.
        self._environments: dict[str, TracedEnvironment] = {}

    @property
    def step_count(self) -> int:
        return max((item.step_count for item in list(self._environments.values())), default=0)

    def add_site(self, file_index: int, node: Any) -> int:
        """Register the expression or statement `node`, and return its index."""
        text = format_node(node)
        self._unsent_sites.append([file_index, node.lineno, text[:_MAX_SITE_LENGTH]])
        self._site_count += 1
        return self._site_count - 1

    def disable_probes(self) -> None:
        self.is_stopped = True
        for probe in self.probes:
            probe.is_enabled = False

    def get_environment(self, owner: Any, function_name: str = "") -> TracedEnvironment:
        """Return the counter for the object `owner`, or for a plain function if it is None."""
        metadata = {"name": function_name} if owner is None else describe_environment(owner)
        if (key := repr(metadata)) not in self._environments:
            self._environments[key] = TracedEnvironment(len(self._environments))
            self.writer.send("stream", about=metadata)
        return self._environments[key]

    def flush(self) -> None:
        registry = self.containers
        cells, rows, symbols = registry.unsent_cells, registry.unsent_rows, self.symbols.unsent
        registry.unsent_cells, registry.unsent_rows, self.symbols.unsent = [], [], []
        sites, self._unsent_sites = self._unsent_sites, []
        self.writer.send("names", cells=cells, rows=rows, symbols=symbols, sites=sites)
        self.writer.flush()

    def send_tables(self) -> None:
        """Send the final contents of the tables."""
        for callback in self.final_callbacks:
            callback()
        self.containers.link_remaining_rows()
        self.flush()
        for table in {table.get_root() for tables in self.table_lists for table in tables}:
            with suppress(Exception):  # Another thread may be changing it.
                metadata = {**encode_table(table.data), "shares_rows": has_shared_rows(table.data)}
                self.writer.send("table", number=table.index, about=metadata)

    def send_scope(self) -> None:
        """Send the program's numeric variables, from the innermost frame outward."""
        variables: list[tuple[str, float]] = []
        frame: Any = sys._getframe()
        while frame:
            if frame.f_code.co_filename in self.files:
                for name, value in [*frame.f_locals.items(), *frame.f_globals.items()]:
                    variables += _extract_numbers(name, value)
            frame = frame.f_back
        self.writer.send(
            "scope",
            tick=self.next_tick(),
            numbers=list(dict.fromkeys(variables))[:_MAX_SCOPE_VARIABLES],
        )


def _extract_numbers(name: str, value: Any) -> list[tuple[str, float]]:
    """Return `value` if it is a number, or else the numbers in an object or a small dict."""
    if name.startswith("__") or isinstance(value, (bool, type, type(sys))):
        return []
    if is_number(value):
        return [(name, convert_to_float(value))]
    try:
        attributes = value if type(value) is dict else object.__getattribute__(value, "__dict__")
    except AttributeError:
        return []
    return [
        (f"{name}.{key}", convert_to_float(item))
        for key, item in list(attributes.items() if len(attributes) <= _MAX_ATTRIBUTES else ())
        if isinstance(key, str) and is_number(item) and not isinstance(item, bool)
    ]
