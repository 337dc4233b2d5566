"""Errors for values that do not exist or cannot be verified."""

from agent.solver.tolerances import MAX_RELATIVE_ERROR
from envs.errors import InputError

UNBOUNDED_MESSAGE = (
    "the values are unbounded: at gamma 1, reward can be collected for ever. Use a gamma below 1."
)


class ValuesUnavailableError(InputError):
    """The solver has no exact values for this world, γ and policy."""


class UnboundedValuesError(ValuesUnavailableError):
    """At γ = 1, some policy has an infinite return."""


class PrecisionError(ValuesUnavailableError):
    """The values exist, but their error cannot be bounded by `MAX_RELATIVE_ERROR`."""


def make_precision_error(reason: str) -> PrecisionError:
    return PrecisionError(
        f"the values cannot be computed to within {MAX_RELATIVE_ERROR:g}, because {reason}. "
        "Use a lower gamma."
    )
