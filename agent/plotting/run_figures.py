"""The figure of one run: its table on the board, and its learning curve."""

from typing import Any

import numpy as np

from agent.curve_metrics import CURVE_METRICS, select_episode_metric
from agent.learning.types import QTable
from agent.plotting.boards import BoardTable
from agent.plotting.figures import make_board_figure, make_run_figure
from agent.plotting.learning_curves import CurveSeries
from agent.settings import Settings
from agent.solver.ground_truth import GroundTruth
from agent.solver.policy_resolution import resolve_policy
from envs.file_io import FileName
from envs.world import World


def plot_run(
    world: World, settings: Settings, q: QTable, curve: Any, title: str, name: FileName | None
) -> Any:
    """Return the figure of `q` and the `LearningCurve` `curve`, saved to `name` if given."""
    if settings.predicts_v:  # A fixed policy's returns show no learning, so there is no curve.
        policy = resolve_policy(world, settings.evaluated_policy, settings.gamma)
        exact_v = GroundTruth(world, settings).fixed_point.v if world.has_model else None
        return make_board_figure(BoardTable(world, q, policy, exact_v=exact_v), title, name)
    metric = "success" if world.slip else select_episode_metric([curve.returns])
    values = {"success": curve.goals, "return": curve.returns, "length": curve.lengths}[metric]
    series = CurveSeries(curve.episodes, np.asarray(values))
    return make_run_figure(BoardTable(world, q), series, CURVE_METRICS[metric], title, name)
