"""The match panel: the rounds, and the grades of the player's moves."""

from agent.debugger.game import DRAWN, LOST, WON
from tui.dashboard.layout import MIN_FRAMED_MATCH_HEIGHT, MIN_FULL_MATCH_HEIGHT
from tui.dashboard.move_feedback import format_feedback_lines
from tui.dashboard.move_panel import ButtonFactory
from tui.dashboard.review import format_review
from tui.formatting.grades import GRADE_SYMBOLS, format_round_status
from tui.formatting.numbers import format_distinct_numbers
from tui.formatting.spans import Line, Span, make_line, make_muted_span
from tui.rendering.canvas import Canvas, measure_spans
from tui.rendering.text import draw_lines
from tui.session.session import Session

_RESULT_SYMBOLS = {
    WON: Span(" W", "good bold"),
    DRAWN: Span(" D", "bold"),
    LOST: Span(" L", "slip bold"),
}


def draw_match(canvas: Canvas, session: Session, make_button: ButtonFactory) -> None:
    """Draw as much as fits. A panel below `MIN_FULL_MATCH_HEIGHT` omits the move's feedback."""
    manual = session.manual
    opponent_button = (
        make_button("o", f"rival: {manual.game.opponent_kind}") if manual.game.has_opponent else []
    )
    if canvas.height < MIN_FRAMED_MATCH_HEIGHT:
        results = [_RESULT_SYMBOLS[result] for result in manual.get_displayed_results()]
        remaining = make_muted_span(" ·" * (manual.game.get_match().round_count - len(results)))
        canvas.draw_spans(1, 0, [make_muted_span("rounds"), *results, remaining])
        canvas.draw_spans(canvas.width - measure_spans(opponent_button) - 1, 0, opponent_button)
        body = canvas.get_region(0, 1, canvas.width, canvas.height)
    else:
        inside = canvas.draw_frame("Match", opponent_button)
        _draw_rounds(inside.get_region(1, 0, inside.width - 1, 2), session)
        body = inside.get_region(0, 2, inside.width, inside.height)

    spacer = [make_line("", drop_priority=9)] if canvas.height >= MIN_FRAMED_MATCH_HEIGHT else []
    is_full = canvas.height >= MIN_FULL_MATCH_HEIGHT
    if is_full and manual.is_reviewing:
        draw_lines(body, [*spacer, *format_review(session, body.width)])
        return
    sections = [
        _format_grade_history(session, body.width),
        format_feedback_lines(session) if is_full else [],
        _format_q_change(session),
    ]
    draw_lines(body, [line for section in sections if section for line in (*spacer, *section)])


def draw_review(canvas: Canvas, session: Session, match_height: int) -> None:
    """Draw the review in its own panel, for a layout whose match panel cannot hold it."""
    inside = canvas.draw_frame("Review")
    lines = format_review(session, inside.width)
    if match_height < MIN_FRAMED_MATCH_HEIGHT and inside.height >= MIN_FULL_MATCH_HEIGHT + 4:
        _draw_rounds(inside.get_region(1, 0, inside.width - 1, 2), session)
        inside = inside.get_region(0, 3, inside.width, inside.height)
    draw_lines(inside, lines)


def _draw_rounds(canvas: Canvas, session: Session) -> None:
    """Draw one column per round."""
    manual, match = session.manual, session.manual.game.get_match()
    results = manual.get_displayed_results()
    completed_turns = match.final_turns[: len(match.final_turns) - manual.is_opponent_finishing]
    rounds = [(turn.player, turn.opponent) for turn in completed_turns]
    if manual.is_opponent_finishing or not (match.is_over or manual.is_showing_round_end):
        rounds.append(manual.get_displayed_players())
    pitch = min((canvas.width - 5) // match.round_count, 12)
    canvas.draw_text(0, 0, "you", "bold")
    canvas.draw_text(0, 1, "rival" if manual.game.has_opponent else "", "slip bold")
    for index, players in enumerate(rounds):
        for y, (player, winning_result) in enumerate(zip(players, (WON, LOST), strict=True)):
            if player:
                has_won = results[index : index + 1] == [winning_result]
                text, style, _ = format_round_status(match.world, player, has_won, pitch - 1)
                canvas.draw_text(6 + pitch * index, y, text, style)


def _format_grade_history(session: Session, width: int) -> list[Line]:
    grades = session.manual.get_grades()
    if not (grades.turns and session.manual.shows_grades):
        return []
    label = make_muted_span("your moves ")
    summary = make_muted_span(f"  {grades.best_count} of {len(grades.turns)} best")
    symbol_count = max(1, width - measure_spans([label, summary]) - 2)
    symbols = [GRADE_SYMBOLS[grade.level] for _, grade in grades.turns[-symbol_count:]]
    if len(symbols) < len(grades.turns):
        symbols[0] = make_muted_span("…")
    return [make_line("", label, *symbols, summary)]


def _format_q_change(session: Session) -> list[Line]:
    turn = session.manual.game.get_match().last_turn
    if not (turn and turn.q_after != turn.q_before and session.manual.options.shows_hints):
        return []
    name = session.run.learner.format_cell_name(session.run.world, turn.state, turn.action)
    change = " → ".join(format_distinct_numbers(turn.q_before, turn.q_after))
    return [make_line("", make_muted_span(f"Learned: {name} {change}"), drop_priority=2)]
