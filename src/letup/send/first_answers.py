"""Notices a batch whose first answers all fail alike, as they do for a mistyped model."""

from letup.core.http_semantics import TRANSIENT_STATUSES
from letup.send.request import Request
from letup.send.result import RequestResult

FIRST_ANSWERS = 20

_JUDGED_ELSEWHERE = {None, 401, 402, 403, *TRANSIENT_STATUSES}  # as an account error, or an outage


class FirstAnswers:
    """Watches the first requests to be sent, and not the first to end, as errors come sooner."""

    def __init__(self) -> None:
        self._watching = True
        self._results: dict[int, RequestResult | None] = {}

    def stop_watching(self) -> None:
        self._watching = False

    def record_sent(self, request: Request) -> None:
        if len(self._results) < FIRST_ANSWERS:
            self._results.setdefault(request.id, None)

    def reason_to_stop(self, request: Request, result: RequestResult) -> str | None:
        """Takes a request's last result. It gives a reason once, if at all."""
        if result.cause is None:
            self.stop_watching()
        if not self._watching or request.id not in self._results:
            return None
        self._results[request.id] = result
        causes = [it.cause for it in self._results.values() if it]
        if result.status in _JUDGED_ELSEWHERE or len(set(causes)) > 1:
            self.stop_watching()
        elif len(causes) == FIRST_ANSWERS:
            self.stop_watching()
            cause = ": ".join(filter(None, (result.cause, result.detail)))
            return (
                f"the first {FIRST_ANSWERS} answers all failed alike ({cause}). Correct that, or "
                "give --keep-going"
            )
        return None
