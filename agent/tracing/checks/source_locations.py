"""Lookup of source lines in a recording, and construction of findings that refer to them."""

import ast
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from agent.analysis.findings import Finding, SourceFile, SourceLocation
from agent.serialization.recordings import Recording
from agent.tracing.graph import Graph
from agent.tracing.training_runs import TrainingRun


def make_finding(
    code: str,
    location: SourceLocation | None,
    message: str,
    step: int | None,
    evidence: str,
    fix: str = "",
    fault: bool = True,
    **details: Any,
) -> Finding:
    """Return a finding titled "Line 15 `message`", or only `message` if `location` is None."""
    title = f"{location} {message}" if location else message
    return Finding(
        code,
        title[0].upper() + title[1:],
        evidence,
        fault=fault,
        location=location,
        step=step,
        fix=fix,
        **details,
    )


def get_source_file(recording: Recording, index: int) -> SourceFile:
    source = recording.sources[index]
    is_main = source["file"] == recording.name
    return SourceFile(index, source["file"], source["cell"], source["text"].split("\n"), is_main)


def get_site_location(recording: Recording, site: Mapping[str, Any]) -> SourceLocation:
    """Return the location of the probe whose channel metadata is `site`."""
    return SourceLocation(get_source_file(recording, site["file"]), site["line"])


def get_write_location(training: TrainingRun, write: int | None = None) -> SourceLocation:
    """Return the line that made `write`, or the first update."""
    table = training.table
    channel = table.channel[table.is_update.argmax() if write is None else write]
    return get_site_location(training.recording, table.channels[channel].metadata)


def find_matching_lines(recording: Recording, pattern: str) -> list[SourceLocation]:
    sources = (get_source_file(recording, index) for index in range(len(recording.sources)))
    return [
        SourceLocation(source, line_number)
        for source in sources
        for line_number, text in enumerate(source.lines, 1)
        if re.search(pattern, text.partition("#")[0])
    ]


def find_nearest_location(
    locations: Iterable[SourceLocation], target: SourceLocation
) -> SourceLocation:
    """Return the location closest to `target`, or `target` if `locations` is empty."""
    return min(
        locations,
        key=lambda candidate: (
            candidate.source != target.source,
            abs(candidate.line - target.line),
        ),
        default=target,
    )


def get_node_location(graph: Graph, tick: int) -> SourceLocation:
    file_index, line, _ = graph.recording.sites[graph.nodes[tick].site]
    return SourceLocation(get_source_file(graph.recording, file_index), line)


def iter_syntax_nodes(location: SourceLocation) -> Iterator[Any]:
    """Yield the statements that contain `location`, from the outermost inward."""
    with suppress(SyntaxError, ValueError):
        python = re.sub(r"(?m)^\s*[!%].*", "", "\n".join(location.source.lines))
        for node in ast.walk(ast.parse(python)):
            if isinstance(node, ast.stmt) and node.lineno <= location.line <= (
                node.end_lineno or 0
            ):
                yield node
