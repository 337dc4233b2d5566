"""Printing of one program's debug report, as text or JSON."""

from argparse import Namespace
from itertools import chain

from agent.analysis.findings import Finding
from agent.tracing.descriptions import describe_changes
from agent.tracing.reference_training import run_reference_training
from agent.tracing.report import DebugReport, TableResult
from agent.tracing.report_json import encode_changes, encode_report
from agent.tracing.report_text import iter_report_blocks, render_block
from agent.tracing.reruns import ReportChanges
from tui.cli import output
from tui.cli.output_errors import OutputErrorCollector
from tui.cli.progress import show_progress
from tui.formatting.numbers import sanitize_text


def print_report(
    args: Namespace,
    report: DebugReport,
    errors: OutputErrorCollector,
    changes: ReportChanges | None = None,
) -> None:
    with errors.catch_print_errors():
        if args.json:
            primary = report.primary_result
            document = encode_report(report, _train_reference(primary) if primary else [])
            output.print_json(document | ({"changes": encode_changes(changes)} if changes else {}))
        else:
            _print_text(report, changes)
    if traceback := report.recording.traceback:
        output.print_to_stderr("\n".join(map(sanitize_text, traceback.splitlines())))


def _print_text(report: DebugReport, changes: ReportChanges | None) -> None:
    blocks = iter_report_blocks(report, _train_reference)
    opening = [next(blocks), *([describe_changes(changes)] if changes else [])]
    for block in chain(opening, blocks):
        rows = render_block(block, output.get_text_width())
        print(*map(sanitize_text, rows), sep="\n", flush=True)


def _train_reference(result: TableResult) -> list[Finding]:
    with show_progress("Training qscope's own learner, to compare"):
        return run_reference_training(result)
