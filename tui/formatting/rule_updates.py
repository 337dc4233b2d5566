"""Text for a step of a rule file: what it wrote, and what Q-learning would have."""

import math

from agent import Run, Step
from agent.analysis.formatting import format_count, format_number
from tui.formatting.numbers import format_distinct_numbers
from tui.formatting.spans import (
    NO_BREAK,
    Line,
    Span,
    make_line,
    make_muted_span,
    mark_updated_value,
)
from tui.formatting.update_numbers import is_negligible_change, round_update

_MAX_LISTED_CELLS = 2
_RELATIVE_TOLERANCE = 1e-12  # The same formula in another order differs by less.


def format_rule_lines(run: Run, step: Step, min_digits: int) -> list[Line]:
    usual = step._replace(q_after=step.q_before + step.alpha * (step.target - step.q_before))
    numbers, name = (
        round_update(usual, min_digits, True),
        run.world.format_cell_name(step.state, step.action),
    )
    scale = max(abs(step.q_before), abs(step.target))
    is_same = math.isclose(
        step.q_after, usual.q_after, rel_tol=0, abs_tol=_RELATIVE_TOLERANCE * scale
    )
    old, new, _ = format_distinct_numbers(step.q_before, step.q_after, usual.q_after, min_digits=4)
    if is_same:
        old, new = numbers.old, numbers.new
    equation = f"{numbers.old} + {numbers.alpha} × {numbers.error} ={NO_BREAK}{numbers.new}"
    if is_negligible_change(usual):
        equation = f"about {numbers.new}"
    target = f"{numbers.reward} + {numbers.discount} × {numbers.next_value} = {numbers.target}"

    others = [cell for cell in run.last_writes or () if cell != (step.state, step.action)]
    verdict = Span("the same as Q-learning", "good")
    if not is_same:
        difference = step.q_after - usual.q_after
        direction = "above" if difference > 0 else "below"
        verdict = Span(f"{format_number(abs(difference), 3)} {direction} Q-learning", "warn bold")
    elif others:
        verdict = Span("Q-learning, in that one cell", "warn")
    return [
        make_line("wrote", f"{name}: {old} →{NO_BREAK}", mark_updated_value(new)),
        *([make_line("also", _describe_cells(run, others), drop_priority=1)] if others else []),
        make_line("that is", verdict),
        make_line("Q-learn", make_muted_span("Q-learning would do this:"), drop_priority=6),
        make_line(
            "Q-learn", f"target {numbers.target if step.terminated else target}", drop_priority=4
        ),
        make_line("Q-learn", equation, drop_priority=2),
    ]


def _describe_cells(run: Run, cells: list[tuple[int, int]]) -> str:
    if len(cells) > _MAX_LISTED_CELLS:
        return format_count(len(cells), "other cell")
    return ", ".join(run.world.format_cell_name(*cell) for cell in cells)
