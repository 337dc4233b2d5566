import random
from collections import defaultdict

random.seed(0)

def step(state, action):
    state = max(state - 1, 0) if action == "left" else state + 1
    return state, float(state == 5)

class Agent:
    def __init__(self):
        self.q, self.alpha, self.gamma = defaultdict(float), 0.5, 0.9

    def get(self, state, action):
        return self.q[(state, action)]

    def best(self, state):
        return max([self.get(state, a) for a in ("left", "right")])

    def learn(self, state, action, after, reward):
        self.q[(state, action)] = (1 - self.alpha) * self.get(state, action) + self.alpha * (
            reward + self.gamma * self.best(after))

agent = Agent()
for episode in range(50):
    state = 0
    while state != 5:
        action = random.choice(["left", "right"])
        after, reward = step(state, action)
        agent.learn(state, action, after, reward)
        state = after
