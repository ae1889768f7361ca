"""Parses RateLimit headers, in the forms of the IETF's drafts and of common vendors."""

import re
from collections.abc import Container, Iterator, Mapping
from typing import NamedTuple

from letup.core.verdict import Bucket
from letup.http.headers.retry_after import numbers, seconds

_LARGEST = 1e15  # a figure beyond this is nonsense, and would overflow the arithmetic on it


class HeaderQuota(NamedTuple):
    """A quota that a response advertises.

    Attributes:
        remaining: The units that are left, if the server says.
        reset: The seconds until the whole quota is available again, if the server says.
        unit: What it counts, such as requests or tokens.
        limit: The whole quota, if the server says.
        refills: Whether it is a token bucket that refills continuously, and not a window.
    """

    remaining: float | None
    reset: float | None
    unit: str = "requests"
    limit: float | None = None
    refills: bool = False

    @property
    def bucket(self) -> Bucket | None:
        """The token bucket, if it is one and is not full: only then does its refill rate show."""
        limit, remaining, reset = self.limit, self.remaining, self.reset
        if not self.refills or limit is None or remaining is None or reset is None:
            return None
        usable = remaining + 1 <= limit < _LARGEST and 1 / _LARGEST < reset < _LARGEST
        return Bucket(self.unit, limit, remaining, reset) if usable else None


class _Dialect(NamedTuple):
    """A family of headers. `{}` in the pattern stands for `limit`, `remaining` or `reset`."""

    pattern: str
    unit: str = "requests"
    refills: bool = False


_DIALECTS = (
    _Dialect("ratelimit-{}"),
    _Dialect("x-ratelimit-{}"),
    _Dialect("x-rate-limit-{}"),
    # OpenAI, and the many APIs that copy it
    _Dialect("x-ratelimit-{}-requests", refills=True),
    _Dialect("x-ratelimit-{}-tokens", "tokens", refills=True),
    _Dialect("anthropic-ratelimit-requests-{}", refills=True),
    _Dialect("anthropic-ratelimit-tokens-{}", "tokens", refills=True),
    _Dialect("anthropic-ratelimit-input-tokens-{}", "input tokens", refills=True),
    _Dialect("anthropic-ratelimit-output-tokens-{}", "output tokens", refills=True),
)
QUOTA_HEADERS = frozenset({"ratelimit", *(it.pattern.format("remaining") for it in _DIALECTS)})
"""The headers that say how much of a quota is left."""

_STRING = r'"(?:[^"\\]|\\.?)*+"?'


def quotas(headers: Mapping[str, str]) -> list[HeaderQuota]:
    """Every quota that a response advertises. A cached response is out of date, and has none."""
    if any(numbers(headers.get("age", "0"))):
        return []
    found = list(_structured(headers)) if "ratelimit" in headers else []
    return found + [quota for dialect in _DIALECTS for quota in _separate(dialect, headers)]


def names_route(headers: Container[str]) -> bool:
    """Whether there may be a `route_quota`. It takes any client's headers as they are."""
    return "x-ratelimit-resource" in headers or "x-ratelimit-bucket" in headers


def route_quota(headers: Mapping[str, str]) -> tuple[float, float] | None:
    """`remaining` and `reset` of a quota that covers only some routes, if the response has one.

    Those are GitHub's resources other than `core`, and Discord's buckets.
    """
    name = headers.get("x-ratelimit-resource", headers.get("x-ratelimit-bucket", "core"))
    if name == "core" or "x-ratelimit-global" in headers:
        return None
    for remaining, reset, *_ in quotas(headers):
        if remaining is not None and reset is not None and reset < _LARGEST:
            return remaining, reset
    return None


def _separate(dialect: _Dialect, headers: Mapping[str, str]) -> Iterator[HeaderQuota]:
    """The quotas of a dialect that has a header for each figure."""
    name = dialect.pattern.format
    limit, remaining = headers.get(name("limit"), ""), headers.get(name("remaining"))
    reset = headers.get(name("reset-after"), headers.get(name("reset")))
    if remaining is None and reset is None:
        return
    counts, limits = numbers(remaining or ""), numbers(limit)
    if reset is not None and len(counts) == len(numbers(reset)) > 1:
        # Brave lists a figure for each of its windows. One with a limit of 0 is unlimited.
        for index, text in enumerate(reset.split(",")):
            if limits[index : index + 1] != [0]:
                yield HeaderQuota(counts[index], _reset(text, headers), dialect.unit)
    else:
        refills = dialect.refills and bool(limits)
        yield HeaderQuota(
            _count(remaining), _reset(reset, headers), dialect.unit, _count(limit), refills
        )


def _count(text: str | None) -> float | None:
    return None if text is None else min(numbers(text), default=None)


def _reset(text: str | None, headers: Mapping[str, str]) -> float | None:
    return None if text is None else seconds(text, headers)


def _structured(headers: Mapping[str, str]) -> Iterator[HeaderQuota]:
    """The IETF's field: `"api";r=7;t=12`, `"api";a=7;w=12` or `remaining=7, reset=12`."""
    members = list(_members(headers["ratelimit"]))
    keys = _pairs([name for name, _ in members])
    if "remaining" in keys or "reset" in keys:
        yield HeaderQuota(_count(keys.get("remaining")), _reset(keys.get("reset"), headers))
        return
    policies = dict(_members(headers.get("ratelimit-policy", "")))
    for name, state in members:
        unit = policies.get(name, {}).get("qu", "requests")
        remaining, reset = state.get("r", state.get("a")), state.get("t", state.get("w"))
        yield HeaderQuota(_count(remaining), _reset(reset, headers), unit)


def _members(field: str) -> Iterator[tuple[str, dict[str, str]]]:
    """Each name in a structured list, with its parameters."""
    for member in _split(field, ","):
        if parts := _split(member, ";"):
            yield parts[0].strip().strip('"'), _pairs(parts[1:])


def _split(text: str, separator: str) -> list[str]:
    return re.findall(f'(?:{_STRING}|[^"{separator}])++', text)


def _pairs(parts: list[str]) -> dict[str, str]:
    split = (part.partition("=") for part in parts)
    return {key.strip().lower(): value.strip().strip('"') for key, _, value in split}
