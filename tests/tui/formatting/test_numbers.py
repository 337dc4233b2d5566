from hypothesis import given
from hypothesis import strategies as st

from agent.analysis.formatting import format_number, format_percent
from tui.formatting.numbers import format_fixed_width


@given(st.floats(allow_nan=False, allow_infinity=False), st.integers(5, 12), st.integers(0, 4))
def test_fixed_width_number_fits_and_keeps_nonzero(value, width, decimals):
    text = format_fixed_width(value, width, decimals)
    assert 0 < len(text) <= width
    if text not in ("~0", "-~0", ">>", "<<"):
        assert (float(text) == 0) == (value == 0)
        assert abs(float(text) - value) <= abs(value) or abs(value) > 1e308


def test_formatter_examples():
    assert [format_fixed_width(x) for x in (0, -0.0, 0.004, -1e-9, 123456789)] == [
        "0.00",
        "0.00",
        "0.004",
        "-1e-9",
        "1.23e8",
    ]
    assert [format_number(x) for x in (0.1 + 0.2, 1e-10, -20, 123456)] == [
        "0.3",
        "1e-10",
        "-20",
        "123456",
    ]
    assert [format_percent(x) for x in (0, 1e-5, 0.7442, 0.9999, 1)] == [
        "0%",
        "<0.1%",
        "74.4%",
        ">99.9%",
        "100%",
    ]
