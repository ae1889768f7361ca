"""Takes a snapshot of a running batch, for the live view."""

from collections.abc import Callable, Collection
from heapq import nlargest
from math import inf
from typing import Any, NamedTuple

from letup.batch.counters import BatchCounters
from letup.batch.curl import BatchTransfer
from letup.batch.scheduling.origin import Origin
from letup.batch.scheduling.scheduler import Scheduler
from letup.batch.time_left import least_time
from letup.core.limits.limit import Amounts
from letup.core.limits.quota import costs_of
from letup.policy.quotas import REQUESTS, Quota
from letup.policy.units import whole_amount_and_period

SHOWN_ORIGINS = 5
PROBE = "next probe"
_SHORTEST_RUN = 2.0  # seconds; a shorter run of failures is part of finding any limit


class OriginProgress(NamedTuple):
    """One origin's state. `rate` and `limit` are `None` when they do not restrict it.

    `waits_for` is what holds back its next request, such as "quota requests=10/d" or `PROBE`, and
    `wait` the seconds until that ends. While it fails every request, `down_for` is how long it has,
    `limited` whether that may be its limit, and `gives_up_in` what is left of the patience.
    """

    name: str
    left: int
    in_flight: int
    rate: float | None
    limit: int | None
    found_limit: str | None
    paused_for: float
    down_for: float | None
    limited: bool
    gives_up_in: float | None
    proxy_failed: bool
    waits_for: str | None
    wait: float


class Progress(NamedTuple):
    """A run's state at one moment.

    `done` includes the received share of each row in flight. `complete` says that `rows` is final.
    `least_left` is the least time left under the limits. `figures` add, say, the cost so far.
    """

    seconds: float
    rows: int
    complete: bool
    done: float
    outcomes: dict[str, int]
    bytes: int
    origins: list[OriginProgress]
    more_origins: int
    least_left: float
    figures: list[str]


ProgressCallback = Callable[[Progress], object]


def snapshot(
    counters: BatchCounters[Any],
    scheduler: Scheduler[Any, Any],
    transfers: Collection[BatchTransfer],
    complete: bool,
    now: float,
) -> Progress:
    """The state of a run that has these transfers in flight."""
    busiest = nlargest(SHOWN_ORIGINS, scheduler.origins.values(), key=lambda origin: origin.load)
    queued = sum(origin.load for origin in scheduler.origins.values())
    # With several origins, every row is queued at once.
    unread = max(counters.rows - counters.ended - queued, 0) * (len(scheduler.origins) == 1)
    each = counters.amounts_each()
    times = [least_time(it, it.load - it.in_flight + unread, each, now) for it in busiest]
    return Progress(
        seconds=counters.seconds,
        rows=counters.rows,
        complete=complete,
        done=counters.ended + sum(transfer.share for transfer in transfers),
        outcomes=dict(counters.outcomes),
        bytes=counters.bytes + sum(transfer.received for transfer in transfers),
        origins=[_of_origin(it, unread, now) for it in sorted(busiest, key=lambda it: it.name)],
        more_origins=len(scheduler.origins) - len(busiest),
        least_left=max(times, default=0),
        figures=counters.figures(),
    )


def _of_origin(origin: Origin, unread: int, now: float) -> OriginProgress:
    limiter, patience = origin.limiter, origin.patience
    waits_for, wait = _wait_for_server(origin, now)
    if (stated := _wait_for_stated_limit(origin, now))[1] > wait + 1:
        waits_for, wait = stated
    probing = waits_for == PROBE
    return OriginProgress(
        name=origin.name,
        left=origin.load + unread,
        in_flight=origin.in_flight,
        rate=limiter.rate,
        limit=int(limiter.limit) if limiter.limit < (limiter.policy.concurrency or inf) else None,
        found_limit=limiter.found_limit,
        paused_for=max(limiter.blocked_until() - now, 0),
        down_for=max(now - patience.since, 0) if probing or patience.down else None,
        limited=patience.limited,
        gives_up_in=max(patience.runs_out_at - now, 0) if probing else None,
        proxy_failed=origin.proxy_failed,
        waits_for=waits_for,
        wait=wait,
    )


def _wait_for_server(origin: Origin, now: float) -> tuple[str | None, float]:
    """What the server's own answers make the next request wait for, if anything, and how long."""
    limiter, patience = origin.limiter, origin.patience
    if origin.load == origin.in_flight or patience.may_be_dead:
        return None, 0
    probe_at = max(limiter.held_until, patience.until if patience.state == "open" else -inf)
    if limiter.paused_until > max(now, probe_at - 1):
        return "server's limit", limiter.paused_until - now
    due = max(probe_at, limiter.blocked_until())
    failing = patience.since + _SHORTEST_RUN < max(due, now)
    if failing and (due > now or patience.state != "closed"):
        return PROBE, max(due - now, 0)
    return ("server's limit", due - now) if due > now else (None, 0)


def _wait_for_stated_limit(origin: Origin, now: float) -> tuple[str | None, float]:
    """Which stated limit holds back the origin's next request, if any, and for how long."""
    policy, demand = origin.limiter.policy, origin.next_demand
    if not ((policy.rate or policy.quotas) and (origin.rows.length or origin.queue.demands)):
        return None, 0
    due = origin.local.ready_at(now, demand)
    levels: list[Amounts | None] = [origin.quotas.levels(now) if origin.quotas else None]
    if origin.shared:
        due = max(due, origin.shared.due_at(now, demand))
        levels.append(origin.shared.snapshot(now).quotas)
    if origin.patience.down or not now < due < inf:
        return None, 0
    for quota in policy.quotas or ():
        cost = min(costs_of(demand, [quota.name])[quota.name], quota.amount)
        if any(left[quota.name] < cost for left in levels if left):
            return f"quota {quota.name}={quota.text}", due - now
    if not policy.rate:
        return None, 0
    return f"rate of {Quota(REQUESTS, *whole_amount_and_period(policy.rate)).text}", due - now
