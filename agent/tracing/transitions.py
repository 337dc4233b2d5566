"""Extraction of a program's transitions from its `step` calls, for any shape of return value."""

import re
from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from agent.serialization.recordings import Channel, Recording
from agent.tracing.recorder.encoding import FIRST_SYMBOL
from envs.model import BoolArray, FloatArray, IntArray

Atoms = tuple[Any, ...]  # A state or an action, flattened to numbers and strings.
UNKNOWN = -1
_MIN_FEEDBACK_MARGIN = 0.45  # Far below 1, because each new episode breaks the sequence.
_MAX_NEW_OBJECT_FRACTION = 0.95
_MAX_SAMPLE_SIZE = 20_000
_MAX_INSTANCES = 8  # More environment objects than this are one for each episode.


@dataclass(frozen=True)
class CategoricalColumn:
    """A column of states or actions, as an index into `names` or UNKNOWN for each step."""

    ids: IntArray
    names: list[Atoms]


@dataclass(frozen=True)
class TransitionLog:
    """The calls that one thread made to one environment, or to one function."""

    environment: dict[str, Any]  # The recorder's description of the environment.
    call_sites: list[dict[str, Any]]
    call_site_index: IntArray  # Each step's index into `call_sites`.
    tick: IntArray
    arguments: list[CategoricalColumn]  # The arguments that may be the action.
    state_names: list[Atoms]
    state: IntArray  # An argument, or else the result of the previous step or reset.
    next_state: IntArray
    reward: FloatArray | None  # None if the function returns no reward.
    terminated: BoolArray
    truncated: BoolArray
    is_reset: BoolArray  # Whether the environment was reset just before the step.
    has_episode_ends: bool  # Whether episode ends are observable, from a flag or a reset.
    has_siblings: bool = False  # Whether the same lines step other environments in turn.
    state_index: int = 0  # The position of the next state among the results.
    is_reward_reassigned: bool = False  # Whether the program assigns to its reward variable.

    @property
    def episode_count(self) -> int | None:
        """None if the ends are not observable, or if the calls only query a model."""
        count = int(self.find_episode_starts().sum())
        is_trajectory = (
            self.is_reset.any()
            or np.sum(self.state[1:] == self.next_state[:-1]) > len(self.tick) / 2
        )
        return count if self.has_episode_ends and is_trajectory else None

    def find_episode_starts(self, steps: Any = slice(None)) -> BoolArray:
        """Return whether each of `steps` is the first of an episode."""
        state, next_state = self.state[steps][1:], self.next_state[steps][:-1]
        is_end = (state != next_state) & (state >= 0) & (next_state >= 0)
        is_end |= self.terminated[steps][:-1] | (self.truncated[steps][:-1] & ~self.is_reset.any())
        return self.is_reset[steps] | np.r_[True, is_end]


def extract_transitions(recording: Recording) -> list[TransitionLog]:
    calls: dict[tuple[int, ...], list[Channel]] = defaultdict(list)
    for channel in recording.get_channels("step"):
        if channel.columns:
            key = (channel.metadata[name] for name in ("stream", "thread", "given"))
            calls[*key, len(channel.columns)].append(channel)
    logs = []
    # Another call site may only look ahead, so each is also a candidate on its own.
    singles = [[channel] for channels in calls.values() if channels[1:] for channel in channels]
    for channels in [*calls.values(), *singles]:
        columns, call_site_index, _ = merge_channels(channels, len(channels[0].columns))
        instances = np.unique(columns[1])
        is_interleaved = np.count_nonzero(np.diff(columns[1])) >= len(instances) > 1
        for instance in (
            instances if is_interleaved and len(instances) <= _MAX_INSTANCES else [None]
        ):
            steps: Any = slice(None) if instance is None else columns[1] == instance
            selected = [column[steps] for column in columns]
            log = _build_log(recording, channels, selected, call_site_index[steps])
            logs.append(replace(log, has_siblings=instance is not None))
    return logs


def merge_channels(
    channels: list[Channel], width: int
) -> tuple[list[np.ndarray], IntArray, IntArray]:
    """Merge the first `width` columns of `channels` by tick.

    Return the columns, each row's channel index, and its row index within that channel.
    """
    lengths = [len(channel.columns[0]) for channel in channels]
    channel_indices = np.repeat(np.arange(len(channels), dtype=np.int16), lengths)
    row_indices = np.concatenate([np.arange(length, dtype=np.int32) for length in lengths])
    if len(channels) == 1 and np.all(np.diff(channels[0].columns[0]) > 0):
        return channels[0].columns[:width], channel_indices, row_indices
    order = np.argsort(np.concatenate([channel.columns[0] for channel in channels]), kind="stable")
    columns = [
        np.concatenate([channel.columns[i] for channel in channels])[order] for i in range(width)
    ]
    return columns, channel_indices[order], row_indices[order]


