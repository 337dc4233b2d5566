"""The `Run` class: settings, a seed and a log of interventions, with random access to any step.

Long operations have two forms. `iter_advance`, `iter_seek` and `iter_search` are generators that
yield every few milliseconds, for a UI or a progress bar. `train`, `seek` and `search_back` run them
to completion.
"""

from __future__ import annotations

import secrets
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from agent.debugger.breakpoints import Breakpoint, pack_breakpoints
from agent.debugger.episode_statistics import (
    EpisodeStatistics,
    LearningCurve,
    compute_learning_curve,
)
from agent.debugger.replay import BreakpointHit, Replay
from agent.debugger.snapshots import InterventionLog, RunRecord, RunSnapshot
from agent.debugger.stepper import NO_FEATURES, Checkpoint, CompileFuture, LoopFeatures, Stepper
from agent.debugger.time_slicing import (
    SlicedTask,
    StepLogCallback,
    TimeSlicer,
    is_worth_compiling,
    run_to_completion,
)
from agent.debugger.timeline import NEVER, ManualMove
from agent.debugger.trainer import Trainer
from agent.debugger.turns import Turn
from agent.learning.learner import Backup, Learner
from agent.learning.rule_files import resolve_changes
from agent.learning.types import Agent, Counters, QTable, Step
from agent.settings import Settings, make_int_parser, parse_setting, resolve_world_and_settings
from agent.solver.policy_resolution import resolve_policy
from envs.errors import InputError
from envs.file_io import FileName
from envs.model import FloatArray, IntArray
from envs.registry import WorldLike
from envs.world import World

parse_count = make_int_parser(0, 10**15)


class BreakpointStop(NamedTuple):
    """The step that hit breakpoints, and the breakpoints that it hit."""

    step: int
    breakpoints: list[Breakpoint]


