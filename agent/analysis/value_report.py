"""`check` for a table of state values: its error against the exact Vπ."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from agent.analysis.findings import Finding, Findings, get_state_indices
from agent.analysis.formatting import format_state_names
from agent.analysis.prediction_error import PredictionTarget
from agent.analysis.table_checks import DEBUG_HINT, DIVERGENCE_THRESHOLD
from agent.learning.types import QTable
from agent.plotting.boards import BoardTable
from agent.plotting.figures import make_board_figure
from agent.serialization.tables.validation import AlignedTable
from agent.settings import Settings
from agent.solver.errors import ValuesUnavailableError
from agent.solver.ground_truth import GroundTruth
from agent.solver.policies import make_q_table
from agent.solver.tolerances import INFINITY_SENTINEL
from envs.file_io import FileName
from envs.model import FloatArray
from envs.world import World


@dataclass(frozen=True, repr=False)
class ValueReport:
    v: FloatArray
    world: World
    settings: Settings
    rms_error: float
    max_error: float
    findings: list[Finding]
    notes: list[str]
    target: PredictionTarget

    def make_summary_finding(self) -> Finding:
        table = make_q_table(self.world, self.v[:, None])
        verdict = "close" if self.target.is_accurate(table) else "not close"
        title = f"Its V is {verdict} to the exact Vπ"
        return Finding("summary", title, self.target.describe_error(table), fault=False)

    def get_ordered_findings(self) -> Findings:
        has_error = np.isfinite(self.rms_error)
        return Findings([*([self.make_summary_finding()] if has_error else []), *self.findings])

    def __repr__(self) -> str:
        return "\n".join([*self.notes, repr(self.get_ordered_findings())])

    def plot(self, name: FileName | None = None) -> Any:
        """Return a Matplotlib figure of the values on their board, saved to `name` if given."""
        exact = self.target.values
        table = BoardTable(
            self.world, make_q_table(self.world, self.v[:, None]), exact.policy, exact_v=exact.v
        )
        return make_board_figure(table, f"Your values, on {self.world.title}", name)


def check_state_values(
    aligned: AlignedTable, world: World, settings: Settings, notes: list[str]
) -> ValueReport:
    truth, table = GroundTruth(world, settings), aligned.q
    target = PredictionTarget(truth, settings.evaluated_policy)
    is_invalid = world.reachable_mask & ~(abs(table.max(axis=1)) < DIVERGENCE_THRESHOLD)
    v = np.clip(np.nan_to_num(table.max(axis=1)), -INFINITY_SENTINEL, INFINITY_SENTINEL)
    rms_error = max_error = np.inf
    if is_invalid.any():
        evidence = (
            f"State {format_state_names(world, is_invalid)} has no usable value. {DEBUG_HINT}"
        )
        states = get_state_indices(is_invalid)
        findings = [Finding("blown-up", "The values blew up", evidence, states=states)]
    elif unbounded := target.check_finite():
        findings = [unbounded]
    else:
        rms_error, max_error = target.compute_error(table), target.find_worst_state(table)[1]
        findings = [*_check_other_policies(truth, target, table), *target.iter_notes()]
    return ValueReport(v, world, settings, rms_error, max_error, findings, notes, target)


def _check_other_policies(
    truth: GroundTruth, target: PredictionTarget, table: QTable
) -> Iterator[Finding]:
    """Yield a guess if `table` is inaccurate for `target`, and accurate for a named policy."""
    if target.is_accurate(table):
        return
    for name in ("optimal", "random"):
        try:
            other = PredictionTarget(truth, name)
        except ValuesUnavailableError:
            continue
        if not other.check_finite() and other.is_accurate(table):
            title = f"These look like the values of the {name} policy"
            evidence = f"Against those, its RMS error is {other.compute_error(table):.3g}."
            yield Finding("other-policy", title, evidence, fault=False, certain=False)
            return
