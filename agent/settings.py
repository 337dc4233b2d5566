"""Setting declarations, which define the flags, the settings form and the saved-run fields."""

from __future__ import annotations

import numbers
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any, Final, Literal

import numpy as np

from agent.learning.learner import Learner
from agent.learning.registry import LEARNERS
from agent.learning.rule_files import resolve_changes
from envs.errors import InputError, add_error_context, suggest_close_match
from envs.formats.toml_table import require_type
from envs.number_parsing import MAX_MAGNITUDE, parse_number, parse_rewards
from envs.registry import WorldLike, coerce_world
from envs.transforms import Rewards
from envs.world import MAX_STEP_LIMIT, World

MAX_EPISODES = 10**12
SAMPLE_AVERAGE: Final = "1/n"  # The value of `alpha` that selects sample averages.
_EXPLORATION_STRATEGIES = ("epsilon-greedy", "softmax")
_EXPLORATION_SETTINGS = ("epsilon", "epsilon_end", "exploration", "temperature")

# Parses a value or string. Raises ValueError with a description of the accepted values.
Parser = Callable[[Any], Any]


def make_float_parser(low: float, high: float, *, exclude_low: bool = False) -> Parser:
    def parse_float(raw_value: Any) -> float:
        value = parse_number(raw_value)
        if not low <= value <= high or (exclude_low and value == low):
            lower_bound = f"above {low:g}, up to" if exclude_low else f"from {low:g} to"
            raise ValueError(f"a finite number {lower_bound} {high:g}")
        return value

    return parse_float


def make_int_parser(low: int, high: int) -> Parser:
    def parse_int(raw_value: Any) -> int:
        if isinstance(raw_value, str):
            if re.fullmatch(r"\s*(\d{1,30}|\d{1,3}([,_]\d{3}){1,9})\s*", raw_value):
                raw_value = int(re.sub("[,_]", "", raw_value))
            elif re.fullmatch(r"\s*\d{1,9}(\.\d+)?e\d\d?\s*", raw_value, re.IGNORECASE):
                raw_value = float(raw_value)
        if isinstance(raw_value, float) and raw_value.is_integer():
            raw_value = int(raw_value)
        is_integer = isinstance(raw_value, numbers.Integral) and not isinstance(raw_value, bool)
        if not (is_integer and low <= raw_value <= high):
            raise ValueError(f"a whole number from {low:,} to {high:,}")
        return int(raw_value)

    return parse_int


def make_choice_parser(choices: Iterable[str]) -> Parser:
    def parse_choice(raw_value: Any) -> str:
        name = str(raw_value).strip().lower().replace("_", "-")
        if name not in choices:
            raise ValueError(f"one of {', '.join(choices)}")
        return name

    return parse_choice


def _parse_rewards_setting(raw_value: Any) -> Rewards:
    if rewards := parse_rewards(raw_value):
        return rewards
    raise ValueError("three finite numbers, GOAL,HOLE,STEP")


def _parse_algo(raw_value: Any) -> str:
    """Accept a key of `LEARNERS`. This never loads a rule file, because data files come here."""
    if key := next((key for key in LEARNERS if key == raw_value), None):
        return key
    try:
        return make_choice_parser(LEARNERS)(raw_value)
    except ValueError as error:
        raise ValueError(f"{error}, or a .py file that you name with --algo") from None


def _parse_alpha(raw_value: Any) -> float | str:
    if isinstance(raw_value, str) and raw_value.replace(" ", "").lower() == SAMPLE_AVERAGE:
        return SAMPLE_AVERAGE
    try:
        return _PARSE_POSITIVE_FRACTION(raw_value)
    except ValueError as error:
        raise ValueError(f"{error}, or {SAMPLE_AVERAGE}") from None


def _parse_policy_setting(raw_value: Any) -> str | tuple[Any, ...]:
    """Return a hashable form of a policy. `parse_policy` validates it against a world."""
    if isinstance(raw_value, str):
        return raw_value.strip().lower()
    with suppress(TypeError, ValueError):
        if (array := np.array(raw_value, float)).ndim in (1, 2):
            return tuple(array.tolist() if array.ndim == 1 else map(tuple, array.tolist()))
    raise ValueError("optimal, random, or a probability for each action")


def parse_setting(name: str, parser: Parser, raw_value: Any) -> Any:
    try:
        return parser(raw_value)
    except ValueError as error:
        raise InputError(f"{name} must be {error}, not {raw_value!r:.40}.") from None


@dataclass(frozen=True)
class SettingSpec:
    label: str
    description: str
    parser: Parser
    choices: Iterable[str] = ()


def _declare_setting(
    default: Any, label: str, description: str, parser: Parser, choices: Iterable[str] = ()
) -> Any:
    spec = SettingSpec(label, description, parser, choices)
    return field(default=default, metadata={"spec": spec})


_PARSE_FRACTION, _PARSE_POSITIVE_FRACTION = (
    make_float_parser(0, 1),
    make_float_parser(0, 1, exclude_low=True),
)


