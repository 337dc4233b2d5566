import gymnasium as gym
import numpy as np

rng = np.random.default_rng(0)
env = gym.make("FrozenLake-v1", is_slippery=False)
Q, traces = np.zeros((16, 4)), np.zeros((16, 4))
alpha, gamma, epsilon, decay = 0.1, 0.95, 0.2, 0.9

def choose(state):
    if rng.random() < epsilon:
        return int(rng.integers(Q.shape[1]))
    return int(rng.choice(np.flatnonzero(Q[state] == Q[state].max())))

for episode in range(400):
    state, _ = env.reset(seed=episode)
    action, done = choose(state), False
    while not done:
        next_state, reward, terminated, truncated, _ = env.step(action)
        next_action = choose(next_state)
        error = reward + gamma * Q[next_state, next_action] - Q[state, action]
        traces[state, action] += 1
        Q += alpha * error * traces  # here
        traces *= gamma * decay
        state, action, done = next_state, next_action, terminated or truncated
