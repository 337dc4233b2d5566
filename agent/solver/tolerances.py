"""Floating-point constants shared by the solver and the code that compares its results."""

RELATIVE_ROUNDING_ERROR = 1e-15  # A few units in the last place of a float64.
METRIC_TOLERANCE = 1e-9  # Metrics that differ by less are equal up to rounding error.
# Replaces infinities where arithmetic must not overflow or produce NaN.
INFINITY_SENTINEL = 1e300
MAX_RELATIVE_ERROR = 1e-8  # The error bound that a value must meet to be reported as exact.
