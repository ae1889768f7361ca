"""The local limits that apply while the store is unavailable."""

from collections.abc import Sequence
from math import inf
from random import random

from letup.core.limits.admission import AdmissionController
from letup.core.limits.limit import Demand, Permit, Rejected
from letup.policy import Policy
from letup.policy.quotas import Quota
from letup.store.protocol import Adjustment, BreakerOverride, Release, Reply, Retry
from letup.store.redis.scripts import RECHECK


class LocalFallback:
    """Enforces this process's share of the limits, and replies as the server would.

    Args:
        policy: The limits of the whole fleet.
        members: The number of processes that share them.
        last: The server's last reply.
        last_at: When that reply arrived.
        now: The current time.
    """

    def __init__(
        self, policy: Policy, members: int, last: Reply, last_at: float, now: float
    ) -> None:
        self._admission = AdmissionController(local_share(policy, members, last))
        carry_over(self._admission, members, last, last_at, now)

    def change(
        self, now: float, adjustments: Sequence[Adjustment], override: BreakerOverride | None
    ) -> None:
        """Applies real costs, and a change of the breaker by hand."""
        quotas, breaker = self._admission.quotas, self._admission.breaker
        for permit, real in adjustments:
            if quotas is not None and isinstance(permit.token, Permit):
                quotas.adjust(permit.token, real, now)
        if breaker is not None and override is not None:
            breaker.override(override.action, now + override.seconds)

    def reply(
        self,
        now: float,
        held: int,
        releases: Sequence[Release],
        retries: Sequence[Retry],
        demands: Sequence[Demand],
    ) -> Reply:
        """Answers a request. `held` is the number of slots in use after the releases."""
        admission = self._admission
        admission.in_flight = held
        for permit, verdict, _ in releases:
            if isinstance(permit.token, Permit):
                permit.free_retry = admission.release(permit.token, verdict, now, keep_slot=True)
        stops = [admission.allow_retry(now, *retry) for retry in retries]
        permits, answer = [], None
        for demand in demands:
            if not isinstance(answer := admission.try_acquire(now, demand), Permit):
                break
            answer.has_slot = False  # the session counts the slots
            permits.append(answer)
        breaker, gcra = admission.breaker, admission.gcra
        must_wait = isinstance(answer, float)
        return Reply(
            permits=permits,
            rejected=answer.retry_after if isinstance(answer, Rejected) else None,
            wait=min(answer - now, RECHECK) if isinstance(answer, float) else None,
            parked=must_wait and (answer == inf or bool(breaker and breaker.state == "half-open")),
            stops=[stop.name if stop else False for stop in stops],
            concurrency=admission.limit,
            rate=admission.rate,
            found_limit=admission.found_limit,
            next_start=gcra.check(Demand(), now, held) - now if gcra else -inf,
            paused=admission.paused_until - now,
            quotas=admission.quotas.levels(now) if admission.quotas else None,
            breaker=breaker.state if breaker else None,
            cooldown=breaker.until - now if breaker else -inf,
        )


def local_share(policy: Policy, members: int, last: Reply) -> Policy:
    """The limits of one process, in a fleet of `members`."""
    concurrency, rate, budget = last.concurrency, last.rate or policy.rate, policy.budget
    return policy.replace(
        concurrency=None if concurrency == inf else max(int(concurrency // members), 1),
        rate=rate and rate / members,
        burst=max(policy.burst // members, 1),
        quotas=tuple(_share_of(quota, members) for quota in policy.quotas or ()),
        budget=budget and {**vars(budget), "reserve": -(-budget.reserve // members)},
    )


def carry_over(
    admission: AdmissionController, members: int, last: Reply, last_at: float, now: float
) -> None:
    """Starts local limits from the rate, quotas, pause and breaker of the server's last reply."""
    if admission.adaptive is not None:
        admission.adaptive.pause(last_at + last.paused)
    if (gcra := admission.gcra) is not None:
        next_start = last_at + last.next_start
        if members > 1:  # all members lose the store at once, and must not start in step
            gcra.theoretical_arrival = max(now, next_start) + gcra.interval * random()
        else:
            gcra.theoretical_arrival = next_start + (gcra.burst - 1) * gcra.interval
    if admission.quotas is not None and last.quotas is not None:
        for name, bucket in admission.quotas.buckets.items():
            bucket.level, bucket.updated = last.quotas[name] / members, last_at
    if admission.breaker is not None and last.breaker not in (None, "closed"):
        admission.breaker.state, admission.breaker.until = "open", last_at + last.cooldown


def _share_of(quota: Quota, members: int) -> Quota:
    """A share of under one is a share of one in a longer period."""
    amount = max(quota.amount / members, min(quota.amount, 1))
    return Quota(quota.name, amount, quota.period * amount * members / quota.amount)
