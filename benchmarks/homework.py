"""The homework loop: the delay after a save, marking a class, and a rule file's speed."""

import statistics
import sys
from pathlib import Path

from agent import Run
from agent.learning.rule_files import SIGNATURE
from benchmarks.terminal import PtyProcess
from benchmarks.timing import QSCOPE, format_throughput, time_call
from benchmarks.tracing import ENVIRONMENT_SETUPS, PROGRAM_TEMPLATE, measure_process

_SUBMISSION_COUNT = 120
_RULE = f"""{SIGNATURE}
    best = 0.0 if terminated else q[next_state].max()
    q[state, action] += alpha * (reward + gamma * best - q[state, action])
"""


def _make_source(step_count):
    return PROGRAM_TEMPLATE.format(setup=ENVIRONMENT_SETUPS["FrozenLake-v1"], step_count=step_count)


def benchmark_watch(_):
    path = Path("program.py")
    for step_count in (10_000, 200_000):
        source = _make_source(step_count)
        path.write_text(source)
        for interface, flags in (("report", ["--report"]), ("app", [])):
            with PtyProcess([*QSCOPE, "debug", str(path), "--watch", *flags]) as process:
                process.wait_for_output("Watching|quit")
                pairs = []
                for _ in range(3):
                    direct_seconds = measure_process([sys.executable, path]).seconds
                    process.drain_output(0.5)
                    path.write_text(source)
                    # The app repaints the previous verdict while it runs the program.
                    pattern = "passed:" if flags else r"(?s)again, with.*run again.*passed:.*before"
                    pairs.append((process.measure_latency("", pattern), direct_seconds))
                    if flags:
                        process.wait_for_output("Watching")
                    else:
                        process.measure_latency("\r", "recording of")
            seconds, direct_seconds = map(statistics.median, zip(*pairs, strict=True))
            yield (
                f"{step_count:,} steps, from a save to the verdict in the {interface}",
                f"{seconds:.1f} s, {seconds / (1.6 * direct_seconds + 1):.2f}x the budget of "
                f"1.6 × {direct_seconds:.1f} s + 1 s",
            )


def benchmark_marking(_):
    names = [f"class/{index}/hw.py" for index in range(_SUBMISSION_COUNT)]
    for name in names:
        Path(name).parent.mkdir(parents=True)
        Path(name).write_text(_make_source(2000))

    def mark_programs(count, jobs):
        flags = ["--csv", "marks.csv", "--jobs", str(jobs), "--python", sys.executable]
        return measure_process([*QSCOPE, "debug", *names[:count], *flags])

    small_class, serial, parallel = (mark_programs(*size) for size in ((12, 2), (120, 1), (120, 2)))
    yield (
        f"{_SUBMISSION_COUNT} programs, --jobs 2",
        f"{parallel.seconds:.0f} s, {serial.seconds / parallel.seconds:.2f}x --jobs 1",
    )
    yield (
        "largest process",
        f"{parallel.peak_bytes / small_class.peak_bytes:.2f}x that of 12 programs",
    )


def benchmark_rule_file(_):
    Path("rule.py").write_text(_RULE)
    step_count, throughputs = 20_000_000, []
    for algo in ("rule.py", "q-learning"):
        run = Run("FrozenLake-v1", algo=algo, seed=0, rewind=False)
        run.start_compilation().result()
        throughputs.append(step_count / time_call(lambda run=run: run.train(step_count)))
    yield "Q-learning as a rule file", format_throughput(*throughputs, "the built-in rule")
