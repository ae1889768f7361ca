"""Whatever a server sends, reading it gives a usable verdict and never an error."""

from datetime import datetime

from hypothesis import given, settings
from hypothesis import strategies as st

from fuzz.hints import HEADERS, PIECES, check
from letup.http.statuses import classify_response

DATE = "Tue, 04 Mar 2025 09:05:00 GMT"

values = st.one_of(
    st.text(),
    st.lists(st.sampled_from(PIECES), max_size=12).map("".join),
    st.floats().map(str),
    st.integers().map(str),
    st.from_regex(
        r"Tue, [0-9]{2} Feb [0-9]{2,4} [0-9]{2}:[0-9]{2}:60 [+-][0-9]{4}", fullmatch=True
    ),
    st.from_regex(r"(0001-01-01|9999-12-31)T(00|23):59:59[+-][0-9]{2}:[0-9]{2}", fullmatch=True),
)


@settings(max_examples=150)
@given(st.dictionaries(st.sampled_from(HEADERS), values))
def test_any_headers_give_a_usable_verdict(headers):
    check(headers)


def test_long_repetitive_headers_give_a_usable_verdict():
    for piece in PIECES:
        check(
            dict.fromkeys(
                ["retry-after", "date", "ratelimit", "body"], piece * (4000 // len(piece))
            )
        )


@given(
    st.datetimes(datetime(2026, 1, 1), datetime(2068, 1, 1)),
    st.sampled_from(["%a, %d %b %Y %H:%M:%S GMT", "%A, %d-%b-%y %H:%M:%S GMT", "ctime"]),
)
def test_each_form_of_a_date_gives_the_same_wait(moment, form):
    text = moment.ctime() if form == "ctime" else moment.strftime(form)
    wait = moment.replace(microsecond=0) - datetime(2025, 3, 4, 9, 5)
    assert classify_response(429, {"date": DATE, "retry-after": text}).after == wait.total_seconds()
