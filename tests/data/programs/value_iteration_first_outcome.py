import gymnasium as gym
import numpy as np

env = gym.make("FrozenLake-v1")
P, gamma = env.unwrapped.P, 0.9
V, policy = np.zeros(16), np.zeros(16, dtype=int)

for sweep in range(100):
    for s in range(16):
        values = []
        for a in range(4):
            p, s2, r, _ = P[s][a][0]  # here
            values.append(p * (r + gamma * V[s2]))
        V[s], policy[s] = max(values), np.argmax(values)

state, _ = env.reset(seed=0)
done = False
while not done:
    state, reward, terminated, truncated, _ = env.step(policy[state])
    done = terminated or truncated
