"""The probes for calls that may step or reset an environment, and for single values."""

from __future__ import annotations

import itertools
import math
from threading import get_ident
from typing import Any

from .encoding import NUMBER_TYPES, is_number
from .protocol import ChannelBuffer
from .sampler import SHORT_WINDOW, Sampler
from .tracer import FLUSH_ROW_COUNT, Probe, TracedEnvironment, Tracer

_MAX_RESULT_COUNT = 8
_TRUNCATION_KEY = "TimeLimit.truncated"  # Old gym reports truncation in `info`.
# The first calls with each reward and ending open a tracing window, for this many kinds of result.
_SAMPLED_CALL_COUNT, _MAX_RESULT_KINDS = 4, 24
_MAX_OWNERS, _BATCH_SIZE = 64, 100


class _Caller:
    """The calls from one site to one environment object, in one thread."""

    def __init__(self, function: Any, environment: TracedEnvironment) -> None:
        self.function, self.environment = function, environment  # Keeps the object's id unique.
        self.instance, self.thread = id(getattr(function, "__self__", None)), get_ident()
        self.calls: list[tuple[int, Any, Any]] = []  # Unlogged (tick, arguments, result).


class CallProbe(Probe):
    """Logs one call site as rows of (tick, instance, *arguments, *results)."""

    def __init__(self, tracer: Tracer, sampler: Sampler, metadata: dict[str, Any]) -> None:
        self._tracer, self._sampler, self._metadata = tracer, sampler, metadata
        self._callers: dict[tuple[int, int], _Caller] = {}
        self._channels: dict[tuple[int, ...], ChannelBuffer] = {}
        self._result_counts: dict[Any, int] = {}
        self._sampled_results: set[Any] = set()
        # The last caller, if its values cannot change and so can be logged later, in a batch.
        self._batching_caller: _Caller | None = None
        tracer.final_callbacks.append(self._log_all_calls)

    def trace_step(self, function: Any, /, *args: Any, **keywords: Any) -> Any:
        caller, tracer = self._batching_caller, self._tracer
        if not caller or keywords or function != caller.function or get_ident() != caller.thread:
            return self._trace_call(function, args, keywords)
        if caller.environment.step_count >= tracer.max_steps or len(caller.calls) > _BATCH_SIZE:
            return self._trace_call(function, args, keywords)
        tick, result = tracer.next_tick(), function(*args)
        caller.calls.append((tick, args, result))
        caller.environment.step_count += 1
        try:
            if result[1:3] not in self._sampled_results:
                self._sample_result(result[1:3])
        except (TypeError, LookupError):  # This result has another type than the last.
            self._log_calls(caller)
        return result

    def _trace_call(self, function: Any, args: Any, keywords: dict[str, Any]) -> Any:
        tracer, is_named = self._tracer, self._metadata["is_named"]
        if not (is_named or self._is_user_function(function)):
            self.is_enabled = False
            return function(*args, **keywords)
        caller = self._get_caller(function)
        if caller.environment.step_count >= tracer.max_steps:
            if is_named:
                tracer.stop("steps")
            self.is_enabled = False  # It may be any helper, so its calls do not stop the program.
        # Encode the arguments first, because the call may mutate them.
        arguments = tuple(map(tracer.symbols.encode_value, (*args, *keywords.values())))
        tick, result = tracer.next_tick(), function(*args, **keywords)
        caller.calls.append((tick, arguments, result))
        caller.environment.step_count += 1
        results = _list_results(result)
        is_immutable = all(is_number(x) or type(x) in (tuple, str) for x in (*args, *results))
        self._batching_caller = caller if is_immutable and type(result) is tuple else None
        self._sample_result(tuple(map(tracer.symbols.encode_value, results[1:3])))
        self._log_calls(caller)
        return result

    def _get_caller(self, function: Any) -> _Caller:
        owner = getattr(function, "__self__", None)
        if (key := (id(owner), get_ident())) not in self._callers:
            if len(self._callers) > _MAX_OWNERS:
                self._log_all_calls()
                self._callers = {}
            environment = self._tracer.get_environment(owner, self._metadata["name"])
            self._callers[key] = _Caller(function, environment)
        return self._callers[key]

    def _sample_result(self, kind: Any) -> None:
        """Trace the updates that follow the first few steps with this reward and ending."""
        count = self._result_counts.get(kind, 0)
        if count >= _SAMPLED_CALL_COUNT:
            self._sampled_results.add(kind)
        elif count or len(self._result_counts) < _MAX_RESULT_KINDS:
            self._result_counts[kind] = count + 1
            self._sampler.open_window(*SHORT_WINDOW)

    def _log_all_calls(self) -> None:
        for caller in list(self._callers.values()):
            self._log_calls(caller)

    def _log_calls(self, caller: _Caller) -> None:
        calls, caller.calls = caller.calls, []
        if not calls:
            return
        ticks, arguments, results = zip(*calls)
        if (
            set(map(type, results)) != {tuple}
            or len({*map(len, arguments)}) + len({*map(len, results)}) > 2
        ):
            for call in calls:
                self._log_columns(
                    caller, [call[0]], [call[1]], call[2], list(zip(_list_results(call[2])))
                )
            return
        columns: list[Any] = list(zip(*results))
        if len(columns) > 2 and set(map(type, columns[-1])) == {dict}:
            columns[-1] = [info.get(_TRUNCATION_KEY) is True for info in columns[-1]]
        self._log_columns(
            caller,
            ticks,
            arguments,
            results[0],
            columns if 0 < len(columns) <= _MAX_RESULT_COUNT else [results],
        )

    def _log_columns(
        self, caller: _Caller, ticks: Any, arguments: Any, first_result: Any, results: list[Any]
    ) -> None:
        """Log calls that have the same shape, a column at a time, which keeps the loops in C."""
        key = caller.environment.index, caller.thread, len(arguments[0]), len(results)
        parts = first_result if results[1:] else [first_result]
        channel = self._channels.get(key) or self._open_channel("step", key, parts)
        columns = [
            column
            if NUMBER_TYPES.issuperset(map(type, column))
            else map(self._tracer.symbols.encode_value, column)
            for column in (*zip(*arguments), *results)
        ]
        channel.rows += list(zip(ticks, itertools.repeat(caller.instance), *columns))
        if len(channel.rows) > FLUSH_ROW_COUNT:
            self._tracer.flush()

    def _is_user_function(self, function: Any) -> bool:
        code = getattr(function, "__code__", None)
        return code is not None and code.co_filename in self._tracer.files

    def trace_reset(self, function: Any, /, *args: Any, **keywords: Any) -> Any:
        tracer, result = self._tracer, function(*args, **keywords)
        caller = self._get_caller(function)
        shape = caller.environment.index, caller.thread, 0, 1
        channel = self._channels.get(shape) or self._open_channel("reset", shape, [])
        has_info = type(result) is tuple and len(result) == 2 and isinstance(result[1], dict)
        state = result[0] if has_info else result
        number = math.nan if state is None else tracer.symbols.encode_value(state)
        channel.rows.append((tracer.next_tick(), caller.instance, number))
        if len(channel.rows) > FLUSH_ROW_COUNT:
            tracer.flush()
        return result

    def _open_channel(self, kind: str, shape: tuple[int, ...], parts: Any) -> ChannelBuffer:
        environment_index, thread, argument_count, result_count = shape
        self._channels[shape] = self._tracer.writer.open_channel(
            kind,
            2 + argument_count + result_count,
            **self._metadata,
            stream=environment_index,
            thread=thread,
            given=argument_count,
            types=[type(part).__name__ for part in parts],
        )
        return self._channels[shape]


def _list_results(result: Any) -> tuple[Any, ...]:
    if type(result) is tuple and len(result) > 2 and type(result[-1]) is dict:
        return *result[:-1], result[-1].get(_TRUNCATION_KEY) is True
    is_sequence = type(result) in (tuple, list) and 0 < len(result) <= _MAX_RESULT_COUNT
    return tuple(result) if is_sequence else (result,)


class ValueProbe(Probe):
    """Passes a value through, and logs (tick, value) whenever it changes."""

    def __init__(self, tracer: Tracer, kind: str, metadata: dict[str, Any]) -> None:
        self._tracer, self._last_value = tracer, None
        self._channel = tracer.writer.open_channel(kind, 2, **metadata)

    def log_value(self, value: Any) -> Any:
        if value is not self._last_value and is_number(value) and value != self._last_value:
            self._last_value, channel = value, self._channel
            channel.rows.append((self._tracer.next_tick(), value))
            if len(channel.rows) > FLUSH_ROW_COUNT:
                self._tracer.flush()
        return value
