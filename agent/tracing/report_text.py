"""The order of a debug report's parts, and its rendering as plain text or Markdown."""

import re
import textwrap
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby

from agent.analysis.findings import Finding, LineRole, format_finding, render_finding_text
from agent.tracing.descriptions import (
    describe_recording,
    describe_result,
    describe_verdict,
    format_program_advice,
)
from agent.tracing.report import DebugReport, TableResult

ReportBlock = Finding | list[str]  # A finding, or a paragraph of sentences.
_MARKDOWN_SYMBOL = re.compile(r"[\\`*_\[\]<>#|&~$!@]|^[-+=]|:(?=//)")
_LIST_NUMBER = re.compile(r"^(\d+)([.)])")
_CODE_ROLES = (LineRole.SOURCE, LineRole.MARKER, LineRole.FORMULA)


def iter_report_blocks(
    report: DebugReport, get_reference_findings: Callable[[TableResult], Sequence[Finding]]
) -> Iterator[ReportBlock]:
    """Yield lazily, so that the verdict can be printed before the reference training runs."""
    yield [describe_verdict(report)]
    yield from report.program_findings
    for result in report.distinct_results:
        yield describe_result(result)
        yield from result.findings
        if result is report.primary_result:
            yield from get_reference_findings(result)
    if sentences := describe_recording(report):
        yield sentences


def render_block(block: ReportBlock, width: int) -> list[str]:
    """Return the rows of `block`, and a blank one."""
    if isinstance(block, Finding):
        marks_notes = block.code != "fix"
        return [*render_finding_text(block, format_program_advice, width, marks_notes), ""]
    return [*(row for sentence in block for row in textwrap.wrap(sentence, width)), ""]


def format_markdown(report: DebugReport, reference_findings: Sequence[Finding] = ()) -> str:
    parts = [f"# {escape_markdown(report.recording.name)}"]
    for block in iter_report_blocks(report, lambda _: reference_findings):
        if isinstance(block, Finding):
            parts += _format_finding(block)
        else:
            parts.append(escape_markdown(" ".join(block)))
    if report.recording.traceback:
        parts.append(format_code_block(report.recording.traceback))
    return "\n\n".join(parts) + "\n"


def _format_finding(finding: Finding) -> Iterator[str]:
    title, *lines = format_finding(finding, format_program_advice)
    yield f"## {finding.category.capitalize()}: {escape_markdown(title.text)}"
    for is_code, group in groupby(lines, lambda line: line.role in _CODE_ROLES):
        texts = [line.text for line in group]
        yield format_code_block("\n".join(texts)) if is_code else escape_markdown(" ".join(texts))


def escape_markdown(text: str) -> str:
    """Return `text` as one line that Markdown displays literally."""
    line = "".join(character if character.isprintable() else " " for character in text).strip()
    return _LIST_NUMBER.sub(r"\1\\\2", _MARKDOWN_SYMBOL.sub(r"\\\g<0>", line))


def format_code_block(text: str) -> str:
    """Return `text` inside a fence that is longer than any run of backticks in it."""
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}text\n{text.rstrip()}\n{fence}"
