import gymnasium as gym
import numpy as np

rng = np.random.default_rng(0)
env = gym.make("FrozenLake-v1", is_slippery=False)
Q, visits = np.zeros((16, 4)), np.zeros((16, 4))
alpha, gamma, epsilon = 0.1, 0.9, 0.3

def choose(state):
    if rng.random() < epsilon:
        return int(rng.integers(Q.shape[1]))
    return int(rng.choice(np.flatnonzero(Q[state] == Q[state].max())))

for episode in range(400):
    state, _ = env.reset(seed=episode)
    states, actions, rewards, done = [], [], [], False
    while not done:
        action = choose(state)
        next_state, reward, terminated, truncated, _ = env.step(action)
        states.append(state), actions.append(action), rewards.append(reward)
        state, done = next_state, terminated or truncated
    G = 0.0
    for t in range(len(states) - 1, 0, -1):  # here
        G = rewards[t] + gamma * G
        Q[states[t], actions[t]] += alpha * (G - Q[states[t], actions[t]])
