"""User-defined environments, valid and invalid."""

import random
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.envs.toy_text import BlackjackEnv, FrozenLakeEnv


class ModelFreeBlackjackEnv(BlackjackEnv):
    """A subclass may have other rules, so it gets no exact model."""


class LinearEnv(gym.Env):
    """States 10 to 14, with actions -1 (left) and 0 (right). It has no transition table."""

    def __init__(self, goal_reward=1.0):
        self.observation_space = spaces.Discrete(5, start=10)
        self.action_space = spaces.Discrete(2, start=-1)
        self.goal_reward = goal_reward

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.np_random.random()  # Using the RNG prevents state enumeration, so it has no model.
        self.state = 10
        return self.state, {}

    def step(self, action):
        print("stepping")
        self.state = max(10, self.state + (1 if action == 0 else -1))
        return self.state, self.goal_reward * (self.state == 14), self.state == 14, False, {}


class MultiDiscreteEnv(LinearEnv):
    def __init__(self):
        self.observation_space = spaces.MultiDiscrete([3, 2], start=[-1, 5])
        self.action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        return np.array([-1, 5]), {}

    def step(self, action):
        return np.array([1, 6]), float(action), True, False, {}


class NonTerminatingEnv(LinearEnv):
    def step(self, action):
        return 10, 0.0, False, False, {}


class MissingInfoEnv(LinearEnv):
    def step(self, action):
        return 10, 0.0, False, False


class InvalidObservationEnv(LinearEnv):
    def step(self, action):
        return 99, 0.0, False, False, {}


class FailingStepEnv(LinearEnv):
    step_count = 0

    def step(self, action):
        self.step_count += 1
        if self.step_count > 50:
            raise KeyError("oops")
        return super().step(action)


class UnseededEnv(LinearEnv):
    def step(self, action):
        return random.randrange(10, 14), random.random(), False, False, {}


class OversizedEnv(LinearEnv):
    def __init__(self):
        self.observation_space = spaces.MultiDiscrete([10**6] * 4)
        self.action_space = spaces.Discrete(4)


class ConsistentTableEnv(FrozenLakeEnv):
    def step(self, action):
        return super().step(action)


class RewardMismatchEnv(FrozenLakeEnv):
    def step(self, action):
        state, reward, *rest = super().step(action)
        return state, 10 * reward, *rest


class ProbabilityMismatchEnv(FrozenLakeEnv):
    """Produces the outcomes that `P` lists, with different probabilities."""

    def step(self, action):
        outcomes = self.P[self.s][action]
        outcome_index = self.np_random.choice(3, p=[0.25, 0.5, 0.25])
        _, self.s, reward, terminated = outcomes[outcome_index]
        return self.s, reward, terminated, False, {}


def make_reward_wrapper():
    return gym.wrappers.TransformReward(gym.make("FrozenLake-v1"), lambda reward: reward - 1)


def make_time_limit_wrapper():
    return gym.wrappers.TimeLimit(FrozenLakeEnv(), 10)


class InternalTimeLimitEnv(FrozenLakeEnv):
    def reset(self, **options):
        self.step_count = 0
        return super().reset(**options)

    def step(self, action):
        self.step_count += 1
        state, reward, terminated, _, info = super().step(action)
        return state, reward, terminated, self.step_count >= 200, info


def make_nonreproducible_env():
    return FrozenLakeEnv(desc=["SFG"], success_rate=random.random())


class InvalidTruncatedEnv(LinearEnv):
    def step(self, action):
        return *super().step(action)[:3], {"far": 1}, {}


class BlockingStepEnv(LinearEnv):
    def step(self, action):
        Path("stepping").touch()
        time.sleep(3600)


class FailingResetEnv(LinearEnv):
    reset_count = 0

    def reset(self, *, seed=None, options=None):
        self.reset_count += 1
        if self.reset_count >= 3:
            raise RuntimeError("third reset")
        return super().reset(seed=seed)


class TwoTerminalEnv(gym.Env):
    """Five states with a correct `P`. Starts in the middle and terminates at either end."""

    action_space, observation_space = spaces.Discrete(2), spaces.Discrete(5)

    def __init__(self, left=0, step=0, right=1, max_state=4):
        self.rewards, self.max_state = [left, step, step, step, right], max_state
        self.initial_state_distrib = np.eye(5)[2]
        self.P = {s: {a: [(1.0, *self.get_transition(s, a))] for a in (0, 1)} for s in range(5)}

    def get_transition(self, state, action):
        next_state = min(max(state + 2 * action - 1, 0), self.max_state) if state < 4 else 4
        return next_state, float(self.rewards[next_state]), next_state in (0, 4)

    def reset(self, *, seed=None, options=None):
        self.state = 2
        return 2, {}

    def step(self, action):
        self.state, reward, terminated = self.get_transition(self.state, action)
        return self.state, reward, terminated, False, {}
