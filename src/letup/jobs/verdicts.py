"""Judges a job's attempt. An HTTP response counts whatever the guard's `on` is."""

from typing import Any

from letup.core.http_semantics import TRANSIENT_STATUSES
from letup.core.verdict import TRANSIENT, FailureVerdict, Fatal, Throttled, Verdict
from letup.http.classifier import Classifier, classify
from letup.http.clients.introspection import status_of
from letup.http.outcomes import error_status, response_of
from letup.runtime.backends.cancel_token import CancelToken
from letup.runtime.calls.hooks import Hooks
from letup.runtime.classify import OutcomeClassifier
from letup.runtime.telemetry.events import describe

_REDIRECTS = (301, 302, 307, 308)
_classify_repeatable = Classifier(idempotent=True)


def failed_status(value: object) -> int | None:
    """The status of a returned response that is an error, or a redirect that was not followed."""
    status = status_of(value)
    return status if status in _REDIRECTS else error_status(value)


class JobHooks(Hooks):
    """The hooks of one attempt of a job.

    Args:
        stopping: Stops the worker, as a `Fatal` verdict does.
        may_change_request: Whether a retry may differ, as when `before_retry` renews a token.

    Attributes:
        asked_to_wait: Whether the attempt failed, and the server asked for a later one.
    """

    sheddable = False
    asked_to_wait = False

    def __init__(self, stopping: CancelToken, may_change_request: bool) -> None:
        self._stopping = stopping
        self._may_change_request = may_change_request

    def classify(self, classifier: OutcomeClassifier, outcome: Any, raised: bool) -> Verdict:
        verdict = super().classify(classifier, outcome, raised)
        if not isinstance(classifier.on, Classifier):
            verdict = self._with_response(verdict, outcome, raised)
        if isinstance(verdict, Fatal):
            self._stopping.cancel()  # before the permit is released, which would start another job
        self.asked_to_wait = _asks_to_wait(verdict)
        return verdict

    def _with_response(self, verdict: Verdict, outcome: object, raised: bool) -> Verdict:
        """Corrects the verdict of an `on` that knows no HTTP, as `OSError` matches a 404 too.

        `TRANSIENT` stands for a bare match. A verdict that the user's function made is kept.
        """
        matched = verdict is TRANSIENT
        is_response = response_of(outcome) is not None if raised else error_status(outcome)
        if not is_response or (isinstance(verdict, FailureVerdict) and not matched):
            return verdict
        # With a match, the user has said that the job may run again.
        by_http = _classify_repeatable(outcome) if matched else classify(outcome)
        if isinstance(by_http, FailureVerdict) and not isinstance(by_http, Fatal):
            return by_http if matched or not raised or _asks_to_wait(by_http) else verdict
        if raised and _is_final_response(outcome) and not self._may_change_request:
            return None
        return verdict


def _is_final_response(error: object) -> bool:
    """Whether the error itself has a final status. A user may wrap one to ask for a retry."""
    status = status_of(error) or describe(error)[1] or 0
    return status >= 300 and status not in TRANSIENT_STATUSES


def _asks_to_wait(verdict: Verdict) -> bool:
    return isinstance(verdict, FailureVerdict) and (
        isinstance(verdict, Throttled) or verdict.after is not None
    )
