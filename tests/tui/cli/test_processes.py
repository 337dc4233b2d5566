"""Subprocess tests: ptys, signals, broken pipes and module name conflicts."""

import json
import os
import re
import select
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from agent import load
from tests.helpers import ROOT, USER_ENVS, run_qscope, start_process, strip_progress

pty, termios, resource = map(pytest.importorskip, ["pty", "termios", "resource"])
QSCOPE_COMMAND = [sys.executable, "-m", "tui"]
ENVIRONMENT = os.environ | {"PYTHONPATH": str(ROOT), "TERM": "xterm-256color"}


class PtyProcess:
    def __init__(self, *arguments):
        self.master_fd, self.slave_fd = pty.openpty()
        termios.tcsetwinsize(self.slave_fd, (24, 80))
        self.initial_attributes, self.output = termios.tcgetattr(self.slave_fd), b""
        streams = dict.fromkeys(["stdin", "stdout", "stderr"], self.slave_fd)
        state = {"XDG_STATE_HOME": os.environ["XDG_STATE_HOME"]}
        environment = ENVIRONMENT | state | {"COLUMNS": "80", "LINES": "24"}
        self.process = start_process([*QSCOPE_COMMAND, *arguments], env=environment, **streams)

    def read_until(self, condition):
        deadline = time.monotonic() + 60
        while not condition():
            if time.monotonic() > deadline:
                self.process.kill()
                pytest.fail(f"timed out: {self.output[-2000:]}")
            if select.select([self.master_fd], [], [], 0.05)[0]:
                self.output += os.read(self.master_fd, 1 << 16)

    def expect_output(self, pattern):
        self.read_until(lambda: re.search(pattern, re.sub(rb"\x1b\[[\d;]*m", b"", self.output)))

    def assert_clean_exit(self, key):
        os.write(self.master_fd, key)
        self.read_until(lambda: self.process.poll() is not None and b"\x1b[?1049l" in self.output)
        assert self.process.returncode == 0
        assert termios.tcgetattr(self.slave_fd) == self.initial_attributes
        # The cursor is restored.
        assert self.output.rfind(b"\x1b[?25h") > self.output.rfind(b"\x1b[?25l")
        assert b"Traceback" not in self.output


@pytest.mark.parametrize("key", [b"q", b"\x03"])
def test_app_starts_running_and_restores_terminal_on_quit(key):
    terminal = PtyProcess()
    terminal.expect_output(rb"running .* step 2")
    terminal.assert_clean_exit(key)


def test_arrow_keys_work_in_ascii_manual_mode():
    terminal = PtyProcess("--manual", "--ascii")
    terminal.expect_output(rb"manual")
    os.write(terminal.master_fd, b"\x1b[C" * 5)
    terminal.expect_output(rb"You reached the treasure in 5 steps")
    terminal.assert_clean_exit(b"q")
    assert terminal.output.isascii()


def test_repeated_keys_at_max_speed():
    terminal = PtyProcess("--world", "lake", "--speed", "max", "--episodes", "1e12")
    terminal.expect_output(rb"step \d{4}")
    os.write(terminal.master_fd, b"v" * 50 + b"b" * 50 + b"f" + b"+-" * 50 + b"r" + b"n" * 77)
    terminal.expect_output(rb"paused .* step 77 ")
    terminal.assert_clean_exit(b"fq")


def test_missing_terminal_error_suggests_train():
    result = run_qscope(stdin=subprocess.DEVNULL)
    assert result.returncode == 2 and "qscope train" in result.stderr


SIGNALS = [signal.SIGINT, signal.SIGTERM, signal.SIGHUP]


def start_qscope(line):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return start_process([*QSCOPE_COMMAND, *line.split()], env=ENVIRONMENT, **pipes)


@pytest.mark.parametrize("signal_number", SIGNALS)
def test_signal_stops_training_and_saves_run(signal_number):
    process = start_qscope("train --steps 1e14 --save r.json --trace t.csv --world lake --json")
    while not re.search(r"Training: .* step [1-9]", process.stderr.readline()):
        assert process.poll() is None
    process.send_signal(signal_number)
    process.send_signal(signal_number)  # `timeout` sends the signal twice.
    out, err = process.communicate(timeout=60)
    assert process.returncode == 130 and "kept in r.json" in err
    steps = json.loads(out)["steps"]
    assert load("r.json").steps == steps == len(Path("t.csv").read_text().splitlines()) - 1
    assert sorted(os.listdir()) == ["r.json", "t.csv"]


