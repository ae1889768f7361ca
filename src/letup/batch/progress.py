"""Takes a snapshot of a running batch, for the live view."""

from collections.abc import Callable, Collection
from heapq import nlargest
from math import inf
from typing import Any, NamedTuple

from letup.batch.counters import BatchCounters
from letup.batch.curl import BatchTransfer
from letup.batch.scheduling.origin import Origin
from letup.batch.scheduling.scheduler import Scheduler

SHOWN_ORIGINS = 5


class OriginProgress(NamedTuple):
    """One origin's state. `rate` and `limit` are `None` when they do not restrict it."""

    name: str
    left: int
    in_flight: int
    rate: float | None
    limit: int | None
    found_limit: str | None
    paused_for: float
    down_for: float | None
    proxy_failed: bool


class Progress(NamedTuple):
    """A run's state at one moment.

    `done` includes the received share of each row in flight. `complete` says that `rows` is final.
    """

    seconds: float
    rows: int
    complete: bool
    done: float
    outcomes: dict[str, int]
    bytes: int
    origins: list[OriginProgress]
    more_origins: int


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
    return Progress(
        seconds=counters.seconds,
        rows=counters.rows,
        complete=complete,
        done=counters.ended + sum(transfer.share for transfer in transfers),
        outcomes=dict(counters.outcomes),
        bytes=counters.bytes + sum(transfer.received for transfer in transfers),
        origins=[_of_origin(origin, now) for origin in sorted(busiest, key=lambda o: o.name)],
        more_origins=len(scheduler.origins) - len(busiest),
    )


def _of_origin(origin: Origin, now: float) -> OriginProgress:
    limiter, patience = origin.limiter, origin.patience
    return OriginProgress(
        name=origin.name,
        left=origin.load,
        in_flight=origin.in_flight,
        rate=limiter.rate,
        limit=int(limiter.limit) if limiter.limit < (limiter.policy.concurrency or inf) else None,
        found_limit=limiter.found_limit,
        paused_for=max(limiter.blocked_until() - now, 0),
        down_for=now - patience.since if patience.down else None,
        proxy_failed=origin.proxy_failed,
    )
