import time
from email.utils import formatdate
from math import inf

import pytest

from letup import Throttled, Transient
from letup.core.verdict import Success
from letup.http.statuses import classify_response

DATE = "Tue, 04 Mar 2025 09:05:00 GMT"
EPOCH = 1741079100


@pytest.mark.parametrize("status", [408, 425, 500, 502, 503, 504, 520, 521, 522, 523, 524, 529])
def test_a_temporary_failure_is_transient(status):
    assert classify_response(status, {}) == Transient()


@pytest.mark.parametrize("status", [200, 206, 304, 400, 401, 403, 404, 409, 413, 501, 505, 507])
def test_any_other_status_is_final(status):
    assert classify_response(status, {}) == Success()


@pytest.mark.parametrize(
    ("status", "headers", "verdict"),
    [
        (429, {}, Throttled()),
        (503, {"retry-after": "2"}, Throttled(2)),
        (503, {"retry-after": "soon"}, Transient()),
        (500, {"retry-after": "2"}, Transient(2)),
        (404, {"retry-after": "2"}, Success()),
        (403, {"retry-after": "60"}, Throttled(60)),
        (403, {"x-ratelimit-remaining": "0"}, Throttled()),
        (403, {"x-ratelimit-remaining": "9", "x-ratelimit-reset": "30"}, Success(9, 30)),
        (403, {"x-ratelimit-reset": "30"}, Success()),
        (400, {"x-should-retry": "true"}, Transient()),
        (409, {"stripe-should-retry": "true"}, Transient(isolated=True)),
        (503, {"x-should-retry": "false"}, Transient(repeat=False)),
        (429, {"x-should-retry": "False"}, Throttled(repeat=False)),
        (400, {"x-should-retry": "false"}, Success()),
        (503, {"x-should-retry": "perhaps"}, Transient()),
        (200, {"x-should-retry": "true"}, Success()),
    ],
)
def test_headers_refine_the_status(status, headers, verdict):
    assert classify_response(status, headers) == verdict


def test_a_conflict_is_transient_only_for_a_keyed_request():
    assert classify_response(409, {}, keyed=True) == Transient(isolated=True)


def test_given_statuses_replace_the_usual_ones():
    assert classify_response(202, {"retry-after": "1"}, statuses={202}) == Transient(1)
    assert not classify_response(503, {}, statuses={202})
    assert not classify_response(403, {"retry-after": "1"}, statuses={202})


@pytest.mark.parametrize(
    ("text", "wait"),
    [
        ("120", 120),
        (" 0 ", 0),
        ("0.5", 0.5),
        ("1m0s", 60),
        ("250ms", 0.25),
        ("3, 7", 7),
        ("99999999", 99999999),
        (str(EPOCH + 2), 2),
        (f"{EPOCH + 2}500", 2.5),
        (str(EPOCH - 2), 0),
        ("9" * 5000, inf),
        ("Tue, 04 Mar 2025 09:05:30 GMT", 30),
        ("Tuesday, 04-Mar-25 09:05:30 GMT", 30),
        ("Tue Mar  4 09:05:30 2025", 30),
        ("Fri Mar 14 09:05:00 2025", 864000),
        ("Tue, 04 Mar 2025 09:05:60 GMT", 60),
        ("Tue, 04 Mar 2025 08:35:30 -0030", 30),
        ("Tue, 04 Mar 2025 09:05:30 GMT, Tue, 04 Mar 2025 09:05:30 GMT", 30),
        ("2025-03-04T10:05:30+01:00", 30),
        ("Tue, 04 Mar 2025 09:00:00 GMT", 0),
        ("Tuesday, 04-Mar-53 09:05:00 GMT", 10227 * 86400),
        ("Tue, 04 Mar 2025 04:05:30 EST", 30),
        ("Tue, 04 Mar 99999999999999999999 09:05:30 GMT", None),
        ("Thursday, 04-Mar-76 09:05:00 GMT", 0),
        ("Mon, 31 Feb 2025 09:05:00 GMT", None),
        ("-1", None),
        ("nan", None),
        ("inf", None),
        ("", None),
        ("\N{ARABIC-INDIC DIGIT THREE}", None),
    ],
    ids=lambda value: str(value)[:40],
)
def test_retry_after_is_obeyed_where_it_can_be_read(text, wait):
    assert classify_response(429, {"retry-after": text, "date": DATE}) == Throttled(wait)


