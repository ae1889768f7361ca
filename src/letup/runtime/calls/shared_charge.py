"""One permit for two attempts: an outer one, and the request that a client makes in it."""

from letup.core.limits.limit import Permit
from letup.core.verdict import FailureVerdict, Verdict
from letup.runtime.backends import clocks
from letup.runtime.limiters.backend import LimiterBackend


class SharedCharge:
    """Gives the limits one verdict for an outer attempt and its prepaid one.

    A failure of the prepaid attempt is reported at once. Its success waits, in case the rest of the
    outer attempt fails. `expires` is when the outer attempt times out.

    Attributes:
        permit: The outer attempt's, or the one that has replaced it for a request sent later.
        in_use: Whether the prepaid attempt is running.
        success: Its verdict, if it has succeeded.
    """

    def __init__(self, limiter: LimiterBackend, permit: Permit, expires: float) -> None:
        self._limiter, self.permit, self._expires = limiter, permit, expires
        self.in_use, self._due = True, False
        self.success: Verdict = None

    def end_use(self, verdict: Verdict) -> None:
        """Takes the prepaid attempt's verdict."""
        if isinstance(verdict, FailureVerdict):
            self._limiter.release_nowait(self.permit, verdict, keep_slot=True)
        elif verdict is not None:
            self.success = verdict
        self.in_use = False
        if self._due and clocks.current.time() < self._expires:  # or the timeout is the verdict
            self.report_soon()

    def report_soon(self) -> None:
        """Reports the verdict as soon as the prepaid attempt has one.

        The permit may be the probe of a half-open breaker, which lets no other attempt start.
        """
        self._due = True
        if not self.in_use:
            self._limiter.release_nowait(self.permit, self.success, keep_slot=True)
