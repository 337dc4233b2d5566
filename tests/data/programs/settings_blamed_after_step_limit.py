import gymnasium as gym
import numpy as np

rng = np.random.default_rng(0)
env = gym.make("CliffWalking-v1")
Q = np.zeros((48, 4))
alpha, gamma, epsilon = 0.5, 0.9, 0.1
for episode in range(500):
    s, _ = env.reset(seed=episode)
    while True:
        a = int(rng.integers(4) if rng.random() < epsilon else Q[s].argmax())
        s2, r, term, _, _ = env.step(a)
        if term:
            break  # here
        Q[s, a] += alpha * (r + gamma * Q[s2].max() - Q[s, a])
        s = s2
