"""How many calls can share a guard through an outage, and each keep the chance of a call alone.

The chances are those of one call's own waits. A breaker and a budget count the failures of all
calls together, and a limit makes calls wait for each other. So each gets a number of calls that it
is sure to leave alone, whenever they begin and whatever waits they draw:

- a breaker or a budget must have room for the most failures that those calls can have;
- waiting only moves attempts later, which is harmless if there is no deadline, or if it leaves room
  for the wait after the outage.
"""

from itertools import accumulate, chain, islice, takewhile
from math import ceil, floor, inf

from letup.core.adaptive.guarantees.outage import OUTAGE_WAIT
from letup.core.retry.backoff import cap_of
from letup.planning.assumptions import Assumptions
from letup.planning.outage import time_needed
from letup.planning.schedule import MAX_RETRIES
from letup.planning.waits import ranges
from letup.policy import Breaker, Budget, Policy

_ROUNDING = 1e-9


def most_callers(policy: Policy, assumptions: Assumptions) -> dict[str, int]:
    """The calls that each shared part of the guard leaves alone, unless that is any number."""
    if not assumptions.outage or policy.retries == 0:
        return {}
    found: dict[str, float] = {}
    if policy.breaker and not policy.breaker.wait:
        found["breaker"] = _under_breaker(policy, policy.breaker, assumptions)
    if policy.budget:
        found["budget"] = _under_budget(policy, policy.budget, assumptions)
    if policy.deadline is not None:
        found |= _under_deadline(policy, assumptions)
    # An adaptive limit gives a service up after this long, whatever retries are left.
    patience = max(OUTAGE_WAIT, (policy.retries or inf) * cap_of(policy) or inf)
    if policy.adaptive and assumptions.outage > patience:
        found["gives-up"] = 0
    if policy.max_waiting is not None:
        found["max_waiting"] = _under_max_waiting(policy, policy.max_waiting, assumptions)
    return {part: floor(callers) for part, callers in found.items() if callers < inf}


def may_queue(policy: Policy, assumptions: Assumptions) -> bool:
    """Whether calls may wait for a limit, for a time that grows with their number."""
    crowded = (policy.concurrency or inf) < (assumptions.callers or inf)
    return bool(crowded or policy.rate or policy.quotas or policy.adaptive)


def lacks_room(policy: Policy, assumptions: Assumptions) -> bool:
    """Whether the deadline is too near for the calls that a Retry-After or a breaker holds back."""
    found = most_callers(policy, assumptions)
    return any(
        found.get(part, inf) < (assumptions.callers or inf) for part in ("pause", "cooldown")
    )


def most_failures(policy: Policy, assumptions: Assumptions, span: float = inf) -> float:
    """The most attempts of one call that can fail in the outage, or in any `span` of it."""
    span = min(span, assumptions.outage or 0)
    shortest = (low for low, _ in ranges(policy, None, assumptions.client))
    starts = chain([0.0], accumulate(islice(shortest, _retries(policy))))
    failures = sum(1 for _ in takewhile(lambda start: start < span, starts))
    return inf if failures > MAX_RETRIES else failures


def _retries(policy: Policy) -> int:
    return MAX_RETRIES if policy.retries is None else min(policy.retries, MAX_RETRIES)


def _under_breaker(policy: Policy, breaker: Breaker, assumptions: Assumptions) -> float:
    """The calls that cannot open the breaker while one of them has a retry left."""
    each = most_failures(policy, assumptions)
    rate = breaker.failure_rate
    # Successes from before the outage count towards `min_calls`.
    opens_at = breaker.failures if rate is None else ceil(rate * breaker.min_calls - _ROUNDING)
    retried = min(each, policy.retries or inf)
    if retried < opens_at:
        return 1 + (opens_at - 1 - retried) // each
    # A call by itself is never rejected if its wait outlasts the cooldown.
    waits = ranges(policy, None, assumptions.client)
    shortest, _ = next(islice(waits, min(opens_at, MAX_RETRIES) - 1, None))
    return int(shortest >= breaker.cooldown)


def _under_budget(policy: Policy, budget: Budget, assumptions: Assumptions) -> float:
    """The calls whose retries fit in the reserve. The share that a call adds expires too soon."""
    each = min(most_failures(policy, assumptions, budget.window), policy.retries or inf)
    return budget.reserve // each


def _under_deadline(policy: Policy, assumptions: Assumptions) -> dict[str, float]:
    """The calls that each part which makes them wait cannot hold back past their deadline."""
    found: dict[str, float] = {}
    spare = min(_spare_time(policy, assumptions, after) for after in {None, assumptions.after})
    if _pause_is_too_long(policy, assumptions):
        found["pause"] = 1
    if spare < 0 and policy.breaker and policy.breaker.wait:
        found["cooldown"] = _under_breaker(policy, policy.breaker, assumptions)
    if policy.concurrency:
        found["concurrency"] = policy.concurrency
    if policy.rate:
        found["rate"] = max(spare, 0) * policy.rate
    return found | {part: 0 for part in ("quotas", "adaptive") if getattr(policy, part)}


def _under_max_waiting(policy: Policy, max_waiting: int, assumptions: Assumptions) -> float:
    """The calls that fit in the queue, or that never join it."""
    if policy.rate or policy.quotas or policy.adaptive or (policy.breaker and policy.breaker.wait):
        return max_waiting
    if assumptions.after:
        return max(max_waiting, 1)
    return max_waiting + (policy.concurrency or inf)


def _spare_time(policy: Policy, assumptions: Assumptions, after: float | None) -> float:
    """What is left of the deadline of a call whose longest wait begins as the outage ends."""
    needed = time_needed(policy, assumptions) + _longest_wait(policy, assumptions, after)
    return (policy.deadline or inf) * (1 + _ROUNDING) - needed


def _longest_wait(policy: Policy, assumptions: Assumptions, after: float | None) -> float:
    """The longest wait that can begin in the outage, if each failure has this Retry-After."""
    start = longest = 0.0
    for low, high in islice(ranges(policy, after, assumptions.client), _retries(policy)):
        start, longest = start + low, high
        if start >= (assumptions.outage or 0):
            break
    return longest


def _pause_is_too_long(policy: Policy, assumptions: Assumptions) -> bool:
    """Whether one call's Retry-After can move another's attempt, with no room in the deadline.

    It cannot if every wait is just the Retry-After, since the calls then keep in step.
    """
    after = assumptions.after
    if not after or assumptions.client or _longest_wait(policy, assumptions, after) <= after:
        return False
    return _spare_time(policy, assumptions, after) < 0
