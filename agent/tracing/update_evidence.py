"""What the traced updates of a table show: their parts, their constants and their step sizes."""

from collections import defaultdict
from functools import cached_property

import numpy as np

from agent.tracing.constants import Constant, find_constant, list_declared_constants, list_factors
from agent.tracing.least_squares import fit_samples, list_input_constants
from agent.tracing.training_runs import TrainingRun
from agent.tracing.update_samples import UpdateSample, collect_samples, is_close
from agent.tracing.verification import (
    UpdateRule,
    Verification,
    Verifier,
)
from envs.model import FloatArray, IntArray

_FACTOR_SAMPLE_SIZE = 6
_MAX_ROUNDING_ERROR = 0.01


class UpdateEvidence:
    def __init__(self, training: TrainingRun) -> None:
        self.training, self.table, self.graph = training, training.table, training.table.group.graph
        self.samples, self.trace_roots, self.linearizer = collect_samples(training)
        terms = [term for sample in self.samples for term in sample.bootstrap]
        self.is_fitted = not self.samples  # Whether the samples come from least squares.
        if self.is_fitted or any(term.operation == "opaque" for term in terms):
            fitted = fit_samples(training)
            self.samples, self.is_fitted = fitted or self.samples, self.is_fitted or bool(fitted)
        self._sample_writes = np.array([sample.write for sample in self.samples], np.int32)
        if not training.has_steps:
            self._read_steps_from_samples()
        elif self.trace_roots:
            training.pair_steps_by_cell()
        self.bootstrapping = [sample for sample in self.samples if sample.bootstrap]
        self.representatives = _select_representatives(self.samples)
        # The writes to verify. With traces, they are those to each step's own cell.
        self.writes: IntArray = np.flatnonzero(self.table.is_update & (training.step_of_write >= 0))
        if self.trace_roots:
            step_writes = training.write_index[training.write_index >= 0]
            self.writes = step_writes if training.has_steps else self._sample_writes
        # The index in `writes` of each sample.
        self.positions = np.searchsorted(self.writes, self._sample_writes).clip(
            max=len(self.writes) - 1
        )
        self.verifier = Verifier(training, self._find_rounding_error(), bool(self.trace_roots))
        self.alpha = self._get_step_sizes()

    def get_cells(self, sample: UpdateSample) -> IntArray:
        """Return the flat indices of the cells that `sample` bootstraps from."""
        cells = np.array([cell for term in sample.bootstrap for cell in term.cells], np.int32)
        return cells if self.is_fitted else self.table.flat_cells[cells]

    def get_position(self, sample: UpdateSample) -> int:
        """Return the index of `sample` in `writes`."""
        return int(np.searchsorted(self.writes, sample.write))

    def _read_steps_from_samples(self) -> None:
        """Take each traced update's next state from the row that it bootstraps from."""
        training, table = self.training, self.table
        rows = [set(table.locate_cells(self.get_cells(x))[1].tolist()) for x in self.samples]
        steps = training.step_of_write[self._sample_writes]
        is_own_row = [
            row == {step_row}
            for row, step_row in zip(rows, training.row[steps], strict=True)
            if row
        ]
        for step, row, sample in zip(steps, rows, self.samples, strict=True):
            training.terminated[step] = not sample.bootstrap
            if len(row) == 1 and not all(is_own_row):
                training.next_state[step] = training.next_row[step] = row.pop()

    def _find_rounding_error(self) -> float:
        """Return the error of storing a value, if the program rounds it."""
        errors = [
            abs(sample.constant + sum(x.weight * x.value for x in sample.form.terms) - new)
            for sample in self.samples
            if not self.is_fitted and abs(new := float(self.table.new[sample.write])) < 1e6
        ]
        error = max((error for error in errors if error < _MAX_ROUNDING_ERROR), default=0.0)
        return 4 * error if error > 1e-9 and "float64" in self.table.dtype_name else 0.0

    def list_factors(self, samples: list[UpdateSample]) -> list[Constant]:
        """Return the numbers that `samples` are computed from."""
        if self.is_fitted:
            return list_input_constants(self.training, samples[0].write)
        # A Monte Carlo return shows γ only from the second step before the episode's end.
        chosen = samples[:_FACTOR_SAMPLE_SIZE] + samples[:: len(samples) // _FACTOR_SAMPLE_SIZE + 1]
        return [x for sample in chosen for x in list_factors(self.graph, sample.form, self.is_mean)]

    @cached_property
    def factors(self) -> list[Constant]:
        return self.list_factors(self.representatives)

    @cached_property
    def declared(self) -> list[Constant]:
        tick = self.table.tick[self.representatives[0].write]
        return list_declared_constants(self.training.recording, tick)

    def group_by_statement(self) -> list[list[UpdateSample]]:
        """Return the most informative samples of each statement that writes the table."""
        groups = defaultdict(list)
        for sample in self.samples:
            groups[self.table.channel[sample.write]].append(sample)
        return list(map(_select_representatives, groups.values()))

    def get_alpha_range(self, samples: list[UpdateSample]) -> tuple[Constant, Constant]:
        """Return α in the first of `samples`, and in the last one that has another α."""
        first = samples[0].alpha
        last = next((x.alpha for x in reversed(samples) if not is_close(x.alpha, first)), first)
        if self.trace_roots:  # A cell's trace is at least 1 on its own step.
            first = last = min(sample.alpha for sample in samples)
        factors = self.list_factors(samples)
        return find_constant(factors, first, "alpha"), find_constant(factors, last, "alpha")

    def _get_step_sizes(self) -> FloatArray:
        """Return each write's α: its site's if that is constant, its own if traced, or else NaN."""
        channels = self.table.channel
        by_channel = np.full(len(self.table.channels), np.nan)
        for samples in self.group_by_statement():
            first, last = self.get_alpha_range(samples)
            if first == last and not self.trace_roots:
                by_channel[channels[samples[0].write]] = first.value
        alpha = by_channel[channels[self.writes]]
        for position, sample in zip(self.positions, self.samples, strict=True):
            if np.isnan(alpha[position]) and sample.is_complete and sample.old_weight != 1:
                alpha[position] = sample.alpha
        return alpha

    def verify_bootstraps(self, rule: UpdateRule) -> Verification:
        """Verify each sample, given the rewards that it used."""
        alpha = self.alpha[self.positions]
        rewards = np.array([sample.constant for sample in self.samples]) / alpha
        return self.verifier.verify_writes(rule, self._sample_writes, alpha, rewards)

    @cached_property
    def is_mean(self) -> bool:
        return not any(sample.form.terms for sample in self.samples)

    @cached_property
    def has_changes(self) -> bool:
        return bool(np.any((self.table.new != self.table.old)[self.writes]))

    @property
    def replay_count(self) -> int:
        """The number of one-step updates besides each step's own."""
        return len(self.writes) - int(np.sum(self.training.write_index >= 0))

    @property
    def is_value_table(self) -> bool:
        """Whether the writes bootstrap, move towards a target, or average over the steps."""
        if self.bootstrapping:
            return True
        if not self.samples:  # Code that could not be traced, or a recording of format 1.
            is_sum = any(
                item.metadata.get("is_sum", self.table.is_whole) for item in self.table.channels
            )
            group = self.table.group
            is_traced = np.isin(group.channel[group.traced_writes], group.computing_channels).any()
            return is_sum and self.training.has_steps and not is_traced
        is_keyed = self.training.has_steps and self.training.keys_are_states
        if len(self.table.group.tables) > max(2, self.training.episode_count / 2):
            return False  # It is created anew for each episode.
        if self.is_mean:
            origins = (self.graph.find_origin(sample.root) for sample in self.samples)
            return (is_keyed or not self.training.has_steps) and any(
                self.graph.nodes[tick].operation == "/" for tick in origins
            )
        is_scaled = any(sample.old_weight != 1 for sample in self.samples)
        if not is_keyed:
            return self.table.group.has_step_size and any(x.constant for x in self.samples)
        return is_scaled or any(x.value < 1 and x.role == "alpha" for x in self.factors)


def _select_representatives(samples: list[UpdateSample]) -> list[UpdateSample]:
    """Prefer the samples that have a bootstrap, and among them those that are complete."""
    bootstrapping = [sample for sample in samples if sample.bootstrap] or samples
    return [sample for sample in bootstrapping if sample.is_complete] or bootstrapping
