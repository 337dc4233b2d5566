"""Board rendering, with sprites and as text, at all sizes."""

import re

import numpy as np
import pytest
from rich.color import ColorSystem

from agent import solve
from agent.solver.reachability import find_most_likely_path
from envs import list_builtin_worlds, make_world
from tests.helpers import make_run
from tui.rendering.board import BoardRenderer
from tui.rendering.canvas import Canvas
from tui.rendering.interpolation import interpolate_position
from tui.rendering.scene import ColourScale, Scene
from tui.theme import MAX_BRIGHTNESS, ThemeVariant, resolve_colour


def render_board(scene, width, height, has_sprites=True):
    """Return each cell's (glyph, foreground, background), and the canvas."""
    canvas = Canvas(width, height, has_sprites)
    BoardRenderer().draw(canvas, scene)
    cells = [
        [(c, foreground, background) for text, foreground, background in row for c in text]
        for row in canvas.iter_rows()
    ]
    return cells, canvas


def get_text(cells):
    return "\n".join("".join(cell[0] for cell in row) for row in cells)


def get_colours(cells):
    return {
        colour
        for row in cells
        for _, foreground, background in row
        for colour in (foreground, background)
    }


@pytest.mark.parametrize("has_sprites", [True, False])
@pytest.mark.parametrize("size", [(40, 7), (40, 10), (40, 14), (60, 22), (140, 46)])
def test_lake_tiles_are_labelled_and_clickable(size, has_sprites):
    selected = []
    scene = Scene(
        make_world("lake"), agent=10, action_scores=np.eye(4)[[0] * 16], on_select=selected.append
    )
    cells, canvas = render_board(scene, *size, has_sprites)
    for y, line in list(enumerate(get_text(cells).splitlines()))[1:-1]:
        for match in re.finditer(r"\d+", line):
            canvas.get_click_handler(match.start(), y)()
            assert selected[-1] == int(match[0])
    assert selected == list(range(16))


@pytest.mark.parametrize("name", [*(entry.name for entry in list_builtin_worlds()), "random:200"])
def test_any_board_renders_at_any_size(name):
    run, rng = make_run(name), np.random.default_rng(0)
    for width, height in rng.integers(1, [130, 45], (25, 2)).tolist():
        step = run.step()
        scene = Scene(run.world, step.next_state, bool(width % 2), step.next_state, step.state)
        scene.action_scores = scene.values = run.q
        scene.last_step, scene.progress, scene.has_numbers = step, rng.random(), height % 3 == 0
        scene.wedge_values = run.q if height % 3 == 1 else None
        cells, _ = render_board(scene, width, height, has_sprites=width % 5 > 0)
        assert [len(row) for row in cells] == [width] * height


def test_large_map_shows_overview_until_state_is_selected():
    world = make_world("random:200")
    assert {"route", "gold"} <= get_colours(render_board(Scene(world, agent=0), 40, 18)[0])
    cells, _ = render_board(Scene(world, 0, zoomed=True, selected_state=0), 40, 18)
    assert "gold" not in get_colours(cells) and "row 0, column 0" in get_text(cells)


def test_smallest_value_is_brighter_than_zero():
    levels = ColourScale(0, 1).get_levels(np.array([0, 1e-30, 0.01, 0.5, 1, 7])).tolist()
    assert (
        levels[0]
        == 0
        < levels[1]
        < levels[2]
        < levels[3]
        < levels[4]
        == levels[5]
        == MAX_BRIGHTNESS
    )


@pytest.mark.parametrize("ramp", ["ice", "sand", "grass", "stone"])
@pytest.mark.parametrize("colour_count", [256, 2**24])
def test_ramp_is_monotonic_and_distinct_in_256_colours(ramp, colour_count):
    shades = [
        resolve_colour(f"{ramp}:{step}", ThemeVariant(True, colour_count))
        for step in range(MAX_BRIGHTNESS + 1)
    ]
    brightness = [shade.brightness for shade in shades]
    assert brightness == sorted(brightness) and brightness[0] < brightness[1]
    palette_indices = {shade.rich_color.downgrade(ColorSystem.EIGHT_BIT).number for shade in shades}
    assert colour_count > 256 or len(palette_indices) == 9


def test_wedge_brightness_follows_action_value():
    q = np.zeros((16, 4))
    q[0] = [0, 1, 0, 0]
    cells, _ = render_board(Scene(make_world("lake"), wedge_values=q, values=q), 60, 22)
    column = [row[8][2] for row in cells[1:6]]
    assert column[0] == "ice:0" and column[3] == f"ice:{MAX_BRIGHTNESS}"


def test_slip_animation_starts_toward_action_and_ends_at_next_state():
    run = make_run("lake", slip=1)
    while (step := run.step(2)).next_state != 4:  # The action is right and the slip is down.
        pass
    early, end = (
        interpolate_position(run.world, run.world.grid, step, progress) for progress in (0.3, 1)
    )
    assert early[0] == 0 and early[1] > 0.2
    assert end == pytest.approx((1, 0))


def test_most_likely_path_follows_policy():
    cliff = make_world("cliff")
    assert find_most_likely_path(cliff, solve(cliff).probabilities, 36) == [36, *range(24, 36), 47]
    assert find_most_likely_path(cliff, np.eye(4)[[0] * 48], 36) == [36, 24, 12, 0, 0]
    lake = make_world("lake")
    assert find_most_likely_path(lake, solve(lake).probabilities, 0) in (
        [0, 4, 8, 9, 13, 14, 15],
        [0, 4, 8, 9, 10, 14, 15],  # Down from 9 leads to 10 and 13 with equal probability.
    )
