"""The weights of an update whose data flow is unknown: in compiled code, or in format 1."""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from agent.learning.types import MASKED
from agent.tracing.constants import Constant
from agent.tracing.graph import NO_NODE, LinearForm, Term
from agent.tracing.training_runs import TrainingRun
from agent.tracing.update_samples import UpdateSample, is_close, select_sample
from envs.model import BoolArray, FloatArray, IntArray

_SAMPLE_SIZE, _MIN_CHANGED_COUNT = 1_500, 8
_MIN_EXACT_FRACTION = 0.9


class _Feature(NamedTuple):
    """A value that the update may bootstrap from, for each sampled write."""

    operation: str
    values: FloatArray
    cells: IntArray  # The flat indices that it is computed from.
    is_input: bool = False  # Whether it is a logged value, whose origin is only inferred.


def fit_samples(training: TrainingRun) -> list[UpdateSample]:
    """Return samples with the weights that reproduce the one-step updates, or [] if none do."""
    table = training.table
    steps = np.flatnonzero((training.write_index >= 0) & (training.next_row >= 0))
    steps = steps[(table.new != table.old)[training.write_index[steps]]]
    steps = select_sample(steps, _SAMPLE_SIZE)
    if len(steps) < _MIN_CHANGED_COUNT or not training.has_steps:
        return []
    writes = training.write_index[steps]
    old, new, inputs = table.old[writes], table.new[writes], get_inputs(training, writes)
    rewards = [] if training.reward is None else [training.reward[steps].astype(float)]
    step_sizes = [x for x in inputs.values() if np.all((x > 0) & (x <= 1)) and np.ptp(x)]
    masks = np.ones(len(steps)), ~training.terminated[steps], ~training.is_episode_end[steps]
    tolerance = (1e-5 if "32" in table.dtype_name else 1e-9) * (1 + abs(new))
    features = sorted(_iter_features(training, steps, inputs), key=lambda item: item.is_input)
    best, best_score = None, (_MIN_EXACT_FRACTION * len(steps), True)
    for scale, reward, feature, mask in product(
        [np.ones(len(steps)), *step_sizes], [*rewards, *inputs.values()], features, masks
    ):
        matrix = scale[:, None] * np.column_stack([old, reward, feature.values * mask])
        is_known = np.isfinite(matrix).all(axis=1) & np.isfinite(new)
        weights = np.linalg.lstsq(matrix[is_known], (new - old)[is_known])[0].round(10)
        is_exact = abs(matrix @ weights - (new - old)) <= tolerance
        # Of equally exact fits, prefer one in which the reward has the weight α.
        score = is_exact.sum(), not weights[1] or is_close(weights[1], -weights[0])
        if score > best_score and weights[2]:
            best, best_score = (np.outer(scale, weights), reward, feature, mask, is_exact), score
            if score == (len(steps), True):
                break
    return _make_samples(writes, *best) if best else []


def _make_samples(
    writes: IntArray,
    weights: FloatArray,
    rewards: FloatArray,
    feature: _Feature,
    has_bootstrap: np.ndarray,
    is_exact: BoolArray,
) -> list[UpdateSample]:
    """`weights` are those of the old value, the reward and `feature` in each write's change."""
    samples = []
    for index in np.flatnonzero(is_exact).tolist():
        old_weight, reward_weight, weight = weights[index].tolist()
        cells, constant = tuple(feature.cells[index].tolist()), reward_weight * rewards[index]
        term = Term(weight, NO_NODE, feature.operation, cells, feature.values[index])
        terms = [term] if has_bootstrap[index] else []
        addends = {NO_NODE: reward_weight} if reward_weight else {}
        form = LinearForm(terms, addends, {}, constant, True)
        samples.append(
            UpdateSample(int(writes[index]), 1 + old_weight, terms, constant, NO_NODE, form, True)
        )
    return samples


def _iter_features(
    training: TrainingRun, steps: IntArray, inputs: dict[str, FloatArray]
) -> Iterator[_Feature]:
    """Yield functions of the next state's row and of the same state's, the correct ones first."""
    table, writes = training.table, training.write_index[steps]
    table_index, own_row, _ = table.locate_cells(table.cell[writes])
    indices, next_column = np.arange(len(steps)), training.next_column[steps]
    for row in (training.next_row[steps], own_row):
        cells = table.get_row_cells(table_index, row)
        values = table.get_values_before(cells, writes[:, None])
        if table.shape[0] == 2:
            other = table.get_row_cells(1 - table_index, row)[indices, values.argmax(axis=1)]
            yield _Feature("read", table.get_values_before(other, writes), other[:, None])
        yield _Feature("max", values.max(axis=1), cells)
        taken = np.where(next_column >= 0, values[indices, next_column], np.nan)
        yield _Feature("read", taken, cells[indices, next_column, None])
        yield _Feature("min", np.where(values > MASKED, values, np.inf).min(axis=1), cells)
        yield _Feature("index", values.argmax(axis=1).astype(float), cells[:, :0])
        for column in inputs.values():
            is_equal = values == column[:, None]
            if is_equal.any(axis=1).mean() > _MIN_EXACT_FRACTION:
                yield _Feature("read", column, cells[indices, is_equal.argmax(axis=1), None], True)
            elif np.all(
                (values.min(axis=1) - 1e-9 <= column) & (column <= values.max(axis=1) + 1e-9)
            ):
                yield _Feature("mean", column, cells, True)


def get_inputs(training: TrainingRun, writes: IntArray) -> dict[str, FloatArray]:
    """Return the values that format 1 logged with each write, keyed by their source text."""
    table, inputs = training.table, dict[str, FloatArray]()
    for index, (metadata, columns) in enumerate(table.channels):
        is_own = table.channel[writes] == index
        for (text, _), column in zip(metadata.get("inputs", ()), columns[5:], strict=True):
            values = inputs.setdefault(text, np.full(len(writes), np.nan))
            values[is_own] = column[table.channel_row[writes[is_own]]]
    return inputs


def list_input_constants(training: TrainingRun, write: int) -> list[Constant]:
    inputs = get_inputs(training, np.array([write])).items()
    return [Constant(name, float(value)) for name, (value,) in inputs if 0 < value <= 1]
