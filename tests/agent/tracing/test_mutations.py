"""`debug` fails the mutants of correct programs on the mutated line, and passes their rewrites."""

import os
import random
from contextlib import suppress

import numpy as np
import pytest

from agent.tracing.verdicts import Verdict
from tests.agent.tracing.correct_programs import PROGRAMS
from tests.agent.tracing.in_process import analyze_source, execute_code, list_faults
from tests.agent.tracing.mutations import list_mutants, list_rewrites

# The number of mutants and of rewrites to sample from each program.
SAMPLE_SIZE = 10**6 if os.environ.get("QSCOPE_ALL_PROGRAMS") else 4


def draw_sample(items, size=SAMPLE_SIZE):
    return random.Random(0).sample(items, min(size, len(items)))


def compute_learned_values(source):
    """Return the program's final table as a flat array, or None if it crashes."""

    def flatten_table(table):
        if isinstance(table := getattr(table, "q", table), dict):
            return [x for key in sorted(table) for x in flatten_table(table[key])]
        return np.ravel(table).tolist()

    with suppress(Exception):
        variables = execute_code(source)
        return np.array(flatten_table(next(variables[x] for x in "VQA" if x in variables)), float)


def list_effective_mutants(source, size=SAMPLE_SIZE):
    """Return a sample of the mutants that run, and that change the learned values."""
    expected, mutants = compute_learned_values(source), []
    for line, mutant in draw_sample(list_mutants(source), 10**6):
        values = compute_learned_values(mutant) if len(mutants) < size else None
        if values is not None and not (
            values.shape == expected.shape and np.allclose(values, expected)
        ):
            mutants.append((line, mutant))
    return mutants


@pytest.mark.parametrize("name", PROGRAMS)
def test_correct_program_and_its_rewrites_pass(name):
    rule, source = PROGRAMS[name]
    *rewrites, renamed = list_rewrites(source)
    for text in (source, renamed, *draw_sample(rewrites, SAMPLE_SIZE // 2)):
        report = analyze_source(text)
        assert (report.verdict, [x.rule_name for x in report.results]) == (Verdict.PASSED, [rule])
        assert not report.results[0].findings


def test_mutants_fail_on_mutated_line():
    is_found = [
        line in [fault_line for _, fault_line in list_faults(analyze_source(mutant))]
        for _, source in PROGRAMS.values()
        for line, mutant in list_effective_mutants(source)
    ]
    assert len(is_found) >= 100 and np.mean(is_found) >= 0.95
