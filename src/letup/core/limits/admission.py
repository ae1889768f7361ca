"""Decides whether an attempt may start now, by combining all the limits of one service.

Nothing is reserved ahead. A demand is either granted at this instant or given a time to try again,
so the limits hold for the moments at which attempts really start.
"""

from collections.abc import Callable
from math import inf
from typing import Any

from letup.core.adaptive.sample import LimitChange
from letup.core.limits.adaptive import AdaptiveLimit
from letup.core.limits.breaker import BreakerState, CircuitBreaker
from letup.core.limits.budget import RetryBudget
from letup.core.limits.charge import LONGEST_CONNECT
from letup.core.limits.concurrency import ConcurrencyLimit
from letup.core.limits.gcra import Gcra, interval_of
from letup.core.limits.limit import FIRST, Amounts, Demand, Limit, Permit, Rejected, ignore
from letup.core.limits.patience import Patience
from letup.core.limits.pause import Pause
from letup.core.limits.quota import QuotaLimit, windows_of
from letup.core.retry.state import StopReason
from letup.core.verdict import Verdict
from letup.policy import Policy

Change = BreakerState | LimitChange


class AdmissionController:
    """Grants and takes back the permits of one service.

    `on_change` is called when the breaker changes state, and when the adaptive limit moves.
    `extra` is a limit that the policy does not describe. With `patience`, calls wait out an outage.
    `in_store` says that the attempts are other processes', which correct their own charges.
    """

    is_shared = False
    """Whether other processes may have attempts running under the same quotas."""

    def __init__(
        self,
        policy: Policy,
        on_change: Callable[[Change], object] = ignore,
        extra: Limit | None = None,
        patience: Patience | None = None,
        in_store: bool = False,
    ) -> None:
        self.policy = policy
        self.in_flight = 0
        self.concurrency = ConcurrencyLimit(policy.concurrency or inf)
        self.gcra = Gcra(interval_of(policy.rate), policy.burst) if policy.rate else None
        self.quotas = QuotaLimit(windows, in_store) if (windows := windows_of(policy)) else None
        self.pause = Pause(policy)
        self.adaptive = AdaptiveLimit(policy, on_change) if policy.adaptive else None
        self.breaker = CircuitBreaker(policy.breaker, on_change) if policy.breaker else None
        self.budget = RetryBudget(policy.budget) if policy.budget else None
        self.patience = patience
        # The adaptive limit is released first: what it calls overload is no sign of an outage.
        limits = (
            self.concurrency,
            self.gcra,
            self.quotas,
            self.pause,
            self.adaptive,
            self.breaker,
            self.budget,
            patience,
            extra,
        )
        self.limits: list[Limit] = [limit for limit in limits if limit is not None]
        self._checks = _overridden(self.limits, "check")
        self._commits = _overridden(self.limits, "commit")
        self._releases = _overridden(self.limits, "release")

    @property
    def limit(self) -> float:
        """The attempts now allowed in flight; infinite for no limit."""
        return self.adaptive.params.concurrency if self.adaptive else self.concurrency.slots

    @property
    def rate(self) -> float | None:
        """The starts per second now allowed; `None` for no limit."""
        return (self.adaptive and self.adaptive.describe().rate) or self.policy.rate

    @property
    def found_limit(self) -> str | None:
        """The service's limit in words, if the adaptive limit has found it."""
        return self.adaptive.describe().found_limit if self.adaptive else None

    @property
    def retry_priority(self) -> int:
        """1 if retries go before new calls, -1 if they go after them, and otherwise 0."""
        if self.adaptive is None:
            return 0
        prefers_retries = self.adaptive.estimator.own.prefers_retries
        return 1 if prefers_retries else -self.adaptive.params.holds_only_retries

    @property
    def paused_until(self) -> float:
        """The end of the pause that the server asked for."""
        return max(self.pause.until, self.adaptive.params.paused_until if self.adaptive else -inf)

    @property
    def held_until(self) -> float:
        """As for `AdaptiveLimit`."""
        return self.adaptive.held_until if self.adaptive else -inf

    def blocked_until(self) -> float:
        """The end of the server's pause or of the open breaker's cooldown, whichever is later."""
        return max(self.paused_until, self.breaker.until) if self.breaker else self.paused_until

    def rejection(self, now: float) -> Rejected | None:
        """The answer that every demand gets while the breaker is open, or the service is down."""
        if self.patience and (rejected := self.patience.rejection(now)):
            return rejected
        if self.breaker and (rejected := self.breaker.rejection(now)):
            return rejected
        return self.adaptive.rejection(now) if self.adaptive else None

    def ready_at(self, now: float, demand: Demand = FIRST) -> float:
        """When `try_acquire` would grant or reject the demand, if nothing else happened."""
        if self.rejection(now):
            return now
        return max(now, *[check(demand, now, self.in_flight) for check in self._checks])

    def would_miss_deadline(self, now: float, deadline: float, demand: Demand = FIRST) -> bool:
        """Whether waiting is pointless, even if the running attempts end at once and refund all."""
        ready_at = self.ready_at(now, demand)
        may_refund = self.in_flight or self.is_shared
        if (quotas := self.quotas) is not None and may_refund and ready_at > now:
            others = (it for it in self.limits if it is not quotas)
            ready_at = max(
                quotas.check(demand._replace(amounts=None), now, 0) - LONGEST_CONNECT,
                *[it.check(demand, now, self.in_flight) for it in others],
            )
        probing = self.breaker is not None and self.breaker.state == "half-open"
        return now >= deadline or (not probing and deadline <= ready_at < inf)

    def try_acquire(self, now: float, demand: Demand = FIRST) -> Permit | Rejected | float:
        """Grants the demand, rejects it, or returns the time at which to try again.

        That time is infinite when only a release can help. Any release may bring it forward.
        """
        in_flight = self.in_flight
        if demand.parent is not None and self.quotas is not None:
            self.quotas.expect_warm(now)
        for check in self._checks:
            if now < check(demand, now, in_flight):
                return self._deny(demand, now)
        permit = Permit(demand, now, in_flight + demand.needs_slot)
        if demand.peek:
            permit.has_slot, permit.reported = False, True
            return permit
        for commit in self._commits:
            commit(permit)
        self.in_flight += permit.has_slot  # last, so that an interrupt cannot leak the slot
        return permit

    def wait_until(self, ready_at: float) -> None:
        """Notes the time that a caller waits for, so that it is charged from when it was due."""
        if self.gcra is not None:
            self.gcra.due = ready_at
        if self.adaptive is not None:
            self.adaptive.backlogged = ready_at == self.adaptive.next_start

    def stop_waiting(self) -> None:
        """Notes that the last waiter has left, so that the next gets no credit for lateness."""
        self.wait_until(inf)

    def release(
        self, permit: Permit, verdict: Verdict, now: float, keep_slot: bool = False
    ) -> bool:
        """Ends an attempt, and returns True if its retry is free of `retries` and the budget.

        With `keep_slot`, the slot stays taken until the permit is released again. Only the first
        release's verdict counts, and the slot is freed once.
        """
        if permit.has_slot and not keep_slot:
            permit.has_slot = False
            self.in_flight -= 1
        if not permit.reported:
            permit.reported = True
            others = self.in_flight - permit.has_slot
            for release in self._releases:
                release(permit, verdict, now, others)
        return permit.overload

    def record_sent(self, permit: Permit, now: float) -> None:
        """Counts an attempt from now, since its request leaves only now."""
        if self.quotas is not None:
            self.quotas.record_sent(permit, now)

    def adjust(self, permit: Permit, real: Amounts, now: float) -> None:
        """Replaces what an attempt took from the quotas with its `real` cost."""
        if self.quotas is not None:
            self.quotas.adjust(permit, real, now)

    def allow_retry(self, now: float, wait: float, free_retry: bool = False) -> StopReason | None:
        """Charges the budget for a retry due after `wait`, or returns why there may be none."""
        if self.breaker and self.breaker.state == "open" and self.breaker.rejection(now + wait):
            return StopReason.BREAKER
        if self.budget and not free_retry and not self.budget.spend(now):
            return StopReason.BUDGET
        return None

    def idle(self, now: float) -> bool:
        """Whether the controller can be dropped, and created again later, with no limit broken."""
        return not self.in_flight and all(limit.idle(now) for limit in self.limits)

    def _deny(self, demand: Demand, now: float) -> Rejected | float:
        self.wait_until(ready_at := float(self.ready_at(now, demand)))
        return self.rejection(now) or ready_at


def _overridden(limits: list[Limit], step: str) -> list[Callable[..., Any]]:
    """The limits' methods for one step, without those that do nothing: every attempt runs them."""
    return [
        getattr(it, step) for it in limits if getattr(type(it), step) is not getattr(Limit, step)
    ]
