"""Checks on generated programs: correct ones, and ones with a bug injected on a marked line."""

import os
from pathlib import Path

import pytest

from agent.tracing.launcher import LaunchOptions, record_program
from agent.tracing.report import analyze_recording
from envs import make_world
from tests.agent.tracing.correct_programs import PROGRAMS
from tests.agent.tracing.in_process import record_source
from tests.sample_programs import (
    BUGS,
    POND_MAP,
    PROGRAM_VARIANTS,
    find_marked_line,
    generate_source,
    write_program,
)

# Variants in which a bug cannot be injected, has no effect or is undetectable from the trace.
EXCLUSIONS = {
    "integers": lambda world, table: table not in ("array",),
    "never rewarded": lambda world, table: world in ("taxi", "cliff", "blackjack", "cart-pole"),
    "paid to stay": lambda world, table: world in ("taxi", "blackjack", "cart-pole"),
    "advances first": lambda world, table: world == "cart-pole",  # Reported as the wrong row.
    "action left out": lambda world, table: world == "cart-pole",  # Only one action is ever taken.
}
CASES = [
    (variant, bug)
    for bug in BUGS
    for variant in PROGRAM_VARIANTS
    if not (bug in EXCLUSIONS and EXCLUSIONS[bug](*variant[:2]))
]
if not os.environ.get("QSCOPE_ALL_PROGRAMS"):  # Test each bug in two variants, chosen round-robin.
    by_bug = [[case for case in CASES if case[1] == bug] for bug in BUGS]
    CASES = [cases[(2 * n + k) % len(cases)] for n, cases in enumerate(by_bug) for k in (0, 1)]


def analyze_source(text, variant=("", "", ""), max_steps=10_000):
    if "import gym\n" in text:  # It needs the recorder's substitute for the old package.
        recording = record_program(write_program(text), LaunchOptions(max_steps=max_steps, seed=1))
    else:
        recording = record_source(text, max_steps)
    assert not recording.traceback
    Path("pond.txt").write_text(POND_MAP)
    world = (
        make_world("pond.txt").apply_overrides(slip=0.0, rewards=(1, 0, 0))
        if "pond" in variant[0]
        else None
    )
    return analyze_recording(recording, world).primary_result


def list_faults(result):
    return [(fault.code, fault.location.line) for fault in result.faults]


@pytest.mark.parametrize("sarsa", [False, True])
@pytest.mark.parametrize("variant", PROGRAM_VARIANTS, ids=" ".join)
def test_correct_program_is_fully_explained_without_faults(variant, sarsa):
    result = analyze_source(
        generate_source(*variant[:2], sarsa=sarsa, table_scope=variant[2]), variant, 3000
    )
    analysis = result.analysis
    alpha, gamma = analysis.updates.alpha_range[0], analysis.updates.gamma
    assert (result.faults, result.rule_name) == ([], "sarsa" if sarsa else "q-learning")
    assert (alpha.value, gamma.value, alpha.role, gamma.role) == (0.25, 0.9, "alpha", "gamma")
    assert analysis.updates.explained_fraction == 1
    assert analysis.exploration.get_epsilon_range()[0] == 1


@pytest.mark.parametrize(
    ("variant", "bug"), CASES, ids=lambda x: x if isinstance(x, str) else " ".join(x)
)
def test_injected_bug_is_only_fault_and_has_correct_line(variant, bug):
    code, edits = BUGS[bug]
    text = generate_source(
        *variant[:2], edits, sarsa=bug == "chooses again", table_scope=variant[2]
    )
    assert list_faults(analyze_source(text, variant)) == [(code, find_marked_line(text))]


