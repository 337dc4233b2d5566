"""Sentences for a move's grade and a round's result."""

from fractions import Fraction

from agent.analysis.formatting import format_count, format_number, format_percent
from agent.analysis.grading import (
    BEST,
    CLOSE,
    MISTAKE,
    WEAK,
    Grade,
    GradingReference,
    compute_hole_probabilities,
    get_next_state_probabilities,
)
from agent.debugger.episode_statistics import TIMED_OUT
from agent.debugger.game import DRAWN, LOST, WON, compute_round_result
from agent.debugger.turns import PlayerState, Turn
from agent.solver.tolerances import METRIC_TOLERANCE
from envs import World
from envs.model import DIRECTIONS, GOAL, HOLE, NO_SLIP
from tui.formatting.numbers import format_distinct_numbers
from tui.formatting.spans import Span
from tui.formatting.updates import describe_end_reason

GRADE_LABELS = {
    BEST: Span("the best move", "good bold"),
    CLOSE: Span("nearly as good as the best", "good bold"),
    WEAK: Span("not the best move", "accent bold"),
    MISTAKE: Span("a mistake", "bad bold"),
}
SHORT_GRADE_LABELS = {
    BEST: "Best",
    CLOSE: "Nearly the best",
    WEAK: "Not the best",
    MISTAKE: "A mistake",
}
GRADE_SYMBOLS = {
    BEST: Span("✓", "good"),
    CLOSE: Span("~", "good"),
    WEAK: Span("?", "accent bold"),
    MISTAKE: Span("✗", "bad bold"),
}
_NUMBER_WORDS = ["", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"]


def describe_hazard(world: World) -> str:
    return {"hole": "a hole", "cliff": "a fall"}.get(
        world.get_event_name("hole"), world.get_event_name("hole")
    )


def _describe_frequency(probability: float) -> str:
    fraction = Fraction(probability).limit_denominator(10)
    if abs(fraction - probability) > 1e-6:
        return f"{format_percent(probability)} of the time"
    if fraction.denominator == 1:
        return "every time"
    times = "time" if fraction.numerator == 1 else "times"
    return f"{_NUMBER_WORDS[fraction.numerator]} {times} in {_NUMBER_WORDS[fraction.denominator]}"


def explain_grade(reference: GradingReference, turn: Turn, grade: Grade) -> str:
    world = reference.world
    state, chosen, best = turn.state, turn.action, grade.best_action
    risk, state_name = compute_hole_probabilities(world, state), world.get_state_name(state)
    chosen_phrase, best_name = (
        f"{world.actions[chosen]} from {state_name}",
        world.actions[best],
    )
    if grade.level == BEST:
        available = world.action_mask[state]
        if available.sum() == 1:
            return f"{chosen_phrase} is the only move there."
        if not risk[chosen] and (risk[available] == 0).sum() == 1:
            return f"{chosen_phrase} is the only move with no chance of {describe_hazard(world)}."
        if reference.values.greedy_mask[state].sum() > 1:
            return f"{chosen_phrase} is as good as any other move."
        return f"{chosen_phrase} is truly better than any other move."
    if risk[chosen] > risk[best] + METRIC_TOLERANCE:
        danger = f"{chosen_phrase} ends in {describe_hazard(world)}"
        if risk[best]:
            return f"{danger} {risk[chosen]:.0%} of the time, and {best_name} {risk[best]:.0%}."
        return f"{danger} {_describe_frequency(risk[chosen])}. {best_name.capitalize()} never does."
    if list(get_next_state_probabilities(world, state, chosen)) == [state]:
        return f"{chosen_phrase} gets you nowhere. {best_name.capitalize()} is better."
    # The reference values would not match the values on screen.
    if not reference.uses_run_settings:
        return f"{chosen_phrase} is less likely than {best_name} to win the round."
    chosen_value, best_value = format_distinct_numbers(*reference.values.q[state, [chosen, best]])
    verb = " is worth" if best_name[-1:].isdigit() else ""  # Keeps two numbers apart.
    return f"{chosen_phrase} is truly worth {chosen_value}, and {best_name}{verb} {best_value}."


def describe_luck(turn: Turn, grade: Grade) -> str:
    slipped = "" if turn.slip == NO_SLIP else f"the ice took you {DIRECTIONS[turn.slip]}"
    if grade.is_lucky is None:
        return ""
    phrase = "Chance was on your side" if grade.is_lucky else "Chance was against you"
    return f"{phrase}: {slipped}." if slipped else f"{phrase}."


def format_round_status(
    world: World, player_state: PlayerState, has_won: bool, available_width: int
) -> Span:
    if not player_state.has_ended:
        return Span(f"step {player_state.steps}", "muted")
    if not world.has_goal:
        return Span(
            format_number(player_state.total_reward, 3), "good bold reverse" if has_won else ""
        )
    if player_state.end_reason == GOAL:
        steps = f" in {player_state.steps}" if available_width >= 10 else ""
        return Span(f"won{steps}", "good bold") if has_won else Span(f"goal{steps}", "good")
    labels = {HOLE: "hole" if world.get_event_name("hole") == "hole" else "fail", TIMED_OUT: "slow"}
    return Span(labels.get(player_state.end_reason, "miss"), "bad")


def describe_round(world: World, turn: Turn) -> list[Span]:
    player, opponent = turn.player, turn.opponent
    is_decided_by_return = not world.has_goal
    if opponent and player.end_reason == opponent.end_reason == GOAL:
        is_decided_by_return |= player.total_reward != opponent.total_reward

    def describe_player(player_state: PlayerState) -> str:
        return_phrase = (
            f" for {format_number(player_state.total_reward)}" if is_decided_by_return else ""
        )
        return (
            f"{describe_end_reason(world, player_state.end_reason)} in "
            f"{format_count(player_state.steps, 'step')}{return_phrase}"
        )

    if not opponent:
        return [Span(f"You {describe_player(player)}.", "bold")]
    verdict = {
        WON: Span("Your round. ", "good bold"),
        DRAWN: Span("A draw. ", "bold"),
        LOST: Span("The rival's round. ", "slip bold"),
    }[compute_round_result(world, player, opponent)]
    return [verdict, Span(f"You {describe_player(player)}. The rival {describe_player(opponent)}.")]
