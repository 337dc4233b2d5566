"""`check`: evaluation of a Q-table that was trained by the user's own code."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from agent.analysis.environment_checks import check_environment
from agent.analysis.findings import Finding, Findings
from agent.analysis.formatting import (
    describe_metrics,
    format_count,
    format_percent,
    format_state_names,
)
from agent.analysis.mismatch_hypotheses import check_setting_mismatches
from agent.analysis.policy_metrics import NEAR_OPTIMAL_SUCCESS_RATIO
from agent.analysis.rollouts import SampledMetrics, evaluate_by_rollouts
from agent.analysis.table_checks import (
    DEBUG_HINT,
    DIVERGENCE_THRESHOLD,
    check_against_ground_truth,
    check_table_values,
)
from agent.analysis.training_checks import check_policy_cycles, check_undiscounted_ties
from agent.analysis.value_report import ValueReport, check_state_values
from agent.learning.types import QTable
from agent.plotting.boards import BoardTable
from agent.plotting.figures import make_board_figure
from agent.serialization.tables.loader import load_table_with_world
from agent.settings import Settings
from agent.solver.concurrency import submit_task
from agent.solver.finite_horizon import PolicyMetrics, evaluate_policy
from agent.solver.ground_truth import GroundTruth, compute_max_error, find_suboptimal_states
from agent.solver.policies import Policy, make_greedy_policy, make_q_table
from agent.solver.tolerances import INFINITY_SENTINEL
from envs.file_io import FileName
from envs.registry import WorldLike
from envs.world import World

_DISPLAYED_AS_CERTAIN = 0.9995  # A higher success rate rounds to 100%.
_MIN_TIE_BREAK_GAIN = 1.1  # The success ratio above which np.argmax's tie-breaking is blamed.


class GreedyMetrics(NamedTuple):
    """A table's metrics under each common way of selecting greedy actions."""

    random_ties: PolicyMetrics
    argmax: PolicyMetrics  # Ties go to the first action.
    # `np.argmax` over the actions that Gymnasium's action mask allows.
    masked: PolicyMetrics | None


class _BaseReport:
    """Formatting and plotting shared by `TableReport` and `SampledReport`."""

    q: QTable
    world: World
    findings: list[Finding]
    notes: list[str]

    def make_summary_finding(self) -> Finding:
        raise NotImplementedError

    def get_ordered_findings(self) -> Findings:
        """Return the findings and the summary. A settings mismatch precedes the summary."""
        mismatches = [
            finding for finding in self.findings if finding.code in ("other-slip", "other-gamma")
        ]
        return Findings(
            [
                *mismatches,
                self.make_summary_finding(),
                *(finding for finding in self.findings if finding not in mismatches),
            ]
        )

    def __repr__(self) -> str:
        return "\n".join([*self.notes, repr(self.get_ordered_findings())])

    def plot(self, name: FileName | None = None) -> Any:
        """Return a Matplotlib figure of the table on its grid, saved to `name` if given."""
        title = f"Your table, on {self.world.title}"
        return make_board_figure(BoardTable(self.world, self.q), title, name)


@dataclass(frozen=True, repr=False)
class SampledReport(_BaseReport):
    q: QTable
    world: World
    settings: Settings
    sample: SampledMetrics
    findings: list[Finding]
    notes: list[str]

    @property
    def success_rate(self) -> float | None:
        return self.sample.success_rate

    @property
    def expected_return(self) -> float:
        return self.sample.expected_return

    def make_summary_finding(self) -> Finding:
        title = f"Its greedy policy {self.sample.format_summary(self.world)}"
        evidence = f"There is no exact answer to compare it with: {self.world.no_model_reason}."
        return Finding("summary", title, evidence, fault=False)


