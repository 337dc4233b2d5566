"""Monte Carlo evaluation of a Q-table in an environment that has no model."""

import math
from typing import NamedTuple

import numpy as np

from agent.analysis import confidence_intervals
from agent.analysis.formatting import format_count, format_percent
from agent.learning.types import QTable
from envs.world import World

_MAX_EPISODES, _MIN_EPISODES, _STEP_BUDGET = 20_000, 30, 40_000


class SampledMetrics(NamedTuple):
    """Sampled metrics. Each margin is the half-width of a 95% confidence interval."""

    success_rate: float | None  # The fraction of episodes that terminate with a reward above 0.
    success_rate_margin: float | None
    expected_return: float
    expected_return_margin: float
    episodes: int

    def format_summary(self, world: World) -> str:
        mean = float(f"{self.expected_return:.3g}")
        margin = float(f"{self.expected_return_margin:.2g}")
        description = f"earns {mean:g} ± {margin:g} an episode"
        if self.success_rate is not None:
            outcome = "wins" if world.get_event_name("goal") == "win" else "ends on a reward"
            rate = (
                f"{format_percent(self.success_rate)} ± "
                f"{format_percent(self.success_rate_margin or 0)}"
            )
            description = f"{outcome} {rate} of the time and {description}"
        return f"{description}, in a sample of {format_count(self.episodes, 'episode')}"


def evaluate_by_rollouts(world: World, q: QTable, seed: int = 0) -> SampledMetrics:
    """Evaluate the greedy policy of `q` by rollouts, breaking ties at random."""
    assert world.open_env
    env, rng = world.open_env(), np.random.default_rng(seed)
    env.next_seed = seed
    returns, terminal_rewards, step_count, max_step_reward = (
        list[float](),
        list[float](),
        0,
        -math.inf,
    )
    while len(returns) < _MIN_EPISODES or (
        len(returns) < _MAX_EPISODES and step_count < _STEP_BUDGET
    ):
        state, episode_return, terminal_reward = env.reset(), 0.0, 0.0
        for _ in range(world.limit):
            greedy_actions = np.flatnonzero(q[state] == q[state].max())
            state, reward, terminated, truncated, *_ = env.step(
                greedy_actions[int(rng.random() * len(greedy_actions))]
            )
            episode_return, step_count = episode_return + reward, step_count + 1
            terminal_reward, max_step_reward = (
                (reward, max_step_reward) if terminated else (0.0, max(max_step_reward, reward))
            )
            if terminated or truncated:
                break
        returns.append(episode_return)
        terminal_rewards.append(terminal_reward)
        if step_count >= 10 * _STEP_BUDGET and len(returns) > 1:
            break
    episode_count, is_success = len(returns), np.greater(terminal_rewards, 0)
    margin = float(confidence_intervals.compute_margin(np.std(returns, ddof=1), episode_count))
    # No terminal reward exceeds the step rewards, so success is undefined.
    if not is_success.any() or np.min(np.compress(is_success, terminal_rewards)) <= max_step_reward:
        return SampledMetrics(None, None, float(np.mean(returns)), margin, episode_count)
    # The Agresti-Coull interval, which is valid near 0 and 1.
    centre = (is_success.sum() + 2) / (episode_count + 4)
    success_margin = 1.96 * math.sqrt(centre * (1 - centre) / (episode_count + 4))
    return SampledMetrics(
        float(is_success.mean()), success_margin, float(np.mean(returns)), margin, episode_count
    )
