"""The recording of a user program, and its file format, which docs/files.md describes."""

import json
import zipfile
import zlib
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, NamedTuple, TypedDict

import numpy as np

from envs.errors import InputError, add_error_context
from envs.file_io import MEGABYTE, FileName, write_atomically

FORMAT, VERSION = "qscope-recording", 2
_MAX_RECORDING_BYTES = 2000 * MEGABYTE  # After decompression.


# The file's keys are frozen. A field that is not listed has the same name in the file.
_HEADER_KEYS = {"environments": "streams", "warnings": "remarks", "stop_reason": "cut_short"}


class RecordedSource(TypedDict):
    """A source file, or one cell of a notebook."""

    file: str
    cell: int | None
    text: str


class Channel(NamedTuple):
    """The rows logged by one probe site. The first column is a tick that orders all channels."""

    metadata: dict[str, Any]
    columns: list[np.ndarray]


@dataclass
class Recording:
    """The raw trace of a program. Its analysis is recomputed whenever it is loaded."""

    name: str
    sources: list[RecordedSource] = field(default_factory=list)
    # The environments that the program stepped.
    environments: list[dict[str, Any]] = field(default_factory=list)
    channels: list[Channel] = field(default_factory=list)
    # Interned states that are not a single number.
    symbols: list[list[Any]] = field(default_factory=list)
    cells: list[list[Any]] = field(default_factory=list)  # Each cell's table, followed by its keys.
    tables: dict[str, Any] = field(default_factory=dict)  # The final contents of each table.
    # Pairs of a tick and the variables at that tick.
    scopes: list[list[Any]] = field(default_factory=list)
    # The (source index, line, text) of each expression that a node of the data flow refers to.
    sites: list[list[Any]] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    stop_reason: str = ""  # The reason for an early stop, as a sentence.
    traceback: str = ""
    was_interrupted: bool = field(default=False, init=False)  # By Ctrl+C. This is not saved.
    # The program's own files, with any module that failed to compile. This is not saved either.
    source_files: list[str] = field(default_factory=list, init=False)

    def get_channels(self, *kinds: str) -> list[Channel]:
        return [channel for channel in self.channels if channel.metadata["kind"] in kinds]


def is_recording(name: FileName) -> bool:
    try:
        with zipfile.ZipFile(Path(name).expanduser()) as archive:
            return f"{FORMAT}.npy" in archive.namelist()
    except (OSError, zipfile.BadZipFile):
        return False


def save_recording(recording: Recording, name: FileName) -> None:
    names = [recording_field.name for recording_field in fields(Recording) if recording_field.init]
    header = {_HEADER_KEYS.get(name, name): getattr(recording, name) for name in names}
    header["channels"] = [[metadata, len(columns)] for metadata, columns in recording.channels]
    text = json.dumps({"version": VERSION, **header})
    arrays: dict[str, Any] = {FORMAT: np.frombuffer(text.encode(), np.uint8)}
    for channel_index, channel in enumerate(recording.channels):
        arrays |= {
            f"{channel_index}-{column_index}": column
            for column_index, column in enumerate(channel.columns)
        }
    with write_atomically(name) as temporary_path, temporary_path.open("wb") as file:
        np.savez_compressed(file, **arrays)


def _migrate_format_1(recording: Recording) -> Recording:
    """Add the fields that format 1 lacks. It has no data flow, but has each write's `inputs`."""
    for environment in recording.environments:
        environment["is_object"] = "wrapper" in environment
    for metadata, columns in recording.channels:
        metadata |= {"thread": 0, "is_whole": False}
        if metadata["kind"] in ("step", "reset") and columns:
            metadata |= {"is_named": True, "reassigned": []}
            columns.insert(1, np.zeros(len(columns[0]), np.int8))  # The instance.
    return recording


def load_recording(name: FileName) -> Recording:
    with add_error_context(str(name)):
        try:
            with np.load(Path(name).expanduser(), allow_pickle=False) as arrays:
                if sum(entry.file_size for entry in arrays.zip.infolist()) > _MAX_RECORDING_BYTES:
                    raise InputError(
                        f"it is larger than the limit of {_MAX_RECORDING_BYTES // MEGABYTE} MB."
                    )
                header = json.loads(arrays[FORMAT].tobytes())
                if (version := header.pop("version")) not in (1, VERSION):
                    raise InputError("a newer qscope made this recording. Upgrade to open it.")
                header["channels"] = [
                    Channel(
                        metadata,
                        [
                            arrays[f"{channel_index}-{column_index}"]
                            for column_index in range(column_count)
                        ],
                    )
                    for channel_index, (metadata, column_count) in enumerate(header["channels"])
                ]
                field_names = {key: name for name, key in _HEADER_KEYS.items()}
                recording = Recording(**{field_names.get(key, key): header[key] for key in header})
                return _migrate_format_1(recording) if version == 1 else recording
        except InputError:
            raise
        except OSError as error:
            raise InputError(f"cannot read it: {error.strerror or error}.") from None
        except (
            ValueError,
            LookupError,
            TypeError,
            EOFError,
            zipfile.BadZipFile,
            zlib.error,
            NotImplementedError,
            RuntimeError,
        ):
            raise InputError("the recording is damaged.") from None
