"""Adapter from a Gymnasium environment to a `World`, with a model if one can be validated."""

import copy
import io
import re
import warnings
from collections.abc import Callable, Iterable
from contextlib import redirect_stderr, suppress
from dataclasses import replace
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.toy_text import BlackjackEnv

from envs.blackjack import add_blackjack_model
from envs.errors import InputError, add_error_context, suggest_close_match
from envs.gym.env_wrapper import IndexedEnv
from envs.gym.model_validation import validate_model
from envs.gym.state_enumeration import enumerate_model
from envs.gym.toy_text import add_toy_text_metadata, has_toy_text_dynamics
from envs.gym.transition_table import (
    MissingTableError,
    ModelUnavailableError,
    describe_inferred_goal,
    read_transition_table,
)
from envs.gym.user_code import load_class, wrap_user_errors
from envs.gym.user_imports import prefer_user_imports
from envs.model import Model
from envs.world import DEFAULT_STEP_LIMIT, MAX_STEP_LIMIT, World, WorldSource

_MIN_GYMNASIUM_VERSION = "1.3.0"  # As in pyproject.toml.
_TABLE_SEED_COUNT = 8  # A table that `reset` creates must be the same for this many seeds.
_DEFAULT_SETTINGS = {
    "gamma": 0.99,
    "alpha": 0.5,
    "alpha_end": 0.01,
    "epsilon": 1.0,
    "epsilon_end": 0.1,
    "episodes": 5000,
}
_WRAPPERS = gymnasium.wrappers
_MODEL_PRESERVING_WRAPPERS = (
    _WRAPPERS.TimeLimit,
    _WRAPPERS.OrderEnforcing,
    _WRAPPERS.PassiveEnvChecker,
    _WRAPPERS.RecordEpisodeStatistics,
)


def build_registered_world(
    source: WorldSource, gym_id: str, other_names: Iterable[str] = ()
) -> World:
    _check_gymnasium_version()
    module, _, base_id = gym_id.rpartition(":")
    if module:
        with prefer_user_imports(), wrap_user_errors(f"importing {module}"):
            __import__(module)
    ids = {registered_id.lower(): registered_id for registered_id in gymnasium.registry}
    if base_id.lower() not in ids:
        hint = suggest_close_match(base_id, [*other_names, *ids.values()])
        raise InputError(f"unknown world.{hint} `qscope worlds` lists them.")
    spec = gymnasium.spec(ids[base_id.lower()])
    options = dict(source.options)
    limit = options.pop("max_episode_steps", spec.max_episode_steps)
    if limit == -1:  # In Gymnasium, -1 disables the limit.
        limit = MAX_STEP_LIMIT

    def make_env() -> Any:
        # qscope enforces the step limit itself, so that --limit can increase it.
        return gymnasium.make(spec, max_episode_steps=-1, disable_env_checker=True, **options)

    return _build_world(source, spec.id, make_env, limit)


def build_class_world(source: WorldSource) -> World:
    factory = load_class(source.name)
    return _build_world(
        source, source.name.rpartition(":")[2], lambda: factory(**source.options), None
    )


def build_instance_world(env: Any) -> World:
    """Build a world from deep copies of `env`, which is not modified."""
    name = getattr(getattr(env, "spec", None), "id", type(getattr(env, "unwrapped", env)).__name__)
    with add_error_context(name):
        return _build_world(WorldSource(name), name, lambda: copy.deepcopy(env), None)


def _check_gymnasium_version() -> None:
    """Raise `InputError` if Gymnasium is too old, as after a later install downgraded it."""
    installed, required = (
        [int(part) for part in re.findall(r"\d+", version)[:2]]
        for version in (gymnasium.__version__, _MIN_GYMNASIUM_VERSION)
    )
    if installed < required:
        raise InputError(
            f"this world needs Gymnasium {_MIN_GYMNASIUM_VERSION} or later, but qscope is "
            "installed "
            f"beside {gymnasium.__version__}. Install qscope with pipx or `uv tool`, which give it "
            "its own copy and leave yours as it is."
        )


