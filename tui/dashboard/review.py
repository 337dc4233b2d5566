"""The review of a finished match."""

import math
from functools import partial

from agent.analysis.formatting import format_count
from agent.debugger.game import Match
from agent.solver.tolerances import METRIC_TOLERANCE
from tui.formatting.numbers import format_distinct_numbers
from tui.formatting.spans import Line, Span, make_bold_span, make_line, make_muted_span
from tui.session.manual import GradedTurn
from tui.session.session import Session

_MIN_WIDE_WIDTH = 55


def format_review(session: Session, width: int) -> list[Line]:
    match, grades = session.manual.game.get_match(), session.manual.get_grades()
    world = session.run.world
    lines = [make_line("", _format_verdict(match))] if session.run.can_rewind else []
    if grades.turns:
        best_count = format_count(grades.best_count, "time")
        lines.append(make_line("", f"Your move was best {best_count} in {len(grades.turns)}."))
        if luck := _describe_luck_fraction(grades.turns):
            lines.append(make_line("", luck, drop_priority=2))
    worst_moves = session.manual.get_worst_moves()
    lines += [make_line("", drop_priority=8)] if worst_moves else []
    for key, (turn, grade) in worst_moves.items():
        seek = partial(session.seek_before_turn, turn)
        text = f" to redo {world.actions[turn.action]} from {world.get_state_name(turn.state)}."
        spans = [Span("Press "), Span(key, "accent bold", seek), Span(text, "", seek)]
        if width >= _MIN_WIDE_WIDTH:
            best_action = world.actions[grade.best_action].capitalize()
            spans.append(make_muted_span(f" {best_action} was best."))
        lines.append(make_line("", *spans, drop_priority=1))
    return [
        *lines,
        make_line("", drop_priority=7),
        make_line("", _describe_q_changes(session, match), drop_priority=3),
    ]


def _format_verdict(match: Match) -> Span:
    player_score, opponent_score = match.get_score()
    if match.has_take_back:
        return make_bold_span("That was practice, as you took a move back.")
    if player_score == opponent_score:
        return make_bold_span("The match is drawn.")
    if player_score > opponent_score:
        return Span("You won the match.", "good bold")
    return Span("The rival won.", "slip bold")


def _describe_luck_fraction(grades: list[GradedTurn]) -> str:
    luck, regret = (
        sum(getattr(move_grade, name) for _, move_grade in grades) for name in ("luck", "regret")
    )
    if abs(luck) < METRIC_TOLERANCE or not math.isfinite(regret):
        return (
            "Chance played no part."
            if all(abs(move_grade.luck) < METRIC_TOLERANCE for _, move_grade in grades)
            else ""
        )
    # Luck's share of the deviation from optimal play's expected return.
    fraction = abs(luck) / (abs(luck) + regret)
    side = "on your side" if luck > 0 else "against you"
    return (
        f"Chance was {side}. It made {fraction:.0%} of the gap between your rewards and the best "
        "play's average, and your choices the rest."
    )


def _describe_q_changes(session: Session, match: Match) -> str:
    initial_values = {(turn.state, turn.action): turn.q_before for turn in reversed(match.turns)}
    changes = {cell: session.run.q[cell] - before for cell, before in initial_values.items()}
    changed = {cell: change for cell, change in changes.items() if change}
    if not changed:
        return "The values of your moves are as they were."
    run = session.run
    cell = max(changed, key=lambda cell: abs(changed[cell]))
    before, after = format_distinct_numbers(initial_values[cell], session.run.q[cell])
    name_count = len({run.learner.format_cell_name(run.world, *cell) for cell in changed})
    largest_change = (
        f"{run.learner.format_cell_name(run.world, *cell)} went from {before} to {after}"
    )
    noun = "value" if run.learner.predicts_v else "Q-value"
    return f"You taught it {format_count(name_count, noun)}. {largest_change}."