UPDATE = "CELL(state, action) += alpha * (reward + gamma * future - CELL(state, action))"
BOOTSTRAP = "future = 0 if terminated else max(ROW(next_state))"
DECAY = "epsilon = max(0.1, epsilon * 0.99)"
VALID_VARIANTS = {
    "no mask, where the row stays 0": (
        [(BOOTSTRAP, "future = max(ROW(next_state))")],
        "q-learning",
    ),
    "a penalty for holes": (
        [(BOOTSTRAP, f"reward = -1 if terminated and not reward else reward\n        {BOOTSTRAP}")],
        "q-learning",
    ),
    "a bonus in the sum": ([("(reward + gamma", "(reward - 0.001 + gamma")], "q-learning"),
    "α that decays": ([(DECAY, f"{DECAY}\n    alpha *= 0.999")], "q-learning"),
    "α from counts": (
        [
            ("epsilon = 1.0", "epsilon, N = 1.0, np.zeros(SHAPE)"),
            (
                UPDATE,
                "N[state, action] += 1\n        "
                + UPDATE.replace("alpha * (", "(")
                + " / N[state, action]",
            ),
        ],
        "q-learning",
    ),
    "a row by another name": (
        [
            (
                UPDATE,
                "row = Q[state]\n"
                "        row[action] += alpha * (reward + gamma * future - row[action])",
            )
        ],
        "q-learning",
    ),
    "two statements": (
        [
            (
                UPDATE,
                "Q[state, action] *= 1 - alpha\n"
                "        Q[state, action] += alpha * (reward + gamma * future)",
            )
        ],
        "q-learning",
    ),
    "rounding": (
        [
            (
                UPDATE,
                "Q[state, action] = round((1 - alpha) * Q[state, action] + alpha * (reward + "
                "gamma * future), 4)",
            )
        ],
        "q-learning",
    ),
    "a constant ε with an idle decay": (
        [("epsilon = 1.0", "epsilon = 0.1")],
        "q-learning",
    ),
    "ε as the chance of the best move": (
        [
            ("epsilon = 1.0", "epsilon = 0.0"),
            ("() < epsilon", "() > epsilon"),
            (DECAY, "epsilon = min(0.9, epsilon + 0.002)"),
        ],
        "q-learning",
    ),
    "a goal whose row holds its reward": (
        [
            ("epsilon = 1.0", "epsilon, Q15 = 1.0, 1"),
            ("for episode", "Q[15] = 1\nfor episode"),
            (BOOTSTRAP, "future = max(ROW(next_state))"),
        ],
        "q-learning",
    ),
    "expected SARSA": (
        [
            (
                BOOTSTRAP,
                "future = (1 - epsilon) * max(Q[next_state]) + epsilon * np.mean(Q[next_state])",
            )
        ],
        "expected-sarsa",
    ),
    "double Q": (
        [
            ("for episode", "A, B = Q, Q.copy()\nfor episode"),
            (
                "values = ROW(state)",
                "values = A[state] + B[state]; Q, R = random.choice([(A, B), (B, A)])",
            ),
            (BOOTSTRAP, "future = R[next_state, np.argmax(Q[next_state])]"),
        ],
        "double-q",
    ),
    "planning": (
        [
            ("for episode", "model = {}\nfor episode"),
            (
                UPDATE,
                f"{UPDATE}\n        model[state, action] = reward, next_state\n"
                "        for (s, a), (r, to) in random.choices(list(model.items()), k=2):\n"
                "            Q[s, a] += alpha * (r + gamma * max(Q[to]) - Q[s, a])",
            ),
        ],
        "dyna-q",
    ),
    "only the actions that it needs": (
        [
            ("random.randrange(n_actions)", "random.choice([1, 2])"),
            (
                "in range(n_actions) if values[a] == max(values)",
                "in (1, 2) if values[a] == max(values[1:3])",
            ),
        ],
        "q-learning",
    ),
    "a reward that is only in the goal's row": (
        [
            ("for episode", "Q[15] = 1\nfor episode"),
            (BOOTSTRAP, "future = max(ROW(next_state))"),
            ("reward + gamma", "gamma"),
        ],
        None,
    ),
    "traces": (
        [
            ("    state = RESET", "    state, E = RESET, np.zeros(SHAPE)"),
            (
                UPDATE,
                "E[state, action] = 1\n"
                "        Q += alpha * (reward + gamma * future - Q[state, action]) * E\n"
                "        E *= 0.5",
            ),
        ],
        "q-lambda",
    ),
    "a soft maximum": (
        [(BOOTSTRAP, "future = np.log(np.mean(np.exp(9 * Q[next_state]))) / 9")],
        None,
    ),
}


@pytest.mark.parametrize("name", VALID_VARIANTS)
def test_valid_variant_has_no_fault(name):
    edits, rule = VALID_VARIANTS[name]
    result = analyze_source(generate_source("lake", "array", edits))
    assert not (result and result.faults)
    assert (result and result.rule_name) == rule
    if rule:
        assert result.analysis.updates.gamma.value == 0.9
        assert result.analysis.updates.explained_fraction > 0.999


