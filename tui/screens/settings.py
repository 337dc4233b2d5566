"""The settings form, generated from the declarations in agent/settings.py."""

from functools import partial
from typing import Any

from textual.app import ComposeResult
from textual.containers import Horizontal, VerticalScroll
from textual.widgets import Input, Label, Select

from agent import Settings
from agent.settings import OPTIONAL_SETTINGS, SETTING_SPECS, format_setting_value
from agent.solver.policy_resolution import resolve_policy
from tui.key_bindings import KeyBinding
from tui.screens.base_screen import BaseScreen
from tui.session.session import Session
from tui.widgets.panel import Panel


class FormScreen(BaseScreen):
    """A screen of input fields, with arrow keys to move the focus."""

    HAS_TEXT_INPUT = True

    def get_key_bindings(self) -> list[KeyBinding]:
        return [
            KeyBinding("down", "Next field", self.focus_next),
            KeyBinding("up", "Previous field", self.focus_previous),
        ]


class SettingsScreen(FormScreen):
    AUTO_FOCUS = "#gamma"

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session, self._algo = session, session.run.settings.algo

    def compose_body(self) -> ComposeResult:
        run = self._session.run
        form = VerticalScroll(classes="form", can_focus=False)
        form.border_title = "Settings"
        with form:
            for name, spec in SETTING_SPECS.items():
                value = getattr(run.settings, name)
                with Horizontal(classes="row", id=f"{name}-row"):
                    yield Label(spec.label, classes="name")
                    if spec.choices:
                        choices = list(spec.choices)
                        yield Select.from_values(
                            choices, value=value, allow_blank=False, compact=True, id=name
                        )
                    else:
                        yield Input(
                            format_setting_value(value),
                            self._get_placeholder(name),
                            compact=True,
                            id=name,
                        )
                    yield Label(spec.description, classes="description")
        yield Panel(self.draw_message, "notice")

    def get_key_bindings(self) -> list[KeyBinding]:
        # On a Select, enter opens the dropdown.
        is_select_focused = isinstance(self.focused, Select)
        return [
            KeyBinding(
                "ctrl+s" if is_select_focused else "enter ctrl+s",
                "Apply from now on",
                self._apply_settings,
                "from now on",
            ),
            KeyBinding("ctrl+r", "Restart with these settings", self._restart_run, "restart"),
            *super().get_key_bindings(),
        ]

    def on_mount(self) -> None:
        self._hide_unused_rows()

    def _hide_unused_rows(self) -> None:
        chosen = {
            name: self.query_one(f"#{name}", Select).value for name in ("algo", "exploration")
        }
        settings, base_world = Settings().apply_changes(**chosen), self._session.run.base_world
        for name in SETTING_SPECS:
            is_fixed = name in ("slip", "rewards") and getattr(base_world, name) is None
            self.query_one(f"#{name}-row").display = not (settings.is_ignored(name) or is_fixed)

    def on_descendant_focus(self) -> None:
        self.repaint_panels()

    def on_select_changed(self, event: Select.Changed) -> None:
        if event.select.has_focus_within:
            self.focus_next()
        if event.select.id == "algo":
            self._apply_learner_defaults(str(event.value))
        self._hide_unused_rows()

    def _apply_learner_defaults(self, algo: str) -> None:
        """Update the fields that hold the previous learner's defaults. Keep edited fields."""
        base_world = self._session.run.base_world
        old, new = (Settings.for_world(base_world, algo=name) for name in (self._algo, algo))
        for field in self.query(Input):
            if field.id and field.value == format_setting_value(getattr(old, field.id)):
                field.value = format_setting_value(getattr(new, field.id))
        self._algo = algo

    def _get_placeholder(self, name: str) -> str:
        if name.endswith("_end"):
            return "constant"
        if name == "policy":
            return "random"
        default = getattr(self._session.run.base_world, name, "")
        return f"{default:.4g}" if isinstance(default, float) else format_setting_value(default)

    def _read_settings(self) -> Settings:
        fields = {name: self.query_one(f"#{name}") for name in SETTING_SPECS}
        texts = {name: str(field.value).strip() for name, field in fields.items()}  # type: ignore[attr-defined]
        values: dict[str, Any] = {
            name: None if not text and name in OPTIONAL_SETTINGS else text
            for name, text in texts.items()
        }
        current = self._session.run.settings
        if not Settings(algo=texts["algo"]).predicts_v:
            values["policy"] = None  # Its row is hidden.
        elif texts["policy"] == format_setting_value(current.policy):
            values["policy"] = current.policy  # A table of probabilities has no text form.
        settings = Settings(**values)
        world = settings.configure_world(self._session.run.base_world)
        if settings.policy not in (None, "optimal"):
            resolve_policy(world, settings.evaluated_policy, settings.gamma)
        return settings

    def _apply_settings(self) -> None:
        self.close(partial(self._session.change_settings, self._read_settings()))

    def _restart_run(self) -> None:
        self.close(partial(self._session.restart_run, self._read_settings()))
