"""Solution of v = r + γ·P·v with a verified error bound.

The system is A·v = r with A = I - γ·P. The inverse of A is non-negative, so any u with A·u ≥ |r -
A·v| bounds the error of v in every state. If no such u is small enough, the system is too
ill-conditioned for float64, and elimination.py solves it.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from decimal import Context, Decimal, localcontext
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from agent.solver.dynamics import MarkovRewardProcess
from agent.solver.elimination import convert_to_decimals, plan_elimination, solve_by_elimination
from agent.solver.errors import make_precision_error
from agent.solver.tolerances import INFINITY_SENTINEL, MAX_RELATIVE_ERROR, RELATIVE_ROUNDING_ERROR
from envs.model import FloatArray

Solver = Callable[[FloatArray], FloatArray]

# The limit on state count times bandwidth, which bounds the size of the LU factors.
_MAX_LU_FILL = 2e7
_MAX_REFINEMENTS = 20
_REFINEMENT_TOLERANCE = 1e-13  # Relative to the largest value.
# Errors below these are ignored, which keeps the bound clear of underflow.
_MIN_RESIDUAL, _MIN_ERROR = 1e-250, 1e-230
_MAX_ELIMINATION_OPERATIONS = 30_000_000  # Enough for a 100x100 grid, which takes 10 to 30 seconds.
_ELIMINATION_CONTEXT = Context(prec=36)


class ChainValues(NamedTuple):
    v: FloatArray
    is_verified: bool  # False if rewards of opposite signs cancel beyond their own precision.

    def require_verified(self) -> FloatArray:
        if not self.is_verified:
            raise make_precision_error(
                "positive and negative rewards cancel over very long episodes"
            )
        return self.v


def solve_chain(chain: MarkovRewardProcess, gamma: float) -> ChainValues:
    """Return the values of `chain`. At γ = 1, all its states must be transient."""
    system = _LinearSystem(chain, gamma)
    # SuperLU raises RuntimeError if the matrix is singular in float64.
    with suppress(RuntimeError), np.errstate(all="ignore"):
        for solver in system.iter_solvers():
            v, error_bound = system.solve_with_bound(solver)
            if _is_accurate(chain, v, error_bound, abs(v)) or _is_accurate(
                chain, v, error_bound, solver(chain.reward_magnitude)
            ):
                return ChainValues(v, is_verified=True)
    return _solve_ill_conditioned(chain, gamma)


def _is_accurate(
    chain: MarkovRewardProcess, v: FloatArray, error_bound: FloatArray, magnitude: FloatArray
) -> bool:
    """Return whether `error_bound` is within `MAX_RELATIVE_ERROR` of `v` in every state.

    `magnitude` is the value of the absolute rewards. Where rewards cancel, the error is relative to
    that or to the largest reward, whichever is smaller.
    """
    scale = np.maximum(abs(v), np.minimum(magnitude, chain.reward_magnitude.max()))
    return bool(np.all(error_bound <= MAX_RELATIVE_ERROR * scale + _MIN_ERROR))


def _solve_ill_conditioned(chain: MarkovRewardProcess, gamma: float) -> ChainValues:
    plan = plan_elimination(chain.transitions)
    if plan.operation_count > _MAX_ELIMINATION_OPERATIONS:
        raise make_precision_error(
            "episodes are very long, and the world is too large for elimination"
        )
    rewards = convert_to_decimals(np.c_[chain.reward, chain.reward_magnitude])
    with localcontext(_ELIMINATION_CONTEXT):
        solution = solve_by_elimination(chain, Decimal(gamma), rewards, plan.order)
    v, magnitude = solution.astype(float).T
    if magnitude.max() > INFINITY_SENTINEL:
        raise make_precision_error(f"the total reward exceeds {INFINITY_SENTINEL:g}")
    # Only the rounding of the inputs remains. A value is a ratio of sums of products of one input
    # per state, by the Markov chain tree theorem.
    error_bound = 2 * (len(v) + 1) * RELATIVE_ROUNDING_ERROR * magnitude
    return ChainValues(v, _is_accurate(chain, v, error_bound, magnitude))


class _LinearSystem:
    """The matrix A, stored as the probabilities of stopping and of moving to another state.

    Products are computed from differences of values. Large values then cancel exactly, and rows
    need not sum to 1 in floating point.
    """

    def __init__(self, chain: MarkovRewardProcess, gamma: float) -> None:
        entries = sparse.coo_array(chain.transitions)
        is_move = entries.row != entries.col
        self._chain, self._size = chain, len(chain.reward)
        self._row, self._column = entries.row[is_move], entries.col[is_move]
        self._probability = gamma * entries.data[is_move]
        self._stop_probability = (1 - gamma) + gamma * chain.termination_probability
        self._diagonal = self._stop_probability + self._sum_rows(self._probability)
        # The relative error of one row's inputs, and of summing its terms.
        term_count = np.bincount(self._row, minlength=self._size)
        self._rounding = RELATIVE_ROUNDING_ERROR + term_count * np.finfo(float).eps

    def iter_solvers(self) -> Iterator[Solver]:
        """Yield LGMRES if the LU factors would be large, and then sparse LU."""
        matrix = sparse.csc_array(
            (-self._probability, (self._row, self._column)), (self._size, self._size)
        ) + sparse.diags_array(self._diagonal, format="csc")

        def solve_iteratively(rhs: FloatArray) -> FloatArray:
            if not np.isfinite(rhs).all():  # An earlier call did not converge.
                return rhs
            scale = abs(rhs).max() or 1.0
            solution, status = linalg.lgmres(matrix, rhs / scale, rtol=1e-10, atol=0, maxiter=30)
            return solution * (np.nan if status else scale)

        if int(abs(self._row - self._column).max(initial=0)) * self._size > _MAX_LU_FILL:
            yield solve_iteratively
        yield linalg.splu(matrix, "MMD_AT_PLUS_A", diag_pivot_thresh=0, panel_size=1, relax=1).solve

    def solve_with_bound(self, solver: Solver) -> tuple[FloatArray, FloatArray]:
        """Return v by iterative refinement, and a bound on its error, or NaN if none is found."""
        reward = self._chain.reward
        v, correction = np.zeros(self._size), solver(reward)
        for _ in range(_MAX_REFINEMENTS):
            v += correction
            product, rounding_error = self._multiply(v)
            residual = reward - product
            correction = solver(residual)
            if not abs(correction).max() > _REFINEMENT_TOLERANCE * abs(v).max():
                break
        # The residual of the unrounded sum `v + correction`, which is far smaller than that of v.
        product, correction_error = self._multiply(correction)
        max_residual = abs(residual - product) + rounding_error + correction_error
        max_residual += self._rounding * self._chain.reward_magnitude + _MIN_RESIDUAL
        return v + correction, self._find_upper_bound(max_residual, solver)

    def _find_upper_bound(self, rhs: FloatArray, solver: Solver) -> FloatArray:
        """Return a vector u that satisfies A·u ≥ `rhs` despite rounding, or else NaN."""
        padding = np.zeros(self._size)
        for _ in range(2):
            bound = 2 * solver(rhs + padding)
            product, rounding_error = self._multiply(bound)
            if np.all(product - rounding_error >= rhs):
                return bound
            padding = (
                4 * self._rounding * self._diagonal * abs(bound)
            )  # For the solver's own error.
        return np.full(self._size, np.nan)

    def _multiply(self, v: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return A·v, and a bound on its rounding error."""
        stop_term = self._stop_probability * v
        move_terms = self._probability * (v[self._row] - v[self._column])
        magnitude = abs(stop_term) + self._sum_rows(abs(move_terms))
        return stop_term + self._sum_rows(move_terms), self._rounding * magnitude

    def _sum_rows(self, terms: FloatArray) -> FloatArray:
        return np.asarray(np.bincount(self._row, terms, self._size), float)
