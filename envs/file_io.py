"""Size-limited reads and atomic writes that raise `InputError` on failure."""

import errno
import os
import shutil
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from envs.errors import InputError

FileName = str | os.PathLike[str]
MEGABYTE = 1_000_000


def read_bytes(name: FileName, max_bytes: int) -> bytes:
    path = Path(name).expanduser()
    try:
        with path.open("rb") as file:
            # A pipe reports no size, so the read is bounded as well.
            is_too_large = path.stat().st_size > max_bytes
            data = b"" if is_too_large else file.read(max_bytes + 1)
    except OSError as error:
        raise InputError(f"cannot read it: {error.strerror}.") from None
    if is_too_large or len(data) > max_bytes:
        raise InputError(f"the file is larger than the limit of {max_bytes // MEGABYTE} MB.")
    if data.startswith(b"version https://git-lfs"):
        raise InputError("this is a Git LFS pointer, not the file itself. Run `git lfs pull`.")
    return data


def decode_utf8(data: bytes) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError("this is not UTF-8 text. Save it again as UTF-8.") from None


def read_text(name: FileName, max_bytes: int) -> str:
    return decode_utf8(read_bytes(name, max_bytes))


def is_stream(name: FileName) -> bool:
    """Return whether `name` is a pipe or device. /dev/stdout counts even if redirected."""
    path = Path(name).expanduser()
    has_stream_name = str(path).startswith(("/dev/std", "/dev/fd/"))
    return has_stream_name or (path.exists() and not path.is_file())


def is_broken_pipe(error: OSError) -> bool:
    """Return whether `error` means that a pipe's reader has closed it.

    Windows reports EINVAL both for this and for an invalid file name.
    """
    is_windows_broken_pipe = (
        sys.platform == "win32" and error.errno == errno.EINVAL and not error.filename
    )
    return isinstance(error, BrokenPipeError) or is_windows_broken_pipe


def check_writable(name: FileName) -> None:
    """Raise `InputError` if `name` cannot be written, so that a long job fails before it starts."""
    with _create_temporary_file(name):
        pass


@contextmanager
def write_atomically(name: FileName) -> Iterator[Path]:
    """Yield a temporary path to write, which replaces `name` if the block succeeds."""
    with _create_temporary_file(name) as (temporary_path, path):
        yield temporary_path
        if temporary_path != path:
            with temporary_path.open("ab") as file:
                os.fsync(file.fileno())
            if path.exists():
                shutil.copymode(path, temporary_path)
            temporary_path.replace(path)


@contextmanager
def _create_temporary_file(name: FileName) -> Iterator[tuple[Path, Path]]:
    """Yield (temporary path, resolved destination), and delete the temporary file on exit."""
    path = Path(name).expanduser()
    try:
        if path.is_dir():
            raise InputError(f"cannot write {name}: it is a folder.")
        if path.resolve().suffix.lower() in (".py", ".ipynb"):
            raise InputError(f"cannot write {name}: that is the name of a Python program.")
        if path.exists() and not os.access(path, os.W_OK):
            raise InputError(f"cannot write {name}: it is read-only.")
        if is_stream(path):  # A stream is written directly, never replaced.
            yield path, path
            return
        path = path.resolve()
        temporary_path = path.with_name(f".qscope-{uuid.uuid4().hex[:8]}")
        try:
            temporary_path.touch()
            yield temporary_path, path
        finally:
            temporary_path.unlink(missing_ok=True)
    except OSError as error:
        if is_broken_pipe(error) and is_stream(name):
            raise BrokenPipeError from None
        raise InputError(f"cannot write {name}: {error.strerror or error}.") from None
