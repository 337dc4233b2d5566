"""Blackjack, the gambler's problem and Gaussian rewards, against Gymnasium and published values."""

from collections import Counter

import gymnasium
import numpy as np
import pytest
from scipy.stats import chisquare, kstest

from agent import check, solve
from envs import InputError, make_world
from envs.blackjack import HIT, SHAPE, STICK
from tests.helpers import make_run, parse_world, record_steps


def encode_observation(observation):
    return int(np.ravel_multi_index(observation, SHAPE))


def test_blackjack_returns_match_published_values():
    assert solve("blackjack").start_value == pytest.approx(-0.043113, abs=1e-6)
    solution = solve("Blackjack-v1", gamma=1, policy="stick-on-20")
    assert solution.start_value == pytest.approx(-0.350111, abs=1e-6)
    assert solution.v[encode_observation((13, 2, 1))] == pytest.approx(-0.2772, abs=1e-4)


@pytest.mark.parametrize(("sab", "natural"), [(True, False), (False, True), (False, False)])
def test_blackjack_outcomes_match_gymnasium(sab, natural):
    """Compare the joint distribution of (first observation, action, next observation, reward)."""
    world = make_world("Blackjack-v1", {"sab": sab, "natural": natural})
    model, expected, observed = world.model, Counter(), Counter()
    for state, start_probability in enumerate(model.get_start_distribution()):
        shown_state = world.hidden_states.get(state, state)
        for action in (STICK, HIT) if start_probability else ():
            for i in model.get_outcome_indices(state, action):
                next_state = None if model.terminated[i] else int(model.next_state[i])
                key = shown_state, action, next_state, model.reward[i]
                expected[key] += start_probability * model.probability[i] / 2
    env, sample_count = gymnasium.make("Blackjack-v1", sab=sab, natural=natural).unwrapped, 30_000
    env.reset(seed=0)
    for index in range(sample_count):
        state = encode_observation(env.reset()[0])
        observation, reward, terminated, *_ = env.step(index % 2)
        observed[
            state, index % 2, None if terminated else encode_observation(observation), reward
        ] += 1
    assert set(observed) <= set(expected)
    # Grouping keeps the expected counts large enough for the test.
    for get_group in (lambda key: (key[0] // 22, key[1], key[3]), lambda key: key[2] or 0):
        totals = [Counter(), Counter()]
        for key, probability in expected.items():
            totals[0][get_group(key)] += observed[key]
            totals[1][get_group(key)] += probability * sample_count
        assert chisquare(*(list(total.values()) for total in totals)).pvalue > 0.001


def test_gymnasium_shaped_blackjack_table_is_checked_exactly():
    q = solve("blackjack").q.reshape(*SHAPE, 2).copy()
    q[31] = 0  # Gymnasium never shows the state of a natural.
    report = check(q, "Blackjack-v1", gamma=1)
    assert report.max_error < 1e-12 and report.expected_return == pytest.approx(-0.043113, abs=1e-6)


def test_gambler_values_match_published_values():
    assert solve("gambler").v[[25, 50, 75]] == pytest.approx([0.16, 0.4, 0.64])
    assert make_world("gambler").get_available_actions(97) == [0, 1, 2]


def test_gaussian_rewards_are_normal(disable_jit):
    steps = record_steps(make_run("maximization-bias", epsilon=1), 6000)
    rewards = [step.reward for step in steps if step.state == 1]
    assert kstest(rewards, "norm", (-0.1, 1)).pvalue > 0.001
    assert solve("maximization-bias").q[0, :2] == pytest.approx([-0.1, 0])


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ('states.a.go = { to = "end", deviation = -1 }\nendings.end = "end"', "deviation"),
        ("gambler = { goal = 10, start = 10 }", "0 < start < goal"),
        ("gambler = { goal = 1000000 }", "0 < start < goal"),
        ('map = "SG"\nboard = "pie"', 'board can only be "line"'),
    ],
)
def test_invalid_world_file_is_rejected(text, expected_message):
    with pytest.raises(InputError, match=expected_message):
        parse_world(('start = "a"\n' if "states" in text else "") + text)
