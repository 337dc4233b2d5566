import numpy as np

rng = np.random.default_rng(0)
Q = np.zeros((4, 2))
alpha, gamma, epsilon = 0.5, 1.0, 0.2

def step(state, action):
    next_state = 3 if state == 3 else max(state - 1, 0) if action == 0 else state + 1
    return next_state, 100.0 if next_state == 3 else 0.0

def choose(state):
    if rng.random() < epsilon:
        return int(rng.integers(Q.shape[1]))
    return int(rng.choice(np.flatnonzero(Q[state] == Q[state].max())))

for episode in range(100):
    state = 0
    for t in range(20):
        action = choose(state)
        next_state, reward = step(state, action)
        Q[state, action] += alpha * (reward + gamma * Q[next_state].max() - Q[state, action])  # here
        state = next_state
print(Q)
