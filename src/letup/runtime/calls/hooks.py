"""The points at which an HTTP adapter or a map takes part in a call."""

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
    """Whether each attempt is one request, which an enclosing attempt's charge can pay for."""
    holds_slot = False
    """Whether the slot stays taken while the caller reads the result."""
    sheddable = True
    """Whether `max_waiting` applies to the call."""
    stop_token: CancelToken | None = None
    """Ends the call's wait for its first permit."""

    def classify(self, classifier: OutcomeClassifier, outcome: Any, raised: bool) -> Verdict:
        """The verdict on an attempt's error or value."""
        return classifier.error(outcome) if raised else classifier.result(outcome)

    def is_timeout(self, error: BaseException) -> bool:
        """Whether `error` means that a blocking attempt used up the time that it was given."""
        return False

    def stop_reason(self) -> StopReason | None:
        """A reason not to retry that the policy does not know of."""
        return None

    def continues(self) -> bool:
        """Whether a retry would go on from where the attempt stopped, and repeat none of it."""
        return False

    def hold_slot(self, value: Any, release: Callable[[], object]) -> None:
        """With `holds_slot`, arranges for `release` to be called when `value` has been read."""

    async def discard(self, value: Any) -> None:
        """Closes the result of a hedged attempt that lost."""
        await close(value, blocking=False)

    async def before_backoff(self) -> None:
        """Called when a retry is certain, before its wait."""

    def after_backoff(self) -> None:
        """Called when the wait ends, even by a cancellation."""

    async def before_acquire(self, deadline: float) -> None:
        """Called before a retry asks for its permit. It may wait, but not until `deadline`."""

    def may_start(self) -> bool:
        """Called after a wait in the queue. False releases the permit, to acquire it again."""
        return True


NO_HOOKS = Hooks()
