"""The main screen's message line."""

from tui.dashboard.move_feedback import format_brief_feedback
from tui.dashboard.progress_summary import summarize_progress
from tui.formatting.grades import describe_round
from tui.formatting.spans import Span, make_muted_span
from tui.formatting.updates import describe_last_episode
from tui.rendering.canvas import Canvas, measure_spans
from tui.rendering.text import wrap_spans
from tui.session.session import Session

_INTRO_STEPS = 10  # The lessons are suggested during these first steps.
_SLIP_HINT = " On ice, a move that points away can be the safest."
_MAX_ROW_COUNT = 3


def format_message_lines(session: Session, row_count: int, width: int) -> list[list[Span]]:
    """Return the latest event and the progress summary, by priority if `row_count` is 1."""
    if session.program and not session.message:
        from tui.dashboard.program import format_recording_message

        return [
            *wrap_spans(format_recording_message(session.program, session.is_watchable), width - 2),
            [],
        ][:row_count]
    run = session.run
    summary = [Span(text)] if (text := summarize_progress(session)) and run.steps else []
    if (
        summary
        and run.world.slip
        and not run.learner.predicts_v
        and run.statistics.goal_count
        and len(text + _SLIP_HINT) + 2 <= width
    ):
        summary.append(make_muted_span(_SLIP_HINT))
    event = [make_muted_span(describe_last_episode(run))] if run.episodes else []
    if session.message:
        return [[Span(session.message, "warn bold")], summary][:row_count]
    if session.is_finished and not session.scheduler.is_active:
        finished_label = Span("Run finished. ", "accent bold")
        return (
            [summary, [finished_label, *event]]
            if row_count > 1
            else [[finished_label, *(summary or event)]]
        )
    if not run.episodes:
        event = [
            make_muted_span("New to this? Press "),
            Span("l", "accent bold"),
            make_muted_span(" for short lessons."),
        ]
    has_just_ended = run.episodes and run.counters.episode_step == 0 and session.is_watchable
    if has_just_ended:
        event = [Span(describe_last_episode(run), "bold")]
    if row_count > 1:
        return [summary, event]
    return [event if has_just_ended or not summary or run.steps < _INTRO_STEPS else summary]


def wrap_message_lines(
    session: Session, row_count: int, width: int, shows_feedback: bool
) -> list[list[Span]]:
    """Return the wrapped rows. Only a message or a move's feedback may exceed `row_count`."""
    if session.is_manual:
        feedback = format_brief_feedback(session, row_count, width - 2) if shows_feedback else []
        feedback = _describe_previous_round(session) or feedback
        lines = [[Span(session.message, "warn bold")] if session.message else feedback]
    else:
        lines = format_message_lines(session, row_count, width)
    if session.message or session.is_manual:
        wrapped = wrap_spans(lines[0], width - 2)
        return [*wrapped, *lines[len(wrapped) :]][:_MAX_ROW_COUNT]
    return lines


def _describe_previous_round(session: Session) -> list[Span]:
    """Return a round's result, from when the move panel stops showing it until the next move."""
    manual, turn = session.manual, session.manual.game.get_match().last_turn
    if not (turn and turn.player.has_ended) or manual.is_showing_round_end or manual.is_reviewing:
        return []
    return describe_round(session.run.world, turn)


def draw_message(canvas: Canvas, session: Session, lines: list[list[Span]]) -> None:
    for y, row in enumerate(lines):
        if measure_spans(row) > canvas.width - 2:
            row = [*wrap_spans(row, canvas.width - 3)[0], Span("…")]
        canvas.draw_spans(1, y, row)
    seed = f"seed {session.run.settings.seed} "
    if not session.program and measure_spans(lines[-1]) + len(seed) + 3 <= canvas.width:
        canvas.draw_text(canvas.width - len(seed), canvas.height - 1, seed, "muted")
