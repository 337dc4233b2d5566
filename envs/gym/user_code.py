"""Loading and error handling for the user code that `--world FILE.py:Class` selects."""

import importlib
import importlib.util
import os
import sys
import sysconfig
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from types import ModuleType
from typing import Any

from envs.errors import InputError, suggest_close_match
from envs.gym.user_imports import prefer_user_imports

# A unique token for each thread's current call into user code.
_active_calls: dict[threading.Thread, object] = {}
_LIBRARY_DIRECTORIES = (
    *(f"{Path(__file__).parents[2] / name}{os.sep}" for name in ("agent", "envs", "tui")),
    sysconfig.get_path("stdlib"),
)
_INSTALL_HINT = (
    ". The code runs in qscope's own Python. If {package} is a library, add it there with "
    "`pipx inject qscope {package}`, by reinstalling with `uv tool install --with {package}`, or "
    "with `pip install {package}`, according to how you installed qscope."
)


class UserCodeTimeout(BaseException):
    """Raised by a signal handler to abort user code. `except Exception` does not catch it."""


def get_active_user_call() -> object | None:
    """Return the token of the main thread's current call into user code, or None."""
    return _active_calls.get(threading.main_thread())


@contextmanager
def wrap_user_errors(label: str) -> Iterator[None]:
    """Convert an exception in user code to an `InputError` with `label` and the source line.

    The code's stdout is redirected to stderr, so that `--json` output stays valid.
    """
    try:
        with track_user_call(), redirect_stdout(sys.stderr):
            yield
    except InputError:
        raise
    except (Exception, SystemExit, UserCodeTimeout) as error:
        raise InputError(describe_user_error(label, error)) from error


@contextmanager
def track_user_call() -> Iterator[None]:
    """Mark the block as user code, which a signal may abort with `UserCodeTimeout`."""
    thread = threading.current_thread()
    _active_calls[thread] = object()
    try:
        yield
    finally:
        _active_calls.pop(thread, None)


def describe_user_error(label: str, error: BaseException) -> str:
    if isinstance(error, UserCodeTimeout):
        return f"{label} did not return, and was stopped{_format_error_location(error)}"
    message = f"{label} raised {type(error).__name__}: {error}{_format_error_location(error)}"
    if isinstance(error, ModuleNotFoundError) and error.name:
        message += _INSTALL_HINT.format(package=error.name.partition(".")[0])
    return message


def _format_error_location(error: BaseException) -> str:
    frames = traceback.extract_tb(error.__traceback__)[
        : -1 if isinstance(error, UserCodeTimeout) else None
    ]
    user_frames = [
        frame
        for frame in frames
        if "site-packages" not in frame.filename
        and not frame.filename.startswith(("<", *_LIBRARY_DIRECTORIES))
    ]
    return (
        f" ({Path(user_frames[-1].filename).name}, line {user_frames[-1].lineno})"
        if user_frames
        else ""
    )


def load_class(name: str) -> Any:
    file, _, attribute = name.rpartition(":")
    path = Path(file).expanduser().resolve()
    if not path.is_file():
        raise InputError(f"there is no file {file}.")
    root = path.parent
    while (root / "__init__.py").exists() and root != root.parent:
        root = root.parent
    with prefer_user_imports(root, path.parent), wrap_user_errors("importing the file"):
        if root == path.parent:
            module = _import_file(path)
        else:
            module = importlib.import_module(".".join(path.relative_to(root).with_suffix("").parts))
    if not callable(getattr(module, attribute, None)):
        raise InputError(
            f'{file} has no class "{attribute}".{suggest_close_match(attribute, dir(module))}'
        )
    return getattr(module, attribute)


def _import_file(path: Path) -> ModuleType:
    spec = importlib.util.spec_from_file_location(f"qscope_world_{path.stem}", path)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
