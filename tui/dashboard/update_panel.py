"""The update panel: the last step's equations, and its number line."""

from agent import Run
from tui.formatting.spans import Span
from tui.formatting.update_numbers import round_update
from tui.formatting.updates import (
    describe_update,
    format_step_settings,
    format_update_lines,
    get_update_step,
    has_visible_change,
)
from tui.rendering.canvas import Canvas, ClickHandler
from tui.rendering.number_line import draw_number_line, draw_small_number_line
from tui.rendering.text import draw_lines

_MIN_WIDE_WIDTH = 50
_MAX_NUMBER_LINE_WIDTH = 70
_MIN_NUMBER_LINE_HEIGHT = 7  # In a lower panel, the number line is on the bottom border.


def draw_update_panel(canvas: Canvas, run: Run, open_settings: ClickHandler) -> None:
    step, is_wide, numbers = get_update_step(run), canvas.width >= _MIN_WIDE_WIDTH, None
    if step and not run.last_learner.is_rule_file:
        has_bootstrap = not run.last_learner.updates_at_episode_end
        # γ is shown in full, and a power of γ is rounded.
        discount_digits = 12 if run.last and step.gamma == run.last.gamma else 4
        numbers = round_update(step, 4 if is_wide else 3, has_bootstrap, discount_digits)
    settings = format_step_settings(run, numbers, canvas.width - 16)
    inside = canvas.draw_frame("This step", [Span(settings, "muted", open_settings)])
    lines = format_update_lines(run, numbers, inside.width - 1, is_wide)
    if not (step and numbers and inside.height >= _MIN_NUMBER_LINE_HEIGHT):
        draw_lines(inside, lines)
        if step and numbers and has_visible_change(step):
            border = canvas.get_region(1, canvas.height - 1, canvas.width - 2, 1)
            draw_small_number_line(border, step, numbers)
        return

    row_count = min(4, max(2, inside.height - _MIN_NUMBER_LINE_HEIGHT))
    draw_lines(inside.get_region(0, 0, inside.width, inside.height - row_count), lines)
    if has_visible_change(step):
        y = inside.height - min(row_count, 3)
        draw_number_line(inside.get_region(0, y, _MAX_NUMBER_LINE_WIDTH, 2), step, numbers)
    if row_count > 2 or not has_visible_change(step):
        description = describe_update(step)
        if len(description) >= inside.width:
            description = description.partition(",")[0] + "."
        inside.draw_text(1, inside.height - 1, description, "muted")