def test_interrupted_comparison_reports_completed_seeds():
    line = "compare --vary alpha=0.1,0.2 --seeds 100000 --world lake --json --csv c.csv"
    process = start_qscope(line)
    while not re.search(r"Comparing: [1-9]", process.stderr.readline()):
        assert process.poll() is None
    process.send_signal(signal.SIGTERM)
    out, err = process.communicate(timeout=60)
    seeds = json.loads(out)["seeds"]
    assert process.returncode == 130 and f"{seeds:,} of 100,000 seeds" in err and seeds > 0
    assert Path("c.csv").read_text().splitlines()[-1].startswith(f"alpha=0.2,{seeds},")


def test_failed_write_does_not_affect_other_outputs():
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))

    line = "train --world lake --steps 9000 --trace t.csv --save r.json"
    result = run_qscope(*line.split(), cwd=".", env=ENVIRONMENT, preexec_fn=limit_file_size)
    assert result.returncode == 2 and "cannot write t.csv: File too large" in result.stderr
    assert "9,000 steps" in result.stdout and load("r.json").steps == 9000
    assert os.listdir() == ["r.json"]


def test_broken_trace_pipe_still_saves_complete_run():
    process = start_qscope("train --world lake --steps 9000 --trace /dev/stdout --save r.json")
    process.stdout.readline()
    process.stdout.close()
    assert (strip_progress(process.stderr.read()), process.wait(60)) == ("", 0)
    assert load("r.json").steps == 9000


@pytest.mark.parametrize("line", ["train --save r.json", "compare --vary alpha=1"])
def test_signal_interrupts_blocked_step_in_command(line):
    process = start_qscope(f"{line} --world {USER_ENVS}:BlockingStepEnv")
    while not Path("stepping").exists():
        assert process.poll() is None
        time.sleep(0.02)
    process.terminate()
    _, err = process.communicate(timeout=60)
    assert process.returncode == 130 and "Traceback" not in err
    assert "compare" in line or ("user_envs.py, line" in err and Path("r.json").exists())


def test_ctrl_c_interrupts_blocked_step_in_app():
    terminal = PtyProcess("--world", f"{USER_ENVS}:BlockingStepEnv")
    terminal.read_until(Path("stepping").exists)
    terminal.assert_clean_exit(b"\x03")


@pytest.mark.parametrize("exit_cause", ["q", "closing", *SIGNALS])
def test_manual_moves_resume_after_any_exit(exit_cause):
    terminal = PtyProcess("--manual")
    terminal.expect_output(rb"manual")
    os.write(terminal.master_fd, b"\x1b[C" * 3)
    terminal.expect_output(rb"step 3 ")
    if exit_cause == "closing":
        os.close(terminal.master_fd)
        terminal.process.send_signal(signal.SIGHUP)
        assert terminal.process.wait(60) == 0
    else:
        if exit_cause != "q":
            terminal.process.send_signal(exit_cause)
        terminal.assert_clean_exit(b"q" if exit_cause == "q" else b"")
        terminal.expect_output(rb"qscope --resume")
    terminal = PtyProcess("--resume")
    terminal.expect_output(rb"manual .* step 3 ")
    terminal.assert_clean_exit(b"q")
    autosaves = Path(os.environ["XDG_STATE_HOME"]).rglob("*.*")
    assert sorted(path.suffix for path in autosaves) == [".json", ".map"]


@pytest.mark.parametrize("line", ["worlds", "solve --world taxi", "train --json", "--help"])
def test_broken_pipe_exits_silently(line):
    read_fd, write_fd = os.pipe()
    os.close(read_fd)
    result = subprocess.run(
        [*QSCOPE_COMMAND, *line.split()],
        env=ENVIRONMENT,
        stdout=write_fd,
        stderr=subprocess.PIPE,
        timeout=120,
    )
    os.close(write_fd)
    assert (result.returncode, strip_progress(result.stderr.decode())) == (0, "")


