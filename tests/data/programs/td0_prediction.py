import gymnasium as gym
import numpy as np

rng = np.random.default_rng(0)
env = gym.make("FrozenLake-v1")
V = np.zeros(16)
alpha, gamma = 0.1, 0.9

for episode in range(400):
    state, _ = env.reset(seed=episode)
    done = False
    while not done:
        next_state, reward, terminated, truncated, _ = env.step(int(rng.integers(4)))
        V[state] += alpha * (reward + gamma * V[next_state] - V[state])
        state, done = next_state, terminated or truncated
