"""Tells an error that concerns the whole account, and stops a batch, from that of one request."""

from letup.core.retry.state import exceeds_max_retry_after
from letup.core.verdict import FailureVerdict, Fatal, Throttled, Verdict
from letup.http.dialects.response import Response
from letup.http.dialects.rules import is_declined_card
from letup.policy import Policy
from letup.send.request import Request, SendJob

STREAK = 10
"""If this many requests in a row get a 401, a 402 or a 403, the fault is not their own."""

_NO_CREDIT = "says that the balance or a spending limit is used up"
_BAD_KEY = "rejects the credentials"
_REASONS = {
    401: _BAD_KEY,
    402: _NO_CREDIT,
    403: "forbids every request; check the credentials, or see --throttle-status",
}
_MOST_KEPT = 1000


class AccountErrors:
    """Watches the responses of one origin.

    A request that got the same status in the last run stops nothing, so no row can block the rest
    on every run. "In a row" is in the order of sending, as an error comes back before an answer.
    """

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._sent = self._last_served = 0
        self._errors: dict[int, tuple[Request, bool]] = {}

    def record_sent(self, job: SendJob) -> None:
        self._sent = job.number = self._sent + 1

    def record_served(self, job: SendJob) -> None:
        self._last_served = max(self._last_served, job.number)

    def reason_to_stop(self, job: SendJob, response: Response, verdict: Verdict) -> str | None:
        """Records an error response, and says why later requests would fail too, if they would."""
        status, is_new = response.status, job.status != job.request.earlier_status
        if reason := self._stated_reason(response, verdict):
            return reason if is_new else None
        if (
            status not in _REASONS
            or isinstance(verdict, FailureVerdict)
            or is_declined_card(response)
        ):
            return None
        self._errors[job.number] = job.request, is_new
        if len(self._errors) > _MOST_KEPT:
            del self._errors[next(iter(self._errors))]
        streak = is_new + self._count_new(job.number, -1) + self._count_new(job.number, 1)
        return _REASONS[status] if streak >= STREAK else None

    def since_last_answer(self) -> list[Request]:
        """The requests that got a 401, 402 or 403, and were sent after the last that succeeded."""
        return [it[0] for number, it in self._errors.items() if number > self._last_served]

    def _stated_reason(self, response: Response, verdict: Verdict) -> str | None:
        if isinstance(verdict, Fatal):
            return _NO_CREDIT
        if isinstance(verdict, Throttled):
            too_long = exceeds_max_retry_after(self._policy, verdict.after or 0)
            return "asks for a longer wait than --max-retry-after" if too_long else None
        bad_key = response.status == 401 and not self._last_served
        bad_key |= "API_KEY_INVALID" in response.strings("error.details.reason")
        return _BAD_KEY if bad_key else None

    def _count_new(self, number: int, step: int) -> int:
        """The new errors in the unbroken run on one side of a request."""
        count = 0
        while (number := number + step) in self._errors:
            count += self._errors[number][1]
        return count
