"""Command line: `python -m benchmarks [GROUP ...] [--peers COMMAND]`."""

import argparse
import shlex
import tempfile
from contextlib import chdir

from benchmarks import app, cold_start, features, homework, solver, tracing, training
from benchmarks.peer_runner import PeerRunner
from benchmarks.timing import ENVIRONMENT, compile_bytecode

# Each group takes the `PeerRunner` and yields (label, formatted result) pairs.
GROUPS = {
    # Runs first, because a child process inherits this process's peak memory.
    "debug": tracing.benchmark_debug,
    "watch": homework.benchmark_watch,
    "marking": homework.benchmark_marking,
    "rule": homework.benchmark_rule_file,
    "first": cold_start.benchmark_cold_start,
    "start": app.benchmark_startup,
    "train": training.benchmark_training,
    "learners": training.benchmark_learners,
    "live": app.benchmark_max_speed,
    "output": app.benchmark_terminal_output,
    "app-learners": app.benchmark_learners,
    "compiling": app.benchmark_latency_during_compilation,
    "memory": app.benchmark_memory,
    "rewind": training.benchmark_rewind,
    "app-rewind": app.benchmark_rewind,
    "compare": training.benchmark_comparison,
    "figure": training.benchmark_figure_7_2,
    "solve": solver.benchmark_solver,
    "features": features.benchmark_features,
}

parser = argparse.ArgumentParser(prog="python -m benchmarks")
parser.add_argument("groups", nargs="*", metavar="GROUP", help=", ".join(GROUPS))
parser.add_argument(
    "--peers",
    metavar="COMMAND",
    type=shlex.split,
    help='with absolute paths; given --only NAME --env ID, it prints {"NAME": steps per second}',
)
args = parser.parse_args()
if unknown_groups := set(args.groups) - set(GROUPS):
    parser.error(f"no such group: {', '.join(unknown_groups)}")
compile_bytecode()
with tempfile.TemporaryDirectory() as working_directory, chdir(working_directory):
    ENVIRONMENT["XDG_STATE_HOME"] = working_directory  # Isolates the user's autosaved runs.
    for name in args.groups or GROUPS:
        print(f"\n{name}")
        for label, result in GROUPS[name](PeerRunner(args.peers)):
            print(f"  {label:<56}{result}", flush=True)
