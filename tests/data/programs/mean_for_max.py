import gymnasium as gym
import numpy as np
env = gym.make("FrozenLake-v1", is_slippery=False)
rng = np.random.default_rng(0)
Q = np.zeros((16, 4))
alpha, gamma, epsilon = 0.5, 0.9, 0.3
def choose(s):
    if rng.random() < epsilon:
        return int(rng.integers(4))
    return int(rng.choice(np.flatnonzero(Q[s] == Q[s].max())))
for ep in range(600):
    s, _ = env.reset()
    done = False
    while not done:
        a = choose(s)
        s2, r, term, trunc, _ = env.step(a)
        done = term or trunc
        target = r + gamma * np.mean(Q[s2]) * (not term)  # here
        Q[s, a] += alpha * (target - Q[s, a])
        s = s2
print(Q)
