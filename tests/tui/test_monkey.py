"""Seeded random keys, clicks and resizes. QSCOPE_MONKEYS=100 sets the seed count."""

import math
import os
import random

import pytest
from rich.cells import cell_len

from agent.learning.registry import LEARNERS
from tests.app_driver import run_app
from tui.screens.base_screen import BaseScreen

WORLDS = ["lake", "corridor", "homework", "cliff", "Blackjack-v1", "taxi", "gridworld", "random:30"]
WORLDS += ["random-walk", "gambler", "blackjack"]
SIZES = [(80, 24), (140, 40), (81, 25), (200, 60), (100, 30), (30, 8), (2, 2), (250, 24), (80, 70)]
GENERIC_KEYS = [
    "escape",
    "enter",
    "tab",
    "up",
    "down",
    "space",
    "backspace",
    "0",
    "1",
    "9",
    "minus",
    "a",
]


@pytest.mark.parametrize("seed", range(int(os.environ.get("QSCOPE_MONKEYS", "6"))))
async def test_random_input_causes_no_exception_or_hang(seed):
    rng = random.Random(seed)
    settings = {"algo": rng.choice(list(LEARNERS)), "gamma": rng.choice([0, 0.9, 1])}
    speed = rng.choice([10, math.inf])
    async with run_app(
        WORLDS[seed % len(WORLDS)], settings=settings, paused=False, speed=speed
    ) as app:
        app.app.action_leave = lambda: None
        for _ in range(100):
            screen, sample = app.app.screen, rng.random()
            bound_keys = (
                [key.keys.split()[0] for key in screen.get_all_bindings()]
                if isinstance(screen, BaseScreen)
                else []
            )
            if sample < 0.06:
                await app.pilot.resize_terminal(*rng.choice(SIZES))
            elif sample < 0.25:
                await app.pilot.click(offset=tuple(map(rng.randrange, app.app.size)))
            else:
                key = rng.choice(bound_keys if bound_keys and sample < 0.8 else GENERIC_KEYS)
                await app.pilot.press(*[key] * rng.choice([1, 1, 1, 4]))
        await app.wait_until(lambda: not app.app.key_queue.pending_count)
        await app.pilot.resize_terminal(80, 24)
        await app.pilot.pause()
        assert [cell_len(line) for line in app.lines] == [80] * 24


@pytest.mark.parametrize("world", ["homework", "lake"])
async def test_screens_handle_small_terminal_sizes(world):
    async with run_app(world) as app:
        for key in ["e", "w", "enter", "p", "i", "d", "l", "question_mark", "m"]:
            await app.press_keys(key)
            for size in [(1, 1), (3, 7), (40, 2), (20, 9), (79, 23)]:
                await app.pilot.resize_terminal(*size)
                await app.press_keys("down")
            assert "too small" in app.text
            await app.press_keys("escape")
