import gymnasium as gym
import numpy as np

np.random.seed(0)
env = gym.make("CliffWalking-v1")
Q = np.zeros((48, 4))
nu = 0.1
gamma = 0.9
epsilon = 0.1


def pick(row, epsilon):
    if np.random.rand() < epsilon:
        return np.random.randint(4)
    return row.argmax()


for episode in range(60):
    s, _ = env.reset(seed=episode)
    term = False
    while not term:
        a = pick(Q[s], epsilon)
        s2, r, term, _, _ = env.step(a)
        Q[s, a] += nu * (r + gamma * Q[s2].max() - Q[s, a])
        s = s2