@pytest.mark.parametrize("is_package", [True, False])
def test_user_agent_and_envs_modules_do_not_conflict(is_package, tmp_path):
    Path("envs").mkdir()
    if is_package:
        Path("envs/__init__.py").touch()
    Path("agent.py").write_text("REWARD = 7")
    Path("envs/rules.py").write_text("SIZE = 4")
    Path("envs/mine.py").write_text(
        "from agent import REWARD\nfrom envs.rules import SIZE\n"
        "from gymnasium.envs.toy_text import FrozenLakeEnv\n"
        "def CustomEnv(): return FrozenLakeEnv(desc=['SFFG'[:SIZE]], is_slippery=False, "
        "reward_schedule=(REWARD, 0, 0))"
    )
    line = "solve --world envs/mine.py:CustomEnv --gamma 0.5 --json"
    result = run_qscope(*line.split(), cwd=tmp_path, env=ENVIRONMENT)
    assert json.loads(result.stdout)["start_value"] == 7 / 4


def test_user_step_can_import_user_agent_and_envs():
    Path("envs").mkdir()
    Path("agent.py").write_text("REWARD = 7")
    Path("envs/rules.py").write_text("from agent import REWARD")
    Path("mine.py").write_text(
        "import gymnasium as gym\n"
        "class CustomEnv(gym.Env):\n"
        "    action_space = observation_space = gym.spaces.Discrete(1)\n"
        "    def reset(self, seed=None): return 0, {}\n"
        "    def step(self, action):\n"
        "        import agent, envs.rules\n"
        "        from envs.rules import REWARD\n"
        "        return 0, REWARD + agent.REWARD + envs.rules.REWARD, True, False, {}\n"
    )
    line = "train --world mine.py:CustomEnv --episodes 3 --save r.json --json"
    assert (
        json.loads(run_qscope(*line.split(), cwd=".", env=ENVIRONMENT).stdout)["best_return"] == 21
    )


def test_user_environment_sees_unpatched_numpy():
    Path("mine.py").write_text(
        "import sys, numpy as np\n"
        "from gymnasium.envs.toy_text import FrozenLakeEnv\n"
        "assert np.fft is sys.modules['numpy.fft'] and np.ma is sys.modules['numpy.ma']\n"
    )
    result = run_qscope("solve", "--world", "mine.py:FrozenLakeEnv", cwd=".", env=ENVIRONMENT)
    assert result.returncode == 0, result.stderr


def test_startup_does_not_import_llvmlite_or_scipy():
    script = (
        "import sys, agent, envs; assert 'textual' not in sys.modules; import tui.cli, tui.app;"
        "tui.app.QscopeApp(agent.Run(envs.lake()));"
        "print(sorted({'llvmlite', 'scipy'} & set(sys.modules)))"
    )
    assert (
        subprocess.check_output(
            [sys.executable, "-c", script], env=ENVIRONMENT, timeout=120
        ).strip()
        == b"[]"
    )


def test_key_burst_is_dispatched_to_correct_screens():
    terminal = PtyProcess("--paused", "--episodes", "500", "--ascii")
    terminal.expect_output(rb"paused")
    os.write(terminal.master_fd, b"s\t0.55\x7f\rg50\rn")
    terminal.expect_output(rb"step 51 ")
    terminal.expect_output(rb"a 0.5  g 0.9 ")
    terminal.assert_clean_exit(b"q")


@pytest.mark.skipif(sys.platform != "linux", reason="It aims a signal at one thread.")
def test_signal_delivered_to_worker_thread_exits_paused_app():
    terminal = PtyProcess("--paused")
    terminal.expect_output(rb"paused")
    idle_deadline = time.monotonic() + 4
    terminal.read_until(lambda: time.monotonic() > idle_deadline)
    threads = sorted(map(int, os.listdir(f"/proc/{terminal.process.pid}/task")))
    os.kill(threads[-1], signal.SIGTERM)
    terminal.assert_clean_exit(b"")


@pytest.mark.parametrize("encoding", ["cp1252", "ascii"])
def test_unencodable_symbols_are_transliterated(encoding):
    environment = ENVIRONMENT | {"PYTHONIOENCODING": encoding}
    arguments = [*QSCOPE_COMMAND, "check", "q.csv", "--world", "corridor"]
    Path("q.csv").write_text("0,1\n" * 6)
    stdout = subprocess.run(
        arguments, env=environment, capture_output=True, check=True, timeout=120
    ).stdout
    assert re.search(rb"gamma\s+0\.9", stdout) and b"?" not in stdout
