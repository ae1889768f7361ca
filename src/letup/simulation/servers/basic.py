"""The model servers. Each is a `Service`, and counts what reaches it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from math import ceil, inf

from letup.core.verdict import NOT_A_LIMIT, SUCCESS, TRANSIENT, FailureVerdict, Success, Throttled
from letup.simulation.engine.call import Response, SimCall
from letup.simulation.results.metrics import Metrics
from letup.simulation.servers.limiters import FixedWindow, ServerLimiter


@dataclass(kw_only=True)
class RefusingServer:
    """Answers with `failure` until `down_until`, and with `refusal` what a limiter refuses.

    Either takes `round_trip`. An attempt that takes longer than `gateway_timeout` gets a 504.
    With `sends_wait` a refusal has a true Retry-After, and with `sends_quota` a success has the
    RateLimit headers of the first limiter, a fixed window.
    """

    limiters: Sequence[ServerLimiter]
    latency: Callable[[float], float]
    round_trip: float
    down_until: float
    metrics: Metrics = field(default_factory=Metrics)
    failure: FailureVerdict = TRANSIENT
    refusal: FailureVerdict = TRANSIENT
    sends_wait: bool = False
    sends_quota: bool = False
    gateway_timeout: float = inf

    def serve(self, call: SimCall, now: float) -> tuple[float, Response]:
        self.metrics.arrivals.append(now)
        ends, response = self.respond(now)
        self.metrics.refused += isinstance(response, FailureVerdict)
        return ends, response

    def wait(self, now: float) -> float:
        """The seconds until the limiters would admit an attempt."""
        longest = 0.0
        for limiter in self.limiters:
            if (wait := limiter.wait(now)) > longest:
                longest = wait
        return longest

    def respond(self, now: float) -> tuple[float, Response]:
        if now < self.down_until:
            return now + self.round_trip, self.failure
        if (wait := self.wait(now)) > 0:
            for limiter in self.limiters:
                limiter.refused(now)
            return now + self.round_trip, Throttled(ceil(wait)) if self.sends_wait else self.refusal
        ends = now + self.latency(now)
        for limiter in self.limiters:
            limiter.admitted(now, ends)
        if ends > now + self.gateway_timeout:
            return now + self.gateway_timeout, NOT_A_LIMIT
        if self.sends_quota and isinstance(window := self.limiters[0], FixedWindow):
            return ends, Success(window.amount - window.used, ceil(window.resets_at - now))
        return ends, SUCCESS


class QueueingServer:
    """Starts `capacity` attempts a second in order of arrival, and none during its `stall`.

    Its queue has no end, and it cannot tell that a caller has left: that work is done for nobody.
    """

    def __init__(
        self, metrics: Metrics, *, capacity: float, latency: float, stall: tuple[float, float]
    ) -> None:
        self._arrivals = metrics.arrivals
        self._gap, self._latency = 1 / capacity, latency
        self._stalls, self._resumes = stall
        self._free = 0.0
        self.wasted = 0

    def serve(self, call: SimCall, now: float) -> tuple[float, Response]:
        self._arrivals.append(now)
        start = now if now > self._free else self._free
        if self._stalls <= start < self._resumes:
            start = self._resumes
        self._free = start + self._gap
        if (answered := start + self._latency) >= call.expires:
            self.wasted += 1
        return answered, SUCCESS
