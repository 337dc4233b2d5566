"""Conversion between a `RunRecord` and version 1 of the saved-run format.

Compiled code has no bounds checks, so the reader validates every index.

The file's keys are frozen. The `_KEYS` maps translate field names to them, and a field that is in
no map has the same name in the file.
"""

import math
from dataclasses import asdict, fields
from typing import Any, TypeVar

import numpy as np

from agent.debugger.agent_factory import create_agent, create_rngs, get_agent_arrays
from agent.debugger.episode_statistics import TIMED_OUT, EpisodeStatistics, compute_row_schedule
from agent.debugger.run import parse_count
from agent.debugger.snapshots import InterventionLog, RunRecord
from agent.debugger.stepper import STEP_FIELD_TYPES, Checkpoint
from agent.debugger.timeline import ManualMove
from agent.learning.types import FIXED_POLICY, HUMAN, MASKED, NO_ACTION, Agent, Counters, Step
from agent.serialization.saved_turns import decode_turns, encode_turns
from agent.settings import Settings
from agent.solver.policies import make_q_table
from envs.model import DIRECTIONS, HOLE, NO_SLIP
from envs.world import MAX_STEP_LIMIT, World

_EPISODE_KEYS = {"episode_step": "age", "episode_return": "score"}
_STEP_KEYS = _EPISODE_KEYS | {"next_value": "ahead", "table_index": "table", "choice_type": "how"}
_COUNTER_KEYS = _EPISODE_KEYS | {
    "next_action": "planned",
    "next_choice_type": "planned_how",
    "recent_count": "notes",
}
_STATISTICS_KEYS = {
    "positive_reward_count": "rewarded",
    "goal_count": "goals",
    "timeout_count": "timeouts",
    "last_end_reason": "last_ending",
    "row_count": "marks",
    "next_row_episode": "next_mark",
    "row_interval": "stride",
}
_NOW_KEYS = _COUNTER_KEYS | _STATISTICS_KEYS
_RECENT_KEYS = {"states": "notes.state", "actions": "notes.action"}
_MEMORY_KEYS = {
    "double-q": {"double_tables": "twins"},
    "monte-carlo": _RECENT_KEYS | {"rewards": "notes.amount", "returns": "notes.amount"},
    "sarsa-lambda": _RECENT_KEYS | {"traces": "notes.amount"},
    "dyna-q": {
        "visited_count": "known",  # Stored in the "now" object, with the counters.
        "visited_pairs": "recall.cells",
        "counts": "recall.times",
        "next_states": "recall.next_state",
        "rewards": "recall.reward",
        "terminated": "recall.terminated",
        "planned_states": "notes.state",
        "planned_actions": "notes.action",
        "planned_changes": "notes.amount",
    },
}
_OPTIONAL_SETTING_KEYS = ("n_steps", "policy")
MAX_SAVED_MAGNITUDE = 1e300  # Leaves headroom below overflow for arithmetic on loaded values.
ScalarRecord = TypeVar("ScalarRecord", Counters, EpisodeStatistics)


def require_consistent(condition: Any, label: str) -> None:
    if not condition:
        raise ValueError(f"{label} does not fit the file's other fields")


def convert_to_lists(array: np.ndarray) -> Any:
    """Convert `array` to nested lists, with None for non-finite values."""
    finite = np.isfinite(array)
    if not finite.all():
        array = array.astype(object)
        array[~finite] = None
    return array.tolist()


def encode_record(record: RunRecord) -> dict[str, Any]:
    def encode_fields(values: dict[str, Any], keys: dict[str, str]) -> dict[str, Any]:
        return {
            keys.get(name, name): value if math.isfinite(value) else None
            for name, value in values.items()
        }

    checkpoint, (moves, changes) = record.checkpoint, record.interventions
    keys = _MEMORY_KEYS.get(checkpoint.settings.algo, {})
    arrays = {
        keys.get(name, name): convert_to_lists(array)
        for name, array in checkpoint.arrays.items()
        if array.size
    }
    (visited_count,) = arrays.pop("known", [0])
    env_rng, agent_rng = (rng_state["state"] for rng_state in checkpoint.rng_states)
    return {
        "settings": _encode_settings(record.initial_settings),
        "first_q": None if record.initial_table is None else convert_to_lists(record.initial_table),
        "moves": [[step, *move] for step, move in sorted(moves.items())],
        "changes": [
            [step, _encode_settings(settings)]
            for step in sorted(changes)
            for settings in changes[step]
        ],
        "furthest": record.max_step,
        "now": encode_fields(
            asdict(checkpoint.counters) | {"known": visited_count} | asdict(checkpoint.statistics),
            _NOW_KEYS,
        ),
        "last": encode_fields(checkpoint.last_step._asdict(), _STEP_KEYS)
        if checkpoint.last_step
        else None,
        # Hexadecimal strings, because many JSON tools round integers this large.
        "luck": [hex(env_rng["state"]), hex(env_rng["inc"])],
        "dice": [hex(word) for word in agent_rng["state"].tolist()],
        "q": arrays.pop("q"),
        "arrays": arrays,
        "history": record.history_rows.tolist(),
        **({"turns": encode_turns(record.turns)} if record.turns else {}),
    }


