"""Correct programs of every algorithm of a first course, each in more than one style.

`#!` marks the lines that compute the update, which the mutation test changes.
"""

_LEARNER_HEADER = """\
import random
from collections import defaultdict
import gymnasium as gym
import numpy as np
env = gym.make("FrozenLake-v1", desc=["SFF", "FHF", "FFG"], success_rate=0.8, reward_schedule=(5, -2, -0.25))
env.reset(seed=0)
alpha, gamma, epsilon = 0.3, 0.9, 0.4
def choose(values):
    if random.random() < epsilon:
        return random.randrange(4)
    return random.choice([a for a in range(4) if values[a] == max(values)])
def play(policy):
    s, done, steps = env.reset()[0], False, []
    while not done:
        a = policy(s)
        s2, r, done, _, _ = env.step(a)
        steps.append((s, a, r))
        s = s2
    return steps
"""
_PLANNER_HEADER = """\
import gymnasium as gym
import numpy as np
env = gym.make("FrozenLake-v1", desc=["SFF", "FHF", "FFG"], success_rate=0.8, reward_schedule=(5, -2, -0.25))
P, gamma = env.unwrapped.P, 0.9
"""


def _make_step_loop(setup, update, start="", values="Q[s]"):
    """Return a loop that chooses each action one step ahead, and runs `update` after each step."""
    update = "\n".join(" " * 8 + line for line in update.split("\n"))
    return f"""{_LEARNER_HEADER}{setup}
for episode in range(40):
    s, done = env.reset()[0], False
    a = choose({values}){start}
    while not done:
        s2, r, done, _, _ = env.step(a)
        a2 = choose({values.replace("[s]", "[s2]")})
{update}
        s, a = s2, a2
"""


_ARRAY, _LISTS = "Q = np.zeros((9, 4))", "Q = [[0] * 4 for _ in range(9)]"
_RANDOM = "[0] * 4"

