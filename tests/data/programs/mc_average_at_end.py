from collections import defaultdict
import gymnasium as gym
import numpy as np

rng = np.random.default_rng(0)
env = gym.make("Blackjack-v1")
total, count, Q = (defaultdict(lambda: np.zeros(2)) for _ in range(3))

for episode in range(2000):
    state, _ = env.reset(seed=episode)
    history, done = [], False
    while not done:
        action = int(rng.integers(2))
        history.append((state, action))
        state, reward, done, _, _ = env.step(action)
    for s, a in history:
        total[s][a] += reward
        count[s][a] += 1

for s in count:
    for a in range(2):
        Q[s][a] = total[s][a] / max(count[s][a], 1)
