"""Derivation of a model for a deterministic environment that has no transition table.

Every action is applied to every reachable snapshot of the environment's attributes. Sampling could
miss a rare random outcome, so any use of a random generator or a clock rejects the environment.
"""

import gc
import io
import pickle
import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from time import thread_time
from types import FunctionType
from typing import Any, ClassVar
from weakref import WeakValueDictionary

import numpy as np
from gymnasium import spaces

from envs.errors import InputError
from envs.gym.env_wrapper import IndexedEnv
from envs.gym.transition_table import ModelUnavailableError, build_model_from_rows
from envs.model import Model

_MAX_STEPS, _MAX_START_SNAPSHOTS, _MAX_SNAPSHOT_BYTES = 60_000, 20, 100_000_000
_MAX_SECONDS_PER_STEP = 0.003
_GENERATOR_TYPES = (np.random.Generator, np.random.RandomState, random.Random)
_NONDETERMINISTIC_FUNCTIONS = (
    "urandom",
    "time",
    "time_ns",
    "perf_counter",
    "monotonic",
    "random",
    "getrandbits",
)
_NONDETERMINISM_MESSAGE = (
    "it draws random numbers or reads the clock, "
    "so the same state and action need not always give the same outcome"
)
_BASE_TIMEOUT_SECONDS = 0.5


def enumerate_model(wrapper: IndexedEnv, limit: int, missing_reason: str) -> tuple[Model, str]:
    """Return the model and a description of how it was derived.

    Raise `ModelUnavailableError`, prefixed with `missing_reason`, unless the model is certain.
    """
    try:
        wrapper.next_seed = 0
        wrapper.reset()
        enumerator = _StateEnumerator(wrapper)
        with _monitor_nondeterminism(wrapper.env) as check_determinism:
            start = enumerator.enumerate_transitions(limit, check_determinism)
    except InputError as error:
        raise ModelUnavailableError(
            f"{missing_reason}, and state enumeration failed, as {str(error).rstrip('.')}"
        ) from None
    except ModelUnavailableError as error_reason:
        raise ModelUnavailableError(f"{missing_reason}, and {error_reason}") from None
    rows = np.array([(cell, 1, *outcome) for cell, outcome in sorted(enumerator.outcomes.items())])
    provenance = (
        f"Its table P is missing or incomplete, so qscope tried all {len(rows):,} moves. "
        "Each always gave the same result and drew no random number, so the answers are exact."
    )
    return build_model_from_rows(
        np.bincount([start], minlength=wrapper.states.count) * 1.0, rows, wrapper
    ), provenance


class _SnapshotPickler(pickle.Pickler):
    """A pickler that stores lambdas and local functions by reference, as they cannot be pickled."""

    functions: ClassVar[Any] = WeakValueDictionary()

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, FunctionType) and "<" in value.__qualname__:
            self.functions[id(value)] = value
            return _get_local_function, (id(value),)
        return NotImplemented


def _get_local_function(key: int) -> Any:
    return _SnapshotPickler.functions[key]


