"""`qscope debug` on the command line."""

import csv
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.helpers import MODEL_FREE_WORLD, ROOT, parse_strict_json, start_process
from tests.sample_programs import BUGS, find_marked_line, generate_source, write_program

CORRECT_SOURCE, FAULTY_SOURCE = (
    generate_source("lake", "array"),
    generate_source("lake", "array", BUGS["argmax"][1]),
)


def test_report_gives_line_and_validates_fix(run_cli):
    status, out, _ = run_cli("debug --report --seed 1", write_program(FAULTY_SOURCE))
    text = " ".join(out.split())
    assert text.startswith("failed: It has 1 fault.")
    assert status == 1 and "homework.py learns FrozenLake-v1, on firm ice, in `Q`: 600" in text
    assert "Line 19 takes the best action's number" in text and "19 | future = 0 if" in text
    assert "With the fault mended, 30 of 30 runs learn this world." in text


def test_json_has_metrics_and_null_for_unknown(run_cli):
    status, out, _ = run_cli("debug --json --seed 1", write_program(CORRECT_SOURCE))
    expected = {"rule": "q-learning", "alpha": 0.25, "gamma": 0.9, "episodes": 600, "explained": 1}
    assert status == 0 and out | expected | {"success_rate": 1, "findings": []} == out
    _, out, _ = run_cli(
        "debug --json --seed 1 --steps 50", write_program(generate_source("pond", "array"))
    )
    assert (out["steps"], out["success_rate"]) == (50, None) and "--steps" in out["cut_short"]
    status, out, _ = run_cli("debug --json --seed 1", write_program(FAULTY_SOURCE))
    expected = {
        "kind": "wrong-target",
        "fault": True,
        "file": "homework.py",
        "line": find_marked_line(FAULTY_SOURCE),
    }
    assert status == 1 and out["findings"][0] | expected == out["findings"][0]


def test_poor_settings_produce_notes_with_validated_advice(run_cli):
    edits = [("0.25, 0.9", "0.95, 0.99"), ("EPISODES", "3000")]
    status, out, _ = run_cli(
        "debug --json --seed 2", write_program(generate_source("old lake", "array", edits))
    )
    assert status == 0 and not any(finding["fault"] for finding in out["findings"])
    assert any("α" in (finding["fix"] or "") for finding in out["findings"])


def test_batch_has_row_per_file_and_continues_after_error(run_cli):
    names = [
        write_program("def (", "=broken.py"),
        "absent.py",
        write_program(FAULTY_SOURCE, "[b]en.py"),
        write_program(CORRECT_SOURCE, "ann.py"),
    ]
    status, out, _ = run_cli("debug --seed 1 --csv marks.csv", *names)
    rows = list(csv.DictReader(Path("marks.csv").read_text("utf-8").splitlines()))
    assert status == 2 and len(out.splitlines()) == 5
    assert [row["file"] for row in rows] == ["'=broken.py", *names[1:]]
    assert "SyntaxError" in rows[0]["error"] and "cannot read it" in rows[1]["error"]
    assert [row["faults"] for row in rows[2:]] == ["wrong-target (line 19)", ""]
    assert [row["verdict"] for row in rows] == ["not-recorded"] * 2 + ["failed", "passed"]
    assert (rows[3]["rule"], float(rows[3]["success_rate"])) == ("q-learning", 1)


def test_program_without_updates_is_unchecked_with_status_3(run_cli):
    status, out, _ = run_cli("debug --report", write_program("print('TODO')"))
    assert status == 3 and out.startswith("unchecked: No table of values was found.")


def test_saved_recording_loads_without_executing_program(run_cli):
    write_program(FAULTY_SOURCE + "open('ran', 'w')")
    _, first, _ = run_cli("debug homework.py --json --save saved.npz --seed 1 -- --lr 3")
    Path("ran").unlink()
    Path("homework.py").unlink()
    assert run_cli("debug saved.npz --json")[:2] == (1, first) and not Path("ran").exists()


@pytest.mark.parametrize(
    ("line", "expected_message"),
    [
        ("absent.py", "cannot read it"),
        ("notes.txt", "not a .py file"),
        ("notes.ipynb", "not a notebook"),
        ("homework.py", "ModuleNotFoundError: No module named 'nowhere'"),
        ("homework.py --steps 0", "steps must be"),
        ("homework.py --save homework.py", "will not be overwritten"),
        ("homework.py homework.py --save a.npz", "one program"),
        ("homework.py --python notes.txt", "no such program"),
        (f"homework.py --world {MODEL_FREE_WORLD}", "no exact answer"),
    ],
)
def test_invalid_input_error_names_cause(run_cli, line, expected_message):
    (
        write_program("import nowhere"),
        write_program("Notes", "notes.txt"),
        write_program("Notes", "notes.ipynb"),
    )
    status, out, err = run_cli(f"debug --report {line}")
    assert (status, out) == (2, "") and expected_message in err


@pytest.mark.skipif(sys.platform == "win32", reason="It sends a signal.")
def test_sigint_saves_partial_recording(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    write_program(generate_source("lake", "array", [("EPISODES", "10**9")]))
    line = [sys.executable, "-m", "tui", "debug", "homework.py", "--json", "--save", "so-far.npz"]
    process = start_process(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    while " 0 steps" in (progress := process.stderr.readline()):
        pass
    process.send_signal(signal.SIGINT)
    out = parse_strict_json(process.communicate(timeout=120)[0])
    assert "Running homework.py" in progress and "Ctrl+C" in out["cut_short"]
    assert out["steps"] > 0 and Path("so-far.npz").exists()
