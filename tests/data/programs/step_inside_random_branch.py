import gymnasium as gym
import numpy as np

rng = np.random.default_rng(0)
env = gym.make("FrozenLake-v1", is_slippery=False)
Q = np.zeros((16, 4))
alpha, gamma, epsilon = 0.5, 0.9, 1.0
for episode in range(600):
    s, _ = env.reset(seed=episode)
    for _ in range(60):
        if rng.random() >= epsilon:
            a = int(Q[s].argmax())
        else:
            a = int(rng.integers(4))
            s2, r, term, trunc, _ = env.step(a)  # here
            Q[s, a] += alpha * (r + gamma * Q[s2].max() - Q[s, a])
            s = s2
            if term or trunc:
                break
    epsilon = max(0.1, epsilon * 0.99)
