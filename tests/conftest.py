import os
import signal

import pytest
from hypothesis import HealthCheck, settings

from agent.debugger.trainer import Trainer
from agent.learning.registry import LEARNERS
from tests.helpers import ROOT, TEST_CLEANUPS, parse_strict_json
from tui import cli

os.environ.setdefault("NUMBA_CACHE_DIR", str(ROOT / ".pytest_cache" / "builds"))

settings.register_profile(
    "quick",
    max_examples=150,
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def manage_subprocesses():
    """Restore ignored signals, which subprocesses would inherit, and kill those that remain.

    A shell ignores SIGINT in a background job, and nohup ignores SIGHUP.
    """
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for name in {"SIGTERM", "SIGHUP"} & set(dir(signal)):
        signal.signal(getattr(signal, name), signal.SIG_DFL)
    with TEST_CLEANUPS:
        yield


@pytest.fixture(autouse=True)
def isolate_environment(tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLORTERM", "truecolor")
    monkeypatch.delenv("NO_COLOR", raising=False)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))


@pytest.fixture(autouse=True)
def forget_rule_files():
    yield
    for algo in [algo for algo, learner in LEARNERS.items() if learner.is_rule_file]:
        del LEARNERS[algo]


@pytest.fixture
def run_cli(capsys, monkeypatch):
    """Return a function that runs a command line in this process.

    It returns the exit status, stdout (parsed if `--json` is given) and stderr.
    """
    monkeypatch.setattr("tui.cli.progress._QUIET_SECONDS", 3600)

    def run(command_line, *extra_arguments):
        arguments = [*command_line.split(), *map(str, extra_arguments)]
        status = cli.run_command(arguments)
        stdout, stderr = capsys.readouterr()
        return (
            status,
            parse_strict_json(stdout) if "--json" in arguments and stdout else stdout,
            stderr,
        )

    return run


@pytest.fixture
def disable_jit(monkeypatch):
    """Force the interpreted loop, even if another test has compiled one."""
    monkeypatch.setattr(Trainer, "get_compiled_loop", lambda *_: None)
    monkeypatch.setattr(Trainer, "start_compilation", lambda *_: None)
