"""A number line for one update: the value moves a fraction α from its old value to the target."""

from agent import Step
from tui.formatting.update_numbers import UpdateNumbers
from tui.rendering.canvas import Canvas

_MIN_LINE_WIDTH = 8


def _draw_line(canvas: Canvas, step: Step, left_x: int, right_x: int) -> int:
    """Draw the line from `left_x` to `right_x`, increasing rightward. Return the new value's x."""
    is_increasing = step.target >= step.q_before
    old_x, target_x = (left_x, right_x) if is_increasing else (right_x, left_x)
    fraction = (step.q_after - step.q_before) / (step.target - step.q_before)
    new_x = old_x + round((target_x - old_x) * min(max(fraction, 0), 1))
    if new_x == old_x:  # Always show at least one cell of movement.
        new_x += 1 if is_increasing else -1
    canvas.draw_text(left_x, 0, "╌" * (right_x - left_x), "faint")
    canvas.draw_text(min(old_x, new_x), 0, "━" * abs(new_x - old_x), "updated")
    canvas.draw_text(old_x, 0, "○", "updated")
    canvas.draw_text(target_x, 0, "◆", "bold")
    canvas.draw_text(new_x, 0, "●", "updated bold")
    return new_x


def draw_small_number_line(canvas: Canvas, step: Step, numbers: UpdateNumbers) -> None:
    """Draw the number line in one row, between the old value and the target."""
    labels = [f" was {numbers.old} ", f" target {numbers.target} "]
    if sum(map(len, labels)) + _MIN_LINE_WIDTH > canvas.width:
        labels = [f" {numbers.old} ", f" {numbers.target} "]
    left, right = labels if step.target >= step.q_before else labels[::-1]
    if len(left + right) + _MIN_LINE_WIDTH <= canvas.width:
        canvas.draw_text(0, 0, left, "muted")
        canvas.draw_text(canvas.width - len(right), 0, right, "muted")
        _draw_line(canvas, step, len(left), canvas.width - len(right) - 1)


def draw_number_line(canvas: Canvas, step: Step, numbers: UpdateNumbers) -> None:
    """Draw the number line, with the three values in a second row."""
    new_x = _draw_line(canvas, step, 2, canvas.width - 3)
    candidates = [
        (f"was {numbers.old}", f"now {numbers.new}", f"target {numbers.target}"),
        (numbers.old, numbers.new, numbers.target),
    ]
    fitting = (texts for texts in candidates if len("  ".join(texts)) + 2 <= canvas.width)
    texts = next(fitting, (numbers.old, "", numbers.target))
    labels = list(zip(texts, ("muted", "updated bold", "bold"), strict=True))
    left, middle, right = labels if step.target >= step.q_before else labels[::-1]
    start, end = canvas.draw_text(1, 1, *left) + 2, canvas.width - 1 - len(right[0])
    canvas.draw_text(end, 1, *right)
    canvas.draw_text(
        min(max(new_x - len(middle[0]) // 2, start), end - len(middle[0]) - 2), 1, *middle
    )
