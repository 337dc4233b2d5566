"""Selection of the fastest sparse format for repeated matrix-vector products."""

from typing import Any

import numpy as np
from scipy import sparse

from envs.model import FloatArray

Matrix = Any  # A scipy.sparse array, or any object that supports `@` with a vector.

_MIN_ENTRY_COUNT = 5_000  # With fewer entries, interpreter overhead dominates in any format.
_MIN_DIAGONAL_DENSITY = 0.1  # A diagonal with a larger fraction of nonzeros is stored densely.
# The cost of a scattered entry, relative to an entry on a dense diagonal.
_SCATTERED_ENTRY_COST = 2.2


class _BandedMatrix:
    """A matrix stored as dense diagonals, plus sparse rows for the entries outside them.

    On a grid, a move adds a constant offset to the state index, except at walls.
    """

    def __init__(self, matrix: Matrix, band: Matrix, irregular_rows: np.ndarray) -> None:
        self._band, self._irregular_rows, self._irregular_matrix = (
            band,
            irregular_rows,
            matrix[irregular_rows],
        )

    def __matmul__(self, v: FloatArray) -> FloatArray:
        product = self._band @ v
        product[self._irregular_rows] = self._irregular_matrix @ v
        return product


def convert_to_fastest_format(matrix: Matrix) -> Matrix:
    """Return `matrix` in the fastest format for products with finite vectors.

    A vector must be finite because a dense diagonal's zeros are multiplied too.
    """
    if matrix.nnz <= _MIN_ENTRY_COUNT:
        return matrix
    entries, (n_rows, n_columns) = matrix.tocoo(), matrix.shape
    diagonal = entries.col - entries.row + n_rows
    is_dense = np.bincount(diagonal) > _MIN_DIAGONAL_DENSITY * n_columns
    is_in_band = is_dense[diagonal]
    irregular_rows = np.unique(entries.row[~is_in_band])
    cost = (
        is_dense.sum() * n_columns / _SCATTERED_ENTRY_COST
        + 2 * np.diff(matrix.indptr)[irregular_rows].sum()
    )
    if cost > matrix.nnz:
        return entries
    offsets = np.flatnonzero(is_dense) - n_rows
    band = np.zeros((len(offsets), n_columns))
    band[np.cumsum(is_dense)[diagonal[is_in_band]] - 1, entries.col[is_in_band]] = entries.data[
        is_in_band
    ]
    return _BandedMatrix(matrix, sparse.dia_array((band, offsets), matrix.shape), irregular_rows)
