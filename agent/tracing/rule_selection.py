"""The choice of a rule among those that the data flow leaves open."""

from collections import Counter
from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np

from agent.tracing.constants import Constant, find_constant
from agent.tracing.update_evidence import UpdateEvidence
from agent.tracing.update_samples import WEIGHT_TOLERANCE
from agent.tracing.verification import (
    WHOLE_EPISODE,
    UpdateRule,
    UpdateStatus,
)
from envs.model import IntArray

_TRIAL_SIZE = 1_000  # The number of writes on which candidate rules are compared.
_MAX_GAMMA_CANDIDATES = 8
_MAX_OFFLINE_STEP_COUNT = 16  # For n-step updates that are all made after the episode.
_MAX_ERROR_FRACTION = 0.01  # A rule with more wrong writes is not an exact fit.
_MIN_MEAN_FRACTION = 0.2  # An ε-greedy expectation has a single term wherever ε is 0.


def choose_rules(evidence: UpdateEvidence) -> list[UpdateRule]:
    """Return the rules that explain most writes, the likeliest first."""
    rules = list(dict.fromkeys(_iter_rules(evidence)))
    if len(rules) == 1:
        return rules
    changed = np.flatnonzero((evidence.table.new != evidence.table.old)[evidence.writes])
    trial = np.union1d(
        changed[:: len(changed) // _TRIAL_SIZE + 1], evidence.positions[:_TRIAL_SIZE]
    )
    scores = [_score_rule(evidence, rule, rules[0], trial) for rule in rules]
    return [rule for rule, score in zip(rules, scores, strict=True) if score == max(scores)]


def _score_rule(
    evidence: UpdateEvidence, rule: UpdateRule, likeliest: UpdateRule, trial: IntArray
) -> int:
    status = evidence.verifier.verify_writes(
        rule, evidence.writes[trial], evidence.alpha[trial]
    ).status
    is_wrong = status == UpdateStatus.WRONG
    score = int(np.sum(status < UpdateStatus.WRONG) + np.sum(status == UpdateStatus.CORRECT))
    if not evidence.bootstrapping:  # Another γ than the declared one needs to fit exactly.
        is_rejected = rule.gamma != likeliest.gamma and is_wrong.mean() > _MAX_ERROR_FRACTION
        return -1 if is_rejected else score
    is_valid = evidence.verify_bootstraps(rule).status != UpdateStatus.WRONG
    if (rule.operator, likeliest.operator) == ("max", "next-action"):
        # One action's value stands for the maximum only if it always is the maximum. Where the
        # program changes the rewards, only the samples can show that.
        has_other_rewards = is_wrong[np.isin(trial, evidence.positions)].any()
        error_fraction = max(1 - is_valid.mean(), 0 if has_other_rewards else is_wrong.mean())
        if error_fraction >= _MAX_ERROR_FRACTION:
            return 0
    return score + int(is_valid.sum())


def _iter_rules(evidence: UpdateEvidence) -> Iterator[UpdateRule]:
    training = evidence.training
    constants = [Constant("", 1.0), *evidence.factors, *evidence.declared]
    constants.sort(key=lambda constant: constant.role != "gamma")
    gammas = list(dict.fromkeys(constant.value for constant in constants))[:_MAX_GAMMA_CANDIDATES]
    if not evidence.bootstrapping and (training.is_episodic or evidence.is_mean):
        options: Any = ("first", "every", "last") if evidence.is_mean else [""]
        for gamma, visits in product(gammas, options):
            yield UpdateRule("none", gamma, WHOLE_EPISODE, visits)
        return
    delay = 0 if evidence.trace_roots else training.delay
    step_counts = [delay + 1, delay] if delay and delay > 0 else [1]
    if delay is None and training.is_episodic:
        step_counts = list(range(1, _MAX_OFFLINE_STEP_COUNT + 1))
    discounts = Counter(
        float(f"{sample.bootstrap_weight / sample.alpha:.9g}")
        for sample in evidence.representatives
        if sample.bootstrap and sample.alpha
    )
    discount = max(discounts, key=discounts.__getitem__, default=0.0)
    for operator, step_count in product(_list_operators(evidence), step_counts):
        if 0 < discount <= 1 + WEIGHT_TOLERANCE:
            gamma = find_constant(constants, discount ** (1 / step_count), "gamma").value
            yield UpdateRule(operator, gamma, step_count)
        else:
            yield from (UpdateRule(operator, gamma, step_count) for gamma in gammas)


def _list_operators(evidence: UpdateEvidence) -> list[str]:
    table = evidence.table
    if table.shape[0] == 2:
        return ["double"]
    if not table.has_actions:
        return ["max"]  # Over the table's one column.
    samples = [sample for sample in evidence.representatives if sample.bootstrap]
    mean_count = read_count = 0
    for sample in samples:
        is_sum = len(sample.bootstrap) > 1 or sample.bootstrap[0].operation == "mean"
        rows = table.locate_cells(evidence.get_cells(sample))[1]
        mean_count += is_sum and len(set(rows.tolist())) == 1
        read_count += is_sum or sample.bootstrap[0].operation == "read"
    if mean_count > _MIN_MEAN_FRACTION * len(samples):
        return ["expectation"]
    return ["next-action", "max"] if not samples or read_count > len(samples) / 2 else ["max"]
