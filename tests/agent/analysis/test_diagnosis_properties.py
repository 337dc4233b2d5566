"""Property tests: findings agree with exact metrics for random worlds, learners and settings.

The metrics are computed with dense matrices, independently of the solver. QSCOPE_WORLDS=1000 raises
the number of worlds.
"""

import os

import numpy as np
import pytest

from agent import Run, Settings, check, diagnose, solve
from agent.learning.registry import LEARNERS
from envs import make_world
from envs.model import GOAL
from envs.registry import build_world
from envs.world import WorldSource
from tests.helpers import make_random_world, make_trained_run


class ReferenceEvaluator:
    """Computes success rate, return and discounted value by backward induction."""

    def __init__(self, run):
        world, model = run.world, run.world.model
        self.action_mask, self.limit, self.gamma = (
            world.action_mask,
            world.limit,
            run.settings.gamma,
        )
        self.start_distribution = model.get_start_distribution()
        self.transitions = np.zeros((*world.shape, world.n_states))
        self.goal_probability, self.reward = np.zeros((2, *world.shape))
        for cell in np.ndindex(world.shape):
            for i in model.get_outcome_indices(*cell):
                probability = model.probability[i]
                self.transitions[cell][model.next_state[i]] += probability * (
                    not model.terminated[i]
                )
                self.goal_probability[cell] += probability * (model.event[i] == GOAL)
                self.reward[cell] += probability * model.reward[i]
        self.greedy_metrics = self.evaluate_policy(
            self.action_mask & (run.q == run.q.max(axis=1, keepdims=True))
        )

    def evaluate_policy(self, actions=None):
        """Evaluate the policy that is uniform over the mask `actions`, or the optimum if None."""
        measures = [(self.goal_probability, 1, self.limit), (self.reward, 1, self.limit)]
        totals = []
        for rewards, gamma, steps in [*measures, (self.reward, self.gamma, 1500)]:
            v = np.zeros(len(self.start_distribution))
            for _ in range(steps):
                q = rewards + gamma * self.transitions @ v
                if actions is None:
                    v = np.where(self.action_mask, q, -1e99).max(axis=1) * self.action_mask.any(
                        axis=1
                    )
                else:
                    v = (q * actions).sum(axis=1) / np.maximum(actions.sum(axis=1), 1)
            totals.append(self.start_distribution @ v)
        return np.array(totals)


def make_random_run(seed):
    rng = np.random.default_rng(seed)
    settings = {
        "algo": rng.choice([algo for algo in LEARNERS if not LEARNERS[algo].predicts_v]),
        "gamma": rng.choice([0.5, 0.9, 0.9, 0.99]),
        "alpha": rng.choice([0.01, 0.1, 0.5, 0.9]),
        "epsilon": rng.choice([0, 0.1, 0.1, 0.5]),
        "episodes": rng.choice([10, 100, 1000]),
        "limit": rng.choice([12, 100]),
        "seed": seed,
    }
    tiles = rng.choice(list("FFFFFFH#"), (3, 4))
    tiles[0, 0], tiles[-1, -1] = "S", "G"
    world = build_world(WorldSource("pond.txt", "\n".join(map("".join, tiles))))
    rewards = [(1, 0, 0), (20, -20, -1), (10, -1, -0.1), (-1, -30, -1), (1, -1, 0.1)]
    if seed % 3:
        settings |= {"slip": rng.choice([0, 0.2, 2 / 3]), "rewards": rewards[rng.integers(5)]}
    else:
        world = make_random_world(rng, n_actions=4, termination_probability=0.15)[0]
    run = Run(world, Settings(**settings))
    run.train()
    return world, run


@pytest.mark.parametrize("seed", range(int(os.environ.get("QSCOPE_WORLDS", "45"))))
def test_findings_and_advice_agree_with_exact_metrics(seed):
    world, run = make_random_run(seed)
    evaluator, findings = ReferenceEvaluator(run), diagnose(run)
    (success, expected_return, value), best, random = (
        evaluator.greedy_metrics,
        evaluator.evaluate_policy(),
        evaluator.evaluate_policy(evaluator.action_mask),
    )
    optimal = evaluator.evaluate_policy(solve(world, run.settings).probabilities > 0)
    has_optimal_success = success >= 0.9 * best[0] - 1e-9
    has_optimal_return = expected_return >= best[1] - 0.1 * (best[1] - random[1]) - 1e-6
    assert findings

    for healthy_finding in (finding for finding in findings if finding.code == "healthy"):
        has_optimal_value = value >= best[2] - 0.1 * (best[2] - random[2]) - 1e-4
        assert (has_optimal_success and has_optimal_return) or (
            has_optimal_value and success >= 0.9 * optimal[0] - 1e-9
        )
        assert has_optimal_success or "this world allows" not in healthy_finding.title
        assert has_optimal_return or not healthy_finding.title.startswith(
            "This is about as good as this world"
        )

    if best[0] > 0 and np.allclose([success, expected_return], best[:2], atol=1e-9):
        assert not any(finding.fault for finding in findings)

    for finding in (finding for finding in findings if finding.advice):
        assert finding.result
        retrained_run = Run(world, run.settings.apply_changes(**finding.advice))
        retrained_run.train()
        assert np.any(
            ReferenceEvaluator(retrained_run).greedy_metrics > evaluator.greedy_metrics + 1e-9
        )
        assert ReferenceEvaluator(retrained_run).greedy_metrics[0] >= 0.99 * success - 1e-9


@pytest.mark.parametrize("seed", range(int(os.environ.get("QSCOPE_WORLDS", "45"))))
def test_trained_table_has_no_false_mismatch_hypothesis(seed):
    rng, name = np.random.default_rng(seed), ["FrozenLake-v1", "lake", "FrozenLake-v1"][seed % 3]
    run = make_trained_run(
        name,
        seed=seed,
        algo=rng.choice(["q-learning", "q-learning", "sarsa", "double-q"]),
        gamma=rng.choice([0.9, 0.95, 0.99]),
        alpha=rng.choice([0.02, 0.1, 0.5, 0.8]),
        epsilon=rng.choice([0.1, 0.5, 1]),
        episodes=rng.choice([100, 1000, 10_000]),
        initial_q=rng.choice([0, 0, 1]),
    )
    findings = check(run.q, make_world(name), run.settings).findings
    assert [finding.code for finding in findings if not finding.certain] == []
