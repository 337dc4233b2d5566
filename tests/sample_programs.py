"""Generates student programs: correct, or with one injected bug on a marked line."""

import json
import re
import textwrap
from pathlib import Path

_Q_LEARNING_TEMPLATE = """\
for episode in range(EPISODES):
    state = RESET
    for t in range(LIMIT):
        values = ROW(state)
        if random.random() < epsilon:
            action = random.randrange(n_actions)
        else:
            action = random.choice([a for a in range(n_actions) if values[a] == max(values)])
        STEP
        future = 0 if terminated else max(ROW(next_state))
        CELL(state, action) += alpha * (reward + gamma * future - CELL(state, action))
        state = next_state
        if terminated or truncated:
            break
    epsilon = max(0.1, epsilon * 0.99)
"""

_SARSA_TEMPLATE = """\
def choose(state, epsilon):
    values = ROW(state)
    if random.random() < epsilon:
        return random.randrange(n_actions)
    return random.choice([a for a in range(n_actions) if values[a] == max(values)])

for episode in range(EPISODES):
    state = RESET
    action = choose(state, epsilon)
    for t in range(LIMIT):
        STEP
        next_action = choose(next_state, epsilon)
        future = 0 if terminated else CELL(next_state, next_action)
        CELL(state, action) += alpha * (reward + gamma * future - CELL(state, action))
        state, action = next_state, next_action
        if terminated or truncated:
            break
    epsilon = max(0.1, epsilon * 0.99)
"""

_GYMNASIUM_STEP = "next_state, reward, terminated, truncated, info = env.step(action)"
_LEGACY_GYM_STEP = (
    "next_state, reward, done, info = env.step(action); "
    "truncated = info.get('TimeLimit.truncated', False); terminated = done and not truncated"
)
_DISCRETIZE = "tuple(int(np.digitize(x, [-0.05, 0, 0.05])) for x in {}[2:])"
_POND_FUNCTION = """
def move(state, action):
    row, column = state
    row_delta, column_delta = [(0, -1), (1, 0), (0, 1), (-1, 0)][action]
    row, column = min(max(row + row_delta, 0), 2), min(max(column + column_delta, 0), 3)
    tile = ["SFFF", "FHFH", "FFFG"][row][column]
    return (row, column), float(tile == "G"), tile in "HG"
"""
_POND_CLASS = f"""{_POND_FUNCTION}
class Pond:
    def reset(self):
        self.position = (0, 0)
        return self.position

    def step(self, action):
        self.position, reward, done = move(self.position, action)
        return self.position, reward, done

env = Pond()
"""
POND_MAP = "SFFF\nFHFH\nFFFG\n"

# Values are (setup code, table shape, RESET code, STEP code, episode count).
WORLDS = {
    "lake": (
        "import gymnasium as gym\n"
        'env = gym.make("FrozenLake-v1", is_slippery=False); env.reset(seed=1)',
        (16, 4),
        "env.reset()[0]",
        _GYMNASIUM_STEP,
        600,
    ),
    "old lake": (
        'import gym\nenv = gym.make("FrozenLake-v0")',
        (16, 4),
        "env.reset()",
        _LEGACY_GYM_STEP,
        1500,
    ),
    "taxi": (
        'import gymnasium\nenv = gymnasium.make("Taxi-v4"); env.reset(seed=1)',
        (500, 6),
        "env.reset()[0]",
        _GYMNASIUM_STEP,
        150,
    ),
    "cliff": (
        'import gymnasium\nenv = gymnasium.make("CliffWalking-v1")',
        (48, 4),
        "env.reset()[0]",
        _GYMNASIUM_STEP,
        200,
    ),
    "blackjack": (
        'import gymnasium\nenv = gymnasium.make("Blackjack-v1"); env.reset(seed=1)',
        (32, 11, 2, 2),
        "env.reset()[0]",
        _GYMNASIUM_STEP,
        3000,
    ),
    "cart-pole": (
        'import gymnasium\nenv = gymnasium.make("CartPole-v1"); env.reset(seed=1)',
        (4, 4, 2),
        _DISCRETIZE.format("env.reset()[0]"),
        f"{_GYMNASIUM_STEP}; next_state = {_DISCRETIZE.format('next_state')}",
        200,
    ),
    "pond": (
        _POND_CLASS,
        (3, 4, 4),
        "env.reset()",
        "next_state, reward, terminated = env.step(action); truncated = False",
        400,
    ),
    "pond function": (
        _POND_FUNCTION,
        (3, 4, 4),
        "(0, 0)",
        "next_state, reward, terminated = move(state, action); truncated = False",
        400,
    ),
}

