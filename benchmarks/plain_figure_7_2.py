"""Figure 7.2 as a plain Python loop: the pseudocode of Sutton & Barto, section 7.1, on lists."""

import math
import random
import sys

STATE_COUNT, EPISODES, GAMMA = 19, 10, 1.0
N_VALUES = [2**power for power in range(10)]
ALPHAS = [0.05, *(tenths / 10 for tenths in range(1, 11))]
EXACT_V = [state / 10 - 1 for state in range(STATE_COUNT + 2)]


def run_episode(v, n, alpha):
    states, rewards, end = [10], [0.0], math.inf
    for t in range(sys.maxsize):
        if t < end:
            states.append(states[t] + (1 if random.random() < 0.5 else -1))
            rewards.append({0: -1.0, STATE_COUNT + 1: 1.0}.get(states[-1], 0.0))
            if rewards[-1]:
                end = t + 1
        if (tau := t - n + 1) >= 0:
            target = 0.0
            for i in range(tau + 1, min(tau + n, end) + 1):
                target += GAMMA ** (i - tau - 1) * rewards[i]
            if tau + n < end:
                target += GAMMA**n * v[states[tau + n]]
            v[states[tau]] += alpha * (target - v[states[tau]])
        if tau == end - 1:
            return


def compute_mean_error(n, alpha, run_count):
    total = 0.0
    for _ in range(run_count):
        v = [0.0] * (STATE_COUNT + 2)
        for _ in range(EPISODES):
            run_episode(v, n, alpha)
            errors = (v[state] - EXACT_V[state] for state in range(1, STATE_COUNT + 1))
            total += math.sqrt(sum(error**2 for error in errors) / STATE_COUNT)
    return total / (run_count * EPISODES)
