"""The `Session`: the current run, and the commands that act on it."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from agent import Breakpoint, Run, Settings
from agent.analysis.formatting import format_count
from agent.debugger.game import Game
from agent.debugger.run import BreakpointStop
from agent.debugger.time_slicing import TimeSlicer
from agent.debugger.timeline import NEVER
from agent.debugger.turns import Turn
from agent.learning.rule_files import RuleFileLearner, load_rule_file
from envs import InputError, World
from tui.session.manual import ManualMode
from tui.session.navigation import Navigation
from tui.session.scheduler import (
    MAX_WATCHABLE_SPEED,
    SPEEDS,
    Scheduler,
    Task,
    compute_automatic_speed,
    format_speed,
    iter_paced_training,
)
from tui.session.solution_cache import SolutionCache
from tui.session.tabs import Tab, TabManager, get_world_key
from tui.session.view_state import ViewState
from tui.session.workers import WorkerPool

if TYPE_CHECKING:
    from tui.session.program import RecordedProgram

_MIN_AUTOSAVED_MOVES = 10  # A discarded branch with fewer manual moves is not autosaved.
_SLICE_SECONDS = 0.004  # The training time between two checks for input.


class Session:
    def __init__(
        self, tabs: Sequence[Tab], workers: WorkerPool, speed: float | None = None
    ) -> None:
        """Open `tabs`, and show the last one."""
        self.workers, self.chosen_speed = workers, speed  # None selects the automatic speed.
        self._task_speed: float | None = None
        self.scheduler, self.view_state = Scheduler(), ViewState()
        self._message = ""
        self.tabs = TabManager(tabs)
        self._activate_tab()
        # Resume a saved match.
        self.is_manual = self.manual.game.get_last_turn() is not None

    @property
    def run(self) -> Run:
        return self.tabs.current.run

    @property
    def program(self) -> RecordedProgram | None:
        return self.tabs.current.program

    @property
    def message(self) -> str:
        return self._message

    def show_message(self, message: str) -> None:
        """Show `message` until the next command."""
        self._message = message

    @property
    def breakpoints(self) -> list[Breakpoint]:
        return self.tabs.current.breakpoints

    @breakpoints.setter
    def breakpoints(self, breakpoints: list[Breakpoint]) -> None:
        self.tabs.current.breakpoints = breakpoints

    def open_run(
        self, run: Run, undo_label: str | None, program: RecordedProgram | None = None
    ) -> None:
        """Show `run` in a new tab, paused. `undo_label` is passed to `TabManager.replace_tab`."""
        previous, tab = self.tabs.current, Tab(Game(run), program=program)
        if run.base_world is previous.run.base_world:
            tab.breakpoints, tab.has_unsaved_map = previous.breakpoints, previous.has_unsaved_map
            tab.map_document = previous.map_document
        self.tabs.replace_tab(tab, undo_label)
        self._activate_tab(previous)

    def show_tab(self, tab: Tab) -> None:
        """Switch to the open `tab`, at the step where it was left."""
        previous, was_running = self.tabs.current, self._is_running_at_chosen_speed
        self.tabs.show_tab(tab)
        self._activate_tab(previous)
        if previous.program:
            self.tabs.push_undo_entry("leaving the recording", [previous])
            self.show_message("z goes back to the recording.")
        if was_running and not self.is_finished and tab.run.steps == tab.run.max_step:
            self.resume()

    def undo(self) -> None:
        previous = self.tabs.current
        if (undo_label := self.tabs.undo()) is None:
            raise InputError("There is nothing to undo. To go back a step, press b.")
        self._activate_tab(previous)
        self.show_message(f"Undid {undo_label}. Z does it again.")

    def redo(self) -> None:
        previous = self.tabs.current
        if (undo_label := self.tabs.redo()) is None:
            raise InputError("There is nothing to redo.")
        self._activate_tab(previous)
        self.show_message(f"Redid {undo_label}.")

    def _activate_tab(self, previous: Tab | None = None) -> None:
        """Create the per-run helpers for the current tab."""
        self.pause()
        run, world = self.run, self.run.world
        if previous and run.base_world is not previous.run.base_world:
            self.view_state.select_cell(None)
            self.view_state.chart = None
        run.set_time_slicer(TimeSlicer(_SLICE_SECONDS, waits_for_compiler=False))
        self.solutions = SolutionCache(run, self.workers)
        tab = self.tabs.current
        if previous:
            tab.manual_options = previous.manual_options
        self.manual = ManualMode(self.solutions, tab.game, tab.manual_options)
        self.navigation = Navigation(run, self.view_state, self.start_task, self.show_message)
        no_model_message = (
            f"No exact answers, rewind, rival or full speed here: {world.no_model_reason}."
        )
        if self.program:
            self.is_manual, no_model_message = False, ""
        messages = [
            world.warning,
            world.model_provenance,
            world.assumed_goal,
            "" if world.has_model else no_model_message,
        ]
        self.show_message(" ".join(filter(None, messages)))

    @property
    def mode(self) -> str:
        if self.scheduler.is_active:
            return "running"
        return "manual" if self.is_manual else "paused"

    @property
    def speed(self) -> float:
        """The steps per second of the current task or, if paused, of resuming."""
        speed = self._task_speed if self.scheduler.is_active else self.chosen_speed
        return speed or compute_automatic_speed(self.run)

    @property
    def is_watchable(self) -> bool:
        """Whether the run is paused, or `speed` is at most `MAX_WATCHABLE_SPEED`."""
        return not self.scheduler.is_active or self.speed <= MAX_WATCHABLE_SPEED

    @property
    def is_finished(self) -> bool:
        """Whether the run has just completed a positive multiple of `settings.episodes`."""
        run = self.run
        return (
            run.steps > 0
            and run.counters.episode_step == 0
            and run.episodes % run.settings.episodes == 0
        )

    @property
    def _is_running_at_chosen_speed(self) -> bool:
        return self.scheduler.is_active and self._uses_chosen_speed

    def toggle_pause(self) -> None:
        if self.scheduler.is_active:
            self.pause()
        else:
            self.resume()

    def pause(self) -> None:
        self.scheduler.cancel_task()
        self._uses_chosen_speed = False

    def resume(self) -> None:
        self.train_until(self._get_end_target(), self.chosen_speed)
        self._uses_chosen_speed = True

    def run_to_end(self) -> None:
        self.train_until(self._get_end_target(), math.inf)

    def take_step(self) -> None:
        self.pause()
        self.run.step()

    def run_episode(self) -> None:
        was_manual = self.is_manual
        self.train_until(self.run.get_stop_target(episodes=1), math.inf)
        self.is_manual = was_manual

    def train_until(self, target: tuple[int, int], speed: float | None) -> None:
        """Train until `target`, a (step, episode) pair, or until a breakpoint is hit."""
        self.start_training(target, speed, self.breakpoints, self._report_stop)

    def start_training(
        self,
        target: tuple[int, int],
        speed: float | None,
        breakpoints: Sequence[Breakpoint],
        on_stop: Callable[[BreakpointStop | None], None],
    ) -> Task:
        def iter_task() -> Task:
            on_stop((yield from iter_paced_training(self.run, target, breakpoints, speed)))

        self.is_manual = False
        guarded_task = self.start_task(iter_task(), _SLICE_SECONDS)
        self._task_speed = speed
        return guarded_task

    def seek_breakpoint(self, forwards: bool) -> None:
        if not self.breakpoints:
            raise InputError("No breakpoint is set. Press k to set one.")
        if forwards:
            self.run_to_end()
        else:
            self.navigation.seek_previous_breakpoint(self.breakpoints, self._report_stop)

    def change_speed(self, faster: bool) -> None:
        current = self.chosen_speed or compute_automatic_speed(self.run)
        candidates = [speed for speed in SPEEDS if (speed > current if faster else speed < current)]
        self.chosen_speed = (min if faster else max)(candidates, default=current)
        if self._is_running_at_chosen_speed:
            self.resume()
        self.show_message(f"Speed: {format_speed(self.chosen_speed)}.")

    def _get_end_target(self) -> tuple[int, int]:
        """Return the target at the next multiple of the run's episode count."""
        length = self.run.settings.episodes
        return NEVER, (self.run.episodes // length + 1) * length

    def _report_stop(self, stop: BreakpointStop | None) -> None:
        if stop:
            reasons = " and ".join(
                point.format_description(self.run.world) for point in stop.breakpoints
            )
            self.show_message(f"Stopped at step {stop.step}: {reasons}.")

    def start_task(self, task: Task, blocking_seconds: float) -> Task:
        def iter_guarded() -> Task:
            try:
                yield from task
            except InputError as error:
                suffix = " The run so far is kept." if self.run.failure else ""
                self.show_message(f"{error}{suffix}")

        self.pause()
        self._task_speed = math.inf
        self.scheduler.start_task(guarded_task := iter_guarded(), blocking_seconds)
        return guarded_task

    def toggle_manual(self) -> None:
        self.pause()
        self.is_manual = not self.is_manual
        self.view_state.select_cell(None)

    def play_move(self, action: int | None, key: str = "") -> None:
        """Play `action`, unless `key` only dismisses the end of a round."""
        manual = self.manual
        self.pause()
        if manual.is_key_repeat(key):
            return
        if manual.is_showing_round_end:
            manual.skip_round_end()
        elif not manual.game.get_match().is_over:
            self._apply_intervention(lambda: manual.play_move(action, key))
        elif action is None:
            manual.start_rematch()
        else:
            self.show_message("The match is over. Press enter for a rematch.")

    def cycle_opponent(self) -> None:
        position_phrase = " from where you stand" if self.run.counters.episode_step else ""
        self.show_message(f"A new match{position_phrase}, against {self.manual.cycle_opponent()}.")

    def toggle_hints(self) -> None:
        self.manual.options.shows_hints = not self.manual.options.shows_hints

    def seek_before_turn(self, turn: Turn) -> None:
        self.navigation.seek_step(turn.step - 1)
        self.manual.previewed_action = turn.action
        move = self.run.world.actions[turn.action]
        self.show_message(f"Here you chose {move}. Try another move, or press End for the review.")

    def toggle_learning(self) -> None:
        options = self.manual.options
        options.is_learning = not options.is_learning
        self.show_message(
            f"The agent {'learns' if options.is_learning else 'does not learn'} from your moves."
        )

    def change_settings(self, settings: Settings) -> None:
        """Apply `settings` from the current step onward."""
        was_running = self._is_running_at_chosen_speed
        self.pause()
        if settings != self.run.settings:
            self.show_message(f"The new settings apply from step {self.run.steps + 1}.")
            self._apply_intervention(lambda: self.run.change(**settings.to_dict()))
        if was_running:
            self.resume()

    def restart_run(self, settings: Settings | None = None) -> None:
        previous = self.run
        settings = settings or previous.settings
        if isinstance(learner := settings.learner, RuleFileLearner):
            settings = settings.apply_changes(algo=load_rule_file(learner.path))
        run = Run(previous.base_world, settings, previous.initial_table)
        has_progress = (
            previous.max_step or previous.get_change_steps() or run.settings != previous.settings
        )
        if has_progress:
            self._replace_run(run, "the restart")
        has_new_rule = run.learner.is_rule_file and run.learner is not previous.learner
        rule = f"the new {run.learner.title} and " if has_new_rule else ""
        undo = " z undoes that." if has_progress else ""
        self.show_message(f"Restarted with {rule}seed {self.run.settings.seed}.{undo}")

    def switch_world(self, world: World, undo_label: str | None = None) -> None:
        """Show the run of `world`, or start one. With `undo_label`, a new run can be undone."""
        tab = self.tabs.find_tab(world)
        if not tab and (undo_label or get_world_key(world) in self.tabs.open_tabs):
            self.start_world(world, undo_label or f"opening {world.name}")
        elif not tab:
            self.show_tab(Tab(Game(self._create_run(world))))
        elif tab is not self.tabs.current:
            self.show_tab(tab)

    def start_world(self, world: World, undo_label: str, **changes: Any) -> None:
        self._replace_run(self._create_run(world, **changes), undo_label)

    def _create_run(self, world: World, **changes: Any) -> Run:
        """Return a run with the default settings of `world` and the current seed."""
        return Run(world, Settings.for_world(world, **{"seed": self.run.settings.seed} | changes))

    def _replace_run(self, run: Run, undo_label: str) -> None:
        was_running = self._is_running_at_chosen_speed
        self.open_run(run, undo_label)
        if was_running:
            self.resume()

    def _apply_intervention(self, intervention: Callable[[], object]) -> None:
        run = self.run
        branch_count, discarded_steps = run.branch_count, run.max_step - run.steps
        backup = self.tabs.current.fork() if discarded_steps > 0 and run.can_rewind else None
        intervention()
        if backup and run.branch_count != branch_count:
            discarded_moves = len(backup.run.copy_interventions().moves) - len(
                run.copy_interventions().moves
            )
            self.tabs.push_undo_entry(
                "the new future", [backup], is_minor=discarded_moves < _MIN_AUTOSAVED_MOVES
            )
            self.show_message(
                "A new future starts here, in place of the old one's "
                f"{format_count(discarded_steps, 'step')}. "
                "z brings that back."
            )
