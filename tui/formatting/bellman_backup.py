"""Text for a state's backup diagram and its three Bellman equations, with actual values."""

from collections.abc import Callable
from decimal import Decimal
from functools import partial
from typing import NamedTuple

import numpy as np
from rich.cells import cell_len, set_cell_size

from agent.analysis.formatting import format_number, format_percent
from agent.analysis.rounding import (
    NumberGroup,
    RoundedGroup,
    drop_cancellation_error,
    format_rounded,
    round_equation,
    round_weighted_sum,
    rounds_to,
)
from agent.learning.types import QTable
from agent.solver.policies import Policy, compute_state_values
from envs import World
from envs.model import DIRECTIONS, NO_SLIP, FloatArray
from tui.formatting.numbers import format_distinct_numbers
from tui.formatting.spans import ARROWS, Line, Span, make_bold_span, make_line, make_muted_span

_MAX_BRANCHES = 40
_MAX_TERMS = 12


class BellmanBackup(NamedTuple):
    """The values to display. Learned values need not satisfy the Bellman equations."""

    world: World
    gamma: float
    policy: Policy
    v: FloatArray
    q: QTable

    def get_actions(self, state: int) -> list[int]:
        return self.world.get_available_actions(state)

    def get_outcomes(self, state: int, action: int) -> list[tuple[int, float, float, float]]:
        """Return (outcome index, probability, reward, next value) for each possible outcome."""
        model = self.world.require_model()
        return [
            (
                outcome_index,
                model.probability[outcome_index],
                model.reward[outcome_index],
                0.0 if model.terminated[outcome_index] else self.v[model.next_state[outcome_index]],
            )
            for outcome_index in model.get_outcome_indices(state, action)
            if model.probability[outcome_index] > 0
        ]

    def compute_q_from_v(self, state: int, action: int) -> float:
        outcomes = self.get_outcomes(state, action)
        return sum(
            float(probability) * (float(reward) + self.gamma * float(v))
            for _, probability, reward, v in outcomes
        )


def get_branch_glyph(index: int, count: int) -> str:
    if count == 1:
        return "───"
    if index == 0:
        return "─┬─"
    return " ╰─" if index == count - 1 else " ├─"


def format_backup_diagram(
    backup: BellmanBackup, state: int, selected_action: int, on_select: Callable[[int], object]
) -> list[Line]:
    world, model = backup.world, backup.world.require_model()
    root = f"{world.get_state_name(state):.12} V {format_number(backup.v[state])} "
    actions = backup.get_actions(state)[:_MAX_BRANCHES]
    name_width = min(12, max(cell_len(world.actions[action]) for action in actions))
    q_width = max(len(format_number(backup.q[state, action])) for action in actions)
    lines = []
    for index, action in enumerate(actions):
        name = set_cell_size(world.actions[action], name_width)
        action_probability, value = (
            format_percent(backup.policy[state, action]),
            format_number(backup.q[state, action]),
        )
        node = (
            f"{'▸' if action == selected_action else ' '}{name} π {action_probability:>5} Q "
            f"{value:<{q_width}} "
        )
        style = "" if backup.policy[state, action] else "muted"
        if action == selected_action:
            style = "accent bold"
        outcomes = backup.get_outcomes(state, action)[:_MAX_BRANCHES]
        for k, (outcome_index, probability, reward, next_value) in enumerate(outcomes):
            continuation = " │ " if index < len(actions) - 1 else "   "
            trunk = get_branch_glyph(index, len(actions)) if k == 0 else continuation
            next_state_name = world.get_state_name(int(model.next_state[outcome_index]))
            slip = (
                f"~{ARROWS[DIRECTIONS[model.slip[outcome_index]]]}"
                if model.slip[outcome_index] != NO_SLIP
                else ""
            )
            lines.append(
                make_line(
                    "",
                    make_bold_span(root if index == k == 0 else " " * cell_len(root)),
                    Span(trunk, "faint"),
                    Span(
                        node if k == 0 else " " * cell_len(node), style, partial(on_select, action)
                    ),
                    Span(get_branch_glyph(k, len(outcomes)), "faint"),
                    f" {format_percent(probability):>5} ",
                    Span(slip.ljust(3 if world.slip else 0), "warn"),
                    f"r {format_number(reward):<4} → {next_state_name:<3.12} ",
                    "ends" if model.terminated[outcome_index] else f"V {format_number(next_value)}",
                )
            )
    return lines


def format_bellman_equations(
    backup: BellmanBackup, state: int, action: int, has_spacing: bool
) -> list[Line]:
    world, policy = backup.world, backup.policy[state]
    name, spacer = world.get_state_name(state), [make_line("")] if has_spacing else []
    actions = [candidate for candidate in backup.get_actions(state) if policy[candidate] > 0]

    def format_state_value(action_values: list[float]) -> Line:
        value = float(compute_state_values(policy[actions], np.array(action_values)))
        _, terms, result = round_weighted_sum(0, policy[actions].tolist(), action_values, value)
        products = [f"{format_rounded(p)}·{format_rounded(q, is_operand=True)}" for p, q in terms]
        return _format_equation(products, result, value, backup.v[state])

    return [
        make_line("V from Q:", make_muted_span(f"V({name}) = Σ π·Q")),
        format_state_value(backup.q[state, actions].tolist()),
        *spacer,
        make_line(
            "Q from V:",
            make_muted_span(f"{world.format_cell_name(state, action)} = Σ p·(r + γ·V')"),
        ),
        _format_action_value(backup, state, action),
        *spacer,
        make_line("V from V:", make_muted_span(f"V({name}) = Σ π·Σ p·(r + γ·V')")),
        format_state_value([backup.compute_q_from_v(state, candidate) for candidate in actions]),
    ]


def _format_action_value(backup: BellmanBackup, state: int, action: int) -> Line:
    _, probabilities, rewards, next_values = zip(*backup.get_outcomes(state, action), strict=True)
    value = drop_cancellation_error(backup.compute_q_from_v(state, action), *rewards, *next_values)

    def is_valid(*groups: RoundedGroup) -> bool:
        *outcomes, (gamma,), (result,) = groups
        terms = (p * (r + gamma * v) for p, r, v in zip(*outcomes, strict=True))
        return rounds_to(sum(terms, Decimal()), result)

    groups = [NumberGroup(probabilities, 3), NumberGroup(rewards), NumberGroup(next_values)]
    *outcomes, (gamma,), (result,) = round_equation(
        [*groups, NumberGroup([backup.gamma], 12), NumberGroup([value], is_result=True)], is_valid
    )
    terms = [
        f"{format_rounded(p)}·({format_rounded(r)}+{format_rounded(gamma)}·"
        f"{format_rounded(v, is_operand=True)})"
        for p, r, v in zip(*outcomes, strict=True)
    ]
    return _format_equation(terms, result, value, backup.q[state, action])


def _format_equation(terms: list[str], result: Decimal, value: float, table_value: float) -> Line:
    """Return the sum of `terms`, and a note if its unrounded `value` is not `table_value`."""
    agrees = np.isclose(value, table_value, rtol=1e-6, atol=1e-12, equal_nan=True)
    table_text = format_distinct_numbers(value, table_value, min_digits=4)[1]
    return make_line(
        "",
        " + ".join(terms if len(terms) <= _MAX_TERMS else [*terms[:_MAX_TERMS], "…"]),
        " = ",
        Span(format_rounded(result), "accent bold"),
        Span("" if agrees else f", but the table says {table_text}", "warn"),
    )