@dataclass(frozen=True, repr=False)
class TableReport(_BaseReport):
    q: QTable
    success_rate: float | None
    expected_return: float
    max_error: float
    wrong_states: list[int]
    findings: list[Finding]
    truth: GroundTruth
    greedy_metrics: GreedyMetrics
    needs_mask: bool  # If True, `max_error` and `wrong_states` exclude masked actions.
    notes: list[str]  # Settings that were read from the file or inferred.
    world: World

    @property
    def settings(self) -> Settings:
        return self.truth.settings

    def make_summary_finding(self) -> Finding:
        """Return the metrics as a finding."""
        truth, (random_ties, argmax, masked) = self.truth, self.greedy_metrics
        title, sentences = f"Its greedy policy {describe_metrics(*random_ties)}", []
        if _are_displayed_differently(random_ties, argmax):
            title = f"Played with np.argmax, it {describe_metrics(*argmax)}"
            sentences.append(f"With ties broken at random, it {describe_metrics(*random_ties)}.")
        if masked and self.needs_mask:
            sentences.insert(0, f"Without the mask, {title[0].lower()}{title[1:]}.")
            title = f"With the action mask, it {describe_metrics(*masked)}"
        elif masked and _are_displayed_differently(masked, argmax):
            sentences.append(f"With the action mask, it {describe_metrics(*masked)}.")
        if truth.ceiling is None or truth.ceiling > _DISPLAYED_AS_CERTAIN:
            sentences.append(f"The best possible play earns {truth.max_return:.6g}.")
        else:
            sentences.append(f"The best possible play succeeds {format_percent(truth.ceiling)}.")
        verdict = "among the best in every state"
        if self.wrong_states:
            wrong = np.isin(np.arange(truth.world.n_states), self.wrong_states)
            count = format_count(len(self.wrong_states), "state")
            verdict = f"wrong in {count}: {format_state_names(truth.world, wrong, 20)}"
        error = f"{self.max_error:.4g}" if np.isfinite(self.max_error) else "not finite"
        prefix = "Among the actions that the mask allows, at" if self.needs_mask else "At"
        sentences.append(
            f"{prefix} γ {truth.settings.gamma:.12g} its largest error against Q* is "
            f"{error}, and its greedy action is {verdict}."
        )
        return Finding("summary", title, " ".join(sentences), fault=False)


def check(
    table: FileName | ArrayLike,
    world: WorldLike | None = None,
    settings: Settings | None = None,
    **changes: Any,
) -> TableReport | SampledReport | ValueReport:
    """Compare `table`, an array or a file, with Q*, or with Vπ if there is a `policy`.

    Without a model, evaluate a Q-table by rollouts.
    """
    aligned, world, settings, notes = load_table_with_world(table, world, settings, changes)
    if settings.predicts_v:
        return check_state_values(aligned, settings.configure_world(world), settings, notes)
    value_findings = [*check_table_values(world, aligned)]
    clipped = np.nan_to_num(
        aligned.q, nan=-INFINITY_SENTINEL, posinf=INFINITY_SENTINEL, neginf=-INFINITY_SENTINEL
    )
    q, world = make_q_table(world, clipped), settings.configure_world(world)
    if not world.has_model:
        return SampledReport(
            q,
            world,
            settings,
            evaluate_by_rollouts(world, q, settings.seed or 0),
            value_findings,
            notes,
        )
    truth = GroundTruth(world, settings).prefetch_maxima()
    get_greedy_metrics = submit_task(world, lambda: _evaluate_greedy_variants(world, q))
    optimal, mask = truth.optimal, world.gym_action_mask
    needs_mask = mask is not None and _was_trained_with_mask(mask, q, world)
    if mask is not None and needs_mask:  # Masked actions were never trained, so exclude them.
        error = compute_max_error(world, np.where(mask, q, optimal.q), optimal)
        effective_q = np.where(mask, q, -np.inf)
    else:
        error, effective_q = compute_max_error(world, q, optimal), q
    if not error < INFINITY_SENTINEL / 10:  # A non-finite value was clipped to ±INFINITY_SENTINEL.
        error = np.inf
    fault, greedy_metrics = check_environment(truth), get_greedy_metrics()
    findings = [
        *([fault] if fault else []),
        *value_findings,
        *_check_greedy_failure(truth, effective_q, greedy_metrics, needs_mask),
        *check_against_ground_truth(truth, clipped, aligned.missing_mask),
        *(
            check_setting_mismatches(truth, effective_q)
            if np.all(abs(clipped[world.action_mask]) < DIVERGENCE_THRESHOLD)
            else ()
        ),
    ]
    if not any(finding.fault or finding.advice for finding in findings) and _is_suboptimal(
        truth, greedy_metrics
    ):
        evidence = f"It may need more training, or the program may have a fault. {DEBUG_HINT}"
        findings.append(Finding("unexplained", "It falls short of the best", evidence, fault=False))
    wrong = np.flatnonzero(find_suboptimal_states(world, effective_q, optimal)).tolist()
    return TableReport(
        q,
        *greedy_metrics.random_ties,
        error,
        wrong,
        findings,
        truth,
        greedy_metrics,
        needs_mask,
        notes,
        world,
    )


