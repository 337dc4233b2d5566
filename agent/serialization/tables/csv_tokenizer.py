"""Tokenization of delimited text into rows of cells, and parsing of numeric cells."""

import csv
import io
import math
import re
from collections import Counter
from typing import NamedTuple

import numpy as np

from envs.errors import InputError
from envs.model import FloatArray

_BLANK_VALUES = ("", "null", "none", "n/a", "na", "#n/a", "-", "--")
_COMMA_NUMBER = r"[-+−]?\d+(,\d+)?([eE][-+]?\d+)?"
_THOUSANDS_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+\.\d+|[-+]?[1-9]\d{0,2}(\.\d{3})+,\d+")


class CsvRow(NamedTuple):
    line_number: int
    cells: list[str]


def split_footer(text: str) -> tuple[str, str]:
    """Split off the trailing comment lines of `text`, as `numpy.savetxt` writes them."""
    lines = text.rstrip("\r\n").split("\n")
    body_end = len(lines)
    while body_end and lines[body_end - 1].startswith("# "):
        body_end -= 1
    return "\n".join(lines[:body_end]), " ".join(lines[body_end:])


def split_rows(text: str) -> list[CsvRow]:
    """Split `text` into rows, dropping blank rows, blank columns and Markdown rules."""
    text = re.sub(r"np\.\w+\(([^()]*)\)", r"\1", text)  # The repr of a NumPy scalar.
    # Printed arrays, whose rows may wrap.
    if re.search(r"(?m)^[^\n\"]*\[\s*\[|^ *\[ *-?\d", text[:2000]):
        if "..." in text:
            raise InputError(
                "NumPy shortened this table with ... when printing it. Use numpy.save."
            )
        text = re.sub(r"\[([^][]*)\]\s*?,?", lambda row: f"\n{' '.join(row[1].split())}\n", text)
        text = re.sub(r"array\(|[][]|,?\s*(dtype=\w+)?\)\s*$", "", text)
    text = re.sub(r"(?m)^[ \t]*#(?!N/A)[ \t]*", "", text.replace("\r\n", "\n").replace("\r", "\n"))
    separator = _detect_separator(text)
    if separator == " ":
        text = text.replace("\t", " ")
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    try:
        rows = [CsvRow(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise InputError(f"{error}.", f"line {reader.line_num}") from None
    rows = [row for row in rows if not re.fullmatch(r"[-:]*|```\w*", "".join(row.cells))]
    if separator == " ":
        return [
            CsvRow(line_number, [cell for cell in cells if cell]) for line_number, cells in rows
        ]
    nonblank_columns = {index for _, cells in rows for index, cell in enumerate(cells) if cell}
    if len(nonblank_columns) < max((len(cells) for _, cells in rows), default=0):
        rows = [
            CsvRow(line_number, [cell for i, cell in enumerate(cells) if i in nonblank_columns])
            for line_number, cells in rows
        ]
    return rows


def _detect_separator(text: str) -> str:
    """Return the most common separator among lines with digits, so that a title is ignored."""

    def detect_line_separator(line: str) -> str:
        unquoted = re.sub(r'"[^"]*"', "0", line).strip(" ")
        for separator in ";\t|":
            if separator in unquoted.strip("\t"):
                return separator
        spaced_decimal_commas = re.fullmatch(f"{_COMMA_NUMBER}( +{_COMMA_NUMBER})+", unquoted)
        return "," if "," in unquoted and not spaced_decimal_commas else " "

    lines = [line for line in text[-100_000:].split("\n") if re.search(r"\d", line)]
    counts = Counter(map(detect_line_separator, reversed(lines[-50:])))
    return counts.most_common(1)[0][0] if counts else ","


def parse_cell(cell: str) -> float | None:
    """Return the value of `cell`, NaN if it is blank, or None if it is not a number."""
    if cell.lower() in _BLANK_VALUES:
        return math.nan
    cell = cell.replace("−", "-").lstrip("'")
    if _THOUSANDS_GROUPED.fullmatch(cell):
        cell = cell.replace("," if cell.rfind(".") > cell.rfind(",") else ".", "")
    try:
        return None if "_" in cell else float(cell.replace(",", "."))
    except ValueError:
        return None


def parse_columns(rows: list[CsvRow], columns: list[int]) -> FloatArray:
    """Parse `columns` of `rows` as a float array."""
    try:
        return np.array([[float(cells[column]) for column in columns] for _, cells in rows])
    except ValueError:
        pass  # Decimal commas, blanks or an invalid cell: parse each cell separately.
    decimal_marks: dict[str, tuple[int, str]] = {}
    values = np.empty((len(rows), len(columns)))
    for i, (line_number, cells) in enumerate(rows):
        for j, cell in enumerate(cells[column] for column in columns):
            if (value := parse_cell(cell)) is None:
                raise InputError(f'"{cell:.40}" is not a number.', f"line {line_number}")
            values[i, j] = value
            if marks := re.findall("[.,]", cell):
                decimal_marks.setdefault(marks[-1], (line_number, cell))
    if len(decimal_marks) > 1:
        (line_number, comma), (_, point) = decimal_marks[","], decimal_marks["."]
        raise InputError(
            f'"{comma}" is ambiguous beside "{point}". Use one decimal mark '
            "throughout, and no thousands separator.",
            f"line {line_number}",
        )
    return values
