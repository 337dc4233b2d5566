"""A planner's state values after each sweep, beside the exact ones, for the report and the app."""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

import numpy as np

from agent.solver.errors import ValuesUnavailableError
from agent.solver.values import compute_optimal_values
from agent.tracing.planner import PlannerAnalysis
from agent.tracing.recorded_world import make_generic_world
from agent.tracing.transitions import Atoms
from envs.model import FloatArray, IntArray

_MAX_INSPECTED_STATES = 100
_MAX_STORED_VALUES = 20_000_000  # Past this, the last sweep replaces the one before it.


class WrittenBackup(NamedTuple):
    """One action's backup, as `reward` + Σ weight × V(next state)."""

    label: str
    reward: float
    terms: list[tuple[float, int, float]]  # (weight, next state, its value)

    @property
    def value(self) -> float:
        return self.reward + sum(weight * value for weight, _, value in self.terms)


class PlannerSweeps:
    def __init__(self, planner: PlannerAnalysis) -> None:
        self._planner, group = planner, planner.group
        cells, cell_ids = np.unique(group.cell[planner.update_writes], return_inverse=True)
        entries: dict[Atoms, int] = {}  # Each sweep may write a new object, with the same keys.
        ids = [entries.setdefault(planner.get_key(cell), len(entries)) for cell in cells.tolist()]
        keys = [key[:-1] if planner.has_actions else key for key in entries]
        self._get_state: Callable[[Atoms], int | None]
        if planner.model:
            self.world, self._get_state = planner.model.world, planner.model.get_state
        else:
            successors = {key for branch in planner.branches for key in branch.weights if key}
            self.world, indices = make_generic_world(
                planner.recording.name, "", {*keys, *successors}, [()]
            )
            self._get_state = indices.get
        states = [self._get_state(key) for key in keys]
        self._entry_states = np.array([self.world.n_states if x is None else x for x in states])
        self._written_entries = np.array(ids, np.int32)[cell_ids]
        self.sweep_count = 0
        self.values = np.array(self._list_sweeps())  # Before the first sweep, and after each.

    def _list_sweeps(self) -> list[FloatArray]:
        entries, group = self._written_entries, self._planner.group
        old, new = (column[self._planner.update_writes] for column in group.columns[2:])
        # A sweep ends before the first write that returns to one of its entries.
        order = np.argsort(entries, kind="stable")
        next_write = np.full(len(entries), len(entries))
        next_write[order[:-1]] = np.where(np.diff(entries[order]) == 0, order[1:], len(entries))
        sweep_ends = np.minimum.accumulate(next_write[::-1])[::-1]
        values, start = np.zeros(len(self._entry_states)), 0
        values[entries[: sweep_ends[0]]] = old[: sweep_ends[0]]
        sweeps = [self._get_state_values(values)]
        while start < len(entries):
            end = sweep_ends[start]
            values[entries[start:end]], start = new[start:end], end
            sweeps[_MAX_STORED_VALUES // self.world.n_states :] = []
            sweeps.append(self._get_state_values(values))
            self.sweep_count += 1
        return sweeps

    def _get_state_values(self, entry_values: FloatArray) -> FloatArray:
        values = np.full(self.world.n_states + 1, np.nan)
        np.fmax.at(values, self._entry_states, entry_values)
        return np.where(np.isnan(values), 0, values)[:-1]

    @cached_property
    def exact_values(self) -> FloatArray | None:
        """V* for a planner that optimises, or Vπ if the backups show a policy for every state."""
        planner = self._planner
        if not (model := planner.model):
            return None
        policies = {
            branch.state: branch.policy
            for own_model, branches in planner.matches.values()
            for branch in branches
            if own_model is model and len(branches) == 1 and not branch.error
        }
        with suppress(ValuesUnavailableError):
            if planner.rule_name == "policy-evaluation":
                return model.evaluate_policy(policies, self.gamma)
            return compute_optimal_values(model.world, self.gamma).v
        return None

    @cached_property
    def gamma(self) -> float:
        return self._planner.list_gammas(self._planner.backups[-1])[0]

    @property
    def final_error(self) -> float | None:
        """The largest difference between the last sweep and the exact values."""
        if self.exact_values is None:
            return None
        return float(abs(self.values[-1] - self.exact_values)[self.world.reachable_mask].max())

    @property
    def max_backup_count(self) -> int:
        """The largest number of backups that one state has."""
        states = np.unique(self._entry_states[self._entry_states < self.world.n_states])
        return max(
            (len(self._list_weights(state)) for state in states[:_MAX_INSPECTED_STATES].tolist()),
            default=0,
        )

    def list_backups(self, sweep: int, state: int) -> list[WrittenBackup]:
        """Return the backups of `state` in `sweep`: the world's if known, else the program's."""
        previous, current = self.values[max(sweep - 1, 0)], self.values[sweep]
        order: IntArray = np.full(self.world.n_states + 1, len(self._written_entries))
        first_sweep = self._entry_states[self._written_entries[: len(self._entry_states)]]
        order[first_sweep[::-1]] = np.arange(len(first_sweep))[::-1]
        # A sweep that works in place has already replaced the values of the earlier states.
        options = [
            [
                WrittenBackup(label, reward, [(w, x, float(values[x])) for x, w in weights.items()])
                for label, reward, weights in self._list_weights(state)
            ]
            for values in (previous, np.where(order[:-1] < order[state], current, previous))
        ]
        return min(
            options,
            key=lambda backups: min((abs(x.value - current[state]) for x in backups), default=0),
        )

    def _list_weights(self, state: int) -> list[tuple[str, float, dict[int, float]]]:
        planner = self._planner
        if planner.model and planner.rule_name != "policy-evaluation":
            actions = self.world.get_available_actions(state)
            policies = np.eye(len(self.world.actions))
            return [
                (self.world.actions[x], *planner.model.get_backup(state, policies[x], self.gamma))
                for x in actions
            ]
        backups = {
            backup.key: backup
            for backup in planner.backups
            if backup.key
            and self._get_state(backup.key[:-1] if planner.has_actions else backup.key) == state
        }
        branches = [branch for backup in backups.values() for branch in backup.branches]
        return [
            (
                f"option {number}" if len(branches) > 1 else "policy",
                branch.form.constant,
                {
                    x: w
                    for key, w in branch.weights.items()
                    if (x := self._get_state(key)) is not None
                },
            )
            for number, branch in enumerate(branches, 1)
        ]
