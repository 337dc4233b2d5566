"""Board labels and wrapped text stay whole, and never cover a player."""

import numpy as np
import pytest

from envs import make_world
from tui.formatting.spans import Span
from tui.rendering.board import BoardRenderer
from tui.rendering.canvas import Canvas
from tui.rendering.scene import Scene
from tui.rendering.text import wrap_spans
from tui.rendering.tile_labels import TileLabeler

PLAYER_COLOURS = {"black", "white", "orange", "plum", "blush"}


def render_cells(scene, size):
    canvas = Canvas(*size)
    BoardRenderer().draw(canvas, scene)
    return [
        [(glyph, style, background) for text, style, background in row for glyph in text]
        for row in canvas.iter_rows()
    ]


@pytest.mark.parametrize("name", ["corridor", "lake", "cliff", "windy", "lake8"])
def test_labels_never_cover_a_player(name, monkeypatch):
    world, rng = make_world(name), np.random.default_rng(1)
    for _ in range(40):
        agent, other = rng.choice(np.flatnonzero(world.reachable_mask), 2).tolist()
        scene = Scene(
            world,
            focus=agent,
            zoomed=True,
            agent=agent,
            opponent=agent if rng.random() < 0.5 else other,
            updated_cell=(other, 0),
            bootstrap_state=agent,
            next_state_probabilities={agent: 1 / 3, other: 2 / 3},
        )
        size = int(rng.integers(40, 120)), int(rng.integers(8, 24))
        labelled = render_cells(scene, size)
        with monkeypatch.context() as patch:
            patch.setattr(TileLabeler, "draw_labels", lambda _: None)
            unlabelled = render_cells(scene, size)
        for plain_row, row in zip(unlabelled, labelled, strict=True):
            for plain_cell, cell in zip(plain_row, row, strict=True):
                assert cell == plain_cell or not PLAYER_COLOURS & set(plain_cell[1:])


def test_marker_of_occupied_cliff_tile_is_whole():
    scene = Scene(make_world("cliff"), focus=14, agent=14, bootstrap_state=14)
    rows = ["".join(cell[0] for cell in row) for row in render_cells(scene, (80, 10))]
    assert any("<14>" in row for row in rows)


def test_punctuation_wraps_with_the_preceding_span():
    rows = wrap_spans([Span("That was "), Span("the best", "good"), Span(".")], 17)
    assert ["".join(span.text for span in row).strip() for row in rows] == ["That was the", "best."]
