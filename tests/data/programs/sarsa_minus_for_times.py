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
    action, done = choose(state), False
    while not done:
        next_state, reward, terminated, truncated, _ = env.step(action)
        next_action = choose(next_state)
        target = reward + gamma - Q[next_state, next_action] * (not terminated)  # here
        Q[state, action] += alpha * (target - Q[state, action])
        state, action, done = next_state, next_action, terminated or truncated
