"""Holds a request back until there is room for it: under the cap on spending, and in memory."""

from letup import formatting
from letup.send.costs.ledger import Ledger
from letup.send.costs.price import money
from letup.send.costs.tokens import TokenEstimate
from letup.send.recorder import Recorder
from letup.send.request import Request, SendJob

_MOST_IN_FLIGHT = 128_000_000  # bytes of requests


class Gate:
    """Decides whether a request may start, and reserves its cost while it runs.

    Attributes:
        is_full: Whether the cap has had no room for a request since the last one ended.
    """

    def __init__(self, ledger: Ledger, cap: float | None, recorder: Recorder) -> None:
        self._ledger, self._cap, self._recorder = ledger, cap, recorder
        self._in_flight = 0
        self.is_full, self._held = False, TokenEstimate()
        self._began_above_cap = cap is not None and ledger.is_above(cap)

    def allows(self, waiter: Request | SendJob) -> bool:
        if self._recorder.must_stop:
            return False
        request = waiter.request if isinstance(waiter, SendJob) else waiter
        if self._cap is not None and not self._ledger.has_room(request.estimate, self._cap):
            self.is_full, self._held = True, request.estimate
            return False
        return not self._in_flight or self._in_flight + request.weight <= _MOST_IN_FLIGHT

    def started(self, job: SendJob) -> None:
        job.reserved, job.used = self._ledger.reserve(job.request.estimate), None
        self._in_flight += job.request.weight

    def ended(self, job: SendJob) -> None:
        self._ledger.settle(job.reserved, job.used)
        self._in_flight -= job.request.weight
        self.is_full = False

    def has_passed_cap(self) -> bool:
        """Whether this run's answers have taken the cost above the cap."""
        cap = self._cap
        return cap is not None and not self._began_above_cap and self._ledger.is_above(cap)

    def excess(self) -> str:
        """Says that the cap is passed, and why."""
        return (
            f"--max-spend is passed by {money(self._ledger.cost - (self._cap or 0))}: the server "
            "counted more tokens than the requests' text and max_tokens account for"
        )

    def reason_to_stop(self, left: int) -> str:
        """Says that the cap is reached, with this many requests left."""
        ledger = self._ledger
        assert ledger.price is not None
        needed = ledger.price.of(*ledger.reservation(self._held))
        return (
            f"--max-spend is reached: {money(ledger.cost)} of {money(self._cap or 0)} is spent, "
            f"and the next request may cost {money(needed)}. Raise it to send the "
            f"{formatting.counted(left, 'request')} left"
        )