def _encode_settings(settings: Settings) -> dict[str, Any]:
    """Leave out the optional keys at their defaults, so that release 0.1.0 can open the file."""
    defaults = Settings()
    return {
        name: value
        for name, value in settings.to_dict().items()
        if name not in _OPTIONAL_SETTING_KEYS or value != getattr(defaults, name)
    }


def decode_record(document: dict[str, Any], world: World) -> RunRecord:
    initial_settings, initial_table = Settings(**document["settings"]), document["first_q"]
    require_consistent(initial_settings.seed is not None, "the seed")
    if initial_table is not None:
        initial_table = np.nan_to_num(np.array(initial_table, np.float64), nan=MASKED)
    interventions, settings = InterventionLog({}, {}), initial_settings
    for step, action, learn in document["moves"]:
        require_consistent(type(action) is int and 0 <= action < len(world.actions), "a move")
        interventions.moves[parse_count(step)] = ManualMove(action, bool(learn))
    for step, saved_settings in sorted(document["changes"], key=lambda change: change[0]):
        interventions.changes.setdefault(parse_count(step), []).append(Settings(**saved_settings))
        if step <= parse_count(document["now"]["step"]):
            settings = interventions.changes[parse_count(step)][-1]

    checkpoint = _decode_checkpoint(document, settings.configure_world(world), settings)
    statistics, episode = checkpoint.statistics, checkpoint.counters.episode
    require_consistent(
        (statistics.row_count, statistics.next_row_episode, statistics.row_interval)
        == compute_row_schedule(episode),
        "the episodes",
    )
    rows = np.array(document["history"], np.float64).reshape(-1, 6)
    is_increasing = np.all(np.diff(rows[:, 0], prepend=0, append=episode + 1) >= 1)
    require_consistent(
        is_increasing
        and np.all(abs(rows) < MAX_SAVED_MAGNITUDE)
        and len(rows) == statistics.row_count,
        "the history",
    )
    return RunRecord(
        initial_settings=initial_settings,
        initial_table=initial_table,
        interventions=interventions,
        turns=decode_turns(document.get("turns", []), world),
        max_step=parse_count(document["furthest"]),
        checkpoint=checkpoint,
        history_rows=rows,
    )


def _decode_checkpoint(document: dict[str, Any], world: World, settings: Settings) -> Checkpoint:
    counters, statistics = (
        _decode_scalar_record(Counters, document["now"]),
        _decode_scalar_record(EpisodeStatistics, document["now"]),
    )
    _validate_counters(counters, statistics, world)
    last_step = document["last"]
    if last_step:
        last_step = Step._make(
            _decode_number(document["last"], _STEP_KEYS.get(name, name), value_type, math.nan)
            for name, value_type in zip(Step._fields, STEP_FIELD_TYPES, strict=True)
        )
    is_one_step_behind = (last_step.step if last_step else 0) == counters.step - 1
    if world.open_env and counters.episode_step == 0 and is_one_step_behind:
        # Release 0.1.0 saved the previous step if the environment's reset had failed.
        last_step = None
    else:
        _validate_last_step(last_step, counters, world)

    env_rng, agent_rng = create_rngs(0)
    rng_states: Any = env_rng.bit_generator.state, agent_rng.bit_generator.state
    env_state = rng_states[0]["state"]
    env_state["state"], env_state["inc"] = (int(word, 16) for word in document["luck"])
    rng_states[1]["state"]["state"][:] = [int(word, 16) for word in document["dice"]]
    env_rng.bit_generator.state = rng_states[0]  # Assignment makes NumPy validate the state.

    q, visits = np.zeros(world.shape), np.zeros(world.shape, np.int64)
    agent = create_agent(world, settings, q, visits, counters, agent_rng)
    saved = {"q": document["q"], "known": [document["now"]["known"]], **document["arrays"]}
    _decode_arrays(saved, agent, world, settings)
    require_consistent(settings.learner.is_memory_valid(agent, world), "the learner's memory")
    return Checkpoint(
        settings, counters, statistics, last_step, get_agent_arrays(agent, settings), rng_states
    )


