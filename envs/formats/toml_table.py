"""Type-checked access to TOML tables, for world and lesson files."""

import tomllib
from collections.abc import Iterable
from typing import Any

from envs.errors import InputError, suggest_close_match
from envs.number_parsing import MAX_MAGNITUDE

_TYPE_DESCRIPTIONS = {
    str: "text in quotes",
    int: "a whole number",
    float: "a number",
    bool: "true or false",
    list: "a list",
    dict: "a table",
}
_REQUIRED: Any = object()


def parse_toml(text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"this is not valid TOML: {error}.") from None


def require_type(value: Any, expected_type: type, label: str) -> Any:
    """Return `value` if it has `expected_type`, else raise `InputError`.

    An int is a valid float.
    """
    if type(value) not in ((int, float) if expected_type is float else (expected_type,)):
        raise InputError(f"{label} must be {_TYPE_DESCRIPTIONS[expected_type]}, not {value!r:.40}.")
    if expected_type in (int, float) and not abs(value) <= MAX_MAGNITUDE:
        raise InputError(f"{label} must be between -1e12 and 1e12, not {value!r:.40}.")
    return float(value) if expected_type is float else value


class TomlTable:
    """A TOML table with case-insensitive keys that rejects any key not in `keys`."""

    def __init__(self, entries: Any, keys: Iterable[str], label: str = "this") -> None:
        self._entries = {
            key.lower(): value for key, value in require_type(entries, dict, label).items()
        }
        if len(self._entries) < len(entries):
            raise InputError("a key is given twice, in different letter case.")
        valid_keys = list(keys)
        for key in self._entries:
            if key not in valid_keys:
                hint = (
                    suggest_close_match(key, valid_keys)
                    or f" The keys are {', '.join(valid_keys)}."
                )
                raise InputError(f'"{key}" is not a valid key.{hint}')

    def __contains__(self, key: str) -> bool:
        return key in self._entries

    def __getitem__(self, key: str) -> Any:
        return self._entries[key]

    def get(self, key: str, expected_type: type, default: Any = _REQUIRED) -> Any:
        if key in self:
            return require_type(self[key], expected_type, key)
        if default is _REQUIRED:
            raise InputError(f'"{key}" is missing.')
        return default

    def get_list(self, key: str, expected_type: type, default: Any = _REQUIRED) -> Any:
        if key not in self:
            return self.get(key, list, default)
        return tuple(
            require_type(item, expected_type, f"each of {key}") for item in self.get(key, list)
        )
