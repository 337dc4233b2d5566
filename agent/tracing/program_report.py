"""`debug`: the report on a user's program, for Python and notebooks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from agent.analysis.findings import Finding
from agent.tracing.launcher import make_launch_options
from agent.tracing.program_runner import ProgramRunner
from agent.tracing.reference_training import run_reference_training
from agent.tracing.report import DebugReport, analyze_recording
from agent.tracing.report_json import encode_report
from agent.tracing.report_text import format_markdown, iter_report_blocks, render_block
from agent.tracing.verdicts import Verdict, parse_rule_name
from envs.errors import add_error_context
from envs.file_io import FileName
from envs.registry import WorldLike, coerce_world

_REPR_WIDTH = 88


@dataclass(frozen=True, repr=False)
class ProgramReport:
    _report: DebugReport

    @property
    def verdict(self) -> Verdict:
        """A string enum: "passed", "failed" or "unchecked"."""
        return self._report.verdict

    @property
    def rule(self) -> str | None:
        return self._report.primary_result.rule_name if self._report.primary_result else None

    @property
    def findings(self) -> list[Finding]:
        return self._report.findings

    @property
    def faults(self) -> list[Finding]:
        return self._report.faults

    def to_dict(self) -> dict[str, Any]:
        """Return what `qscope debug --json` prints, with `q` as an array."""
        return encode_report(self._report, self._reference_findings)

    @cached_property
    def _reference_findings(self) -> list[Finding]:
        primary = self._report.primary_result
        return run_reference_training(primary) if primary else []

    def __repr__(self) -> str:
        blocks = iter_report_blocks(self._report, lambda _: self._reference_findings)
        rows = [row for block in blocks for row in render_block(block, _REPR_WIDTH)]
        return "\n".join([*rows, self._report.recording.traceback]).rstrip()

    def _repr_markdown_(self) -> str:
        return format_markdown(self._report, self._reference_findings)


def debug(
    path: FileName,
    *,
    expect: str | None = None,
    world: WorldLike | None = None,
    seed: int | None = None,
    steps: int | None = None,
    step_function: str | None = None,
    python: str | None = None,
    arguments: Sequence[str] = (),
) -> ProgramReport:
    """Run the program `path` as `qscope debug` does, or open it if it is a recording.

    Raise `InputError` where the command's verdict would be `not-recorded`.
    """
    options = make_launch_options(steps, seed, step_function, python, arguments)
    expected_rule = parse_rule_name(expect)
    resolved_world = None if world is None else coerce_world(world)
    recording = ProgramRunner(str(path), replace(options, inherits_stdin=False)).record()
    with add_error_context(str(path)):
        return ProgramReport(analyze_recording(recording, resolved_world, expected_rule))
