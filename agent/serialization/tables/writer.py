"""Writers for Q-tables, step logs and other CSV output."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from agent.debugger.stepper import STEP_FIELD_TYPES
from agent.debugger.time_slicing import StepLogCallback
from agent.learning.types import QTable, Step
from agent.serialization.run_format_v1 import convert_to_lists
from envs.errors import InputError
from envs.file_io import FileName, check_writable, write_atomically
from envs.model import FloatArray
from envs.registry import WorldLike, coerce_world

LOG_COLUMNS = Step._fields[: Step._fields.index("q_after") + 1]


def escape_csv_cell(text: str) -> str:
    """Escape `text` so that a spreadsheet does not evaluate it as a formula."""
    return f"'{text}" if text.startswith(("=", "+", "-", "@", "\t", "\r")) else text


def write_csv(name: FileName, rows: Iterable[Sequence[Any]]) -> None:
    with (
        write_atomically(name) as temporary_path,
        temporary_path.open("w", encoding="utf-8", newline="") as file,
    ):
        escaped_rows = (
            [escape_csv_cell(cell) if isinstance(cell, str) else cell for cell in row]
            for row in rows
        )
        csv.writer(file, lineterminator="\n").writerows(escaped_rows)


def check_table_path(name: FileName) -> None:
    if Path(name).suffix.lower() not in (".csv", ".npy"):
        raise InputError(f"cannot write {name}: a table's name must end in .csv or .npy.")
    check_writable(name)


def write_table(name: FileName, q: QTable, world: WorldLike) -> None:
    """Write `q`, a table of Q or a vector of V, to `name`.

    An unavailable action is an empty cell in .csv and -inf in .npy.
    """
    check_table_path(name)
    world = coerce_world(world)
    q = np.asarray(q, np.float64)
    if q.shape not in (world.shape, (world.n_states,)):
        raise InputError(f"{world.name} has a table of shape {world.shape}, not {q.shape}.")
    if Path(name).suffix.lower() == ".npy":
        with write_atomically(name) as temporary_path, temporary_path.open("wb") as file:
            np.save(file, q)
    else:
        values = convert_to_lists(q.reshape(world.n_states, -1))
        rows = ([state, *row] for state, row in enumerate(values))
        write_csv(name, [["state", *(world.actions if q.ndim == 2 else ["V"])], *rows])


@contextmanager
def open_step_log(name: FileName) -> Iterator[StepLogCallback]:
    """Yield a callback for `Run.iter_advance` that writes one CSV row per step.

    NaN is left empty.
    """
    dtypes = [
        np.float64 if field_type is float else np.int64
        for field_type in STEP_FIELD_TYPES[: len(LOG_COLUMNS)]
    ]
    row_format = ",".join(["%r"] * len(dtypes)) + "\n"
    with (
        write_atomically(name) as temporary_path,
        temporary_path.open("w", encoding="utf-8", newline="") as file,
    ):

        def write_steps(steps: FloatArray) -> None:
            columns = [steps[:, i].astype(dtype).tolist() for i, dtype in enumerate(dtypes)]
            file.write(
                "".join(map(row_format.__mod__, zip(*columns, strict=True))).replace("nan", "")
            )

        file.write(",".join(LOG_COLUMNS) + "\n")
        yield write_steps
