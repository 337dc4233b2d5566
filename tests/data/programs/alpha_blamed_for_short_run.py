import gymnasium as gym
import numpy as np

rng = np.random.default_rng(1)
env = gym.make("FrozenLake-v1", map_name="8x8")
env.reset(seed=1)
Q = np.zeros((64, 4))
alpha, gamma = 0.9, 0.9
for episode in range(1000):
    epsilon = 1 - episode / 10000
    s, _ = env.reset()
    over = False
    while not over:
        a = int(rng.integers(4) if rng.random() < epsilon else Q[s].argmax())
        s2, r, term, trunc, _ = env.step(a)
        Q[s, a] += alpha * (r + gamma * Q[s2].max() - Q[s, a])
        s, over = s2, term or trunc
