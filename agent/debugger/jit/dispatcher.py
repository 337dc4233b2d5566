"""The compiled variants of the training loop, by rule, table shape and `LoopFeatures`."""

import atexit
import os
import threading
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, wait
from contextlib import contextmanager, suppress
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from agent.debugger.breakpoints import BreakpointSet
from agent.debugger.episode_probe import EMPTY_PROBE
from agent.debugger.episode_statistics import EpisodeHistory
from agent.debugger.jit import cache as disk_cache
from agent.debugger.jit.dependencies import (
    UnsupportedDependencyError,
    hash_dependencies,
    is_user_code,
)
from agent.debugger.jit.entry_point import (
    EntryPoint,
    can_borrow_generators,
    flatten_arguments,
    generate_entry_point,
)
from agent.debugger.jit.worker_pool import CompileJob, WorkerPool, make_compile_job
from agent.debugger.loop import TrainingJob
from agent.debugger.stepper import CompileFuture, LoopFeatures
from agent.learning.learner import UpdateRule
from agent.learning.types import NO_ACTION, Agent, Step
from envs.model import Model

# `run_training_loop` without its first three arguments.
CompiledLoop = Callable[..., tuple[Step, int, int]]

# Hyperparameters whose code is left out of the compiled loop if they are 0 or False.
_OPTIONAL_FEATURES = (
    "temperature",
    "uses_sample_average",
    "has_fixed_policy",
    "has_gaussian_rewards",
)
_MAX_UNROLLED_LENGTH = 16
_PRELOAD_DELAY_SECONDS = 2  # Keeps Numba's import from competing with the app's startup.
# Held while a thread loads native code or starts a worker, during which a fork or exit is unsafe.
_critical_section = threading.Lock()
_is_exiting = threading.Event()
_pool = WorkerPool(_critical_section)
_hash_builtin_rule = cache(hash_dependencies)


class _Variants(NamedTuple):
    """The compilations of one rule for one table shape and exploration strategy."""

    rule_hash: str
    futures: dict[LoopFeatures, CompileFuture]


_variants: dict[object, _Variants] = {}


def _get_futures(
    rule: UpdateRule, model: Model, agent: Agent
) -> dict[LoopFeatures, CompileFuture] | None:
    """Return the compilations that match the current values of the variables that `rule` reads.

    If those have changed, return None unless the earlier compilations have all succeeded. A rule
    that modifies a global array would otherwise be recompiled continually.
    """
    try:
        rule_hash = hash_dependencies(rule) if is_user_code(rule) else _hash_builtin_rule(rule)
    except UnsupportedDependencyError:
        rule_hash = ""  # Its compilation reports the error.
    flags = tuple(bool(getattr(agent.hyperparameters, name)) for name in _OPTIONAL_FEATURES)
    key = rule, type(agent.memory), flags, model.n_actions, model.outcomes_per_action
    variants = _variants.setdefault(key, _Variants(rule_hash, {}))
    if variants.rule_hash != rule_hash:
        if not all(future.done() and future.result() for future in variants.futures.values()):
            return None
        variants = _variants[key] = _Variants(rule_hash, {})
    return variants.futures


def get_compilation(
    rule: UpdateRule, features: LoopFeatures, model: Model, agent: Agent
) -> CompileFuture | None:
    return (_get_futures(rule, model, agent) or {}).get(features)


def start_compilation(
    rule: UpdateRule, features: LoopFeatures, model: Model, agent: Agent, history: EpisodeHistory
) -> CompileFuture | None:
    """Return the future of a `CompiledLoop`. Its result is None if compilation fails."""
    if (futures := _get_futures(rule, model, agent)) is None:
        return None
    for future in list(futures.values()):
        if future.done() and not future.result():  # Other features would fail too.
            return futures.setdefault(features, future)
    future = CompileFuture()
    if futures.setdefault(features, future) is future:  # Atomic, so only one thread continues.
        with _fall_back_on_error(future, rule):
            # In this thread, because the caller may then change a variable that the rule reads.
            job = make_compile_job(_prepare_entry_point(rule, features, model, agent, history))
            arguments = future, rule, job
            threading.Thread(
                target=_load_loop, args=arguments, name="compiler", daemon=True
            ).start()
    return futures[features]


