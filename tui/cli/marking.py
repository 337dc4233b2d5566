"""`qscope debug` for a class: each program runs in a copy of its directory, and gives one row."""

import hashlib
import os
import re
import tempfile
from argparse import Namespace
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from agent.analysis.formatting import format_number, format_percent
from agent.debugger.signals import defer_signals
from agent.serialization.recordings import is_recording, load_recording, save_recording
from agent.settings import make_int_parser, parse_setting
from agent.tracing.launcher import LaunchOptions, read_program_cells, record_program
from agent.tracing.submissions import copy_submission
from agent.tracing.verdicts import Verdict
from envs import InputError, World
from envs.file_io import write_atomically
from tui.cli.file_rows import FileRow, RowFormat, make_error_row, output_file_rows
from tui.cli.options import load_named_world
from tui.cli.output import print_to_stderr
from tui.cli.output_errors import EXIT_INTERRUPTED, OutputErrorCollector
from tui.cli.process_pool import iter_results
from tui.cli.progress import show_progress

if TYPE_CHECKING:
    from agent.tracing.report import DebugReport

_MAX_JOBS = 256
_MAX_SLUG_LENGTH = 60
_CSV_COLUMNS = (
    *("file", "rule", "alpha", "gamma", "epsilon", "epsilon_end", "episodes", "steps"),
    *("explained", "success_rate", "expected_return", "faults", "cut_short", "error"),
    *("verdict", "notes", "feedback"),
)
_worlds: dict[str, World] = {}
_NOT_RUN = "not run, as the marking was interrupted."


class _MarkingJob(NamedTuple):
    """What every worker process needs."""

    args: Namespace
    options: LaunchOptions
    temporary_root: str


def mark_programs(args: Namespace, options: LaunchOptions, errors: OutputErrorCollector) -> int:
    job_count = _count_cores()
    if args.jobs is not None:
        job_count = parse_setting("jobs", make_int_parser(1, _MAX_JOBS), args.jobs)
    if args.feedback is not None:
        _create_directory(args.feedback)
    # A fixed seed and an empty stdin make each result independent of the other programs.
    options = replace(options, seed=options.seed or 0, inherits_stdin=False)
    rows: dict[int, FileRow] = {}
    with defer_signals() as interrupts:
        with (
            tempfile.TemporaryDirectory(prefix="qscope-", ignore_cleanup_errors=True) as root,
            show_progress(lambda: f"Marking: {len(rows):,} of {len(args.files):,} done"),
        ):
            mark = partial(_mark_program, _MarkingJob(args, options, root))
            results = iter_results(mark, args.files, job_count, lambda: bool(interrupts))
            with closing(results):
                for index, result in results:
                    name = args.files[index]
                    row, feedback = result or _make_crash_result(name)
                    rows[index] = {"file": name, "verdict": Verdict.NOT_RECORDED.value} | row
                    if args.feedback is not None:
                        with errors.catch_write_errors():
                            rows[index]["feedback"] = _write_feedback(args.feedback, name, feedback)
        not_run = {"verdict": Verdict.NOT_RECORDED.value, "error": _NOT_RUN}
        ordered = [
            rows.get(index, {"file": name} | not_run) for index, name in enumerate(args.files)
        ]
        if not rows and args.csv and os.path.isfile(os.path.expanduser(args.csv)):
            args.csv = None  # Earlier marks are worth more than a list of programs not run.
        output_file_rows(args, ordered, _ROW_FORMAT, errors)
    if interrupts:
        print_to_stderr(f"Interrupted, with {len(rows):,} of {len(args.files):,} marked.")
        return EXIT_INTERRUPTED
    return max(Verdict(row["verdict"]).exit_status for row in ordered)


def _count_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _create_directory(name: str) -> None:
    try:
        Path(name).expanduser().mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make the directory {name}: {error.strerror}.") from None


