"""The main screen's header line: the world tabs, the match's score and the run's position."""

import math
from collections.abc import Callable

from agent.analysis.formatting import format_count
from agent.debugger.game import LOST, WON
from tui.formatting.spans import Span, make_bold_span
from tui.rendering.canvas import Canvas, ClickHandler, measure_spans
from tui.session.scheduler import DEFAULT_SPEED, format_speed
from tui.session.session import Session

KeyClickFactory = Callable[[str], ClickHandler]
_TAB_NAMES = {"1": "Corridor", "2": "Lake", "w": "Worlds"}


def draw_header(canvas: Canvas, session: Session, make_key_click: KeyClickFactory) -> None:
    run = session.run
    canvas.fill_background(0, 0, canvas.width, 1, "bar")
    position = f" · episode {run.last.episode if run.last else 1} · step {run.steps} "
    right = [
        *_format_warnings(session, make_key_click),
        *_format_score(session),
        Span(session.mode, "accent bold", make_key_click("space")),
        Span(position, "", make_key_click("g")),
    ]
    name, tabs = Span(" qscope ", "source bold"), _format_tabs(session, make_key_click)

    # Each pair is (left, right), from the most detailed to the least.
    details = [[span, *right] for span in _list_details(session, make_key_click)]
    current_tab = [tab for tab in tabs if tab.style == "bold"]
    candidates = [([name, *tabs], spans) for spans in details]
    if session.is_manual:
        candidates += [
            (left, spans) for left in ([name, *current_tab], [name]) for spans in details
        ]
    candidates += [(left, right) for left in ([name, *tabs], [name, *current_tab], [name])]
    fitting = (pair for pair in candidates if measure_spans(pair[0] + pair[1]) < canvas.width)
    left, right = next(fitting, ([], right))
    canvas.draw_spans(0, 0, left)
    canvas.draw_spans(canvas.width - measure_spans(right), 0, right)


def _format_tabs(session: Session, make_key_click: KeyClickFactory) -> list[Span]:
    world_key = {"corridor": "1", "lake": "2"}.get(session.run.world.name, "w")
    return [
        Span(f"[{key} {name}]", "bold", make_key_click(key))
        if key == world_key and not session.program
        else Span(f" {key} {name} ", "muted", make_key_click(key))
        for key, name in _TAB_NAMES.items()
    ]


def _format_warnings(session: Session, make_key_click: KeyClickFactory) -> list[Span]:
    run, spans = session.run, []
    if session.breakpoints:
        breakpoint_count = format_count(len(session.breakpoints), "break")
        spans.append(Span(f"{breakpoint_count}  ", "warn", make_key_click("k")))
    if run.is_compiling and not session.is_watchable:
        spans.append(Span("compiling  ", "warn"))
    if run.steps < run.max_step:
        spans.append(Span(f"{run.max_step - run.steps} back  ", "warn bold"))
    return spans


def _format_score(session: Session) -> list[Span]:
    if not (session.is_manual and session.manual.game.has_opponent):
        return []
    results = session.manual.get_displayed_results()
    return [
        *([Span("practice", "warn bold"), Span(" · ")] if session.manual.game.is_practice else []),
        make_bold_span(f"you {results.count(WON)} : {results.count(LOST)} "),
        Span("rival", "slip bold"),
        Span(" · "),
    ]


def _list_details(session: Session, make_key_click: KeyClickFactory) -> list[Span]:
    """Return alternative texts for the round or the speed, longest first."""
    manual = session.manual
    if session.is_manual:
        match = manual.game.get_match()
        number = len(match.final_turns) + (not manual.is_showing_round_end)
        text = "Match over" if manual.is_reviewing else f"Round {number} of {match.round_count}"
        return [] if manual.walk else [Span(f"{text} · ")]
    speed = format_speed(session.speed)
    is_accelerating = (
        session.scheduler.is_active
        and session.chosen_speed is None
        and DEFAULT_SPEED < session.speed < math.inf
    )
    texts = [f"{speed}, gathering pace", speed] if is_accelerating else [speed]
    return [Span(f"{text}  ", "muted", make_key_click("plus")) for text in texts]
