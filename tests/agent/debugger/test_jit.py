"""The compiled loop is equivalent to the interpreted loop."""

import enum
import math
import random
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

from agent import Breakpoint
from agent.debugger.jit.dependencies import UnsupportedDependencyError, hash_dependencies
from agent.debugger.stepper import LoopFeatures
from agent.debugger.trainer import Trainer
from agent.learning.exploration import get_max_q
from agent.learning.learner import Learner
from agent.learning.one_step import td_update
from agent.learning.registry import LEARNERS
from agent.learning.sarsa_lambda import SarsaLambda, apply_sarsa_lambda
from agent.learning.types import Transition
from tests.helpers import make_run, record_steps, snapshot_state


def run_with_profiler(rule, function):
    """Return the result of `function()`, and whether the interpreter executed `rule` during it."""
    calls, previous_profiler = [], sys.getprofile()

    def record_call(frame, *_):
        if frame.f_code is rule.__code__:
            calls.append(rule)
            sys.setprofile(previous_profiler)

    sys.setprofile(record_call)
    try:
        return function(), bool(calls)
    finally:
        sys.setprofile(previous_profiler)


@pytest.mark.parametrize(
    ("name", "algo"),
    [*(("lake", algo) for algo in LEARNERS), ("taxi", "q-learning"), ("gamble", "dyna-q")],
)
@pytest.mark.parametrize("exploration", ["epsilon-greedy", "softmax"])
def test_compiled_and_interpreted_runs_are_bitwise_equal(name, algo, exploration, monkeypatch):
    def run_scenario():
        changes = {"episodes": 200, "epsilon": 0.9, "epsilon_end": 0.05, "limit": 20}
        run = make_run(name, algo=algo, exploration=exploration, temperature=2, **changes)
        records = repr(record_steps(run, 2000))
        run.train(steps=500)
        run.step(int(run.world.action_mask[run.counters.state].argmax()), learn=False)
        stop = run.train(steps=500, breakpoints=[Breakpoint("episode", value=run.episodes + 5)])
        return records, stop.step, snapshot_state(run)

    requested_features = (
        LoopFeatures(),
        LoopFeatures(breakpoints=True),
        LoopFeatures(step_log=True),
    )
    start_compilation = make_run(name, algo=algo, exploration=exploration).start_compilation
    futures = [start_compilation(features) for features in requested_features]
    assert all(future.result() for future in futures)
    compiled_result, was_interpreted = run_with_profiler(LEARNERS[algo].rule, run_scenario)
    assert not was_interpreted
    monkeypatch.setattr(Trainer, "get_compiled_loop", lambda *_: None)
    assert run_with_profiler(LEARNERS[algo].rule, run_scenario) == (compiled_result, True)


def test_breakpoint_loop_compiles_after_base_loop(monkeypatch):
    monkeypatch.setattr("agent.debugger.jit.dispatcher._variants", variants := {})
    # The future never completes.
    monkeypatch.setattr("agent.debugger.jit.dispatcher._load_loop", lambda *_: None)
    run = make_run("lake")
    run.precompile()
    run.precompile()
    ((_, futures),) = variants.values()
    assert list(futures) == [LoopFeatures()] and run.is_compiling
    futures[LoopFeatures()].set_result("a loop")
    run.precompile()
    assert list(futures) == [LoopFeatures(), LoopFeatures(breakpoints=True)]
    assert run.is_compiled and not run.is_compiling
    run.train(steps=1, breakpoints=[Breakpoint("hole")])
    assert run.is_compiling and not run.is_compiled


def uncompilable_rule(agent, step):
    return td_update(agent, agent.q, step, float(Path("7").name))


def test_failed_compilation_is_not_retried(monkeypatch):
    monkeypatch.setitem(LEARNERS, "uncompilable", Learner("Uncompilable", uncompilable_rule, ""))
    run = make_run("corridor", algo="uncompilable")
    with pytest.warns(UserWarning, match="cannot compile uncompilable_rule") as warnings:
        assert run.start_compilation().result() is None
        assert run.start_compilation(LoopFeatures(breakpoints=True)).result() is None
    assert len(warnings) == 1


