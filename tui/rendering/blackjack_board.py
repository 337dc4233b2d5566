"""The Blackjack board: a chart of the player's sum against the dealer's card for each ace case."""

from functools import partial

import numpy as np

from envs.blackjack import DEALER_CARDS, HIT, Hand, decode_state, encode_state
from tui.formatting.numbers import format_fixed_width
from tui.rendering.canvas import Canvas
from tui.rendering.scene import ColourScale, Scene
from tui.theme import MAX_BRIGHTNESS

BLACKJACK_BOARD_HEIGHT = 14  # Its frame, a heading, the sums from 21 to 12, and one lower sum.
_LABEL_WIDTH, _TITLE_WIDTH, _MAX_CELL_WIDTH = 3, 6, 6
_MIN_NUMBER_WIDTH = 4


def draw_blackjack_board(canvas: Canvas, scene: Scene) -> None:
    """Draw both charts side by side if they fit, and otherwise the one that has the focus."""
    focus = decode_state(scene.world.hidden_states.get(scene.focus, scene.focus))[0]
    min_width = _LABEL_WIDTH + _TITLE_WIDTH + 2 * len(DEALER_CARDS)
    cases = (True, False) if canvas.width >= 2 * min_width else (focus.has_usable_ace,)
    width = canvas.width // len(cases)
    for index, has_ace in enumerate(cases):
        row_count = min(canvas.height - 1, 10 if has_ace else 18)
        totals = list(range(21, 21 - row_count, -1))
        if totals and has_ace == focus.has_usable_ace and 0 < focus.total < totals[-1]:
            totals[-1] = focus.total
        chart = canvas.get_region(
            index * width, max(0, canvas.height - 19) // 2, width, canvas.height
        )
        _draw_chart(chart, scene, [Hand(total, has_ace) for total in totals], has_ace)


def describe_hand(scene: Scene) -> str:
    if scene.agent is None:
        return "rows: the player's sum; columns: the dealer's card"
    hand, dealer_card = decode_state(scene.agent)
    if scene.agent in scene.world.hidden_states:
        total = "a natural 21"
    elif hand.total > 21:
        total = f"{hand.total}, which is bust,"
    else:
        total = f"{hand.total}{' with a usable ace' if hand.has_usable_ace else ''}"
    return f"{total} against the dealer's {'ace' if dealer_card == 1 else dealer_card}"


def _draw_chart(canvas: Canvas, scene: Scene, hands: list[Hand], has_ace: bool) -> None:
    cell_width = (canvas.width - _LABEL_WIDTH - _TITLE_WIDTH + 1) // len(DEALER_CARDS)
    cell_width = max(1, min(cell_width, _MAX_CELL_WIDTH))
    left = _LABEL_WIDTH + _TITLE_WIDTH - 1
    left += max(0, canvas.width - left - cell_width * len(DEALER_CARDS)) // 2
    title_x = left - _LABEL_WIDTH - _TITLE_WIDTH + 1
    canvas.draw_text(title_x, 0, "dealer".rjust(left - title_x - 1), "muted")
    for y, word in enumerate(("ace",) if has_ace else ("no", "ace"), 2):
        canvas.draw_text(title_x, y, word.rjust(_TITLE_WIDTH - 2), "bold")
    for index, card in enumerate(DEALER_CARDS):
        name = "A" if card == 1 else str(card)
        canvas.draw_text(left + index * cell_width, 0, name.center(cell_width), "muted")
    for y, hand in enumerate(hands, 1):
        canvas.draw_text(left - _LABEL_WIDTH, y, str(hand.total).rjust(_LABEL_WIDTH - 1), "muted")
        states = np.array([encode_state(hand, card) for card in DEALER_CARDS])
        _draw_row(canvas.get_region(left, y, canvas.width, 1), scene, states, cell_width)


def _draw_row(row: Canvas, scene: Scene, states: np.ndarray, width: int) -> None:
    values, greedy_mask = scene.get_state_values(states), scene.get_greedy_actions(states)
    is_wrong = scene.find_suboptimal_states(states, greedy_mask)
    shows_values = scene.has_numbers and scene.values is not None
    hidden_states = scene.world.hidden_states
    for index, state in enumerate(states.tolist()):
        text, style, background = "·", "faint", None
        if greedy_mask[index].any():
            is_hit = greedy_mask[index, HIT]
            text = "hit" if is_hit else "stick"
            text, style = text if width > 5 else text[0].upper(), "white"
            background = f"{'under' if is_hit else 'over'}:{MAX_BRIGHTNESS // 3}"
        if shows_values:
            text = (
                format_fixed_width(values[index], width - 1) if width > _MIN_NUMBER_WIDTH else text
            )
            style, background = "white", _get_value_colour(scene, values[index])
        if is_wrong[index]:
            text = "x"
        if state == hidden_states.get(scene.opponent or -1, scene.opponent):
            text, style, background = "r", "slip bold reverse", ""
        if state == hidden_states.get(scene.agent or -1, scene.agent):
            text, style, background = (
                "o+r" if text == "r" and width > 2 else "o",
                "bold reverse",
                "",
            )
        elif scene.updated_cell and state == scene.updated_cell[0]:
            text, style = f"[{text}]" if len(text) + 2 <= width else text, "gold bold"
        if state == scene.selected_state:
            style, background = "warn bold reverse", ""
        row.draw_text(index * width, 0, text.center(width), style, background)
        if scene.on_select:
            row.add_click_handler(index * width, 0, width, 1, partial(scene.on_select, state))


def _get_value_colour(scene: Scene, value: float) -> str:
    """Return a colour for the sign of `value`, dark enough for white text."""
    assert scene.values is not None
    magnitude = scene.values.max() if scene.value_kind == "count" else 1.0
    level = int(ColourScale(1e-9, magnitude).get_levels(np.array(abs(value)))) * 2 // 3
    return f"{'over' if value > 0 else 'under'}:{level}"
