"""What an attempt shares with those that it makes through the same guard: slot, charge, verdict.

The nested attempt names the outer one's permit as the `parent` of its demand, and the wait queue
lends it that slot. It is charged to the rate and reported to the breaker as any attempt is.

The one exception is *prepaid*: an HTTP client's request that is the first nested attempt, and costs
no more than the outer one. The outer attempt is then taken to be that request, and they pay once.
"""

from letup.core.call import for_limits
from letup.core.limits.limit import Demand
from letup.core.limits.wait_queue import NEXT
from letup.core.verdict import FailureVerdict, Throttled, Verdict
from letup.runtime.calls.attempt_scope import AttemptScope, enclosing_attempts
from letup.runtime.calls.hooks import NO_HOOKS, Hooks
from letup.runtime.calls.shared_charge import SharedCharge
from letup.runtime.limiters.backend import LimiterBackend


def outer_attempts(limiter: LimiterBackend, hooks: Hooks = NO_HOOKS) -> list[AttemptScope]:
    """The enclosing attempts that have a slot of `limiter` or of its ceiling, innermost first.

    A stream counts only for the task or thread that reads it, which would otherwise wait for
    itself, and only for calls that keep no slot after they return.
    """
    attempts = enclosing_attempts(streams=not hooks.holds_slot, only_read_here=True)
    return [it for it in attempts if _ceiling_or_self(it.limiter) is _ceiling_or_self(limiter)]


def try_prepay(request: AttemptScope, outer: AttemptScope) -> bool:
    """Lets a request run on the charge of the attempt around it, and returns whether it may."""
    limiter, parent = outer.limiter, outer.permit
    if limiter is not request.limiter or limiter is None or parent is None:
        return False
    with request.state.clock.lock:
        if outer.has_nested or not (outer.may_prepay and _costs_no_more(request, outer)):
            return False
        outer.has_nested = True
        outer.shared = request.prepaid = SharedCharge(limiter, parent, outer.expires)
    request.permit = limiter.lend(parent)
    if request.permit is None:
        request.prepaid.in_use, request.prepaid = False, None
    return request.permit is not None


def nested_demand(demand: Demand, outer: list[AttemptScope]) -> Demand:
    """Tells the outer attempts of a nested one that pays for itself, and returns its demand.

    The first goes ahead of the queue. Behind a batch of outer calls that have yet to start, it
    would use up its own outer attempt's timeout.
    """
    priority = demand.priority if outer[0].has_nested else NEXT
    for attempt in outer:
        attempt.has_nested = True
        if attempt.shared is not None:
            attempt.shared.report_soon()
        else:
            attempt.pass_on_probe()
    return demand._replace(parent=outer[0].permit, priority=priority)


def report_shared(attempt: AttemptScope, limiter: LimiterBackend, verdict: Verdict) -> None:
    """Reports the verdict of an attempt that does not just run on its own permit."""
    if attempt.prepaid is not None:
        attempt.prepaid.end_use(verdict)
    elif (permit := attempt.charged_permit()) is not None:
        limiter.release_nowait(permit, own_verdict(attempt, verdict), keep_slot=True)
        if attempt.shared is not None:
            attempt.shared.report_soon()  # the request may be in a task that outlives this


def own_verdict(attempt: AttemptScope, verdict: Verdict) -> Verdict:
    """What the limits learn from an attempt that those nested in it have not told them."""
    failed = isinstance(verdict, FailureVerdict)
    if attempt.shared is not None:
        return verdict if failed or attempt.shared.success is None else attempt.shared.success
    if attempt.has_nested and (attempt.nested_failed or not failed):
        return if_pause(verdict)
    return verdict


def if_pause(verdict: Verdict) -> Verdict:
    """Gives the verdict only if it asks for a pause, which counts whoever hears it."""
    return for_limits(verdict) if isinstance(verdict, Throttled) and verdict.after else None


def _costs_no_more(nested: AttemptScope, outer: AttemptScope) -> bool:
    paid, cost = outer.call.demand.amounts or {}, nested.call.demand.amounts or {}
    return all(amount <= paid.get(name, 0) for name, amount in cost.items())


def _ceiling_or_self(limiter: LimiterBackend | None) -> object:
    return getattr(limiter, "ceiling", None) or limiter
