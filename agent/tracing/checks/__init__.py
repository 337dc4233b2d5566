"""Checks on an analysed table. To avoid false faults, a doubtful finding is only a note."""

from agent.analysis.findings import Finding
from agent.tracing.analysis import TrainingAnalysis
from agent.tracing.checks import (
    bootstrap,
    constants,
    exploration,
    formula,
    returns,
    rewards,
    schedules,
    tables,
    termination,
    traces,
)

# The first of these faults makes every update look wrong, so it is the only one reported.
_TABLE_CHECKS = (tables.check_shared_rows, tables.check_integer_table, tables.check_updated_cell)
_UPDATE_CHECKS = (
    constants.check_update_constants,
    formula.check_weights,
    bootstrap.check_bootstrap,
    bootstrap.check_expectation,
    returns.check_returns,
    returns.check_last_visit,
    returns.check_skipped_steps,
    traces.check_cleared_traces,
    traces.check_trace_decay,
    termination.check_skipped_terminal_update,
    termination.check_bootstrap_after_termination,
    termination.check_truncation_as_termination,
    rewards.check_modified_rewards,
)
_BEHAVIOUR_CHECKS = (
    exploration.check_step_in_random_branch,
    schedules.check_epsilon_schedule,
    exploration.check_unexplored_action,
    exploration.check_never_rewarded,
)


def run_checks(analysis: TrainingAnalysis, is_rule_supported: bool) -> list[Finding]:
    """Return the findings of all checks: faults first, each group ordered by first step."""
    findings = [finding for check in _TABLE_CHECKS if (finding := check(analysis))][:1]
    if is_rule_supported and not findings:
        findings = [finding for check in _UPDATE_CHECKS if (finding := check(analysis))]
        if not any(finding.fault for finding in findings):
            findings += filter(None, [tables.check_unbounded_values(analysis)])
    elif not (findings or analysis.updates.samples):  # With no reward, there is nothing to fit.
        findings = list(filter(None, [termination.check_skipped_terminal_update(analysis)]))
    if analysis.training.has_steps and analysis.training.table.has_actions:
        findings += [finding for check in _BEHAVIOUR_CHECKS if (finding := check(analysis))]
    # One mistake may break several invariants.
    distinct = {
        (finding.location, finding.fault, finding.expression): finding for finding in findings[::-1]
    }
    return sorted(distinct.values(), key=lambda finding: (not finding.fault, finding.step or 0))
