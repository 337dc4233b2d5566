import gymnasium as gym
import numpy as np

rng = np.random.default_rng(0)
env = gym.make("CliffWalking-v1", max_episode_steps=100)
Q = np.zeros((48, 4))
alpha, gamma, epsilon = 0.3, 0.95, 0.1

def choose(state):
    if rng.random() < epsilon:
        return int(rng.integers(Q.shape[1]))
    return int(rng.choice(np.flatnonzero(Q[state] == Q[state].max())))

for episode in range(40):
    state, _ = env.reset(seed=episode)
    done = False
    while not done:
        action = choose(state)
        next_state, reward, terminated, truncated, _ = env.step(action)
        weights = np.full(4, epsilon / 4)
        weights[np.argmax(Q[state])] += 1 - epsilon  # here
        target = reward + gamma * (weights @ Q[next_state])
        Q[state, action] += alpha * (target - Q[state, action])
        state, done = next_state, terminated or truncated
