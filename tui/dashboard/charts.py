"""The chart panel: returns, episode lengths, exact success rate, or one cell's history."""

import math

import numpy as np

from agent import Run
from agent.analysis.formatting import format_number
from tui.formatting.spans import Span, make_bold_span, make_line, make_muted_span
from tui.rendering.axes import SeekBar, XAxis
from tui.rendering.bar_chart import MIN_FRAMED_HEIGHT, BarSeries, draw_bar_chart, draw_bars
from tui.rendering.canvas import Canvas, measure_spans
from tui.rendering.line_chart import LineSeries, draw_line_chart
from tui.rendering.text import draw_lines
from tui.session.session import Session
from tui.session.solution_cache import SolutionCache
from tui.session.view_state import is_large_world

_MIN_CAPTION_WIDTH = 13  # Fits "73%, best 74%", so that the bars keep their width.


def request_chart(solutions: SolutionCache, chart: str, is_running: bool) -> None:
    if not (is_running and is_large_world(solutions.run.world)):
        solutions.request_chart_optimum(chart)
    if chart in ("success", "error"):
        solutions.request_score_curve(is_running)
    elif chart == "cell":
        solutions.request_checkpoints()


def draw_chart(
    canvas: Canvas,
    session: Session,
    solutions: SolutionCache,
    chart: str,
    key_hint: list[Span],
    can_rewind: bool = True,
) -> None:
    """Draw `chart`. `key_hint` names the key for the next chart, and may be empty."""
    run = session.run
    if chart == "cell":
        _draw_cell_history(canvas, session, key_hint)
        return
    name, title, series = _build_series(run, solutions, chart)
    run_multiple = max(1, math.ceil(run.max_episode / run.settings.episodes))
    sampled_episodes = series.episodes[series.episodes > 0]
    is_sparse = len(sampled_episodes) > 0 and run.q.size > 1000 and not series.are_means
    x_axis = XAxis.from_end(
        run_multiple * run.settings.episodes, sampled_episodes[0] if is_sparse else 1
    )
    current_episode = run.last.episode if run.last else 0
    max_episode = max(current_episode, run.max_episode)
    on_seek = session.navigation.seek_episode if can_rewind else None
    timeline = SeekBar(current_episode, max_episode, _get_change_episodes(run), on_seek)
    if canvas.height < MIN_FRAMED_HEIGHT:
        _draw_compact_chart(canvas, name, series, x_axis, timeline)
        return
    scale = "episode, on a log scale" if x_axis.is_logarithmic else "episode"
    inside = canvas.draw_frame(title, key_hint, bottom_right=[make_muted_span(scale)])
    if chart in ("success", "error") and not run.world.has_model:
        draw_lines(inside, [make_line("", make_muted_span(solutions.explain_missing_solution()))])
    else:
        draw_bar_chart(inside, series, x_axis, timeline)


def _build_series(run: Run, solutions: SolutionCache, chart: str) -> tuple[str, str, BarSeries]:
    """Return the short name, title and series of `chart`."""
    goal = run.world.get_event_name("goal")
    if chart in ("success", "error"):
        episodes, values = np.array(solutions.get_score_curve(), float).reshape(-1, 2).T
        if chart == "error":
            is_finite = np.isfinite(values)
            series = BarSeries(
                episodes[is_finite], values[is_finite], _format_value, None, are_means=False
            )
            return "error", "RMS error of V; lower is better", series
        series = BarSeries(
            episodes, values, _format_value, solutions.get_ceiling(), are_means=False
        )
        if not run.world.has_goal:
            return "earns", "What its best moves earn", series
        evaluation = solutions.get_evaluation(is_running=True)
        rate_series = series._replace(
            format_value=lambda fraction: f"{fraction:.0%}",
            latest=evaluation.success_rate if evaluation else None,
        )
        return (
            "chance",
            f"Chance of {'a' if goal == 'win' else 'the'} {goal}; best moves only",
            rate_series,
        )
    curve = run.curve(uniform_bins=False)
    episodes = curve.episodes.astype(float)
    if chart == "steps":
        goal_distance = solutions.get_goal_distance()
        title = (
            "Steps in each "
            f"episode{f'; {goal_distance} to the {goal} at best' if goal_distance else ''}"
        )
        return "steps", title, BarSeries(episodes, curve.lengths, _format_value, goal_distance)
    series = BarSeries(episodes, curve.returns, _format_value, solutions.get_max_return())
    return "reward", "Total reward in each episode", series


def _format_value(value: float) -> str:
    return format_number(value, 3)


def _draw_compact_chart(
    canvas: Canvas, name: str, series: BarSeries, x_axis: XAxis, timeline: SeekBar
) -> None:
    last = series.values[-1:].tolist() if series.latest is None else [series.latest]
    latest = [make_bold_span(series.format_value(value)) for value in last]
    if series.best is not None:
        separator = ", " if latest else ""
        latest.append(make_muted_span(f"{separator}best {series.format_value(series.best)}"))
    left, right = max(len(name), 6) + 2, max(measure_spans(latest), _MIN_CAPTION_WIDTH) + 2
    canvas.draw_text(1, canvas.height - 2, name, "muted")
    canvas.draw_text(1, canvas.height - 1, "rewind", "muted")
    canvas.draw_spans(canvas.width - right + 1, canvas.height - 2, latest)
    area = canvas.get_region(left, 0, canvas.width - left - right, canvas.height)
    if area.width > 1 and area.height > 1:
        draw_bars(area, series, x_axis, timeline)


def _get_change_episodes(run: Run) -> list[float]:
    if not (steps := run.get_change_steps()):
        return []
    curve = run.curve(uniform_bins=False)
    return np.interp(steps, np.r_[0, curve.steps], np.r_[0, curve.episodes]).tolist()


def _draw_cell_history(canvas: Canvas, session: Session, key_hint: list[Span]) -> None:
    """Draw the selected cell's value at each checkpoint. Checkpoints are densest early in a run."""
    run, solutions = session.run, session.solutions
    cell, fixed_point = session.view_state.get_selected_cell(run), solutions.get_fixed_point()
    name = run.learner.format_cell_name(run.world, *cell)
    if not run.world.action_mask[cell]:
        draw_lines(
            canvas.draw_frame(name, key_hint),
            [make_line("", make_muted_span("That move cannot be made here."))],
        )
        return
    exact_value = (
        float(fixed_point.q[cell]) if fixed_point and np.isfinite(fixed_point.q[cell]) else None
    )
    caption = [make_muted_span("now "), make_bold_span(format_number(run.q[cell]))]
    if exact_value is not None:
        caption.append(make_muted_span(f"  ╌╌ exact {format_number(exact_value)}"))
    points = [
        (checkpoint.counters.step, checkpoint.arrays["q"][cell])
        for checkpoint in solutions.get_checkpoints()
    ]
    steps, values = np.array([*points, (run.steps, run.q[cell])], float).T
    x_axis = XAxis.from_end(run.max_step, steps[min(1, len(steps) - 1)])
    timeline = SeekBar(
        run.steps, run.max_step, run.get_change_steps(), session.navigation.seek_step
    )
    scale = [make_muted_span("step, on a log scale" if x_axis.is_logarithmic else "step")]
    inside = canvas.draw_frame(name, key_hint, caption, bottom_right=scale)
    draw_line_chart(inside, [LineSeries(steps, values, "updated")], x_axis, exact_value, timeline)
