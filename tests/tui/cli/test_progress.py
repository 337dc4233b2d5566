"""Slow operations print progress, and fast operations print none."""

import re
import sys
import time
from pathlib import Path

import pytest

from tests.helpers import MODEL_FREE_WORLD, USER_ENVS
from tui.cli import progress


@pytest.fixture
def run_cli_with_progress(run_cli, monkeypatch):
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    monkeypatch.setattr(progress, "_TERMINAL_INTERVAL_SECONDS", 0.001)
    return run_cli


def delay_until_progress(monkeypatch, name):
    """Patch the function at dotted path `name` to block until a progress line is printed."""
    module, _, function = name.rpartition(".")
    original, printed = getattr(__import__(module, fromlist=[function]), function), []
    print_to_stderr = progress.print_to_stderr
    monkeypatch.setattr(
        progress, "print_to_stderr", lambda *a, **k: (print_to_stderr(*a, **k), printed.append(a))
    )

    def delayed_function(*arguments, **options):
        deadline = time.monotonic() + 0.5
        printed.clear()
        while not printed and time.monotonic() < deadline:
            time.sleep(0.005)
        return original(*arguments, **options)

    monkeypatch.setattr(name, delayed_function)


@pytest.mark.parametrize(
    ("line", "slow_function", "expected_message"),
    [
        ("solve --world lake", "tui.cli.options.make_world", "Opening lake… "),
        ("solve", "tui.cli.solve.make_solution", "Solving the world exactly… "),
        (
            "solve",
            "agent.solver.ground_truth.compute_max_success_rate",
            "the best that any play can do… ",
        ),
        ("train --episodes 3 --save r.json", "agent.save", "Saving r.json… "),
        ("train --episodes 3 --table t.csv", "tui.cli.train.write_table", "Writing t.csv… "),
        ("train --episodes 3 --json", "agent.evaluate", "how well its table plays… "),
        ("train --episodes 3", "agent.diagnose", "Diagnosing the run"),
        ("check q.csv --world corridor", "tui.cli.check.check", "Checking q.csv… "),
        ("check q.csv q.csv --world corridor", "tui.cli.check.check", "tables: 0 of 2 done"),
        (
            "compare --vary alpha=1 --seeds 2 --episodes 3",
            "agent.analysis.batch_runner.train_seeds",
            "Comparing: 0 of 2 seeds done",
        ),
    ],
)
def test_slow_operation_prints_progress(
    run_cli_with_progress, monkeypatch, line, slow_function, expected_message
):
    Path("q.csv").write_text("0,1\n" * 6)
    delay_until_progress(monkeypatch, slow_function)
    status, out, err = run_cli_with_progress(line)
    assert status == 0 and expected_message in err and expected_message not in str(out)


def test_interrupt_during_rollouts_still_prints_run(run_cli, monkeypatch):
    def raise_interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("agent.analysis.rollouts.evaluate_by_rollouts", raise_interrupt)
    status, out, _ = run_cli(f"train --world {MODEL_FREE_WORLD} --episodes 7 --json")
    assert (status, out["episodes"], out["expected_return"]) == (130, 7, None)


@pytest.mark.parametrize(
    ("world", "redraws"), [(f"{USER_ENVS}:LinearEnv", False), ("random:3:1", True)]
)
def test_progress_does_not_overwrite_environment_output(
    run_cli_with_progress, monkeypatch, world, redraws
):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    delay_until_progress(monkeypatch, "tui.cli.options.make_world")
    _, _, err = run_cli_with_progress("solve --world", world)
    assert "Opening" in err and ("\r" in err) == redraws


def test_fast_operation_prints_no_progress(capsys):
    progress.start_progress_timer()
    with progress.show_progress("Thinking"):
        pass
    assert capsys.readouterr().err == ""


def test_terminal_progress_is_truncated_and_cleared(run_cli_with_progress, capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", "20")
    calls = []
    progress.start_progress_timer()
    with progress.show_progress(lambda: calls.append(1) or "湖\n" * 30):
        while len(calls) < 2:
            time.sleep(0.005)
    assert re.fullmatch(r"([^\r\n]{,19}\r)+ {19}\r", capsys.readouterr().err)
