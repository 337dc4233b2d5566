"""Grading of a typed Q-value update."""

import pytest

from tests.helpers import make_run
from tui.lessons.answer_grading import grade_calculation

# The target is 1 + 0.9 × 5 = 5.5, and the new value is 2 + 0.1 × (5.5 - 2) = 2.35.
UPDATE_FIELDS = {"q_before": 2, "alpha": 0.1, "gamma": 0.9, "reward": 1, "next_value": 5}
UPDATE_FIELDS |= {"target": 5.5, "q_after": 2.35}


@pytest.mark.parametrize(
    ("answer", "expected_feedback"),
    [
        ("2.35", ""),
        ("2.350", ""),
        ("5.5", "That is the target."),
        ("2.4", "You left out γ."),
        ("1.9", "You left out the next state's value."),
        ("2.25", "You left out the reward."),
        ("2.55", "Take the old Q-value off"),
        ("0.35", "That is the change."),
        ("1.55", "You swapped α and γ."),
        ("2", "That is the old Q-value."),
        ("7", "The target is 5.5, so the error is 3.5."),
    ],
)
def test_feedback_identifies_incorrect_term(answer, expected_feedback):
    is_correct, feedback = grade_calculation(
        make_run("corridor").step()._replace(**UPDATE_FIELDS), answer, float(answer)
    )
    assert is_correct == (not expected_feedback) and expected_feedback in feedback
