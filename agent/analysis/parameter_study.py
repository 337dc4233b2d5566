"""A comparison's results arranged against one varied setting, with a line for the other ones."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from agent.analysis.formatting import format_count
from agent.analysis.variants import Variant
from agent.plotting.learning_curves import ParameterStudy, StudyLine
from agent.settings import Settings, format_setting_value

# Numbers whose gaps differ by a larger factor, such as powers of two, are spaced evenly instead.
_MAX_LINEAR_GAP_RATIO = 10


def format_label(settings: Settings, names: Sequence[str]) -> str:
    return " ".join(f"{name}={format_setting_value(getattr(settings, name))}" for name in names)


def build_parameter_study(
    variants: Sequence[Variant], setting: str, varied_names: Sequence[str]
) -> ParameterStudy:
    values = list(dict.fromkeys(getattr(variant.settings, setting) for variant in variants))
    is_linear = all(isinstance(value, int | float) for value in values)
    if is_linear:
        gaps = np.diff(values := sorted(values))
        is_linear = len(gaps) > 0 and gaps.max() <= _MAX_LINEAR_GAP_RATIO * gaps.min()
    positions = {value: float(value if is_linear else index) for index, value in enumerate(values)}

    groups = defaultdict(list)
    for variant in variants:
        label = format_label(variant.settings, [name for name in varied_names if name != setting])
        groups[label].append((positions[getattr(variant.settings, setting)], variant))
    lines = []
    for label, points in groups.items():
        x, members = zip(*sorted(points, key=lambda point: point[0]), strict=True)
        estimates = [variant.estimate("metric_mean") or (np.nan, np.nan) for variant in members]
        means, margins = np.transpose(estimates)
        lines.append(StudyLine(label, np.array(x), means, margins))

    counts = {variant.settings.episodes for variant in variants}
    episodes = format_count(counts.pop(), "episode") if len(counts) == 1 else "all episodes"
    ticks = {x: format_setting_value(value) for value, x in positions.items()}
    return ParameterStudy(setting, lines, ticks, is_linear, episodes)
