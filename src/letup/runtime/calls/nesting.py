"""Finds the outer attempt of a call that a guard's attempt makes through the same guard.

The nested attempt names the outer one's permit as the `parent` of its demand, and the wait queue
lends it that slot. It is charged to the rate and reported to the breaker as any attempt is.

One nested attempt is *prepaid*: it runs on the outer attempt's charge, so that a guard around one
request of a client that shares it pays once. It must be the first in the outer attempt, and cost no
more. It must also be an HTTP request, or be nested only one deep, or a recursion would never pay.
"""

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


def try_prepay(attempt: AttemptScope, outer: list[AttemptScope], hooks: Hooks) -> bool:
    """Lets `attempt` run on the charge of the attempt around it, and returns whether it may."""
    if not (of_key := [it for it in outer if it.limiter is attempt.limiter]):
        return False
    same_key = of_key[0]
    limiter, parent, charged = same_key.limiter, same_key.permit, same_key.charged_permit()
    if limiter is None or parent is None or charged is None:
        return False
    with attempt.state.clock.lock:
        is_first = same_key.shared is None
        charge = same_key.shared or SharedCharge(limiter, charged, same_key.expires)
        same_key.shared = charge
    may_prepay = same_key.may_prepay and (hooks.is_request or parent.demand.parent is None)
    if is_first and may_prepay and same_key is outer[0] and _costs_no_more(attempt, same_key):
        charge.in_use, attempt.prepaid = True, charge
        attempt.permit = limiter.lend(parent)
        if attempt.permit is not None:
            return True
        charge.in_use, attempt.prepaid = False, None
    charge.report_soon()
    return False


def _costs_no_more(nested: AttemptScope, outer: AttemptScope) -> bool:
    paid, cost = outer.call.demand.amounts or {}, nested.call.demand.amounts or {}
    return all(amount <= paid.get(name, 0) for name, amount in cost.items())


def _ceiling_or_self(limiter: LimiterBackend | None) -> object:
    return getattr(limiter, "ceiling", None) or limiter