def _write_feedback(directory: str, name: str, text: str) -> str:
    """Write `text` to a file named after the path `name` and its hash, and return its path."""
    slug = re.sub(r"\W+", "-", os.path.splitext(name)[0], flags=re.ASCII).strip("-")
    digest = hashlib.sha256(os.fsencode(os.path.abspath(name))).hexdigest()[:10]
    path = os.path.join(
        directory, f"{slug[-_MAX_SLUG_LENGTH:].lstrip('-') or 'program'}-{digest}.md"
    )
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(text, "utf-8", "replace")
    return path


def _mark_program(job: _MarkingJob, name: str) -> tuple[FileRow, str]:
    """Return the row of the program `name`, and its feedback. This runs in a worker process."""
    from agent.tracing.report_json import encode_report
    from agent.tracing.report_text import format_markdown

    try:
        report = _analyze_submission(job, name)
    except InputError as error:
        return make_error_row(name, error), _format_error_feedback(name, error.format_without(name))
    row = encode_report(report, []) | {"file": name, "q": None} | _summarize_findings(report)
    return row, "" if job.args.feedback is None else format_markdown(report)


def _analyze_submission(job: _MarkingJob, name: str) -> "DebugReport":
    from agent.tracing.report import analyze_recording

    args, path = job.args, Path(name).expanduser()
    if is_recording(name):
        recording = load_recording(name)
    else:
        read_program_cells(name)  # Rejects an invalid file before its directory is copied.
        outputs = [Path(item).expanduser().resolve() for item in (args.csv, args.feedback) if item]
        with copy_submission(path, job.temporary_root, outputs) as copied_path:
            recording = record_program(name, job.options, copied_path=copied_path)
    if recording.was_interrupted:
        raise KeyboardInterrupt
    if args.save:
        save_recording(recording, args.save)
    return analyze_recording(recording, _load_world(job), args.expect)


def _load_world(job: _MarkingJob) -> World | None:
    """Return the world of `--world`, which is built once in each process."""
    if (name := job.args.world) is not None and name not in _worlds:
        _worlds[name] = load_named_world(job.args)
    return _worlds.get(name)


def _summarize_findings(report: "DebugReport") -> dict[str, Any]:
    from agent.tracing.descriptions import describe_verdict

    faults = [
        f"{fault.code} ({fault.location})" if fault.location else fault.code
        for fault in report.faults
    ]
    by_severity = sorted(report.findings, key=lambda finding: not finding.fault)
    notes = [f"{finding.title}." for finding in by_severity]
    notes += [finding.evidence for finding in report.program_findings]
    if report.verdict is Verdict.UNCHECKED:
        notes.insert(0, describe_verdict(report).removeprefix("unchecked: "))
    if report.recording.traceback:
        faults.append("crash")
        notes.append(report.recording.traceback.strip().splitlines()[-1])
    return {"faults": ", ".join(dict.fromkeys(faults)), "notes": " ".join(dict.fromkeys(notes))}


def _make_crash_result(name: str) -> tuple[FileRow, str]:
    message = "qscope's worker process ended while it was marking this program."
    return {"error": message}, _format_error_feedback(name, message)


def _format_error_feedback(name: str, message: str) -> str:
    from agent.tracing.report_text import escape_markdown, format_code_block

    verdict = "not-recorded: The program could not be checked."
    return f"# {escape_markdown(name)}\n\n{verdict}\n\n{format_code_block(message)}\n"


def _format_cells(row: FileRow) -> list[str]:
    details = filter(None, [row["faults"] and f"{row['faults']}.", row["cut_short"], row["notes"]])
    return [
        row["verdict"],
        row["rule"] or "?",
        *("?" if row[name] is None else format_number(row[name]) for name in ("alpha", "gamma")),
        "?" if row["episodes"] is None else f"{row['episodes']:,}",
        "?" if row["success_rate"] is None else format_percent(row["success_rate"]),
        " ".join(details) or "-",
    ]


_ROW_FORMAT = RowFormat(
    json_key="programs",
    csv_columns=_CSV_COLUMNS,
    heading=["file", "verdict", "rule", "α", "γ", "episodes", "success", "faults and notes"],
    error_label="not recorded",
    format_cells=_format_cells,
)
