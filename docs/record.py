"""Make docs/qscope.gif from the real app: `python -m docs.record`.

Requires Pillow, and the DejaVu fonts on its search path.
"""

import asyncio
import os
from contextlib import chdir
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

from agent.debugger.game import Game
from agent.tracing.launcher import LaunchOptions, record_program
from agent.tracing.report import analyze_recording
from envs import make_world
from tests.app_driver import run_app
from tui.session.program import RecordedProgram
from tui.session.tabs import Tab

DOCS_DIRECTORY = Path(__file__).parent
SIZE, CELL_SIZE = (120, 36), (8, 16)
FONTS = {
    face: ImageFont.truetype(f"DejaVuSans{face}.ttf", 13) for face in ("Mono", "Mono-Bold", "")
}
# Block glyphs are drawn as rectangles, because a font leaves gaps between cells.
# Values are (top, bottom) in eighths of a cell.
BLOCKS = {"▀": (0, 4)} | {glyph: (7 - n, 8) for n, glyph in enumerate("▁▂▃▄▅▆▇█")}
BRAILLE_CODE_POINTS = range(0x2800, 0x2900)
CAPTION_FONT, CAPTION_HEIGHT = ImageFont.truetype("DejaVuSans-Bold.ttf", 16), 36
CAPTIONS = ("Watch:  qscope --world lake", "Play:  press m", "Debug:  qscope debug homework.py")
# Each frame is (keys to press or number of episodes to train, duration in milliseconds).
WATCH_SCRIPT = [(10, 1500), *[("n", 450)] * 5, *[(40, 350)] * 8, ("f", 1500), ("a", 1800)]
PLAY_SCRIPT = [("a m", 1800), *[("enter", 700)] * 6]
DEBUG_SCRIPT = [("x", 6000)]


def select_font(glyph, is_bold):
    if ord(glyph) in BRAILLE_CODE_POINTS:  # The monospace face has no Braille patterns.
        return FONTS[""]
    return FONTS["Mono-Bold" if is_bold else "Mono"]


def render_screen(app):
    image = Image.new("RGB", (SIZE[0] * CELL_SIZE[0], SIZE[1] * CELL_SIZE[1]))
    drawing = ImageDraw.Draw(image)
    for row, segments in enumerate(app.segments):
        cells = [(glyph, segment.style) for segment in segments for glyph in segment.text]
        for column, (glyph, style) in enumerate(cells):
            colours = [
                tuple(colour.get_truecolor())
                for colour in (style.color or style.bgcolor, style.bgcolor)
            ]
            foreground, background = colours[::-1] if style.reverse else colours
            x, y = column * CELL_SIZE[0], row * CELL_SIZE[1]
            drawing.rectangle((x, y, x + CELL_SIZE[0], y + CELL_SIZE[1]), background)
            if glyph in BLOCKS:
                top, bottom = (y + eighths * CELL_SIZE[1] // 8 for eighths in BLOCKS[glyph])
                drawing.rectangle((x, top, x + CELL_SIZE[0], bottom - 1), foreground)
            else:
                drawing.text((x, y), glyph, foreground, select_font(glyph, style.bold))
    return image


def add_caption(screen, active_index):
    """Return `screen` below a row of all captions, with `CAPTIONS[active_index]` highlighted."""
    image = Image.new("RGB", (screen.width, screen.height + CAPTION_HEIGHT), "#05070a")
    image.paste(screen, (0, CAPTION_HEIGHT))
    drawing = ImageDraw.Draw(image)
    for index, (text, centre) in enumerate(zip(CAPTIONS, (0.17, 0.46, 0.79), strict=True)):
        colour = "#ffc94d" if index == active_index else "#7d8696"
        drawing.text((centre * screen.width, CAPTION_HEIGHT / 2), text, colour, CAPTION_FONT, "mm")
    return image


async def record_frames(app, active_index, script):
    frames = []
    for keys, duration in script:
        if isinstance(keys, int):
            app.run.train(episodes=keys)
        await app.press_keys(keys if isinstance(keys, str) else "n")
        await app.pilot.pause(0.4)  # Wait for the move animation.
        frames.append((add_caption(render_screen(app), active_index), duration))
    return frames


async def main():
    async with run_app("lake", SIZE, {"seed": 7}) as app:
        frames = await record_frames(app, 0, WATCH_SCRIPT) + await record_frames(
            app, 1, PLAY_SCRIPT
        )
    with chdir(DOCS_DIRECTORY):
        program = RecordedProgram(
            analyze_recording(
                record_program("homework.py", LaunchOptions(seed=3)), make_world("corridor")
            )
        )
    async with run_app([Tab(Game(program.run), program=program)], SIZE) as app:
        frames += await record_frames(app, 2, DEBUG_SCRIPT)
    (first, *rest), durations = zip(*frames, strict=True)
    first.save(
        DOCS_DIRECTORY / "qscope.gif", save_all=True, append_images=rest, duration=durations, loop=0
    )


os.environ["COLORTERM"] = "truecolor"
asyncio.run(main())
