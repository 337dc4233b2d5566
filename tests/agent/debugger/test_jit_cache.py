"""A stale or corrupt cache, a fork or a failing compiler never changes a result."""

import ctypes
import inspect
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

from agent.debugger.jit import cache
from tests.helpers import ROOT, make_run

SCRIPT = """
import sys
from agent import Run
run = Run("corridor", seed=0, alpha=1)
{setup}
is_compiled = bool(run.start_compilation().result())
run.train(episodes=100)
print(run.q[4, 1], is_compiled)
"""
DISABLE_WORKERS = "sys.executable = 'no such program'"
PR_SET_MDWE, PR_GET_MDWE = 65, 66  # Linux's switch that denies new executable memory.


@pytest.fixture
def cache_directory(tmp_path):
    return tmp_path / "cache"


def run_python(source, **variables):
    """Run `source` with the cache in the working directory, and return its stdout's words."""
    variables |= {"NUMBA_CACHE_DIR": str(Path("cache").absolute()), "PYTHONPATH": str(ROOT)}
    command = [sys.executable, "-B", "-c", source]
    return subprocess.check_output(
        command, env=os.environ | variables, text=True, timeout=240
    ).split()


def train_in_subprocess(setup=""):
    """Return Q(4, right), and whether the loop was compiled."""
    value, is_compiled = run_python(SCRIPT.format(setup=setup))
    return float(value), is_compiled == "True"


def copy_source():
    for package in ("agent", "envs"):
        shutil.copytree(ROOT / package, package)


def multiply_reward_by_7():
    rules = Path("agent/learning/one_step.py")
    rules.write_text(
        rules.read_text("utf-8").replace("= step.reward +", "= 7 * step.reward +"), "utf-8"
    )


def test_cache_is_reused_until_source_is_edited():
    copy_source()
    assert train_in_subprocess() == (1, True)
    assert train_in_subprocess(DISABLE_WORKERS) == (1, True)
    multiply_reward_by_7()
    assert train_in_subprocess(DISABLE_WORKERS) == (7, False)


def test_rule_edited_after_import_uses_imported_code():
    copy_source()
    edit = inspect.getsource(multiply_reward_by_7)
    assert train_in_subprocess(f"from pathlib import Path\n{edit}multiply_reward_by_7()") == (
        1,
        False,
    )


@pytest.mark.parametrize(
    ("target", "replacement"),
    [
        ("llvmlite.binding.get_host_cpu_name", lambda: "another processor"),
        ("llvmlite.binding.targets.FeatureMap.flatten", lambda self: "+another-feature"),
        ("agent.debugger.jit.cache.version", lambda package: "0.0"),
        ("numpy.__version__", "0.0"),
        ("sys.version", "0.0"),
    ],
)
def test_cache_key_depends_on_processor_and_versions(target, replacement, monkeypatch):
    original_path = cache.get_manifest_path("code")
    assert cache.get_manifest_path("code") == original_path
    monkeypatch.setattr(target, replacement)
    assert cache.get_manifest_path("code") != original_path


