"""Update highlights, the chart, automatic speed and the progress summary."""

import re

import pytest

from agent.learning.registry import LEARNERS
from tests.app_driver import run_app
from tests.helpers import make_run, snapshot_state
from tui.session.scheduler import DEFAULT_SPEED, compute_automatic_speed


def find_highlights(app, prefix):
    """Return the texts and colours of highlighted segments that start with `prefix`."""
    segments = [s for row in app.segments[1:] for s in row if s.text.startswith(prefix)]
    segments = [segment for segment in segments if segment.style.reverse]
    return [segment.text for segment in segments], {segment.style.color for segment in segments}


@pytest.mark.parametrize("algo", [algo for algo in LEARNERS if LEARNERS[algo].is_one_step])
async def test_update_highlights_match_across_board_table_and_formula(algo):
    run = make_run("lake", algo=algo, planning=0)
    run.train(steps=500)
    while (step := run.step()).terminated or step.state == step.next_state:
        pass
    async with run_app(run, (120, 36)) as app:
        (updated, updated_colours), (sources, source_colours) = (
            find_highlights(app, "["),
            find_highlights(app, "<"),
        )
        assert f"[{step.state}]" in updated and f"<{step.next_state}>" in sources
        assert f"[{run.q[step.state, step.action]:.2f}]" in updated and len(updated) == 3
        assert len(sources) == (6 if algo == "expected-sarsa" else 3)
        assert (
            len(updated_colours) == len(source_colours) == 1 and updated_colours != source_colours
        )
        assert re.search("○━*●╌*◆|◆╌*●━*○", app.text)


@pytest.mark.parametrize(
    ("name", "title"),
    [
        ("corridor", "Steps in each episode; 5 to"),
        ("maze", "Steps in each episode; 14 to"),
        ("lake", "Chance of the goal"),
        ("cliff", "Total reward in each episode"),
    ],
)
async def test_chart_metric_depends_on_world_and_shows_improvement(name, title):
    async with run_app(name, (120, 36)) as app:
        await app.press_keys("f")
        assert title in app.text
        region = app.app.main_screen.query_one("#chart").region
        rows = [line[region.x : region.right] for line in app.lines[region.y : region.bottom]]
        heights = [
            sum(" ▁▂▃▄▅▆▇█".find(c) for c in column if "▁" <= c <= "█")
            for column in zip(*rows, strict=True)
        ]
        heights = [height for height in heights if height]
        early, late = max(heights[:4]), sorted(heights[-9:])[4]
        assert early > 2 * late if "Steps" in title else late > 2 * early


def test_automatic_speed_for_lake_and_corridor():
    run, seconds = make_run("lake"), 0
    assert compute_automatic_speed(run) == DEFAULT_SPEED
    while run.episodes < 500:
        speed = compute_automatic_speed(run)
        run.train(steps=(count := 1 + int(speed / 10)))
        seconds += count / speed + (min(2, 5 / speed) if speed <= 10 and run.last.ended else 0)
    assert 30 < seconds < 60
    corridor = make_run("corridor", episodes=500)
    corridor.train()
    assert compute_automatic_speed(corridor) == DEFAULT_SPEED


async def test_progress_summary_tracks_run_and_rewind():
    async with run_app(size=(120, 36), settings={"alpha": 1}) as app:
        await app.press_keys("n")
        assert "wanders until it finds the treasure" in app.text
        await app.press_keys("e")
        assert "first reached the treasure in episode 1" in app.text
        await app.press_keys("e e e")
        assert "is spreading back" in app.text and app.run.q[0].max() == 0
        await app.press_keys("e")
        assert "come back to the start, and its route is optimal" in app.text
        await app.press_keys("B")
        assert "is spreading back" in app.text or app.run.q[0].max() > 0


async def test_move_animation_does_not_block_input(monkeypatch):
    monkeypatch.setattr("tui.dashboard.animation_timer._MOVE_SECONDS", 1000)
    async with run_app(size=(120, 36), manual=True) as app:

        def get_sprite_column():
            cells = ((x, s) for row in app.segments[2:12] for x, s in iter_segment_columns(row))
            return min(x for x, s in cells if s.style.color.name == "#ff9a2e")

        start_column = get_sprite_column()
        await app.press_keys("right")
        # The sprite is still on its tile.
        assert get_sprite_column() < start_column + 8 and app.header_fields[2] == 1
        monkeypatch.setattr("tui.dashboard.animation_timer._MOVE_SECONDS", 0.05)
        await app.press_keys("right")
        await app.wait_until(lambda: get_sprite_column() > start_column + 30)
        reference_run = make_run("corridor")
        reference_run.step(1), reference_run.step(1)
        assert snapshot_state(app.run) == snapshot_state(reference_run)


def iter_segment_columns(row):
    x = 0
    for segment in row:
        yield x, segment
        x += len(segment.text)


@pytest.mark.parametrize("mode", ["ascii", "NO_COLOR"])
async def test_text_fallback_shows_all_tiles(mode, monkeypatch):
    if mode == "NO_COLOR":
        monkeypatch.setenv("NO_COLOR", "1")
    async with run_app("lake", ascii_only=mode == "ascii") as app:
        board = "\n".join(line[:40] for line in app.lines[2:14])
        assert (board.count("H"), board.count("G"), board.count(" o ")) == (4, 1, 1)
        assert "▀" not in board
