import pytest
from hypothesis import given
from hypothesis import strategies as st

from perfkit import PerfkitError
from perfkit.tracker.budget import parse_budget


@pytest.mark.parametrize("text", ["90", "90s", "1.5m", "1m30s", "1 min 30 sec", " 90 Seconds "])
def test_spellings_of_one_budget(text):
    assert parse_budget(text) == 90


@pytest.mark.parametrize("text", ["", "0", "-5m", "soon", "1h30", "5ms", "9" * 5000 + "x"])
def test_what_is_no_budget_is_refused(text):
    with pytest.raises(PerfkitError, match="no time budget"):
        parse_budget(text)


@given(st.integers(0, 99), st.integers(0, 99), st.integers(1, 99))
def test_parts_add_up(hours, minutes, seconds):
    assert parse_budget(f"{hours}h{minutes}m{seconds}s") == hours * 3600 + minutes * 60 + seconds
