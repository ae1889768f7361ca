"""Charges a running attempt for a request that its permit does not cover.

A charge covers one request, and counts from when that is sent. If a guarded function works for a
while before its client sends the prepaid request, the charge is moved to that later time. If the
charge has expired by then, the request waits for a new permit, as each hop of a redirect or of an
authentication does. The new permit needs no slot, and takes over the attempt's cost and verdict.
"""

from math import inf

from letup.core.limits.gcra import LATENESS
from letup.core.limits.limit import Demand, Permit, Rejected
from letup.core.limits.quota import RATE, windows_of
from letup.core.limits.quota_window import JITTER
from letup.core.limits.wait_queue import NEXT
from letup.policy import Policy
from letup.policy.quotas import REQUESTS
from letup.runtime.backends.threads import THREADS
from letup.runtime.calls.attempt_scope import AttemptScope
from letup.runtime.calls.guarded_call import GuardedCall
from letup.runtime.limiters.backend import LimiterBackend
from letup.runtime.state import GuardState

_FURTHER = Demand(first=False, needs_slot=False, priority=NEXT, sheddable=False)


def holds_back_requests(state: GuardState, limiter: LimiterBackend) -> bool:
    """Whether it matters to the limits when a running attempt sends a request."""
    config = state.config
    has_rate = config.policy.rate or (config.ceiling and config.ceiling.rate)
    return bool(has_rate or config.quotas or limiter.snapshot().paused)


async def charge_late_request(attempt: AttemptScope, call: GuardedCall) -> Permit | Rejected | None:
    """Gives the permit on which the prepaid `attempt` may send its request now."""
    limiter, old, state = attempt.limiter, attempt.charged_permit(), attempt.state
    assert limiter is not None
    assert old is not None
    if (late := state.clock.time() - old.started) <= LATENESS:
        return old
    policies = filter(None, (state.config.policy, state.config.ceiling))
    if late < min(map(_lifetime, policies)) and not limiter.snapshot().paused:
        limiter.record_sent(old)
        return old
    limiter.adjust(old, dict.fromkeys([REQUESTS, *(old.demand.amounts or ())], 0))
    attempt.pass_on_probe()
    return await _replace_charge(attempt, call, _FURTHER._replace(amounts=old.demand.amounts))


async def charge_further_request(
    attempt: AttemptScope, call: GuardedCall, limiter: LimiterBackend
) -> Permit | Rejected | None:
    """Charges one more request to `limiter`: the attempt's own, or that of another origin."""
    if limiter is not attempt.limiter:
        answer = await limiter.acquire(call.loop or THREADS, _FURTHER, call.deadline)
        if isinstance(answer, Permit):
            limiter.release_nowait(answer, None)
        return answer
    old = attempt.charged_permit()
    assert old is not None
    moved = {name: cost for name, cost in (old.demand.amounts or {}).items() if name != REQUESTS}
    limiter.adjust(old, dict.fromkeys(moved, 0))
    limiter.release_nowait(old, None, keep_slot=True)
    return await _replace_charge(attempt, call, _FURTHER._replace(amounts=moved))


def _lifetime(policy: Policy) -> float:
    """For how long a charge surely counts in all the limits of a policy."""
    windows = windows_of(policy)
    if policy.rate and RATE not in windows:
        return 0.0
    return min((window.span for window in windows.values()), default=inf) - JITTER


async def _replace_charge(
    attempt: AttemptScope, call: GuardedCall, demand: Demand
) -> Permit | Rejected | None:
    assert attempt.limiter is not None
    answer = await attempt.limiter.acquire(call.loop or THREADS, demand, call.deadline)
    if isinstance(answer, Permit):
        if charge := attempt.prepaid or attempt.shared:
            charge.permit = answer
        else:
            attempt.renewed = answer
    return answer
