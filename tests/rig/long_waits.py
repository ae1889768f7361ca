"""Services that refuse every call for a long time, and batches against them in virtual time."""

import asyncio
from dataclasses import dataclass, field
from math import ceil, inf

import httpx

import letup
import letup.http.httpx
from letup.batch.counters import BatchCounters
from letup.batch.errors import TransferError
from letup.batch.options import BatchOptions
from letup.batch.progress import snapshot
from letup.batch.retries import Retries
from letup.batch.scheduling.job import BatchJob
from letup.batch.scheduling.scheduler import Scheduler
from letup.http import classify
from letup.http.statuses import classify_response

BULK = letup.Policy.preset("bulk")
URL = "http://api.test/"
LATENCY = 0.1


@dataclass
class Window:
    """Serves `amount` calls in each period. Its `hint` is "true", "false", "headers" or "none"."""

    period: float
    status: int = 429
    hint: str = "none"
    amount: int = 50
    requests: list = field(default_factory=list)
    opened: float = -inf
    used: int = 0

    def answer(self, now):
        self.requests.append(now)
        if now >= self.opened + self.period:
            self.opened, self.used = now, 0
        self.used += 1
        reset = int(self.opened + self.period - now) + 1  # so an hour may be 3601 s
        headers = {}
        if self.hint == "headers":
            left = max(self.amount - self.used, 0)
            headers = {"RateLimit-Remaining": str(left), "RateLimit-Reset": str(reset)}
        if self.used <= self.amount:
            return httpx.Response(200, headers=headers)
        if self.hint in ("true", "false"):
            headers = {"Retry-After": str(reset if self.hint == "true" else 1)}
        return httpx.Response(self.status, headers=headers)

    def ideal(self, calls):
        return (ceil(calls / self.amount) - 1) * self.period


@dataclass
class Outage:
    """Serves `served` calls, and then answers with `status` until the time `until`."""

    status: int = 502
    served: int = 20
    until: float = inf
    requests: list = field(default_factory=list)

    def answer(self, now):
        self.requests.append(now)
        is_up = len(self.requests) <= self.served or now >= self.until
        return httpx.Response(200 if is_up else self.status)


def respond(service, now):
    response = service.answer(now)
    response.request = httpx.Request("GET", URL)
    return response


def transport(service, clock):
    async def handle(request):
        response = service.answer(clock.now)
        await clock.asleep(LATENCY)
        return response

    return httpx.MockTransport(handle)


def caller(service, clock):
    """An async function that makes one call, and raises for a status that is a failure."""

    async def call(item=None):
        response = respond(service, clock.now)
        await clock.asleep(LATENCY)
        return response.raise_for_status().status_code

    return call


async def mapped(guard, fn, calls, **options):
    async with guard.amap(fn, range(calls), **options) as outcomes:
        return [outcome async for outcome in outcomes]


def through_guard(service, calls):
    """Returns the number of calls that succeeded, and the seconds that the batch took."""
    with letup.testing.virtual_time() as clock:
        guard = letup.Guard(BULK, on=classify)
        outcomes = asyncio.run(mapped(guard, caller(service, clock), calls))
        return sum(outcome.value == 200 for outcome in outcomes), clock.now


def through_client(service, calls):
    """As `through_guard`."""

    async def main():
        async with letup.http.httpx.AsyncClient(BULK, transport=transport(service, clock)) as http:
            gets = (http.get(URL) for _ in range(calls))
            return await asyncio.gather(*gets, return_exceptions=True)

    with letup.testing.virtual_time() as clock:
        responses = asyncio.run(main())
        return sum(getattr(it, "status_code", 0) == 200 for it in responses), clock.now


def through_guarded_client(service, calls):
    """As `through_guard`, for a mapped function whose client shares the map's guard."""

    async def main():
        guard = letup.Guard(BULK, on=classify)
        inner = transport(service, clock)
        async with letup.http.httpx.AsyncClient(guard=guard, transport=inner) as http:

            async def get(item):
                return (await http.get(URL)).raise_for_status().status_code

            return await mapped(guard, get, calls)

    with letup.testing.virtual_time() as clock:
        return sum(outcome.value == 200 for outcome in asyncio.run(main())), clock.now


@dataclass
class Row:
    origin: str = URL
    weight: int = 1


class Silent:
    """A command that leaves every decision to the batch."""

    def retrying(self, job, own_failure):
        pass

    def failed(self, job, cause):
        pass


def through_command(service, calls, patience=None, watch=None, **settings):
    """As `through_guard`, for the scheduler of `fetch` and `send`.

    `watch` gets the time and the origin's progress whenever no request is in flight.
    """
    options = BatchOptions(BULK.replace(**settings), patience=patience)
    scheduler = Scheduler(options, Row, lambda _, *rest: BatchJob(*rest))
    counters = BatchCounters((), 0)
    retries, running, now, served = Retries(Silent(), scheduler, counters, print), [], 0.0, 0
    for _ in range(calls):
        scheduler.add(Row())
    while True:
        while running and running[0][0] <= now:
            _, job, verdict = running.pop(0)
            scheduler.record_answer(job.origin, now)
            if verdict:
                retries.request_failed(job, TransferError("refused", verdict), now)
            else:
                scheduler.release(job, verdict, now)
                scheduler.end(job)
                served += 1
        scheduler.run_timers(now)
        while turn := scheduler.next(now):
            job, admitted = turn
            if admitted:
                response = service.answer(now)
                verdict = classify_response(response.status_code, dict(response.headers))
                running.append((now + LATENCY, job, verdict))
            else:
                retries.denied(job)
        if not scheduler.origins:
            scheduler.close()
            return served, now
        if watch and not running:
            watch(now, snapshot(counters, scheduler, (), True, now).origins[0])
        now = min(scheduler.next_timer(), running[0][0] if running else inf)
        assert now < inf
