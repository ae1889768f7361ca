"""The kinds of limiter that services run, for `letup simulate limit`, tests and benchmarks."""

from collections.abc import Callable
from dataclasses import dataclass
from heapq import heapreplace
from math import inf
from random import Random

from letup.core.verdict import TRANSIENT, FailureVerdict, Throttled
from letup.simulation.servers.basic import RefusingServer
from letup.simulation.servers.limiters import (
    ConnectionLimit,
    FixedWindow,
    RandomRefusals,
    ServerBucket,
    ServerLimiter,
    SlidingCounter,
    SlidingWindow,
)

KINDS = {
    "bucket": "takes {limits}, {latency} each, and refuses the rest",
    "bucket-503": "takes {limits}, {latency} each, and answers the rest with a bare 503",
    "bucket-changing": "takes {limits}, but only a quarter of that for every other {period}",
    "window": "takes {amount} in each fixed window of {period}, and refuses the rest",
    "window-retry-after": "takes {amount} in each window of {period}, then sends Retry-After",
    "window-headers": "takes {amount} in each window of {period}, and says so in its headers",
    "window-ban": "takes {amount} in each window of {period}, and bans for 6 windows after more",
    "window-delay": "takes {amount} in each window of {period}, then delays each by 1 s more",
    "sliding": "takes {amount} in any {period}, and refuses the rest",
    "sliding-counts-refusals": "takes {amount} in any {period}, and counts refused ones too",
    "sliding-counter": "takes about {amount} in any {period}, counted as HAProxy does",
    "connections": "takes {limits}, {latency} each, and refuses the rest",
    "connections-503": "takes {limits}, {latency} each, and answers the rest with a bare 503",
    "queue": "serves {limits}, {latency} each, and answers 504 to what has queued for too long",
    "random-429": "has no limit, but answers 429 to 2% of attempts at random",
    "random-503": "has no limit, but answers 503 to 10% of attempts at random",
    "uneven": "has no limit, but takes up to 10 times its usual {latency} for some attempts",
    "slower": "has no limit, but after 5 s takes 4 times its usual {latency} at any load",
}
"""Each kind's description, to follow "a server that"."""


@dataclass(frozen=True)
class ServerSpec:
    """A kind of limiter and its figures. Each latency varies by up to `spread` of itself."""

    kind: str
    latency: float
    round_trip: float
    capacity: float | None = None
    bucket: int | None = None
    connections: int | None = None
    period: float | None = None
    retry_after: float | None = None
    outage: float = 0.0
    spread: float = 0.0

    @property
    def amount(self) -> int:
        return max(round((self.capacity or 0) * (self.period or 0)), 1)

    def build(self, random: Random) -> RefusingServer:
        refusal: FailureVerdict = (
            TRANSIENT if self.kind.endswith("503") else Throttled(self.retry_after)
        )
        return RefusingServer(
            limiters=self._limiters(random),
            latency=self._service_time(random),
            round_trip=self.round_trip,
            down_until=self.outage,
            refusal=refusal,
            sends_wait=self.kind in ("window-retry-after", "window-headers"),
            sends_quota=self.kind == "window-headers",
            gateway_timeout=5 * self.latency if self.kind == "queue" else inf,
        )

    def _limiters(self, random: Random) -> list[ServerLimiter]:
        kind, period = self.kind, self.period or inf
        limiters: list[ServerLimiter] = []
        if kind == "window-delay":
            return []
        if kind.startswith("window"):
            ban = 6 * period if kind == "window-ban" else 0
            limiters.append(FixedWindow(self.amount, period, random.uniform(0, period), ban))
        elif kind == "sliding-counter":
            limiters.append(SlidingCounter(self.amount, period))
        elif kind.startswith("sliding"):
            limiters.append(SlidingWindow(self.amount, period, kind != "sliding"))
        elif kind.startswith("random"):
            limiters.append(RandomRefusals(0.02 if kind == "random-429" else 0.1, random))
        elif self.capacity:
            limiters.append(ServerBucket(self.capacity, self.bucket or 1, period))
        if self.connections and kind != "queue":
            limiters.append(ConnectionLimit(self.connections))
        return limiters

    def _service_time(self, random: Random) -> Callable[[float], float]:
        workers_free_at = [0.0] * (self.connections or 0) if self.kind == "queue" else []
        window = FixedWindow(self.amount, self.period or inf, resets_at=self.period or inf)

        def service_time(now: float) -> float:
            seconds = self.latency
            if self.spread:
                seconds *= 1 + random.uniform(-self.spread, self.spread)
            if self.kind == "uneven":
                seconds *= min(random.lognormvariate(-0.5, 1), 10)
            elif self.kind == "slower" and now > 5:
                seconds *= 4
            elif self.kind == "window-delay":
                window.wait(now)  # opens a new window when one is due
                window.admitted(now, now)
                seconds += max(window.used - window.amount, 0)
            elif workers_free_at:
                seconds += max(workers_free_at[0] - now, 0)
                heapreplace(workers_free_at, now + seconds)
            return seconds

        return service_time
