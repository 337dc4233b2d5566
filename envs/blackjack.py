"""The exact model of Gymnasium's Blackjack-v1. Sutton & Barto, example 5.1.

Cards come from an infinite deck. States are numbered as Gymnasium's observations
(player's sum, dealer's card, usable ace) are, in C order.

A natural, which is 21 with the first two cards, pays more than any other 21, but its observation
is the same. The model gives it a hidden state, at the index of the impossible soft 31.
"""

from collections import defaultdict
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from envs.model import GOAL, HOLE, NO_EVENT, build_model
from envs.world import World

STICK, HIT = 0, 1
SHAPE = 32, 11, 2
DEALER_CARDS = range(1, 11)
_CARD_PROBABILITIES = {card: (4 if card == 10 else 1) / 13 for card in range(1, 11)}
_DEALER_STICK_SUM = 17
_NATURAL_SUM = 31  # With a usable ace, this sum stands for a natural.
_BUST, _DEALER_NATURAL = 0, 22  # Dealer scores, besides the sums from 17 to 21.


class Hand(NamedTuple):
    total: int = 0
    has_usable_ace: bool = False

    def add_card(self, card: int) -> "Hand":
        hard_total = self.total - 10 * self.has_usable_ace + card
        has_usable_ace = (self.has_usable_ace or card == 1) and hard_total + 10 <= 21
        return Hand(hard_total + 10 * has_usable_ace, has_usable_ace)


def encode_state(hand: Hand, dealer_card: int) -> int:
    return (hand.total * SHAPE[1] + dealer_card) * SHAPE[2] + hand.has_usable_ace


def decode_state(state: int) -> tuple[Hand, int]:
    total, dealer_card, has_usable_ace = map(int, np.unravel_index(state, SHAPE))
    return Hand(total, bool(has_usable_ace)), dealer_card


def get_adjacent_state(state: int, sum_offset: int, dealer_offset: int) -> int:
    """Return a neighbour on two charts side by side, of which the first has a usable ace."""
    hand, dealer_card = decode_state(state)
    column = dealer_card - 1 + len(DEALER_CARDS) * (not hand.has_usable_ace) + dealer_offset
    chart, dealer_index = divmod(min(max(column, 0), 2 * len(DEALER_CARDS) - 1), len(DEALER_CARDS))
    total = min(max(hand.total + sum_offset, 4 if chart else 12), 21)
    return encode_state(Hand(total, chart == 0), dealer_index + 1)


def add_blackjack_model(world: World, is_sab: bool, pays_natural_bonus: bool) -> World:
    """Return `world` with the model for Gymnasium's `sab` and `natural` options."""
    start, outcomes = np.zeros(world.n_states), []
    for dealer_card, dealer_probability in _CARD_PROBABILITIES.items():
        for first, first_probability in _CARD_PROBABILITIES.items():
            for second, second_probability in _CARD_PROBABILITIES.items():
                hand = Hand().add_card(first).add_card(second)
                hand = Hand(_NATURAL_SUM, True) if hand.total == 21 else hand
                probability = dealer_probability * first_probability * second_probability
                start[encode_state(hand, dealer_card)] += probability
        hands = [Hand(total) for total in range(4, 22)]
        hands += [Hand(total, True) for total in (*range(12, 22), _NATURAL_SUM)]
        for hand in hands:
            state, is_natural = encode_state(hand, dealer_card), hand.total == _NATURAL_SUM
            hand = Hand(21, True) if is_natural else hand
            rewards = _compute_stick_rewards(
                hand.total, dealer_card, is_natural and is_sab, is_natural and pays_natural_bonus
            )
            outcomes += [(2 * state + STICK, p, state, r, True) for r, p in rewards.items()]
            for card, probability in _CARD_PROBABILITIES.items():
                next_hand = hand.add_card(card)
                next_state, is_bust = encode_state(next_hand, dealer_card), next_hand.total > 21
                outcomes.append((2 * state + HIT, probability, next_state, -is_bust, is_bust))

    cell, probabilities, next_states, reward, terminated = np.array(sorted(outcomes)).T
    event = np.select([reward > 0, reward < 0], [GOAL, HOLE], NO_EVENT)
    hidden_states = {
        encode_state(Hand(_NATURAL_SUM, True), card): encode_state(Hand(21, True), card)
        for card in DEALER_CARDS
    }
    sums = np.arange(world.n_states) // (SHAPE[1] * SHAPE[2])

    def get_state_name(state: int) -> str:
        hand, dealer_card = decode_state(state)
        total = "BJ" if state in hidden_states else hand.total
        return f"{total},{dealer_card},{hand.has_usable_ace:d}"

    return replace(
        world,
        model=build_model(start, 2, cell, probabilities, next_states, reward, terminated, event),
        no_model_reason="",
        get_state_name=get_state_name,
        hidden_states=hidden_states,
        named_policies={
            f"stick-on-{total}": np.where(sums >= total, STICK, HIT) for total in range(12, 22)
        },
        board="blackjack",
        defaults={**world.defaults, "gamma": 1.0},
        event_names={"goal": "win", "hole": "loss"},
    )


def _compute_stick_rewards(
    total: int, dealer_card: int, always_wins: bool, has_bonus: bool
) -> dict[float, float]:
    """Return each reward's probability. `always_wins` holds unless the dealer has a natural."""
    rewards: dict[float, float] = defaultdict(float)
    for score, probability in _compute_dealer_scores(Hand().add_card(dealer_card), True).items():
        reward = float(np.sign(total - min(score, 21)))
        if always_wins:
            reward = float(score != _DEALER_NATURAL)
        elif has_bonus and reward == 1:
            reward = 1.5
        rewards[reward] += probability
    return rewards


@cache
def _compute_dealer_scores(hand: Hand, has_one_card: bool) -> dict[int, float]:
    """Return the probability of each final score of a dealer who holds `hand`."""
    if hand.total >= _DEALER_STICK_SUM:
        return {hand.total if hand.total <= 21 else _BUST: 1.0}
    scores: dict[int, float] = defaultdict(float)
    for card, card_probability in _CARD_PROBABILITIES.items():
        next_hand = hand.add_card(card)
        if has_one_card and next_hand.total == 21:
            scores[_DEALER_NATURAL] += card_probability
            continue
        for score, probability in _compute_dealer_scores(next_hand, False).items():
            scores[score] += card_probability * probability
    return scores
