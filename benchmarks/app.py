"""Latency, throughput and resource use of the app, in a pseudo-terminal."""

import itertools
import random
import re
import statistics
import sys
import time

import numpy as np

from agent.learning.registry import LEARNERS
from benchmarks.terminal import PtyProcess
from benchmarks.timing import QSCOPE, format_duration, format_throughput
from benchmarks.training import WORKLOAD_FLAGS
from tui.session.view_state import BOARD_VIEWS

# The peer: an idle Textual app in which `v` cycles one label through the board's view names.
_MINIMAL_APP_SOURCE = f"""
import gymnasium, itertools
from textual.app import App
from textual.widgets import Static
views = itertools.islice(itertools.cycle({list(BOARD_VIEWS.values())}), 1, None)
class MinimalApp(App):
    def compose(self): yield Static("quit")
    def key_v(self): self.query_one(Static).update("v " + next(views))
MinimalApp().run()
"""
_MINIMAL_APP = [sys.executable, "-c", _MINIMAL_APP_SOURCE]
_MAX_SPEED_APP = [*QSCOPE, *WORKLOAD_FLAGS.split(), "--speed", "max", "--episodes", "1e12"]
_PAUSED_APP = [*QSCOPE, "--world", "lake", "--paused"]
_SIZES = ((80, 24), (140, 40))


def _time_first_frame(command):
    with PtyProcess(command) as app:
        app.wait_for_output("quit")
        return time.perf_counter() - app.start_time


def _measure_key_latency(app, press_count=120):
    """Press `v` at random intervals, and return the 95th percentile of the latency in seconds."""
    rng, latencies = random.Random(0), []
    for view in itertools.islice(itertools.cycle(BOARD_VIEWS.values()), 1, press_count + 1):
        app.drain_output(rng.uniform(0.03, 0.1))
        latencies.append(app.measure_latency("v", f"v {re.escape(view)}"))
    return np.quantile(latencies, 0.95)


def _measure_minimal_app_latency(size=(80, 24)):
    with PtyProcess(_MINIMAL_APP, size) as app:
        app.wait_for_output("quit")
        return _measure_key_latency(app)


def _format_relative_duration(seconds, peer_seconds):
    return (
        f"{format_duration(seconds)}, {seconds / peer_seconds:.2f}x the time of a minimal app "
        f"({format_duration(peer_seconds)})"
    )


def _wait_for_step(app, step):
    while app.read_step_count() < step:
        pass


def _measure_throughput(app, seconds):
    """Wait for the compiled loop, then return the steps per second over `seconds`."""
    _wait_for_step(app, 1_000_000)
    app.drain_output(1)
    first_step, start_time = app.read_step_count(), time.perf_counter()
    app.drain_output(seconds)
    return (app.read_step_count() - first_step) / (time.perf_counter() - start_time)


def benchmark_startup(_):
    world_names = ("corridor", "lake", "random:200")
    commands = [_MINIMAL_APP, *([*QSCOPE, "--world", name] for name in world_names)]
    samples = [[_time_first_frame(command) for command in commands] for _ in range(9)]
    peer_seconds, *durations = np.median(samples, axis=0)
    for name, seconds in zip(world_names, durations, strict=True):
        yield f"first frame, {name}", _format_relative_duration(seconds, peer_seconds)
    with PtyProcess(_PAUSED_APP) as app:
        app.drain_output(3)
        initial_cpu_seconds = app.read_cpu_seconds()
        app.drain_output(5)
        cpu_fraction = (app.read_cpu_seconds() - initial_cpu_seconds) / 5
        yield "CPU while paused", f"{cpu_fraction:.1%} of a core"


def benchmark_max_speed(peers):
    peer = peers.measure_throughput("numpy_gymnasium"), "numpy_gymnasium"
    for size in _SIZES:
        peer_latency = _measure_minimal_app_latency(size)
        for world_name in ("FrozenLake-v1", "random:200"):
            label = f"{world_name} at {size[0]}x{size[1]}"
            with PtyProcess([*_MAX_SPEED_APP, "--world", world_name], size) as app:
                yield label, format_throughput(_measure_throughput(app, 4), *peer)
                latency = _measure_key_latency(app)
            yield f"{label}, key latency", _format_relative_duration(latency, peer_latency)


def benchmark_terminal_output(_):
    """Measure the bandwidth that a remote terminal session needs."""
    speeds = {"0.3 s per step": "10/3", "300 steps/s": "300", "maximum speed": "max"}
    for (label, speed), size in itertools.product(speeds.items(), _SIZES):
        flags = f"--world lake --seed 0 --episodes 1e9 --speed {speed}"
        with PtyProcess([*QSCOPE, *flags.split()], size) as app:
            app.drain_output(3)
            bytes_per_second = app.drain_output(5) / 5
        yield f"lake at {size[0]}x{size[1]}, {label}", f"{bytes_per_second / 1000:.0f} kB/s"
    with PtyProcess(_PAUSED_APP) as app:
        app.drain_output(3)
        yield "paused", f"{app.drain_output(3) / 3:.0f} bytes/s"


def benchmark_latency_during_compilation(_):
    peer_latency = _measure_minimal_app_latency()
    empty_cache = {"NUMBA_CACHE_DIR": "empty"}
    with PtyProcess([*_MAX_SPEED_APP, "--world", "lake"], variables=empty_cache) as app:
        app.wait_for_output("compiling")
        latency = _measure_key_latency(app, press_count=30)
    yield "key latency while compiling", _format_relative_duration(latency, peer_latency)


def benchmark_memory(_):
    with PtyProcess([*_MAX_SPEED_APP, "--world", "FrozenLake-v1"]) as app:
        _wait_for_step(app, 10_000_000)  # The compiled loop and SciPy are loaded by this step.
        initial_megabytes = app.read_resident_megabytes()
        _wait_for_step(app, 1_000_000_000)
        added_megabytes = app.read_resident_megabytes() - initial_megabytes
    yield (
        "memory added by a billion steps",
        f"{added_megabytes:.1f} MB, on top of {initial_megabytes:.0f} MB",
    )


def _time_go_to_step(app, step):
    app.measure_latency("g", "Go to")
    app.measure_latency(str(step), str(step))
    app.drain_output(0.1)
    return app.measure_latency("\r", f"step {step} ")


def benchmark_rewind(_):
    step_count = 10**8
    for world_name in ("FrozenLake-v1", "random:200"):
        with PtyProcess([*_MAX_SPEED_APP, "--world", world_name, "--paused"]) as app:
            app.wait_for_output("quit")
            _time_go_to_step(app, step_count)
            app.drain_output(3)
            previous_steps = range(step_count - 1, step_count - 21, -1)
            random_steps = random.Random(0).sample(range(step_count), 20)
            latencies_by_key = {
                "b": [app.measure_latency("b", f"step {step} ") for step in previous_steps],
                "g": [_time_go_to_step(app, step) for step in random_steps],
            }
        for key, latencies in latencies_by_key.items():
            median, maximum = map(format_duration, (statistics.median(latencies), max(latencies)))
            yield f"{world_name}, 100M steps, {key} key", f"median {median}, at most {maximum}"


def benchmark_learners(_):
    for world_name, algo in itertools.product(("lake", "random:100"), LEARNERS):
        with PtyProcess([*_MAX_SPEED_APP, "--world", world_name, "--algo", algo]) as app:
            throughput = _measure_throughput(app, 1.5)
            latency = _measure_key_latency(app, press_count=18)
        yield (
            f"{algo} on {world_name}",
            f"{format_throughput(throughput)}, key latency {format_duration(latency)}",
        )
