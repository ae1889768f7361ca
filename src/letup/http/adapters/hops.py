"""Charges the hops of an attempt: its requests after the first, as for a redirect."""

from letup.guard import state_of
from letup.http.adapters.call import HttpCall
from letup.runtime.calls.attempt import GuardedAttempt
from letup.runtime.scope import innermost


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
        await attempt.wait_for_hop(state_of(request.adapter.guard_for(url)))
        request.start_time_limit()