# Values are (constructor code, row expression, cell expression).
TABLES = {
    "array": ("Q = np.full(SHAPE, START)", "Q[{s}]", "Q[{s}][{a}]"),
    "float32": ("Q = np.full(SHAPE, START, np.float32)", "Q[{s}]", "Q[{s}, {a}]"),
    "lists": ("Q = [[START] * n_actions for _ in range(SHAPE[0])]", "Q[{s}]", "Q[{s}][{a}]"),
    "defaultdict": ("Q = defaultdict(lambda: np.full(n_actions, START))", "Q[{s}]", "Q[{s}][{a}]"),
    "pairs": (
        "Q = defaultdict(lambda: START)",
        "[Q[{s}, a] for a in range(n_actions)]",
        "Q[{s}, {a}]",
    ),
    "strings": (
        "Q = defaultdict(lambda: dict.fromkeys(range(n_actions), START))",
        "list(Q[str({s})].values())",
        "Q[str({s})][{a}]",
    ),
    "pandas": (
        "import pandas; Q = pandas.DataFrame(np.full(SHAPE, START))",
        "list(Q.loc[{s}])",
        "Q.loc[{s}, {a}]",
    ),
    "by action": (
        "Q = [np.full(SHAPE[:-1], START) for _ in range(n_actions)]",
        "[column[{s}] for column in Q]",
        "Q[{a}][{s}]",
    ),
}

_UPDATE = "CELL(state, action) += alpha * (reward + gamma * future - CELL(state, action))"
_GREEDY_CHOICE = "random.choice([a for a in range(n_actions) if values[a] == max(values)])"
_DECAY = "epsilon = max(0.1, epsilon * 0.99)"
_BUG_MARKER = "  # here"


def _make_marked_edit(old, new):
    return [(old, new + _BUG_MARKER)]


# Values are (expected finding code, source edits).
BUGS = {
    "argmax": (
        "wrong-target",
        _make_marked_edit("max(ROW(next_state))", "np.argmax(ROW(next_state))"),
    ),
    "own row": ("wrong-target", _make_marked_edit("max(ROW(next_state))", "max(ROW(state))")),
    "no minus": ("wrong-target", _make_marked_edit(" - CELL(state, action))", ")")),
    "assigns": ("wrong-target", _make_marked_edit(_UPDATE, _UPDATE.replace("+=", "="))),
    "bracket": (
        "wrong-target",
        _make_marked_edit("future - CELL(state, action))", "(future - CELL(state, action)))"),
    ),
    "late bracket": (
        "wrong-target",
        _make_marked_edit("future - CELL(state, action))", "future) - CELL(state, action)"),
    ),
    "alpha for gamma": (
        "wrong-constant",
        _make_marked_edit(_UPDATE, _UPDATE.replace("gamma", "alpha")),
    ),
    "no gamma": ("wrong-constant", _make_marked_edit(_UPDATE, _UPDATE.replace("gamma * ", ""))),
    "swapped": (
        "wrong-constant",
        _make_marked_edit(
            _UPDATE, _UPDATE.replace("alpha * (reward + gamma", "gamma * (reward + alpha")
        ),
    ),
    "past the end": (
        "bootstraps-past-end",
        [
            ("START", "0.5"),
            *_make_marked_edit("0 if terminated else max(ROW(next_state))", "max(ROW(next_state))"),
        ],
    ),
    "breaks first": (
        "last-update-skipped",
        [
            (
                "        future =",
                f"        if terminated:\n            break{_BUG_MARKER}\n        future =",
            )
        ],
    ),
    "never advances": (
        "wrong-cell",
        [("        state = next_state\n", ""), *_make_marked_edit(_UPDATE, _UPDATE)],
    ),
    "advances first": (
        "wrong-cell",
        [
            (
                f"{_UPDATE}\n        state = next_state",
                f"state = next_state\n        {_UPDATE}{_BUG_MARKER}",
            )
        ],
    ),
    "integers": (
        "integer-table",
        _make_marked_edit("Q = np.full(SHAPE, START)", "Q = np.full(SHAPE, 0)"),
    ),
    "misspelt decay": ("exploration", _make_marked_edit(_DECAY, "eps = max(0.1, epsilon * 0.99)")),
    "decay undone": (
        "exploration",
        _make_marked_edit(_DECAY, "epsilon = max(1.0, epsilon * 0.99)"),
    ),
    "decay set back": (
        "exploration",
        [
            ("    state = RESET", "    state = RESET\n    epsilon = 1.0"),
            *_make_marked_edit(_DECAY, "epsilon *= 0.99"),
        ],
    ),
    "grows": (
        "exploration",
        [("epsilon = 1.0", "epsilon = 0.2"), *_make_marked_edit(_DECAY, "epsilon *= 1.01")],
    ),
    "wrong way round": (
        "exploration",
        _make_marked_edit("random() < epsilon:", "random() > epsilon:"),
    ),
    "action left out": (
        "exploration",
        _make_marked_edit("random.randrange(n_actions)", "np.random.randint(0, n_actions - 1)"),
    ),
    "never rewarded": (
        "never-rewarded",
        [
            ("epsilon = 1.0", "epsilon = 0.05"),
            (_DECAY, "epsilon *= 0.9"),
            *_make_marked_edit(_GREEDY_CHOICE, "int(np.argmax(values))"),
        ],
    ),
    "paid to stay": (
        "reward-changed",
        [
            (
                "        future =",
                f"        reward += 0 if terminated else 1{_BUG_MARKER}\n        future =",
            )
        ],
    ),
    "chooses again": (
        "sarsa-other-action",
        [
            (
                "state, action = next_state, next_action",
                "state, action = next_state, choose(next_state, epsilon)",
            ),
            *_make_marked_edit(
                "else CELL(next_state, next_action)", "else CELL(next_state, next_action)"
            ),
        ],
    ),
}