@pytest.mark.parametrize("date", [{}, {"date": "today"}])
def test_without_the_servers_date_the_local_clock_is_used(date):
    in_an_hour = formatdate(time.time() + 3600, usegmt=True)
    assert classify_response(429, {"retry-after": in_an_hour, **date}).after == pytest.approx(
        3600, abs=60
    )


@pytest.mark.parametrize(
    ("headers", "wait"),
    [
        ({"retry-after-ms": "1500.5", "retry-after": "2"}, 1.5005),
        ({"retry-after-ms": "soon", "retry-after": "2"}, 2),
        ({"x-amz-retry-after": "250"}, 0.25),
        ({"retry-after-ms": f"{EPOCH + 2}000", "date": DATE}, 2),
        ({"retry-after": "65", "ratelimit": '"api";r=0;t=5'}, 65),
        ({"ratelimit": '"minute";r=0;t=5, "hour";r=0;t=50, "day";r=1;t=500'}, 50),
        ({"ratelimit": "api;t=5"}, 5),
        ({"x-ratelimit-remaining": "9", "x-ratelimit-reset": "30"}, None),
        ({"x-ratelimit-remaining-tokens": "0", "x-ratelimit-reset-tokens": "1m3s"}, 63),
    ],
)
def test_the_most_direct_hint_sets_the_wait(headers, wait):
    assert classify_response(429, headers) == Throttled(wait)


def dialects(left):
    return [
        {"ratelimit-remaining": left, "ratelimit-reset": "12"},
        {"ratelimit": f"limit=40, remaining={left}, reset=12"},
        {"ratelimit": f'"api";r={left};t=12'},
        {"ratelimit": f'"api"; a={left}; w=12; pk=:YQ==:'},
        {"ratelimit": f'"a,b;r=99\\"";r={left};t=12'},
        {"x-ratelimit-remaining": left, "x-ratelimit-reset": str(EPOCH + 12)},
        {"x-ratelimit-remaining": left, "x-ratelimit-reset": f"{EPOCH + 12}000"},
        {"x-ratelimit-remaining": left, "x-ratelimit-reset": "2025-03-04T09:05:12Z"},
        {
            "x-ratelimit-remaining": left,
            "x-ratelimit-reset": "1",
            "x-ratelimit-reset-after": "12.0",
        },
        {"x-rate-limit-remaining": left, "x-rate-limit-reset": "Tue, 04 Mar 2025 09:05:12 GMT"},
        {"x-ratelimit-remaining-requests": left, "x-ratelimit-reset-requests": "12s"},
    ]


@pytest.mark.parametrize("headers", dialects("7"))
def test_a_success_carries_the_remaining_quota(headers):
    assert classify_response(200, {"date": DATE, **headers}) == Success(7, 12)


@pytest.mark.parametrize("status", [403, 429])
@pytest.mark.parametrize("headers", dialects("0"))
def test_a_spent_quota_is_waited_out(status, headers):
    assert classify_response(status, {"date": DATE, **headers}) == Throttled(12)


@pytest.mark.parametrize(
    ("headers", "verdict"),
    [
        ({"ratelimit": '"day";r=900;t=80000, "minute";r=5;t=10'}, Success(5, 10)),
        ({"ratelimit": '"api";r=5;t=10', "age": "3"}, Success()),
        ({"ratelimit": '"api";r=5;t=10', "age": "0"}, Success(5, 10)),
        ({"ratelimit": "b;r=5;t=1", "ratelimit-policy": '"b";q=9;qu="content-bytes"'}, Success()),
        ({"x-ratelimit-remaining-tokens": "5", "x-ratelimit-reset-tokens": "1s"}, Success()),
        ({"x-ratelimit-remaining-tokens": "0", "x-ratelimit-reset-tokens": "1s"}, Success(0, 1)),
        ({"x-ratelimit-remaining-requests": "-1", "x-ratelimit-reset-requests": "0"}, Success()),
        ({"x-ratelimit-remaining": "5"}, Success()),
    ],
)
def test_only_a_fresh_count_of_calls_is_passed_on(headers, verdict):
    assert classify_response(200, headers) == verdict
