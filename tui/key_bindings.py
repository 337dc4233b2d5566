"""The `KeyBinding` record, from which a screen's keys, footer, help and palette are derived."""

from collections.abc import Callable
from typing import NamedTuple

_DISPLAY_NAMES = {
    "question_mark": "?", "plus": "+", "minus": "-", "full_stop": ".", "escape": "esc",
    "left_square_bracket": "[", "right_square_bracket": "]", "pageup": "pgup",
    "left_curly_bracket": "{", "right_curly_bracket": "}", "pagedown": "pgdn",
}  # fmt: skip
# The kitty keyboard protocol gives keypad keys their own names.
_KEYPAD_ALIASES = {
    "add": "plus", "subtract": "minus", "decimal": "full_stop", "divide": "slash",
    "equal": "equals_sign", "separator": "comma",
}  # fmt: skip


class KeyBinding(NamedTuple):
    keys: str  # Space-separated Textual key names. The first one is displayed.
    description: str
    callback: Callable[[], object]
    footer_label: str = ""  # The footer text, or "" to omit it. The footer is filled in order.
    footer_key: str = ""  # Replaces the key name in the footer, for a group of keys.
    group: str = ""  # The heading in the help screen.

    def matches_key(self, pressed: str) -> bool:
        return _KEYPAD_ALIASES.get(pressed, pressed) in self.keys.split()

    @property
    def display_name(self) -> str:
        first = self.keys.split()[0]
        return _DISPLAY_NAMES.get(first, first)


def override_bindings(bindings: list[KeyBinding], overrides: list[KeyBinding]) -> list[KeyBinding]:
    keys = {key for binding in overrides for key in binding.keys.split()}
    return overrides + [binding for binding in bindings if binding.keys.split()[0] not in keys]
