"""Works out how long some more requests take at least, under the limits that are known."""

from collections.abc import Iterator
from math import ceil, inf
from time import perf_counter
from typing import Any

from letup.batch.scheduling.origin import Origin
from letup.batch.scheduling.scheduler import Scheduler
from letup.core.limits.limit import Amounts
from letup.policy.quotas import REQUESTS


def least_time(origin: Origin, requests: float, each: Amounts, now: float) -> float:
    """The seconds until the last of the requests may start. `each` has a request's tokens."""
    stated, found = _by_stated(origin, requests, each, now), _by_found(origin, requests)
    return max([0.0, *stated, *found])


def projected_time(
    scheduler: Scheduler[Any, Any], requests: int, each: Amounts, latency: float
) -> float:
    """The seconds that more requests would take, if they were shared between the same origins."""
    origins, now = scheduler.known_origins(), perf_counter()
    share, times = requests / max(len(origins), 1), [latency]
    for origin in origins:
        learned = origin.learned if origin.limiter.found_limit else None
        slots = min(origin.limiter.policy.concurrency or inf, (learned and learned.slots) or inf)
        times += [share / slots * latency, least_time(origin, share, each, now) + latency]
    return max(times)


def _by_stated(origin: Origin, requests: float, each: Amounts, now: float) -> Iterator[float]:
    policy = origin.limiter.policy
    if policy.rate:
        yield (requests - policy.burst) / policy.rate
    in_store = origin.shared.snapshot(now).quotas if origin.shared else None
    for name, amount, period in policy.quotas or ():
        needed = requests * each.get(name, name == REQUESTS)
        periods = max(ceil(needed / amount) - 1, 0)
        first = needed - periods * amount  # what must fit before whole periods follow
        if origin.quotas:
            yield periods * period + max(origin.quotas.windows[name].ready_at(first) - now, 0)
        if in_store:
            yield (periods + (first > in_store[name])) * period


def _by_found(origin: Origin, requests: float) -> Iterator[float]:
    if origin.limiter.found_limit and (limit := origin.learned) and limit.kind:
        yield (requests - (limit.amount - limit.spent)) * limit.period / limit.amount
    # The headers state a bucket long before it runs low, as in a short trial.
    for bucket in origin.local.adaptive.estimator.buckets.models if origin.local.adaptive else ():
        yield bucket.time_for(requests)
