"""A drawn service as it answers requests, and the time that an ideal client takes."""

from dataclasses import dataclass, replace
from heapq import heapreplace
from math import ceil, inf
from random import Random

from letup.core.verdict import SUCCESS, TRANSIENT, Throttled
from letup.policy import Policy
from letup.simulation.servers.limiters import (
    ConnectionLimit,
    FixedWindow,
    ServerBucket,
    SlidingCounter,
    SlidingWindow,
)

BULK = Policy.preset("bulk")
BANS_ALLOWED = 2  # no client can learn an amount, and that it stays the same, with fewer
DELAY_STEP = 0.5  # the seconds added for each request past the amount
JITTER = 0.15  # the share of the network's delay that varies


@dataclass
class FirstRequestWindow(FixedWindow):
    """A fixed window that opens with the first request after the last one closed."""

    def wait(self, now):
        return self.resets_at - now if self.used >= self.amount else 0

    def admitted(self, now, ends):
        if now >= self.resets_at:
            self.resets_at, self.used = now + self.period, 0
        self.used += 1


def limiters_of(service):
    amount, period = service.amount, service.period
    fixed = FixedWindow(amount, period, service.phase * period)
    return {
        "bucket": [ServerBucket(service.rate, service.burst)],
        "fixed window": [fixed],
        "window from the first request": [FirstRequestWindow(amount, period, 0)],
        "sliding window": [SlidingWindow(amount, period)],
        "sliding window that counts refusals": [SlidingWindow(amount, period, True)],
        "sliding counter": [SlidingCounter(amount, period, _opened=-service.phase * period)],
        "window over a bucket": [fixed, ServerBucket(4 * service.rate, service.burst)],
        "delay by count": [FirstRequestWindow(amount, period, 0)],
        "connections": [ConnectionLimit(service.slots)],
    }.get(service.kind, [])


class Server:
    """One run of a service. `refusals` has the time of each request that its limit refused."""

    def __init__(self, service, seed=0):
        self.service, self.random = service, Random(f"server {seed}")
        self.limiters, self.refusals = limiters_of(service), []
        self._banned_until, self._workers = -inf, [0.0] * service.slots

    def travel(self):
        """The seconds for one way across the network."""
        return self.service.round_trip / 2 * (1 - JITTER + self.random.expovariate(1 / JITTER))

    def wait(self, now):
        return max((it.wait(now) for it in self.limiters), default=0)

    def respond(self, now):
        """Takes a request that arrives now. Returns when the response leaves, and its verdict."""
        service, wait = self.service, self.wait(now)
        if wait > 0 and now >= self._banned_until:
            self._banned_until = now + service.ban
        wait = max(wait, self._banned_until - now)
        if wait > 0 and service.kind != "delay by count":
            self.refusals.append(now)
            for limiter in self.limiters:
                limiter.refused(now)
            after = {"none": None, "true": ceil(wait), "one": 1}[service.retry_after]
            return now, Throttled(after) if service.status == 429 else TRANSIENT
        fails = self.random.random() < service.failures
        ends = now if fails else self._finish(now, wait > 0)
        for limiter in self.limiters:
            limiter.admitted(now, ends)
        if fails:
            return now, Throttled() if service.failure_status == 429 else TRANSIENT
        return ends, SUCCESS

    def _finish(self, now, delayed):
        service = self.service
        factor = self.random.lognormvariate(-(service.spread**2) / 2, service.spread)
        latency = service.latency * min(factor, 5)
        if delayed:
            return now + latency + DELAY_STEP * (self.limiters[0].used + 1 - service.amount)
        if service.kind != "queue":
            return now + latency
        ends = max(now, self._workers[0]) + latency
        heapreplace(self._workers, ends)
        return ends


def ideal_seconds(service):
    """The time of a client that knows the limiter, and starts each call as soon as that allows."""
    server, now = Server(replace(service, ban=0)), 0.0
    slots = service.slots if service.kind == "connections" else BULK.concurrency * service.clients
    free_at, left = [0.0] * slots, service.calls
    while left:
        now = max(now, free_at[0])
        while (wait := server.wait(now)) > 0:
            now += wait + 1e-9
        ends, verdict = server.respond(now)
        heapreplace(free_at, ends + service.round_trip)
        left -= verdict is SUCCESS
    return max(free_at) + BANS_ALLOWED * service.ban
