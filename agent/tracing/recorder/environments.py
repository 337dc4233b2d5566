"""The description of an environment object, including its own transition table `P`."""

from __future__ import annotations

from typing import Any

from .encoding import convert_to_float, is_number

_MAX_OUTCOMES = 200_000
_START_DISTRIBUTION_ATTRIBUTES = ("initial_state_distrib", "isd")


def describe_environment(env: Any) -> dict[str, Any]:
    """Return the class name of `env`, and whatever it has of Gymnasium's attributes."""
    layers = [env]
    while (inner := _get_wrapped_env(layers[-1])) is not None:
        layers.append(inner)
    base_env = layers[-1]
    attributes = getattr(base_env, "__dict__", {})
    metadata: dict[str, Any] = {"name": type(base_env).__name__, "is_object": True}
    if is_number(actions := getattr(attributes.get("action_space"), "n", None)):
        metadata["actions"] = int(convert_to_float(actions))
    if type(base_env).__module__.startswith("gym"):
        limits = [vars(layer).get("_max_episode_steps") for layer in layers]
        metadata["id"] = getattr(attributes.get("spec"), "id", metadata["name"])
        metadata["limit"] = min(filter(None, limits), default=None)
        if metadata["name"] == "BlackjackEnv":  # It has no `P`. These attributes define its rules.
            metadata["rules"] = {name: bool(attributes.get(name)) for name in ("sab", "natural")}
    try:
        return {**metadata, **_encode_model(attributes)}
    except (LookupError, TypeError, ValueError, AttributeError):
        return metadata


def _get_wrapped_env(env: Any) -> Any:
    attributes = getattr(env, "__dict__", {})
    is_wrapper = any(base_class.__name__ == "Wrapper" for base_class in type(env).__mro__)
    return attributes.get("env" if is_wrapper else "_wrapped")


def _encode_model(attributes: dict[str, Any]) -> dict[str, Any]:
    """Return `P` as rows of (state, action, probability, next state, reward, terminated)."""
    table, rows = attributes["P"], []
    if type(table) not in (dict, list):  # Indexing another type may have side effects.
        return {}
    for state in range(len(table)):
        actions = table[state]
        for action in actions if isinstance(actions, dict) else range(len(actions)):
            for probability, next_state, reward, terminated in actions[action]:
                outcome = float(probability), int(next_state), float(reward), bool(terminated)
                rows.append([state, int(action), *outcome])
        if len(rows) > _MAX_OUTCOMES:
            return {}
    model: dict[str, Any] = {"outcomes": rows}
    for name in _START_DISTRIBUTION_ATTRIBUTES:
        if name in attributes:
            model["start"] = [float(probability) for probability in attributes[name]]
    if type(attributes.get("shape")) in (tuple, list):
        model["shape"] = [int(length) for length in attributes["shape"]]
    if getattr(attributes.get("desc"), "ndim", 0) == 2:
        model["map"] = [b"".join(row).decode() for row in attributes["desc"].astype("S").tolist()]
    return model
