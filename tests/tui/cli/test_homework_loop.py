"""Marking a class, running an edited program again, and `agent.debug`."""

import csv
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

import agent
from agent.tracing.launcher import LaunchOptions
from agent.tracing.program_runner import ProgramRunner
from agent.tracing.report import analyze_recording
from agent.tracing.submissions import copy_submission
from envs import InputError, make_world
from tests.app_driver import run_app
from tests.helpers import ROOT, start_process
from tui.external_editor import make_editor_command
from tui.program_controller import ProgramController

PROGRAM = """\
import random
Q = [[0.0, 0.0] for _ in range(6)]
def step(state, action):
    after = max(0, state + 2 * action - 1)
    return after, float(after == 5), after == 5
def choose(state):
    if random.random() < 0.3 or Q[state][0] == Q[state][1]:
        return random.randrange(2)
    return Q[state].index(max(Q[state]))
for episode in range(40):
    state, done = 0, False
    action = choose(state)
    for _ in range(200):
        after, reward, done = step(state, action)
        following = choose(after)
        Q[state][action] += 0.5 * (reward + 0.9 * max(Q[after]) - Q[state][action])
        state, action = after, following
        if done:
            break
"""
UPDATE = PROGRAM.splitlines()[15].strip()
BUGGY = PROGRAM.replace("max(Q[after]) -", "min(Q[after]) -")
QSCOPE = [sys.executable, "-m", "tui", "debug"]
ENVIRONMENT = {"PYTHONPATH": str(ROOT)}


def write_files(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text, "utf-8")
    return [name for name in files if name.endswith(".py")]


