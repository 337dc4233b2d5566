"""Printing of JSON, tables and findings."""

import json
import math
import shutil
import sys
import textwrap
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np
from rich.cells import cell_len

from agent.analysis.findings import (
    AdviceFormatter,
    Finding,
    FindingLine,
    LineRole,
    render_finding_text,
)
from agent.learning.types import QTable
from agent.serialization.run_format_v1 import convert_to_lists
from agent.settings import Settings, format_flags
from agent.solver.policies import drop_full_ties, get_greedy_mask
from envs import World
from envs.model import BoolArray, FloatArray
from tui.formatting.numbers import format_fixed_width, sanitize_text

if TYPE_CHECKING:
    from agent.analysis.rollouts import SampledMetrics

_MAX_TABLE_ROWS = 1000
_MAX_TEXT_WIDTH = 100


def print_json(document: dict[str, Any]) -> None:
    """Print `document` as strict JSON, with null for non-finite numbers."""

    def convert_value(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            return convert_to_lists(value)
        if isinstance(value, dict):
            return {key: convert_value(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return list(map(convert_value, value))
        return None if isinstance(value, float) and not math.isfinite(value) else value

    print(json.dumps(convert_value(document), allow_nan=False))


def encode_settings(world: World, settings: Settings) -> dict[str, Any]:
    """Return `settings` for JSON output, with the world's effective slip, rewards and limit."""
    world_settings = {"slip": world.slip, "rewards": world.rewards, "limit": world.limit}
    assumptions = {"assumed_goal": world.assumed_goal} if world.assumed_goal else {}
    assumptions |= {"how_known": world.model_provenance} if world.model_provenance else {}
    return {"world": world.name, **settings.to_dict(), **world_settings, **assumptions}


def encode_sampled_metrics(sample: "SampledMetrics") -> dict[str, Any]:
    """Return sampled metrics under the keys of the exact ones, each with its margin."""
    metrics = sample._asdict()
    return {"sampled_episodes": metrics.pop("episodes"), **metrics}


def print_rows(rows: Sequence[Sequence[str]], left_aligned_count: int = 1) -> None:
    """Print `rows` in columns. The first `left_aligned_count` are left-aligned."""
    rows = [[sanitize_text(cell) for cell in row] for row in rows]
    widths = [max(cell_len(row[i]) for row in rows if i < len(row)) for i in range(len(rows[0]))]
    for row in rows:
        paddings = [
            " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=False)
        ]
        cells = (
            cell + paddings[i] if i < left_aligned_count else paddings[i] + cell
            for i, cell in enumerate(row)
        )
        print("  ".join(cells).rstrip())


def print_q_table(
    world: World, q: QTable, greedy_mask: BoolArray | None = None, v: FloatArray | None = None
) -> None:
    greedy_mask = get_greedy_mask(q, world.action_mask) if greedy_mask is None else greedy_mask
    states = np.flatnonzero(~world.terminal_mask)
    rows = [["state", *(["V "] if v is not None else []), *(f"{name} " for name in world.actions)]]
    for state in states[:_MAX_TABLE_ROWS].tolist():
        starred = drop_full_ties(greedy_mask[state], world.action_mask[state])
        row = [
            world.get_state_name(state),
            *([_format_value(v[state]) + " "] if v is not None else []),
        ]
        for value, is_available, is_starred in zip(
            q[state], world.action_mask[state], starred, strict=True
        ):
            row.append(_format_value(value) + ("*" if is_starred else " ") if is_available else "")
        rows.append(row)
    _print_state_rows(rows, len(states))


def print_v_table(world: World, v: FloatArray, exact_v: FloatArray | None) -> None:
    states = np.flatnonzero(~world.terminal_mask)
    columns = {"V": v} if exact_v is None else {"V": v, "exact Vπ": exact_v, "error": v - exact_v}
    rows = [
        [
            world.get_state_name(state),
            *(_format_value(column[state]) for column in columns.values()),
        ]
        for state in states[:_MAX_TABLE_ROWS].tolist()
    ]
    _print_state_rows([["state", *columns], *rows], len(states))


def _print_state_rows(rows: list[list[str]], state_count: int) -> None:
    print_rows(rows)
    if state_count > _MAX_TABLE_ROWS:
        print(f"... and {state_count - _MAX_TABLE_ROWS:,} more states. --json has them all.")


def _format_value(value: float) -> str:
    return format_fixed_width(value, 12, 6) if math.isfinite(value) else describe_non_finite(value)


def describe_non_finite(value: float) -> str:
    return "unsettled" if math.isnan(value) else f"unbounded ({'+' if value > 0 else '-'})"


def print_model_assumptions(world: World) -> None:
    for sentence in filter(None, [world.model_provenance, world.assumed_goal]):
        print(sanitize_text(sentence))


def print_wrapped(text: str) -> None:
    print(textwrap.fill(sanitize_text(text), get_text_width()))


def get_text_width() -> int:
    return min(shutil.get_terminal_size().columns, _MAX_TEXT_WIDTH)


def _format_flag_advice(advice: Mapping[str, Any]) -> FindingLine:
    return FindingLine(LineRole.COMMAND, f"Try {format_flags(advice)}")


def print_finding(
    finding: Finding,
    format_advice: AdviceFormatter = _format_flag_advice,
    marks_notes: bool = False,
) -> None:
    for row in render_finding_text(finding, format_advice, get_text_width(), marks_notes):
        print(sanitize_text(row))


def print_to_stderr(text: str, end: str = "\n") -> None:
    """Print `text` to stderr, ignoring a closed terminal."""
    with suppress(OSError):
        print(text, end=end, file=sys.stderr)
