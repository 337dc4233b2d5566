"""The analysis of a planner: value iteration, policy evaluation or policy iteration.

Each traced backup is compared with the Bellman equation, by its weight on each next state.
"""

from collections import defaultdict
from functools import cached_property
from typing import NamedTuple

import numpy as np

from agent.tracing.constants import Constant, find_constant, list_declared_constants, list_factors
from agent.tracing.formulas import get_target_text
from agent.tracing.graph import ARITHMETIC, EXTREMA, LinearForm, Linearizer
from agent.tracing.planner_model import BranchMatch, PlannerModel, list_models
from agent.tracing.transitions import Atoms, parse_stringified_state
from agent.tracing.update_samples import is_close, select_sample
from agent.tracing.write_groups import WriteGroup
from envs import World

_MAX_BACKUPS, _MAX_IMPROVEMENTS = 200, 50


class Branch(NamedTuple):
    """The expected return of one action, or of a policy: a reward plus weighted next values."""

    node: int
    form: LinearForm
    weights: dict[Atoms, float]  # Keyed by next state.
    values: dict[Atoms, float]

    @property
    def total_weight(self) -> float:
        return sum(self.weights.values())


class Backup(NamedTuple):
    node: int  # A store, or for a policy improvement an index node.
    root: int  # The node of the new value, or of the maximum.
    key: Atoms | None  # None for a policy improvement.
    operation: str  # "max" or "min" over `branches`, or "" for a single branch.
    branches: list[Branch]