# Values are (rule, source).
PROGRAMS = {
    "q-learning, one line": (
        "q-learning",
        _make_step_loop(_ARRAY, "Q[s, a] += alpha * (r + gamma * np.max(Q[s2]) - Q[s, a])  #!"),
    ),
    "q-learning, named parts": (
        "q-learning",
        _make_step_loop(
            _LISTS,
            "best = max(Q[s2])  #!\ntarget = r + gamma * best  #!\nerror = target - Q[s][a]  #!\n"
            "Q[s][a] = Q[s][a] + alpha * error  #!",
        ),
    ),
    "q-learning, class": (
        "q-learning",
        _make_step_loop(
            """\
class Agent:
    def __init__(self):
        self.q, self.alpha, self.gamma = {}, alpha, gamma
    def __getitem__(self, s):
        return [self.q.get((s, a), 0) for a in range(4)]
    def learn(self, s, a, r, s2):
        old = self.q.get((s, a), 0)
        target = r + self.gamma * max(self[s2])  #!
        self.q[s, a] = (1 - self.alpha) * old + self.alpha * target  #!
Q = Agent()""",
            "Q.learn(s, a, r, s2)",
        ),
    ),
    "q-learning, assignment expression": (
        "q-learning",
        _make_step_loop(_ARRAY, "Q[s, a] += alpha * ((target := r + 0.9 * max(Q[s2])) - Q[s, a])"),
    ),
    "sarsa, array": (
        "sarsa",
        _make_step_loop(
            _ARRAY, "Q[s, a] = (1 - alpha) * Q[s, a] + alpha * (r + gamma * Q[s2, a2])  #!"
        ),
    ),
    "sarsa, dict": (
        "sarsa",
        _make_step_loop(
            "Q = defaultdict(lambda: np.zeros(4))",
            "target = r + gamma * Q[s2][a2]  #!\nQ[s][a] += alpha * (target - Q[s][a])  #!",
        ),
    ),
    "expected sarsa, weights": (
        "expected-sarsa",
        _make_step_loop(
            _ARRAY,
            "weights = np.full(4, epsilon / 4)\nweights[np.argmax(Q[s2])] += 1 - epsilon  #!\n"
            "target = r + gamma * np.dot(weights, Q[s2])  #!\n"
            "Q[s, a] += alpha * (target - Q[s, a])  #!",
        ),
    ),
    "expected sarsa, closed form": (
        "expected-sarsa",
        _make_step_loop(
            _LISTS,
            "mean = (1 - epsilon) * max(Q[s2]) + epsilon * sum(Q[s2]) / 4  #!\n"
            "Q[s][a] += alpha * (r + gamma * mean - Q[s][a])  #!",
        ),
    ),
    "double q, branches": (
        "double-q",
        _make_step_loop(
            "A, B = np.zeros((2, 9, 4)).tolist()\nA, B = np.array(A), np.array(B)",
            "if random.random() < 0.5:\n"
            "    A[s, a] += alpha * (r + gamma * B[s2, np.argmax(A[s2])] - A[s, a])  #!\n"
            "else:\n"
            "    B[s, a] += alpha * (r + gamma * A[s2, np.argmax(B[s2])] - B[s, a])  #!",
            values="A[s] + B[s]",
        ),
    ),
    "double q, stacked": (
        "double-q",
        _make_step_loop(
            "Q = np.zeros((2, 9, 4))",
            "own, other = random.sample([Q[0], Q[1]], 2)\nbest = own[s2].argmax()  #!\n"
            "own[s, a] += alpha * (r + gamma * other[s2, best] - own[s, a])  #!",
            values="Q.sum(axis=0)[s]",
        ),
    ),
    "dyna-q": (
        "dyna-q",
        _make_step_loop(
            f"{_ARRAY}\nmodel = {{}}",
            "Q[s, a] += alpha * (r + gamma * Q[s2].max() - Q[s, a])  #!\nmodel[s, a] = r, s2\n"
            "for (x, u), (reward, x2) in random.choices(list(model.items()), k=2):\n"
            "    Q[x, u] += alpha * (reward + gamma * Q[x2].max() - Q[x, u])  #!",
        ),
    ),
    "replay buffer": (
        "q-learning",
        _make_step_loop(
            f"{_LISTS}\nmemory = []\ndef learn(s, a, r, s2):\n"
            "    Q[s][a] += alpha * (r + gamma * max(Q[s2]) - Q[s][a])  #!",
            "memory.append((s, a, r, s2))\nfor step in random.choices(memory, k=2):\n"
            "    learn(*step)",
        ),
    ),
    "n-step sarsa": (
        "n-step-sarsa",
        _make_step_loop(
            f"{_ARRAY}\nn = 3",
            "window.append((s, a, r))\nwhile len(window) == n or (done and window):\n"
            "    G = sum(gamma**k * window[k][2] for k in range(len(window)))  #!\n"
            "    G += gamma ** len(window) * Q[s2, a2]  #!\n    x, u, _ = window.pop(0)\n"
            "    Q[x, u] += alpha * (G - Q[x, u])  #!",
            "; window = []",
        ),
    ),
    "n-step td": (
        "n-step-td",
        _make_step_loop(
            "V, n = [0.0] * 9, 4",
            "window.append((s, r))\nwhile len(window) == n or (done and window):\n    G = V[s2]  #!\n"
            "    for _, reward in reversed(window):\n        G = reward + gamma * G  #!\n"
            "    x, _ = window.pop(0)\n    V[x] += alpha * (G - V[x])  #!",
            "; window = []",
            _RANDOM,
        ),
    ),
    "sarsa(λ), whole array": (
        "sarsa-lambda",
        _make_step_loop(
            f"{_ARRAY}\ndecay = 0.7",
            "error = r + gamma * Q[s2, a2] - Q[s, a]  #!\nE[s, a] = 1\n"
            "Q += alpha * error * E  #!\nE *= gamma * decay",
            "; E = np.zeros((9, 4))",
        ),
    ),
    "td(λ), loop": (
        "td-lambda",
        _make_step_loop(
            "V, decay = dict.fromkeys(range(9), 0.0), 0.7",
            "error = r + gamma * V[s2] - V[s]  #!\nE[s] += 1\nfor x in E:\n"
            "    V[x] += alpha * error * E[x]  #!\n    E[x] *= gamma * decay",
            "; E = defaultdict(float)",
            _RANDOM,
        ),
    ),
    "td(0), array": (
        "td0",
        _make_step_loop(
            "V = np.zeros(9)", "V[s] += alpha * (r + gamma * V[s2] - V[s])  #!", values=_RANDOM
        ),
    ),
    "td(0), dict": (
        "td0",
        _make_step_loop(
            "V = defaultdict(float)",
            "target = r + gamma * V[s2]  #!\nV[s] = V[s] + alpha * (target - V[s])  #!",
            values=_RANDOM,
        ),
    ),
    "monte carlo control": (
        "monte-carlo",
        f"""{_LEARNER_HEADER}{_ARRAY}
for episode in range(40):
    G = 0
    for s, a, r in reversed(play(lambda s: choose(Q[s]))):
        G = r + gamma * G  #!
        Q[s, a] += alpha * (G - Q[s, a])  #!
""",
    ),
    "monte carlo, sums": (
        "monte-carlo",
        f"""{_LEARNER_HEADER}Q, total, count = (defaultdict(lambda: np.zeros(4)) for _ in range(3))
for episode in range(40):
    steps = play(lambda s: choose(Q[s]))
    for t, (s, a, _) in enumerate(steps):
        if (s, a) not in [step[:2] for step in steps[:t]]:
            G = sum(gamma**k * step[2] for k, step in enumerate(steps[t:]))  #!
            total[s][a] += G  #!
            count[s][a] += 1
            Q[s][a] = total[s][a] / count[s][a]  #!
""",
    ),
    "monte carlo prediction": (
        "mc-prediction",
        f"""{_LEARNER_HEADER}V, returns = {{}}, defaultdict(list)
for episode in range(40):
    G = 0
    for s, a, r in play(lambda s: random.randrange(4))[::-1]:
        G = gamma * G + r  #!
        returns[s].append(G)
        V[s] = np.mean(returns[s])
""",
    ),
    "policy evaluation, two arrays": (
        "policy-evaluation",
        f"""{_PLANNER_HEADER}V, policy = np.zeros(9), np.full((9, 4), 0.25)
for sweep in range(12):
    new = np.zeros(9)
    for s in range(9):
        for a, weight in enumerate(policy[s]):
            for p, s2, r, _ in P[s][a]:
                new[s] += weight * p * (r + gamma * V[s2])  #!
    V = new.copy()
""",
    ),
    "policy iteration": (
        "policy-iteration",
        f"""{_PLANNER_HEADER}V, policy = [0] * 9, [0] * 9
for iteration in range(4):
    for sweep in range(6):
        for s in range(9):
            V[s] = sum(p * (r + gamma * V[s2]) for p, s2, r, _ in P[s][policy[s]])  #!
    for s in range(9):
        values = np.zeros(4)
        for a in range(4):
            for p, s2, r, _ in P[s][a]:
                values[a] += p * (r + gamma * V[s2])  #!
        policy[s] = np.argmax(values)  #!
""",
    ),
    "value iteration, helper": (
        "value-iteration",
        f"""{_PLANNER_HEADER}def look_ahead(s, V):
    values = np.zeros(4)
    for a in range(4):
        for p, s2, r, _ in P[s][a]:
            values[a] += p * (r + gamma * V[s2])  #!
    return values
V = np.zeros(9)
for sweep in range(12):
    for s in range(9):
        V[s] = np.max(look_ahead(s, V))  #!
""",
    ),
    "value iteration, comparisons": (
        "value-iteration",
        f"""{_PLANNER_HEADER}V = dict.fromkeys(range(9), 0)
for sweep in range(12):
    old = dict(V)
    for s in V:
        best = -float("inf")
        for a in range(4):
            q = 0
            for p, s2, r, _ in P[s][a]:
                q += p * r + gamma * p * old[s2]  #!
            if q > best:
                best = q
        V[s] = best
""",
    ),
    "value iteration, matrices": (
        "value-iteration",
        f"""{_PLANNER_HEADER}T, R, V = np.zeros((9, 4, 9)), np.zeros((9, 4)), np.zeros(9)
for s in range(9):
    for a in range(4):
        for p, s2, r, _ in P[s][a]:
            T[s, a, s2] += p
            R[s, a] += p * r
for sweep in range(12):
    Q = R + gamma * (T @ V)  #!
    V = Q.max(axis=1)  #!
""",
    ),
    "q-value iteration": (
        "value-iteration",
        f"""{_PLANNER_HEADER}Q = np.zeros((9, 4))
for sweep in range(12):
    for s in range(9):
        for a in range(4):
            Q[s, a] = sum(p * (r + gamma * max(Q[s2])) for p, s2, r, _ in P[s][a])  #!
""",
    ),
}
