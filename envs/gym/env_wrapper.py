"""A wrapper that validates a Gymnasium environment's results and converts them to indices."""

import inspect
import math
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from envs.errors import InputError
from envs.gym.spaces import SpaceIndexer
from envs.gym.user_code import wrap_user_errors
from envs.model import GOAL, NO_EVENT, NO_SLIP, Outcome, check_table_size

_STEP_RESULT_HINT = "Gymnasium's returns five: observation, reward, terminated, truncated, info."


class IndexedEnv:
    """Steps `env`, validates its return values, and indexes its states and actions from 0."""

    def __init__(self, env: Any) -> None:
        self.env = env
        self.next_seed: int | None = None
        self.states = SpaceIndexer(getattr(env, "observation_space", None), "observation")
        self.actions = SpaceIndexer(getattr(env, "action_space", None), "action")
        if not isinstance(env.action_space, spaces.Discrete):
            raise InputError(f"its action space is {env.action_space}. It must be Discrete.")
        check_table_size(min(self.states.count, 10**18), self.actions.count)
        parameters = inspect.signature(getattr(env, "reset", self.reset)).parameters.values()
        self._accepts_seed = any(
            parameter.name == "seed" or parameter.kind is parameter.VAR_KEYWORD
            for parameter in parameters
        )

    def reset(self) -> int:
        seed, self.next_seed = self.next_seed, None
        with wrap_user_errors("the environment's reset"):
            if not self._accepts_seed and seed is not None and isinstance(self.env, gymnasium.Env):
                gymnasium.Env.reset(self.env, seed=seed)  # Seeds `np_random`.
            result = self.env.reset(seed=seed) if self._accepts_seed else self.env.reset()
        if result is None:
            raise InputError("reset returned None. Gymnasium's returns (observation, info).")
        # The old gym API returns the observation alone.
        has_info = isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)
        return self.states.get_index(result[0] if has_info else result)

    def step(self, action: int) -> Outcome:
        with wrap_user_errors("the environment's step"):
            result = self.env.step(int(action) + self.actions.minimums[0])
            value_count = len(result) if isinstance(result, tuple | list) else 1
            if value_count == 4 and isinstance(result[3], dict | None):  # The old gym API.
                truncated = bool((result[3] or {}).get("TimeLimit.truncated"))
                terminated = _parse_flag(result[2], "third value, done,") and not truncated
            elif value_count == 5:
                terminated = _parse_flag(result[2], "third value, terminated,")
                truncated = _parse_flag(result[3], "fourth value, truncated,")
            else:
                raise InputError(f"step returned {result!r:.60}. {_STEP_RESULT_HINT}")
            reward = float(result[1])
        if not math.isfinite(reward):
            raise InputError(f"step returned a reward of {reward}. Rewards must be finite.")
        event = GOAL if terminated and reward > 0 else NO_EVENT
        return Outcome(
            self.states.get_index(result[0]), reward, terminated, truncated, event, NO_SLIP
        )


def _parse_flag(value: Any, label: str) -> bool:
    """Convert `value` to a bool, rejecting other truthy objects such as a misplaced `info` dict."""
    if isinstance(value, bool | None) or (np.size(value) == 1 and np.ravel(value)[0] in (0, 1)):
        return bool(value)
    raise InputError(f"step's {label} is not a boolean, but {value!r:.40}. {_STEP_RESULT_HINT}")
