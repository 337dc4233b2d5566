"""The exception for invalid user input, and helpers for its message."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """Invalid user input. The message names the value and what would be accepted.

    `locations` prefix the message, outermost first, as in "pond.txt, line 3: ...".
    """

    def __init__(self, message: str, *locations: str) -> None:
        super().__init__(message, *locations)
        self.message, self.locations = message, locations

    def __str__(self) -> str:
        return f"{', '.join(self.locations)}: {self.message}" if self.locations else self.message

    def format_without(self, location: str) -> str:
        """Return the error's text without `location`, which the caller displays separately."""
        others = (other for other in self.locations if other != location)
        return str(InputError(self.message, *others))


@contextmanager
def add_error_context(location: str) -> Iterator[None]:
    """Prefix `location` to the locations of any `InputError` raised in the block."""
    try:
        yield
    except InputError as error:
        raise type(error)(error.message, location, *error.locations) from None


def suggest_close_match(word: str, candidates: Iterable[str]) -> str:
    """Return a "Did you mean" sentence for the candidate closest to `word`, or "" if none is."""
    matches = difflib.get_close_matches(word, list(candidates), n=1)
    return f' Did you mean "{matches[0]}"?' if matches else ""
