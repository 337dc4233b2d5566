"""`diagnose` for a rule file: whether its values are right, which its policy does not show."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from agent.analysis.findings import Finding
from agent.debugger.snapshots import RunSnapshot
from agent.solver.errors import ValuesUnavailableError
from agent.solver.ground_truth import GroundTruth, compute_max_error


def diagnose_rule_file(
    snapshot: RunSnapshot, truth: GroundTruth, diagnose_policy: Callable[[], list[Finding]]
) -> list[Finding]:
    """Return the findings of `diagnose_policy` and the error against Q*, unless Q is unchanged."""
    is_unchanged = np.all(snapshot.q[snapshot.world.action_mask] == snapshot.settings.initial_q)
    if is_unchanged and snapshot.statistics.total_return and snapshot.initial_table is None:
        evidence = "Rewards have arrived. It must assign to q[state, action], not to q itself."
        return [Finding("no-update", "The rule has left the table as it began", evidence)]
    findings = diagnose_policy()
    with suppress(ValuesUnavailableError):
        error = compute_max_error(snapshot.world, snapshot.q, truth.optimal)
        title = f"Its values differ from Q* by up to {error:.3g}"
        evidence = "A rule can play well with wrong values. The app compares each of its updates."
        findings.append(Finding("value-error", title, evidence, fault=False))
    return findings
