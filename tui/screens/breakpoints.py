"""The breakpoints form."""

from dataclasses import replace
from functools import partial

from textual.app import ComposeResult
from textual.containers import Horizontal, VerticalScroll
from textual.content import Content
from textual.widgets import Checkbox, Input

from agent import Breakpoint
from agent.debugger.breakpoints import BREAKPOINT_KINDS
from agent.serialization.tables.labels import parse_label
from agent.settings import format_setting_value, make_float_parser, make_int_parser, parse_setting
from tui.key_bindings import KeyBinding
from tui.screens.settings import FormScreen
from tui.session.session import Session
from tui.widgets.panel import Panel

_LABELS = {
    "state": "entering this state",
    "cell": "this Q-value changing (state, move)",
    "best": "this state's best move changing",
    "error": "an update's error larger than",
    "episode": "the start of this episode",
}


class PlainCheckbox(Checkbox):
    """A checkbox that is blank when off.

    Textual's shows an X in both states, in different colours.
    """

    BUTTON_LEFT, BUTTON_RIGHT = "[", "]"

    @property
    def BUTTON_INNER(self) -> str:  # type: ignore[override]
        return "X" if self.value else " "


class BreakpointsScreen(FormScreen):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session

    def compose_body(self) -> ComposeResult:
        run = self._session.run
        world, enabled = run.world, {point.kind: point for point in self._session.breakpoints}
        default_point = Breakpoint("", *self._session.view_state.get_selected_cell(run), 1.0)
        form = VerticalScroll(classes="form", can_focus=False)
        form.border_title = "Breakpoints: stop at…"
        with form:
            for kind in BREAKPOINT_KINDS:
                point = enabled.get(kind) or replace(
                    default_point, kind=kind, value=run.episodes + 2 if kind == "episode" else 1
                )
                texts = {
                    "state": world.get_state_name(point.state or 0),
                    "action": world.actions[point.action or 0],
                    "value": format_setting_value(point.value),
                }
                with Horizontal(classes="row"):
                    label = Content(_LABELS.get(kind) or point.format_description(world))
                    yield PlainCheckbox(label, kind in enabled, compact=True, id=kind)
                    for field_name in BREAKPOINT_KINDS[kind].required_fields:
                        yield Input(
                            texts[field_name],
                            compact=True,
                            id=f"{kind}-{field_name}",
                            classes="small",
                        )
        yield Panel(self.draw_message, "notice")

    def get_key_bindings(self) -> list[KeyBinding]:
        session = self._session
        return [
            KeyBinding(
                "enter", "Set these breakpoints", partial(self._apply_breakpoints, None), "set"
            ),
            KeyBinding(
                "ctrl+f",
                "Set, and run to the next",
                partial(self._apply_breakpoints, partial(session.seek_breakpoint, True)),
                "next",
            ),
            KeyBinding(
                "ctrl+b",
                "Set, and go back to the last",
                partial(self._apply_breakpoints, partial(session.seek_breakpoint, False)),
                "last",
            ),
            *super().get_key_bindings(),
        ]

    def on_mount(self) -> None:
        self.message = "Space ticks a box. Later, ] runs to the next breakpoint and [ goes back."

    def on_input_changed(self, event: Input.Changed) -> None:
        if event.input.has_focus:
            self.query_one(f"#{(event.input.id or '').partition('-')[0]}", Checkbox).value = True

    def _apply_breakpoints(self, then: partial[None] | None) -> None:
        checked_kinds = [
            kind for kind in BREAKPOINT_KINDS if self.query_one(f"#{kind}", Checkbox).value
        ]
        self._session.breakpoints = [self._read_breakpoint(kind) for kind in checked_kinds]
        self.close(then or self._show_summary)

    def _show_summary(self) -> None:
        world = self._session.run.world
        points = ", ".join(point.format_description(world) for point in self._session.breakpoints)
        self._session.show_message(f"The run stops at: {points}." if points else "No breakpoints.")

    def _read_breakpoint(self, kind: str) -> Breakpoint:
        world, field_values = self._session.run.world, {}
        for field_name in BREAKPOINT_KINDS[kind].required_fields:
            text = self.query_one(f"#{kind}-{field_name}", Input).value
            if field_name == "value":
                field_values[field_name] = parse_setting(
                    kind,
                    make_int_parser(1, 10**15) if kind == "episode" else make_float_parser(0, 1e15),
                    text,
                )
            else:
                field_values[field_name] = parse_label(field_name, text, world)
        return Breakpoint(kind, **field_values)
