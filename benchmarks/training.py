"""Training, rewind and comparison, through the command line and the Python API."""

import random
import tracemalloc
from functools import partial
from itertools import product

from agent import Breakpoint, Run, Settings, compare
from agent.learning.registry import LEARNERS
from benchmarks.plain_figure_7_2 import ALPHAS, N_VALUES, compute_mean_error
from benchmarks.timing import (
    format_duration,
    format_speedup,
    format_throughput,
    run_command,
    time_call,
    time_command,
)
from envs import make_world

WORKLOAD_FLAGS = "--alpha 0.1 --gamma 0.99 --epsilon 0.1 --initial-q 0 --seed 0"
SETTINGS = Settings(alpha=0.1, gamma=0.99, epsilon=0.1, seed=0)


def _measure_api_throughput(world_name, settings, step_count=20_000_000, **options):
    """Return the steps per second of `Run.train`, excluding compilation."""
    world = make_world(world_name)
    Run(world, settings).start_compilation().result()
    seconds = time_call(lambda: Run(world, settings, rewind=False).train(step_count, **options))
    return step_count / seconds


def benchmark_training(peers):
    step_count = 1_000_000_000
    for world_name in ("FrozenLake-v1", "Taxi-v4"):
        peer = peers.measure_throughput("jax_single", world_name), "jax_single"
        throughput = _measure_api_throughput(world_name, SETTINGS)
        yield f"{world_name}, Python, 20M steps", format_throughput(throughput, *peer)
        command_line = f"train --world {world_name} {WORKLOAD_FLAGS} --json --steps {step_count}"
        seconds = time_command(command_line, repeats=1, warm_up=False)
        yield (
            f"{world_name}, qscope train, 1G steps, whole process",
            format_throughput(step_count / seconds, *peer),
        )

    peer = peers.measure_throughput("jax_single"), "jax_single on FrozenLake-v1"
    decaying_settings = SETTINGS.apply_changes(
        alpha=0.5, alpha_end=0.01, epsilon=1, epsilon_end=0.1, episodes=10**6, decay=1
    )
    throughput = _measure_api_throughput("FrozenLake-v1", decaying_settings)
    yield "FrozenLake-v1, α and ε decaying throughout", format_throughput(throughput, *peer)
    unreachable_breakpoints = [Breakpoint("error", value=99), Breakpoint("cell", 5, 0)]
    throughput = _measure_api_throughput(
        "FrozenLake-v1", SETTINGS, breakpoints=unreachable_breakpoints
    )
    yield "FrozenLake-v1, two breakpoints set", format_throughput(throughput, *peer)
    for world_name in ("lake8", "random:200"):
        settings = Settings.for_world(make_world(world_name), seed=0)
        throughput = _measure_api_throughput(world_name, settings)
        yield f"{world_name}, with its defaults", format_throughput(throughput, *peer)


def benchmark_learners(_):
    for world_name in ("FrozenLake-v1", "taxi", "random:100"):
        throughputs = {
            algo: _measure_api_throughput(world_name, SETTINGS.apply_changes(algo=algo), 5_000_000)
            for algo in LEARNERS
        }
        for algo, throughput in throughputs.items():
            relative_cost = throughputs["q-learning"] / throughput
            yield (
                f"{algo} on {world_name}",
                f"{format_throughput(throughput)}, {relative_cost:.2f}x Q-learning's time per step",
            )


def benchmark_figure_7_2(_):
    """Time the whole figure against a plain loop, which does a tenth of the runs to save time."""
    n_values, alphas = (",".join(map(str, values)) for values in (N_VALUES, ALPHAS))
    command_line = (
        f"compare --world random-walk-19 --episodes 10 --vary n-steps={n_values} "
        f"--vary alpha={alphas} --metric rms-error --x-axis alpha --seeds 100"
    )
    run_command(command_line)

    def run_plain_loop():
        for n, alpha in product(N_VALUES, ALPHAS):
            compute_mean_error(n, alpha, 10)

    pairs = [
        (10 * time_call(run_plain_loop, 1), time_command(command_line, 1, warm_up=False))
        for _ in range(3)
    ]
    yield "qscope compare, whole process", format_speedup(pairs, "a plain Python loop")


def benchmark_rewind(_):
    step_count = 10**8
    for world_name in ("FrozenLake-v1", "taxi", "random:200"):
        run = Run(make_world(world_name), SETTINGS)
        run.train(steps=step_count)
        targets = {
            "back one step": range(step_count - 1, step_count - 21, -1),
            "to a random step": random.Random(0).sample(range(step_count), 50),
        }
        for label, steps in targets.items():
            seconds = max(time_call(partial(run.seek, step), repeats=1) for step in steps)
            yield f"{world_name}, 100M steps, {label}", f"at most {format_duration(seconds)}"


def _count_steps(comparison, episode_count):
    (variant,) = comparison.variants
    return variant.get_seed_values("mean_length").sum() * episode_count


def benchmark_comparison(peers):
    def run_comparison(seed_count, episode_count):
        settings = SETTINGS.apply_changes(episodes=episode_count)
        return compare(world, {"algo": ["q-learning"]}, settings, seed_count)

    world, peer_name = make_world("FrozenLake-v1"), "jax_pmap_1000"
    command_line = (
        f"compare --world FrozenLake-v1 {WORKLOAD_FLAGS} --vary algo=q-learning --seeds 1000 --json"
    )
    episode_count = 1750  # About the peer's 40,000 steps per seed.
    step_count = _count_steps(run_comparison(1000, episode_count), episode_count)
    peer_throughput = peers.measure_throughput(peer_name)
    seconds = time_call(partial(run_comparison, 1000, episode_count))
    yield (
        f"1,000 seeds of {step_count / 1000:,.0f} steps, Python",
        format_throughput(step_count / seconds, peer_throughput, peer_name),
    )

    time_process = partial(time_command, f"{command_line} --episodes {episode_count}")
    if peer_throughput:
        duration_pairs = [
            (step_count / peers.measure_throughput(peer_name), time_process()) for _ in range(5)
        ]
        yield "the same, whole process", format_speedup(duration_pairs, peer_name)
    else:
        yield "the same, whole process", format_duration(time_process())

    episode_count *= 10
    step_count = _count_steps(run_comparison(1000, episode_count), episode_count)
    seconds = time_command(f"{command_line} --episodes {episode_count}", repeats=1)
    yield (
        f"1,000 seeds of {step_count / 1000:,.0f} steps, whole process",
        format_throughput(step_count / seconds, peer_throughput, peer_name),
    )

    for seed_count, episode_count in ((100, 10_000), (1000, 10_000), (100, 100_000)):
        tracemalloc.start()
        run_comparison(seed_count, episode_count)
        _, peak_bytes = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        yield (
            f"peak memory, {seed_count:,} seeds of {episode_count:,} episodes",
            f"{peak_bytes / 1e6:.1f} MB",
        )
