"""The rule that a table's updates follow, or are meant to follow, and the status of each."""

from functools import cached_property
from itertools import compress

import numpy as np

from agent.tracing.constants import Constant, find_constant
from agent.tracing.rule_selection import choose_rules
from agent.tracing.training_runs import TrainingRun
from agent.tracing.update_evidence import UpdateEvidence
from agent.tracing.update_samples import UpdateSample
from agent.tracing.verification import (
    UpdateStatus,
)
from agent.tracing.weights import find_wrong_weights, fit_intended_constants
from envs.model import FloatArray, IntArray

_RULE_NAMES = {  # (for one step, for n steps, with eligibility traces)
    "max": ("q-learning", "n-step-q", "q-lambda"),
    "next-action": ("sarsa", "n-step-sarsa", "sarsa-lambda"),
    "expectation": ("expected-sarsa", "n-step-expected-sarsa", "expected-sarsa-lambda"),
    "double": ("double-q",) * 3,
    "state-value": ("td0", "n-step-td", "td-lambda"),
}


class UpdateAnalysis(UpdateEvidence):
    """`rule` and `verification` exist only if there are samples."""

    def __init__(self, training: TrainingRun) -> None:
        super().__init__(training)
        self.wrong_weights: list[UpdateSample] = []
        self.has_other_constants = False  # Whether `alpha` and `rule` differ from the program's.
        if not self.samples:
            return
        self.rule, *rivals = choose_rules(self)
        self.is_operator_known = all(rule.operator == self.rule.operator for rule in rivals)
        self.is_gamma_known = bool(self.bootstrapping) or all(
            rule.gamma == self.rule.gamma for rule in rivals
        )
        self.verification = self.verifier.verify_writes(self.rule, self.writes, self.alpha)
        alpha, has_traces = self.alpha[self.positions], bool(self.trace_roots)
        is_verified = (
            self.verification.status[self.positions] <= UpdateStatus.TRUNCATION_AS_TERMINATION
        )
        is_verified &= (alpha > 0) & ((alpha <= 1) | has_traces) & self.has_changes
        self.wrong_weights = find_wrong_weights(
            self.graph, self.samples, self.rule, is_verified, has_traces
        )
        if self.wrong_weights:
            arguments = self.graph, self.wrong_weights, self.factors, self.declared, self.rule
            self.expect_constants(*fit_intended_constants(*arguments))
        elif not self.rule.averaged_visits:
            self._allow_other_rewards()

    def expect_constants(self, alpha: Constant, gamma: Constant) -> None:
        """Verify the writes against the constants that the program was meant to use."""
        self.alpha_range, self.gamma, self.has_other_constants = (alpha, alpha), gamma, True
        self.alpha = np.broadcast_to(alpha.value, len(self.writes))
        self.rule = self.rule._replace(gamma=gamma.value)
        self.verification = self.verifier.verify_writes(self.rule, self.writes, self.alpha)

    @cached_property
    def step_positions(self) -> IntArray:
        """The index in `writes` of each step's own one-step update, or -1."""
        step_writes = self.training.write_index
        is_one_step = not self.samples or self.rule.step_count == 1
        return np.where(
            (step_writes >= 0) & is_one_step, np.searchsorted(self.writes, step_writes), -1
        )

    @cached_property
    def explained_fraction(self) -> float | None:
        """The fraction of the verifiable updates that the rule reproduces."""
        status = self.verification.status if self.samples else np.empty(0)
        status = status[status != UpdateStatus.UNVERIFIABLE]
        if not len(status):
            return None
        is_shaping = (status == UpdateStatus.OTHER_REWARD) & (self.rule.step_count == 1)
        return float(np.mean((status < UpdateStatus.OTHER_REWARD) | is_shaping))

    @property
    def discount(self) -> float:
        """The factor of the bootstrap, where an update spans all of its steps."""
        return self.rule.gamma ** (1 if self.rule.operator == "none" else self.rule.step_count)

    def _allow_other_rewards(self) -> None:
        """Mark the writes that are correct for the rewards that they used."""
        status, positions = self.verification.status, self.positions
        is_open = (status[positions] == UpdateStatus.WRONG) | (self.training.reward is None)
        if not is_open.any():
            return
        result = self.verify_bootstraps(self.rule)
        if self.training.reward is None:
            for column, values in zip(self.verification, result, strict=True):
                column[positions] = values
            return
        bootstrap_status = result.status
        is_complete = np.array([sample.is_complete for sample in self.samples])
        is_other = is_open & (bootstrap_status <= UpdateStatus.TRUNCATION_AS_TERMINATION)
        is_past_end = is_open & (bootstrap_status == UpdateStatus.BOOTSTRAPS_AFTER_TERMINATION)
        status[positions[is_past_end]] = UpdateStatus.BOOTSTRAPS_AFTER_TERMINATION
        is_wrong = is_open & is_complete & (bootstrap_status == UpdateStatus.WRONG)
        if is_other.any() and not is_wrong.any():
            status[status == UpdateStatus.WRONG] = UpdateStatus.OTHER_REWARD
        status[positions[is_other]] = UpdateStatus.OTHER_REWARD

    def find_samples(self, status: UpdateStatus) -> list[UpdateSample]:
        statuses = self.verification.status[self.positions]
        return list(compress(self.samples, statuses == status))

    @cached_property
    def implied_targets(self) -> FloatArray:
        """The target that each write moved towards, or NaN if its α is unknown."""
        old, new = self.table.old[self.writes], self.table.new[self.writes]
        return old + (new - old) / self.alpha

    @cached_property
    def used_rewards(self) -> FloatArray:
        result = self.verification
        implied = self.implied_targets - np.nan_to_num(result.discount * result.bootstrap)
        is_other = (result.status == UpdateStatus.OTHER_REWARD) | np.isnan(result.reward)
        return np.where(is_other, implied.round(9), result.reward)

    @cached_property
    def alpha_range(self) -> tuple[Constant, Constant]:
        return self.get_alpha_range(self.representatives)

    @cached_property
    def gamma(self) -> Constant:
        constants = self.factors + self.declared * self.is_mean
        return find_constant(constants, self.rule.gamma, "gamma")

    @property
    def rule_name(self) -> str | None:
        if not (self.samples and self.is_operator_known):
            return None
        if self.rule.operator == "none":
            return "monte-carlo" if self.table.has_actions else "mc-prediction"
        names = _RULE_NAMES[self.rule.operator if self.table.has_actions else "state-value"]
        name = names[2 if self.trace_roots else self.rule.step_count > 1]
        is_planning = self.training.delay == 0 and self.replay_count > len(self.training) / 2
        return (
            "dyna-q"
            if name == "q-learning" and is_planning and not self.training.is_episodic
            else name
        )
