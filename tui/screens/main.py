"""The main screen. It positions the panels, and runs training slices between frames."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from time import perf_counter

from textual import events
from textual.app import ComposeResult

from agent.learning.rule_files import RuleFileLearner
from tui.dashboard.keymap import get_main_bindings
from tui.dashboard.panels import Dashboard
from tui.key_bindings import KeyBinding
from tui.lessons.lesson_state import LessonState
from tui.screen_ids import OpenScreen, ScreenId
from tui.screens.base_screen import MIN_TERMINAL_SIZE, BaseScreen
from tui.session.session import Session
from tui.session.tabs import Tab
from tui.widgets.panel import Panel

_FRAME_SECONDS, _ANIMATION_FRAME_SECONDS = 1 / 12, 1 / 25
_IDLE_ITERATION_SECONDS = 0.00005  # An event loop iteration this short had no work.
_MIN_IDLE_ITERATIONS, _MAX_YIELDS = 8, 200
_COMPILER_YIELD_SECONDS = 0.02
_RULE_POLL_SECONDS = 0.5


class MainScreen(BaseScreen):
    def __init__(self, tabs: list[Tab], speed: float | None, open_screen: OpenScreen) -> None:
        super().__init__()
        self.session, self._open_screen = Session(tabs, self.worker_pool, speed), open_screen
        self.lesson_state = LessonState(self.session)
        self._dashboard = Dashboard(self.session, self.lesson_state, self.make_key_click)
        self._shows_round_end = False
        self._panels = {
            name: Panel(
                draw,
                name,
                on_wheel=self._dashboard.make_wheel_handler(name),
                is_draggable=name == "chart",
                classes="positioned",
            )
            for name, draw in self._dashboard.get_draw_functions().items()
        }
        self._wake_event = asyncio.Event()
        self._last_paint_time = 0.0

    def compose_body(self) -> ComposeResult:
        self._update_layout()
        yield from self._panels.values()

    def get_key_bindings(self) -> list[KeyBinding]:
        return get_main_bindings(self.session, self.lesson_state, self._open_screen)

    def get_back_bindings(self) -> list[KeyBinding]:
        return []

    def make_key_click(self, name: str) -> Callable[[], object]:
        """Return a click handler that runs the binding of the key `name`."""
        return lambda: next(
            binding for binding in self.get_key_bindings() if binding.matches_key(name)
        ).callback()

    def show_message(self, message: str) -> None:
        self.session.show_message(message)

    def handle_command_end(self) -> None:
        self.lesson_state.handle_command_end()

    def on_mount(self) -> None:
        self._animation_timer = self.set_interval(
            _ANIMATION_FRAME_SECONDS, self._draw_animation_frame, pause=True
        )
        self.set_interval(_RULE_POLL_SECONDS, self._check_rule_file)
        self.call_after_refresh(self._start_main_loop)

    def _check_rule_file(self) -> None:
        learner = self.session.run.learner
        if (
            isinstance(learner, RuleFileLearner)
            and not self.session.message
            and learner.has_changed()
        ):
            self.show_message(f"{learner.title} has changed. Press r to restart with it.")
            self.update_screen()

    def on_resize(self, event: events.Resize) -> None:
        self._update_layout()

    def handle_result(self) -> None:
        if not self.session.scheduler.is_slice_due:  # Otherwise the next frame is about to draw it.
            self.update_screen()

    def prepare_frame(self) -> None:
        self._update_layout()
        # Deferred until the frame is displayed, as the worker threads would slow the drawing.
        self.call_after_refresh(self._dashboard.request_solutions)
        self.call_after_refresh(self.session.run.precompile)
        self._dashboard.animation.sync_with_session(self.session)
        self._shows_round_end = self.session.is_manual and self.session.manual.is_showing_round_end
        if self._is_animated:
            self._animation_timer.resume()
        self._wake_event.set()

    def repaint_panels(self) -> None:
        super().repaint_panels()
        self._last_paint_time = perf_counter()

    @property
    def _is_animated(self) -> bool:
        return self._dashboard.animation.progress < 1 or self._shows_round_end

    def _draw_animation_frame(self) -> None:
        if not self._is_animated:
            self._animation_timer.pause()
        if self._shows_round_end:
            self.update_screen()
        else:
            self._panels["board"].repaint()

    def _start_main_loop(self) -> None:
        self.run_worker(self._run_main_loop)  # type: ignore[arg-type]
        if self.session.tabs.current.map_document:  # The editor was open when the app last exited.
            self._open_screen(ScreenId.EDITOR)
        self.update_screen()

    def _update_layout(self) -> None:
        # Below the minimum size, a warning covers the panels.
        boxes = self._dashboard.compute_layout(*map(max, self.app.size, MIN_TERMINAL_SIZE))
        if boxes != self._dashboard.boxes:
            self._dashboard.boxes = boxes
            for name, panel in self._panels.items():
                panel.set_box(boxes.get(name))

    async def _draw_interruptible_frame(self) -> None:
        """Draw a frame one panel at a time. Abandon it if a key press has drawn a newer frame."""
        self.prepare_frame()
        start_time = self._last_paint_time
        with self.app.batch_update():
            for panel in self.get_visible_panels():
                await _yield_until_idle()
                if self._last_paint_time != start_time or not self.is_current:
                    break
                panel.repaint()
        self._last_paint_time = perf_counter()
        self.check_idle()  # Flushes the updates that the batch deferred.

    async def _run_main_loop(self) -> None:
        """Run training slices, yield to key events, and repaint once per frame. Sleep when idle."""
        session = self.session
        while True:
            wait_seconds = None
            if self.is_current and session.scheduler.is_active:
                steps, wait_seconds = session.run.steps, session.scheduler.run_due_slice()
                has_advanced = session.run.steps != steps
                if wait_seconds is None or (has_advanced and session.is_watchable):
                    self.update_screen()
                elif has_advanced and perf_counter() > self._last_paint_time + _FRAME_SECONDS:
                    await self._draw_interruptible_frame()
            if wait_seconds == 0 and session.run.is_compiling:
                wait_seconds = _COMPILER_YIELD_SECONDS
            if wait_seconds == 0:
                await _yield_until_idle()
            elif not (wait_seconds is None and self.is_current and session.scheduler.is_active):
                self._wake_event.clear()
                with suppress(TimeoutError):
                    async with asyncio.timeout(wait_seconds):
                        await self._wake_event.wait()


async def _yield_until_idle() -> None:
    """Yield until the event loop is idle, as a key press takes many iterations to be displayed."""
    idle_count = 0
    for _ in range(_MAX_YIELDS):
        start_time = perf_counter()
        await asyncio.sleep(0)
        idle_count = idle_count + 1 if perf_counter() - start_time < _IDLE_ITERATION_SECONDS else 0
        if idle_count >= _MIN_IDLE_ITERATIONS:
            return
