import numpy as np

rng = np.random.default_rng(0)
Q = np.zeros((6, 2))
alpha, gamma = 0.2, 0.9

for episode in range(100):
    state = 0
    while state != 5:
        action = int(rng.integers(2))
        next_state = max(state - 1, 0) if action == 0 else state + 1
        reward = 1.0 if next_state == 5 else 0.0
        Q[state, action] += alpha * (reward + gamma * Q[next_state].max() - Q[state, action])
        state = next_state
