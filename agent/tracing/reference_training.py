"""Training of qscope's learner with a program's settings, to test a fix or advice."""

import threading
from dataclasses import replace

import numpy as np

from agent.analysis.diagnosis import diagnose_snapshot
from agent.analysis.findings import Finding
from agent.analysis.formatting import describe_metrics
from agent.analysis.policy_metrics import OptimalityCriteria, PolicyScore, score_policy
from agent.debugger.batch_training import train_seeds
from agent.settings import Settings
from agent.solver.errors import ValuesUnavailableError
from agent.solver.ground_truth import GroundTruth
from agent.solver.policies import make_greedy_policy
from agent.tracing.analysis import TrainingAnalysis
from agent.tracing.playback_adapter import make_playback_run
from agent.tracing.report import TableResult
from agent.tracing.verification import UpdateStatus

_MAX_RUNS, _MIN_RUNS, _UPDATE_BUDGET = 30, 3, 40_000_000
# A run has learned the world if it is within these fractions of the optimal policy.
_MAX_RETURN_SHORTFALL, _MIN_SUCCESS_RATIO = 0.2, 0.8


def run_reference_training(result: TableResult) -> list[Finding]:
    """Return the result of training with the faults fixed, or else a diagnosis as notes."""
    analysis = result.analysis
    if not isinstance(analysis, TrainingAnalysis) or not (result.rule_name and analysis.truth):
        return []
    is_shaped = np.any(analysis.updates.verification.status == UpdateStatus.OTHER_REWARD)
    if not analysis.has_exact_settings or (is_shaped and not result.faults):
        return []
    try:
        if result.faults:
            return [_evaluate_fix(analysis, result.faults, analysis.truth)]
        return _diagnose_settings(analysis, analysis.truth)
    except ValuesUnavailableError:
        return []


def _score_reference_runs(
    truth: GroundTruth, settings: Settings, steps: int, max_runs: int
) -> list[PolicyScore]:
    """Train on several seeds, and return the scores from worst to best."""
    run_count = int(
        np.clip(_UPDATE_BUDGET // (steps * settings.updates_per_step), _MIN_RUNS, max_runs)
    )
    runs = train_seeds(truth.world, settings, range(run_count), threading.Event())
    return sorted(score_policy(truth, make_greedy_policy(truth.world, run.q)) for run in runs)


def _has_learned(truth: GroundTruth, score: PolicyScore) -> bool:
    criteria = OptimalityCriteria(truth)
    best, random = criteria.optimal, criteria.random
    shortfall = best.expected_return - score.expected_return
    is_near = shortfall <= _MAX_RETURN_SHORTFALL * (best.expected_return - random.expected_return)
    return is_near and score.success_rate >= _MIN_SUCCESS_RATIO * best.success_rate


def _evaluate_fix(analysis: TrainingAnalysis, faults: list[Finding], truth: GroundTruth) -> Finding:
    overrides = {name: value for fault in faults for name, value in fault.fix_settings.items()}
    settings = analysis.settings.apply_changes(**overrides)
    scores = _score_reference_runs(truth, settings, len(analysis.training), _MAX_RUNS)
    learned_count, median = (
        sum(_has_learned(truth, score) for score in scores),
        scores[len(scores) // 2],
    )
    program_score = score_policy(truth, make_greedy_policy(truth.world, analysis.effective_q))
    fault_phrase = "the fault" if len(faults) == 1 else "the faults"
    title = f"With {fault_phrase} mended, {learned_count} of {len(scores)} runs learn this world"
    exploration = f"ε {settings.epsilon:.2g}"
    exploration += "" if settings.epsilon_end is None else f" falling to {settings.epsilon_end:.2g}"

    evidence = (
        f"qscope trained its own {settings.learner.title}, which breaks ties at random, "
        f"with α {settings.initial_alpha:.3g}, γ {settings.gamma:.6g} and {exploration}, for "
        f"{settings.episodes:,} episodes. A typical run {describe_metrics(*median[:2])}. A run has "
        "learned if it does at least 80% as well as the best policy."
    )
    if _has_learned(truth, program_score):
        evidence += " This program's table also does that well, in spite of the fault."
    elif 2 * learned_count < len(scores):
        evidence += " So the settings need work too: mend it, and run qscope debug again."
    return Finding("fix", title, evidence, fault=False)


def _diagnose_settings(analysis: TrainingAnalysis, truth: GroundTruth) -> list[Finding]:
    """Diagnose the program's settings, unless qscope's learner succeeds with the same ones."""
    criteria = OptimalityCriteria(truth)
    if _has_learned(
        truth, score_policy(truth, make_greedy_policy(truth.world, analysis.effective_q))
    ):
        return []
    scores = _score_reference_runs(truth, analysis.settings, len(analysis.training), 5)
    if not criteria.find_shortfall(median := scores[len(scores) // 2]):
        evidence = (
            f"On the same settings, a typical run of qscope's own learner "
            f"{describe_metrics(*median[:2])}. The gap may be luck, or how the program explores or "
            "breaks ties."
        )
        return [Finding("unlucky", "These settings usually do better", evidence, fault=False)]
    run = make_playback_run(analysis)
    run.train()
    return [
        replace(finding, fault=False)
        for finding in diagnose_snapshot(run.take_snapshot())
        # The report already states the performance.
        if finding.advice or finding.code != "unfinished"
    ]
