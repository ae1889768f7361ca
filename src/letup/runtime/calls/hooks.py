"""The points at which an HTTP adapter, a map or a job takes part in a call."""

from collections.abc import Callable
from typing import Any

from letup.core.retry.state import StopReason
from letup.core.verdict import Verdict
from letup.runtime.backends.cancel_token import CancelToken
from letup.runtime.calls.callables import close
from letup.runtime.classify import OutcomeClassifier


class Hooks:
    """The hooks of a plain guarded call. A subclass overrides those that it needs."""

    is_request = False
    """Whether each attempt is one request of an HTTP client of letup's."""
    holds_slot = False
    """Whether the slot stays taken while the caller reads the result."""
    sheddable = True
    """Whether `max_waiting` applies to the call."""
    stop_token: CancelToken | None = None
    """Cancels the call's wait for its first permit."""

    def take_route_quota(self, deadline: float) -> float:
        """Takes one request from its route's quota and returns 0, or returns the seconds to wait.

        An attempt may ask several times, and takes only one.
        """
        return 0.0

    def classify(self, classifier: OutcomeClassifier, outcome: Any, raised: bool) -> Verdict:
        """The verdict on an attempt's error or value."""
        return classifier.error(outcome) if raised else classifier.result(outcome)

    def stop_reason(self) -> StopReason | None:
        """A reason not to retry that the policy does not know of."""
        return None

    def resumes(self) -> bool:
        """Whether a retry goes on from where the attempt stopped, and so repeats none of it."""
        return False

    def hold_slot(self, value: Any, release: Callable[[], object]) -> object:
        """With `holds_slot`, arranges for `release` to be called when `value` has been read.

        Returns an object to which anything that could cause that call has a reference.
        """
        return value

    async def discard(self, value: Any) -> None:
        """Closes the result of a hedged attempt that lost."""
        await close(value, blocking=False)

    async def before_backoff(self) -> None:
        """Called when a retry is certain, before its wait."""

    def after_backoff(self) -> None:
        """Called when the wait ends, even by a cancellation."""


NO_HOOKS = Hooks()
