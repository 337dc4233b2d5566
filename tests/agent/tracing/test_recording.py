"""The recorder preserves program behaviour and always terminates."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from agent import Breakpoint
from agent.serialization.recordings import load_recording, save_recording
from agent.tracing import launcher
from agent.tracing.launcher import LaunchOptions, record_program
from agent.tracing.playback_adapter import make_playback_run
from agent.tracing.report import analyze_recording
from agent.tracing.source_loader import resolve_interpreter
from envs import InputError, make_world
from tests.helpers import snapshot_state
from tests.sample_programs import BUGS, POND_MAP, generate_source, write_notebook, write_program

POND = (
    generate_source("pond", "lists")
    .replace("import numpy as np", "")
    .replace("[[0.0] * n_actions for _ in range((3, 4, 4)[0])]", "defaultdict(lambda: [0.0] * 4)")
)


@pytest.mark.parametrize("table", ["array", "defaultdict", "pairs", "pandas"])
def test_seeded_program_result_is_bitwise_unchanged(table):
    """Each new dict entry consumes a random number, so an extra read by the recorder is
    detected.
    """
    edits = [
        ("EPISODES", "40"),
        ("epsilon = 1.0", "epsilon = 1.0; random.seed(3); env.reset(seed=3)"),
    ]
    text = generate_source("lake", table, edits).replace("lambda: 0.0", "random.random")
    text = text.replace("np.full(n_actions, 0.0)", "[random.random() for _ in range(4)]")
    write_program(
        text + "import pickle, sys\nfile = open(sys.argv[1], 'wb')\n"
        "pickle.dump(repr(np.array(Q).tolist() if hasattr(Q, 'shape') else dict(Q)), file)"
    )
    subprocess.run([sys.executable, "homework.py", "bare"], check=True, timeout=120)
    record_program("homework.py", LaunchOptions(arguments=["recorded"]))
    assert Path("recorded").read_bytes() == Path("bare").read_bytes()


def test_instrumentation_preserves_evaluation_order():
    write_program(
        """\
        import json, sys
        log = []
        def see(x): log.append(repr(x)); return x
        class Box(dict):
            def __getitem__(self, key): see("get"); return super().__getitem__(key)
            def __setitem__(self, key, value): see("set"); super().__setitem__(key, value)
            @property
            def rate(self): return see(0.5)
            def step(self, *args, **named): return see((args, named))
        class Child(Box):
            def step(self, action): return super().step(action, loud=True)
        box, rows = Child(a=1.0, b=Box(c=2.0)), [[1, 2], [3, 4]]
        box.step(see(1))
        see(box)[see("a")] += see(2) * box.rate
        box[see("b")][see("c")] = see(3) if log else missing
        rows[0][:] = rows[1][0], rows[1][1] = 5, 6
        rows[see(1)][-1] *= 10**400
        eps = [x for x in range(2) if x < box.rate]
        try: rows[7][0] = see("late")
        except IndexError: see("refused")
        json.dump([log, repr(box), repr(rows), __name__, __file__[-11:]], open(sys.argv[1], "w"))
        """
    )
    subprocess.run([sys.executable, "homework.py", "bare"], check=True, timeout=120)
    assert not record_program("homework.py", LaunchOptions(arguments=["recorded"])).stop_reason
    assert json.loads(Path("recorded").read_text()) == json.loads(Path("bare").read_text())


def test_seed_controls_unseeded_generators():
    random_expression = (
        "np.random.default_rng().random() + np.random.rand() + random.Random().random()"
    )
    edits = [
        ("EPISODES", "30"),
        ("START", random_expression),
        ("random.randrange(n_actions)", "env.action_space.sample()"),
    ]
    write_program(generate_source("old lake", "array", edits))
    first, repeated, other = (
        analyze_recording(
            record_program("homework.py", LaunchOptions(seed=seed))
        ).primary_result.analysis.q
        for seed in (1, 1, 2)
    )
    assert np.array_equal(first, repeated) and not np.array_equal(first, other)


def test_local_modules_are_traced_even_if_named_agent():
    text = generate_source("lake", "array", BUGS["no minus"][1], table_scope="local")
    write_program(text, "course/agent.py")
    recording = record_program(
        write_program("import time; time.sleep(999)\nimport agent", "course/main.py"),
        LaunchOptions(seed=1, max_steps=9000),
    )
    (fault,) = analyze_recording(recording).primary_result.faults
    assert fault.title.startswith(f"Line 21 of {Path('course/agent.py')} gives the old value")
    assert not Path("course/__pycache__").exists()


def test_notebook_magics_are_skipped_and_lines_are_per_cell():
    head, loop = generate_source("lake", "array", BUGS["argmax"][1]).split("for episode")
    cells = "!pip install nothing\n%matplotlib inline\nif True:\n    !ls", "%%bash\nexit 1", head
    name = write_notebook(
        *cells, f"%%time\nfrom IPython.display import clear_output\nfor episode{loop}"
    )
    recording = record_program(name, LaunchOptions(seed=1))
    assert (
        analyze_recording(recording)
        .primary_result.faults[0]
        .title.startswith("Line 12 of cell 4 takes")
    )


@pytest.mark.parametrize(
    ("ending", "expected_reason"),
    [
        ("input('Play again? ')", "asked for input"),
        ("while True:\n    try: pass\n    except: pass", "no step for 2 seconds"),
        ("while True: print('x' * 9999)", "printed more than"),
        ("while True:\n    try: env.reset(); env.step(0)\n    except: pass", "after 20,000 steps"),
        ("import sys; sys.exit('No good')", "ended with an error: No good"),
        ("1 / 0", "crashed"),
    ],
)
def test_partial_recording_is_analyzed_for_any_stop_reason(ending, expected_reason, monkeypatch):
    monkeypatch.setattr(launcher, "STEP_TIMEOUT_SECONDS", 2 if "no step" in expected_reason else 60)
    recording = record_program(
        write_program(POND + ending), LaunchOptions(seed=1, max_steps=20_000)
    )
    analysis = analyze_recording(recording).primary_result.analysis
    assert expected_reason in recording.stop_reason
    assert (analysis.rule_name, analysis.training.episode_count) == ("q-learning", 400)


def test_traceback_excludes_recorder_frames():
    write_program(
        POND.replace(
            "        self.position, reward",
            "        assert random.random() < 0.999\n        self.position, reward",
        )
    )
    direct_stderr = subprocess.run(
        [sys.executable, "homework.py"], capture_output=True, text=True, timeout=120
    ).stderr
    traceback = record_program("homework.py", LaunchOptions(seed=1)).traceback
    assert "recorder" not in traceback and "qscope_" not in traceback.replace(os.getcwd(), "")
    assert traceback.endswith("AssertionError\n") and traceback.count("  File ") == 2
    assert not direct_stderr or direct_stderr.splitlines()[-1] == "AssertionError"


@pytest.mark.skipif(not Path("/proc").is_dir(), reason="It looks for the process in /proc.")
def test_child_processes_are_terminated():
    spawn_code = "subprocess.Popen([sys.executable, '-c', 'import time; time.sleep(99)'])"
    record_program(
        write_program(f"import subprocess, sys\nopen('pid', 'w').write(str({spawn_code}.pid))"),
        LaunchOptions(),
    )
    stat, deadline = Path(f"/proc/{Path('pid').read_text()}/stat"), time.monotonic() + 20
    while stat.exists() and stat.read_text().split()[2] != "Z":
        assert time.monotonic() < deadline


def test_interpreter_is_explicit_or_from_active_environment(monkeypatch, tmp_path):
    (tmp_path / "course/bin").mkdir(parents=True)
    (tmp_path / "course/bin/python").touch()
    monkeypatch.delenv("VIRTUAL_ENV", raising=False)
    monkeypatch.delenv("CONDA_PREFIX", raising=False)
    assert resolve_interpreter(None) == sys.executable
    monkeypatch.setenv("CONDA_PREFIX", str(tmp_path / "course"))
    assert (
        resolve_interpreter(None)
        == resolve_interpreter("course")
        == str(tmp_path / "course/bin/python")
    )
    with pytest.raises(InputError, match="no such program"):
        resolve_interpreter("nowhere")


def test_custom_environment_must_match_named_world():
    recording = record_program(write_program(POND), LaunchOptions(seed=1))
    Path("pond.txt").write_text(POND_MAP)
    pond = make_world("pond.txt").apply_overrides(rewards=(1, 0, 0))
    assert analyze_recording(recording).primary_result.metrics is None
    assert analyze_recording(recording, pond.apply_overrides(slip=0.0)).primary_result.metrics[
        0
    ] == (
        1,
        1,
    )
    with pytest.raises(InputError, match="never led to"):
        analyze_recording(recording, pond.apply_overrides(slip=0.5))
    with pytest.raises(InputError, match=r"does not fit lake: step \d+ went from"):
        analyze_recording(recording, make_world("lake"))


def test_playback_matches_final_table_and_rewinds_exactly():
    write_program(
        generate_source("old lake", "array", [("EPISODES", "300"), ("START", "0.5")])
        + "np.save('q', Q)"
    )
    run = make_playback_run(
        analyze_recording(
            record_program("homework.py", LaunchOptions(seed=1))
        ).primary_result.analysis
    )
    snapshots = {}
    for step in range(1, 400):
        run.step()
        snapshots[step] = snapshot_state(run)
    run.train()
    assert np.array_equal(run.q, np.load("q.npy")) and run.episodes == 300
    for step in np.random.default_rng(0).integers(1, 400, 30).tolist():
        run.seek(step)
        assert snapshot_state(run) == snapshots[step]
    assert run.train(breakpoints=[Breakpoint("hole")]) and run.last.next_state in (5, 7, 11, 12)
    for change in (
        lambda: run.change(alpha=0.5),
        lambda: run.step(action=(run.last.action + 1) % 4, learn=False),
    ):
        with pytest.raises(InputError, match="cannot be changed"):
            change()


def test_recording_round_trips_and_corrupt_file_is_rejected():
    recording = record_program(
        write_program(generate_source("lake", "array", BUGS["argmax"][1])), LaunchOptions(seed=1)
    )
    save_recording(recording, "saved.npz")
    assert (
        analyze_recording(load_recording("saved.npz")).primary_result.findings
        == analyze_recording(recording).primary_result.findings
    )
    data = bytearray(Path("saved.npz").read_bytes())
    assert os.getcwd() not in str(load_recording("saved.npz").sources)
    data[len(data) // 2] ^= 0xFF
    Path("saved.npz").write_bytes(data)
    with pytest.raises(InputError, match="damaged"):
        load_recording("saved.npz")


CORRIDOR = """\
import random
import numpy as np
def step(s, a):
    s = max(0, s + (1 if a else -1))
    return s, float(s == 5), s == 5
