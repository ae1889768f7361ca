"""Charges the hops of an attempt: its requests after the first, as for a redirect."""

from letup.core.limits.limit import Rejected
from letup.core.retry.state import StopReason
from letup.errors import DeadlineExceeded
from letup.guard import state_of
from letup.http.adapters.call import HttpCall
from letup.runtime.calls.attempt import GuardedAttempt
from letup.runtime.calls.guarded_call import circuit_open
from letup.runtime.calls.recharge import charge_further_request, holds_back_requests
from letup.runtime.calls.stopped_timeouts import timeouts_stopped
from letup.runtime.scope import fixed_deadline, innermost
from letup.runtime.state import GuardState


async def before_hop(url: object) -> None:
    """As `charge_hop`, for a client that reports an attempt's first request too."""
    if isinstance(attempt := innermost.get(), GuardedAttempt):
        if attempt.has_sent:
            await charge_hop(url)
        attempt.has_sent = True


async def charge_hop(url: object) -> None:
    """Waits until the guard of `url` allows the running attempt one more request."""
    attempt = innermost.get()
    if not (isinstance(attempt, GuardedAttempt) and attempt.open):
        return
    if isinstance(request := attempt.call.hooks, HttpCall):
        await _wait_for_permit(attempt, state_of(request.adapter.guard_for(url)))
        request.start_time_limit()


async def _wait_for_permit(attempt: GuardedAttempt, state: GuardState) -> None:
    """Waits for the limits of `state`. Timeouts stop meanwhile."""
    call, clock = attempt.call, state.clock
    limiter = state.limiter_for(call.key)
    if limiter is None or not holds_back_requests(state, limiter):
        return
    with timeouts_stopped(call, attempt, clock):
        answer = await charge_further_request(attempt, call, limiter)
    if answer is None:
        error = DeadlineExceeded("the deadline leaves no time for the next request")
        error._expired = fixed_deadline(attempt)
        raise error
    if isinstance(answer, Rejected):
        reason = StopReason.OUTAGE if answer.outage else StopReason.BREAKER
        raise circuit_open(reason.value, call.attempts, answer)
