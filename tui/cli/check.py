"""The `check` command."""

from argparse import Namespace
from typing import Any

from agent import Run
from agent.analysis.findings import Finding
from agent.analysis.formatting import format_number, format_percent
from agent.analysis.table_report import SampledReport, TableReport, check
from agent.analysis.value_report import ValueReport
from agent.serialization.tables.loader import load_table_with_world
from agent.serialization.tables.validation import require_finite
from envs import InputError, World
from envs.errors import add_error_context
from tui.cli import output
from tui.cli.file_rows import FileRow, RowFormat, make_file_row, output_file_rows
from tui.cli.options import get_setting_overrides, list_world_files, load_world_and_settings
from tui.cli.output_errors import OutputErrorCollector, check_outputs
from tui.cli.progress import show_progress
from tui.formatting.numbers import sanitize_text

_FINDING_KEYS = ("code", "title", "evidence", "advice", "fault", "certain", "result", "states")
_CSV_COLUMNS = (
    *("file", "world", "gamma", "success_rate", "success_rate_margin", "success_rate_argmax"),
    *("expected_return", "expected_return_margin", "max_error", "findings", "error"),
)
Report = TableReport | SampledReport | ValueReport


def main(args: Namespace) -> int:
    check_outputs([args.csv], [*args.files, *list_world_files(args), args.load])
    changes, world, settings = get_setting_overrides(args), None, None
    if args.world is not None or args.load or args.option:
        world, loaded = load_world_and_settings(args)
        settings = loaded if args.load else None
    if args.open:
        return _open_in_app(args, world, settings)
    if len(args.files) == 1 and not args.csv:
        with show_progress(f"Checking {args.files[0]}"):
            report = check(args.files[0], world, settings, **changes)
            # Waits for the maximum success rate, within the progress indicator.
            report.get_ordered_findings()
        if args.json:
            output.print_json(_encode_report(report))
        else:
            _print_report(args.files[0], report)
        return 0

    def evaluate_table(name: str) -> FileRow:
        return _encode_report(check(name, world, settings, **changes))

    rows: list[FileRow] = []
    errors = OutputErrorCollector()
    with show_progress(lambda: f"Checking the tables: {len(rows):,} of {len(args.files):,} done"):
        for name in args.files:
            rows.append(make_file_row(name, evaluate_table))
    status = output_file_rows(args, rows, _ROW_FORMAT, errors)
    return errors.report_errors(interrupted=False) or status


def _open_in_app(args: Namespace, world: World | None, settings: Any) -> int:
    from tui.cli.app import show_run

    if len(args.files) > 1:
        raise InputError("--open shows one table.")
    aligned, resolved_world, settings, _ = load_table_with_world(
        args.files[0], world, settings, get_setting_overrides(args)
    )
    with add_error_context(args.files[0]):
        q = require_finite(aligned.q, resolved_world)
    return show_run(args, lambda: Run(resolved_world, settings, q), paused=True)


def _print_report(name: str, report: Report) -> None:
    print(sanitize_text(f"{name} on {report.world.name}"))
    for note in report.notes:
        output.print_wrapped(note)
    for finding in report.get_ordered_findings():
        output.print_finding(finding)
    output.print_model_assumptions(report.world)


def _encode_report(report: Report) -> dict[str, Any]:
    metrics: dict[str, Any] = dict.fromkeys(
        [
            "success_rate_argmax",
            "expected_return_argmax",
            "success_rate_masked",
            "expected_return_masked",
            "best_success_rate",
            "max_error",
            "wrong_states",
        ]
    )
    if isinstance(report, ValueReport):
        metrics |= {"max_error": report.max_error, "rms_error": report.rms_error, "v": report.v}
    elif isinstance(report, SampledReport):
        metrics |= output.encode_sampled_metrics(report.sample)
    else:
        greedy_metrics = report.greedy_metrics
        metrics |= {
            "success_rate_argmax": greedy_metrics.argmax.success_rate,
            "expected_return_argmax": greedy_metrics.argmax.expected_return,
            "success_rate_masked": greedy_metrics.masked.success_rate
            if greedy_metrics.masked
            else None,
            "expected_return_masked": greedy_metrics.masked.expected_return
            if greedy_metrics.masked
            else None,
            "best_success_rate": report.truth.ceiling,
            "max_error": report.max_error,
            "wrong_states": report.wrong_states,
        }
    return {
        "settings": output.encode_settings(report.world, report.settings),
        # A table of V has no greedy policy.
        "success_rate": getattr(report, "success_rate", None),
        "expected_return": getattr(report, "expected_return", None),
        **metrics,
        "findings": [
            _encode_finding(finding)
            for finding in report.get_ordered_findings()
            if finding.code != "summary"
        ],
        "notes": report.notes,
        "q": getattr(report, "q", None),
    }


def _encode_finding(finding: Finding) -> dict[str, Any]:
    return {key: getattr(finding, key) for key in _FINDING_KEYS}


def _flatten_row(row: FileRow) -> FileRow:
    codes = ", ".join(finding["code"] for finding in row["findings"])
    return row | {name: row["settings"][name] for name in ("world", "gamma")} | {"findings": codes}


def _format_cells(row: FileRow) -> list[str]:
    prefix = "about " if "expected_return_margin" in row else ""
    return [
        row["world"],
        format_number(row["gamma"], 6),
        "-" if row["success_rate"] is None else prefix + format_percent(row["success_rate"]),
        "-" if row["expected_return"] is None else prefix + format_number(row["expected_return"]),
        "-" if row["max_error"] is None else format_number(row["max_error"], 3),
        row["findings"],
    ]


_ROW_FORMAT = RowFormat(
    json_key="tables",
    csv_columns=_CSV_COLUMNS,
    heading=["file", "world", "γ", "success", "return", "largest error", "findings"],
    error_label="not read",
    format_cells=_format_cells,
    flatten_row=_flatten_row,
)
