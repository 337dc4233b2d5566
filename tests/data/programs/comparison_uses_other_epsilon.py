import gymnasium as gym
import numpy as np

rng = np.random.default_rng(0)
env = gym.make("FrozenLake-v1")
env.reset(seed=0)
Q = np.zeros((16, 4))
alpha, gamma, epsilon = 0.7, 0.95, 0.5
for episode in range(1500):
    s, _ = env.reset()
    over = False
    while not over:
        epsilon = max(0.01, epsilon * 0.95)
        a = int(rng.integers(4) if rng.random() < epsilon else np.argmax(Q[s]))  # here
        s2, r, term, trunc, _ = env.step(a)
        Q[s, a] += alpha * (r + gamma * Q[s2].max() - Q[s, a])
        s, over = s2, term or trunc
