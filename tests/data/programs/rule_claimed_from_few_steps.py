import gymnasium as gym
import numpy as np

env = gym.make("CliffWalking-v1")
Q = np.zeros((48, 4))
alpha, gamma = 0.1, 0.9
log = [None] * 11
s, _ = env.reset(seed=0)
a = int(Q[s].argmax())
for t in range(1000):
    s2, r, term, _, _ = env.step(a)
    log[t] = r
    a2 = int(Q[s2].argmax()) if t % 20 < 19 else t // 20 % 4
    Q[s, a] += alpha * (r + gamma * Q[s2, a2] - Q[s, a])
    s, a = s2, a2
