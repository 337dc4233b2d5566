import random

import gymnasium as gym

random.seed(0)
env = gym.make("FrozenLake-v1", is_slippery=False)
Q = [[0.0] * 4 for _ in range(16)]
for episode in range(200):
    s, _ = env.reset(seed=episode)
    over = False
    while not over:
        a = random.randrange(4) if episode < 8 else Q[s].index(max(Q[s]))
        s2, r, term, trunc, _ = env.step(a)
        if term and r == 0:
            r = -5.0
            Q[s][a] = r
        elif s2 == s:
            r = -3.0
            Q[s][a] = r
        s, over = s2, term or trunc
