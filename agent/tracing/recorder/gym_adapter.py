"""Conversion between Gymnasium's API and the legacy API of `gym` before 0.26."""

from __future__ import annotations

import ast
import math
import sys
from typing import Any

from .crash_report import call_for_program


class GymApi:
    """The API that the program expects, inferred from how it unpacks `step` and `reset`."""

    def __init__(self) -> None:
        self.is_modern = False
        self._unpackings: set[tuple[str, int]] = set()  # (method name, number of values)

    def scan_tree(self, tree: ast.AST) -> None:
        for node in ast.walk(tree):
            if isinstance(node, ast.Assign) and isinstance(node.targets[0], (ast.Tuple, ast.List)):
                targets = node.targets[0].elts
                if len(targets) == 5 or ast.Starred not in map(type, targets):
                    self._unpackings.add((_get_method_name(node.value), len(targets)))
            elif isinstance(node, ast.Subscript) and getattr(node.slice, "value", None) == 0:
                self._unpackings.add((_get_method_name(node.value), 2))
        self.is_modern = ("step", 5) in self._unpackings or (
            ("reset", 2) in self._unpackings and ("step", 4) not in self._unpackings
        )


def _get_method_name(node: ast.expr) -> str:
    return getattr(node.func, "attr", "") if isinstance(node, ast.Call) else ""


class LegacyGymEnv:
    """A Gymnasium environment adapted to the API that the program expects."""

    def __init__(self, env: Any, api: GymApi) -> None:
        vars(self).update(_wrapped=env, _api=api, _pending_seed=None)

    @property  # type: ignore[misc]
    def __class__(self) -> type:  # Gymnasium's wrappers check isinstance(env, Env).
        return sys.modules["gym"].Env

    def __reduce__(self) -> Any:  # The default is rejected by `pickle`, because of `__class__`.
        return object.__new__, (type(self),), vars(self)

    def seed(self, seed: int | None = None) -> list[int | None]:
        vars(self)["_pending_seed"] = seed
        return [seed]

    def reset(self, return_info: bool = False, **options: Any) -> Any:
        result = call_for_program(self._wrapped.reset, **{"seed": self._pending_seed, **options})
        vars(self)["_pending_seed"] = None
        return result if self._api.is_modern or return_info else result[0]

    def step(self, action: Any) -> Any:
        result = self._wrapped.step(action)
        if self._api.is_modern:
            return result
        state, reward, terminated, truncated, info = result
        if truncated:
            info = {**info, "TimeLimit.truncated": not terminated}
        return state, reward, bool(terminated or truncated), info

    def render(self, *_: Any, **__: Any) -> Any:
        return self._wrapped.render() if self._wrapped.render_mode else ""

    def _find_attribute_owner(self, name: str) -> Any:
        env = self._wrapped
        while name not in dir(env) and "env" in vars(env):
            env = env.env
        return env

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or "_wrapped" not in vars(self):
            return call_for_program(object.__getattribute__, self, name)
        if name in ("env", "unwrapped"):
            inner = getattr(self._wrapped, name, self._wrapped)
            if isinstance(inner, ModernGymEnv):
                return inner._wrapped
            is_adapted = isinstance(inner, sys.modules["gym"].Env)
            return inner if is_adapted else LegacyGymEnv(inner, self._api)
        if not hasattr(owner := self._find_attribute_owner(name), name):
            if name in ("nS", "nA"):
                return (self.observation_space if name == "nS" else self.action_space).n
            if name == "reward_range":
                return -math.inf, math.inf
            name = "initial_state_distrib" if name == "isd" else name
        return call_for_program(getattr, owner, name)

    def __setattr__(self, name: str, value: Any) -> None:
        call_for_program(setattr, self._find_attribute_owner(name), name, value)


class ModernGymEnv(LegacyGymEnv):
    """The inverse adapter, which lets a Gymnasium wrapper use one of the program's environments."""

    def reset(self, return_info: bool = False, **options: Any) -> Any:
        options = {name: value for name, value in options.items() if value is not None}
        if not self._api.is_modern and "seed" in options:
            self._wrapped.seed(options.pop("seed"))
        result = call_for_program(self._wrapped.reset, **options)
        return result if self._api.is_modern else (result, {})

    def step(self, action: Any) -> Any:
        result = self._wrapped.step(action)
        if self._api.is_modern:
            return result
        state, reward, done, info = result
        truncated = isinstance(info, dict) and info.get("TimeLimit.truncated", False)
        return state, reward, done and not truncated, truncated, info or {}
