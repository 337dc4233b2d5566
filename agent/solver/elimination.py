"""Policy evaluation by subtraction-free elimination, in decimal arithmetic.

Gaussian elimination computes each pivot as 1 - P(stay), which loses all its digits if episodes
rarely end. The GTH algorithm (Grassmann, Taksar and Heyman, 1985) sums the probabilities of leaving
instead, so its accuracy does not depend on the condition number. Decimals do not underflow.
"""

from collections import defaultdict
from decimal import Decimal
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse import linalg

from agent.solver.dynamics import MarkovRewardProcess
from agent.solver.sparse_formats import Matrix
from envs.model import FloatArray

DecimalArray = NDArray[np.object_]
_TERMINAL = -1  # The successor that represents termination and discounting.


class EliminationPlan(NamedTuple):
    order: list[int]  # The states, in an order that creates few new transitions.
    operation_count: int


def convert_to_decimals(values: FloatArray) -> DecimalArray:
    return np.vectorize(Decimal, [object])(values)


def plan_elimination(transitions: Matrix) -> EliminationPlan:
    """Return SuperLU's ordering for a well-conditioned matrix with the pattern of `transitions`."""
    pattern = 1.0 * (transitions != 0)
    matrix = sparse.diags_array(pattern.sum(axis=1) + 1e-6) - pattern
    factors = linalg.splu(sparse.csc_array(matrix), "MMD_AT_PLUS_A", diag_pivot_thresh=0)
    column_sizes, row_sizes = np.diff(factors.L.indptr), np.bincount(factors.U.indices)
    return EliminationPlan(np.argsort(factors.perm_c).tolist(), int(column_sizes @ row_sizes))


def solve_by_elimination(
    chain: MarkovRewardProcess, gamma: Decimal, rewards: DecimalArray, order: list[int]
) -> DecimalArray:
    """Solve v = `rewards` + γ·P·v, to the precision of the current decimal context.

    `rewards` has one row per state, and may have several columns.
    """
    rows: list[dict[int, Decimal]] = [
        {_TERMINAL: 1 - gamma + gamma * Decimal(probability)}
        for probability in chain.termination_probability
    ]
    predecessors: defaultdict[int, set[int]] = defaultdict(set)
    entries = sparse.coo_array(chain.transitions)
    for state, successor, probability in zip(
        entries.row.tolist(), entries.col.tolist(), entries.data, strict=True
    ):
        rows[state][successor] = gamma * Decimal(probability)
        predecessors[successor].add(state)

    # Remove each state, and redirect the transitions into it to its successors.
    v = rewards.copy()
    for state in order:
        row, sources = rows[state], predecessors[state] - {state}
        row.pop(state, None)
        exit_probability = sum(row.values())
        v[state] /= exit_probability
        for successor in row:
            row[successor] /= exit_probability
            predecessors[successor].discard(state)
            predecessors[successor].update(sources)
        for source in sources:
            source_row = rows[source]
            weight = source_row.pop(state)
            v[source] += weight * v[state]
            for successor, probability in row.items():
                source_row[successor] = source_row.get(successor, 0) + weight * probability

    # Each row now refers only to states that were removed after it.
    for state in reversed(order):
        del rows[state][_TERMINAL]
        v[state] += sum(
            probability * v[successor] for successor, probability in rows[state].items()
        )
    return v
