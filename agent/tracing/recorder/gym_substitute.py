"""The `gym` package, built from Gymnasium and from the parts of `gym` that Gymnasium removed."""

# mypy: disable-error-code="misc, name-defined"

from __future__ import annotations

import functools
import importlib
import math
import pkgutil
import types
from typing import Any

from .crash_report import call_for_program
from .gym_adapter import GymApi, LegacyGymEnv, ModernGymEnv


class GymSubstitute:
    def __init__(self, api: GymApi) -> None:
        self._api, self._gymnasium = api, importlib.import_module("gymnasium")
        self._custom_ids: set[str] = set()
        self._adapt_class = functools.cache(self._create_adapted_class)
        self._time_limit = self._adapt_class(self._gymnasium.wrappers.TimeLimit)
        classes = _create_base_classes(self._gymnasium, api)
        registration = {"make": self._make_env, "register": self._register_env}
        # The attributes that differ from Gymnasium's, by module.
        self._overrides: dict[str, dict[str, Any]] = {
            "gym": {**classes, **registration},
            "gym.core": classes,
            "gym.envs": registration,
            "gym.envs.registration": registration,
            "gym.envs.toy_text.discrete": {**classes, "categorical_sample": _sample_index},
            "gym.logger": {"set_level": lambda level: None},
            "gym.utils.seeding": {"np_random": _create_generator},
            "gym.wrappers": {"Monitor": lambda env, *_, **__: env},
            "gym.wrappers.time_limit": {"TimeLimit": self._time_limit},
        }

    def populate_module(self, module: Any) -> bool:
        """Give the empty `gym` module its attributes. Return False if it has no equivalent."""
        vars(module).update(self._overrides.get(module.__name__, {}))
        try:
            original = importlib.import_module(module.__name__.replace("gym", "gymnasium", 1))
        except ImportError:
            return module.__name__ in self._overrides
        module.__getattr__ = functools.partial(self._get_attribute, original)
        return True

    def _get_attribute(self, original_module: Any, name: str) -> Any:
        """Return the `gym` equivalent of the attribute `name` of a Gymnasium module."""
        value = call_for_program(getattr, original_module, name)
        if isinstance(value, types.ModuleType) and value.__name__.startswith("gymnasium."):
            return importlib.import_module(value.__name__.replace("gymnasium", "gym", 1))
        is_env_class = isinstance(value, type) and issubclass(value, self._gymnasium.Env)
        return self._adapt_class(value) if is_env_class and not self._api.is_modern else value

    def _create_adapted_class(self, env_class: type) -> type:
        def initialize(adapter: Any, *args: Any, **options: Any) -> None:
            if issubclass(env_class, self._gymnasium.Wrapper):
                args = (ModernGymEnv(args[0] if args else options.pop("env"), self._api), *args[1:])
            LegacyGymEnv.__init__(adapter, call_for_program(env_class, *args, **options), self._api)

        return type(env_class.__name__, (LegacyGymEnv,), {"__init__": initialize})

    def _register_env(self, id: str, entry_point: Any = None, **options: Any) -> None:
        if isinstance(entry_point, str) and entry_point.startswith("gym."):
            entry_point = entry_point.replace("gym", "gymnasium", 1)
        else:
            self._custom_ids.add(id)
        call_for_program(self._gymnasium.register, id, entry_point, **options)

    def _make_env(self, id: str, *args: Any, **options: Any) -> Any:
        if id not in self._custom_ids:
            env = call_for_program(self._gymnasium.make, id, *args, **options)
            return LegacyGymEnv(env, self._api)
        spec = self._gymnasium.spec(id)
        max_steps = options.pop("max_episode_steps", spec.max_episode_steps)
        options.pop("disable_env_checker", None)
        if options.get("render_mode") == "human":
            del options["render_mode"]
        create_env = spec.entry_point
        create_env = create_env if callable(create_env) else pkgutil.resolve_name(create_env)
        env = call_for_program(create_env, **{**spec.kwargs, **options})
        env.unwrapped.spec = spec
        return self._time_limit(env, max_steps) if max_steps else env


def _create_generator(seed: int | None = None) -> tuple[Any, int | None]:
    """Return a generator with the methods of `RandomState` and `integers`, and `seed`."""
    base = importlib.import_module("numpy.random").RandomState
    return type("RandomState", (base,), {"integers": base.randint})(seed), seed


def _sample_index(probabilities: Any, rng: Any) -> int:
    cumulative = importlib.import_module("numpy").cumsum(probabilities)
    return int((cumulative > rng.random()).argmax())


def _create_base_classes(gymnasium: Any, api: GymApi) -> dict[str, type]:
    """Return the classes that programs subclass, by name. They accept either API."""

    class Env(gymnasium.Env):
        reward_range = (-math.inf, math.inf)

        def seed(self, seed: int | None = None) -> Any:
            return [seed]

    class Wrapper(gymnasium.Wrapper, Env):
        def __init__(self, env: Any) -> None:
            super().__init__(env)
            self.reward_range = getattr(env, "reward_range", Env.reward_range)

        def __getattr__(self, name: str) -> Any:
            if name.startswith("_") or name == "env":
                return call_for_program(object.__getattribute__, self, name)
            return call_for_program(getattr, self.env, name)

        def seed(self, seed: int | None = None) -> Any:
            return self.env.seed(seed)

        def reset(self, **options: Any) -> Any:
            return call_for_program(self.env.reset, **options)

        def render(self, *args: Any, **options: Any) -> Any:
            return call_for_program(self.env.render, *args, **options)

    class ObservationWrapper(Wrapper):
        def reset(self, **options: Any) -> Any:
            result = super().reset(**options)
            if api.is_modern or options.get("return_info"):
                return self.observation(result[0]), result[1]
            return self.observation(result)

        def step(self, action: Any) -> Any:
            state, *rest = self.env.step(action)
            return self.observation(state), *rest

    class RewardWrapper(Wrapper):
        def step(self, action: Any) -> Any:
            state, reward, *rest = self.env.step(action)
            return state, self.reward(reward), *rest

    class ActionWrapper(Wrapper):
        def step(self, action: Any) -> Any:
            return self.env.step(self.action(action))

    class DiscreteEnv(Env):
        def __init__(self, nS: int, nA: int, P: Any, isd: Any) -> None:
            self.nS, self.nA, self.P, self.isd, self.lastaction = nS, nA, P, isd, None
            self.observation_space, self.action_space = map(gymnasium.spaces.Discrete, (nS, nA))
            self.seed()
            self.s = _sample_index(isd, self.np_random)

        def seed(self, seed: int | None = None) -> Any:
            self.np_random, seed = _create_generator(seed)
            return [seed]

        def reset(self) -> int:
            self.s, self.lastaction = _sample_index(self.isd, self.np_random), None
            return self.s

        def step(self, action: Any) -> Any:
            outcomes = call_for_program(self.P[self.s].__getitem__, action)
            index = _sample_index([outcome[0] for outcome in outcomes], self.np_random)
            (probability, self.s, reward, done), self.lastaction = outcomes[index], action
            return self.s, reward, done, {"prob": probability}

    classes = Env, Wrapper, ObservationWrapper, RewardWrapper, ActionWrapper, DiscreteEnv
    return {cls.__name__: cls for cls in classes}
