import numpy as np

np.random.seed(1)
Q = np.zeros((8, 2))
alpha, gamma, epsilon = 0.1, 0.9, 0.1

def step(state, action):
    state = max(state - 1, 0) if action == 0 else state + 1
    return state, 10.0 if state == 7 else -1.0, state == 7

def choose(state):
    weights = np.full(2, epsilon / 2)
    weights[np.argmax(Q[state])] += 1 - epsilon
    return np.random.choice(2, p=weights)

for episode in range(200):
    state, done = 0, False
    while not done:
        action = choose(state)
        next_state, reward, done = step(state, action)
        Q[state, action] += alpha * (reward + gamma * Q[next_state].max() - Q[state, action])
        state = next_state
