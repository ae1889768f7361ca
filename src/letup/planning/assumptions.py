"""Validates what a plan assumes about the service, the request, and the layers above it."""

import re
from copy import copy

from letup.core.http_semantics import (
    IDEMPOTENT_METHODS,
    TRANSIENT_STATUSES,
    Statuses,
    parse_statuses,
)
from letup.errors import bad_value
from letup.planning.clients import OtherClient
from letup.policy.units import Duration, duration, share
from letup.policy.validation import count, is_none, switch

CONFIDENCE = 0.99
MAX_LAYERS = 100


class Assumptions:
    """The inputs of a plan besides the policy. `plan` documents each one; `client` is `like`.

    `within`, `first` and `longest` are the goal of `tune`: the most time that the whole call, the
    first wait and any wait may take.
    """

    def __init__(
        self,
        *,
        outage: Duration | None = None,
        confidence: float | str = CONFIDENCE,
        callers: int | str | None = None,
        latency: Duration | None = None,
        retry_after: Duration | None = None,
        layers: int | str = 1,
        method: str = "GET",
        idempotency_key: bool = False,
        statuses: Statuses | None = None,
        client: OtherClient | None = None,
        within: Duration | None = None,
        first: Duration = 1,
        longest: Duration | None = None,
    ) -> None:
        self.client = client
        self.outage = _optional_duration("outage", outage)
        self.latency = _optional_duration("latency", latency)
        self.retry_after = _optional_duration("retry_after", retry_after)
        self.confidence = _confidence(confidence)
        self.callers = None if is_none(callers) else count("callers", callers, least=1)
        self.within = _optional_duration("within", within, zero=False)
        self.first = duration("first", first, zero=False)
        self.longest = _optional_duration("longest", longest, zero=False)
        self.layers = count("layers", layers, least=1)
        self.method = _method(method)
        self.idempotency_key = switch("idempotency_key", idempotency_key)
        self.statuses = tuple(sorted(parse_statuses("status", statuses) or TRANSIENT_STATUSES))
        if self.layers > MAX_LAYERS:
            raise bad_value("layers", layers, f"give at most {MAX_LAYERS}")

    @property
    def after(self) -> float | None:
        """The Retry-After that affects the waits: none for a client that does not read it."""
        return None if self.client and not self.client.retry_after else self.retry_after

    @property
    def safe_to_repeat(self) -> bool:
        return self.method in IDEMPOTENT_METHODS or self.idempotency_key

    def with_jitter(self, jitter: str) -> "Assumptions":
        """A copy in which one of letup's jitters replaces the formula of the client, if any."""
        changed = copy(self)
        changed.client = self.client and self.client.with_jitter(jitter)
        return changed


def _optional_duration(setting: str, value: Duration | None, zero: bool = True) -> float | None:
    return None if is_none(value) else duration(setting, value, zero=zero)


def _confidence(value: float | str) -> float:
    if not (chance := share("confidence", value)):
        raise bad_value("confidence", value, "it must be above 0")
    return chance


def _method(value: object) -> str:
    if not isinstance(value, str) or not re.fullmatch("[A-Za-z][A-Za-z_-]{0,31}", value.strip()):
        raise bad_value("method", value, "give an HTTP method, such as GET or POST")
    return value.strip().upper()
