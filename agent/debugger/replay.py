"""Navigation along a timeline. A rewind restores a checkpoint and replays forward from it."""

from copy import copy
from time import perf_counter

import numpy as np

from agent.debugger.breakpoints import BreakpointSet
from agent.debugger.loop import TrainingJob
from agent.debugger.snapshots import RunRecord
from agent.debugger.stepper import Checkpoint, LoopFeatures, Stepper
from agent.debugger.time_slicing import SlicedTask, StepLogCallback, TimeSlicer, run_to_completion
from agent.debugger.timeline import NEVER, Timeline
from envs.errors import InputError

BreakpointHit = tuple[int, int]  # The step number and bit mask of a breakpoint hit, or (0, 0).

_SEEK_CHECKPOINT_OFFSET = 256  # A long seek saves a checkpoint this many steps before its target.


class Replay:
    def __init__(self, stepper: Stepper, keeps_checkpoints: bool) -> None:
        self.stepper, self._keeps_checkpoints = stepper, keeps_checkpoints
        self.timeline, self.slicer = Timeline(stepper.agent.q.size), TimeSlicer()
        self.save_checkpoint()

    @property
    def step_count(self) -> int:
        return self.stepper.agent.counters.step

    @property
    def episode_count(self) -> int:
        return self.stepper.agent.counters.episode

    def save_checkpoint(self) -> None:
        self.timeline.add_checkpoint(self.stepper.create_checkpoint())

    def fork(self) -> "Replay":
        self._require_rewind()
        fork, history = copy(self), self.stepper.history
        fork.timeline, fork.slicer = self.timeline.copy(), copy(self.slicer)
        fork.stepper = self.stepper.create_empty_copy()
        fork.stepper.restore_checkpoint(self.stepper.create_checkpoint())
        row_count = max(
            history.statistics.row_count, self.timeline.checkpoints[-1].statistics.row_count
        )
        fork.stepper.history.rows[:row_count] = history.rows[:row_count]
        return fork

    def restore_record(self, record: RunRecord) -> None:
        """Advance from step 0 to the step at which `record` was saved."""
        stepper, timeline, saved = self.stepper, self.timeline, record.checkpoint
        for step, move in record.interventions.moves.items():
            timeline.add_move(step, move)
        for step, changes in record.interventions.changes.items():
            for settings in changes:
                timeline.add_settings_change(step, settings)
        timeline.turns = list(record.turns)
        for settings in timeline.changes.get(0, ()):
            stepper.apply_settings(settings)
        self.save_checkpoint()
        timeline.max_step = max(saved.counters.step, record.max_step, *timeline.changes)
        if stepper.can_rewind or not self._replay_and_verify(saved):
            stepper.restore_checkpoint(saved)
            del timeline.checkpoints[1:]
            timeline.unreplayed_steps = range(1, saved.counters.step)
            timeline.add_checkpoint(saved)
        stepper.history.rows[: len(record.history_rows)] = record.history_rows

    @property
    def first_step(self) -> int:
        """The earliest step that can be reached."""
        return self.timeline.checkpoints[0].counters.step

    def discard_other_steps(self) -> None:
        """Make the current step the first and the last, as the others cannot be repeated."""
        self.timeline.truncate(self.step_count)
        self.timeline.checkpoints = [self.stepper.create_checkpoint()]
        self.timeline.unreplayed_steps = range(0)

    def _replay_and_verify(self, saved: Checkpoint) -> bool:
        """Replay to `saved`, and return whether the result matches it.

        A user-defined environment's internal state cannot be saved, only reproduced.
        """
        try:
            run_to_completion(self.iter_advance(saved.counters.step))
        except InputError:
            return False
        agent = self.stepper.agent
        return agent.counters == saved.counters and np.array_equal(agent.q, saved.arrays["q"])

    def iter_advance(
        self,
        until_step: int,
        until_episode: int = NEVER,
        breakpoint_set: BreakpointSet | None = None,
        on_steps: StepLogCallback | None = None,
    ) -> SlicedTask[BreakpointHit]:
        """Advance, reapplying the logged moves and setting changes.

        Return the last breakpoint hit.
        """
        stepper, timeline, hit, start_time = self.stepper, self.timeline, (0, 0), perf_counter()
        features = LoopFeatures(breakpoint_set is not None, on_steps is not None)
        while self.step_count < until_step and self.episode_count < until_episode:
            step = self.step_count
            remaining = until_step - step, until_episode - self.episode_count
            yield from self.slicer.prepare_compilation(stepper, *remaining, features)
            checkpoint = (
                timeline.get_next_checkpoint_step(step) if self._keeps_checkpoints else NEVER
            )
            end = min(until_step, checkpoint, timeline.get_next_intervention_step(step))
            if end == until_step > step + 1 and stepper.settings.learner.is_rule_file:
                end -= 1  # The last step runs alone, so that its writes are known.
            move = timeline.moves.get(step)
            if move and not stepper.world.action_mask[stepper.agent.counters.state, move.action]:
                raise InputError(
                    f"the saved move at step {step + 1} is not available in the replayed state."
                )
            job = TrainingJob(step + 1, NEVER, *move) if move else TrainingJob(end, until_episode)
            slice_hit = self.slicer.run_slice(stepper, job, breakpoint_set, on_steps)
            timeline.mark_traversed(step, self.step_count)
            hit = slice_hit if slice_hit[0] else hit
            for settings in timeline.changes.get(self.step_count, ()):
                stepper.apply_settings(settings)
            if self.step_count == checkpoint:
                self.save_checkpoint()
            if hit[0] and breakpoint_set and breakpoint_set.stop_on_hit:
                break
            if perf_counter() - start_time > self.slicer.slice_seconds / 2:
                yield
                start_time = perf_counter()
        return hit

    def iter_seek_step(self, step: int) -> SlicedTask[None]:
        self._restore_nearest_checkpoint(step, NEVER)
        if self._keeps_checkpoints and step - self.step_count > 4 * _SEEK_CHECKPOINT_OFFSET:
            yield from self.iter_advance(step - _SEEK_CHECKPOINT_OFFSET)
            self.save_checkpoint()  # Makes the next single-step rewinds fast.
        yield from self.iter_advance(step)

    def iter_seek_episode(self, episode: int) -> SlicedTask[None]:
        self._restore_nearest_checkpoint(NEVER, episode - 1)
        yield from self.iter_advance(NEVER, episode - 1)
        yield from self.iter_advance(self.step_count + 1)

    def iter_find_last_hit(
        self, breakpoint_set: BreakpointSet, latest: int
    ) -> SlicedTask[BreakpointHit]:
        """Return the last hit up to step `latest`, replaying checkpoint intervals in reverse order.

        The search runs on a fork, so cancelling it leaves this replay unchanged.
        """
        fork = self.fork()
        fork.slicer, fork._keeps_checkpoints = self.slicer, False
        while latest > self.first_step:
            start = self.timeline.find_checkpoint(latest - 1)
            fork.stepper.restore_checkpoint(start)
            hit = yield from fork.iter_advance(latest, NEVER, breakpoint_set)
            if hit[0]:
                return hit
            latest = start.counters.step
            yield
        return 0, 0

    def _restore_nearest_checkpoint(self, step: int, episode: int) -> None:
        """Restore the last checkpoint before `step` and `episode`.

        Do nothing if the current step lies between that checkpoint and the target.
        """
        episode_step = self.stepper.agent.counters.episode_step
        has_passed = self.step_count > step or (self.episode_count, episode_step) > (episode, 0)
        checkpoint = self.timeline.find_checkpoint(step, episode)
        counters = checkpoint.counters
        if counters.step > step or (counters.episode, counters.episode_step) > (episode, 0):
            raise InputError(
                f"The steps before {self.first_step:,} were taken by an earlier version of the "
                "rule, and cannot be repeated."
            )
        if has_passed:
            self._require_rewind()
        if has_passed or checkpoint.counters.step > self.step_count:
            self.stepper.restore_checkpoint(checkpoint)

    def _require_rewind(self) -> None:
        world = self.stepper.world
        if not self.stepper.can_rewind:
            reason = world.no_model_reason or "its internal state cannot be restored"
            raise InputError(f"{world.name} cannot be rewound: {reason}.")
