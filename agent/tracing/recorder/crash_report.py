"""Attribution of an uncaught exception to the program or to a shim."""

from __future__ import annotations

import ast
import os
import traceback
from typing import Any

_RECORDER_DIRECTORY = os.path.dirname(__file__)
_HIDDEN_PREFIXES = (_RECORDER_DIRECTORY, "<frozen importlib", ast.__file__)
_SHIM_FILES = ("shims.py", "gym_adapter.py", "gym_substitute.py", "file_backups.py")


def call_for_program(function: Any, /, *args: Any, **keywords: Any) -> Any:
    """Forward a call from a shim, so that an error in its arguments counts as the program's."""
    return function(*args, **keywords)


def describe_crash(error: BaseException) -> tuple[str, str]:
    """Return ("shim", a summary) if a shim raised `error`, else ("crash", the user's traceback)."""
    exception = traceback.TracebackException.from_exception(error)
    directory, file_name = os.path.split(exception.stack[-1].filename)
    if directory == _RECORDER_DIRECTORY and file_name in _SHIM_FILES:
        return "shim", f"{type(error).__name__}: {error} ({file_name}:{exception.stack[-1].lineno})"
    exception.stack[:] = [
        frame for frame in exception.stack if not frame.filename.startswith(_HIDDEN_PREFIXES)
    ]
    return "crash", "".join(exception.format())
