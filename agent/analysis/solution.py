"""`solve` and `evaluate`: the public interface to the exact solver."""

from dataclasses import dataclass
from typing import Any

from agent.analysis.formatting import describe_metrics
from agent.debugger.run import Run
from agent.learning.types import QTable
from agent.plotting.boards import BoardTable
from agent.plotting.figures import make_board_figure
from agent.settings import Settings, resolve_world_and_settings
from agent.solver.finite_horizon import PolicyMetrics, evaluate_policy
from agent.solver.ground_truth import GroundTruth
from agent.solver.policies import Policy, PolicyLike, make_greedy_policy
from agent.solver.policy_resolution import get_policy_name
from envs.file_io import FileName
from envs.model import FloatArray, IntArray
from envs.registry import WorldLike


@dataclass(frozen=True, repr=False)
class Solution:
    v: FloatArray
    q: QTable
    policy: IntArray  # The most probable action in each state.
    probabilities: Policy
    start_value: float
    success_rate: float | None
    expected_return: float
    truth: GroundTruth  # Provides the maxima over all policies: `ceiling` and `max_return`.
    policy_name: str  # Such as "optimal" or "random", or else "given".

    def __repr__(self) -> str:
        return (
            f"{self._title}: the start is worth {self.start_value:.6g}.\n"
            f"The policy {describe_metrics(self.success_rate, self.expected_return)}.\n"
            "Its v, q and policy are arrays, and plot() draws them."
        )

    @property
    def _title(self) -> str:
        return f"{self.truth.world.title} at γ {self.truth.settings.gamma:.12g}"

    def plot(self, name: FileName | None = None) -> Any:
        """Return a Matplotlib figure of the values and policy, saved to `name` if given."""
        title = f"{self._title}\nExact values of the {self.policy_name} policy"
        greedy_mask = self.truth.optimal.greedy_mask if self.policy_name == "optimal" else None
        table = BoardTable(self.truth.world, self.q, self.probabilities, greedy_mask)
        return make_board_figure(table, title, name)


def solve(
    world: WorldLike,
    settings: Settings | None = None,
    policy: PolicyLike = "optimal",
    **changes: Any,
) -> Solution:
    """Return the exact values of `policy`: "optimal", "random" or action probabilities."""
    world, settings = resolve_world_and_settings(world, settings, changes)
    return make_solution(GroundTruth(settings.configure_world(world), settings), policy)


def make_solution(truth: GroundTruth, policy: PolicyLike) -> Solution:
    values = truth.compute_values(policy)
    return Solution(
        values.v,
        values.q,
        values.policy.argmax(axis=1),
        values.policy,
        values.start_value,
        *evaluate_policy(truth.world, values.policy),
        truth,
        get_policy_name(policy),
    )


def evaluate(run: Run) -> PolicyMetrics | None:
    """Return the exact metrics of the run's greedy or fixed policy, or None without a model."""
    if not run.world.has_model:
        return None
    if run.learner.predicts_v:
        return evaluate_policy(run.world, run.action_scores)
    return evaluate_policy(run.world, make_greedy_policy(run.world, run.q))
