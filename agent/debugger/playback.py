"""The stepper that plays back a recording of a user program."""

from copy import copy
from typing import NamedTuple

import numpy as np

from agent.debugger.agent_factory import (
    create_agent,
    create_rngs,
    get_agent_arrays,
    restore_agent_arrays,
)
from agent.debugger.breakpoints import BreakpointSet, evaluate_breakpoints, read_watched_values
from agent.debugger.episode_statistics import create_history, record_episode
from agent.debugger.loop import TrainingJob, write_step_row
from agent.debugger.stepper import NO_FEATURES, Checkpoint, LoopFeatures
from agent.learning.types import EXPLORED, GREEDY, TIED, Counters, Step
from agent.settings import Settings
from envs.errors import InputError
from envs.model import GOAL, NO_EVENT, NO_SLIP, BoolArray, FloatArray, IntArray
from envs.world import World


class RecordedTrajectory(NamedTuple):
    """The arrays of a recorded training run. Unknown values are NaN."""

    initial_tables: FloatArray  # One table, or two for Double Q-learning.
    state: IntArray  # The fields from `state` to `alpha` have one entry per step.
    action: IntArray
    reward: FloatArray
    next_state: IntArray
    terminated: BoolArray
    is_episode_end: BoolArray
    learned: BoolArray
    next_value: FloatArray
    next_action: IntArray
    target: FloatArray
    alpha: FloatArray
    epsilon: FloatArray  # One entry per episode.
    write_step: IntArray  # The `write_` fields have one entry per table write.
    write_cell: IntArray
    write_value: FloatArray


