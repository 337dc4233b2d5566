"""A 2x3 grid (SFF/FFG) without a table `P`, and subclasses with hidden state or randomness."""

import os
import random

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.envs.toy_text import FrozenLakeEnv

RNG, STEP_LOG = np.random.default_rng(), []


class GridEnv(gym.Env):
    action_space, observation_space = spaces.Discrete(4), spaces.Discrete(6)

    def get_observation(self):
        return self.row * 3 + self.column

    def get_bonus(self):
        return 0

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.row = self.column = 0
        return self.get_observation(), {}

    def step(self, action):
        row_delta, column_delta = [(0, -1), (1, 0), (0, 1), (-1, 0)][action]
        self.row, self.column = (
            min(max(self.row + row_delta, 0), 1),
            min(max(self.column + column_delta, 0), 2),
        )
        terminated = (self.row, self.column) == (1, 2)
        return self.get_observation(), float(terminated + self.get_bonus()), terminated, False, {}


class IntegerBoxEnv(GridEnv):
    observation_space = spaces.Box(0, np.array([1, 2]), dtype=np.int32)

    def get_observation(self):
        return np.array([self.row, self.column], np.int32)


class DictObservationEnv(GridEnv):
    observation_space = spaces.Dict({"row": spaces.Discrete(2), "to": spaces.Discrete(3)})

    def get_observation(self):
        return {"to": self.column, "row": self.row}


class SeedlessResetEnv(GridEnv):
    def reset(self):
        return super().reset()


class TimeLimitEnv(GridEnv):
    def reset(self, seed=None, options=None):
        self.steps = 0
        return super().reset(seed)

    def step(self, action):
        self.steps += 1
        return *super().step(action)[:3], self.steps >= 50, {}


class StepDependentRewardEnv(TimeLimitEnv):
    def get_bonus(self):
        return self.steps == 47 and self.get_observation() == 3


class EpisodeDependentRewardEnv(GridEnv):
    episodes = 0

    def reset(self, seed=None, options=None):
        self.episodes += 1
        return super().reset(seed)

    def get_bonus(self):
        return self.episodes > 10**6


class GlobalCounterEnv(GridEnv):
    def get_bonus(self):
        STEP_LOG.append(1)
        return len(STEP_LOG) % 5000 == 0


def _make_rare_reward_class(sample):
    return type(
        "RareRewardEnv",
        (GridEnv,),
        {"get_bonus": lambda self: self.get_observation() == 4 and sample(self) < 1e-12},
    )


EnvRngEnv = _make_rare_reward_class(lambda env: env.np_random.random())
NumpyRngEnv = _make_rare_reward_class(lambda env: np.random.rand())
StdlibRngEnv = _make_rare_reward_class(lambda env: random.random())
ModuleRngEnv = _make_rare_reward_class(lambda env: RNG.random())
LocalRngEnv = _make_rare_reward_class(lambda env: np.random.default_rng().random())
SystemRngEnv = _make_rare_reward_class(lambda env: 1 + os.urandom(1)[0])


class TableWrapper(gym.Wrapper):
    def __init__(self):
        super().__init__(gym.make("FrozenLake-v1"))
        self.P, self.initial_state_distrib = self.unwrapped.P, self.unwrapped.initial_state_distrib


class LazyMapEnv(FrozenLakeEnv):
    def __init__(self):
        self.observation_space, self.action_space = spaces.Discrete(4), spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        if not hasattr(self, "desc"):
            super().__init__(desc=["SF", "FG"], is_slippery=False)
        return super().reset(seed=seed)


class LegacyApiEnv(TimeLimitEnv):
    """Returns what the old gym API did: a bare observation, and four values."""

    def reset(self):
        return super().reset()[0]

    def step(self, action):
        observation, reward, terminated, truncated, _ = super().step(action)
        info = {"TimeLimit.truncated": truncated and not terminated}
        return observation, reward, terminated or truncated, info


class LazyTableEnv(gym.Env):
    """Four steps that each succeed with probability 0.8, in a table that `reset` creates."""

    observation_space, action_space = spaces.Discrete(5), spaces.Discrete(1)
    initial_state_distrib, step_reward = (1, 0, 0, 0, 0), -1.0

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.state, reward = 0, self.step_reward
        self.P = {s: {0: [(0.8, s + 1, reward, s == 3), (0.2, s, reward, False)]} for s in range(4)}
        return self.state, {}

    def step(self, action):
        _, self.state, reward, terminated = self.P[self.state][0][self.np_random.random() >= 0.8]
        return self.state, reward, terminated, False, {}


class SeededTableEnv(LazyTableEnv):
    def reset(self, seed=None, options=None):
        if seed is not None:
            self.step_reward = -1.0 - seed
        return super().reset(seed)
