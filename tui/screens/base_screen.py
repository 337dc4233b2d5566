"""The base class of all screens: key dispatch, the footer, error messages and the size warning."""

from collections.abc import Callable

from textual import events
from textual.app import ComposeResult
from textual.message import Message
from textual.screen import Screen
from textual.widgets import Select

from envs import InputError
from tui.formatting.spans import Span, make_line
from tui.key_bindings import KeyBinding, override_bindings
from tui.rendering.canvas import Canvas, measure_spans
from tui.rendering.text import draw_lines, wrap_spans
from tui.session.workers import WorkerPool
from tui.widgets.panel import Panel

MIN_TERMINAL_SIZE = (80, 24)


class BaseScreen(Screen[None]):
    HAS_TEXT_INPUT = False  # If True, letter keys go to the text fields.
    VERTICAL_BREAKPOINTS = [(0, "-short"), (35, "-tall")]
    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (120, "-wide")]
    message = ""

    class HelpRequested(Message):
        def __init__(self, bindings: list[KeyBinding]) -> None:
            super().__init__()
            self.bindings = bindings

    def __init__(self) -> None:
        super().__init__()
        # Bindings that override this screen's own.
        self.get_extra_bindings: Callable[[], list[KeyBinding]] = list
        self.worker_pool = WorkerPool(lambda: self.call_later(self._collect_results))

    @property
    def defers_keys(self) -> bool:
        """Whether queued keys must wait until this screen's current task ends."""
        return False

    def compose_body(self) -> ComposeResult:
        raise NotImplementedError

    def get_key_bindings(self) -> list[KeyBinding]:
        return []

    def get_back_bindings(self) -> list[KeyBinding]:
        return [KeyBinding("escape", "Go back", self.close, "back")]

    def get_all_bindings(self) -> list[KeyBinding]:
        global_bindings = [
            KeyBinding("T", "Light or dark theme", self._toggle_theme),
            KeyBinding("ctrl+p", "Search all commands", self.app.action_command_palette),
            KeyBinding(
                "f1" if self.HAS_TEXT_INPUT else "question_mark f1", "Help", self._show_help, "help"
            ),
            KeyBinding(
                "ctrl+c" if self.HAS_TEXT_INPUT else "q",
                "Quit",
                lambda: self.app.call_next(self.app.run_action, "leave"),
                "quit",
            ),
        ]
        return [
            *override_bindings(self.get_key_bindings(), self.get_extra_bindings()),
            *self.get_back_bindings(),
            *(binding._replace(group="Anywhere") for binding in global_bindings),
        ]

    def compose(self) -> ComposeResult:
        yield from self.compose_body()
        yield Panel(self._draw_footer, "footer")
        yield Panel(self._draw_size_warning, "size-warning")

    def run_command(self, callback: Callable[[], object]) -> None:
        """Run `callback`, and show any `InputError` as a message."""
        self.show_message("")
        try:
            callback()
        except InputError as error:
            self.show_message(str(error))
        self.handle_command_end()
        self.update_screen()

    def handle_command_end(self) -> None:
        pass

    def prepare_frame(self) -> None:
        """Request the background results that drawing needs. Drawing itself starts no work."""

    def update_screen(self) -> None:
        self.prepare_frame()
        self.repaint_panels()

    def show_message(self, message: str) -> None:
        self.message = message

    def get_visible_panels(self) -> list[Panel]:
        return [panel for panel in self.walk_children(Panel) if panel.display]

    def repaint_panels(self) -> None:
        for panel in self.get_visible_panels():
            panel.repaint()

    def close(self, then: Callable[[], object] | None = None) -> None:
        """Close this screen, and run `then` as a command of the screen below."""
        if self.app.screen is self:
            self.app.pop_screen()
            if then and isinstance(previous_screen := self.app.screen, BaseScreen):
                previous_screen.run_command(then)

    def open_screen(self, screen: "BaseScreen") -> None:
        self.app.push_screen(screen)

    def on_key(self, event: events.Key) -> None:
        # The Select's dropdown is open.
        if self.focused and isinstance(self.focused.parent, Select):
            return
        for binding in self.get_all_bindings():
            if binding.matches_key(event.key):
                event.stop()
                event.prevent_default()
                self.run_command(binding.callback)
                return

    def on_panel_clicked(self, message: Panel.Clicked) -> None:
        if self.app.screen is self:
            self.run_command(message.handler)

    def handle_result(self) -> None:
        """Called when a background result has been collected."""
        self.update_screen()

    def _collect_results(self) -> None:
        self.worker_pool.collect_results()
        self.handle_result()

    def on_screen_resume(self) -> None:
        self.update_screen()

    def on_resize(self, event: events.Resize) -> None:
        width, height = event.size
        self.query_one("#size-warning").display = (
            width < MIN_TERMINAL_SIZE[0] or height < MIN_TERMINAL_SIZE[1]
        )
        self.call_after_refresh(self.update_screen)

    def draw_message(self, canvas: Canvas) -> None:
        draw_lines(canvas, [make_line("", Span(self.message, "warn bold"))])

    def _draw_footer(self, canvas: Canvas) -> None:
        """Draw the footer. Back, help and quit are right-aligned, and never dropped."""
        canvas.fill_background(0, 0, canvas.width, 1, "bar")
        entries = [
            [
                Span(
                    f" {binding.footer_key or binding.display_name}",
                    "accent bold",
                    binding.callback,
                ),
                Span(f" {binding.footer_label} ", "", binding.callback),
            ]
            for binding in self.get_all_bindings()
            if binding.footer_label
        ]
        fixed_count = 2 + len(self.get_back_bindings())
        fixed_spans = [span for entry in entries[-fixed_count:] for span in entry]
        x, end = 0, canvas.width - measure_spans(fixed_spans)
        for entry in entries[:-fixed_count]:
            if x + measure_spans(entry) <= end:
                x = canvas.draw_spans(x, 0, entry)
        canvas.draw_spans(end, 0, fixed_spans)

    def _draw_size_warning(self, canvas: Canvas) -> None:
        text = "The terminal is too small: {}x{}. Enlarge it to {}x{}, or press ctrl+c to quit."
        rows = wrap_spans([Span(text.format(*self.size, *MIN_TERMINAL_SIZE))], canvas.width)
        for y, row in enumerate(rows, max(0, (canvas.height - len(rows)) // 2)):
            canvas.draw_spans((canvas.width - measure_spans(row)) // 2, y, row)

    def _toggle_theme(self) -> None:
        self.app.theme = "qscope-light" if self.app.current_theme.dark else "qscope-dark"

    def _show_help(self) -> None:
        self.post_message(self.HelpRequested(self.get_all_bindings()))
