"""Pilot wrapper that sends input to the real app and reads its rendered screen."""

import asyncio
import re
from contextlib import asynccontextmanager

from tests.helpers import make_run
from tui.app import QscopeApp
from tui.screens.base_screen import BaseScreen


class AppDriver:
    def __init__(self, pilot):
        self.pilot, self.app = pilot, pilot.app
        self.session = pilot.app.main_screen.session

    @property
    def run(self):
        return self.session.run

    @property
    def segments(self):
        """The rendered segments of each row. Textual has no public API for this."""
        rows = self.app.screen._compositor.render_full_update().strips
        return [[segment for strip in row for segment in strip] for row in rows]

    @property
    def lines(self):
        return ["".join(segment.text for segment in row) for row in self.segments]

    @property
    def text(self):
        return "\n".join(self.lines)

    @property
    def unwrapped_text(self):
        """The screen's text without borders and line breaks, for substring assertions."""
        return " ".join(re.sub("[│╭╮╰╯─┃┏┓┗┛━]", " ", self.text).split())

    @property
    def header_fields(self):
        mode, episode, step = re.search(
            r"(\w+) · episode (\d+) · step (\d+)", self.lines[0]
        ).groups()
        return mode, int(episode), int(step)

    async def press_keys(self, keys, wait=True):
        for key in keys.split():
            await self.pilot.press(key)
            await (
                self.wait_until_idle()
                if wait
                else self.wait_until(lambda: not self.app.key_queue.pending_count)
            )

    async def set_input(self, text):
        """Replace the value of the focused input with `text`."""
        self.app.focused.value = text
        await self.pilot.pause(0)

    async def click_text(self, text, match_index=0):
        y, line = [(y, line) for y, line in enumerate(self.lines) if text in line][match_index]
        await self.pilot.click(offset=(line.index(text), y))
        await self.wait_until_idle()

    async def wait_until(self, condition):
        async with asyncio.timeout(60):
            while not condition():
                await self.pilot.pause(0.01)

    async def wait_until_idle(self):
        def is_busy():
            screens = [screen for screen in self.app.screen_stack if isinstance(screen, BaseScreen)]
            is_advancing = (
                self.session.scheduler.is_active and self.app.screen is self.app.main_screen
            )
            return (
                is_advancing
                or self.app.key_queue.pending_count
                or any(screen.worker_pool.is_busy for screen in screens)
            )

        for _ in range(3):
            await self.wait_until(lambda: not is_busy())
            await self.pilot.pause(0.002)


@asynccontextmanager
async def run_app(world="corridor", size=(80, 24), settings=None, **options):
    """Run the app and yield its driver. `world` is a world name, a run or a list of tabs."""
    content = make_run(world, **settings or {}) if isinstance(world, str) else world
    app = QscopeApp(content, **{"paused": True} | options)
    async with app.run_test(size=size) as pilot:
        driver = AppDriver(pilot)
        await (
            driver.wait_until_idle()
            if options.get("paused", True) and "lesson" not in options
            else pilot.pause()
        )
        yield driver
