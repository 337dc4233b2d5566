"""`diagnose` for a learner that predicts V: its error against Vπ, and a change that reduces it."""

from collections.abc import Iterator
from dataclasses import replace

from agent.analysis.advice_validation import (
    TRIAL_SEED_COUNT,
    AdviceValidator,
    SettingChanges,
    TrialBudgetError,
)
from agent.analysis.findings import Finding
from agent.analysis.formatting import format_count
from agent.analysis.prediction_error import PredictionTarget
from agent.debugger.snapshots import RunSnapshot
from agent.settings import MAX_EPISODES, SAMPLE_AVERAGE
from agent.solver.ground_truth import GroundTruth

_MAX_ADVISED_ERROR_RATIO = 0.7  # Advice must leave at most this much of the error, on every seed.


def diagnose_prediction(snapshot: RunSnapshot) -> list[Finding]:
    settings, episodes = snapshot.settings, snapshot.counters.episode
    target = PredictionTarget(GroundTruth(snapshot.world, settings), settings.evaluated_policy)
    if unbounded := target.check_finite():
        return [unbounded]
    evidence, notes = target.describe_error(snapshot.q), [*target.iter_notes()]
    if target.is_accurate(snapshot.q):
        return [Finding("healthy", "Its V is close to the exact Vπ", evidence, fault=False), *notes]
    if episodes < settings.episodes:
        progress = f"It has had {episodes:,} of {format_count(settings.episodes, 'episode')}."
        evidence = f"{progress} {evidence}"
        return [Finding("early", "It is too early to judge", evidence, fault=False), *notes]
    finding = Finding("unfinished", "Its V is not yet close to Vπ", evidence, fault=False)
    return [_attach_best_advice(finding, snapshot, target), *notes]


def _iter_candidates(snapshot: RunSnapshot) -> Iterator[SettingChanges]:
    """Yield changes from the cheapest: more data, then a step size that averages more of it."""
    for factor in (10, 100):
        episodes = {"episodes": min(factor * snapshot.settings.episodes, MAX_EPISODES)}
        yield episodes
        yield episodes | {"alpha": 0.1, "alpha_end": 0.001}
        # With bootstrapping, an average keeps the early, wrong targets for too long.
        if snapshot.settings.learner.updates_at_episode_end:
            yield episodes | {"alpha": SAMPLE_AVERAGE}


def _attach_best_advice(
    finding: Finding, snapshot: RunSnapshot, target: PredictionTarget
) -> Finding:
    """Return `finding` with the first change that makes V accurate, or else the most helpful."""
    validator = AdviceValidator(snapshot)
    lowest_error = _MAX_ADVISED_ERROR_RATIO * target.compute_error(snapshot.q)
    for changes in _iter_candidates(snapshot):
        try:
            tables = [
                validator.train_trial(validator.make_trial_settings(changes, offset)).q
                for offset in range(TRIAL_SEED_COUNT)
            ]
        except TrialBudgetError:
            break
        errors = list(map(target.compute_error, tables))
        is_sufficient = all(map(target.is_accurate, tables))
        if is_sufficient or max(errors) < lowest_error:
            result = f"Trained again with that, on the same seed, its RMS error is {errors[0]:.3g}."
            finding = replace(finding, advice=validator.normalize_changes(changes), result=result)
            lowest_error = max(errors)
        if is_sufficient:
            break
    return finding
