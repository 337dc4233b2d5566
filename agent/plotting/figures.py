"""Figure layout and export."""

import io
from collections.abc import Sequence
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from agent.curve_metrics import CurveMetric
from agent.plotting.blackjack_charts import draw_blackjack_charts
from agent.plotting.boards import BoardTable, draw_board
from agent.plotting.learning_curves import (
    CurveSeries,
    ParameterStudy,
    draw_curves,
    draw_parameter_study,
)
from agent.plotting.value_line import draw_value_line
from envs.errors import InputError
from envs.file_io import FileName, check_writable, write_atomically
from envs.world import World

IMAGE_SUFFIXES = (".png", ".svg", ".pdf")
_MAX_SIDE_BY_SIDE_WIDTH = 8  # Inches.


def check_figure_path(name: FileName | None) -> None:
    """Raise `InputError` if a figure could not be saved to `name`, before any work is done."""
    if find_spec("matplotlib") is None:
        raise InputError(
            "plotting requires Matplotlib. Run `pip install matplotlib`, "
            "or `pipx inject qscope matplotlib` if you used pipx."
        )
    if name is not None:
        if Path(name).suffix.lower() not in IMAGE_SUFFIXES:
            raise InputError(
                f"cannot write {name}: a plot's file name must end in .png, .svg or .pdf."
            )
        check_writable(name)


def make_board_figure(table: BoardTable, title: str, name: FileName | None) -> Any:
    figure = _create_figure(name, title, _get_board_width(table.world) + 1, 5.2)
    _draw_table(figure, table)
    return _save_figure(figure, name)


def make_curves_figure(
    curves: Sequence[CurveSeries], metric: CurveMetric, title: str, name: FileName | None
) -> Any:
    figure = _create_figure(name, title, 8, 4.8)
    draw_curves(figure.add_subplot(), curves, metric)
    return _save_figure(figure, name)


def make_study_figure(
    study: ParameterStudy, metric: CurveMetric, title: str, name: FileName | None
) -> Any:
    figure = _create_figure(name, title, 8.5, 5)
    draw_parameter_study(figure.add_subplot(), study, metric)
    return _save_figure(figure, name)


def make_run_figure(
    table: BoardTable, curve: CurveSeries, metric: CurveMetric, title: str, name: FileName | None
) -> Any:
    width = _get_board_width(table.world)
    if width > _MAX_SIDE_BY_SIDE_WIDTH:  # Stack a wide board above the curve.
        figure = _create_figure(name, title, width + 1, 8)
        board, chart = figure.subfigures(2, 1)
    else:
        figure = _create_figure(name, title, width + 6.5, 5.2)
        board, chart = figure.subfigures(1, 2, width_ratios=[width, 5.5])
    _draw_table(board, table)
    draw_curves(chart.add_subplot(), [curve], metric)
    return _save_figure(figure, name)


def _draw_table(figure: Any, table: BoardTable) -> None:
    if table.world.board == "line":
        draw_value_line(figure, table)
    elif table.world.board == "blackjack":
        draw_blackjack_charts(figure, table)
    else:
        draw_board(figure.add_subplot(), table)


def _get_board_width(world: World) -> float:
    if world.board:
        return 10 if world.board == "blackjack" else 6.5
    return (
        min(max(4.8 * world.grid.column_count / world.grid.row_count, 4.8), 10)
        if world.grid
        else 5.5
    )


@cache
def _get_figure_class() -> Any:
    from matplotlib.figure import Figure

    def render_png(figure: Any) -> bytes:
        """Lets a notebook display the figure even if pyplot is not configured."""
        figure.savefig(file := io.BytesIO(), format="png", bbox_inches="tight")
        return file.getvalue()

    return type("Picture", (Figure,), {"_repr_png_": render_png})


def _create_figure(name: FileName | None, title: str, width: float, height: float) -> Any:
    check_figure_path(name)
    figure = _get_figure_class()(figsize=(width, height), layout="constrained")
    figure.suptitle(title, fontsize=13, parse_math=False)
    return figure


def _save_figure(figure: Any, name: FileName | None) -> Any:
    if name is not None:
        with write_atomically(name) as temporary_path:
            image_format = Path(name).suffix.lower()[1:]
            figure.savefig(temporary_path, format=image_format, dpi=160, bbox_inches="tight")
    return figure
