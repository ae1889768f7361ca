"""The events that a guard emits, and their delivery to the log and to listeners."""

import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Literal

from letup.core.limits.breaker import BreakerState
from letup.formatting import counted, number

if TYPE_CHECKING:
    import logging


@dataclass(frozen=True, kw_only=True)
class Event:
    """What `on_event` gets: a retry, a give-up, or a change of the breaker, the limit or the store.

    It holds no arguments, values, headers or error messages, since any of them may hold a secret.
    `str(event)` is the line that is logged.

    Example:
        >>> str(Event(kind="retry", name="api", attempts=1, wait=0.5, status=503))
        'api: attempt 1 failed (HTTP 503); retrying in 0.5 s'
    """

    kind: Literal["retry", "give-up", "breaker", "limit", "store"]
    name: str
    """The guard's name, or else the function's."""
    attempts: int = 0
    """The attempts made so far."""
    elapsed: float = 0.0
    """The seconds since the call began."""
    wait: float | None = None
    """The seconds until the retry."""
    reason: str | None = None
    """Why the call gave up, or what happened to the store."""
    error: str | None = None
    """The name of the exception's type."""
    status: int | None = None
    """The HTTP status, where the failure has one."""
    breaker: BreakerState | None = None
    """The breaker's new state."""
    concurrency: int | None = None
    rate: float | None = None
    """With `concurrency`, the new adaptive limit. `None` is no limit."""
    found_limit: str | None = None
    """The service's limit in words, such as `"8 at once"`, once the evidence supports it."""

    def __str__(self) -> str:
        return f"{self.name}: {self._message()}"

    def _message(self) -> str:
        status = f"HTTP {self.status}" if self.status else None
        cause = ", ".join(filter(None, (self.error, status)))
        cause = cause and f" ({cause})"
        if self.kind == "retry":
            return f"attempt {self.attempts} failed{cause}; retrying in {_seconds(self.wait or 0)}"
        if self.kind == "give-up":
            tried = counted(self.attempts, "attempt")
            return f"gave up after {tried} in {_seconds(self.elapsed)}{cause}: {self.reason}"
        if self.kind == "breaker":
            return f"the circuit breaker is {self.breaker}"
        if self.found_limit:
            return f"found the limit: {self.found_limit}"
        if self.kind == "limit":
            rate = "any rate" if self.rate is None else f"{self.rate:.4g} a second"
            return f"the limit is now {self.concurrency or 'any number'} in flight, at {rate}"
        return str(self.reason)


Listener = Callable[[Event], object]

everywhere: list[Listener] = []
"""Listeners that get the events of every guard in the process."""


def describe(outcome: object) -> tuple[str | None, int | None]:
    """What is safe to report about a failure: its type's name, and its HTTP status."""
    status = None
    with suppress(Exception):  # a property may raise anything
        carrier = getattr(outcome, "response", None) if isinstance(outcome, Exception) else None
        for source in (outcome, carrier):
            found = getattr(source, "status_code", None) or getattr(source, "status", None)
            if isinstance(found, int) and 100 <= found <= 599:
                status = int(found)
        if isinstance(carrier, dict):  # as in botocore
            status = int(carrier["ResponseMetadata"]["HTTPStatusCode"])
    return (type(outcome).__name__ if isinstance(outcome, Exception) else None), status


def emit(event: Event, listener: Listener | None) -> None:
    # Until somebody loads logging nobody reads it, and loading it here could fail like the call.
    log = _logger() if "logging" in sys.modules else None
    if log is not None:
        (log.info if event.kind == "limit" else log.warning)("%s", event, extra={"letup": event})
    for each in [*everywhere] if listener is None else [listener, *everywhere]:
        try:
            each(event)
        except Exception as error:
            # No traceback: it would chain to the call's own error, and print that one's message.
            _logger().error("%s: an event listener raised %s", event.name, type(error).__name__)


@cache
def _logger() -> "logging.Logger":
    import logging

    log = logging.getLogger("letup")
    log.addHandler(logging.NullHandler())
    return log


def _seconds(seconds: float) -> str:
    return f"{number(round(seconds, 3))} s"