def update(Q, s, a, r, s2):
    Q[s, a] += 0.5 * (r + 0.9 * np.max(Q[s2]) - Q[s, a])
def train(seed):
    rng, Q = random.Random(seed), np.zeros((6, 2))
    for _ in range(200):
        s, done = 0, False
        while not done:
            s2, r, done = step(s, a := rng.randrange(2))
            update(Q, s, a, r, s2)
            s = s2
    return Q.tolist()
"""


@pytest.mark.parametrize(
    ("code", "training_count"),
    [
        ("result = train(1), sorted(locals()), f\"{'A' if train else '\u3000'}\"", 1),
        ("from numba import njit as fast\nupdate = fast(update)\nresult = train(1)", 1),
        (
            "from concurrent.futures import ThreadPoolExecutor\n"
            "result = list(ThreadPoolExecutor(3).map(train, [1, 2, 3]))",
            3,
        ),
        (
            "import cloudpickle, subprocess, sys\ntrain(1)\n"
            "worker = 'import pickle, sys; print(pickle.load(sys.stdin.buffer)(2))'\n"
            "result = subprocess.check_output([sys.executable, '-c', worker], input=cloudpickle.dumps(train))",
            1,
        ),
    ],
    ids=["locals and f-string", "compiled", "threads", "worker process"],
)
def test_program_gives_same_result_and_is_verified(code, training_count):
    if "numba" in code:
        pytest.importorskip("numba")
    ending = "import sys\nif type(result) is tuple: result = result[0], [x for x in result[1] if x[0] != '_' or 'qscope' in x]"
    write_program(f"{CORRIDOR}{code}\n{ending}\nopen(sys.argv[1], 'w').write(repr(result))")
    subprocess.run([sys.executable, "homework.py", "bare"], check=True, timeout=120)
    report = analyze_recording(record_program("homework.py", LaunchOptions(arguments=["recorded"])))
    assert Path("recorded").read_text() == Path("bare").read_text()
    assert report.verdict == "passed"
    assert [result.rule_name for result in report.results] == ["q-learning"] * training_count
