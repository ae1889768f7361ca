"""The estimator's input and output."""

from dataclasses import dataclass
from math import inf
from typing import NamedTuple


class Sample(NamedTuple):
    """The conditions in which one attempt started."""

    serial: int
    """1 for the service's first attempt, 2 for its second, and so on."""
    start: float
    in_flight: int
    """This attempt included."""
    first: bool
    """False for a retry."""
    paced: bool
    """Whether it had to wait for the adaptive rate."""


class FailedAttempt(NamedTuple):
    """An attempt whose failure may be a refusal."""

    sample: Sample
    throttled: bool
    may_be_limit: bool
    """False for a failure that only overload or an outage causes, such as a timeout."""
    pause: float
    """The wait that the server asked for, or 0."""
    latency: float
    in_flight: int
    """The other attempts that were in flight when it ended."""


class LimitChange(NamedTuple):
    """The adaptive limit as users see it. `None` is no limit, or none found."""

    concurrency: int | None = None
    rate: float | None = None
    found_limit: str | None = None


@dataclass(slots=True)
class LimitParams:
    """The numbers to enforce. Attempts after `last_serial` wait until `resets_at`."""

    rate: float = inf
    concurrency: float = inf
    paused_until: float = -inf
    last_serial: float = inf
    resets_at: float = -inf
    holds_only_retries: bool = False
    """Whether only retries wait for `resets_at`. Redis ignores this, and holds new calls too."""
    no_burst: bool = False
    """Whether a start must not come early, even to make up for a late one."""
    rejects_until: float = -inf
    """While the service is down, the time of the next probe. A demand before it is rejected.

    Only a failure moves it. Demands wait for a probe that is running, or a whole batch would be
    rejected within one round trip to a service that is back.
    """

    def hold(self, last_serial: float, until: float, starts: int) -> None:
        """Makes the attempts after `last_serial` wait, unless an earlier one is held already."""
        new, old = max(last_serial, starts), max(self.last_serial, starts)
        if new < old or (new == old and until > self.resets_at):
            self.last_serial, self.resets_at = new, until
