"""Behaviour on Windows and with older dependency versions."""

import errno
import subprocess
import sys
import tomllib
from pathlib import Path

import gymnasium
import pytest

from agent.settings import format_flags
from envs.file_io import is_broken_pipe
from tests.helpers import ROOT, USER_ENVS


def test_unexpanded_glob_is_expanded(run_cli):
    for name in ("b.csv", "a.csv", "c.txt"):
        Path(name).write_text("0,1\n" * 6)
    status, out, _ = run_cli("check *.csv --world corridor --json")
    assert status == 0 and [row["file"] for row in out["tables"]] == ["a.csv", "b.csv"]
    status, _, err = run_cli("check *.npy --world corridor")
    assert status == 2 and "no file matches *.npy" in err


def test_existing_file_name_is_not_treated_as_glob(run_cli):
    for name in ("q[1].csv", "q1.csv"):
        Path(name).write_text("0,1\n" * 6)
    assert run_cli("check q[1].csv --world corridor")[1].startswith("q[1].csv on corridor")


def test_advice_flags_are_quoted_for_powershell():
    assert format_flags({"gamma": 0.5, "rewards": (1, -1, 0)}) == '--gamma 0.5 --rewards "1,-1,0"'


@pytest.mark.parametrize(
    ("platform", "file", "expected"),
    [("win32", None, True), ("win32", "what?.csv", False), ("linux", None, False)],
)
def test_einval_is_broken_pipe_only_on_windows(platform, file, expected, monkeypatch):
    monkeypatch.setattr(sys, "platform", platform)
    assert is_broken_pipe(OSError(errno.EINVAL, "Invalid argument", file)) is expected


def test_windows_broken_pipe_preserves_status_and_file(run_cli, monkeypatch):
    def raise_einval(*_):
        raise OSError(errno.EINVAL, "Invalid argument")

    monkeypatch.setattr("envs.file_io.sys", type("Windows", (), {"platform": "win32"}))
    monkeypatch.setattr("tui.cli.output.print_q_table", raise_einval)
    monkeypatch.setattr("os.dup2", lambda *_: None)
    monkeypatch.setattr(sys.stdout, "fileno", lambda: 1)
    assert run_cli("train --episodes 3 --save r.json") == (0, "", "")
    assert Path("r.json").exists()


WINDOWS_SCRIPT = """
import errno, io, sys, envs.file_io, tui.cli.worlds
def raise_einval(*_): raise OSError(errno.EINVAL, "Invalid argument")
class ClosedStream(io.TextIOWrapper): write = raise_einval
envs.file_io.sys = type("Windows", (), dict(platform="win32"))
if {is_closed}: sys.stdout = ClosedStream(sys.stdout.buffer)
tui.cli.worlds.main = raise_einval
tui.cli.main()
"""


@pytest.mark.parametrize("is_closed", [True, False])
def test_windows_einval_is_success_only_if_stdout_is_closed(is_closed):
    command = [sys.executable, "-c", WINDOWS_SCRIPT.format(is_closed=is_closed), "worlds"]
    assert (
        subprocess.run(command, cwd=ROOT, capture_output=True, timeout=120).returncode == 0
    ) == is_closed


def test_windows_einval_from_regular_file_is_failure(run_cli, monkeypatch):
    def raise_einval(_):
        raise OSError(errno.EINVAL, "Invalid argument")

    monkeypatch.setattr("envs.file_io.sys", type("Windows", (), {"platform": "win32"}))
    monkeypatch.setattr("os.fsync", raise_einval)
    status, _, err = run_cli("train --episodes 3 --save r.json")
    assert status == 2 and "cannot write r.json: Invalid argument" in err


@pytest.mark.parametrize("world", ["taxi", "Blackjack-v1", f"{USER_ENVS}:BlockingStepEnv"])
@pytest.mark.parametrize("version", ["0.29.1", "1.2.3", "1.0.0a2"])
def test_old_gymnasium_version_is_rejected(run_cli, monkeypatch, world, version):
    monkeypatch.setattr(gymnasium, "__version__", version)
    dependencies = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    minimum_version = next(
        dependency for dependency in dependencies if dependency.startswith("gymnasium")
    ).partition(">=")[2]
    status, _, err = run_cli(f"solve --world {world}")
    assert (
        status == 2
        and f"Gymnasium {minimum_version} or later" in err
        and f"beside {version}" in err
    )


def test_gymnasium_version_is_compared_numerically(run_cli, monkeypatch):
    monkeypatch.setattr(gymnasium, "__version__", "1.10.0")
    assert run_cli("solve --world taxi")[0] == 0
