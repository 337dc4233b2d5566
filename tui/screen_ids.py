"""Screen identifiers.

Screens navigate through an `OpenScreen` callback, never by importing each other.
"""

from collections.abc import Callable
from enum import Enum, auto


class ScreenId(Enum):
    BREAKPOINTS = auto()
    COMPARE = auto()
    DIAGNOSIS = auto()
    EDITOR = auto()
    EXPLAIN = auto()
    GO_TO = auto()
    LESSONS = auto()
    OPEN = auto()
    PLANNING = auto()
    REPORT = auto()
    SAVE = auto()
    SETTINGS = auto()
    WORLDS = auto()
    WRITE_RULE = auto()


OpenScreen = Callable[[ScreenId], None]