def _build_world(source: WorldSource, title: str, make_env: Callable[[], Any], limit: Any) -> World:
    _check_gymnasium_version()

    def open_env() -> IndexedEnv:
        with (
            wrap_user_errors("the environment's constructor"),
            warnings.catch_warnings(action="ignore"),
        ):
            env = make_env()
        return IndexedEnv(env)

    wrapper = open_env()
    limit = limit or _get_time_limit(wrapper.env)
    if limit is not None and not (isinstance(limit, int) and limit > 0):
        raise InputError(
            f"max_episode_steps must be a whole number above 0, or -1 for none, not {limit!r}."
        )
    world = World(
        source,
        title,
        tuple(str(wrapper.actions.minimums[0] + action) for action in range(wrapper.actions.count)),
        wrapper.states.count,
        None,
        limit=min(limit or DEFAULT_STEP_LIMIT, MAX_STEP_LIMIT),
        grid=wrapper.states.make_grid(),
        get_state_name=wrapper.states.format_index,
        defaults=_DEFAULT_SETTINGS,
    )
    try:
        base_env = _unwrap_env(wrapper.env)
        if type(base_env) is BlackjackEnv:
            world = add_toy_text_metadata(replace(world, open_env=open_env), base_env)
            return add_blackjack_model(world, base_env.sab, base_env.natural)
        try:
            world = replace(world, model=read_transition_table(base_env, wrapper))
        except MissingTableError as missing:
            # Training still calls the environment's `step`, so the model does not affect a run.
            with redirect_stderr(io.StringIO()):  # Suppress the environment's output.
                model, provenance = _derive_model(open_env, world.limit, str(missing))
            world = replace(world, model=model, open_env=open_env, model_provenance=provenance)
        world = replace(world, assumed_goal=describe_inferred_goal(world))
        if not has_toy_text_dynamics(base_env):
            with redirect_stderr(io.StringIO()):
                env_limit = validate_model(wrapper, world)
            if env_limit and env_limit != limit:
                world = replace(world, limit=env_limit, max_limit=env_limit)
    except ModelUnavailableError as reason:
        world = replace(remove_model(world, str(reason)), open_env=open_env)
    return add_toy_text_metadata(world, getattr(wrapper.env, "unwrapped", wrapper.env))


def _derive_model(
    open_env: Callable[[], IndexedEnv], limit: int, missing_reason: str
) -> tuple[Model, str]:
    """Return the model and provenance of an environment whose constructor creates no table."""
    try:
        return enumerate_model(IndexedEnv(_unwrap_env(open_env().env)), limit, missing_reason)
    except ModelUnavailableError:
        with suppress(InputError, MissingTableError):
            model, *others = (
                _read_table_after_reset(open_env(), seed) for seed in range(_TABLE_SEED_COUNT)
            )
            pairs: list[Any] = [pair for other in others for pair in zip(model, other, strict=True)]
            if all(np.array_equal(*pair) for pair in pairs):
                return model, "The exact answers come from the table P that its reset creates."
            raise ModelUnavailableError("its table P differs between resets") from None
        raise


def _read_table_after_reset(wrapper: IndexedEnv, seed: int) -> Model:
    wrapper.next_seed = seed
    wrapper.reset()
    return read_transition_table(_unwrap_env(wrapper.env), wrapper)


def remove_model(world: World, reason: str) -> World:
    # Without a model, a rewarded termination is not known to be a goal.
    event_names = {"goal": "paying end"}
    result = replace(
        world,
        model=None,
        no_model_reason=reason,
        assumed_goal="",
        model_provenance="",
        board="",
        hidden_states={},
        event_names=event_names,
    )
    return replace(result, max_limit=MAX_STEP_LIMIT)


def _get_time_limit(env: Any) -> int | None:
    """Return the smallest limit among the TimeLimit wrappers, which have no public accessor."""
    limits = []
    while isinstance(env, gymnasium.Wrapper):
        if isinstance(env, _WRAPPERS.TimeLimit):
            limits.append(env._max_episode_steps)
        env = env.env
    return min(limits, default=None)


def _unwrap_env(env: Any) -> Any:
    # A wrapper may define its own `P`.
    while isinstance(env, gymnasium.Wrapper) and "P" not in vars(env):
        if type(env) not in _MODEL_PRESERVING_WRAPPERS:
            raise ModelUnavailableError(
                f"the wrapper {type(env).__name__} may alter the transitions in its table P"
            )
        env = env.env
    if getattr(env, "fickle_passenger", False):
        raise ModelUnavailableError("its table P does not model the fickle passenger")
    return env
