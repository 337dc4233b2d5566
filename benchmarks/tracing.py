"""Time and memory overhead of `qscope debug`, against running the same program directly."""

import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

from benchmarks.timing import ENVIRONMENT, QSCOPE

PROGRAM_TEMPLATE = """
import random
import numpy as np
{setup}
random.seed(0)
Q = np.zeros((n_states, 4))
alpha, gamma, epsilon, steps = 0.1, 0.99, 1.0, 0
while steps < {step_count}:
    state, done = env.reset(seed=None if steps else 0)[0], False
    while not done:
        explores = random.random() < epsilon
        action = random.randrange(4) if explores else int(np.argmax(Q[state]))
        next_state, reward, terminated, truncated, _ = env.step(action)
        Q[state, action] += alpha * (reward + gamma * np.max(Q[next_state]) - Q[state, action])
        state, done, steps = next_state, terminated or truncated, steps + 1
    epsilon = max(0.1, epsilon * 0.999)
"""
ENVIRONMENT_SETUPS = {
    "FrozenLake-v1": "import gymnasium\nenv, n_states = gymnasium.make('FrozenLake-v1'), 16",
    "a custom corridor": """
class Corridor:
    def reset(self, seed):
        self.state = 0
        return self.state, {}
    def step(self, action):
        self.state = max(0, self.state + (1 if action == 2 else -1 if action == 0 else 0))
        return self.state, float(self.state == 9), self.state == 9, False, {}
env, n_states = Corridor(), 10
""",
}
_SHORT_STEP_COUNT, _LONG_STEP_COUNT = 200_000, 2_000_000


class ResourceUsage(NamedTuple):
    seconds: float
    peak_bytes: int  # The resident size of the largest process.


def measure_process(command):
    start_time = time.perf_counter()
    process = subprocess.Popen(
        command, env=ENVIRONMENT, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = status
    assert status == 0, command
    return ResourceUsage(time.perf_counter() - start_time, usage.ru_maxrss * 1024)


def _measure_overhead(source, repeats):
    """Return the (direct, traced) usage of the repeat with the median time ratio."""
    Path("program.py").write_text(source)
    direct_command = [sys.executable, "program.py"]
    traced_command = [*QSCOPE, "debug", "program.py", "--report", "--python", sys.executable]
    pairs = [
        (measure_process(direct_command), measure_process(traced_command)) for _ in range(repeats)
    ]
    pairs.sort(key=lambda pair: pair[1].seconds / pair[0].seconds)
    return pairs[repeats // 2]


def benchmark_debug(_):
    for name, setup in ENVIRONMENT_SETUPS.items():
        peak_bytes = {}
        for step_count, repeats in ((_SHORT_STEP_COUNT, 3), (_LONG_STEP_COUNT, 1)):
            source = PROGRAM_TEMPLATE.format(setup=setup, step_count=step_count)
            direct, traced = _measure_overhead(source, repeats)
            peak_bytes[step_count] = traced.peak_bytes
            ratio = traced.seconds / direct.seconds
            yield (
                f"{name}, {step_count:,} steps",
                f"{traced.seconds:.1f} s, {ratio:.2f}x a direct run ({direct.seconds:.1f} s)",
            )
        added_bytes = peak_bytes[_LONG_STEP_COUNT] - peak_bytes[_SHORT_STEP_COUNT]
        bytes_per_step = added_bytes / (_LONG_STEP_COUNT - _SHORT_STEP_COUNT)
        yield f"{name}, memory", f"{bytes_per_step:.0f} bytes per additional step"
