"""What changed between two reports on the same program."""

from collections import Counter
from typing import NamedTuple

from agent.analysis.findings import Finding
from agent.analysis.formatting import format_number, format_percent
from agent.tracing.report import DebugReport

_RECENT_FRACTION = 0.1


class ReportChanges(NamedTuple):
    fixed: list[Finding]
    new: list[Finding]
    remaining: list[Finding]
    unconfirmed: list[Finding]  # Earlier faults that the new report could not check.
    performance: str  # A sentence, or "" if it is unknown.

    def list_fault_groups(self) -> list[tuple[str, list[Finding]]]:
        groups = {"Fixed": self.fixed, "New": self.new, "Still there": self.remaining}
        groups["Not checked this time"] = self.unconfirmed
        return [(label, faults) for label, faults in groups.items() if faults]


def compare_reports(before: DebugReport, after: DebugReport) -> ReportChanges:
    """Match faults by kind and expression, because an edit moves their lines."""
    missing, new = (
        _subtract_faults(before.faults, after.faults),
        _subtract_faults(after.faults, before.faults),
    )
    remaining = [fault for fault in after.faults if not any(fault is other for other in new)]
    is_checked = after.is_verified and not after.recording.stop_reason
    return ReportChanges(
        fixed=missing if is_checked else [],
        new=new,
        remaining=remaining,
        unconfirmed=[] if is_checked else missing,
        performance=_compare_performance(before, after),
    )


def _subtract_faults(faults: list[Finding], others: list[Finding]) -> list[Finding]:
    counts, difference = Counter((fault.code, fault.expression) for fault in others), []
    for fault in faults:
        counts[fault.code, fault.expression] -= 1
        if counts[fault.code, fault.expression] < 0:
            difference.append(fault)
    return difference


def _compare_performance(*reports: DebugReport) -> str:
    results = [report.primary_result for report in reports]
    metrics = [result.metrics[0] for result in results if result and result.metrics]
    if len(metrics) == len(reports):
        rates = [rate for rate, _ in metrics if rate is not None]
        if len(rates) == len(reports):
            return "Success: {} before, {} now.".format(*map(format_percent, rates))
        returns = (format_number(expected, 3) for _, expected in metrics)
        return "Expected return: {} before, {} now.".format(*returns)
    curves = [result.episode_returns for result in results if result]
    means = [
        curve[int((1 - _RECENT_FRACTION) * len(curve)) :].mean() for curve in curves if len(curve)
    ]
    if len(means) < len(reports):
        return ""
    texts = (format_number(mean, 3) for mean in means)
    return "Mean return of the last tenth of its episodes: {} before, {} now.".format(*texts)
