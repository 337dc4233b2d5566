"""Format detection and loading of Q-table files. docs/files.md lists the formats."""

import io
import json
import math
import re
import zipfile
import zlib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from agent.learning.types import QTable
from agent.serialization.tables.container_parser import (
    contains_literal_nan,
    find_value_by_key,
    parse_container,
)
from agent.serialization.tables.csv_layout import parse_csv_text
from agent.serialization.tables.safe_unpickler import unpickle_safely
from agent.serialization.tables.validation import AlignedTable, align_cells, require_finite
from envs.errors import InputError, add_error_context
from envs.file_io import MEGABYTE, FileName, decode_utf8, read_bytes
from envs.model import MAX_TABLE_CELLS
from envs.registry import WorldLike, coerce_world
from envs.world import World

MAX_TABLE_FILE_BYTES = 200 * MEGABYTE
_MAX_BYTES_PER_CELL = 200  # An upper bound for any supported layout.


class RawTable(NamedTuple):
    """The decoded contents of a table file, before alignment with a world."""

    content: Any  # Text, or nested arrays, lists and dicts.

    def align_to_world(self, world: World) -> AlignedTable:
        if isinstance(self.content, str):
            aligned = align_cells(parse_csv_text(self.content, world), world)
        else:
            aligned = align_cells(parse_container(self.content, world), world)
        # The NaN is a blank cell, not a diverged value.
        if np.isnan(aligned.q).any() and not contains_literal_nan(self.content):
            require_finite(np.where(np.isinf(aligned.q), 0, aligned.q), world)
        return aligned

    def get_metadata(self, key_pattern: str, value_types: Any) -> Any:
        """Return the metadata value of `value_types` whose key matches `key_pattern`, or None."""
        return (
            find_value_by_key((key_pattern,), self.content, value_types)
            if isinstance(self.content, dict)
            else None
        )


def read_table(name: FileName, world: WorldLike) -> QTable:
    world = coerce_world(world)
    with add_error_context(str(name)):
        return require_finite(
            read_raw_table(name, world.action_mask.size).align_to_world(world).q, world
        )


def read_raw_table(name: FileName, cell_count: int) -> RawTable:
    max_bytes = min(MAX_TABLE_FILE_BYTES, 10 * MEGABYTE + _MAX_BYTES_PER_CELL * cell_count)
    data, suffix = read_bytes(name, max_bytes), Path(name).suffix.lower()
    if b"joblib.numpy_pickle" in data[:4096] or suffix == ".joblib" or data[:2] == b"x^":
        raise InputError("this is a joblib file. Load it, and save the table with numpy.save.")
    if data.startswith(b"\x93NUMPY"):
        return RawTable(_parse_npy(data))
    if data.startswith(b"PK\x03\x04"):
        return RawTable(_parse_npz(data, max_bytes))
    if data.startswith(b"\x80") or suffix in (".pkl", ".pickle", ".p"):
        return RawTable(_discard_if_text(unpickle_safely(data)))
    text = decode_utf8(data)
    if not text.strip():
        raise InputError("the file is empty.")
    is_json = suffix == ".json" or re.match(r"\s*(\{|\[\s*\{)", text)
    return RawTable(_discard_if_text(_parse_json(text)) if is_json else text)


def _discard_if_text(content: Any) -> Any:
    return None if isinstance(content, str) else content


def _parse_npy(data: bytes) -> Any:
    file, npy = io.BytesIO(data), np.lib.format
    try:
        is_version_1 = npy.read_magic(file) == (1, 0)
        shape, _, dtype = (
            npy.read_array_header_1_0 if is_version_1 else npy.read_array_header_2_0
        )(file)
    except Exception as error:  # NumPy's header parser raises many exception types.
        raise InputError(f"this .npy file is damaged: {error}.") from None
    if dtype.kind == "O":
        return _discard_if_text(unpickle_safely(file.read()))
    if math.prod(shape) > MAX_TABLE_CELLS:
        raise InputError(f"its shape is {shape}. The limit is {MAX_TABLE_CELLS:,} cells.")
    if math.prod(shape) * dtype.itemsize > len(data):
        raise InputError(f"this .npy file is cut off or damaged: it is too short for {shape}.")
    try:
        return np.load(io.BytesIO(data), allow_pickle=False)
    except (ValueError, EOFError, ArithmeticError) as error:
        raise InputError(f"this .npy file is cut off or damaged: {error}.") from None


def _parse_npz(data: bytes, max_bytes: int) -> dict[str, Any]:
    try:
        archive = zipfile.ZipFile(io.BytesIO(data))
        if not all(name.endswith(".npy") for name in archive.namelist()):
            raise InputError("this is a zip file, such as .xlsx. Save the table as .npy or .csv.")
        if sum(entry.file_size for entry in archive.infolist()) > max_bytes:
            raise InputError(f"unpacked, it is over the limit of {max_bytes // MEGABYTE} MB.")
        arrays = {name[:-4]: _parse_npy(archive.read(name)) for name in archive.namelist()}
    except InputError:  # It is a ValueError, which the next clause would catch.
        raise
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OSError, ValueError) as error:
        raise InputError(f"this zip file is cut off or damaged: {error}.") from None
    entries = {
        key: value.item() if getattr(value, "ndim", 1) == 0 else value
        for key, value in arrays.items()
    }
    tables = [
        value
        for value in entries.values()
        if getattr(value, "ndim", 0) > 1 and value.dtype.kind in "fiu"
    ]
    if len(tables) > 1 and find_value_by_key(("q(table|values)?",), entries) is None:
        raise InputError(f"it holds several arrays ({', '.join(entries)}). Name the table q.")
    return entries | ({"qtable": tables[0]} if len(tables) == 1 else {})


def _parse_json(text: str) -> Any:
    def reject_duplicate_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(entries := dict(pairs)) < len(pairs):
            raise InputError("an object has the same key twice.")
        return entries

    try:
        return json.loads(text, object_pairs_hook=reject_duplicate_keys)
    except InputError:
        raise
    except (ValueError, RecursionError) as error:
        raise InputError(f"this is not valid JSON: {error}.") from None
