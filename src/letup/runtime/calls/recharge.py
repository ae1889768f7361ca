"""Charges a running attempt for a request that its permit does not cover.

A charge covers one request that is sent at once. A prepaid request that is sent later, and each hop
of a redirect or of an authentication, waits for a new permit. That one needs no slot, and takes
over the attempt's cost and its verdict.
"""

from letup.core.limits.gcra import LATENESS
from letup.core.limits.limit import Demand, Permit, Rejected
from letup.core.limits.wait_queue import NEXT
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
    """Moves the outer attempt's charge to now, if the prepaid `attempt` is late for it."""
    limiter, old, state = attempt.limiter, attempt.charged_permit(), attempt.state
    assert limiter is not None
    assert old is not None
    if state.clock.time() <= old.started + LATENESS or not holds_back_requests(state, limiter):
        return old
    limiter.adjust(old, dict.fromkeys([REQUESTS, *(old.demand.amounts or ())], 0))
    attempt.pass_on_probe()
    return await _replace_charge(attempt, call, _FURTHER._replace(amounts=old.demand.amounts))


async def charge_further_request(
    attempt: AttemptScope, call: GuardedCall, limiter: LimiterBackend
) -> Permit | Rejected | None:
    """Charges one more request to `limiter`, which is another guard's for another origin."""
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