def read_marks():
    with open("marks.csv", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def wait_until(condition):
    deadline = time.monotonic() + 90
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_class_is_marked_in_isolation_and_in_order(run_cli):
    leaves_output = "import os\nassert not os.path.exists('q.txt')\nopen('q.txt', 'w')\n" + PROGRAM
    names = write_files(
        {
            "flat/a.py": leaves_output,
            "flat/b.py": leaves_output,
            "data/hw.py": "open('map.txt', 'r+').write('changed')\n" + PROGRAM,
            "data/map.txt": "SG",
            "todo/hw.py": PROGRAM.replace(UPDATE, "pass  # TODO"),
            "fixed/hw.py": PROGRAM.replace(UPDATE, "Q[state][1] = 1.0"),
            "sarsa/hw.py": PROGRAM.replace("max(Q[after]) -", "Q[after][following] -"),
            "buggy/hw.py": BUGGY,
            "broken/hw.py": "def f(:",
            "killer/hw.py": "import os\nos.kill(os.getppid(), 9)",
        }
    )
    command_line = "debug --csv marks.csv --expect q-learning --feedback out --jobs"
    status, _, _ = run_cli(command_line, 2, *names)
    marks = read_marks()
    assert status == 2 and [row["file"] for row in marks] == names
    verdicts = ["passed"] * 3 + ["failed"] * 4 + ["not-recorded"] * 2
    assert [row["verdict"] for row in marks] == verdicts
    faults = ["no-rule", "no-rule", "wrong-rule", "wrong-target (line 16)"]
    assert [row["faults"] for row in marks[3:7]] == faults and "SARSA" in marks[5]["notes"]
    assert Path("data/map.txt").read_text() == "SG" and not list(Path().rglob("q.txt"))
    assert len(os.listdir("out")) == len(names)
    assert "min(Q[after])" in Path(marks[6]["feedback"]).read_text("utf-8")
    run_cli(command_line, 1, *names[5:7])
    assert read_marks() == marks[5:7]


def test_copy_is_bounded(monkeypatch, tmp_path_factory):
    write_files({"s/hw.py": "", "s/big": "x" * 100, "s/.venv/pyvenv.cfg": "x" * 1000})
    Path("s/loop").symlink_to(".")
    root = str(tmp_path_factory.mktemp("copies"))
    monkeypatch.setattr("agent.tracing.submissions.MAX_COPY_BYTES", 100)
    with copy_submission(Path("s/hw.py"), root, []) as path:
        assert sorted(os.listdir(path.parent)) == ["big", "hw.py"]
    Path("s/hw.py").write_text("x")
    with pytest.raises(InputError, match="too large"), copy_submission(Path("s/hw.py"), root, []):
        pass
    assert not os.listdir(root)


@pytest.mark.parametrize("send_signal", [os.kill, os.killpg])
def test_interrupt_keeps_finished_rows(send_signal):
    started = Path("started").absolute()
    slow = f"import time\nopen({str(started)!r}, 'w')\nwhile True: time.time()"
    names = write_files({"a/hw.py": PROGRAM, "b/hw.py": slow, "c/hw.py": PROGRAM})
    command = [*QSCOPE, *names, "--csv", "marks.csv", "--jobs", "1"]
    options = {"stderr": subprocess.PIPE, "start_new_session": True}
    process = start_process(command, env=os.environ | ENVIRONMENT, **options)
    wait_until(started.exists)
    send_signal(process.pid, signal.SIGINT)
    assert b"Traceback" not in process.communicate()[1] and process.returncode == 130
    marks = read_marks()
    assert marks[0]["verdict"] == "passed"
    assert [row["error"][:7] for row in marks] == ["", "not run", "not run"]


def test_watch_reports_each_save_of_program_or_module():
    write_files({"hw.py": "import learner", "learner.py": "def f(:"})
    with open("log", "w") as log:
        command = [*QSCOPE, "hw.py", "--watch", "--report", "--world", "corridor"]
        process = start_process(command, env=os.environ | ENVIRONMENT, stdout=log, stderr=log)
    for count, source in enumerate([BUGGY, PROGRAM, ""], 1):
        wait_until(lambda count=count: Path("log").read_text().count("Watching") == count)
        if source:
            Path("learner.py").write_text(source)
    process.send_signal(signal.SIGINT)
    text = Path("log").read_text()
    assert process.wait() == 130
    assert text.index("SyntaxError") < text.index("failed:") < text.index("Fixed: Line 16")
    assert "100% now" in text


@pytest.mark.parametrize("watches", [False, True])
async def test_app_runs_edited_program_again(watches):
    Path("hw.py").write_text(BUGGY)
    runner = ProgramRunner("hw.py", LaunchOptions(seed=1))
    report = analyze_recording(runner.record(), make_world("corridor"))
    controller = ProgramController(report, runner, watches)

    async def save_program(source, expected_text):
        Path("hw.py").write_text(source)
        if not watches:
            await app.wait_until(lambda: "hw.py has changed" in app.text)
            await app.press_keys("r")
        await app.wait_until(lambda: expected_text in app.text)

    async with run_app(controller.make_tabs(), controller=controller) as app:
        first_run = app.run
        await save_program(PROGRAM + "(", "SyntaxError")
        assert app.run is first_run and controller.report is report
        await save_program(PROGRAM, "Fixed: Line 16")
        assert all(text in app.text for text in ("passed:", "100% now", " before", " now"))
        await app.press_keys("enter")
        assert app.session.program.report.verdict == "passed" and "rerun" in app.lines[-1]


@pytest.mark.parametrize(
    ("editor", "expected"),
    [("nano", ["nano", "+16", "/a b.py"]), ("code -w", ["code", "-w", "--goto", "/a b.py:16"])],
)
def test_editor_command_names_line(editor, expected, monkeypatch):
    monkeypatch.delenv("VISUAL", raising=False)
    monkeypatch.setenv("EDITOR", editor)
    assert make_editor_command("/a b.py", 16) == expected


def test_python_report_keeps_user_text_literal():
    name = "<b>*hw*[x](y).py"
    Path(name).write_text(BUGGY.replace("[action])\n", "[action])  # ``` <script>\n"))
    report = agent.debug(name, seed=1)
    assert report.verdict == "failed" and report.faults[0].location.line == 16
    assert repr(report).startswith("failed: It has 1 fault.")
    html = MarkdownIt().render(report._repr_markdown_())
    assert "<h1>&lt;b&gt;*hw*[x](y).py</h1>" in html and "``` &lt;script&gt;" in html
    assert "<script" not in html and "<em>" not in html
