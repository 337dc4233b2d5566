"""The finding type that `diagnose`, `check` and `debug` report, and its formatter."""

import re
import textwrap
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np

from envs.model import BoolArray

UNTESTED_ADVICE = "That has not been tested."
_REPR_WIDTH = 88


@dataclass(frozen=True, order=True)
class SourceFile:
    """A module or notebook cell of a user program, identified by its `index` in the recording."""

    index: int
    name: str = field(compare=False)
    cell: int | None = field(compare=False)
    lines: list[str] = field(compare=False, repr=False)
    is_main: bool = field(compare=False)


class SourceLocation(NamedTuple):
    source: SourceFile
    line: int  # Numbered from 1.

    @property
    def text(self) -> str:
        return self.source.lines[self.line - 1]

    def __str__(self) -> str:
        """Return "line 4", "line 4 of cell 2" or "line 4 of agent.py"."""
        if self.source.cell:
            return f"line {self.line} of cell {self.source.cell}"
        return f"line {self.line}" + ("" if self.source.is_main else f" of {self.source.name}")


@dataclass(frozen=True)
class Finding:
    code: str  # A stable identifier. Logic may depend on it, but never on the text fields.
    title: str
    evidence: str
    advice: Mapping[str, Any] = field(default_factory=dict)  # Suggested setting changes.
    fault: bool = True  # False for a note or a positive result.
    certain: bool = True  # False for a hypothesis.
    result: str = ""  # The outcome of testing `advice`, or "" if it is untested.
    states: tuple[int, ...] = ()  # The states that `evidence` refers to.
    # The remaining fields describe a finding in a user program.
    location: SourceLocation | None = None
    expression: str = ""  # The part of that line which is at fault.
    formulas: tuple[str, str] | None = None  # The update that it computes, and the expected one.
    step: int | None = None  # The first step that shows it, numbered from 1.
    fix: str = ""  # The code change to make.
    fix_settings: Mapping[str, Any] = field(default_factory=dict)  # The settings after `fix`.

    @property
    def category(self) -> str:
        if not self.certain:
            return "guess"
        return "fault" if self.fault else "note"


class LineRole(Enum):
    TITLE = auto()
    SOURCE = auto()
    MARKER = auto()  # Carets under the preceding SOURCE line.
    FORMULA = auto()
    TEXT = auto()
    COMMAND = auto()  # Command-line flags to copy, which must not be wrapped.
    RESULT = auto()


class FindingLine(NamedTuple):
    role: LineRole
    text: str


# Each interface changes settings in its own way: by flags, keyword arguments or a key.
AdviceFormatter = Callable[[Mapping[str, Any]], FindingLine]


def format_finding(finding: Finding, format_advice: AdviceFormatter) -> list[FindingLine]:
    """Return the non-empty parts of `finding` in display order, for any interface to render."""
    lines = [FindingLine(LineRole.TITLE, f"{finding.title}.")]
    if location := finding.location:
        lines.append(FindingLine(LineRole.SOURCE, f"{location.line} |  {location.text.strip()}"))
        if markers := _mark_expression(lines[-1].text, finding.expression):
            lines.append(FindingLine(LineRole.MARKER, markers))
    for label, formula in zip(("computes", "expected"), finding.formulas or (), strict=False):
        lines.append(FindingLine(LineRole.FORMULA, f"{label}  {formula}"))
    lines += [FindingLine(LineRole.TEXT, text) for text in (finding.evidence, finding.fix) if text]
    if finding.advice:
        lines.append(format_advice(finding.advice))
        lines.append(FindingLine(LineRole.RESULT, finding.result or UNTESTED_ADVICE))
    return lines


def find_expression(line: str, expression: str) -> tuple[int, int] | None:
    """Return the span of `expression` in `line`, which may differ in spacing and brackets."""
    tokens = re.findall(r"\w+|[^\s()]", expression)
    match = tokens and re.search(r"(?<!\w)\(*" + r"[\s()]*".join(map(re.escape, tokens)), line)
    if not match:
        return None
    start, end = match.span()
    while (depth := line.count("(", start, end) - line.count(")", start, end)) or line[end:][
        :2
    ] == "()":
        if depth >= 0 and line[end : end + 1] in ("(", ")") and end < len(line):
            end += 1
        elif depth > 0 and line[start] == "(":
            start += 1
        else:
            break
    return start, end


def _mark_expression(line: str, expression: str) -> str:
    span = find_expression(line, expression)
    is_whole_line = span and span[0] <= line.index("|") + 3
    return " " * span[0] + "^" * (span[1] - span[0]) if span and not is_whole_line else ""


def render_finding_text(
    finding: Finding, format_advice: AdviceFormatter, width: int, marks_notes: bool = False
) -> list[str]:
    """Return `finding` as plain rows of `width` columns. `marks_notes` labels a non-fault."""
    is_labelled = not finding.certain or (marks_notes and not finding.fault)
    label = f"A {finding.category}: " if is_labelled else ""
    rows = []
    for role, text in format_finding(finding, format_advice):
        match role:
            case LineRole.TITLE:
                rows += textwrap.wrap(label + text, width)
            case LineRole.SOURCE | LineRole.MARKER:
                rows.append(f"    {text}")
            case LineRole.FORMULA:
                text = text.replace(", ", ",\0")  # Keeps an index such as [s, a] on one row.
                parts = textwrap.wrap(text, width, initial_indent="  ", subsequent_indent=" " * 12)
                rows += [part.replace("\0", " ") for part in parts]
            case LineRole.COMMAND:
                rows.append(f"  {text}")
            case _:
                rows += textwrap.wrap(text, width, initial_indent="  ", subsequent_indent="  ")
    return rows


class Findings(list[Finding]):
    """A list of findings whose `repr` is a readable report."""

    def __repr__(self) -> str:
        return "\n".join(
            row
            for finding in self
            for row in render_finding_text(finding, _format_keyword_advice, _REPR_WIDTH)
        )


def _format_keyword_advice(advice: Mapping[str, Any]) -> FindingLine:
    arguments = ", ".join(f"{name}={value!r}" for name, value in advice.items())
    return FindingLine(LineRole.TEXT, f"Try {arguments}.")


def get_state_indices(state_mask: BoolArray) -> tuple[int, ...]:
    """Return the value of `Finding.states` for `state_mask`."""
    return tuple(np.flatnonzero(state_mask).tolist())
