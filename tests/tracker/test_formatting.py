import pytest

from perfkit.tracker.formatting import format_commit, format_ratio, format_value


@pytest.mark.parametrize(
    ("value", "unit", "text"),
    [
        (0.01234, "seconds", "12.3 ms"),
        (0.00099996, "seconds", "1 ms"),
        (2e-11, "seconds", "0.02 ns"),
        (0, "seconds", "0 s"),
        (1.5e6, "bytes", "1.5 MB"),
        (1204, "boxes", "1,204 boxes"),
        (3.2e-7, "unit", "3.2e-07"),
        (None, "seconds", "no value"),
    ],
)
def test_values(value, unit, text):
    assert format_value(value, unit) == text


@pytest.mark.parametrize(
    ("ratio", "text"),
    [
        (1.042, "+4.2%"),
        (0.65, "-35%"),
        (2.5, "2.5×"),
        (0.002, "-99.8%"),
        (2e-4, "÷5,000"),
        (None, "n/a"),
    ],
)
def test_ratios(ratio, text):
    assert format_ratio(ratio) == text


def test_only_hashes_are_shortened():
    assert (format_commit("a" * 40), format_commit("release-1.20")) == ("a" * 8, "release-1.20")
