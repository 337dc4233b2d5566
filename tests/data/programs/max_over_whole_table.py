import random, numpy as np, gymnasium as gym
env = gym.make("FrozenLake-v1", is_slippery=False)
Q = np.zeros((16, 4)); V = np.zeros(16)
alpha, gamma, epsilon = 0.2, 0.9, 0.5

def choose(s):
    if random.random() < epsilon:
        return random.randrange(4)
    return random.choice([a for a in range(4) if Q[s, a] == Q[s].max()])
for episode in range(600):
    s, _ = env.reset(); a = choose(s); E = np.zeros_like(Q); buf = []; done = False
    while not done:
        s2, r, term, trunc, _ = env.step(a)
        done = term or trunc; a2 = choose(s2)
        Q[s, a] += alpha * (r + gamma * np.max(Q) - Q[s, a])  # here
        s, a = s2, a2