def generate_source(world, table, edits=(), sarsa=False, table_scope="global"):
    """Return a program's source. `table_scope` is "global", "local" or "attribute"."""
    setup, shape, reset, step, episodes = WORLDS[world]
    constructor, row, cell = TABLES[table]
    text = (
        "alpha, gamma = 0.25, 0.9\nepsilon = "
        f"1.0\n{constructor}\n{_SARSA_TEMPLATE if sarsa else _Q_LEARNING_TEMPLATE}"
    )
    for old, new in edits:
        assert old in text, old
        text = text.replace(old, new)
    text = re.sub(r"ROW\((\w+)\)", lambda match: row.format(s=match[1]), text)
    text = re.sub(r"CELL\((\w+), (\w+)\)", lambda match: cell.format(s=match[1], a=match[2]), text)
    placeholders = {
        "SHAPE": shape,
        "START": 0.0,
        "RESET": reset,
        "STEP": step,
        "EPISODES": episodes,
        "LIMIT": 200,
    }
    text = re.sub("|".join(placeholders), lambda match: str(placeholders[match[0]]), text)
    if table_scope == "local":
        text = f"def main():\n{textwrap.indent(text, '    ')}\nmain()\n"
    elif table_scope == "attribute":
        text = re.sub(r"\b(Q|alpha|gamma)\b", r"self.\1", text)
        body = textwrap.indent(text, " " * 8)
        text = f"class Agent:\n    def learn(self):\n{body}\nAgent().learn()\n"
    imports = "import random\nfrom collections import defaultdict\nimport numpy as np"
    return f"{imports}\n{setup}\nn_actions = {shape[-1]}\n{text}"


def write_program(text, name="homework.py"):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(textwrap.dedent(text), "utf-8")
    return name


def write_notebook(*cells, name="homework.ipynb"):
    code = [{"cell_type": "code", "source": cell.splitlines(keepends=True)} for cell in cells]
    return write_program(
        json.dumps({"cells": [{"cell_type": "markdown", "source": "# Q"}, *code]}), name
    )


def find_marked_line(text):
    return next(
        line_number for line_number, line in enumerate(text.split("\n"), 1) if _BUG_MARKER in line
    )


PROGRAM_VARIANTS = [
    ("lake", "array", "global"),
    ("old lake", "lists", "local"),
    ("taxi", "float32", "attribute"),
    ("cliff", "by action", "global"),
    ("lake", "pandas", "local"),
    ("blackjack", "defaultdict", "attribute"),
    ("cart-pole", "array", "global"),
    ("pond", "strings", "attribute"),
    ("pond function", "pairs", "global"),
]
