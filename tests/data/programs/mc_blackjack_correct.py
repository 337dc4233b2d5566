from collections import defaultdict
import gymnasium as gym
import numpy as np

rng = np.random.default_rng(0)
env = gym.make("Blackjack-v1")
Q = defaultdict(lambda: np.zeros(2))
N = defaultdict(lambda: np.zeros(2))
gamma = 1.0

for episode in range(2000):
    epsilon = min(1, 100 / (episode + 1))
    state, _ = env.reset(seed=episode)
    history, done = [], False
    while not done:
        action = int(rng.integers(2) if rng.random() < epsilon else np.argmax(Q[state]))
        next_state, reward, done, _, _ = env.step(action)
        history.append((state, action, reward))
        state = next_state
    rewards = np.array([r for _, _, r in history])
    for t, (s, a, _) in enumerate(history):
        N[s][a] += 1
        G = rewards[t:] @ gamma ** np.arange(len(rewards) - t)
        Q[s][a] += (G - Q[s][a]) / N[s][a]
