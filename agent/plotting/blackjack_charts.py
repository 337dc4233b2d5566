"""Plot of a Blackjack table: a chart with a usable ace and one without, as in figure 5.2."""

from typing import Any

import numpy as np

from agent.plotting.boards import BoardTable
from envs.blackjack import DEALER_CARDS, HIT, SHAPE

_SUMS = range(12, 22)  # Below 12, hitting is always right.
_DARK_CELL_MAGNITUDE = 0.65  # From this |value|, a cell's text is white.


def draw_blackjack_charts(figure: Any, table: BoardTable) -> None:
    """Colour and label each hand with its value, and outline the hands on which it hits."""
    charts = figure.subplots(1, 2, sharey=True)
    cells = np.ix_(_SUMS, DEALER_CARDS)
    for axes, has_ace in zip(charts, (1, 0), strict=True):
        values = table.v.reshape(SHAPE)[..., has_ace][cells]
        hits = table.get_policy()[:, HIT].reshape(SHAPE)[..., has_ace][cells] > 0.5
        image = axes.imshow(values, cmap="RdBu", vmin=-1, vmax=1, origin="lower", aspect="auto")
        for (row, column), value in np.ndenumerate(values):
            colour = "white" if abs(value) > _DARK_CELL_MAGNITUDE else "black"
            text = f"{'hit' if hits[row, column] else 'stick'}\n{value:.2f}"
            weight = "bold" if hits[row, column] else "normal"
            axes.text(
                column, row, text, color=colour, size=7, weight=weight, ha="center", va="center"
            )
        _draw_boundary(axes, hits)
        axes.set_xticks(range(len(DEALER_CARDS)), ["A", *map(str, DEALER_CARDS[1:])])
        axes.set_yticks(range(len(_SUMS)), map(str, _SUMS))
        axes.set(title="Usable ace" if has_ace else "No usable ace", xlabel="Dealer's card")
    charts[0].set_ylabel("Player's sum")
    figure.colorbar(image, ax=charts, label="Value of the state", shrink=0.8)


def _draw_boundary(axes: Any, hits: np.ndarray) -> None:
    rows, columns = np.nonzero(hits[1:] != hits[:-1])
    axes.hlines(rows + 0.5, columns - 0.5, columns + 0.5, color="black", linewidth=2)
    rows, columns = np.nonzero(hits[:, 1:] != hits[:, :-1])
    axes.vlines(columns + 0.5, rows - 0.5, rows + 0.5, color="black", linewidth=2)
