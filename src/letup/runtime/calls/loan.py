"""The slot that an attempt lends to the attempts nested in it. See `lending` for the rules."""

from collections import OrderedDict
from typing import Any

from letup.core.verdict import Verdict
from letup.runtime.backends import clocks
from letup.runtime.backends.cancel_token import CancelToken
from letup.runtime.limiters.backend import LimiterBackend


class Loan:
    """The slot of one attempt, and the nested attempts that want it.

    A nested attempt is known by a token, which is cancelled to take it out of the limiter's queue:
    when the slot passes to it, or when the outer attempt ends.
    """

    def __init__(self, limiter: LimiterBackend[Any], permit: Any) -> None:
        self.limiter, self.permit = limiter, permit
        self.borrower: CancelToken | None = None
        self.prepaid: CancelToken | None = None
        self.verdict: Verdict = None
        """A prepaid attempt's success, held back in case the rest of the outer attempt fails."""
        self._waiting: OrderedDict[CancelToken, None] = OrderedDict()
        self._used = self._outlives_lender = False

    def request(self, token: CancelToken, may_prepay: bool) -> None:
        """Lends the slot, or queues for it. The caller holds the clock's lock."""
        if self.borrower is not None:
            self._waiting[token] = None
            return
        if may_prepay and not self._used:
            self.prepaid = token
        self.borrower, self._used = token, True

    def settle(self) -> None:
        """Settles the outer permit, which could be the probe that a half-open breaker waits for."""
        if self.prepaid is None or self.borrower is not self.prepaid:
            self.limiter.release_nowait(self.permit, self.verdict, keep_slot=True)

    def withdraw(self, token: CancelToken) -> None:
        """Gives the slot back, or stops waiting for it. Doing so twice is harmless."""
        with clocks.current.lock:
            self._waiting.pop(token, None)
            if self.borrower is token:
                self.borrower = next(iter(self._waiting), None)
            if self.borrower is not None:
                self.borrower.cancel()
                return
        if self._outlives_lender:
            self.limiter.release_nowait(self.permit, self.verdict)

    def close(self) -> bool:
        """Ends the lending. True if the slot is still lent: its return then releases the permit."""
        with clocks.current.lock:
            for token in self._waiting:
                token.cancel()
            self._waiting.clear()
            self._outlives_lender = self.borrower is not None
            return self._outlives_lender
