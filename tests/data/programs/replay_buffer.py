import random

import gymnasium as gym
import numpy as np

random.seed(0)
env = gym.make("FrozenLake-v1", is_slippery=False)
Q = np.ones((16, 4))
alpha, gamma, epsilon = 0.2, 0.9, 0.3
memory = []
for episode in range(400):
    s, _ = env.reset(seed=episode)
    over = False
    while not over:
        a = random.randrange(4) if random.random() < epsilon else int(Q[s].argmax())
        s2, r, term, trunc, _ = env.step(a)
        memory.append((s, a, r, s2))
        for ms, ma, mr, ms2 in random.choices(memory, k=3):
            Q[ms, ma] += alpha * (mr + gamma * Q[ms2].max() - Q[ms, ma])  # here
        s, over = s2, term or trunc
