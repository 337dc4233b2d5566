import gymnasium as gym
import numpy as np

rng = np.random.default_rng(0)
env = gym.make("Taxi-v4")
Q = np.zeros((500, 6))
alpha, gamma, epsilon = 0.5, 0.95, 0.1
for episode in range(100):
    s, info = env.reset(seed=episode)
    over = False
    while not over:
        legal = np.flatnonzero(info["action_mask"])
        a = int(rng.choice(legal) if rng.random() < epsilon else legal[Q[s, legal].argmax()])
        s2, r, term, trunc, info = env.step(a)
        Q[s, a] += alpha * (r + gamma * Q[s2].max() * (not term) - Q[s, a])  # here
        s, over = s2, term or trunc
