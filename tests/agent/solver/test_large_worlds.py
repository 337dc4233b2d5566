"""Sparse formats and threads, which large worlds use, do not change the results."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.toy_text.frozen_lake import generate_random_map
from scipy import sparse

from agent import Run, check, solve
from agent.solver import concurrency
from agent.solver.sparse_formats import convert_to_fastest_format


@pytest.mark.parametrize("seed", range(12))
def test_fastest_sparse_format_gives_same_product(seed):
    rng = np.random.default_rng(seed)
    shape = int(rng.integers(1, 4)) * 1500, 1500
    dense = np.zeros(shape)
    for offset in rng.integers(-shape[0] + 900, 600, 8):
        dense += np.eye(*shape, offset) * rng.random(shape[1]) * (rng.random(shape[1]) < 0.9)
    off_diagonal_count = [0, 40, 9000][seed % 3]
    dense[
        rng.integers(shape[0], size=off_diagonal_count),
        rng.integers(shape[1], size=off_diagonal_count),
    ] = 1
    v = rng.normal(size=shape[1])
    assert convert_to_fastest_format(sparse.csr_array(dense)) @ v == pytest.approx(
        dense @ v, abs=1e-13
    )


@pytest.mark.parametrize("has_threads", [False, True])
def test_40x40_lake_matches_value_iteration(has_threads, monkeypatch):
    monkeypatch.setattr(concurrency, "_MIN_WORK_FOR_THREAD", 0 if has_threads else np.inf)
    rows = generate_random_map(40, 0.92, seed=3)
    table = gym.make("FrozenLake-v1", desc=rows).unwrapped.P
    padded = [[(outcomes * 3)[:3] for outcomes in row.values()] for row in table.values()]
    _, next_state, reward, terminated = np.moveaxis(np.array(padded, float), -1, 0)

    def apply_backup(v, gamma):
        return (reward + gamma * (1 - terminated) * v[next_state.astype(int)]).mean(axis=2)

    v = max_success = success = np.zeros(1600)
    for _ in range(900):
        v = apply_backup(v, 0.96).max(axis=1)
    q = apply_backup(v, 0.96)
    for _ in range(400):
        max_success = apply_backup(max_success, 1).max(axis=1)
        success = apply_backup(success, 1)[range(1600), q.argmax(axis=1)]

    report = check(q, rows, gamma=0.96, limit=400)
    assert report.truth.optimal.v == pytest.approx(v, rel=1e-9, abs=1e-15)
    assert report.truth.ceiling == pytest.approx(max_success[0], rel=1e-12)
    assert report.greedy_metrics.argmax.success_rate == pytest.approx(success[0], rel=1e-12)
    # Warm-starts from the policy for γ = 0.96.
    high_gamma_v = report.truth.apply_changes(gamma=0.999).optimal.v
    assert high_gamma_v == pytest.approx(apply_backup(high_gamma_v, 0.999).max(axis=1), rel=1e-12)


def test_infinite_cost_region_does_not_affect_other_states():
    rows = [
        "S" + "F" * 59,
        *["F" * 60] * 56,
        "F" * 57 + "###",
        "F" * 57 + "#FF",
        "G" + "F" * 56 + "#FF",
    ]
    solution = solve(rows, gamma=1, slip=0, rewards=(-1, -1, -1))
    assert solution.start_value == -59 and solution.v[-1] == -np.inf
    assert not np.isnan(solution.q).any()


def test_optimistic_table_is_not_attributed_to_gamma_1():
    run = Run("random:60:1", seed=0, gamma=0.98, initial_q=1, episodes=600)
    run.train()
    findings = check(run.q, run.world, gamma=0.98).findings
    assert "other-gamma" not in [finding.code for finding in findings]