def test_first_wrong_update_shows_actual_and_expected():
    """Step 2 has reward 1, so Q(1, 1) is 0.5. Step 4 uses that row's argmax, 1, as its maximum."""
    result = analyze_source(
        """\
        class Walk:
            def reset(self):
                self.position = 0
                return 0
            def step(self, action):
                self.position += action
                return self.position, float(self.position == 2), self.position == 2
        env, q, alpha, gamma = Walk(), [[0.0, 0.0] for _ in range(3)], 0.5, 0.8
        for episode in range(20):
            state = env.reset()
            for action in (0, 1, 0, 1) if episode % 2 else (1, 1):
                after, reward, done = env.step(action)
                future = q[after].index(max(q[after]))
                q[state][action] += alpha * (reward + gamma * future - q[state][action])
                state = after
        """
    )
    (fault,) = result.faults
    assert (fault.code, fault.location.line, fault.step) == ("wrong-target", 13, 4)
    assert "became 0 + 0.5 × (0 + 0.8 × 1 - 0) = 0.4." in fault.evidence
    assert "should be 0 + 0.5 × (0 + 0.8 × 0.5 - 0) = 0.2." in fault.evidence


def test_truncation_as_termination_is_note():
    edits = [("0 if terminated else", "0 if terminated or truncated else"), ("EPISODES", "40")]
    result = analyze_source(generate_source("taxi", "array", edits))
    assert [(finding.code, finding.fault) for finding in result.findings] == [
        ("timeout-as-ending", False)
    ]


def test_too_few_episodes_without_reward_is_note():
    edits = [("EPISODES", "3"), *BUGS["never rewarded"][1]]
    result = analyze_source(generate_source("lake", "array", edits))
    assert [(finding.code, finding.fault) for finding in result.findings] == [
        ("never-rewarded", False)
    ]


def test_fault_in_second_training_run_is_detected():
    second = generate_source("lake", "array", BUGS["no minus"][1]).replace("Q", "P")
    text = generate_source("lake", "array", sarsa=True) + second
    report = analyze_recording(record_source(text))
    assert [result.rule_name for result in report.results] == ["sarsa", "q-learning"]
    assert list_faults(report.primary_result) == [("wrong-target", find_marked_line(text))]


def test_evaluation_episodes_are_excluded():
    evaluation_code = "for _ in range(7):\n    env.reset()\n    env.step(1)\n    env.step(2)\n"
    report = analyze_recording(record_source(generate_source("lake", "array") + evaluation_code))
    training = report.primary_result.analysis.training
    assert (training.episode_count, len(report.transitions.tick) - len(training)) == (600, 14)


@pytest.mark.parametrize(
    ("update", "alpha"),
    [
        ("Q[s][a] += alpha * (G - Q[s][a])", 0.25),
        ("seen[s, a].append(G); Q[s][a] = np.mean(seen[s, a])", None),
    ],
)
@pytest.mark.parametrize("visits", ["True", "(s, a) not in [step[:2] for step in steps[:t]]"])
def test_monte_carlo_is_inferred_from_returns(update, alpha, visits):
    backward_pass = (
        "G = 0\n    for t, (s, a, r) in reversed(list(enumerate(steps))):\n"
        f"        G = r + gamma * G\n        if {visits}:\n            {update}\n    {DECAY}"
    )
    edits = [
        ("for episode", "seen = defaultdict(list)\nfor episode"),
        ("    state = RESET", "    state, steps = RESET, []"),
        (UPDATE, "steps.append((state, action, reward))"),
        (DECAY, backward_pass),
    ]
    result = analyze_source(generate_source("lake", "array", edits))
    updates = result.analysis.updates
    assert (result.faults, result.rule_name, result.metrics is None) == ([], "monte-carlo", False)
    assert (None if updates.is_mean else updates.alpha_range[0].value) == alpha
    assert (updates.gamma.value, updates.explained_fraction) == (0.9, 1)


@pytest.mark.parametrize("name", ["monte carlo control", "monte carlo prediction"])
def test_first_visit_check_in_backward_loop_is_fault(name):
    source = PROGRAMS[name][1].replace("    G = 0\n", "    G, seen = 0, set()\n")
    key = "(s, a)" if "control" in name else "s"
    skip = f"\n        if {key} in seen: continue\n        seen.add({key})\n"
    (fault,) = analyze_source(source.replace("  #!\n", skip, 1)).faults
    assert "last visit" in fault.title


