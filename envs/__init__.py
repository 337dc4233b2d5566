"""Tabular environments: transition models, and the file formats and adapters that build them."""

from envs.errors import InputError
from envs.registry import corridor, lake, list_builtin_worlds, make_world
from envs.world import World

__all__ = ["InputError", "World", "corridor", "lake", "list_builtin_worlds", "make_world"]