def _build_log(
    recording: Recording, calls: list[Channel], columns: list[np.ndarray], call_site_index: IntArray
) -> TransitionLog:
    tick, instance, *columns = columns
    metadata = max(calls, key=lambda channel: len(channel.columns[0])).metadata
    arguments, results = columns[: metadata["given"]], columns[metadata["given"] :]
    # For each result that is passed to the next call, the index of that argument.
    feedback = {
        result_index: argument_index
        for result_index, result in enumerate(results[: len(metadata["types"])])
        for argument_index, argument in enumerate(arguments)
        if _is_fed_back(result, argument)
    }
    state_indices, *roles = _identify_results(metadata["types"], results, list(feedback))
    feedback = {index: feedback[index] for index in state_indices if index in feedback}
    reward, done, truncated = (None if index is None else results[index] for index in roles)
    state_parts = [results[index] for index in state_indices] or [np.full(len(tick), np.nan)]

    reset_ticks, reset_states = _get_resets(recording, metadata, instance)
    last_reset = np.searchsorted(reset_ticks, tick).astype(np.int32)
    is_reset = np.diff(last_reset, prepend=0) > 0
    # With no other sign of an episode's end, a new object is one, unless each state is an object.
    is_new_object = instance[1:] != instance[:-1]
    if done is None and is_new_object.sum() < _MAX_NEW_OBJECT_FRACTION * len(tick):
        is_reset[1:] |= is_new_object
    # The states after the steps, followed by the states that are known otherwise.
    other_parts = [np.r_[np.nan, reset_states * (1 if len(state_parts) == 1 else np.nan)]]
    other_parts = [arguments[index] for index in feedback.values()] or other_parts * len(
        state_parts
    )
    states = encode_categorical(
        recording, *map(np.concatenate, zip(state_parts, other_parts, strict=True))
    )
    next_state, state = states.ids[: len(tick)], states.ids[len(tick) :]

    all_false = np.zeros(len(tick), np.bool_)
    is_truncated = all_false if truncated is None else truncated > 0
    terminated = all_false if done is None else done > 0
    # In old gym, `done` means terminated or truncated.
    if metadata["types"][-1:] == ["dict"] and len(results) == 4:
        terminated = terminated & ~is_truncated
    if not feedback:
        starts = state[np.where(np.diff(last_reset, prepend=0) > 0, last_reset, 0)[is_reset]]
        is_end = terminated | (is_truncated & ~is_reset.any())
        state = np.r_[UNKNOWN, np.where(is_end, UNKNOWN, next_state)[:-1]]
        state[is_reset] = starts
    return TransitionLog(
        environment=recording.environments[metadata["stream"]],
        call_sites=[channel.metadata for channel in calls],
        call_site_index=call_site_index,
        tick=tick,
        arguments=[
            encode_categorical(recording, argument)
            for index, argument in reversed(list(enumerate(arguments)))
            if index not in feedback.values()
        ],
        state_names=list(map(parse_stringified_state, states.names)),
        state=state.astype(np.int32),
        next_state=next_state,
        reward=reward,
        terminated=terminated,
        truncated=is_truncated,
        is_reset=is_reset,
        has_episode_ends=done is not None or bool(is_reset[1:].any()),
        state_index=min(state_indices, default=0),
        is_reward_reassigned=dict(enumerate(metadata["reassigned"])).get(roles[0] or 0, False),
    )


def _is_fed_back(result: np.ndarray, argument: np.ndarray) -> bool:
    """Return whether `argument` is usually the `result` of the previous call, as a state is."""
    result, argument = result[:_MAX_SAMPLE_SIZE], argument[:_MAX_SAMPLE_SIZE]
    if len(result) < 2:
        return False
    agreement, baseline = np.mean(argument[1:] == result[:-1]), np.mean(argument == result[::-1])
    return bool(agreement - baseline > _MIN_FEEDBACK_MARGIN * (1 - baseline) and baseline < 0.98)


