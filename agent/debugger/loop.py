"""The training loop, shared by stepping, manual play, rewind and comparisons.

It is plain Python. For long runs, jit/ compiles these same functions with Numba.
"""

from typing import Any, NamedTuple

from numpy.random import Generator

from agent.debugger.breakpoints import BreakpointSet, evaluate_breakpoints, read_watched_values
from agent.debugger.episode_probe import EpisodeProbe, measure_step
from agent.debugger.episode_statistics import EpisodeHistory, record_episode
from agent.learning.learner import UpdateRule
from agent.learning.step import EnvReset, EnvStep, start_episode, take_step
from agent.learning.types import NO_ACTION, Agent, Step
from envs.model import FloatArray


class TrainingJob(NamedTuple):
    """The stop conditions and manual action of one loop call, which takes at least one step."""

    until_step: int
    until_episode: int
    human_action: int = NO_ACTION
    learn: bool = True


def run_training_loop(
    rule: UpdateRule,
    env_reset: EnvReset,
    env_step: EnvStep,
    env: Any,
    env_rng: Generator,
    agent: Agent,
    history: EpisodeHistory,
    job: TrainingJob,
    breakpoint_set: BreakpointSet | None,
    step_log: FloatArray | None,
    probe: EpisodeProbe | None,
) -> tuple[Step, int, int]:
    """Call `take_step` until `job` is complete or a breakpoint is hit.

    Episodes are recorded in `history`, and steps in `step_log` if given. Return the last step, and
    the step number and bit mask of the last breakpoint hit.
    """
    counters, first_step = agent.counters, agent.counters.step
    hit_step = hit_mask = 0
    while True:
        if breakpoint_set is not None:
            watched_values = read_watched_values(breakpoint_set, agent.q)
        step = take_step(agent, rule, env_step, env, env_rng, job.human_action, job.learn)
        history.statistics.positive_reward_count += step.reward > 0
        if step_log is not None:
            write_step_row(step_log[step.step - 1 - first_step], step)
        if probe is not None:
            measure_step(probe, step, agent.q, history.statistics.row_count)
        if step.terminated or step.truncated:
            counters.episode += 1
            record_episode(history, step)
            start_episode(agent, env_reset, env, env_rng)
        if breakpoint_set is not None:
            mask = evaluate_breakpoints(
                breakpoint_set, step, watched_values, agent.q, history.statistics
            )
            if mask:
                hit_step, hit_mask = step.step, mask
                if breakpoint_set.stop_on_hit:
                    break
        if counters.step >= job.until_step or counters.episode >= job.until_episode:
            break
    return step, hit_step, hit_mask


def write_step_row(row: FloatArray, step: Step) -> None:
    row[:] = step