def make_empty_options(features: LoopFeatures, step_count: int) -> tuple[Any, ...]:
    """Return the loop's last three arguments for `features`, for a job of `step_count` steps."""
    probe = EMPTY_PROBE._replace(
        states=np.zeros(1, np.int64), exact_v=np.zeros(1), sums=np.zeros(step_count + 1)
    )
    return (
        BreakpointSet() if features.breakpoints else None,
        np.empty((step_count, len(Step._fields))) if features.step_log else None,
        probe if features.probe else None,
    )


def _prepare_entry_point(
    rule: UpdateRule, features: LoopFeatures, model: Model, agent: Agent, history: EpisodeHistory
) -> EntryPoint:
    arguments = {
        "model": model,
        "env_rng": agent.agent_rng,
        "agent": agent,
        "history": history,
        "job": TrainingJob(0, 0),
    }
    option_names = "breakpoint_set", "step_log", "probe"
    arguments |= dict(zip(option_names, make_empty_options(features, 0), strict=True))
    # Constants let the compiler unroll the loops over actions and outcomes, and drop unused code.
    constants: dict[str, object] = {}
    if model.n_actions <= _MAX_UNROLLED_LENGTH:
        shape = f"(len(agent_q), {model.n_actions})"
        constants |= {
            "model_n_actions": model.n_actions,
            "agent_q_shape": shape,
            "agent_visits_shape": shape,
        }
    if model.outcomes_per_action <= _MAX_UNROLLED_LENGTH:
        constants["model_outcomes_per_action"] = model.outcomes_per_action
    for name in _OPTIONAL_FEATURES:
        if not (value := getattr(agent.hyperparameters, name)):
            constants[f"agent_hyperparameters_{name}"] = value
    if not features.breakpoints:
        constants |= {"job_human_action": NO_ACTION, "job_learn": True}
    return generate_entry_point(rule, arguments, constants, features.stacked)


@contextmanager
def _fall_back_on_error(future: CompileFuture, rule: UpdateRule) -> Iterator[None]:
    try:
        yield
    except CancelledError:
        future.set_result(None)
    except Exception as error:
        try:
            if not hasattr(rule, "is_rule_file"):  # Such a file may be any Python.
                warnings.warn(f"Numba cannot compile {rule.__name__}: {error}", stacklevel=1)
        finally:
            future.set_result(None)


@contextmanager
def _allow_loading() -> Iterator[None]:
    with _critical_section:
        if _is_exiting.is_set():
            raise CancelledError
        yield


def _load_loop(future: CompileFuture, rule: UpdateRule, job: CompileJob) -> None:
    """Complete `future` from the cache, after a worker has filled it if necessary."""
    with _fall_back_on_error(future, rule):
        function = None
        with _allow_loading():
            manifest_path = disk_cache.get_manifest_path(job.code_hash)
            with suppress(Exception):
                function = disk_cache.load_entry(manifest_path)
        if function is None:
            future.is_in_subprocess, response = True, _pool.submit_job(manifest_path, job)
            if not wait([response], _PRELOAD_DELAY_SECONDS).done and future.preloads_numba:
                with _allow_loading():
                    disk_cache.import_numba().njit(lambda: 0)()  # Its first call initializes it.
            if error_message := response.result():
                raise RuntimeError(error_message)
            future.is_in_subprocess = False
            with _allow_loading():
                function = disk_cache.load_entry(manifest_path)
        future.set_result(partial(_call_entry_point, function, can_borrow_generators(rule)))


def _call_entry_point(
    function: Any, borrows_generators: bool, *arguments: Any
) -> tuple[Step, int, int]:
    records: list[tuple[Any, np.void]] = []
    try:
        return function(*flatten_arguments(arguments, records, borrows_generators))
    finally:
        for instance, record in records:
            instance.__init__(*record.item())  # Sets every field in one call.


def _reset_after_fork() -> None:
    """Forget the pending compilations, because their threads do not exist in the child."""
    global _pool
    _pool = WorkerPool(_critical_section)
    for _, futures in _variants.values():
        for features in [features for features, future in futures.items() if not future.done()]:
            del futures[features]
    _critical_section.release()


@atexit.register
def _stop_loading() -> None:
    with _critical_section:
        _is_exiting.set()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_critical_section.acquire,
        after_in_parent=_critical_section.release,
        after_in_child=_reset_after_fork,
    )
