"""The traced updates of a table, each split into the old value, a bootstrap and a constant."""

from collections import defaultdict
from math import isclose
from typing import NamedTuple

import numpy as np

from agent.tracing.graph import LinearForm, Linearizer, Node, Term
from agent.tracing.training_runs import TrainingRun

_MAX_SAMPLES = 1_500
_MIN_SHARED_FRACTION = 0.3
WEIGHT_TOLERANCE = 1e-6


def is_close(first: float, second: float) -> bool:
    """Compare two weights."""
    return isclose(first, second, rel_tol=WEIGHT_TOLERANCE, abs_tol=1e-12)


def select_sample(indices: np.ndarray, size: int) -> np.ndarray:
    """Return at most `size` of `indices`: the first ones, and others spread over the rest."""
    half = size // 2
    return np.r_[indices[:half], indices[half:][:: len(indices) // half + 1]]


class UpdateSample(NamedTuple):
    """new value = `old_weight` × old value + Σ `bootstrap` + `constant`."""

    write: int
    old_weight: float
    bootstrap: list[Term]
    constant: float
    root: int  # The node of the new value, or NO_NODE if the weights were fitted.
    form: LinearForm
    is_complete: bool  # Whether tracing began before the update's first read.

    @property
    def alpha(self) -> float:
        return 1 - self.old_weight

    @property
    def bootstrap_weight(self) -> float:
        return sum(term.weight for term in self.bootstrap)

    @property
    def has_effect(self) -> bool:
        return bool(self.bootstrap or self.constant or self.old_weight != 1)


class TracedUpdates(NamedTuple):
    samples: list[UpdateSample]
    # With eligibility traces, the new values of other cells than the step's own.
    trace_roots: list[int]
    linearizer: Linearizer


def collect_samples(training: TrainingRun) -> TracedUpdates:
    table, group = training.table, training.table.group
    nodes = group.graph.nodes
    linearizer = Linearizer(group.graph, group.cells, group.scratch_cells, table.partial_writes)
    writes = np.flatnonzero(np.isin(table.tick, group.tick[group.traced_writes]) & table.is_update)
    writes = writes[training.step_of_write[writes] >= 0]
    if len(writes) > _MAX_SAMPLES and training.has_steps:  # Most of them may add 0 × a trace.
        is_own = table.cell[writes] == training.cell[training.step_of_write[writes]]
        writes = writes[is_own | (table.new != table.old)[writes]]
    writes = select_sample(writes, _MAX_SAMPLES)
    stores = {write: nodes[int(table.tick[write])] for write in writes.tolist()}
    forms = {write: linearizer.linearize(store.left) for write, store in stores.items()}
    trace_roots = _remove_trace_updates(training, stores, forms)
    all_old_terms = _find_old_value_terms(
        nodes, [stores[x].cell for x in forms], list(forms.values())
    )
    samples = [
        UpdateSample(
            write=write,
            old_weight=sum(term.weight for term in old_terms),
            bootstrap=[term for term in form.terms if term not in old_terms],
            constant=form.constant,
            root=stores[write].left,
            form=form,
            is_complete=form.is_complete
            and write > 0
            and table.tick[write - 1] + 1 >= stores[write].window,
        )
        for (write, form), old_terms in zip(forms.items(), all_old_terms, strict=True)
        # A setter may also insert a missing entry's default.
        if old_terms is not None
        and (
            form.terms
            or nodes[group.graph.find_origin(stores[write].left)].operation
            not in ("constant", "name")
        )
    ]
    samples = _fold_action_indices([sample for sample in samples if sample.has_effect])
    return TracedUpdates(samples, trace_roots, linearizer)


def _remove_trace_updates(
    training: TrainingRun, stores: dict[int, Node], forms: dict[int, LinearForm]
) -> list[int]:
    """Detect eligibility traces, with which one TD error is added to several cells.

    Remove the forms of all but each step's old_terms cell, and return their roots.
    """
    readers: dict[int, set[int]] = defaultdict(set)
    for write, form in forms.items():
        if any((x.weight, x.cells) == (1, (stores[write].cell,)) for x in form.terms):
            for term in form.terms:
                readers[term.node].add(stores[write].cell)
    shared = {x for x, form in forms.items() if any(len(readers[t.node]) > 1 for t in form.terms)}
    if len(shared) <= _MIN_SHARED_FRACTION * sum(len(form.terms) > 1 for form in forms.values()):
        return []
    roots = []
    for write, form in list(forms.items()):
        is_own = any(x.weight < 0 and x.cells == (stores[write].cell,) for x in form.terms)
        if training.has_steps:
            is_own = training.table.cell[write] == training.cell[training.step_of_write[write]]
        if not (is_own and form.terms[1:]):
            del forms[write]
            roots += [stores[write].left] * (write in shared)
    return roots


def _find_old_value_terms(
    nodes: dict[int, Node], cells: list[int], forms: list[LinearForm]
) -> list[list[Term] | None]:
    """Return the reads of the old value in each form, or None if they cannot be told.

    After a step into a wall, the bootstrap reads the written cell too, but in another expression.
    """
    cell_terms = [
        [term for term in form.terms if (term.operation, term.cells) == ("read", (cell,))]
        for cell, form in zip(cells, forms, strict=True)
    ]
    pairs = [
        (old_terms, form)
        for old_terms, form in zip(cell_terms, forms, strict=True)
        if len(form.terms) > len(old_terms)
    ]
    if not pairs:  # Then any third read is a bootstrap from the wrong state.
        return [
            sorted(old_terms, key=lambda x: x.weight if x.weight > 0 else 1)[len(old_terms) == 3 :]
            for old_terms in cell_terms
        ]
    usual_count = sorted(len(old_terms) for old_terms, _ in pairs)[len(pairs) // 10]
    bootstrap_sites = {
        nodes[x.node].site for old_terms, form in pairs for x in form.terms if x not in old_terms
    }
    results: list[list[Term] | None] = []
    for old_terms in cell_terms:
        others = [term for term in old_terms if nodes[term.node].site not in bootstrap_sites]
        is_usual = len(old_terms) <= usual_count or len(others) == len(old_terms)
        results.append(old_terms if is_usual else others if len(others) == usual_count else None)
    return results


def _fold_action_indices(samples: list[UpdateSample]) -> list[UpdateSample]:
    """Move an argmax into the constant if there is a bootstrap too: it is an action's cost."""
    if not any(term.cells for sample in samples for term in sample.bootstrap):
        return samples
    return [
        sample._replace(
            bootstrap=[term for term in sample.bootstrap if term.operation != "index"],
            constant=sample.constant
            + sum(x.weight * x.value for x in sample.bootstrap if x.operation == "index"),
        )
        for sample in samples
    ]
