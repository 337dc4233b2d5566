"""The grade of the last manual move or, before the first move, the rules of the match."""

from agent.analysis.formatting import format_number
from agent.analysis.grading import Grade
from agent.debugger.turns import Turn
from tui.formatting.grades import (
    GRADE_LABELS,
    GRADE_SYMBOLS,
    SHORT_GRADE_LABELS,
    describe_hazard,
    describe_luck,
    explain_grade,
)
from tui.formatting.spans import Line, Span, make_line, make_muted_span
from tui.rendering.text import wrap_spans
from tui.session.session import Session


def format_feedback_lines(session: Session) -> list[Line]:
    """Return the full feedback, for a panel."""
    if not session.manual.game.get_match().last_turn:
        return [make_line("", " ".join(_list_rules(session)))]
    if not (graded := _get_last_grade(session)):
        return [make_line("", *_describe_pending_grade(session))]
    turn, grade, explanation = graded
    lines = [
        make_line("", GRADE_SYMBOLS[grade.level], " That was ", GRADE_LABELS[grade.level], "."),
        make_line("", explanation[0].upper() + explanation[1:]),
    ]
    if luck := describe_luck(turn, grade):
        lines.append(make_line("", Span(luck, "slip"), drop_priority=1))
    return lines


def format_brief_feedback(session: Session, row_count: int, width: int) -> list[Span]:
    """Return the feedback as one paragraph, with the details that fit in `row_count` rows."""
    if not session.manual.shows_grades:
        return []
    if not session.manual.game.get_match().last_turn:
        rules = _list_rules(session)
        candidates = [[Span(" ".join(rules[:count]))] for count in range(len(rules), 0, -1)]
    elif graded := _get_last_grade(session):
        turn, grade, explanation = graded
        label = GRADE_LABELS[grade.level]._replace(text=f" {SHORT_GRADE_LABELS[grade.level]}: ")
        spans = [GRADE_SYMBOLS[grade.level], label, Span(explanation)]
        short_luck = {True: "Lucky.", False: "Unlucky.", None: ""}[grade.is_lucky]
        lucks = filter(None, (describe_luck(turn, grade), short_luck))
        candidates = [*([*spans, Span(f" {luck}", "slip")] for luck in lucks), spans]
    else:
        return _describe_pending_grade(session)
    fitting = (spans for spans in candidates if len(wrap_spans(spans, width)) <= row_count)
    return next(fitting, candidates[-1])


def _get_last_grade(session: Session) -> tuple[Turn, Grade, str] | None:
    """Return the last turn, its grade and the explanation, or None if it has no grade yet."""
    turn, grades = session.manual.game.get_match().last_turn, session.manual.get_grades().turns
    reference = session.solutions.get_grading_reference(turn.step) if turn else None
    if not (turn and reference and grades and grades[-1].turn is turn):
        return None
    return turn, grades[-1].grade, explain_grade(reference, turn, grades[-1].grade)


def _describe_pending_grade(session: Session) -> list[Span]:
    return [make_muted_span("Working out the grade…")] if session.run.world.has_model else []


def _list_rules(session: Session) -> list[str]:
    """Return the rules of the match as sentences, most important first."""
    world = session.run.world
    if not session.run.can_rewind:
        return ["There is no rival here, as this environment's luck cannot be copied."]
    shared_luck = "You and the rival have the same luck."
    if not world.has_goal:
        return ["The higher total reward wins the round.", shared_luck]
    goal = world.get_event_name("goal")
    rules = [
        *([world.description] if world.board and world.description else []),
        "A win takes the round." if goal == "win" else f"Reach the {goal} to win the round.",
        "If you both do, the higher total reward wins, and then the fewer steps.",
    ]
    if world.slip:
        rules.insert(1, shared_luck)
    if world.slip and world.rewards:
        goal_reward, hole_reward, step_reward = map(format_number, world.rewards)
        rules.append(
            f"The {goal} pays {goal_reward}, {describe_hazard(world)} {hole_reward}, "
            f"a step {step_reward}."
        )
    return rules