class PlannerAnalysis:
    def __init__(self, group: WriteGroup, requested_world: World | None) -> None:
        self.group, self.graph, self.recording = group, group.graph, group.graph.recording
        self._is_update = np.isin(group.channel, group.computing_channels)
        # A sum that is built up in its cell is complete at the last of its consecutive writes.
        is_partial = np.r_[group.cell[1:] == group.cell[:-1], False]
        partial_writes = set(
            group.tick[group.traced_writes][is_partial[group.traced_writes]].tolist()
        )
        self.linearizer = Linearizer(self.graph, group.cells, group.scratch_cells, partial_writes)
        self._is_final = ~is_partial
        self.update_writes = np.flatnonzero(self._is_final & self._is_update)
        models = list_models(self.recording, requested_world)
        keys = {self.get_key(cell) for cell in np.unique(group.cell).tolist()}
        self.has_actions = self._find_has_actions(keys, models)
        states = {key[:-1] for key in keys} if self.has_actions else keys
        self.models = [x for x in models if len(models) > 1 or None not in map(x.get_state, states)]
        self.backups = self._collect_backups()
        self.improvements = self._collect_improvements() if self.backups else []
        # For each backup's node, the model that fits it best and how each branch compares.
        self.matches = {
            backup.node: match
            for backup in (*self.backups, *self.improvements)
            if (match := self._match_backup(backup))
        }

    def _find_has_actions(self, keys: set[Atoms], models: list[PlannerModel]) -> bool:
        """Return whether the table holds action values."""
        nodes, sample = self.graph.nodes, self.group.sample.values()
        forms = (
            self.linearizer.linearize(nodes[store].left) for stores in sample for store in stores
        )
        return self.group.key_length > 1 and (
            any(
                term.operation in EXTREMA and len({self.get_key(x)[:-1] for x in term.cells}) == 1
                for form in forms
                for term in form.terms
                if term.weight != 1
            )
            or any(len(keys) > model.world.n_states for model in models)
        )

    def get_key(self, cell: int) -> Atoms:
        return parse_stringified_state(tuple(self.recording.cells[cell][1:]))

    @property
    def name(self) -> str:
        channels = (self.group.channels[index] for index in self.group.computing_channels)
        return " and ".join(sorted({channel.metadata["table"] for channel in channels}))

    @property
    def is_fully_logged(self) -> bool:
        """Whether no write site stopped logging at the limit on temporary tables."""
        sites = {channel.metadata["site"] for channel in self.group.channels}
        return not any(x.metadata["site"] in sites for x in self.recording.get_channels("limit"))

    @property
    def branches(self) -> list[Branch]:
        return [branch for backup in self.backups for branch in backup.branches]

    def _collect_backups(self) -> list[Backup]:
        group, nodes = self.group, self.graph.nodes
        final_writes = np.flatnonzero(self._is_final)
        writes = group.traced_writes[(self._is_final & self._is_update)[group.traced_writes]]
        previous = final_writes[np.maximum(np.searchsorted(final_writes, writes) - 1, 0)]
        stores = [
            tick
            for tick, previous_tick in zip(
                group.tick[writes].tolist(), group.tick[previous], strict=True
            )
            if previous_tick > nodes[tick].window  # Otherwise tracing began within the backup.
        ]
        backups = (
            self._make_backup(tick, nodes[tick].left, self.get_key(nodes[tick].cell))
            for tick in select_sample(np.array(stores, int), _MAX_BACKUPS).tolist()
        )
        return [backup for backup in backups if backup]

    def _collect_improvements(self) -> list[Backup]:
        """Return the comparisons of actions that are not part of a backup."""
        nodes = self.graph.nodes
        indices = self.graph.find_nodes("index")
        indices = [
            x
            for x in indices
            if self.linearizer.get_dependence(nodes[x].left) and x > self.backups[0].node
        ]
        sample = indices[:: len(indices) // _MAX_IMPROVEMENTS + 1]
        backups = (self._make_backup(tick, nodes[tick].left, None) for tick in sample)
        return [backup for backup in backups if backup and len(backup.branches) > 1]

    def _make_backup(self, node: int, root: int, key: Atoms | None) -> Backup | None:
        """Return None if `root` is incompletely traced, or does not read the table."""
        graph, roots, operation = self.graph, [root], ""
        is_table_read = self.linearizer.is_table_read
        origin = graph.find_origin(root, is_table_read, follows_selection=True)
        if graph.nodes[origin].operation in EXTREMA:
            operation, roots = (
                graph.nodes[origin].operation,
                graph.list_candidates(origin, is_table_read),
            )
        forms = {tick: self._linearize_sum(node, tick) for tick in roots}
        # In `reward + γ × max(...)`, each action's sum is inside the maximum.
        inner = (
            set(forms[roots[0]].weights)
            - {x.node for x in forms[roots[0]].terms}
            - set(forms[roots[0]].addends)
        )
        if not operation and (extrema := [x for x in inner if graph.nodes[x].operation in EXTREMA]):
            origin, operation = max(extrema), graph.nodes[max(extrema)].operation
            choices = graph.list_candidates(origin, is_table_read)
            forms = {
                x: self.linearizer.linearize(root, {origin: x})
                for x in choices
                if self.linearizer.get_dependence(x)
            }
        if not all(form.is_complete for form in forms.values()):
            return None
        branches = [
            self._make_branch(tick, form)
            for tick, form in forms.items()
            # A bound such as -inf, or the cell's own old value, may start the search for a maximum.
            if form.terms
            or not operation
            or (graph.nodes[tick].operation in ARITHMETIC and len(graph.get_operands(tick)) == 2)
            if not (operation and is_table_read(tick))
        ]
        has_terms = any(x.form.terms for x in branches) or (
            key and branches and not self.group.is_recurrent
        )
        return Backup(node, origin, key, operation, branches) if has_terms else None

    def _linearize_sum(self, store: int, root: int) -> LinearForm:
        """Return the form of `root`, without the 0 that a sum in the written cell starts from."""
        form, cell = self.linearizer.linearize(root), self.graph.nodes[store].cell
        terms = [
            term
            for term in form.terms
            if (term.weight, term.value, term.cells) != (1, 0, (cell,))
            or self.graph.get_text(term.node) != get_target_text(self.graph, store)
        ]
        return form._replace(terms=terms)

    def _make_branch(self, node: int, form: LinearForm) -> Branch:
        weights, values = defaultdict[Atoms, float](float), {}
        for term in form.terms:
            key = self.get_key(term.cells[0]) if term.cells else ()
            key = key[:-1] if self.has_actions else key
            weights[key], values[key] = weights[key] + term.weight, term.value
        return Branch(node, form, dict(weights), values)

    @cached_property
    def factors(self) -> list[Constant]:
        branches = [branch for branch in self.branches if branch.form.terms]
        sample = branches[:: len(branches) // 10 + 1]
        return [item for branch in sample for item in list_factors(self.graph, branch.form)]

    @cached_property
    def declared(self) -> list[Constant]:
        return list_declared_constants(self.recording, self.backups[0].node)

    @cached_property
    def gamma(self) -> Constant:
        """The total weight of the next values, where no outcome ends the episode."""
        last_window = self.graph.nodes[self.backups[-1].node].window
        totals = [branch.total_weight for branch in self.branches]
        recent = [
            branch.total_weight
            for backup in self.backups
            for branch in backup.branches
            if self.graph.nodes[backup.node].window == last_window
        ]
        named = [item for item in self.factors if item.role == "gamma"]
        exact = [x for x in named if is_close(x.value, max(recent))]
        total = max(recent) if exact else max(totals)
        return find_constant(self.factors, total, "gamma")

    def list_gammas(self, backup: Backup) -> list[float]:
        """Return the values that γ may have in `backup`, which differ between runs."""
        named = [
            factor.value
            for factor in list_factors(
                self.graph, max((x.form for x in backup.branches), key=lambda x: len(x.terms))
            )
            if factor.role == "gamma"
        ]
        if not (named or self.gamma.value):  # No backup reads a next value.
            return [*(item.value for item in self.declared if item.role == "gamma"), 1.0][:1]
        return named or [min(self.gamma.value, 1.0)]

    def _match_backup(self, backup: Backup) -> tuple[PlannerModel, list[BranchMatch]] | None:
        key, branches = backup.key, backup.branches
        key, action = (key[:-1], key[-1]) if key and self.has_actions else (key, None)
        options = [
            (
                model,
                [model.match_branch(state, action, x, gamma, len(branches) == 1) for x in branches],
            )
            for gamma in self.list_gammas(backup)
            for model in self.models
            for state in ([model.get_state(key)] if key else model.list_predecessors(branches))
            if state is not None
        ]
        return min(options, key=lambda option: sum(x.error for x in option[1]), default=None)

    @property
    def model(self) -> PlannerModel | None:
        return next((match[0] for match in reversed(self.matches.values())), None)

    @property
    def rule_name(self) -> str | None:
        if not self.backups:
            return None
        has_maximum = [
            x.operation or any(term.operation in EXTREMA for term in x.branches[0].form.terms)
            for x in self.backups
        ]
        if sum(map(bool, has_maximum)) > len(self.backups) / 2:
            return "value-iteration"
        # The policy was improved if a state's next states change between its backups.
        successors = {(x.key, frozenset(x.branches[0].weights.items())) for x in self.backups}
        has_changed = len(successors) > len({backup.key for backup in self.backups})
        is_evaluated_again = any(x.node < self.backups[-1].node for x in self.improvements)
        return "policy-iteration" if has_changed or is_evaluated_again else "policy-evaluation"
