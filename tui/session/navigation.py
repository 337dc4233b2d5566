"""Commands that seek and search within a run's timeline."""

from collections.abc import Callable, Sequence

from agent import Breakpoint, Run
from agent.analysis.formatting import format_number
from agent.debugger.run import BreakpointStop
from tui.session.scheduler import Task
from tui.session.view_state import ViewState

# A seek that ends within this time runs synchronously, without intermediate frames.
_BLOCKING_SECONDS = 0.03


class Navigation:
    def __init__(
        self,
        run: Run,
        view_state: ViewState,
        start_task: Callable[[Task, float], object],
        show_message: Callable[[str], None],
    ) -> None:
        self._run, self._view_state, self._start_task, self._show_message = (
            run,
            view_state,
            start_task,
            show_message,
        )
        self._seek_target: int | None = None  # The target of a seek in progress.
        self._last_followed: tuple[int, tuple[int, int]] | None = None

    def step_back(self) -> None:
        step = self._run.steps if self._seek_target is None else self._seek_target
        self.seek_step(max(step - 1, 0))
        if step == 0:
            self._show_message("This is the beginning.")

    def seek_step(self, step: int) -> None:
        def iter_task() -> Task:
            self._seek_target = step
            try:
                yield from self._run.iter_seek_step(step)
            finally:
                self._seek_target = None

        self._start_task(iter_task(), _BLOCKING_SECONDS)

    def seek_episode(self, episode: int) -> None:
        """Seek to the first step of `episode`. Episode 0 is step 0."""
        if episode:
            self._start_task(self._run.iter_seek_episode(episode), _BLOCKING_SECONDS)
        else:
            self.seek_step(0)

    def seek_previous_episode(self) -> None:
        """Seek to the first step of this episode or, if already there, of the previous one."""
        last = self._run.last
        if last is None:
            self.seek_step(0)
        else:
            self.seek_episode(last.episode - 1 if last.episode_step == 1 else last.episode)

    def seek_previous_breakpoint(
        self, breakpoints: Sequence[Breakpoint], on_found: Callable[[BreakpointStop], None]
    ) -> None:
        not_found_message = "No earlier step meets a breakpoint."
        self._start_search(breakpoints, self._run.steps - 1, on_found, not_found_message)

    def seek_last_update(self) -> None:
        """Seek to the selected cell's last update, and select its bootstrap cell."""
        run, view_state = self._run, self._view_state
        cell = view_state.get_selected_cell(run)
        name = run.learner.format_cell_name(run.world, *cell)

        def describe_update(_: BreakpointStop) -> None:
            step, source = run.last, cell
            assert step
            hint = "Press u for the change before."
            backup = run.last_backup
            updated_name = backup and run.learner.format_cell_name(run.world, *backup[:2])
            if updated_name != name or step.q_after == step.q_before:
                explanation = f"It did so indirectly. {hint}"
            elif step.terminated or run.last_learner.updates_at_episode_end:
                is_reward = step.terminated and step.target == step.reward
                cause = f"{'reward' if is_reward else 'return'} of {format_number(step.target)}"
                # The target explains the whole value only if no other update contributed to it.
                is_whole_value = (step.q_before == 0 or step.alpha == 1) and run.q[
                    cell
                ] == step.q_after
                change = f"from {format_number(step.q_before)} to {format_number(step.q_after)}"
                explanation = f"Its value came from this {cause}."
                if not is_whole_value:
                    names = run.last_learner.table_names
                    table = f" in table {names[step.table_index]}" if len(names) > 1 else ""
                    explanation = f"A {cause} moved it {change}{table}. {hint}"
            else:
                explanation = "Press u to follow the value that it learned from."
                greedy_action = int(run.q[step.next_state].argmax())
                source = (
                    step.next_state,
                    step.next_action if step.next_action >= 0 else greedy_action,
                )
            self._show_message(f"Step {step.step} is the last to change {name}. {explanation}")
            view_state.select_cell(*source)
            self._last_followed = step.step, source

        latest = run.steps - 1 if self._last_followed == (run.steps, cell) else run.steps
        not_found_message = f"No earlier step changed {name}."
        self._start_search([Breakpoint("cell", *cell)], latest, describe_update, not_found_message)

    def _start_search(
        self,
        breakpoints: Sequence[Breakpoint],
        latest: int,
        on_found: Callable[[BreakpointStop], None],
        not_found_message: str,
    ) -> None:
        def iter_task() -> Task:
            if stop := (yield from self._run.iter_search(breakpoints, latest)):
                on_found(stop)
            else:
                self._show_message(not_found_message)

        self._start_task(iter_task(), _BLOCKING_SECONDS)
