"""The local limits that apply while the store is unavailable."""

from collections.abc import Callable
from math import inf
from random import random
from time import perf_counter

from letup.core.limits.admission import AdmissionController, Change
from letup.core.limits.charge import Entry
from letup.core.limits.quota import QuotaLimit
from letup.policy import Policy
from letup.policy.quotas import Quota
from letup.policy.units import PerPeriod, whole_amount_and_period
from letup.store.limiter.permit import Pending
from letup.store.storage import BreakerOverride, RetryCheck, StoreReply


def local_limits(
    policy: Policy,
    members: int,
    last: StoreReply,
    last_at: float,
    on_change: Callable[[Change], object],
) -> AdmissionController:
    """Makes one process's share of the limits, in the state of the store's last reply.

    Args:
        policy: The limits of the whole fleet.
        members: The number of processes that share them.
        last: The reply, whose rate, quotas, pause and breaker carry over.
        last_at: When it arrived.
        on_change: As for `AdmissionController`.
    """
    admission = AdmissionController(_share(policy, members, last), on_change)
    admission.pause.until = last_at + last.paused
    if (gcra := admission.gcra) is not None:
        next_start = last_at + last.next_start
        if members > 1:  # all members lose the store at once, and must not start in step
            gcra.theoretical_arrival = max(perf_counter(), next_start) + gcra.interval * random()
        else:
            gcra.theoretical_arrival = next_start + (gcra.burst - 1) * gcra.interval
    if admission.quotas is not None:
        admission.quotas.apply(_spent_before(admission.quotas, policy, last, last_at), last_at)
    if admission.breaker is not None and last.breaker not in (None, "closed"):
        admission.breaker.state, admission.breaker.until = "open", last_at + last.cooldown
    return admission


def spent_locally(
    local: AdmissionController, policy: Policy, last: StoreReply, last_at: float, offset: float
) -> list[Entry]:
    """What the local limits have charged, for a store whose clock is ahead by `offset`.

    `policy`, `last` and `last_at` are those that the limits were made from.
    """
    if (quotas := local.quotas) is None:
        return []
    now, before = perf_counter(), _spent_before(quotas, policy, last, last_at)
    quotas.apply([it._replace(amount=-it.amount) for it in before], now)
    return [it._replace(expiry=it.expiry + offset) for it in quotas.entries(now)]


def _spent_before(
    quotas: QuotaLimit, policy: Policy, last: StoreReply, last_at: float
) -> list[Entry]:
    """This process's share of what the fleet had spent. It may all be as recent as the reply."""
    entries = []
    for name, amount, _ in policy.quotas or ():
        window, left = quotas.windows[name], (last.quotas or {}).get(name, amount)
        entries.append(Entry(name, last_at + window.span, window.amount * (1 - left / amount)))
    return entries


def answer_locally(local: AdmissionController, pending: Pending) -> None:
    """Applies a message to the local limits. Those about the store's own permits mean nothing."""
    match pending.message:
        case RetryCheck(wait, free):
            pending.stop = local.allow_retry(perf_counter(), wait, free)
        case BreakerOverride(action, seconds) if local.breaker is not None:
            local.breaker.override(action, perf_counter() + seconds)
    pending.finish()


def _share(policy: Policy, members: int, last: StoreReply) -> Policy:
    """Divides the limits in force by the number of members."""
    concurrency, rate, budget = last.concurrency, last.rate or policy.rate, policy.budget
    if rate:
        amount, period = whole_amount_and_period(rate)
        rate = PerPeriod(amount / members, period)
    return policy.replace(
        concurrency=None if concurrency == inf else max(int(concurrency // members), 1),
        rate=rate,
        burst=max(policy.burst // members, 1),
        quotas=tuple(_share_of(quota, members) for quota in policy.quotas or ()),
        budget=budget and {**vars(budget), "reserve": -(-budget.reserve // members)},
    )


def _share_of(quota: Quota, members: int) -> Quota:
    """Divides a quota. A share of under one becomes a share of one in a longer period."""
    amount = max(quota.amount / members, min(quota.amount, 1))
    return Quota(quota.name, amount, quota.period * amount * members / quota.amount)
