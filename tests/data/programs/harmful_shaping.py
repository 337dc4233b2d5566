import gymnasium as gym
import numpy as np

rng = np.random.default_rng(1)
env = gym.make("FrozenLake-v1")
env.reset(seed=0)
Q = np.zeros((16, 4))
alpha, gamma = 0.8, 0.9
for episode in range(1500):
    epsilon = 0.99**episode
    s, _ = env.reset()
    over = False
    while not over:
        a = int(rng.integers(4) if rng.random() < epsilon else Q[s].argmax())
        s2, r, term, trunc, _ = env.step(a)
        if a in (1, 2):
            r += 0.2
        else:
            r -= 0.2  # here
        Q[s, a] += alpha * (r + gamma * Q[s2].max() - Q[s, a])
        s, over = s2, term or trunc
