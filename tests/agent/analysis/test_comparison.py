"""Comparisons, including results from Sutton & Barto."""

import re
import threading

import numpy as np
import pytest
from scipy import stats

from agent import Settings, compare, evaluate
from agent.analysis.comparison import Comparison
from agent.debugger.batch_training import start_compilation
from envs import make_world


def run_comparison(name, vary, seeds, threads=None, **changes):
    world = make_world(name)
    return compare(world, vary, Settings.for_world(world, **changes), seeds, threads)


@pytest.mark.parametrize("name", ["lake", "FrozenLake-v1"])
def test_defaults_learn_lake_on_95_percent_of_seeds(name):
    (variant,) = run_comparison(name, {"algo": ["q-learning"]}, 300, seed=1000).variants
    assert np.mean(variant.get_seed_values("success_rate") >= 0.7) >= 0.95


def test_defaults_learn_optimal_corridor_policy():
    (variant,) = run_comparison("corridor", {"algo": ["q-learning"]}, 200).variants
    for seed in range(200):
        run = variant.run_of(seed)
        run.train()
        assert np.all(run.q[:5, 1] > run.q[:5, 0])


def test_example_6_6_cliff_walking():
    comparison = run_comparison("cliff", {"algo": ["q-learning", "sarsa"]}, 100)
    q_learning, sarsa = comparison.variants
    assert q_learning.mean()[-100:].mean() == pytest.approx(-50, abs=5)
    assert sarsa.mean()[-100:].mean() == pytest.approx(-25, abs=5)
    assert comparison.leader() is sarsa
    assert not comparison.within_noise(sarsa, q_learning)


def test_example_8_1_dyna_maze():
    variants = run_comparison(
        "maze", {"planning": [0, 5, 50]}, 60, algo="dyna-q", episodes=50
    ).variants
    convergence_episodes = [
        int(np.argmax(variant.mean("lengths") < 25)) + 1 for variant in variants
    ]
    assert convergence_episodes == pytest.approx([25, 5, 3], rel=0.25, abs=1)


def test_results_match_single_runs_for_any_thread_count():
    single_threaded, multi_threaded = (
        run_comparison("lake", {"alpha": [0.1, 0.5]}, 25, n, episodes=60, seed=5) for n in (1, 3)
    )
    for variant, counterpart in zip(single_threaded.variants, multi_threaded.variants, strict=True):
        assert variant.mean().tobytes() == counterpart.mean().tobytes()
        assert variant.metrics.tobytes() == counterpart.metrics.tobytes()
        runs = [variant.run_of(seed) for seed in range(5, 30)]
        for run in runs:
            run.train()
        curves = np.array([run.curve().returns for run in runs])
        successes = [evaluate(run).success_rate for run in runs]
        assert variant.mean() == pytest.approx(curves.mean(axis=0))
        assert variant.band() == pytest.approx(stats.sem(curves) * 2.0639, rel=1e-4)
        assert variant.get_seed_values("success_rate") == pytest.approx(successes)
        assert successes[variant.ranked_seeds()[0] - 5] == pytest.approx(min(successes))


def test_unused_setting_is_within_noise():
    comparison = run_comparison("lake", {"planning": [1, 9]}, 10, episodes=50)
    assert comparison.within_noise(*comparison.variants)


def test_cancel_stops_threads():
    comparison = Comparison(make_world("lake"), {"alpha": [0.1]}, Settings(episodes=10**12), 100)
    threading.Timer(0.3, comparison.cancel).start()
    assert list(comparison.iter_run()) == []
    assert not any(thread.name.startswith("compare") for thread in threading.enumerate())


def make_comparison(returns):
    """Return a comparison with final `returns`, indexed by [variant][seed]."""
    vary = {"planning": range(len(returns))}
    comparison = Comparison(make_world("gamble"), vary, seeds=len(returns[0]))
    for variant, row in zip(comparison.variants, returns, strict=True):
        variant.metrics[:] = np.nan
        variant.metrics[:, 0], variant.completed_seed_count = row, len(row)
    return comparison


@pytest.mark.parametrize(("gap", "is_noise"), [(2.0, True), (2.1, False)])
def test_significance_matches_paired_t_test(gap, is_noise):
    """For 30 seeds, the 95% critical value of Student's t is 2.045."""
    rng = np.random.default_rng(0)
    seed_effect, noise = 100 * rng.normal(size=30), stats.zscore(rng.normal(size=30), ddof=1)
    comparison = make_comparison([seed_effect, seed_effect + noise + gap / np.sqrt(30)])
    assert comparison.within_noise(*comparison.variants) == is_noise


def test_false_positive_rate_is_bounded_for_eight_variants():
    rng, false_positive_count = np.random.default_rng(0), 0
    for _ in range(400):
        comparison = make_comparison(rng.normal(size=(8, 30)))
        leader = comparison.leader()
        false_positive_count += not all(
            comparison.within_noise(leader, other) for other in comparison.variants
        )
    assert 4 <= false_positive_count <= 28


def test_rate_interval_is_clamped_to_unit_range(run_cli):
    line = "compare --world cliff --vary algo=sarsa --episodes 60 --seeds 4"
    (variant,) = run_cli(f"{line} --json")[1]["variants"]
    mean, margin = variant["success_rate"], variant["success_rate_margin"]
    assert mean + margin > 1 or mean - margin < 0
    assert variant["success_rate_interval"] == [max(0, mean - margin), min(1, mean + margin)]
    low, high = map(int, re.search(r"\((\d+)-(\d+)%\)", run_cli(line)[1]).groups())
    assert 0 <= low < high <= 100


@pytest.mark.parametrize("episodes", [7, 2501])
def test_rms_error_curve_matches_single_runs(episodes):
    """The stacked loop, the probe and its bins against runs that are stepped one by one."""
    world = make_world("random-walk")
    settings = Settings.for_world(world, algo="mc-prediction", episodes=episodes)
    start_compilation(world, settings, True).result()
    (variant,) = compare(world, {"alpha": [0.1]}, settings, 20, metric="rms-error").variants
    seed, errors = 13, []
    run = variant.run_of(seed)
    for _ in range(episodes):
        run.train(episodes=1)
        errors.append(np.sqrt(np.mean((run.v[1:6] - np.arange(1, 6) / 6) ** 2)))
    assert variant.get_seed_values("metric_mean")[seed] == pytest.approx(np.mean(errors))
    assert variant.get_seed_values("mean_length")[seed] == run.steps / episodes
