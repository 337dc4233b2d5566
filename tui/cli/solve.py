"""The `solve` command."""

import math
import sys
from argparse import Namespace

import numpy as np

from agent.analysis.formatting import describe_metrics, format_percent, format_state_names
from agent.analysis.solution import make_solution
from agent.settings import format_setting_value
from agent.solver.ground_truth import GroundTruth
from tui.cli import output
from tui.cli.options import list_world_files, load_world_and_settings
from tui.cli.output_errors import check_outputs, check_plot_path
from tui.cli.progress import show_progress
from tui.formatting.numbers import sanitize_text


def main(args: Namespace) -> None:
    check_plot_path(args.plot)
    check_outputs([args.plot], [*list_world_files(args), args.load])
    policy, args.policy = args.policy, None  # Here it is not a learner's setting.
    world, settings = load_world_and_settings(args)
    policy = policy or settings.policy or "optimal"
    with show_progress("Solving the world exactly"):
        truth = GroundTruth(settings.configure_world(world), settings).prefetch_maxima()
        solution, world = make_solution(truth, policy), truth.world
    if args.plot:
        with show_progress(f"Drawing {args.plot}"):
            solution.plot(args.plot)
    unbounded, oscillating = np.isinf(solution.v), np.isnan(solution.v)
    for states, reason in (
        (unbounded, "is unbounded, as the episode may go on for ever"),
        (oscillating, "is unsettled, as it leads to an endless loop whose rewards cancel"),
    ):
        if states.any():
            names = format_state_names(world, states)
            advice = "Use a gamma below 1."
            print(f"At gamma 1 the value of state {names} {reason}. {advice}", file=sys.stderr)
    if args.json:
        ceiling, best_return = _compute_maxima(truth)
        output.print_json(
            {
                "settings": output.encode_settings(world, settings),
                "start_value": solution.start_value,
                "success_rate": solution.success_rate,
                "expected_return": solution.expected_return,
                "best_success_rate": ceiling,
                "best_expected_return": best_return,
                "unbounded_states": np.flatnonzero(unbounded),
                "unsettled_states": np.flatnonzero(oscillating),
                "policy": solution.policy,
                "v": solution.v,
                "q": solution.q,
            }
        )
        return
    is_optimal = solution.policy_name == "optimal"
    output.print_q_table(
        world, solution.q, solution.probabilities > 0 if is_optimal else None, solution.v
    )
    start = solution.start_value
    print(f"\n{sanitize_text(world.title)}, gamma {settings.gamma:.12g}, ", end="")
    print(f"policy {format_setting_value(policy)}: V(start) = ", end="")
    print(f"{start:.9g}." if math.isfinite(start) else f"{output.describe_non_finite(start)}.")
    description = describe_metrics(solution.success_rate, solution.expected_return)
    print(f"Within {world.limit:,} steps it {description}.", flush=True)
    ceiling, best_return = _compute_maxima(truth)
    success_phrase = (
        "" if ceiling is None else f"success rate is {format_percent(ceiling)}, and the best "
    )
    print(f"The best possible {success_phrase}average return is {best_return:.6g}.")
    output.print_model_assumptions(world)


def _compute_maxima(truth: GroundTruth) -> tuple[float | None, float]:
    with show_progress("Working out the best that any play can do"):
        return truth.ceiling, truth.max_return
