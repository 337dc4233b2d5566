"""Grading of a student's hand calculation of one update."""

import math

from agent import Step
from agent.analysis.formatting import format_number


def grade_calculation(step: Step, answer_text: str, answer: float) -> tuple[bool, str]:
    """Return whether `answer` is correct and, if not, a message that names the likely mistake."""
    old, alpha, gamma, reward = step.q_before, step.alpha, step.gamma, step.reward
    target, next_value = step.target, step.next_value

    def update_toward(other_target: float) -> float:
        return old + alpha * (other_target - old)

    candidates = [
        (step.q_after, ""),
        (target, "That is the target. The Q-value goes only a share α of the way there."),
        (
            update_toward(reward + next_value),
            "You left out γ. The next state's value counts γ times.",
        ),
        (update_toward(reward), "You left out the next state's value. It is part of the target."),
        (update_toward(gamma * next_value), "You left out the reward. It is part of the target."),
        (
            old + alpha * target,
            "You added α × the target. Take the old Q-value off the target first.",
        ),
        (alpha * (target - old), "That is the change. Add it to the old Q-value."),
        (alpha * target, "You left out the old Q-value. The update starts from there."),
        (old + gamma * (reward + alpha * next_value - old), "You swapped α and γ."),
        (
            update_toward(gamma * (reward + next_value)),
            "γ applies to the next value, not to the reward.",
        ),
        (old - alpha * (target - old), "You went away from the target. The error is target - old."),
        (old, "That is the old Q-value. It moves towards the target."),
    ]
    # Allow rounding, but not enough to confuse the answer with another candidate.
    decimals = len(answer_text.partition(".")[2])
    nearest, message = min(candidates, key=lambda candidate: round(abs(candidate[0] - answer), 12))
    tolerance = min(0.5 * 10**-decimals, 0.05 * abs(step.q_after - old)) + 1e-12
    if math.isclose(answer, nearest, rel_tol=0, abs_tol=tolerance):
        return not message, message
    return (
        False,
        f"The target is {format_number(target)}, so the error is {format_number(target - old)}.",
    )
