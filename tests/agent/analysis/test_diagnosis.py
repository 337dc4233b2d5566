"""Each finding is produced by a run with that fault, and its advice improves the run."""

from pathlib import Path

import pytest

from agent import Run, Settings, diagnose, evaluate
from envs import list_builtin_worlds, make_world
from tests.helpers import USER_ENVS, make_run, make_trained_run

FAULTS = [
    ("never-reached", "lake8", {"initial_q": 0, "episodes": 30}),
    ("unreachable", "FrozenLake-v1", {"limit": 5}),
    ("hardly-tried", "FrozenLake-v1", {"episodes": 150, "epsilon": 0.05, "alpha": 0.02}),
    ("exploration-ended", "FrozenLake-v1", {"epsilon": 1, "epsilon_end": 0.0001, "decay": 0.001}),
    ("alpha-large", "FrozenLake-v1", {"alpha": 0.95}),
    ("timeouts", "FrozenLake-v1", {"limit": 15}),
    ("gamma-small", "lake8", {"gamma": 0.3}),
    ("gamma-one", "FrozenLake-v1", {"gamma": 1}),
    ("alpha-small", "lake", {"alpha": 0.00001}),
    ("rewards-backfire", "lake", {"gamma": 1}),
    ("rewards-backfire", "lake", {"gamma": 0.99}),
]


@pytest.mark.parametrize(("code", "name", "changes"), FAULTS, ids=[fault[0] for fault in FAULTS])
def test_fault_is_detected_and_advice_improves_success(code, name, changes):
    improvements = []
    for seed in range(6):
        run = make_trained_run(name, seed=seed, **changes)
        if finding := next(
            (candidate for candidate in diagnose(run) if candidate.code == code), None
        ):
            corrected_run = make_trained_run(
                name, **run.settings.apply_changes(**finding.advice).to_dict()
            )
            improvements.append(evaluate(corrected_run).success_rate - evaluate(run).success_rate)
    assert len(improvements) >= 3
    assert min(improvements) > 0
    assert sum(improvements) / len(improvements) > 0.15


def test_all_zero_table_is_reported():
    finding = diagnose(make_trained_run("lake8", initial_q=0, episodes=30))[0]
    assert "still zero" in finding.title
    assert "30 episodes" in finding.evidence


def test_blocked_goal_is_unreachable():
    Path("pond.txt").write_text("S.#G\n.H#.")
    assert [finding.code for finding in diagnose(make_run("pond.txt"))] == ["unreachable"]


def test_unbounded_return_is_reported():
    (finding,) = diagnose(make_run("gridworld", gamma=1))
    assert finding.code == "unbounded"


# These have the textbook's settings, whose purpose is to show noise or bias.
NOISY_WORLDS = ("random-walk", "random-walk-19", "maximization-bias")


@pytest.mark.parametrize(
    "name", [entry.name for entry in list_builtin_worlds() if entry.name not in NOISY_WORLDS]
)
def test_default_runs_are_healthy(name):
    for seed in range(4):
        assert [finding.code for finding in diagnose(make_trained_run(name, seed=seed))] == [
            "healthy"
        ]


@pytest.mark.parametrize("name", ["cliff", "lake", "windy"])
def test_healthy_sarsa_run_has_no_fault(name):
    findings = [
        candidate
        for seed in range(15)
        for candidate in diagnose(make_trained_run(name, algo="sarsa", seed=seed))
    ]
    assert not any(finding.fault for finding in findings)
    assert sum(finding.code == "healthy" for finding in findings) >= 12


@pytest.mark.parametrize("episodes", [0, 5, 500])
def test_early_run_has_no_fault(episodes):
    run = make_run("FrozenLake-v1")
    run.train(episodes=episodes)
    assert not any(finding.fault for finding in diagnose(run))


@pytest.mark.parametrize("name", ["cliff", "gridworld"])
def test_small_gamma_is_detected_from_return(name):
    assert [finding.code for finding in diagnose(make_trained_run(name, gamma=0))] == [
        "gamma-small"
    ]


DELAYED_REWARD_WORLD = """
start = "s"
endings = { done = "end" }
states.s = { cash = { to = "done", reward = 1 }, wait = { to = "t" } }
states.t.wait = [{ p = 0.99, to = "t" }, { p = 0.01, to = "done", reward = 10 }]
"""
REWARDED_LOOP_WORLD = 'map = "S.../...G"\njumps = [{ from = [0, 3], to = [1, 0], reward = 10 }]'


def test_gamma_0_9_is_too_small_for_delayed_reward():
    Path("w.toml").write_text(DELAYED_REWARD_WORLD)
    (finding,) = diagnose(make_trained_run("w.toml"))
    assert (finding.code, finding.advice) == ("gamma-small", {"gamma": 0.99})


