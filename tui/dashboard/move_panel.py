"""The manual move panel: the agent's suggestion, and each action's Q-value and risk."""

from collections.abc import Callable
from functools import partial

from rich.cells import cell_len

from agent.analysis.formatting import format_number
from agent.analysis.grading import compute_hole_probabilities
from agent.debugger.turns import Turn
from envs import World
from envs.model import HOLE
from tui.formatting.grades import describe_hazard, describe_round
from tui.formatting.spans import ARROWS, Line, Span, make_line, make_muted_span
from tui.rendering.canvas import Canvas, truncate_text
from tui.rendering.text import compute_scroll_offset, draw_lines
from tui.session.manual import get_action_keys
from tui.session.session import Session

ButtonFactory = Callable[[str, str], list[Span]]


def format_action_label(world: World, state: int, action: int) -> str:
    """Return the name of `action`, prefixed with its key."""
    key = next(
        (
            key
            for key, bound_action in get_action_keys(world, state).items()
            if bound_action == action
        ),
        " ",
    )
    return f"{ARROWS.get(key, key)} {world.actions[action]}"


def draw_move_panel(canvas: Canvas, session: Session, make_button: ButtonFactory) -> None:
    manual, run = session.manual, session.run
    learning = make_button(
        "x", "it learns from you" if manual.options.is_learning else "it is not learning"
    )
    hints = make_button("h", "hide hints" if manual.options.shows_hints else "show hints")
    if manual.walk:
        hints, learning = [], []
    inside = canvas.draw_frame("Your move", hints, learning, "accent")
    enter = Span("enter", "accent bold", partial(session.play_move, None))
    turn = manual.game.get_last_turn()
    if turn and (manual.is_showing_round_end or manual.is_reviewing):
        draw_lines(inside, _format_round_end(session, turn, enter))
        return

    suggested = manual.get_suggestions()
    if not manual.options.shows_hints:
        advice = [make_muted_span("You are playing blind.")]
    elif not suggested:
        advice = [Span("Choose a move." if manual.walk else "The agent has no preference yet.")]
    else:
        names = [run.world.actions[action] for action in suggested]
        suggestion = Span(" or ".join(names) if len(names) < 3 else "a starred one", "accent bold")
        advice = [Span("The agent suggests "), suggestion, Span(".")]
        if inside.width > 44 + len(suggestion.text) and not manual.walk:
            advice += [Span("  "), enter, make_muted_span(" takes it.")]
    inside.draw_spans(1, 0, advice)
    top = 2 if inside.height >= 3 + run.world.action_mask[run.counters.state].sum() else 1
    _draw_actions(inside.get_region(1, top, inside.width - 2, inside.height), session)


def _format_round_end(session: Session, turn: Turn, enter: Span) -> list[Line]:
    if session.manual.is_opponent_finishing:
        result = [Span("Your round is over. The rival is still walking…")]
    else:
        result = describe_round(session.run.world, turn)
    prompt = make_line("", "Press ", enter, " to go on.", drop_priority=1)
    if session.manual.is_reviewing:
        options = " for a rematch, o for another rival, or m to watch the agent learn."
        prompt = make_line("", "Press ", enter, options)
    return [make_line("", *result, drop_priority=1), make_line("", drop_priority=2), prompt]


def _draw_actions(canvas: Canvas, session: Session) -> None:
    manual, run, world = session.manual, session.run, session.run.world
    state, highlighted = run.counters.state, manual.get_highlighted_action()
    actions = world.get_available_actions(state)
    has_heading = canvas.height > len(actions)
    row_count = canvas.height - has_heading
    first = compute_scroll_offset(0, actions.index(highlighted), row_count, len(actions))
    names = {
        action: truncate_text(format_action_label(world, state, action), 14)
        for action in actions[first : first + row_count]
    }
    if manual.has_action_list:
        names[highlighted] = f"→{names[highlighted][1:]}"
    left = max(map(cell_len, names.values()), default=0) + 1
    has_risk = world.model is not None and manual.options.shows_hints and HOLE in world.model.event
    risk = compute_hole_probabilities(world, state) if has_risk else None
    unit = "" if has_heading else f" {describe_hazard(world).split()[-1][:4]}"
    bar_width = canvas.width - left - 8 - (6 + len(unit) if has_risk else 0)
    if has_heading and manual.options.shows_hints:
        canvas.draw_text(
            left + 1, 0, f"the agent's {'policy' if run.learner.predicts_v else 'Q'}", "muted"
        )
        heading = f"chance of {describe_hazard(world)}" if canvas.width > 44 else "risk"
        canvas.draw_text(canvas.width - len(heading), 0, heading if has_risk else "", "muted")

    scores = run.action_scores[state]
    values, suggested = scores[actions], manual.get_suggestions()
    low, high = min(float(values.min()), 0.0), float(values.max())
    # Extend the scale so that the lowest value still has a bar.
    baseline = low - 0.3 * (high - low) if low < 0 else 0.0
    for y, (action, name) in enumerate(names.items(), has_heading):
        is_suggested = manual.options.shows_hints and action in suggested
        style = "accent bold" if is_suggested else ""
        canvas.draw_text(
            0, y, name, f"{style} underline" if action == manual.previewed_action else style
        )
        canvas.add_click_handler(0, y, canvas.width, 1, partial(session.play_move, action))
        if not manual.options.shows_hints:
            continue
        value = float(scores[action])
        text = format_number(value, 4 if abs(value) >= 10 else 3).rjust(6) + (
            "*" if is_suggested else " "
        )
        x = canvas.draw_text(left, y, text, "bold" if is_suggested else "muted")
        length = (
            round((value - baseline) / (high - baseline) * min(bar_width, 24))
            if high > baseline
            else 0
        )
        canvas.draw_text(max(x, left + 8), y, "▆" * length, "accent" if is_suggested else "chart")
        if risk is not None:
            text = f"{risk[action]:.0%}{unit}"
            canvas.draw_text(canvas.width - len(text), y, text, "bad" if risk[action] else "good")