class Run:
    """A training run. `settings` defaults to the world's, and `q` is an optional initial table.

    `rewind=False` saves no checkpoints. That is faster for short runs, and a rewind then replays
    from step 0. `stepper` is a factory that receives `world`, `settings` and `q`.
    """

    def __init__(
        self,
        world: WorldLike,
        settings: Settings | None = None,
        q: QTable | None = None,
        *,
        rewind: bool = True,
        stepper: Callable[[World, Settings, QTable | None], Stepper] = Trainer,
        **changes: Any,
    ) -> None:
        world, settings = resolve_world_and_settings(world, settings, changes)
        if settings.seed is None:
            settings = settings.replace_seed(secrets.randbelow(1_000_000))
        if q is not None:
            q = np.array(q, np.float64)
            if q.shape != world.shape or not np.isfinite(q[world.action_mask]).all():
                raise InputError(f"{world.name} needs a finite table of shape {world.shape}.")
        self.base_world: World = world  # The world before the settings are applied.
        self.initial_settings, self.initial_table = settings, q
        self.branch_count = 0  # The number of interventions that have discarded later steps.
        self._replay = Replay(stepper(world, settings, q), rewind)

    def __repr__(self) -> str:
        progress = f"{self.episodes:,} of {self.settings.episodes:,} episodes, {self.steps:,} steps"
        return f"{self.learner.title} on {self.world.title}, seed {self.settings.seed}: {progress}."

    def plot(self, name: FileName | None = None) -> Any:
        """Return a figure of the Q-table and learning curve, and save it to `name` if given."""
        from agent.plotting.run_figures import plot_run

        title = repr(self).rstrip(".")
        return plot_run(self.world, self.settings, self.q, self.curve(), title, name)

    # Current state.

    @property
    def world(self) -> World:
        return self._replay.stepper.world

    @property
    def settings(self) -> Settings:
        return self._replay.stepper.settings

    @property
    def learner(self) -> Learner:
        return self.settings.learner

    @property
    def agent(self) -> Agent:
        """The live agent. Callers must not modify it."""
        return self._replay.stepper.agent

    @property
    def q(self) -> QTable:
        """The live Q-table. Unavailable actions have the value -inf."""
        return self.agent.q

    @property
    def v(self) -> FloatArray:
        """The learned V of a prediction learner, and otherwise each state's highest Q-value."""
        return np.asarray(self.q.max(axis=1))

    @property
    def table(self) -> FloatArray:
        """The values that the learner learns: `v` or `q`."""
        return self.v if self.learner.predicts_v else self.q

    @property
    def action_scores(self) -> FloatArray:
        """The table whose highest entries are the agent's preferred actions: Q or a policy."""
        if self.learner.predicts_v:
            return np.diff(self.agent.cumulative_policy, prepend=0)
        return self.q

    @property
    def last_backup(self) -> Backup | None:
        """The last step's update, or None if it made none or the learner no longer knows it."""
        step, learner = self.last, self.last_learner
        if not (step and step.learned) or np.isnan(step.target):
            return None
        is_known = learner is self.learner or learner.is_one_step
        return learner.get_backup(self.agent, step) if is_known else None

    @property
    def last_writes(self) -> list[tuple[int, int]] | None:
        """The cells that a rule file changed in the last step, if that step was run alone."""
        stepper = self._replay.stepper
        return stepper.last_writes if isinstance(stepper, Trainer) else None

    @property
    def visits(self) -> IntArray:
        return self.agent.visits

    @property
    def counters(self) -> Counters:
        return self.agent.counters

    @property
    def statistics(self) -> EpisodeStatistics:
        return self._replay.stepper.history.statistics

    @property
    def last(self) -> Step | None:
        return self._replay.stepper.last_step

    @property
    def steps(self) -> int:
        return self._replay.step_count

    @property
    def episodes(self) -> int:
        """The number of completed episodes."""
        return self._replay.episode_count

    @property
    def failure(self) -> InputError | None:
        """The error raised by a user-defined environment, after which the run cannot continue."""
        return self._replay.stepper.failure

    # Capabilities.

    @property
    def can_rewind(self) -> bool:
        return self._replay.stepper.can_rewind

    @property
    def is_recorded(self) -> bool:
        """Whether the run plays back a recording of a user program."""
        return self._replay.stepper.is_recorded

    @property
    def is_compiled(self) -> bool:
        """Whether the loop is compiled for the latest job's `LoopFeatures`."""
        return self._replay.stepper.is_compiled(self._replay.slicer.features)

    @property
    def is_compiling(self) -> bool:
        return self._replay.stepper.is_compiling(self._replay.slicer.features)

    def start_compilation(self, features: LoopFeatures = NO_FEATURES) -> CompileFuture | None:
        """Start compiling the loop for `features`. Long operations call this automatically."""
        return self._replay.stepper.start_compilation(features)

    def precompile(self) -> None:
        """Start the next compilation that a long run may need. Call this repeatedly.

        The variants compile sequentially, which leaves a CPU core for the UI.
        """
        if is_worth_compiling(self.settings, episodes=self.settings.episodes):
            plain_compilation = self.start_compilation()
            if plain_compilation and not plain_compilation.done():
                plain_compilation.preloads_numba = True
            elif plain_compilation:
                self.start_compilation(LoopFeatures(breakpoints=True))

    def set_time_slicer(self, slicer: TimeSlicer) -> None:
        self._replay.slicer = slicer

    # Timeline.

    @property
    def max_step(self) -> int:
        """The highest step reached, which exceeds `steps` after a rewind."""
        return self._replay.timeline.max_step

    @property
    def first_step(self) -> int:
        """The earliest step that a rewind can reach."""
        return self._replay.first_step

    def discard_other_steps(self) -> None:
        self._replay.discard_other_steps()

    @property
    def max_episode(self) -> int:
        return max(self.episodes, self._replay.timeline.checkpoints[-1].counters.episode)

    @property
    def unreplayed_steps(self) -> range:
        """The steps of a loaded run that have not been replayed yet."""
        return self._replay.timeline.unreplayed_steps

    @property
    def last_learner(self) -> Learner:
        """The learner that took the last step, which may differ from the current one."""
        return self.get_step_settings(self.steps).learner

    def get_step_settings(self, step: int) -> Settings:
        """Return the settings that were in effect for `step`."""
        changes = self._replay.timeline.changes
        earlier = [change_step for change_step in changes if change_step < step]
        return changes[max(earlier)][-1] if earlier else self.initial_settings

    def get_change_steps(self) -> list[int]:
        """Return the steps, up to the current one, after which the settings changed."""
        return [step for step in self._replay.timeline.changes if step <= self.steps]

    def get_turns(self) -> list[Turn]:
        """Return the manual turns up to the current step."""
        timeline = self._replay.timeline
        return timeline.turns[: timeline.count_turns_until(self.steps)]

    def get_latest_turn(self) -> Turn | None:
        """Return the last manual turn up to the current step, if there is one."""
        count = self._replay.timeline.count_turns_until(self.steps)
        return self._replay.timeline.turns[count - 1] if count else None

    @property
    def has_later_turns(self) -> bool:
        turns = self._replay.timeline.turns
        return bool(turns) and turns[-1].step > self.steps

    def add_turn(self, turn: Turn) -> None:
        self._replay.timeline.add_turn(turn)

    def curve(self, uniform_bins: bool = True) -> LearningCurve:
        return compute_learning_curve(self._replay.stepper.history, self.counters, uniform_bins)

    def create_checkpoint(self) -> Checkpoint:
        return self._replay.stepper.create_checkpoint()

    def get_earlier_checkpoints(self, step: int) -> list[Checkpoint]:
        """Return the checkpoints before `step` that no unreplayed range separates from it."""
        return self._replay.timeline.get_earlier_checkpoints(step)

    # Snapshots.

    def copy_interventions(self) -> InterventionLog:
        timeline = self._replay.timeline.copy()
        return InterventionLog(timeline.moves, timeline.changes)

    def take_snapshot(self) -> RunSnapshot:
        return RunSnapshot(
            base_world=self.base_world,
            world=self.world,
            settings=self.settings,
            initial_table=self.initial_table,
            q=self.q.copy(),
            visits=self.visits.copy(),
            counters=copy(self.counters),
            statistics=copy(self.statistics),
            curve=self.curve(),
            is_recorded=self.is_recorded,
        )

    def to_record(self) -> RunRecord:
        return RunRecord(
            initial_settings=self.initial_settings,
            initial_table=self.initial_table,
            interventions=self.copy_interventions(),
            turns=list(self._replay.timeline.turns),
            max_step=self.max_step,
            checkpoint=self.create_checkpoint(),
            history_rows=self._replay.stepper.history.rows[: self.statistics.row_count],
        )

    @classmethod
    def from_record(cls, world: World, record: RunRecord) -> Run:
        run = cls(world, record.initial_settings, record.initial_table)
        run._replay.restore_record(record)
        return run

    def fork(self) -> Run:
        """Return an independent copy with the same timeline."""
        fork = copy(self)
        fork._replay = self._replay.fork()
        return fork

    # Commands.

    def step(self, action: int | None = None, learn: bool = True) -> Step:
        """Take one step, with `action` if given and otherwise with the agent's choice."""
        if action is not None:
            self._record_manual_action(action, learn)
        run_to_completion(self.iter_advance(self.steps + 1))
        assert self.last
        return self.last

    def train(
        self,
        steps: int | None = None,
        episodes: int | None = None,
        breakpoints: Sequence[Breakpoint] = (),
    ) -> BreakpointStop | None:
        """Train for `steps` more steps or `episodes` more episodes, by default to the end."""
        return run_to_completion(
            self.iter_advance(*self.get_stop_target(steps, episodes), breakpoints)
        )

    def seek(self, step: int) -> None:
        """Go to the state just after `step`, backward or forward. Step 0 is the initial state."""
        run_to_completion(self.iter_seek_step(step))

    def seek_episode(self, episode: int) -> None:
        """Go to the first step of `episode`."""
        run_to_completion(self.iter_seek_episode(episode))

    def search_back(self, *breakpoints: Breakpoint) -> BreakpointStop | None:
        """Seek to the latest earlier step that hits one of `breakpoints`, if there is one."""
        return run_to_completion(self.iter_search(breakpoints, self.steps - 1))

    def change(self, **changes: Any) -> None:
        """Apply `changes` to the settings from the current step onward."""
        settings = self.settings.apply_changes(**resolve_changes(changes))
        if "policy" not in changes and not settings.predicts_v:
            settings = replace(settings, policy=None)
        if settings.seed is None:
            settings = replace(settings, seed=self.settings.seed)
        if settings != self.settings:
            world = settings.configure_world(self.base_world)  # Validate before mutating any state.
            resolve_policy(world, settings.evaluated_policy, settings.gamma)
            self._branch_timeline()
            self._replay.timeline.add_settings_change(self.steps, settings)
            self._replay.stepper.apply_settings(settings)
            self._replay.save_checkpoint()

    def get_stop_target(
        self, steps: int | None = None, episodes: int | None = None
    ) -> tuple[int, int]:
        """Return the (step, episode) counts at which `train(steps, episodes)` would stop."""
        if steps is None and episodes is None:
            return NEVER, self.settings.episodes
        return (
            NEVER if steps is None else self.steps + parse_setting("steps", parse_count, steps),
            NEVER
            if episodes is None
            else self.episodes + parse_setting("episodes", parse_count, episodes),
        )

    def iter_advance(
        self,
        until_step: int = NEVER,
        until_episode: int = NEVER,
        breakpoints: Sequence[Breakpoint] = (),
        on_steps: StepLogCallback | None = None,
    ) -> SlicedTask[BreakpointStop | None]:
        breakpoint_set = pack_breakpoints(breakpoints, self.world) if breakpoints else None
        hit = yield from self._replay.iter_advance(
            until_step, until_episode, breakpoint_set, on_steps
        )
        return _make_breakpoint_stop(hit, breakpoints)

    def iter_seek_step(self, step: int) -> SlicedTask[None]:
        yield from self._replay.iter_seek_step(parse_setting("step", parse_count, step))

    def iter_seek_episode(self, episode: int) -> SlicedTask[None]:
        yield from self._replay.iter_seek_episode(
            parse_setting("episode", make_int_parser(1, 10**15), episode)
        )

    def iter_search(
        self, breakpoints: Sequence[Breakpoint], latest: int
    ) -> SlicedTask[BreakpointStop | None]:
        breakpoint_set = pack_breakpoints(breakpoints, self.world, stop_on_hit=False)
        if stop := _make_breakpoint_stop(
            (yield from self._replay.iter_find_last_hit(breakpoint_set, latest)), breakpoints
        ):
            yield from self.iter_seek_step(stop.step)
        return stop

    def _record_manual_action(self, action: int, learn: bool) -> None:
        world, step = self.world, self.steps
        action = parse_setting("action", make_int_parser(0, len(world.actions) - 1), action)
        if not world.action_mask[self.counters.state, action]:
            state = world.get_state_name(self.counters.state)
            raise InputError(f"{state} does not offer {world.actions[action]}.")
        if step < self.max_step and self.can_rewind:
            checkpoint, original_step = self.create_checkpoint(), self.step()
            self._replay.stepper.restore_checkpoint(checkpoint)
            if (original_step.action, original_step.learned) == (action, learn):
                return  # Repeating the original action preserves the later steps.
        self._branch_timeline()
        self._replay.timeline.add_move(step, ManualMove(action, bool(learn)))

    def _branch_timeline(self) -> None:
        if self.is_recorded:
            raise InputError("A recording cannot be changed.")
        if self.steps < self.max_step:
            self.branch_count += 1
        self._replay.timeline.truncate(self.steps)


def _make_breakpoint_stop(
    hit: BreakpointHit, breakpoints: Sequence[Breakpoint]
) -> BreakpointStop | None:
    step, hit_mask = hit
    return (
        BreakpointStop(step, [point for point in breakpoints if point.is_in_mask(hit_mask)])
        if step
        else None
    )
