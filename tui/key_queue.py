"""A queue that delivers key events one at a time.

Textual sends each key to the widget that has the focus on arrival. A key typed just after `tab`, or
after a key that opens a screen, would otherwise reach the previous widget or screen.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from time import monotonic
from typing import Any

from textual import events
from textual.app import App
from textual.message import Message

from tui.screens.base_screen import BaseScreen

_BARRIER_TIMEOUT_SECONDS = 2  # In case a widget is removed with a barrier in its queue.
_MAX_DEFERRAL_SECONDS = 0.3  # A dialog's task may be slow, and esc must still be delivered.
_SETTLE_SECONDS = 0.001  # Lets a new screen set its focus, or a dialog's task make progress.


class KeyBarrier(Message):
    """A message posted after a key. When it has bubbled up to the app, the key has been handled."""

    def __init__(self) -> None:
        super().__init__()
        self.released = asyncio.Event()


class KeyQueue:
    def __init__(self, app: App[Any], deliver: Callable[[events.Key], Awaitable[None]]) -> None:
        self._app, self._deliver = app, deliver
        self._keys: asyncio.Queue[events.Key] = asyncio.Queue()
        self._barrier = KeyBarrier()
        self.pending_count = 0

    def put(self, key: events.Key) -> None:
        self.pending_count += 1
        self._keys.put_nowait(key)

    async def deliver_keys(self) -> None:
        while True:
            await self._deliver(await self._keys.get())
            with suppress(TimeoutError):
                async with asyncio.timeout(_BARRIER_TIMEOUT_SECONDS):
                    await self._wait_until_handled()
            self.pending_count -= 1

    def release_barrier(self, _: object) -> None:
        """Stop waiting after a screen change, because a closed screen may discard its messages."""
        self._barrier.released.set()

    async def _wait_until_handled(self) -> None:
        app, deadline = self._app, monotonic() + _MAX_DEFERRAL_SECONDS
        while True:
            screen, focused = app.screen, app.focused
            for target in (focused or screen, screen):
                self._barrier = KeyBarrier()
                if app.screen is screen and target.post_message(self._barrier):
                    await self._barrier.released.wait()
            is_deferred = (
                isinstance(screen, BaseScreen) and screen.defers_keys and monotonic() < deadline
            )
            if (screen, focused) == (app.screen, app.focused) and not is_deferred:
                return
            await asyncio.sleep(_SETTLE_SECONDS)
