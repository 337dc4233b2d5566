"""One state's backup diagram and Bellman equations, under a selectable policy."""

from collections.abc import Callable
from functools import partial

import numpy as np
from textual.app import ComposeResult
from textual.containers import Horizontal

from agent.solver.policies import (
    Policy,
    compute_state_values,
    make_behaviour_policy,
    make_greedy_policy,
    make_random_policy,
    parse_policy,
)
from tui.formatting.bellman_backup import (
    BellmanBackup,
    format_backup_diagram,
    format_bellman_equations,
)
from tui.formatting.spans import Span, make_muted_span
from tui.key_bindings import KeyBinding
from tui.rendering.board import BoardRenderer
from tui.rendering.canvas import Canvas
from tui.rendering.scene import Scene
from tui.rendering.text import lay_out_lines, wrap_spans
from tui.screens.base_screen import BaseScreen
from tui.screens.dialogs import InputDialog
from tui.session.session import Session
from tui.widgets.panel import Panel
from tui.widgets.scroll_panel import ScrollPanel

_POLICIES = ("optimal", "random", "greedy", "exploring", "yours")
_PROBABILITY_STEP = 0.1


class ExplainScreen(BaseScreen):
    def __init__(self, session: Session) -> None:
        super().__init__()
        session.run.world.require_model()
        self._run, self._scroll_panel, self._board = (
            session.run,
            ScrollPanel(self._lay_out_rows),
            BoardRenderer(),
        )
        self._policy, self._shows_exact = "optimal", True
        self._custom_policy, self._edit_count = make_random_policy(self._run.world), 0
        if self._run.learner.predicts_v:
            self._set_custom_policy(self._run.action_scores)
        self._show_state(
            session.run.counters.state
            if session.view_state.selected_state is None
            else session.view_state.selected_state
        )

    def compose_body(self) -> ComposeResult:
        yield Horizontal(self._scroll_panel, Panel(self._draw_board, "board"))

    def get_key_bindings(self) -> list[KeyBinding]:
        return [
            KeyBinding("p", "Next policy", self._cycle_policy, "policy"),
            KeyBinding("v", "Exact or learned values", self._toggle_values, "values"),
            KeyBinding(
                "plus equals_sign",
                "Make the action likelier",
                partial(self._adjust_probability, _PROBABILITY_STEP),
                "more",
            ),
            KeyBinding(
                "minus",
                "Make the action less likely",
                partial(self._adjust_probability, -_PROBABILITY_STEP),
                "less",
            ),
            KeyBinding("down", "Next action", partial(self._cycle_action, 1), "action"),
            KeyBinding("up", "Previous action", partial(self._cycle_action, -1)),
            KeyBinding("right", "Next state", partial(self._cycle_state, 1), "state"),
            KeyBinding("left", "Previous state", partial(self._cycle_state, -1)),
            KeyBinding("y", "Type your own probabilities", self._ask_policy, "type π"),
            *self._scroll_panel.get_key_bindings(include_arrows=False),
        ]

    def _show_state(self, state: int) -> None:
        self._state, self._action = state, int(self._run.q[state].argmax())

    def _cycle_state(self, delta: int) -> None:
        states = np.flatnonzero(self._run.world.reachable_mask)
        index = np.searchsorted(states, self._state, "right" if delta > 0 else "left") - (delta < 0)
        self._show_state(int(states[index % len(states)]))

    def _cycle_action(self, delta: int) -> None:
        if available := self._run.world.get_available_actions(self._state):
            self._action = available[(available.index(self._action) + delta) % len(available)]

    def _cycle_policy(self) -> None:
        self._policy = _POLICIES[(_POLICIES.index(self._policy) + 1) % len(_POLICIES)]

    def _toggle_values(self) -> None:
        self._shows_exact = not self._shows_exact

    def _adjust_probability(self, delta: float) -> None:
        """Add `delta` to the selected action's probability, and renormalize the others."""
        state, action, backup = self._state, self._action, self._get_backup()
        others = self._run.world.action_mask[state] & (
            np.arange(self._custom_policy.shape[1]) != action
        )
        if not others.any():
            return
        policy = (
            backup.policy if backup and self._policy != "yours" else self._custom_policy
        ).copy()
        probability = round(min(max(policy[state, action] + delta, 0.0), 1.0), 9)
        other_weights = policy[state] * others if np.any(policy[state] * others) else 1.0 * others
        policy[state] = other_weights / other_weights.sum() * (1 - probability)
        policy[state, action] = probability
        self._set_custom_policy(policy)

    def _set_custom_policy(self, policy: Policy) -> None:
        self._custom_policy, self._policy, self._edit_count = policy, "yours", self._edit_count + 1

    def _ask_policy(self) -> None:
        world = self._run.world
        question = f"A probability for each of {', '.join(world.actions[:8])}, in every state."
        self.open_screen(
            InputDialog(
                question, lambda text: partial(self._set_custom_policy, parse_policy(world, text))
            )
        )

    @property
    def _backup_key(self) -> tuple[str, bool, int]:
        return self._policy, self._shows_exact, self._edit_count

    def prepare_frame(self) -> None:
        self.worker_pool.request_result("backup", self._backup_key, self._make_backup_task)
        state, gamma = self._run.world.get_state_name(self._state), self._run.settings.gamma
        self._scroll_panel.set_titles(f"State {state} explained", f"γ {gamma:.12g}")

    def _get_backup(self) -> BellmanBackup | None:
        return self.worker_pool.get_result("backup", self._backup_key)

    def _get_displayed_backup(self) -> BellmanBackup | None:
        """Return the current backup, or the previous one until that is computed."""
        if self.worker_pool.get_error_message("backup", self._backup_key):
            return None
        return self._get_backup() or self.worker_pool.get_latest_result("backup")[1]

    def _make_backup_task(self) -> Callable[[], BellmanBackup]:
        run, name, is_exact, custom_policy = (
            self._run,
            self._policy,
            self._shows_exact,
            self._custom_policy,
        )
        world, gamma, q = run.world, run.settings.gamma, run.q.copy()
        exploration = run.counters.epsilon, run.settings.softmax_temperature

        def compute_backup() -> BellmanBackup:
            from agent.solver.values import compute_optimal_values, compute_policy_values

            policies: dict[str, Callable[[], Policy]] = {
                "optimal": lambda: compute_optimal_values(world, gamma).policy,
                "random": lambda: make_random_policy(world),
                "greedy": lambda: make_greedy_policy(world, q),
                "exploring": lambda: make_behaviour_policy(world, q, *exploration),
                "yours": lambda: custom_policy,
            }
            policy = policies[name]()
            if not is_exact:
                return BellmanBackup(world, gamma, policy, compute_state_values(policy, q), q)
            values = compute_policy_values(world, policy, gamma)
            return BellmanBackup(world, gamma, policy, values.v, values.q)

        return compute_backup

    def _draw_board(self, canvas: Canvas) -> None:
        scene = Scene(
            self._run.world,
            self._state,
            zoomed=True,
            selected_state=self._state,
            on_select=self._show_state,
        )
        if backup := self._get_displayed_backup():
            scene.action_scores, scene.values, scene.has_numbers = backup.policy, backup.v, True
        self._board.draw(canvas, scene, [make_muted_span("π and V")])

    def _lay_out_rows(self, width: int) -> list[list[Span]]:
        world, state, backup = self._run.world, self._state, self._get_displayed_backup()
        rows = [
            _format_options("policy", _POLICIES, self._policy, partial(setattr, self, "_policy")),
            _format_options(
                "values",
                ("exact", "learned"),
                "exact" if self._shows_exact else "learned",
                lambda name: setattr(self, "_shows_exact", name == "exact"),
            ),
        ]
        is_tall = self.app.size.height > 30
        if not is_tall:
            rows = [[*rows[0], *rows[1]]]
        spacer: list[list[Span]] = [[]] if is_tall else []
        if world.terminal_mask[state]:
            rows += [[], [Span("Nothing follows this state, so its value is 0.")]]
        elif backup is None:
            message = self.worker_pool.get_error_message("backup", self._backup_key)
            rows += [[], *wrap_spans([make_muted_span(message or "Working it out…")], width)]
        else:
            tree = format_backup_diagram(
                backup, state, self._action, partial(setattr, self, "_action")
            )
            rows += [*spacer, *(line.spans for line in tree), [], *spacer]
            rows += lay_out_lines(
                format_bellman_equations(backup, state, self._action, has_spacing=bool(spacer)),
                width,
            )
        return rows


def _format_options(
    name: str, options: tuple[str, ...], selected: str, on_select: Callable[[str], object]
) -> list[Span]:
    spans = [make_muted_span(f"{name} ")]
    for option in options:
        text, style = (f"[{option}] ", "accent bold") if option == selected else (f"{option} ", "")
        spans.append(Span(text, style, partial(on_select, option)))
    return [*spans, Span(" ")]
