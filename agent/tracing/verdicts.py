"""The verdicts of `debug`, and the rules that it can name. This module is quick to import."""

from enum import StrEnum

from agent.settings import make_choice_parser, parse_setting

RULE_TITLES = {
    "q-learning": "Q-learning",
    "sarsa": "SARSA",
    "expected-sarsa": "Expected SARSA",
    "double-q": "Double Q-learning",
    "dyna-q": "Dyna-Q",
    "monte-carlo": "Monte Carlo",
    "mc-prediction": "Monte Carlo prediction",
    "td0": "TD(0)",
    "n-step-td": "n-step TD",
    "n-step-sarsa": "n-step SARSA",
    "n-step-expected-sarsa": "n-step Expected SARSA",
    "n-step-q": "n-step Q-learning",
    "td-lambda": "TD(λ)",
    "sarsa-lambda": "SARSA(λ)",
    "expected-sarsa-lambda": "Expected SARSA(λ)",
    "q-lambda": "Q(λ)",
    "value-iteration": "value iteration",
    "policy-evaluation": "policy evaluation",
    "policy-iteration": "policy iteration",
}


class Verdict(StrEnum):
    """In the order of their exit statuses, from 0."""

    PASSED = "passed"
    FAILED = "failed"
    NOT_RECORDED = "not-recorded"
    UNCHECKED = "unchecked"

    @property
    def exit_status(self) -> int:
        return list(Verdict).index(self)


def parse_rule_name(name: str | None) -> str | None:
    """Validate the value of `--expect`."""
    return None if name is None else parse_setting("expect", make_choice_parser(RULE_TITLES), name)