def _evaluate_greedy_variants(world: World, q: QTable) -> GreedyMetrics:
    mask = world.gym_action_mask
    return GreedyMetrics(
        random_ties=evaluate_policy(world, make_greedy_policy(world, q)),
        argmax=evaluate_policy(world, make_argmax_policy(world, q)),
        masked=None if mask is None else evaluate_policy(world, make_argmax_policy(world, q, mask)),
    )


def _is_suboptimal(truth: GroundTruth, greedy_metrics: GreedyMetrics) -> bool:
    rates = (metrics.success_rate or 0 for metrics in greedy_metrics if metrics)
    return max(rates) < NEAR_OPTIMAL_SUCCESS_RATIO * (truth.optimal_metrics.success_rate or 0)


def make_argmax_policy(world: World, q: QTable, mask: Any = True) -> Policy:
    actions = np.where(mask, q, -np.inf).argmax(axis=1)
    return np.eye(len(world.actions))[actions] * world.action_mask


def _was_trained_with_mask(mask: np.ndarray, q: QTable, world: World) -> bool:
    """Return whether all actions outside `mask` still have the same initial value."""
    forbidden, allowed = (
        q[world.reachable_mask[:, None] & selection] for selection in (~mask, mask)
    )
    return np.ptp(forbidden) == 0 and np.ptp(allowed) > 0


def _are_displayed_differently(first: PolicyMetrics, second: PolicyMetrics) -> bool:
    return describe_metrics(*first) != describe_metrics(*second)


def _check_greedy_failure(
    truth: GroundTruth, q: QTable, greedy_metrics: GreedyMetrics, needs_mask: bool
) -> Iterator[Finding]:
    """Yield the reasons why a greedy policy fails to reach the goal, even if `q` is accurate."""
    world, min_success_rate = (
        truth.world,
        NEAR_OPTIMAL_SUCCESS_RATIO * (truth.optimal_metrics.success_rate or 0),
    )
    argmax = (
        greedy_metrics.masked if greedy_metrics.masked and needs_mask else greedy_metrics.argmax
    )
    random_ties = truth.evaluate_greedy_policy(q) if needs_mask else greedy_metrics.random_ties
    if min(argmax.success_rate or 0, random_ties.success_rate or 0) >= min_success_rate:
        return
    if (random_ties.success_rate or 0) > _MIN_TIE_BREAK_GAIN * (argmax.success_rate or 0):
        loop = check_policy_cycles(world, make_argmax_policy(world, q))
        consequence = loop.evidence if loop else "That is not always a good one."
        consequence += "" if argmax.success_rate else " Played so, it never arrives."
        title = f"np.argmax gives every tie to the first action, {world.actions[0]}"
        yield Finding("ties", title, f"{consequence} Break ties at random, and explore for longer.")
    elif loop := check_policy_cycles(world, make_greedy_policy(world, q)):
        yield replace(
            loop, evidence=f"{loop.evidence} Explore for longer, so that it learns to leave."
        )
    if no_discount_finding := check_undiscounted_ties(truth):
        corrected_metrics = truth.apply_changes(**no_discount_finding.advice).optimal_metrics
        if (corrected_metrics.success_rate or 0) >= min_success_rate:
            yield replace(
                no_discount_finding,
                result=f"With that, a perfect table {describe_metrics(*corrected_metrics)}.",
            )