@dataclass(frozen=True)
class Settings:
    """The hyperparameters and world overrides of a run.

    None means no decay for `alpha_end` and `epsilon_end`, a random seed for `seed`, "random" for
    `policy`, and the world's default for `slip`, `rewards` and `limit`.
    """

    algo: str = _declare_setting(
        "q-learning", "learner", "The rule that updates the table.", _parse_algo, LEARNERS
    )
    gamma: float = _declare_setting(
        0.9, "γ", "How much a reward counts, one step later.", _PARSE_FRACTION
    )
    alpha: float | Literal["1/n"] = _declare_setting(
        0.1, "α", "How far an update goes. 1/n averages targets.", _parse_alpha
    )
    alpha_end: float | None = _declare_setting(
        None, "α at end", "If this is set, α falls to it during the run.", _PARSE_FRACTION
    )
    epsilon: float = _declare_setting(
        0.1, "ε", "The chance of exploring with a random move.", _PARSE_FRACTION
    )
    epsilon_end: float | None = _declare_setting(
        None, "ε at end", "If this is set, ε falls to it during the run.", _PARSE_FRACTION
    )
    decay: float = _declare_setting(
        0.7, "decay over", "α and ε fall over this fraction of the run.", _PARSE_POSITIVE_FRACTION
    )
    episodes: int = _declare_setting(
        500, "episodes", "How many episodes a run has.", make_int_parser(1, MAX_EPISODES)
    )
    initial_q: float = _declare_setting(
        0.0,
        "starting Q",
        "A high starting value makes the agent explore.",
        make_float_parser(-MAX_MAGNITUDE, MAX_MAGNITUDE),
    )
    exploration: str = _declare_setting(
        "epsilon-greedy",
        "exploration",
        "Softmax tries better-looking moves more often.",
        make_choice_parser(_EXPLORATION_STRATEGIES),
        _EXPLORATION_STRATEGIES,
    )
    temperature: float = _declare_setting(
        0.1, "temperature", "A higher one makes softmax more random.", make_float_parser(1e-9, 1e9)
    )
    trace_decay: float = _declare_setting(
        0.9, "λ", "How far back SARSA(λ) passes each update.", _PARSE_FRACTION
    )
    planning: int = _declare_setting(
        5, "planning", "How many old steps Dyna-Q replays each step.", make_int_parser(0, 1000)
    )
    n_steps: int = _declare_setting(
        4,
        "n steps",
        "How many rewards an n-step target includes.",
        make_int_parser(1, MAX_STEP_LIMIT),
    )
    policy: str | tuple[Any, ...] | None = _declare_setting(
        None, "policy", "The one to value: random, optimal or P1,P2,...", _parse_policy_setting
    )
    slip: float | None = _declare_setting(
        None, "slip", "The total chance of going sideways.", _PARSE_FRACTION
    )
    rewards: Rewards | None = _declare_setting(
        None, "rewards", "What the goal, a hole and any other step pay.", _parse_rewards_setting
    )
    limit: int | None = _declare_setting(
        None,
        "step limit",
        "An episode is cut off after this many steps.",
        make_int_parser(1, MAX_STEP_LIMIT),
    )
    seed: int | None = _declare_setting(
        None, "seed", "The same seed gives the same run.", make_int_parser(0, 2**64 - 1)
    )

    def __post_init__(self) -> None:
        for name, spec in SETTING_SPECS.items():
            raw_value = getattr(self, name)
            if raw_value is not None or name not in OPTIONAL_SETTINGS:
                value = parse_setting(name.replace("_", "-"), spec.parser, raw_value)
                object.__setattr__(self, name, value)

    @classmethod
    def for_world(cls, world: WorldLike, **changes: Any) -> Settings:
        """Return the default settings for `world` and the selected learner, with `changes`."""
        world = coerce_world(world)
        if str(changes.get("algo")) not in LEARNERS:
            changes = dict(resolve_changes(changes))
        shared = {name: value for name, value in world.defaults.items() if name not in LEARNERS}
        with add_error_context(f"{world.name}, [defaults]"):
            defaults = cls().apply_changes(**shared)
        algo = defaults.apply_changes(**changes).algo
        with add_error_context(f"{world.name}, [defaults.{algo}]"):
            defaults = defaults.apply_changes(
                **require_type(world.defaults.get(algo, {}), dict, "it")
            )
        return defaults.apply_changes(**changes)

    def apply_changes(self, /, **changes: Any) -> Settings:
        """Return a copy with `changes`. Setting α or ε without its `_end` disables its decay."""
        changes = {normalize_setting_name(name): value for name, value in changes.items()}
        cleared_ends: dict[str, Any] = {
            f"{name}_end": None for name in ("alpha", "epsilon") if name in changes
        }
        return replace(self, **(cleared_ends | changes))

    def replace_seed(self, seed: int) -> Settings:
        """Return a copy with `seed`, skipping the other validation: `compare` makes thousands."""
        settings = copy(self)
        object.__setattr__(
            settings, "seed", parse_setting("seed", SETTING_SPECS["seed"].parser, seed)
        )
        return settings

    def is_ignored(self, name: str) -> bool:
        """Return whether setting `name` has no effect with this `algo` and `exploration`."""
        if any(name in learner.specific_settings for learner in LEARNERS.values()):
            return name not in self.learner.specific_settings
        if name == "policy":
            return not self.predicts_v
        if self.predicts_v:
            return name in _EXPLORATION_SETTINGS
        if self.exploration == "softmax":
            return name in ("epsilon", "epsilon_end")
        return name == "temperature"

    def find_inapplicable(self, names: Iterable[str]) -> list[str]:
        """Return those of `names` that it would be a mistake to give to this learner."""
        strict_names = ("n_steps", *(_EXPLORATION_SETTINGS if self.predicts_v else ()))
        return [name for name in names if name in strict_names and self.is_ignored(name)]

    def configure_world(self, world: World) -> World:
        """Return `world` with these overrides. Raise `InputError` if the settings conflict."""
        if self.policy is not None and not self.predicts_v:
            predictors = ", ".join(name for name, item in LEARNERS.items() if item.predicts_v)
            raise InputError(
                f"{self.algo} learns its own policy, so it takes no policy. "
                f"The learners that do are {predictors}."
            )
        if self.alpha == SAMPLE_AVERAGE and self.alpha_end is not None:
            raise InputError("alpha 1/n falls by itself, so it takes no alpha-end.")
        return world.apply_overrides(self.slip, self.rewards, self.limit)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    @property
    def learner(self) -> Learner:
        return LEARNERS[self.algo]

    @property
    def updates_per_step(self) -> int:
        return self.learner.estimate_updates_per_step(self.planning)

    @property
    def predicts_v(self) -> bool:
        return self.learner.predicts_v

    @property
    def evaluated_policy(self) -> str | tuple[Any, ...]:
        """The policy whose V a prediction learner learns."""
        return self.policy or "random"

    @property
    def initial_alpha(self) -> float:
        return 1.0 if self.alpha == SAMPLE_AVERAGE else self.alpha

    @property
    def final_alpha(self) -> float:
        return self.initial_alpha if self.alpha_end is None else self.alpha_end

    @property
    def final_epsilon(self) -> float:
        return self.epsilon if self.epsilon_end is None else self.epsilon_end

    @property
    def softmax_temperature(self) -> float:
        """The temperature, or 0 for ε-greedy exploration."""
        return self.temperature if self.exploration == "softmax" else 0.0


