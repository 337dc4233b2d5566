"""One result row per input file, shared by `check` and `debug` for marking many files."""

from argparse import Namespace
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from agent.serialization.tables.writer import write_csv
from envs import InputError
from tui.cli import output
from tui.cli.output_errors import EXIT_ERROR, OutputErrorCollector

FileRow = dict[str, Any]  # A JSON object with the key "file", and "error" if that file failed.


class RowFormat(NamedTuple):
    json_key: str  # The key of the row list, if there are several files.
    csv_columns: Sequence[str]
    heading: list[str]
    error_label: str
    format_cells: Callable[[FileRow], list[str]]  # The cells under `heading`, after the file name.
    flatten_row: Callable[[FileRow], FileRow] = dict  # Provides the values of `csv_columns`.


def make_file_row(name: str, evaluate_file: Callable[[str], FileRow]) -> FileRow:
    """Return the row of `evaluate_file(name)`, or an error row if it raises `InputError`."""
    try:
        return {"file": name} | evaluate_file(name)
    except InputError as error:
        return make_error_row(name, error)


def make_error_row(name: str, error: InputError) -> FileRow:
    lines = error.format_without(name).split("\n")
    summary = lines if len(lines) == 1 else [lines[0], lines[-1]]  # Omits a traceback's frames.
    return {"file": name, "error": " ".join(summary)}


def output_file_rows(
    args: Namespace, rows: list[FileRow], row_format: RowFormat, errors: OutputErrorCollector
) -> int:
    """Write `rows` to `args.csv` and to stdout. Return EXIT_ERROR if any row is an error."""
    flat_rows = [row if "error" in row else row_format.flatten_row(row) for row in rows]
    if args.csv:
        columns = row_format.csv_columns
        with errors.catch_write_errors():
            write_csv(args.csv, [columns, *(list(map(row.get, columns)) for row in flat_rows)])
    with errors.catch_print_errors():
        if args.json:
            output.print_json(rows[0] if len(args.files) == 1 else {row_format.json_key: rows})
        else:
            table = [row_format.heading, *(_format_row(row, row_format) for row in flat_rows)]
            output.print_rows(table, left_aligned_count=len(row_format.heading))
    return EXIT_ERROR if any("error" in row for row in rows) else 0


def _format_row(row: FileRow, row_format: RowFormat) -> list[str]:
    if "error" not in row:
        return [row["file"], *row_format.format_cells(row)]
    blanks = ["-"] * (len(row_format.heading) - 2)
    return [row["file"], *blanks, f"{row_format.error_label}: {row['error']}"]
