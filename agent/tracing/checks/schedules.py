"""Checks on a program's ε schedule."""

import re

import numpy as np

from agent.analysis.findings import Finding
from agent.analysis.formatting import format_count, format_percent
from agent.serialization.recordings import Channel
from agent.tracing.analysis import TrainingAnalysis
from agent.tracing.checks.exploration import check_step_in_random_branch
from agent.tracing.checks.source_locations import (
    find_matching_lines,
    find_nearest_location,
    get_site_location,
    make_finding,
)
from agent.tracing.constants import infer_role
from agent.tracing.epsilon_inference import EpsilonSchedule
from envs.model import FloatArray

_DECAYING_EPSILON = {"epsilon": 1.0, "epsilon_end": 0.05, "decay": 0.7}
_LARGE_EPSILON = 0.5  # A smaller constant ε may be intended.


_MIN_EPISODES = 10
_MIN_EPSILON_GROWTH = 0.05
_RELATIVE_TOLERANCE = 1e-9


def check_epsilon_schedule(analysis: TrainingAnalysis) -> Finding | None:
    training, schedule = analysis.training, analysis.exploration.schedule
    if (
        not schedule
        or training.episode_count < _MIN_EPISODES
        or check_step_in_random_branch(analysis)
    ):
        return None
    if (
        analysis.exploration.compute_deviation(
            schedule._replace(is_inverse=not schedule.is_inverse)
        )
        < 2
    ):
        return None  # The actions do not show whether the variable is ε or 1 - ε.
    values = schedule.get_values(training.tick[training.is_episode_start])
    changes = np.diff(-values if schedule.is_inverse else values)
    if np.all(changes >= 0) and changes.sum() >= _MIN_EPSILON_GROWTH:
        step = np.flatnonzero(training.is_episode_start)[1 + np.argmax(changes > 0)]
        return _report_growing_epsilon(analysis, schedule, values, int(step) + 1)
    return None if changes.any() else _check_constant_epsilon(analysis, schedule, float(values[0]))


def _report_growing_epsilon(
    analysis: TrainingAnalysis, schedule: EpsilonSchedule, values: FloatArray, step: int
) -> Finding:
    name, location = (
        schedule.channel.metadata["name"],
        get_site_location(analysis.recording, schedule.channel.metadata),
    )
    first, last = map(format_percent, schedule.get_epsilons(analysis.training.tick[[0, -1]]))
    evidence = (
        f"From step {step:,} on, {name} goes from {values[0]:.3g} to {values[-1]:.3g}. "
        f"The share of random moves is {first} at first, and {last} at the end."
    )
    if schedule.is_inverse:
        message = f"explores more and more as {name} falls"
        fix = f"Turn the comparison round: explore when the random number is below {name}."
    else:
        sites = analysis.training.recording.get_channels("decay", "epsilon")
        location = find_nearest_location(
            (
                get_site_location(analysis.recording, channel.metadata)
                for channel in sites
                if len(_get_training_values(analysis, channel))
            ),
            location,
        )
        message, fix = f"makes {name} grow, where it should fall", "Lower it after each episode."
    return make_finding(
        "exploration", location, message, step, evidence, fix, fix_settings=_DECAYING_EPSILON
    )


def _check_constant_epsilon(
    analysis: TrainingAnalysis, schedule: EpsilonSchedule, value: float
) -> Finding | None:
    training, name = analysis.training, schedule.channel.metadata["name"]
    epsilon, episodes = (
        schedule.get_epsilons(training.tick[:1])[0],
        format_count(training.episode_count, "episode"),
    )
    evidence = (
        f"The share of random moves is {format_percent(epsilon)} at the start of all {episodes}."
    )
    if schedule.is_inverse:
        if infer_role(name) != "epsilon" or epsilon <= _LARGE_EPSILON:
            return None
        message = f"explores when the random number is above {name}, which is {value:g}"
        fix = f"Turn the comparison round: explore when the random number is below {name}."
        location = get_site_location(analysis.recording, schedule.channel.metadata)
        overrides = {"epsilon": value}
        return make_finding(
            "exploration", location, message, 1, evidence, fix, fix_settings=overrides
        )
    for decay in training.recording.get_channels("decay"):
        if reason := _explain_discarded_decay(
            analysis, decay, value, name
        ) or _explain_unexecuted_decay(analysis, decay, value, name):
            message = f"is meant to lower {name}, but the agent goes on using {value:g}"
            overrides = _DECAYING_EPSILON | {"epsilon": epsilon, "epsilon_end": 0.05 * epsilon}
            step = int(np.flatnonzero(training.is_episode_start)[1]) + 1
            return make_finding(
                "exploration",
                get_site_location(analysis.recording, decay.metadata),
                message,
                step,
                evidence,
                reason,
                fix_settings=overrides,
            )
    return None


def _get_training_values(analysis: TrainingAnalysis, site: Channel) -> np.ndarray:
    """Return the values that `site` produced during training."""
    ticks, values = site.columns or (np.empty(0), np.empty(0))
    return values[(ticks > analysis.training.tick[0]) & (ticks < analysis.training.tick[-1])]


def _explain_discarded_decay(
    analysis: TrainingAnalysis, decay: Channel, epsilon: float, name: str
) -> str:
    """Return a fix if `decay` computes a lower ε that is then discarded, else ""."""

    def lowers_epsilon(site: Channel) -> bool:
        return bool(
            np.any(_get_training_values(analysis, site) < epsilon * (1 - _RELATIVE_TOLERANCE))
        )

    if not lowers_epsilon(decay):
        return ""
    results = analysis.training.recording.get_channels("epsilon")
    is_assigned = any(
        lowers_epsilon(channel)
        for channel in results
        if get_site_location(analysis.recording, channel.metadata)
        == get_site_location(analysis.recording, decay.metadata)
    )
    if is_assigned or not decay.metadata.get("is_clamped"):
        return f"See that {name} is the variable that it changes, and that nothing sets it back."
    return (
        "Its bound undoes it. Write max(lowest ε, decayed ε)." if epsilon >= _LARGE_EPSILON else ""
    )


def _explain_unexecuted_decay(
    analysis: TrainingAnalysis, decay: Channel, epsilon: float, name: str
) -> str:
    """Return a fix if `decay` never runs during training, else ""."""
    recording, location, decayed_name = (
        analysis.training.recording,
        get_site_location(analysis.recording, decay.metadata),
        decay.metadata["name"],
    )
    if epsilon < _LARGE_EPSILON or decayed_name.rpartition(".")[2] != name.rpartition(".")[2]:
        return ""
    if decay.columns:
        ticks, values = decay.columns
        is_after = len(ticks) == 1 and ticks[0] > analysis.training.tick[-1] and values[0] < epsilon
        return "It runs only after the training. Move it into the loop." if is_after else ""
    preceding_lines = location.source.lines[: location.line]
    if re.search(rf"\bif\b.*{re.escape(decayed_name)}\s*<", " ".join(preceding_lines[-2:])):
        return "It never runs. Look at the condition in front of it."
    function_name = "".join(re.findall(r"(?m)^\s*def (\w+)", "\n".join(preceding_lines))[-1:])
    if function_name and len(find_matching_lines(recording, rf"\b{function_name}\b")) == 1:
        return f"Nothing calls {function_name}. Call it after each episode."
    return ""