class _StateEnumerator:
    def __init__(self, wrapper: IndexedEnv) -> None:
        self._wrapper, self._attributes = wrapper, getattr(wrapper.env, "__dict__", {})
        self.outcomes: dict[int, tuple[int, float, bool]] = {}
        self._snapshot_bytes = 0

    def _take_snapshot(self) -> bytes:
        mutable_attributes = {
            name: value
            for name, value in sorted(self._attributes.items())
            if not (isinstance(value, (spaces.Space, *_GENERATOR_TYPES)) or callable(value))
            if name != "spec"
        }
        file = io.BytesIO()  # Safe to unpickle: the bytes never leave this process.
        pickler = _SnapshotPickler(file)
        pickler.fast = True  # Disables the memo, so equal values give equal bytes.
        try:
            pickler.dump(mutable_attributes)
        except Exception:
            raise ModelUnavailableError(
                "its attributes cannot be pickled, which state enumeration requires"
            ) from None
        self._snapshot_bytes += file.tell()
        return file.getvalue()

    def enumerate_transitions(self, limit: int, check_determinism: Any) -> int:
        """Fill `outcomes` by breadth-first search, resetting at episode ends. Return the start."""
        wrapper, start = self._wrapper, self._wrapper.reset()
        check_determinism()
        queue = [(self._take_snapshot(), start, 0)]
        seen, start_count, start_time = {queue[0][:2]}, 1, thread_time()
        for node_index, (snapshot, state, depth) in enumerate(queue):
            if (
                node_index * wrapper.actions.count > _MAX_STEPS
                or self._snapshot_bytes > _MAX_SNAPSHOT_BYTES
            ):
                raise ModelUnavailableError("its internal state space is too large to enumerate")
            for action in range(wrapper.actions.count):
                self._attributes.update(pickle.loads(snapshot))
                next_state, reward, terminated, truncated, *_ = wrapper.step(action)
                cell, outcome = (
                    state * wrapper.actions.count + action,
                    (next_state, reward, terminated),
                )
                if self.outcomes.setdefault(cell, outcome) != outcome:
                    check_determinism()
                    raise ModelUnavailableError(
                        "the same state and action do not always give the same outcome"
                    )
                is_over = terminated or truncated or depth + 1 >= limit
                if is_over and (next_state := wrapper.reset()) != start:
                    check_determinism()
                    raise ModelUnavailableError("it does not always start in the same state")
                if (node := (self._take_snapshot(), next_state)) not in seen:
                    seen.add(node)
                    queue.append((*node, 0 if is_over else depth + 1))
                    start_count += is_over
            if start_count > _MAX_START_SNAPSHOTS:
                raise ModelUnavailableError("its internal state persists across episodes")
            if node_index & (node_index + 1) == 0:  # At powers of two, as the check is slow.
                check_determinism()
                if (
                    thread_time() - start_time
                    > _BASE_TIMEOUT_SECONDS
                    + _MAX_SECONDS_PER_STEP * (node_index + 1) * wrapper.actions.count
                ):
                    raise ModelUnavailableError("its steps are too slow to enumerate its states")
        check_determinism()
        expanded_states = {cell // wrapper.actions.count for cell in self.outcomes}
        if any(
            not (terminated or next_state in expanded_states)
            for next_state, _, terminated in self.outcomes.values()
        ):
            raise ModelUnavailableError("some of its states are reached only at truncation")
        return start


@contextmanager
def _monitor_nondeterminism(env: Any) -> Iterator[Any]:
    """Yield a function that raises `ModelUnavailableError` if `env` used randomness or a clock."""
    getattr(env, "np_random", None)  # Gymnasium creates it lazily.
    methods = [getattr(env, name) for name in ("step", "reset")]
    namespaces = [getattr(env, "__dict__", {}), *map(vars, type(env).__mro__)]
    namespaces += [getattr(method, "__globals__", {}) for method in methods]
    generators = [
        value
        for namespace in namespaces
        for value in namespace.values()
        if isinstance(value, _GENERATOR_TYPES)
    ]
    generators += [space.np_random for space in (env.action_space, env.observation_space)]
    calls: list[str] = []

    def get_generator_states() -> bytes:
        return pickle.dumps([np.random.get_state(), *generators])

    def on_call(frame: Any, event: str, function: Any) -> None:
        if event == "c_call" and function.__name__ in _NONDETERMINISTIC_FUNCTIONS:
            calls.append(function.__name__)
        elif event == "c_call" and function.__name__ == "sleep":
            raise InputError("it calls sleep")

    def check_determinism() -> None:
        if calls or get_generator_states() != initial_states:
            raise ModelUnavailableError(_NONDETERMINISM_MESSAGE)

    initial_states, profiler, was_gc_enabled = (
        get_generator_states(),
        sys.getprofile(),
        gc.isenabled(),
    )
    gc.disable()  # A finalizer run by the collector may read the clock.
    sys.setprofile(on_call)
    try:
        yield check_determinism
    finally:
        sys.setprofile(profiler)
        if was_gc_enabled:
            gc.enable()
