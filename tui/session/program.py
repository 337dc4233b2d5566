"""A recorded user program in the app: its playback run, and the steps that show its faults."""

import numpy as np

from agent.analysis.findings import Finding, SourceLocation
from agent.serialization.recordings import load_recording
from agent.tracing.analysis import TrainingAnalysis
from agent.tracing.checks.source_locations import get_site_location, get_write_location
from agent.tracing.playback_adapter import make_playback_run
from agent.tracing.report import DebugReport, analyze_recording
from agent.tracing.verification import UpdateStatus
from envs import InputError, World
from envs.errors import add_error_context
from envs.file_io import FileName

_CODES_BY_STATUS = {
    UpdateStatus.WRONG: (
        "wrong-target",
        "wrong-constant",
        "sarsa-other-action",
        "wrong-cell",
        "integer-table",
    ),
    UpdateStatus.BOOTSTRAPS_AFTER_TERMINATION: ("bootstraps-past-end",),
    UpdateStatus.TRUNCATION_AS_TERMINATION: ("timeout-as-ending",),
}


class RecordedProgram:
    """Step numbers start at 1, as on screen."""

    def __init__(self, report: DebugReport) -> None:
        result = report.playable_result
        if not (result and isinstance(result.analysis, TrainingAnalysis)):
            raise InputError("it learns no Q-table. To see it, quit and open it with qscope debug.")
        self.report, self.result, self.analysis = report, result, result.analysis
        self.status = ""  # Says that the recording is out of date, if it is.
        self.run = make_playback_run(self.analysis)
        training, updates = self.analysis.training, self.analysis.updates
        positions = updates.step_positions
        statuses = np.where(
            positions >= 0, updates.verification.status[positions] if updates.samples else -1, -1
        )
        # The index of the fault that each step shows, or -1.
        self._fault_indices = np.full(len(training) + 1, -1, np.int8)
        for fault_index, fault in enumerate(self.result.faults):
            is_affected = np.isin(
                statuses,
                [status for status, codes in _CODES_BY_STATUS.items() if fault.code in codes],
            )
            if fault.code == "last-update-skipped":
                is_affected = training.terminated & (training.write_index < 0)
            self._fault_indices[1:][is_affected] = fault_index

    def get_step_fault(self, step: int) -> Finding | None:
        faults = self.result.faults
        first = next((fault for fault in faults if fault.step == step), None)
        return first or (
            faults[self._fault_indices[step]] if self._fault_indices[step] >= 0 else None
        )

    def find_next_fault_step(self, step: int) -> int:
        """Return the first step of the next fault after `step`, or else any faulty step."""
        first_steps = [fault.step or 0 for fault in self.result.faults]
        if not first_steps:
            raise InputError("There is no fault to go to. Press d for the report.")
        later_steps = [first_step for first_step in first_steps if first_step > step] or (
            step + 1 + np.flatnonzero(self._fault_indices[step + 1 :] >= 0)[:1]
        ).tolist()
        return int(min(later_steps or first_steps))

    def get_step_location(self, step: int) -> SourceLocation:
        """Return the line that made the update of `step`, or else the line that took the step."""
        training = self.analysis.training
        if step and training.write_index[step - 1] < 0:
            return get_site_location(training.recording, training.get_call_site(step - 1))
        return get_write_location(training, training.write_index[step - 1] if step else None)


def open_recording(name: FileName, world: World | None = None) -> RecordedProgram:
    recording = load_recording(name)
    with add_error_context(str(name)):
        return RecordedProgram(analyze_recording(recording, world))