def test_new_environment_object_starts_an_episode():
    result = analyze_source(
        """\
        import random
        class Walk:
            position = 2
            def step(self, action):
                self.position += action
                return self.position, float(self.position == 5)
        V = [0.0] * 6
        for episode in range(40):
            env, steps, G = Walk(), [], 0
            while 0 < (s := env.position) < 5:
                steps.append((s, env.step(random.choice([-1, 1]))[1]))
            for s, r in reversed(steps):
                G = r + 0.9 * G
                V[s] += 0.1 * (G - V[s])
        """
    )
    assert (result.faults, result.analysis.training.episode_count) == ([], 40)


AGENT_CLASS_SOURCE = """\
import random, gymnasium
class Agent:
    def __init__(self, lr, discount):
        self.q, self.lr, self.discount = {}, lr, discount
    def row(self, state):
        return [self.q.get((state, action), 0.0) for action in range(4)]
    def store(self, state, action, value):
        self.q[state, action] = value
    def target(self, reward, after):
        return reward + self.discount * max(self.row(after))
    def learn(self, state, action, reward, after):
        old = self.row(state)[action]
        new = old + self.lr * (self.target(reward, after) - old)
        self.store(state, action, new)
ALPHA, GAMMA = 0.2, 0.95
env, agent = gymnasium.make("FrozenLake-v1", is_slippery=False), Agent(ALPHA, GAMMA)
for episode in range(600):
    state, done = env.reset()[0], False
    while not done:
        action = random.randrange(4)
        after, reward, done, _, _ = env.step(action)
        agent.learn(state, action, reward, after)
        state = after
"""


@pytest.mark.parametrize(
    ("old", "new", "faults"),
    [
        ("", "", []),
        (" - old)", ")", [("wrong-target", 13)]),
        (
            "max(self.row(after))",
            "self.row(after).index(max(self.row(after)))",
            [("wrong-target", 10)],
        ),
        ("Agent(ALPHA, GAMMA)", "Agent(GAMMA, ALPHA)", [("wrong-constant", 16)]),
        (
            "        agent.learn",
            "        if done: break\n        agent.learn",
            [("last-update-skipped", 22)],
        ),
    ],
)
def test_update_is_traced_through_helper_methods(old, new, faults):
    result = analyze_source(AGENT_CLASS_SOURCE.replace(old, new) if old else AGENT_CLASS_SOURCE)
    assert list_faults(result) == faults and (
        faults or result.analysis.updates.explained_fraction == 1
    )


def test_aliased_rows_are_fault():
    edits = [("Q = [[START] * n_actions for _ in range(SHAPE[0])]", "Q = [[0] * 4] * 48  # here")]
    text = generate_source("cliff", "lists", edits)
    assert list_faults(analyze_source(text, max_steps=3000)) == [
        ("wrong-cell", find_marked_line(text))
    ]


@pytest.mark.parametrize("bootstrap", ["-max(q[left][: left])", "min(q[left][: left])"])
def test_negamax_and_cost_minimization_are_not_faults(bootstrap):
    choose = bootstrap.lstrip("-")[:3]
    result = analyze_source(
        f"""\
        import random
        def step(pile, take):
            return pile - take - 1, float(pile == take + 1), pile == take + 1
        q, alpha, gamma = [[0.0] * 3 for _ in range(12)], 0.3, 0.9
        for game in range(500):
            pile, done = 11, False
            while not done:
                moves = range(min(pile, 3))
                take = random.choice(moves) if random.random() < 0.3 else {choose}(moves, key=q[pile].__getitem__)
                left, reward, done = step(pile, take)
                q[pile][take] += alpha * (reward + (0 if done else gamma * {bootstrap}) - q[pile][take])
                pile = left
        """
    )
    assert (result.faults, result.rule_name) == ([], None)


def test_table_is_evaluated_with_training_action_mask():
    """Without the mask, the initial 0 of a blocked action would exceed every learned value."""
    edits = [
        ("EPISODES", "1500"),
        ("0.25, 0.9", "0.9, 0.9"),
        (
            "epsilon = 1.0",
            "epsilon = 0.1\ndef ok(s): return np.flatnonzero(env.unwrapped.action_mask(s))",
        ),
        ("random.randrange(n_actions)", "random.choice(ok(state))"),
        (
            "in range(n_actions) if values[a] == max(values)",
            "in ok(state) if values[a] == max(values[ok(state)])",
        ),
        ("max(ROW(next_state))", "max(Q[next_state, ok(next_state)])"),
    ]
    result = analyze_source(generate_source("taxi", "array", edits), max_steps=10**6)
    assert result.faults == [] and result.analysis.updates.explained_fraction == 1
    assert result.metrics[0].expected_return == pytest.approx(7.93, abs=0.3)
