from collections import defaultdict

import gymnasium as gym
import numpy as np

rng = np.random.default_rng(0)
env = gym.make("Blackjack-v1")
env.reset(seed=4)
result = env.step(0)
env = gym.wrappers.RecordEpisodeStatistics(env)
Q = defaultdict(lambda: np.zeros(2))
alpha, gamma, epsilon = 0.1, 0.9, 0.3
for _ in range(500):
    s, _ = env.reset()
    term = False
    while not term:
        a = int(rng.integers(2) if rng.random() < epsilon else Q[s].argmax())
        s2, r, term, _, _ = env.step(a)
        Q[s][a] += alpha * (r + gamma * Q[s2].max() * (not term) - Q[s][a])
        s = s2
