"""Shared test helpers."""

import json
import re
import subprocess
import sys
import threading
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from agent import Run, Settings, Step
from agent.debugger.time_slicing import run_to_completion
from envs import make_world
from envs.registry import build_world
from envs.world import WorldSource

ROOT = Path(__file__).parents[1]
DATA = ROOT / "tests" / "data"
USER_ENVS = DATA / "user_envs.py"
MODEL_FREE_WORLD = f"{USER_ENVS}:ModelFreeBlackjackEnv"
PROCESS_TIMEOUT_SECONDS = 120
TEST_CLEANUPS = ExitStack()  # Unwound after each test, by conftest.py.


def make_run(name, **changes):
    world = make_world(name)
    return Run(world, Settings.for_world(world, **{"seed": 0} | changes))


def make_trained_run(name, **changes):
    run = make_run(name, **changes)
    run.train()
    return run


def parse_world(text):
    return build_world(WorldSource("world.toml", text))


def record_steps(run, steps):
    """Advance `run` by `steps` steps and return their records, with float fields."""
    chunks = []
    run_to_completion(run.iter_advance(run.steps + steps, on_steps=chunks.append))
    return [Step(*row) for row in np.concatenate(chunks).tolist()]


def snapshot_state(run):
    """Return the run's full state and its learning curve, for bitwise comparison."""
    arrays = {name: array.tobytes() for name, array in run.create_checkpoint().arrays.items()}
    curve = [column.tolist() for column in run.curve()]
    return (
        arrays,
        repr((run.counters, run.statistics)),
        repr(run.last),
        run.settings,
        repr(run.create_checkpoint().rng_states),
        curve,
    )


def run_qscope(*arguments, cwd=ROOT, **options):
    command = [sys.executable, "-m", "tui", *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=120, **options)


def start_process(command, **options):
    """Start a subprocess that is killed after `PROCESS_TIMEOUT_SECONDS`, or when the test ends."""
    process = subprocess.Popen(command, **options)
    watchdog = threading.Timer(PROCESS_TIMEOUT_SECONDS, process.kill)
    watchdog.start()
    TEST_CLEANUPS.enter_context(process)
    TEST_CLEANUPS.callback(process.kill)
    TEST_CLEANUPS.callback(watchdog.cancel)
    return process


def parse_strict_json(text):
    def reject_constant(constant):
        raise ValueError(constant)

    return json.loads(text, parse_constant=reject_constant)


def make_random_world(
    rng, n_states=6, n_actions=3, rewards=(-3, -1, 0, 0, 2), termination_probability=0.25
):
    """Return a random world, and its table as lists: P[state][action] = [(p, next_state, r)]."""
    table, lines = [], ['start = "s0"', 'endings = { end = "goal" }']
    for state in range(n_states):
        lines.append(f"[states.s{state}]")
        table.append([])
        for action in range(n_actions):
            weights = rng.integers(1, 5, rng.integers(1, 4)).tolist()
            outcomes = [
                (
                    weight,
                    None if rng.random() < termination_probability else int(rng.integers(n_states)),
                    int(rng.choice(rewards)),
                )
                for weight in weights
            ]
            table[-1].append(
                [
                    (weight / sum(weights), next_state, reward)
                    for weight, next_state, reward in outcomes
                ]
            )
            names = [
                "end" if next_state is None else f"s{next_state}" for _, next_state, _ in outcomes
            ]
            entries = (
                f'{{ p = "{weight}/{sum(weights)}", to = "{name}", reward = {reward} }}'
                for (weight, _, reward), name in zip(outcomes, names, strict=True)
            )
            lines.append(f"a{action} = [{', '.join(entries)}]")
    return parse_world("\n".join(lines)), table


def strip_progress(stderr):
    """Strip progress lines from `stderr`.

    Under load, any command can be slow enough to print one.
    """
    return re.sub(r"(?m)^.*… \d+ s\n", "", stderr)