SETTING_SPECS: Mapping[str, SettingSpec] = {
    setting.name: setting.metadata["spec"] for setting in fields(Settings)
}
OPTIONAL_SETTINGS = frozenset(
    setting.name for setting in fields(Settings) if setting.default is None
)


def resolve_world_and_settings(
    world: WorldLike, settings: Settings | None, changes: Mapping[str, Any]
) -> tuple[World, Settings]:
    """Resolve the Python API's arguments. `changes` override `settings` or the world's defaults."""
    resolved_world, changes = coerce_world(world), resolve_changes(changes)
    if settings is not None and not isinstance(settings, Settings):
        raise InputError(f"give settings as keywords, as in gamma=0.9, not as {settings!r:.40}.")
    return resolved_world, settings.apply_changes(**changes) if settings else Settings.for_world(
        resolved_world, **changes
    )


def reject_inapplicable_settings(names: Iterable[str], variants: Sequence[Settings]) -> None:
    """Raise `InputError` if one of the settings `names` applies to none of `variants`."""
    for name in variants[0].find_inapplicable(names):
        if all(settings.find_inapplicable([name]) for settings in variants):
            algo, flag = variants[0].algo, name.replace("_", "-")
            if name in _EXPLORATION_SETTINGS:
                raise InputError(f"{algo} follows a fixed policy, so it takes no {flag}.")
            algos = [algo for algo, item in LEARNERS.items() if name in item.specific_settings]
            raise InputError(f"{algo} takes no {flag}. Use it with {' or '.join(algos)}.")


def normalize_setting_name(raw_name: str) -> str:
    name = raw_name.strip().lower().lstrip("-").replace("-", "_")
    if name not in SETTING_SPECS:
        hint = (
            suggest_close_match(name, SETTING_SPECS)
            or f" The settings are {', '.join(SETTING_SPECS)}."
        )
        raise InputError(f'"{raw_name}" is not a setting.{hint}')
    return name


def format_setting_value(value: Any) -> str:
    """Format a setting's `value` as a string that parses back to the same value."""
    if isinstance(value, tuple | list):
        return ",".join(map(format_setting_value, value))
    return "" if value is None else str(value).removesuffix(".0")


def format_flags(changes: Mapping[str, Any]) -> str:
    """Format `changes` as command-line flags."""
    arguments = []
    for name, value in changes.items():
        if value is not None:
            text = format_setting_value(value)  # PowerShell parses unquoted commas as an array.
            arguments += [f"--{name.replace('_', '-')}", f'"{text}"' if "," in text else text]
    return " ".join(arguments)
