"""Execution of a rule file's steps, so that a failing step leaves the run at the step before it."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from agent.debugger.loop import TrainingJob
from agent.debugger.stepper import Stepper
from agent.learning.rule_files import MAX_MAGNITUDE
from agent.learning.types import MASKED, Step
from envs.errors import InputError
from envs.gym.user_code import UserCodeTimeout, describe_user_error, track_user_call

LoopResult = tuple[Step, int, int]
RunJob = Callable[[TrainingJob], LoopResult]


def supervise_rule(
    stepper: Stepper, job: TrainingJob, run_job: RunJob, interpret_job: RunJob
) -> LoopResult:
    """Run a prefix of `job`, or raise `InputError` with `stepper` just before the failing step."""
    checkpoint = stepper.create_checkpoint()
    first_step = checkpoint.counters.step
    is_single_step = job.until_step == first_step + 1
    try:
        with track_user_call(), np.errstate(all="ignore"):
            result = (interpret_job if is_single_step else run_job)(job)
        if not (problem := _find_invalid_value(stepper)):
            return result
        error: BaseException | None = None
    except InputError:  # From the environment.
        raise
    except (Exception, SystemExit, UserCodeTimeout) as raised:
        error, problem = raised, _find_invalid_value(stepper)

    reached_step = stepper.agent.counters.step
    is_interpreted = is_single_step or run_job is interpret_job
    if not stepper.can_rewind:
        stepper.agent.q[:] = checkpoint.arrays["q"]
    elif error and is_interpreted:
        stepper.restore_checkpoint(checkpoint)
        _repeat_steps(stepper, job._replace(until_step=reached_step), interpret_job)
    else:
        stepper.restore_checkpoint(checkpoint)
        if not is_single_step:
            # Narrow down to the failing step. It is then interpreted, for the user's traceback.
            end = reached_step if error else (first_step + reached_step) // 2
            shorter_job = job._replace(until_step=max(end, first_step + 1))
            return supervise_rule(stepper, shorter_job, run_job, interpret_job)
    label = f"at step {(reached_step if error else first_step) + 1:,}, update"
    message = (
        f"{label} {problem}" if problem or not error else f"{describe_user_error(label, error)}."
    )
    raise InputError(f"{stepper.settings.algo.partition('#')[0]}: {message}") from error


def _repeat_steps(stepper: Stepper, job: TrainingJob, interpret_job: RunJob) -> None:
    """Run `job` again. If a rule with state of its own now fails sooner, undo that."""
    checkpoint = stepper.create_checkpoint()
    if job.until_step > checkpoint.counters.step:
        with suppress(Exception, SystemExit), np.errstate(all="ignore"):
            interpret_job(job)
            if not _find_invalid_value(stepper):
                return
        stepper.restore_checkpoint(checkpoint)


def _find_invalid_value(stepper: Stepper) -> str:
    """Describe a cell whose value the training loop cannot work with, or return ""."""
    q, world = stepper.agent.q, stepper.world
    is_unavailable: Any = ~world.action_mask & ~world.terminal_mask[:, None]
    is_valid = np.where(is_unavailable, q == MASKED, abs(q) < MAX_MAGNITUDE)
    if is_valid.all():
        return ""
    state, action = np.argwhere(~is_valid)[0]
    text = f"set {world.format_cell_name(state, action)} to {q[state, action]:.3g}."
    if is_unavailable[state, action]:
        return f"{text} That action is unavailable, and must stay -inf."
    if is_unavailable.any() and not np.isfinite(q[state, action]):
        return f"{text} In this world, unavailable actions are -inf: leave them out of a sum."
    return f"{text} The values have blown up."