def test_optimal_loop_is_not_fault():
    Path("w.toml").write_text(REWARDED_LOOP_WORLD)
    healthy_finding, note = diagnose(make_trained_run("w.toml"))
    assert "is optimal" in healthy_finding.title and "57.56" in healthy_finding.evidence
    assert note.title == "Looping pays better than arriving"
    assert not (healthy_finding.fault or note.fault or note.advice)


def test_looping_policy_is_unhealthy_and_cycle_is_listed():
    moves, loop_count = [(0, -1), (1, 0), (0, 1), (-1, 0)], 0
    for seed in range(10):
        run = make_trained_run(
            "windy", algo="sarsa", alpha=0.5, epsilon=0.1, episodes=500, seed=seed
        )
        if evaluate(run).success_rate == 0:
            (row, column), path = (3, 0), []
            for _ in range(200):
                path.append(10 * row + column)
                row_delta, column_delta = moves[run.q[path[-1]].argmax()]
                row = min(max(row + row_delta - [0, 0, 0, 1, 1, 1, 2, 2, 1, 0][column], 0), 6)
                column = min(max(column + column_delta, 0), 9)
            findings = {finding.code: finding for finding in diagnose(run)}
            assert "healthy" not in findings
            assert ", ".join(map(str, sorted(set(path[100:])))) in findings["loops"].evidence
            loop_count += 1
    assert loop_count


def test_survival_task_with_maximum_return_is_healthy():
    world = make_world(f"{USER_ENVS}:TwoTerminalEnv", {"left": 1, "step": 1, "right": 1})
    run = Run(world, Settings.for_world(world, seed=0, episodes=300))
    run.train()
    assert evaluate(run) == (None, 1000)
    assert [finding.code for finding in diagnose(run)] == ["healthy"]


def test_diagnosis_without_model_is_unknown_or_untested():
    (finding,) = diagnose(make_trained_run(f"{USER_ENVS}:NonTerminatingEnv", episodes=2, limit=5))
    assert finding.code == "never-reached" and finding.advice and not finding.result
    (finding,) = diagnose(make_trained_run(f"{USER_ENVS}:LinearEnv", episodes=30))
    assert (finding.code, finding.fault) == ("unknown", False)


@pytest.mark.parametrize("algo", ["q-learning", "sarsa"])
def test_avoidable_penalty_does_not_hide_suboptimal_policy(algo):
    Path("w.toml").write_text("""
        start = "s"
        endings = { done = "end" }
        states.jail.pay = { to = "done", reward = -1000 }
        [states.s]
        small = { to = "done", reward = 1 }
        big = { to = "done", reward = 10 }
        risk = { to = "jail" }
    """)
    run = make_run("w.toml", algo=algo, episodes=1)
    run.step(run.world.actions.index("small"))
    assert evaluate(run).expected_return == 1
    assert "healthy" not in [finding.code for finding in diagnose(run)]


def test_short_step_limit_is_reported():
    (finding,) = (
        candidate
        for candidate in diagnose(make_trained_run("FrozenLake-v1", limit=8))
        if candidate.advice
    )
    assert (finding.title, finding.advice["limit"]) == ("The step limit is too short", 80)


@pytest.mark.parametrize("initial_q", [1, 1.5])
def test_optimistic_run_without_goal_is_advised_more_episodes(initial_q, monkeypatch):
    # Restrict advice validation as in a very large world.
    monkeypatch.setattr("agent.analysis.advice_validation._MAX_UPDATES_PER_TRIAL", 500_000)
    run = make_trained_run("random:40:1", episodes=300, initial_q=initial_q, alpha=0.5)
    findings = {finding.code: finding for finding in diagnose(run)}
    assert run.statistics.goal_count == 0 and "alpha-large" not in findings
    assert list(findings["never-reached"].advice) == ["episodes"]
    (finding,) = diagnose(
        make_trained_run(f"{USER_ENVS}:NonTerminatingEnv", episodes=2, limit=5, initial_q=initial_q)
    )
    assert "initial_q" not in finding.advice


def test_excessive_initial_q_is_advised_lower():
    finding = diagnose(make_trained_run("FrozenLake-v1", seed=1, initial_q=100, episodes=3))[0]
    assert finding.code == "never-reached" and finding.advice["initial_q"] <= 1


def test_positive_step_reward_is_reported_instead_of_step_limit():
    run = make_trained_run("random:6:1", algo="dyna-q", seed=4, rewards=(1, 0, 0.01))
    findings = {finding.code: finding for finding in diagnose(run)}
    assert "timeouts" not in findings
    assert findings["rewards-backfire"].title == "The step reward pays for delay"
    assert findings["rewards-backfire"].advice["rewards"] == (1, 0, 0)