def _decode_arrays(saved: dict[str, Any], agent: Agent, world: World, settings: Settings) -> None:
    keys = _MEMORY_KEYS.get(settings.algo, {})
    tables = [agent.q, *settings.learner.get_tables(agent)]
    for name in get_agent_arrays(agent, settings):
        # Fetch the view again, because an earlier array can determine this one's length.
        array, key = get_agent_arrays(agent, settings)[name], keys.get(name, name)
        if not array.size:
            continue
        values: Any = np.array(saved[key], np.float64)
        require_consistent(values.shape == array.shape, f"the shape of {key}")
        if any(np.may_share_memory(array, table) for table in tables):
            require_consistent(
                np.all(abs(values[..., world.action_mask]) < MAX_SAVED_MAGNITUDE), key
            )
            values = make_q_table(world, values)
        elif array.dtype.kind == "f":
            require_consistent(np.all(abs(values) < MAX_SAVED_MAGNITUDE), key)
        else:
            upper_bound = 2**53 if array.itemsize == 8 else 2**31
            require_consistent(0 <= values.min() <= values.max() < upper_bound, key)
        array[...] = values


def _decode_scalar_record(value_type: type[ScalarRecord], saved: dict[str, Any]) -> ScalarRecord:
    keys = {_NOW_KEYS.get(field.name, field.name): field for field in fields(value_type)}
    return value_type(
        *(_decode_number(saved, key, type(field.default), -math.inf) for key, field in keys.items())
    )


def _decode_number(saved: dict[str, Any], key: str, value_type: type, null_value: float) -> Any:
    value = saved[key]
    if value is None and key in ("best_return", "target", "ahead"):
        return null_value
    require_consistent(
        abs(value) < (MAX_SAVED_MAGNITUDE if value_type is float else 2**53)
        and value_type(value) == value,
        key,
    )
    return value_type(value)


def _validate_counters(counters: Counters, statistics: EpisodeStatistics, world: World) -> None:
    state, action = counters.state, counters.next_action
    require_consistent(0 <= state < world.n_states and world.reachable_mask[state], "the state")
    is_available = 0 <= action < len(world.actions) and world.action_mask[state, action]
    is_valid_choice_type = 0 <= counters.next_choice_type < HUMAN
    require_consistent(
        (is_available or action == NO_ACTION) and is_valid_choice_type, "the next action"
    )
    require_consistent(0 <= statistics.last_end_reason <= TIMED_OUT, "the last ending")
    counts = (
        counters.episode,
        counters.episode_step,
        statistics.goal_count,
        statistics.timeout_count,
        statistics.positive_reward_count,
    )
    require_consistent(all(0 <= count <= counters.step for count in counts), "a count")
    require_consistent(0 <= counters.alpha <= 1 and 0 <= counters.epsilon <= 1, "α or ε")
    require_consistent(
        0 <= counters.recent_count <= max(MAX_STEP_LIMIT, world.action_mask.size), "notes"
    )


def _validate_last_step(last_step: Step | None, counters: Counters, world: World) -> None:
    if not last_step:
        require_consistent(last_step is None and counters.step == 0, "the last step")
        return
    n_states, n_actions = world.shape
    ranges = {
        "step": (counters.step, counters.step + 1),
        "state": (0, n_states),
        "next_state": (0, n_states),
        "action": (0, n_actions),
        "next_action": (NO_ACTION, n_actions),
        "table_index": (0, 2),
        "choice_type": (0, FIXED_POLICY + 1),
        "event": (0, HOLE + 1),
        "slip": (NO_SLIP, len(DIRECTIONS)),
    }
    for name, (low, high) in ranges.items():
        require_consistent(
            low <= getattr(last_step, name) < high, f"the last step's {_STEP_KEYS.get(name, name)}"
        )
