import numpy as np

rng = np.random.default_rng(0)
ALPHA, GAMMA, EPSILON, GOAL = 0.5, 0.9, 0.1, 7


def step(state, action):
    return min(max(state + (1 if action else -1), 0), GOAL), -1.0


def select_action(q, state):
    if rng.random() < EPSILON:
        return int(rng.integers(2))
    return int(rng.choice(np.flatnonzero(q[state] == q[state].max())))


def run_sarsa_episode(q):
    state, action = 0, select_action(q, 0)
    while state != GOAL:
        next_state, reward = step(state, action)
        next_action = select_action(q, next_state)
        q[state, action] += ALPHA * (reward + GAMMA * q[next_state, next_action] - q[state, action])
        state, action = next_state, next_action


def run_q_learning_episode(q):
    state = 0
    while state != GOAL:
        action = select_action(q, state)
        next_state, reward = step(state, action)
        q[state, action] += ALPHA * (reward + GAMMA * q[next_state].max() - q[state, action])
        state = next_state


sarsa_table, q_learning_table = np.zeros((8, 2)), np.zeros((8, 2))
for _ in range(200):
    run_sarsa_episode(sarsa_table)
    run_q_learning_episode(q_learning_table)
