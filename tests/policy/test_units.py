import math
from datetime import timedelta
from decimal import Decimal
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fuzz.units import PIECES, check
from letup import PolicyError
from letup.policy.units import duration, number, rate


@pytest.mark.parametrize(
    ("given", "seconds"),
    [
        *[(2, 2), (0.25, 0.25), (Decimal("1.5"), 1.5), (Fraction(1, 4), 0.25), ("2", 2)],
        *[(timedelta(minutes=1), 60), ("250ms", 0.25), ("14.2ms", 0.0142), ("1.5 s", 1.5)],
        *[("1m30s", 90), ("1h 30 min", 5400), ("2 days", 172800), ("5µs", 5e-6), (".5s", 0.5)],
        *[(" 250 MS\n", 0.25), ("1,5 s", 1.5), ("30 000 ms", 30), ("30\u00a0000ms", 30)],
        *[("1,000,000ms", 1000), ("1.000,5", 1000.5), ("0,250", 0.25), ("1e3ms", 1), ("-0", 0)],
    ],
)
def test_a_duration_is_read_as_people_write_it(given, seconds):
    assert duration("cap", given) == seconds


@pytest.mark.parametrize(
    ("given", "fix"),
    [
        *[(-1, "negative"), ("-1m30s", "negative"), (timedelta(seconds=-1), "negative")],
        *[(math.nan, "such as 250ms"), ("nan", "such as"), ("", "such as"), (True, "such as")],
        *[("1m30", "such as"), ("1.2.3s", "such as"), (b"1s", "such as"), (1j, "such as")],
        *[(math.inf, "too large"), ("1e999", "too large"), (10**400, "too large")],
        *[("5 weeks", "unknown unit 'weeks'"), ("1,500", "write 1500 or 1.5")],
        ("1" * 101, "longer than 100"),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_a_bad_duration_names_the_setting_and_the_fix(given, fix):
    with pytest.raises(PolicyError, match=f"^cap is .*{fix}"):
        duration("cap", given)


@pytest.mark.parametrize(
    ("given", "per_second"),
    [
        *[(5, 5), ("5", 5), ("100/s", 100), ("600/min", 10), ("7200/h", 2), ("10/40s", 0.25)],
        *[("120 per Minute", 2), ("2,5 / sec", 2.5), ("1/500ms", 2), ("9/1m30s", 0.1)],
    ],
)
def test_a_rate_is_read_as_people_write_it(given, per_second):
    assert rate("rate", given) == per_second


@pytest.mark.parametrize(
    "given", [0, "0/s", "-1/s", "1/0s", "1/-1s", "/s", "5/", "5/x", "1/s/s", 1e-320, timedelta(1)]
)
def test_a_rate_that_could_start_nothing_is_rejected(given):
    with pytest.raises(PolicyError, match=r"^rate is "):
        rate("rate", given)


@given(st.floats(min_value=0, allow_infinity=False))
def test_a_printed_number_reads_back_exactly(value):
    assert number("x", repr(value)) == duration("x", f"{value!r}s") == value


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=2), max_size=8).map("".join))
def test_any_text_is_a_finite_amount_or_one_clean_line(text):
    check(text)
