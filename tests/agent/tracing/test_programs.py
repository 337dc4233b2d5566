"""Verdicts on whole programs in students' styles. `# here` marks the line of a fault."""

from pathlib import Path

import pytest

from agent.serialization.recordings import load_recording
from agent.tracing.launcher import LaunchOptions, record_program
from agent.tracing.reference_training import run_reference_training
from agent.tracing.report import analyze_recording
from agent.tracing.report_json import encode_report
from agent.tracing.verdicts import Verdict
from tests.agent.tracing.correct_programs import PROGRAMS
from tests.agent.tracing.in_process import analyze_source, list_faults
from tests.helpers import DATA
from tests.sample_programs import find_marked_line

# Values are (rule, α, γ, episodes) for each table, as the program's text gives them.
CORRECT = {
    "alpha_blamed_for_short_run": [("q-learning", 0.9, 0.9, 1000)],
    "alpha_half_misnamed": [("q-learning", 0.5, 0.9, 50)],
    "alpha_named_as_epsilon": [("q-learning", 0.1, 0.9, 60)],
    "grid_policy_evaluation": [("policy-evaluation", None, 0.9, None)],
    "lake_direct_constructor": [("q-learning", 0.2, 0.95, 3000)],
    "mc_average_at_end": [("monte-carlo", None, 1, 2000)],
    "mc_blackjack_correct": [("monte-carlo", 1, 1, 2000)],
    "no_step_function": [("q-learning", 0.2, 0.9, None)],
    "one_array_per_action": [("q-learning", 0.5, 0.9, 200)],
    "softmax_unused_epsilon": [("q-learning", 0.1, 0.99, 800)],
    "step_returns_nothing": [("q-learning", 1, 0.9, None)],
    "td0_prediction": [("td0", 0.1, 0.9, 400)],
    "two_learners_interleaved": [("sarsa", 0.5, 0.9, 200), ("q-learning", 0.5, 0.9, 200)],
    "td_lambda_random_walk": [("td-lambda", 0.1, 1, 100)],
    "n_step_td_random_walk": [("n-step-td", 0.1, 1, 60)],
    "off_policy_monte_carlo": [("monte-carlo", 1, 0.9, 100)],
    "averaged_and_normalised_runs": [("q-learning", 0.5, 0.9, 30)] * 4,
    "lookahead_steps": [("td0", 0.2, 0.9, 80)],
    "reward_outside_maximum": [("value-iteration", None, 0.9, None)],
    "terminal_values_in_table": [("td0", 0.1, 1, None)],
    "undiscounted": [("q-learning", 0.2, 1, 100)],
    "weights_taken_for_table": [("q-learning", 0.1, 0.9, 200)],
    "wrapped_after_first_step": [("q-learning", 0.1, 0.9, 500)],
}
FAULT_CODES = {
    "absorbing_goal": "unbounded-values",
    "comparison_uses_other_epsilon": "never-rewarded",
    "expected_sarsa_old_weights": "wrong-target",
    "harmful_shaping": "reward-changed",
    "max_over_masked_actions": "wrong-target",
    "max_over_whole_table": "wrong-target",
    "mc_skips_first_step": "first-update-skipped",
    "mean_for_max": "wrong-target",
    "min_for_max": "wrong-target",
    "n_step_reward_index": "wrong-target",
    "policy_evaluation_unpack_order": "wrong-target",
    "replay_buffer": "bootstraps-past-end",
    "reversed_epsilon": "exploration",
    "sarsa_minus_for_times": "wrong-target",
    "settings_blamed_after_step_limit": "last-update-skipped",
    "step_inside_random_branch": "exploration",
    "replay_with_latest_reward": "wrong-target",
    "softmax_of_own_row": "wrong-target",
    "traces_not_cleared": "traces",
    "value_iteration_first_outcome": "wrong-target",
}


def read_program(name):
    return (DATA / "programs" / f"{name}.py").read_text("utf-8")


def analyze_program(name, max_steps=100_000):
    return analyze_source(read_program(name), max_steps=max_steps)


@pytest.mark.parametrize("name", CORRECT)
def test_correct_program_passes_with_its_rule_and_constants(name):
    report = encode_report(analyze_program(name), [])
    keys = "rule", "alpha", "gamma", "episodes"
    assert [tuple(map(item.get, keys)) for item in report["trainings"]] == CORRECT[name]
    assert (report["verdict"], report["findings"]) == ("passed", [])


@pytest.mark.parametrize("name", FAULT_CODES)
def test_faulty_program_fails_on_marked_line(name):
    report = analyze_program(name)
    assert list_faults(report) == [(FAULT_CODES[name], find_marked_line(read_program(name)))]
    assert report.verdict is Verdict.FAILED


@pytest.mark.parametrize(
    ("name", "episode_count"), [("no_update", 600), ("steps_after_last_write_dropped", 200)]
)
def test_program_without_update_is_unchecked_and_fully_counted(name, episode_count):
    report = encode_report(analyze_program(name), [])
    assert (report["verdict"], report["episodes"]) == ("unchecked", episode_count)


@pytest.mark.parametrize(
    ("name", "expected"), [("alpha_half_misnamed", "self.alpha"), ("alpha_named_as_epsilon", "nu")]
)
def test_step_size_has_name_of_its_own_variable(name, expected):
    assert analyze_program(name).primary_result.analysis.updates.alpha_range[0].name == expected


@pytest.mark.parametrize(
    "name", ["tree_backup", "true_online_sarsa", "batched_environments", "smoothed_sweep"]
)
def test_valid_method_with_other_invariants_has_no_fault(name):
    assert list_faults(analyze_program(name)) == []


