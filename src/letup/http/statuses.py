"""Classifies a response by its status, its headers and the service's dialect."""

from collections.abc import Container, Mapping
from math import inf

from letup.core.http_semantics import (
    KEYED_STATUS,
    LIMIT_STATUSES,
    OVERLOAD_STATUSES,
    TRANSIENT_STATUSES,
)
from letup.core.verdict import (
    SUCCESS,
    Bucket,
    FailureVerdict,
    Fatal,
    LoadSign,
    Success,
    Throttled,
    Transient,
    at_most,
)
from letup.http.dialects.response import DialectSignal, Meaning, Response
from letup.http.dialects.rules import signal_of_error, signal_of_success, wait_in_body
from letup.http.headers.ratelimit import QUOTA_HEADERS, HeaderQuota, quotas
from letup.http.headers.retry_after import retry_after

_SHOULD_RETRY_HEADERS = ("x-should-retry", "stripe-should-retry")
_OVERLOADED_STATUSES = (425, 529)
_LIMIT_MEANINGS = (Meaning.THROTTLED, Meaning.OVERLOADED)
_STANDARD_STATUS = {Meaning.THROTTLED: 429, Meaning.OVERLOADED: 529, Meaning.TRANSIENT: 500}


def classify_response(
    status: int,
    headers: Mapping[str, str],
    body: bytes = b"",
    *,
    statuses: Container[int] = TRANSIENT_STATUSES,
    keyed: bool = False,
) -> FailureVerdict | Success:
    """Returns `Transient`, `Throttled` or `Fatal` for a failure, and otherwise `Success`.

    Whether the request may be sent again is for the rule in `resending` to say.

    Args:
        status: The response's status code.
        headers: Its headers, with their names in lower case.
        body: The start of its body, if that has been read.
        statuses: The status codes to retry. An error in a service's dialect is also retried if
            the standard status for it, such as 429, is among them.
        keyed: Whether the request had an idempotency key.
    """
    response = Response(status, headers, body)
    signal = signal_of(response)
    meaning = signal and signal.meaning
    if meaning is Meaning.OUT_OF_CREDIT:
        return Fatal()
    if meaning is Meaning.FINAL or (status < 400 and not signal and status not in statuses):
        return _success(headers)
    conflict = status == KEYED_STATUS and not signal
    standard = _STANDARD_STATUS[meaning] if meaning and status not in TRANSIENT_STATUSES else status
    listed = status in statuses or standard in statuses or (conflict and keyed)
    advice = _should_retry(headers)
    if not (listed or advice):
        return _success(headers)
    kind = Throttled if meaning is Meaning.THROTTLED else Transient
    # Advice against a retry does not make a failure a success: the breaker must still count it.
    failure = kind(_wait(response, signal), advice is not False, isolated=conflict)
    if meaning in _LIMIT_MEANINGS or status in LIMIT_STATUSES:
        return failure
    return at_most(LoadSign.OVERLOAD if status in OVERLOAD_STATUSES else LoadSign.NONE, failure)


def signal_of(response: Response) -> DialectSignal | None:
    """What the response means in a service's dialect, or else by the common conventions."""
    status, headers = response.status, response.headers
    if status < 400:
        return signal_of_success(response)
    if signal := signal_of_error(response):
        return signal
    if status == 429 or (status in (402, 403, 503) and retry_after(headers) is not None):
        return DialectSignal(Meaning.THROTTLED, by_convention=True)
    # GitHub, among others, throttles with 403 where the standard has 429.
    if status == 403 and any(quota.remaining == 0 for quota in quotas(headers)):
        return DialectSignal(Meaning.THROTTLED)
    return DialectSignal(Meaning.OVERLOADED) if status in _OVERLOADED_STATUSES else None


def _wait(response: Response, signal: DialectSignal | None) -> float | None:
    """The most direct of the server's hints."""
    if (wait := retry_after(response.headers)) is not None:
        return wait
    own = signal.wait if signal else None
    if own is None and (wait := wait_in_body(response)) is not None:
        return wait
    waits = [own, *_quota_waits(quotas(response.headers), response.status == 429)]
    return max((wait for wait in waits if wait is not None), default=None)


def _quota_waits(advertised: list[HeaderQuota], throttled: bool) -> list[float | None]:
    """The waits for the quotas that may have caused the failure."""
    spent = [it for it in advertised if it.remaining == 0 or (it.remaining is None and throttled)]
    if spent or not throttled:
        return [_refill_wait(it.bucket) if it.bucket else it.reset for it in spent]
    # A request can cost more tokens than are left, though some are.
    buckets = [it.bucket for it in advertised if it.bucket and it.unit != "requests"]
    return [_refill_wait(it) for it in buckets if it.remaining < it.limit / 10]


def _refill_wait(bucket: Bucket) -> float:
    """The wait for one request or, as its cost is unknown, for as many tokens again as are left."""
    needed = 1 if bucket.unit == "requests" else max(bucket.remaining, bucket.limit / 60)
    return min(needed / bucket.refill_rate, bucket.full_in)


def _should_retry(headers: Mapping[str, str]) -> bool | None:
    for name in _SHOULD_RETRY_HEADERS:
        word = headers.get(name, "").strip().lower()
        if word in ("true", "false"):
            return word == "true"
    return None


def _success(headers: Mapping[str, str]) -> Success:
    """A success, with its buckets and the window that will run out first.

    A window of tokens or bytes counts only when it is spent.
    """
    if QUOTA_HEADERS.isdisjoint(headers):
        return SUCCESS
    advertised = quotas(headers)
    windows = [
        (it.remaining, it.reset)
        for it in advertised
        if it.remaining is not None
        and it.reset is not None
        and max(it.remaining, it.reset) < inf
        and (it.unit == "requests" or not it.remaining)
        and not it.refills
    ]
    remaining, reset = min(windows, key=lambda it: (it[0], -it[1]), default=(None, None))
    return Success(remaining, reset, tuple(it.bucket for it in advertised if it.bucket))