def _identify_results(
    types: list[str], results: list[np.ndarray], state_indices: list[int]
) -> tuple[list[int], int | None, int | None, int | None]:
    """Return the indices of the state, reward, terminated and truncated results."""
    if len(results) in (4, 5) and types[-1] == "dict":
        return [0], 1, 2, 3
    indices = [i for i, name in enumerate(types) if name not in ("NoneType", "dict")]
    flags = [i for i in indices if types[i].startswith("bool") and i not in state_indices]
    others = [i for i in indices if i not in flags + state_indices]

    def rank_as_state(index: int) -> tuple[bool, bool, bool]:
        values = results[index]
        is_index = types[index].startswith("int") and values.min() >= 0
        return not re.match("int|float", types[index]), is_index, len(np.unique(values)) > 2

    if others and not state_indices:
        state_indices = [others.pop(others.index(max(others, key=rank_as_state)))]
    numbers = [i for i in others if np.all(abs(results[i].astype(float)) < FIRST_SYMBOL)]
    flags += [i for i in numbers[1:] if np.isin(results[i], (0, 1)).all()]
    reward, done, truncated = [*numbers, None][0], *[*flags, None, None][:2]
    return state_indices, reward, done, truncated


def _get_resets(
    recording: Recording, step_site: dict[str, Any], instance: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return (ticks, states) of the same objects' resets, or of any plain `reset` function."""
    is_object = recording.environments[step_site["stream"]].get("is_object")
    resets = [
        channel
        for channel in recording.get_channels("reset")
        if channel.columns and channel.metadata["thread"] == step_site["thread"]
        if is_object == recording.environments[channel.metadata["stream"]].get("is_object")
        if channel.metadata["stream"] == step_site["stream"] or not is_object
    ]
    if not resets:
        return np.empty(0), np.empty(0)
    ticks, owners, states = merge_channels(resets, 3)[0]
    is_own = np.isin(owners, np.unique(instance))
    return ticks[is_own], states[is_own]


def encode_categorical(recording: Recording, *columns: np.ndarray) -> CategoricalColumn:
    """Encode `columns`, which together form one state or action, as a categorical column."""
    is_known = np.all([np.isfinite(column) for column in columns], axis=0)
    ids = np.full(len(is_known), UNKNOWN, np.int32)
    if len(columns) == 1:
        values = np.unique(columns[0][is_known])
        ids[is_known], rows = np.searchsorted(values, columns[0][is_known]), values[:, None]
    else:
        rows, ids[is_known] = np.unique(
            np.transpose(columns)[is_known], axis=0, return_inverse=True
        )

    def decode_atoms(number: float) -> list[Any]:
        if 0 <= number - FIRST_SYMBOL < len(recording.symbols):
            return recording.symbols[int(number) - FIRST_SYMBOL]
        return [int(number) if float(number).is_integer() else number]

    return CategoricalColumn(
        ids, [tuple(atom for part in row for atom in decode_atoms(part)) for row in rows.tolist()]
    )


def parse_stringified_state(name: Atoms) -> Atoms:
    """Parse `name` back to numbers if it is the result of `str(state)`."""
    integer = r"(?:0|-?[1-9]\d{0,15})"
    pattern = rf"{integer}|[(\[]\s*{integer}(?:[, ]+{integer})*,?[)\]]"
    if len(name) == 1 and isinstance(name[0], str) and re.fullmatch(pattern, name[0]):
        return tuple(map(int, re.findall(integer, name[0])))
    return name


def compute_majority_map(
    keys: IntArray, values: IntArray, key_count: int
) -> tuple[IntArray, float]:
    """Return the most common value for each key, and the fraction of known pairs that agree."""
    is_known = (keys >= 0) & (values >= 0)
    width = int(values.max(initial=0)) + 1
    dtype = np.min_scalar_type(-(key_count + 1) * width)
    pairs = keys[is_known].astype(dtype) * width + values[is_known].astype(dtype)
    pairs, counts = np.unique(pairs, return_counts=True)
    order = np.argsort(counts, kind="stable")
    majority_values, majority_counts = (
        np.full(key_count + 1, UNKNOWN, np.int32),
        np.zeros(key_count + 1),
    )
    majority_values[pairs[order] // width], majority_counts[pairs[order] // width] = (
        pairs[order] % width,
        counts[order],
    )
    # The extra last entry maps UNKNOWN.
    return majority_values, float(majority_counts.sum() / max(1, counts.sum()))


def format_atoms(name: Atoms) -> str:
    return ",".join(map(str, name))