def test_crash_fails_and_ambiguous_rule_is_null():
    path = DATA / "programs" / "rule_claimed_from_few_steps.py"
    report = analyze_recording(record_program(path, LaunchOptions()))
    assert (report.verdict, list_faults(report)) == (Verdict.FAILED, [])
    assert report.primary_result.rule_name in ("sarsa", None)


@pytest.mark.parametrize("result", ["", "; return self.reward()"])
def test_step_function_without_next_state_has_no_fault(result):
    source = read_program("step_returns_nothing").replace("apply", "step")
    report = analyze_source(source.replace("else -1))", f"else -1)){result}", 1))
    assert (report.verdict, report.primary_result.rule_name) == (Verdict.PASSED, "q-learning")


BLACKJACK_PREDICTION = """\
import gymnasium
from collections import defaultdict
env = gymnasium.make("Blackjack-v1")
env.reset(seed=0)
V, totals, counts = defaultdict(float), defaultdict(float), defaultdict(int)
for _ in range(300):
    state, done, trajectory = env.reset()[0], False, []
    while not done:
        next_state, reward, done, _, _ = env.step(int(state[0] < 20))
        trajectory.append((state, reward))
        state = next_state
    G = 0
    for state, reward in reversed(trajectory):
        G = reward + G
        totals[state] += G
        counts[state] += 1
        V[state] = totals[state] / counts[state]
"""


def test_blackjack_prediction_has_its_world_and_no_name_for_implicit_gamma():
    result = analyze_source(BLACKJACK_PREDICTION).primary_result
    assert (result.rule_name, result.analysis.mapping.world.name) == ("mc-prediction", "blackjack")
    assert result.analysis.updates.gamma[:2] == ("", 1)


def test_argmax_of_zero_is_not_taken_for_dropped_value():
    source = """\
import gymnasium, numpy as np
env, Q = gymnasium.make("FrozenLake-v1", max_episode_steps=4), np.arange(64.0).reshape(16, 4) % 3
env.reset(seed=0)
env.action_space.seed(0)
for _ in range(200):
    s, done = env.reset()[0], False
    while not done:
        a = env.action_space.sample()
        s2, r, terminated, truncated, _ = env.step(a)
        Q[s, a] += 0.5 * (r + 0.9 * np.argmax(Q[s2]) * (not terminated) - Q[s, a])
        s, done = s2, terminated or truncated
"""
    codes = [finding.code for finding in analyze_source(source).findings]
    assert "wrong-target" in codes and "timeout-as-ending" not in codes


def test_model_is_taken_from_environment_table():
    model = analyze_program("lake_direct_constructor").primary_result.analysis.mapping.world.model
    assert sorted(model.probability[:3]) == pytest.approx([0.1, 0.1, 0.8])


def test_reference_training_has_program_settings_or_is_left_out():
    (finding,) = run_reference_training(
        analyze_program("comparison_uses_other_epsilon").primary_result
    )
    assert "α 0.7, γ 0.95 and ε 0.47 falling to 0.01, for 1,500 episodes" in finding.evidence
    shortened = analyze_program("settings_blamed_after_step_limit", max_steps=1500)
    assert run_reference_training(shortened.primary_result) == []


def test_finding_shows_both_formulas_in_program_names():
    (fault,) = analyze_program("max_over_whole_table").primary_result.faults
    assert fault.expression == "np.max(Q)"
    assert fault.formulas == (
        "Q[s, a] + alpha * (r + gamma * np.max(Q) - Q[s, a])",
        "Q[s, a] + alpha * (r + gamma * max(Q[s2]) - Q[s, a])",
    )


def test_failure_of_analysis_is_unchecked_and_reported_as_own_bug(monkeypatch):
    monkeypatch.setattr("agent.tracing.report.find_value_tables", lambda graph: 1 / 0)
    report = encode_report(analyze_recording(load_recording(DATA / "recording-1.npz")), [])
    assert report["verdict"] == "unchecked" and "bug of its own" in report["summary"]


def test_two_bugs_are_two_findings():
    source = PROGRAMS["q-learning, named parts"][1]
    source = source.replace("max(Q[s2])", "min(Q[s2])").replace("target - Q", "target + Q")
    assert sorted(list_faults(analyze_source(source))) == [
        ("wrong-target", 27),
        ("wrong-target", 29),
    ]


def test_identical_trainings_are_reported_once():
    header, loop = PROGRAMS["td(0), array"][1].split("V = np.zeros(9)\n")
    body = "".join(f"    {line}\n" for line in loop.splitlines())
    report = analyze_source(f"{header}for run in range(3):\n    V = np.zeros(9)\n{body}")
    assert (len(report.results), len(report.distinct_results)) == (3, 1)


def test_planner_sweeps_converge_to_reference_value():
    source = PROGRAMS["value iteration, helper"][1].replace("range(12)", "range(150)")
    source = source.replace("range(9)", "range(16)").replace("zeros(9)", "zeros(16)")
    source = source.replace(source[source.index(", desc=") : source.index(")\nP, ")], "")
    sweeps = analyze_source(source).primary_result.sweeps
    assert sweeps.sweep_count == 150
    assert [sweeps.values[-1, 0], sweeps.exact_values[0]] == pytest.approx([0.068891] * 2, abs=1e-6)
    # Each backup is computed from the values as they stood, so the best one is the value written.
    assert max(x.value for x in sweeps.list_backups(3, 10)) == pytest.approx(sweeps.values[3, 10])


@pytest.mark.parametrize("path", sorted(DATA.glob("recording-1-*.npz")), ids=lambda path: path.stem)
def test_format_1_recording_opens_with_its_fault(path):
    recording = load_recording(Path(path))
    code = path.stem.removeprefix("recording-1-").partition("_")[0]
    line = find_marked_line(recording.sources[0]["text"])
    assert list_faults(analyze_recording(recording)) == [(code, line)]