class Playback:
    can_rewind = is_recorded = True
    runs_user_code = False

    def __init__(
        self, base_world: World, settings: Settings, trajectory: RecordedTrajectory
    ) -> None:
        self.base_world = self.world = base_world
        self.settings, self._trajectory = settings, trajectory
        self._episode_ends = np.flatnonzero(trajectory.is_episode_end) + 1
        q, visits = trajectory.initial_tables.mean(axis=0), np.zeros(base_world.shape, np.int64)
        self.agent = create_agent(base_world, settings, q, visits, Counters(), create_rngs(0)[1])
        self._tables = settings.learner.get_tables(self.agent)
        for table, initial_table in zip(self._tables, trajectory.initial_tables, strict=True):
            table[:] = initial_table
        self.history = create_history()
        self.last_step: Step | None = None
        self.failure: InputError | None = None
        self._load_next_step_counters()

    def is_compiled(self, features: LoopFeatures = NO_FEATURES) -> bool:
        return False

    is_compiling = is_compiled

    def start_compilation(self, features: LoopFeatures = NO_FEATURES) -> None:
        return None

    def advance(
        self, job: TrainingJob, breakpoint_set: BreakpointSet | None, step_log: FloatArray | None
    ) -> tuple[int, int]:
        """Play `job`. Without breakpoints or a step log, each episode is applied in one batch."""
        counters, statistics = self.agent.counters, self.history.statistics
        first_step, hit = counters.step, (0, 0)
        if first_step == len(self._trajectory.state):
            raise InputError("The recording ends here.")
        while True:
            if breakpoint_set is not None:
                watched_values = read_watched_values(breakpoint_set, self.agent.q)
            elif step_log is None:
                self._apply_steps_until(
                    min(job.until_step, self._episode_ends[counters.episode]) - 1
                )
            step = self.last_step = self._take_step()
            if step_log is not None:
                write_step_row(step_log[step.step - 1 - first_step], step)
            if step.ended:
                counters.episode += 1
                counters.episode_step, counters.episode_return = 0, 0.0
                record_episode(self.history, step)
            self._load_next_step_counters()
            if breakpoint_set and (
                hit_mask := evaluate_breakpoints(
                    breakpoint_set, step, watched_values, self.agent.q, statistics
                )
            ):
                hit = step.step, hit_mask
                if breakpoint_set.stop_on_hit:
                    return hit
            is_over = counters.episode >= min(job.until_episode, len(self._episode_ends))
            if is_over or counters.step >= job.until_step:
                return hit

    def _apply_steps_until(self, end: int) -> None:
        trajectory, counters = self._trajectory, self.agent.counters
        if end <= counters.step:
            return
        steps = slice(counters.step, end)
        np.add.at(self.agent.visits, (trajectory.state[steps], trajectory.action[steps]), 1)
        self.history.statistics.positive_reward_count += int(
            np.count_nonzero(trajectory.reward[steps] > 0)
        )
        counters.episode_return = sum(trajectory.reward[steps].tolist(), counters.episode_return)
        counters.episode_step += int(end) - counters.step
        bounds = np.array([counters.step or -1, end], trajectory.write_step.dtype)
        writes = slice(*trajectory.write_step.searchsorted(bounds))
        table_index, cell = np.divmod(trajectory.write_cell[writes], self.agent.q.size)
        for index, table in enumerate(self._tables):
            table.put(
                cell[table_index == index], trajectory.write_value[writes][table_index == index]
            )
        if len(self._tables) > 1:
            self.agent.q.put(cell, np.mean([table.take(cell) for table in self._tables], axis=0))
        counters.step = int(end)

    def _take_step(self) -> Step:
        trajectory, counters, step_index = (
            self._trajectory,
            self.agent.counters,
            self.agent.counters.step,
        )
        state, action, next_state = (
            int(trajectory.state[step_index]),
            int(trajectory.action[step_index]),
            int(trajectory.next_state[step_index]),
        )
        row = self.agent.q[state].tolist()
        if row[action] < max(row):
            choice_type = EXPLORED
        else:
            choice_type = TIED if row.count(max(row)) > 1 else GREEDY
        values_before = [table.item(state, action) for table in self._tables]
        self._apply_steps_until(step_index + 1)
        values_after = [table.item(state, action) for table in self._tables]
        table_index = len(values_after) - 1 if values_before[-1] != values_after[-1] else 0
        terminated = bool(trajectory.terminated[step_index])
        event, slip = self._classify_outcome(
            state, action, next_state, float(trajectory.reward[step_index]), terminated
        )
        target = float(trajectory.target[step_index])
        return Step(
            step=step_index + 1,
            episode=counters.episode + 1,
            state=state,
            action=action,
            reward=float(trajectory.reward[step_index]),
            next_state=next_state,
            terminated=terminated,
            truncated=bool(trajectory.is_episode_end[step_index]) and not terminated,
            q_before=values_before[table_index],
            target=target if np.isfinite(target) else values_after[table_index],
            q_after=values_after[table_index],
            next_value=float(trajectory.next_value[step_index]),
            next_action=int(trajectory.next_action[step_index]),
            table_index=table_index,
            choice_type=choice_type,
            event=event,
            slip=slip,
            learned=bool(trajectory.learned[step_index]),
            alpha=float(trajectory.alpha[step_index]),
            gamma=self.settings.gamma,
            episode_step=counters.episode_step,
            episode_return=counters.episode_return,
        )

    def _classify_outcome(
        self, state: int, action: int, next_state: int, reward: float, terminated: bool
    ) -> tuple[int, int]:
        """Return the transition's (event, slip). The slip is NO_SLIP unless it is unambiguous."""
        if not (model := self.world.model):
            return GOAL if terminated and reward > 0 else NO_EVENT, NO_SLIP
        matches = [
            outcome_index
            for outcome_index in model.get_outcome_indices(state, action)
            if model.next_state[outcome_index] == next_state
            and np.isclose(model.reward[outcome_index], reward)
        ]
        slip = int(model.slip[matches[0]]) if len(matches) == 1 else NO_SLIP
        return int(model.event[matches[0]]) if matches else NO_EVENT, slip

    def _load_next_step_counters(self) -> None:
        trajectory, counters = self._trajectory, self.agent.counters
        step_index = min(counters.step, len(trajectory.state) - 1)
        counters.state, counters.alpha = (
            int(trajectory.state[step_index]),
            float(np.nan_to_num(trajectory.alpha[step_index])),
        )
        counters.epsilon = float(
            trajectory.epsilon[min(counters.episode, len(trajectory.epsilon) - 1)]
        )

    def apply_settings(self, settings: Settings) -> None:
        raise NotImplementedError  # `Run` rejects changes to a recording before this is called.

    def create_checkpoint(self) -> Checkpoint:
        arrays = {
            name: array.copy()
            for name, array in get_agent_arrays(self.agent, self.settings).items()
        }
        counters, statistics = copy(self.agent.counters), copy(self.history.statistics)
        return Checkpoint(self.settings, counters, statistics, self.last_step, arrays, (None, None))

    def restore_checkpoint(self, checkpoint: Checkpoint) -> None:
        self.agent = self.agent._replace(counters=copy(checkpoint.counters))
        restore_agent_arrays(self.agent, checkpoint.arrays)
        self.history = self.history._replace(statistics=copy(checkpoint.statistics))
        self.last_step = checkpoint.last_step

    def create_empty_copy(self) -> "Playback":
        return Playback(self.base_world, self.settings, self._trajectory)
