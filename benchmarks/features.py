"""Duration of each remaining feature through Python, the command line and the app."""

from dataclasses import replace

import agent
from benchmarks.terminal import PtyProcess
from benchmarks.timing import QSCOPE, format_duration, time_call, time_command
from envs import make_world

# The default lake, one with ten times its states, and the largest supported map.
_WORLDS = ("lake", "random:13:4", "random:200:4")
# The keys that open each screen, and a pattern that matches its result.
_SCREENS = {
    "explain": ("\r", "V from V"),
    "diagnose": ("d", "fault |note "),
    "planning": ("pn", "sweep 1"),
    "editor": ("i", "Optimal play"),
    "settings": ("s", "same seed"),
    "picker": ("w", "About"),
    "manual mode": ("m", "take back"),
    "lessons": ("l", "Debugging a program"),
}


def benchmark_features(_):
    yield "worlds", " | ".join(_WORLDS)
    results = {}
    for name in _WORLDS:
        for label, seconds in _time_features(name):
            results.setdefault(label, []).append(format_duration(seconds))
    for label, durations in results.items():
        yield label, " | ".join(durations)


def _time_features(name):
    world = make_world(name)
    settings = agent.Settings.for_world(world, seed=0, episodes=10_000)
    run = agent.Run(world, settings)
    run.train()
    agent.save(run, "run.json")
    agent.write_table("q.csv", run.q, world)
    repeats = 3 if world.n_states < 1000 else 1
    calls = {
        "make_world": lambda: make_world(name),
        "train 10,000 episodes": lambda: agent.Run(world, settings).train(),
        # Solver results are cached per world object, so these calls use a copy.
        "solve": lambda: agent.solve(replace(world)),
        "diagnose": lambda: agent.diagnose(agent.Run.from_record(replace(world), run.to_record())),
        "save": lambda: agent.save(run, "run.json"),
        "load": lambda: agent.load("run.json"),
        "check": lambda: agent.check("q.csv", replace(world)),
        "plot": lambda: run.plot("run.png"),
        "compare, 2 x 10 seeds": lambda: agent.compare(
            replace(world), {"alpha": [0.1, 0.5]}, settings, 10
        ),
    }
    for label, call in calls.items():
        yield f"Python: {label}", time_call(call, repeats)
    run_flags = f"--world {name} --episodes 10000"
    command_lines = {
        "train": f"train {run_flags}",
        "train --trace, 1M steps": f"train --world {name} --steps 1000000 --trace t.csv --json",
        "train --load --save": "train --load run.json --steps 0 --save again.json --json",
        "solve": f"solve --world {name}",
        "solve --plot": f"solve --world {name} --plot v.png",
        "check": f"check q.csv --world {name}",
        "check, 10 tables": f"check {'q.csv ' * 10} --world {name}",
        "compare, 2 x 10 seeds": f"compare {run_flags} --vary alpha=0.1,0.5 --seeds 10",
    }
    for label, command_line in command_lines.items():
        yield f"qscope {label}", time_command(command_line, 1, warm_up=repeats > 1)
    for label, (keys, pattern) in _SCREENS.items():
        with PtyProcess([*QSCOPE, "--load", "run.json"]) as app:
            app.wait_for_output("Its best moves|It has not")
            app.drain_output(0.5)
            yield f"app: {label}, until it shows its result", app.measure_latency(keys, pattern)
