"""Value iteration and policy iteration on the board, one sweep at a time."""

from functools import partial

from textual.app import ComposeResult

from agent.analysis.formatting import format_count, format_number
from agent.solver.sweeps import CONVERGENCE_TOLERANCE, iter_policy_iteration, iter_value_iteration
from envs.model import DIRECTIONS
from tui.formatting.spans import Span, make_bold_span, make_line, make_muted_span
from tui.key_bindings import KeyBinding
from tui.rendering.board import BoardRenderer
from tui.rendering.canvas import Canvas
from tui.rendering.scene import Scene
from tui.rendering.text import draw_lines
from tui.screens.base_screen import BaseScreen
from tui.session.session import Session
from tui.session.view_state import ViewState
from tui.widgets.panel import Panel

_METHODS = {"Value iteration": iter_value_iteration, "Policy iteration": iter_policy_iteration}
_SWEEP_DESCRIPTIONS = {
    "start": "Every V starts at 0. The planner knows the world, so it needs no episodes.",
    "backup": "V(s) ← max over actions of Σ p·(r + γ·V(s')), for every state at once.",
    "evaluate": "Evaluate: V(s) ← Σ π·Σ p·(r + γ·V(s')), keeping the policy as it is.",
    "improve": "Improve: each state takes the action that is best by the V just found.",
}


class PlanningScreen(BaseScreen):
    def __init__(self, session: Session) -> None:
        super().__init__()
        session.run.world.require_model()
        self._session, self._board, self._view_state = session, BoardRenderer(), ViewState()
        self._is_playing = False
        self._start_method("Value iteration")

    def compose_body(self) -> ComposeResult:
        yield Panel(self._draw_sweep)

    def get_key_bindings(self) -> list[KeyBinding]:
        other_method = next(method for method in _METHODS if method != self._method)
        run = self._session.run
        return [
            KeyBinding("n", "One sweep", self._advance_sweep, "sweep"),
            KeyBinding(
                "space",
                "Sweep on, or pause",
                self._toggle_playback,
                "pause" if self._is_playing else "run",
            ),
            KeyBinding(
                "p",
                f"Switch to {other_method.lower()}",
                partial(self._start_method, other_method),
                other_method.lower(),
            ),
            KeyBinding("r", "Start again", partial(self._start_method, self._method), "restart"),
            *(
                KeyBinding(
                    direction,
                    f"Look further {direction}",
                    partial(self._view_state.move_selection, run, direction),
                )
                for direction in DIRECTIONS
            ),
        ]

    def on_mount(self) -> None:
        self._timer = self.set_interval(0.12, self._handle_timer, pause=True)

    def _start_method(self, method: str) -> None:
        run = self._session.run
        self._method, self._sweeps = method, _METHODS[method](run.world, run.settings.gamma)
        self._last_sweep, self._sweep_count, self._is_converged = next(self._sweeps), 0, False

    def _advance_sweep(self) -> None:
        if sweep := next(self._sweeps, None):
            self._last_sweep, self._sweep_count = (
                sweep,
                self._sweep_count + (sweep.kind != "improve"),
            )
        else:
            self._is_converged = True

    def _toggle_playback(self) -> None:
        self._is_playing = not self._is_playing
        (self._timer.resume if self._is_playing else self._timer.pause)()

    def _handle_timer(self) -> None:
        self._advance_sweep()
        if self._is_converged and self._is_playing:
            self._toggle_playback()
        self.repaint_panels()

    def _draw_sweep(self, canvas: Canvas) -> None:
        run, sweep, selected_state = (
            self._session.run,
            self._last_sweep,
            self._view_state.selected_state,
        )
        focus = run.counters.state if selected_state is None else selected_state
        scene = Scene(
            run.world,
            focus,
            selected_state=selected_state,
            action_scores=sweep.policy,
            values=sweep.v,
            has_numbers=True,
            zoomed=selected_state is not None,
            on_select=self._view_state.select_cell,
        )
        self._board.draw(
            canvas.get_region(0, 0, canvas.width, canvas.height - 5),
            scene,
            [make_muted_span("planned V")],
        )
        change = (
            f"{format_count(int(sweep.change), 'state')} changed action"
            if sweep.kind == "improve"
            else f"largest change {format_number(sweep.change)}"
        )
        status = [
            make_bold_span(f"sweep {self._sweep_count}"),
            Span(f", {change}" if self._sweep_count else ""),
            Span(f", V({run.world.get_state_name(focus)}) = {format_number(sweep.v[focus], 7)}"),
        ]
        if optimal := self._session.solutions.get_optimal_values():
            status.append(make_muted_span(f", exact {format_number(optimal.v[focus], 7)}"))
        converged_message = Span(
            f"Done: no value moves by more than {format_number(CONVERGENCE_TOLERANCE)}.",
            "accent bold",
        )
        inside = canvas.get_region(0, canvas.height - 5, canvas.width, 5).draw_frame(
            self._method, [make_muted_span(f"γ {run.settings.gamma:.12g}")]
        )
        draw_lines(
            inside,
            [
                make_line("", *status),
                make_line(
                    "", converged_message if self._is_converged else _SWEEP_DESCRIPTIONS[sweep.kind]
                ),
            ],
        )
