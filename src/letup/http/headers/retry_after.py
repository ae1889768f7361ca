"""Parses Retry-After and similar headers. A value that cannot be parsed is ignored."""

import re
from collections.abc import Mapping

from letup.http.headers.dates import sent_at, time_until
from letup.policy.units import duration

_MILLISECOND_HEADERS = ("retry-after-ms", "x-amz-retry-after")

# No wait lasts 31 years, so a number above this is a Unix time.
_EPOCH_SECONDS = 1e9
_EPOCH_MILLISECONDS = 1e12


def numbers(text: str) -> list[float]:
    """Parses a numeric header. There are several numbers if it was sent more than once."""
    parts = [part.strip() for part in text.split(",")]
    if all(re.fullmatch(r"[0-9]++(?:\.[0-9]*+)?|\.[0-9]++", part) for part in parts):
        return [float(part) for part in parts]
    return []


def seconds(text: str, headers: Mapping[str, str]) -> float | None:
    """Reads a number of seconds, a duration such as `1m30s`, a date, or a Unix time."""
    if plain := numbers(text):
        return max(_from_now(number, headers) for number in plain)
    try:
        return duration("wait", text)
    except ValueError:
        return time_until(text, headers)


def retry_after(headers: Mapping[str, str]) -> float | None:
    """The seconds that a response asks to wait. A header in milliseconds comes first."""
    for name in _MILLISECOND_HEADERS:
        if name in headers and (milliseconds := numbers(headers[name])):
            return _from_now(max(milliseconds) / 1000, headers)
    text = headers.get("retry-after")
    return None if text is None else seconds(text, headers)


def _from_now(number: float, headers: Mapping[str, str]) -> float:
    if number < _EPOCH_SECONDS:
        return number
    moment = number / 1000 if number >= _EPOCH_MILLISECONDS else number
    return max(moment - sent_at(headers), 0.0)