def test_corrupt_entry_is_never_loaded_and_is_recompiled_once(cache_directory):
    train_in_subprocess()
    paths = [path for path in cache_directory.rglob("*") if path.is_file()]
    assert len(paths) == 4  # The manifest, the source, and Numba's index and code.
    for path in paths:
        original = path.read_bytes()
        corrupted = bytearray(original)
        corrupted[len(original) // 2] ^= 1
        path.write_bytes(corrupted)
        assert train_in_subprocess(DISABLE_WORKERS) == (1, False)
        path.write_bytes(original)
    paths[0].write_bytes(b"")
    assert train_in_subprocess() == (1, True)
    assert train_in_subprocess(DISABLE_WORKERS) == (1, True)


def test_compiles_without_writable_cache_directory(cache_directory):
    cache_directory.write_text("A file at the directory's path blocks writes even for root.")
    assert train_in_subprocess() == (1, True)


@pytest.mark.skipif(sys.platform == "win32", reason="It needs a shell script.")
@pytest.mark.parametrize("script", ["kill -SEGV $$", "echo not a pickle"])
def test_failing_worker_falls_back_to_interpreter(script):
    Path("worker").write_text(f"#!/bin/sh\n{script}")
    Path("worker").chmod(0o755)
    assert train_in_subprocess("sys.executable = './worker'") == (1, False)


@pytest.mark.skipif(
    sys.platform != "linux" or ctypes.CDLL(None).prctl(PR_GET_MDWE, 0, 0, 0, 0) != 0,
    reason="It needs Linux 6.3 or later.",
)
def test_denied_executable_memory_falls_back_to_interpreter():
    assert train_in_subprocess() == (1, True)
    deny = f"import ctypes; assert ctypes.CDLL(None).prctl({PR_SET_MDWE}, 1, 0, 0, 0) == 0"
    assert train_in_subprocess(deny) == (1, False)


FORK_SCRIPT = """
import multiprocessing
from agent import Run

def train(_):
    run = Run("corridor", seed=0, alpha=1)
    assert run.start_compilation().result()
    run.train(episodes=100)
    return run.q[4, 1]

Run("corridor").start_compilation()
with multiprocessing.get_context("fork").Pool(2) as pool:
    print(*pool.map_async(train, range(2)).get(200))
    train(0)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="It forks.")
def test_fork_during_compilation_or_loading_does_not_deadlock():
    assert run_python(FORK_SCRIPT) == ["1.0", "1.0"]  # With an empty cache.
    assert run_python(FORK_SCRIPT) == ["1.0", "1.0"]  # With a full cache.


def test_training_does_not_block_on_worker_and_worker_outlives_it(cache_directory):
    script = (
        "from agent import Run; run = Run('lake', seed=0); run.start_compilation();"
        "run.train(steps=3500); print(run.steps, run.is_compiling)"
    )
    assert run_python(f"{script}; import time; time.sleep(1)") == ["3500", "True"]
    deadline = time.monotonic() + 120
    while not [path for path in cache_directory.glob("loop_*") if not path.suffix]:
        assert time.monotonic() < deadline
        time.sleep(0.1)


def test_training_in_atexit_handler_finishes():
    script = (
        "import atexit; atexit.register(lambda: (run.train(steps=60_000), print(run.steps)));"
        "from agent import Run; run = Run('corridor')"
    )
    assert run_python(script) == ["60000"]


def test_result_is_identical_without_numba(cache_directory):
    def run_command(command_line):
        script = (
            "import sys; sys.modules['numba'] = sys.modules['llvmlite'] = None;"
            f"from tui.cli import main; sys.argv[1:] = {command_line.split()}; main()"
        )
        return json.loads(" ".join(run_python(script, PYTHONWARNINGS="error::UserWarning")))

    run = make_run("lake", episodes=400)
    run.start_compilation().result()
    run.train()
    assert run_command("train --world lake --seed 0 --episodes 400 --json")["q"] == run.q.tolist()
    assert run_command("compare --vary alpha=0.1,1 --seeds 2 --json")["seeds"] == 2
    assert not cache_directory.exists()


CUSTOM_RULE_SCRIPT = """
import constants
from agent import Run
from agent.learning.registry import LEARNERS, Learner
from rules import rule

def train():
    run = Run("corridor", algo="custom", seed=0, alpha=1, gamma=1)
    assert run.start_compilation().result()
    run.train(steps=1000)
    return run.q[0, 0]

LEARNERS["custom"] = Learner("Custom", rule, "")
print(train())
constants.EXTRA = 500.0
print(train())
"""


RULES_MODULE = """
import constants
from agent.learning.one_step import td_update
from constants import BONUS

def rule(agent, step):
    return td_update(agent, agent.q, step, BONUS + constants.EXTRA)
"""


def test_changed_constant_recompiles_rule_without_importing_user_modules_again():
    Path("rules.py").write_text(RULES_MODULE)
    for bonus in (1, 2):
        Path("constants.py").write_text(
            f"BONUS, EXTRA = {bonus}.0, 10.0; open('imports', 'a').write('x')"
        )
        assert run_python(CUSTOM_RULE_SCRIPT) == [f"{bonus + 10}.0", f"{bonus + 500}.0"]
    assert Path("imports").read_text() == "xx"
