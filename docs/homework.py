"""A homework program for the corridor, with one bug. Lesson 8 plays its recording."""

import random

import numpy as np


def step(state, move):
    after = max(0, state + (1 if move == 1 else -1))
    return after, int(after == 5), after == 5


Q = np.zeros((6, 2))
alpha, gamma, epsilon = 0.5, 0.9, 0.3
for _ in range(30):
    state, done = 0, False
    while not done:
        if random.random() < epsilon or not Q[state].any():
            move = random.randrange(2)
        else:
            move = np.argmax(Q[state])
        after, reward, done = step(state, move)
        best = np.argmax(Q[after])
        target = reward + gamma * best
        Q[state, move] += alpha * (target - Q[state, move])
        state = after
