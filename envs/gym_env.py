"""Adapter from a `World` to Gymnasium's `Env` interface, for third-party agents."""

from typing import Any

import gymnasium

from envs.model import sample_start_state, select_outcome_sampler
from envs.registry import WorldLike, coerce_world


class WorldEnv(gymnasium.Env[int, int]):
    """A Gymnasium environment that samples a world's model and truncates at its step limit."""

    def __init__(self, world: WorldLike) -> None:
        self.world = world = coerce_world(world)
        self.model = world.require_model()
        self.observation_space: Any = gymnasium.spaces.Discrete(world.n_states)
        self.action_space: Any = gymnasium.spaces.Discrete(len(world.actions))
        self.state = self.step_count = 0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[int, dict[str, Any]]:
        super().reset(seed=seed)
        self.state, self.step_count = int(sample_start_state(self.model, self.np_random)), 0
        return self.state, self._get_info()

    def step(self, action: int) -> tuple[int, float, bool, bool, dict[str, Any]]:
        """Take one step.

        An unavailable `action` counts as a step and leaves the state unchanged.
        """
        if not self.action_space.contains(action):
            raise ValueError(f"{action!r} is not in {self.action_space}")
        self.step_count += 1
        reward, terminated = 0.0, bool(self.world.terminal_mask[self.state])
        if self.world.action_mask[self.state, action]:
            sample_outcome = select_outcome_sampler(self.model)
            outcome = sample_outcome(self.model, self.state, int(action), self.np_random)
            self.state = int(outcome.next_state)
            reward, terminated = float(outcome.reward), bool(outcome.terminated)
        return self.state, reward, terminated, self.step_count >= self.world.limit, self._get_info()

    def _get_info(self) -> dict[str, Any]:
        return {"action_mask": self.world.action_mask[self.state].astype("int8")}