class DivergenceError(Exception):
    pass


class SampleMemory(NamedTuple):
    draws: np.ndarray
    bonus: float


def stochastic_rule(agent, step):
    """Rule that unpacks a tuple, slices an array, samples a normal distribution and can raise."""
    draws, bonus = agent.memory
    draws[int(agent.agent_rng.normal() > 0)] += 1
    if agent.hyperparameters.gamma == 1 and agent.counters.step == 700:
        raise DivergenceError(f"gamma is {agent.hyperparameters.gamma}")
    if agent.hyperparameters.gamma == 0:
        bonus = get_max_q(agent.q, step.next_state + 99)
    return td_update(agent, agent.q, step, bonus + agent.q[step.next_state][1])


class StochasticLearner(Learner):
    def create_memory(self, agent, world):
        return SampleMemory(np.zeros(2, np.int16), 0.25)

    def get_state_arrays(self, agent):
        return {"draws": agent.memory.draws}


def test_custom_rule_can_use_numba_supported_numpy(monkeypatch):
    monkeypatch.setitem(
        LEARNERS, "stochastic", StochasticLearner("Stochastic", stochastic_rule, "")
    )

    def run_scenario():
        run = make_run("corridor", algo="stochastic")
        run.train(steps=900)
        return run.q.tolist(), run.agent.memory.draws.tolist()

    interpreted_result = run_scenario()
    assert make_run("corridor", algo="stochastic").start_compilation().result()
    assert (
        run_with_profiler(stochastic_rule, run_scenario) == (interpreted_result, False)
        and sum(interpreted_result[1]) == 900
    )
    run = make_run("corridor", algo="stochastic", gamma=1)
    with pytest.raises(DivergenceError, match=r"gamma is 1\.0"):
        run.train(steps=900)
    assert run.steps == run.visits.sum() == 700
    with pytest.raises(IndexError):
        make_run("corridor", algo="stochastic", gamma=0).train(steps=900)


def signed_difference_rule(agent, step):
    """Rule that subtracts indices, and calls another learner's rule and a math function."""
    difference = (step.next_state - step.state) + (step.action - 3) + (agent.counters.state - 9)
    reward = difference * math.gamma(3.0 + step.action)
    return apply_sarsa_lambda(agent, Transition(step.state, step.action, reward, *step[3:]))


def test_custom_rule_has_signed_indices_and_can_call_another_rule(monkeypatch):
    monkeypatch.setitem(LEARNERS, "signed", SarsaLambda("Signed", signed_difference_rule, ""))

    def run_scenario():
        run = make_run("lake", algo="signed")
        run.train(steps=900)
        return run.q

    interpreted_q = run_scenario()
    assert make_run("lake", algo="signed").start_compilation().result()
    compiled_q, was_interpreted = run_with_profiler(signed_difference_rule, run_scenario)
    assert not was_interpreted and interpreted_q.min() < 0
    assert compiled_q == pytest.approx(interpreted_q, rel=1e-12)


def test_hash_covers_enum_values_and_rejects_opaque_objects():
    def make_rule(constant):
        return lambda agent, step: constant

    first, second = (enum.IntEnum("Bonus", {"GOAL": value}) for value in (1, 5))
    assert hash_dependencies(make_rule(first)) != hash_dependencies(make_rule(second))
    for rule in (make_rule(np.vectorize(abs)), lambda: random.random(), lambda: np.random.random()):
        with pytest.raises(UnsupportedDependencyError):
            hash_dependencies(rule)


def test_rule_that_modifies_global_array_is_compiled_only_once(monkeypatch):
    counts, jobs = np.zeros(1), []

    def count_updates(agent, step):
        counts[0] += 1
        return td_update(agent, agent.q, step, 0.0)

    def fail_job(future, rule, job):
        jobs.append(job)
        future.set_result(None)

    monkeypatch.setattr("agent.debugger.jit.dispatcher._load_loop", fail_job)
    monkeypatch.setitem(LEARNERS, "counting", Learner("Counting", count_updates, ""))
    make_run("corridor", algo="counting").train(steps=60_000)
    assert (len(jobs), counts[0]) == (1, 60_000)
