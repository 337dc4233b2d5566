"""The `train` command."""

import sys
import time
from argparse import Namespace
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING

import agent
from agent import Run
from agent.analysis.formatting import describe_metrics, format_count
from agent.debugger.run import parse_count
from agent.debugger.signals import defer_signals
from agent.debugger.time_slicing import StepLogCallback
from agent.serialization.tables.writer import check_table_path, open_step_log, write_table
from agent.settings import parse_setting
from agent.solver.policy_resolution import get_policy_name
from envs import InputError
from envs.file_io import is_broken_pipe, is_stream
from envs.model import FloatArray
from tui.cli import output
from tui.cli.options import list_world_files, open_run
from tui.cli.output_errors import OutputErrorCollector, check_outputs, check_plot_path
from tui.cli.progress import describe_slowdown, show_progress
from tui.formatting.numbers import sanitize_text

if TYPE_CHECKING:
    from agent.analysis.rollouts import SampledMetrics
    from agent.solver.finite_horizon import PolicyMetrics


def main(args: Namespace) -> int:
    steps = None if args.steps is None else parse_setting("steps", parse_count, args.steps)
    if args.table is not None:
        check_table_path(args.table)
    check_plot_path(args.plot)
    check_outputs([args.trace, args.table, args.save, args.plot], list_world_files(args))
    # --save may overwrite the --load file, to continue a run in place.
    check_outputs([args.trace, args.table, args.plot], [args.load])
    run, errors = open_run(args, rewind=False), OutputErrorCollector()
    with defer_signals() as interrupts:
        error = _train_run(run, steps, args, errors, interrupts)
        saved_note = ""
        if args.save:
            with errors.catch_write_errors(), show_progress(f"Saving {args.save}"):
                agent.save(run, args.save)
                saved_note = f" It is kept in {args.save}."
        if args.table:
            with errors.catch_write_errors(), show_progress(f"Writing {args.table}"):
                write_table(args.table, run.table, run.world)
        if args.plot:
            with errors.catch_write_errors(), show_progress(f"Drawing {args.plot}"):
                run.plot(args.plot)
    if error or interrupts:
        cause = f"qscope: {error} The run stopped" if error else "Interrupted"
        output.print_to_stderr(f"{cause} after step {run.steps:,}.{saved_note}")
    try:
        with errors.catch_print_errors():
            sampled = None if error or interrupts else _sample_metrics(run, interrupts)
            if args.json:
                _print_json(run, sampled)
            else:
                _print_text(run, sampled, diagnose=not (error or interrupts))
    finally:
        status = errors.report_errors(bool(interrupts))
    return status or (2 if error else 0)


def _train_run(
    run: Run,
    steps: int | None,
    args: Namespace,
    errors: OutputErrorCollector,
    interrupts: list[float],
) -> InputError | None:
    """Train `run`. Return the environment's error if one stopped it."""
    first_step, (until_step, until_episode) = run.steps, run.get_stop_target(steps)
    step_log = _StepLog(args.trace, errors) if args.trace else None

    def describe_progress() -> str:
        fraction = (run.steps - first_step) / steps if steps else run.episodes / until_episode
        position = f"episode {run.episodes:,}, step {run.steps:,}"
        return (
            f"Training: {fraction:.0%}, {position}{describe_slowdown(run.world, run.is_compiling)}"
        )

    try:
        with show_progress(describe_progress):
            for _ in run.iter_advance(
                until_step, until_episode, on_steps=step_log.write if step_log else None
            ):
                is_pipe_closed = step_log is not None and step_log.is_pipe_closed
                has_no_output = is_pipe_closed and not (args.save or args.table)
                if interrupts or has_no_output:
                    break

    except InputError as error:
        return error
    finally:
        if step_log:
            step_log.close()
    return None


class _StepLog:
    """A step log that is abandoned on a write error, so that training continues."""

    def __init__(self, name: str, errors: OutputErrorCollector) -> None:
        self._name, self._errors, self._file = name, errors, ExitStack()
        self._write: StepLogCallback | None = None
        self.is_pipe_closed = False
        with errors.catch_write_errors():
            self._write = self._file.enter_context(open_step_log(name))

    def write(self, steps: FloatArray) -> None:
        try:
            if self._write:
                self._write(steps)
        except OSError as error:
            self._write, self.is_pipe_closed = None, is_broken_pipe(error) and is_stream(self._name)
            with self._errors.catch_write_errors():
                self._file.__exit__(type(error), error, error.__traceback__)

    def close(self) -> None:
        with self._errors.catch_write_errors():
            self._file.close()


def _sample_metrics(run: Run, interrupts: list[float]) -> "SampledMetrics | None":
    """Return metrics sampled by rollouts, or None if the world has a model or sampling fails."""
    if run.world.has_model or run.learner.predicts_v:
        return None
    from agent.analysis.rollouts import evaluate_by_rollouts

    try:
        with show_progress("Playing its table, to see how well it does (Ctrl+C skips this)"):
            return evaluate_by_rollouts(run.world, run.q, run.settings.seed or 0)
    except InputError as error:
        output.print_to_stderr(f"qscope: the table could not be played: {error}")
    except KeyboardInterrupt:
        interrupts.append(time.monotonic())
    return None


def _evaluate_exactly(run: Run) -> "PolicyMetrics | None":
    with show_progress("Working out how well its table plays"):
        return agent.evaluate(run)


def _compute_exact_v(run: Run) -> FloatArray | None:
    from agent.solver.errors import ValuesUnavailableError
    from agent.solver.ground_truth import GroundTruth

    with suppress(ValuesUnavailableError):
        return GroundTruth(run.world, run.settings).fixed_point.v if run.world.has_model else None
    return None


def _print_json(run: Run, sampled: "SampledMetrics | None") -> None:
    success, expected = _evaluate_exactly(run) or (None, None)
    output.print_json(
        {
            "settings": output.encode_settings(run.world, run.settings),
            "seed": run.settings.seed,
            "episodes": run.episodes,
            "steps": run.steps,
            "best_return": run.statistics.best_return,
            "success_rate": success,
            "expected_return": expected,
            **(output.encode_sampled_metrics(sampled) if sampled else {}),
            **({"v": run.v, "q": None} if run.learner.predicts_v else {"q": run.q}),
        }
    )


def _print_text(run: Run, sampled: "SampledMetrics | None", diagnose: bool) -> None:
    if run.learner.predicts_v:
        output.print_v_table(run.world, run.v, _compute_exact_v(run))
    else:
        output.print_q_table(run.world, run.q)
    best = f" Best return {run.statistics.best_return:.6g}." if run.episodes else ""
    print(
        f"\n{run.learner.title} on {sanitize_text(run.world.title)}, seed {run.settings.seed}: ",
        end="",
    )
    print(f"{format_count(run.episodes, 'episode')}, {format_count(run.steps, 'step')}.{best}")
    policy = get_policy_name(run.settings.evaluated_policy) if run.learner.predicts_v else "greedy"
    if metrics := _evaluate_exactly(run):
        print(f"The {policy} policy {describe_metrics(*metrics)}.")
    if sampled:
        print(f"The greedy policy {sampled.format_summary(run.world)}.")
    output.print_model_assumptions(run.world)
    if diagnose:
        sys.stdout.flush()  # The diagnosis of a large world takes several seconds.
        with show_progress("Diagnosing the run, and testing any advice"):
            findings = agent.diagnose(run)
        for finding in findings:
            output.print_finding(finding)
