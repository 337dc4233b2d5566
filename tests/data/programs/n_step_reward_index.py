import gymnasium as gym
import numpy as np

rng = np.random.default_rng(0)
env = gym.make("CliffWalking-v1", max_episode_steps=100)
Q = np.zeros((48, 4))
alpha, gamma, epsilon, n = 0.3, 0.95, 0.1, 3

def choose(state):
    if rng.random() < epsilon:
        return int(rng.integers(Q.shape[1]))
    return int(rng.choice(np.flatnonzero(Q[state] == Q[state].max())))

for episode in range(40):
    state, _ = env.reset(seed=episode)
    window, done = [], False
    while not done:
        action = choose(state)
        next_state, reward, terminated, truncated, _ = env.step(action)
        window.append((state, action, reward))
        state, done = next_state, terminated or truncated
        while len(window) == n or (done and window):
            G = sum(gamma**k * window[k][2] for k in range(1, len(window)))  # here
            G += gamma ** len(window) * Q[state].max()
            s, a, _ = window.pop(0)
            Q[s, a] += alpha * (G - Q[s, a])
