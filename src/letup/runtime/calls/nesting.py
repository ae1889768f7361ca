"""Keeps the limits for calls that a guard's attempt makes through the same guard.

If such calls queued as usual, outer attempts could hold every slot and wait for them for ever. So
an attempt lends its slot to one nested attempt at a time, and the others queue for that slot or a
free one. Each is charged to the rate and reported to the breaker as any attempt is.

One nested attempt is *prepaid*: it runs on the outer attempt's permit, so that a guard around one
request of a client that shares it costs one charge. That is the first one inside an outermost call,
or a first one that is an HTTP request. If every level could pass its charge on, a recursive
function would never pay. Nor is an attempt prepaid if it costs more of a quota than the outer one.

An attempt of another key borrows only the ceiling's slot. A stream lends its slot only to plain
calls of the task or thread that reads it, which would otherwise wait for itself.
"""

from typing import Any

from letup.core.limits.limit import Amounts, Demand, Rejected
from letup.core.retry.state import StopReason
from letup.core.verdict import Failure, Verdict
from letup.runtime.backends import clocks
from letup.runtime.backends.base import Backend
from letup.runtime.backends.cancel_token import Cancelled, CancelToken, cancelled_by
from letup.runtime.calls.attempt_scope import AttemptScope, enclosing_attempts
from letup.runtime.calls.hooks import NO_HOOKS, Hooks
from letup.runtime.calls.loan import Loan
from letup.runtime.limiters.backend import LimiterBackend, LimiterSnapshot


def find_lender(limiter: LimiterBackend[Any], hooks: Hooks = NO_HOOKS) -> AttemptScope | None:
    """The innermost enclosing attempt with a permit of `limiter`, or else of its ceiling."""
    attempts = enclosing_attempts(streams=not hooks.holds_slot, only_read_here=True)
    for scope in attempts:
        if unnested(scope.limiter) is limiter:
            return scope
    if (ceiling := getattr(limiter, "ceiling", None)) is not None:
        for scope in attempts:
            if getattr(unnested(scope.limiter), "ceiling", None) is ceiling:
                return scope
    return None


def unnested(limiter: LimiterBackend[Any] | None) -> LimiterBackend[Any] | None:
    return limiter.shared if isinstance(limiter, NestedLimiter) else limiter


class NestedPermit(CancelToken):
    """What one nested attempt has or waits for: its own `permit`, and the slot of a `loan`."""

    permit: Any = None
    loan: Loan | None = None
    same_key = True

    @property
    def borrowing(self) -> bool:
        return self.loan is not None and self.loan.borrower is self

    @property
    def prepaid(self) -> bool:
        return self.loan is not None and self.loan.prepaid is self


class NestedLimiter:
    """The `LimiterBackend` of a nested call: the `shared` one, plus the outer attempt's slot."""

    def __init__(self, shared: LimiterBackend[Any], hooks: Hooks) -> None:
        self.shared, self._hooks = shared, hooks

    def try_acquire(self, backend: Backend, demand: Demand) -> None:
        return None

    async def acquire(
        self, backend: Backend, demand: Demand, deadline: float
    ) -> NestedPermit | Rejected | None:
        while True:
            nested = NestedPermit()
            try:
                self._request_slot(nested, demand)
                if nested.prepaid:
                    return nested
                try:
                    answer = await self._wait(nested, backend, demand, deadline)
                except Cancelled as cancelled:
                    if cancelled.token is not nested:
                        raise
                    if not nested.borrowing:
                        continue  # the outer attempt has ended, but one further out may lend
                    answer = await self._wait(nested, backend, demand, deadline)
                if nested.permit is None:
                    self.release_nowait(nested, None)
                    return answer
                return nested
            except BaseException:
                self.release_nowait(nested, None)
                raise

    async def acquire_if_free(self, backend: Backend, demand: Demand) -> NestedPermit | None:
        nested = NestedPermit()
        nested.permit = await self.shared.acquire_if_free(backend, demand)
        return None if nested.permit is None else nested

    def adjust(self, permit: NestedPermit, real: Amounts) -> None:
        if permit.permit is not None:
            self.shared.adjust(permit.permit, real)
        elif permit.loan is not None:
            permit.loan.limiter.adjust(permit.loan.permit, real)

    def release_nowait(
        self, permit: NestedPermit, verdict: Verdict, keep_slot: bool = False
    ) -> None:
        loan = permit.loan
        if permit.permit is not None:
            self.shared.release_nowait(permit.permit, verdict, keep_slot)
        elif loan is not None and permit.prepaid:
            if keep_slot or isinstance(verdict, Failure):
                loan.limiter.release_nowait(loan.permit, verdict, keep_slot=True)
            elif verdict is not None:
                loan.verdict = verdict
        if loan is not None and not keep_slot:
            loan.withdraw(permit)

    async def release(
        self, backend: Backend, permit: NestedPermit, verdict: Verdict, keep_slot: bool = False
    ) -> bool:
        try:
            if (loan := permit.loan) is not None and permit.prepaid:
                return await loan.limiter.release(backend, loan.permit, verdict, keep_slot=True)
            return await self.shared.release(backend, permit.permit, verdict, keep_slot)
        finally:
            if loan is not None and not keep_slot:
                loan.withdraw(permit)

    async def allow_retry(
        self, backend: Backend, wait: float, free_retry: bool
    ) -> StopReason | None:
        return await self.shared.allow_retry(backend, wait, free_retry)

    def snapshot(self) -> LimiterSnapshot:
        return self.shared.snapshot()

    def _request_slot(self, nested: NestedPermit, demand: Demand) -> None:
        while nested.loan is None and (lender := find_lender(self.shared, self._hooks)):
            assert lender.limiter is not None
            with clocks.current.lock:
                # A lender closes its scope and then looks for a loan, so one sees the other.
                lender.loan = lender.loan or Loan(lender.limiter, lender.permit)
                if lender.open:
                    nested.loan = lender.loan
                    nested.same_key = unnested(lender.limiter) is self.shared
                    nested.loan.request(nested, nested.same_key and self._is_paid(demand, lender))

    def _is_paid(self, demand: Demand, lender: AttemptScope) -> bool:
        paid = lender.call.demand.amounts or {}
        return (
            lender.may_prepay
            and (self._hooks.is_request or lender.limiter is self.shared)
            and all(amount <= paid.get(name, 0) for name, amount in (demand.amounts or {}).items())
        )

    async def _wait(
        self, nested: NestedPermit, backend: Backend, demand: Demand, deadline: float
    ) -> Rejected | None:
        """Gets `nested` a permit of its own, or returns why there is none.

        Unless it has the outer attempt's slot already, the wait is cancelled when that changes.
        """
        loan, borrowing = nested.loan, nested.borrowing
        if loan is not None and nested.same_key:
            loan.settle()
        demand = demand._replace(
            needs_slot=not (borrowing and nested.same_key), needs_ceiling_slot=not borrowing
        )
        with cancelled_by(None if borrowing else nested):
            answer = await self.shared.acquire(backend, demand, deadline)
            if answer is None or isinstance(answer, Rejected):
                return answer
            nested.permit = answer
        if loan is not None and not borrowing:
            loan.withdraw(nested)
            nested.loan = None
        return None
