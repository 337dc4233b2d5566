"""Throughput of other Q-learning implementations."""

import json
import subprocess
import time

import gymnasium
import numpy as np


class PeerRunner:
    """Measures peers with the external `command`, which is an argument list or None."""

    def __init__(self, command):
        self._command = command

    def measure_throughput(self, name, env_id="FrozenLake-v1"):
        """Return the steps per second of the peer `name`, or None if it is unavailable."""
        if self._command:
            command = [*self._command, "--only", name, "--env", env_id]
            return json.loads(subprocess.check_output(command, stderr=subprocess.DEVNULL))[name]
        if name == "numpy_gymnasium":
            return _measure_numpy_loop(env_id)
        return None


def _measure_numpy_loop(env_id, step_count=50_000):
    """Return the steps per second of a NumPy Q-learning loop around `env.step`."""
    env, rng = gymnasium.make(env_id), np.random.default_rng(0)
    q = np.zeros((env.observation_space.n, env.action_space.n))
    state, _ = env.reset(seed=0)
    start_time = time.perf_counter()
    for _ in range(step_count):
        candidates = np.flatnonzero((q[state] == q[state].max()) | (rng.random() < 0.1))
        action = candidates[int(rng.random() * len(candidates))]
        next_state, reward, terminated, truncated, _ = env.step(action)
        target = reward + 0.99 * q[next_state].max() * (not terminated)
        q[state, action] += 0.1 * (target - q[state, action])
        state = env.reset()[0] if terminated or truncated else next_state
    return step_count / (time.perf_counter() - start_time)
