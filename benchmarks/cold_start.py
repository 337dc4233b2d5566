"""Time to the first result with an empty JIT cache."""

import json
import tempfile
import time
from contextlib import contextmanager

from agent.learning.registry import LEARNERS
from benchmarks.terminal import PtyProcess
from benchmarks.timing import QSCOPE, format_duration, format_speedup, run_command, time_call

_LAKE = "--world lake --seed 0"
_WORKER_EXIT_SECONDS = 3  # A compilation worker can outlive the command that started it.


@contextmanager
def _use_empty_cache():
    """Yield environment variables that select a new, empty cache directory."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as cache_directory:
        yield {"NUMBA_CACHE_DIR": cache_directory}
        time.sleep(_WORKER_EXIT_SECONDS)


def _time_cold_command(command_line):
    with _use_empty_cache() as variables:
        return time_call(lambda: run_command(command_line, variables), repeats=1)


def _time_cold_finish_key():
    command = [*QSCOPE, *_LAKE.split()]
    with _use_empty_cache() as variables, PtyProcess(command, variables=variables) as app:
        app.drain_output(10)
        return app.measure_latency("f", "episode 10000 ")


def benchmark_cold_start(peers):
    step_count = json.loads(run_command(f"train {_LAKE} --json"))["steps"]
    timers = {
        "first train --world lake, whole process": lambda: _time_cold_command(f"train {_LAKE}"),
        "first f on the lake, after 10 s of watching": _time_cold_finish_key,
    }
    for label, timer in timers.items():
        duration_pairs = [
            (step_count / peers.measure_throughput("numpy_gymnasium"), timer()) for _ in range(3)
        ]
        yield label, format_speedup(duration_pairs, "numpy_gymnasium")
    seconds = _time_cold_command(f"compare --world cliff --vary algo={','.join(LEARNERS)}")
    yield "first compare of every learner on the cliff", format_duration(seconds)
