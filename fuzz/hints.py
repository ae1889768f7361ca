"""Fuzzes the readers of server hints."""

import math

from fuzz.run import fuzz

HEADERS = [
    *("age", "date", "retry-after", "retry-after-ms", "x-amz-retry-after", "x-should-retry"),
    *("ratelimit", "ratelimit-policy", "ratelimit-remaining", "ratelimit-reset"),
    *("x-ratelimit-remaining", "x-ratelimit-reset", "x-ratelimit-reset-after"),
    *("x-ratelimit-remaining-tokens", "x-ratelimit-reset-tokens", "x-ratelimit-limit-tokens"),
    *("x-ratelimit-limit", "x-amzn-errortype", "body"),
]
PIECES = [
    *'01.,;="\\-e ',
    *("ms", "1m0s", "1e999", "9999999999", "1741079100000", "nan", "true"),
    *("r=", "t=", "a=", "w=", "qu=", "remaining=", "reset=", '"api";r=0;t=5'),
    "Tue, 04 Mar 2025 09:05:00 GMT",
    "Tuesday, 04-Mar-25 23:59:60 +0100",
    "Tue Mar  4 09:05:00 0001",
    "9999-12-31T23:59:59.5-23:59",
    *('{"error": {"message": "', "try again in ", '"}}', '{"retry_after": ', "NaN", "}", "["),
]


def check(headers: dict[str, str]) -> None:
    """The header named `body` stands for the body."""
    from letup.core.verdict import Success
    from letup.http.statuses import classify_response

    for status in (200, 403, 429, 503):
        verdict = classify_response(
            status, headers, headers.get("body", "").encode(errors="replace")
        )
        if not isinstance(verdict, Success):
            assert status != 200 or "body" in headers
            assert verdict.after is None or verdict.after >= 0
        elif verdict.buckets:
            assert all(0 < bucket.refill_rate < math.inf for bucket in verdict.buckets)
        elif verdict.remaining is not None:
            assert 0 <= verdict.remaining < math.inf
            assert verdict.reset is not None
            assert 0 <= verdict.reset < math.inf


def one_input(data: bytes) -> None:
    """Each line is a header: its first byte picks the name."""
    lines = filter(None, data.split(b"\n"))
    check({HEADERS[line[0] % len(HEADERS)]: line[1:].decode(errors="replace") for line in lines})


if __name__ == "__main__":
    fuzz(one_input, "letup.http.statuses", PIECES)
