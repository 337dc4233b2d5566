"""The error of a table of V against the exact values of one policy."""

from collections.abc import Iterator

import numpy as np

from agent.analysis.findings import Finding, get_state_indices
from agent.analysis.formatting import format_count, format_state_names
from agent.learning.types import QTable
from agent.solver.ground_truth import GroundTruth, compute_errors, compute_rms_error
from agent.solver.policies import PolicyLike
from agent.solver.policy_resolution import get_policy_name
from agent.solver.reachability import find_reachable_states

ACCURATE_ERROR_RATIO = 0.05  # Of the range that the exact values span, together with 0.


class PredictionTarget:
    """Vπ on the states that `policy` reaches. Tables hold each state's V for every action."""

    def __init__(self, truth: GroundTruth, policy: PolicyLike) -> None:
        self.world, self.gamma = truth.world, truth.settings.gamma
        self.values, self.policy_name = truth.compute_v_table(policy), get_policy_name(policy)
        is_reached = find_reachable_states(self.world, self.values.policy)
        self.state_mask = self.world.reachable_mask & is_reached

    def compute_error(self, table: QTable) -> float:
        return compute_rms_error(self.world, table, self.values, self.state_mask)

    def is_accurate(self, table: QTable) -> bool:
        value_range = np.ptp(np.append(self.values.v[self.state_mask], 0))
        value_range = value_range or abs(self.world.require_model().reward).max()
        return bool(self.compute_error(table) <= ACCURATE_ERROR_RATIO * value_range)

    def find_worst_state(self, table: QTable) -> tuple[int, float]:
        """Return the state with the largest error, and that error."""
        errors = abs(compute_errors(self.world, table, self.values)).max(axis=1)
        state = int(np.where(self.state_mask, errors, -1).argmax())
        return state, float(errors[state])

    def describe_error(self, table: QTable) -> str:
        state, error = self.find_worst_state(table)
        text = (
            f"Against the exact values of the {self.policy_name} policy at γ {self.gamma:.12g}, "
            f"its RMS error is {self.compute_error(table):.3g}."
        )
        name = self.world.get_state_name(state)
        if not error:
            return text
        return (
            f"{text} The largest error is {error:.3g}, in state {name}, "
            f"which is worth {self.values.v[state]:.4g}."
        )

    def check_finite(self) -> Finding | None:
        if not (is_unbounded := self.state_mask & ~np.isfinite(self.values.v)).any():
            return None
        evidence = (
            f"From state {format_state_names(self.world, is_unbounded)} it can go on for ever, so "
            "at γ 1 its return has no finite value. Use a γ below 1, or another policy."
        )
        states = get_state_indices(is_unbounded)
        return Finding("unbounded", "This policy has no value to learn", evidence, states=states)

    def iter_notes(self) -> Iterator[Finding]:
        if (is_unreached := self.world.reachable_mask & ~self.state_mask).any():
            title = f"This policy never reaches {format_count(int(is_unreached.sum()), 'state')}"
            evidence = (
                f"State {format_state_names(self.world, is_unreached)} cannot be learned by "
                "following it, and is left out of that error."
            )
            states = get_state_indices(is_unreached)
            yield Finding("never-visited", title, evidence, fault=False, states=states)
