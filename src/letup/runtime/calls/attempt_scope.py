"""The scope of one attempt, through which nested calls find it."""

import threading
from collections.abc import Callable
from contextvars import Token
from math import inf
from typing import Any

from letup.core.call import Call
from letup.runtime.backends.detect import running_loop
from letup.runtime.backends.event_loop import CancelScope
from letup.runtime.calls.effects import EffectLog, HasEffects, outer_attempt, this_thread
from letup.runtime.calls.loan import Loan
from letup.runtime.limiters.backend import LimiterBackend
from letup.runtime.scope import Scope, enclosing
from letup.runtime.state import GuardState


class AttemptScope(Scope, HasEffects):
    """A running attempt of `call`, with all that must be undone when it ends.

    Attributes:
        stamp: When it started in real time, which identifies it even under a virtual clock.
        limiter: Where its `permit` came from.
        loan: Its slot as nested attempts use it. The first of them creates this.
        may_prepay: Whether a nested attempt may run on this one's charge.
        counted: Whether the guard's statistics count it as in flight.
        token: Restores the scope that was innermost before.
        timeout: Cancels an async attempt when the scope expires.
        before_effect: Of a hedged attempt, gets the key of a request that is not idempotent, and
            raises if the other copy has come first.
    """

    may_prepay = True
    before_effect: Callable[[str | None], None] | None = None

    def __init__(
        self,
        state: GuardState,
        parent: Scope | None,
        call: Call,
        stamp: float,
        limiter: LimiterBackend[Any] | None,
        permit: Any,
    ) -> None:
        self.state = state
        self.parent = parent
        self.expires = call.expires
        self.open = self.counted = True
        self.call = call
        self.stamp = stamp
        self.limiter = limiter
        self.permit = permit
        self.loan: Loan | None = None
        self.token: Token[Scope | None] | None = None
        self.timeout: CancelScope | None = None


class ConsumerScope(Scope):
    """The block that reads a stream. It has no time limit, but can settle the stream's cost.

    Attributes:
        attempt: The stream's running attempt, if it has one.
        reader: The task or thread that runs the block.
    """

    def __init__(self, parent: Scope | None) -> None:
        self.parent, self.expires, self.open = parent, inf, True
        self.attempt: AttemptScope | None = None
        self.reader = _running_task()


def enclosing_attempts(*, streams: bool = True, only_read_here: bool = False) -> list[AttemptScope]:
    """The running attempts around this code, innermost first.

    Args:
        streams: Include the attempts of the streams in whose blocks this code runs.
        only_read_here: Of those, only the streams that this very task or thread reads.
    """
    attempts = []
    for scope in enclosing():
        if isinstance(scope, AttemptScope):
            attempts.append(scope)
        elif streams and isinstance(scope, ConsumerScope):
            attempt = scope.attempt
            if attempt and attempt.open and (not only_read_here or scope.reader == _running_task()):
                attempts.append(attempt)
    return attempts


def enclosing_logs() -> list[EffectLog]:
    """The effect logs of all running attempts around this code, on the fast path too."""
    attempts = (*enclosing_attempts(streams=False), outer_attempt.get(), this_thread.attempts)
    return [attempt.log for attempt in attempts if attempt is not None]


def _running_task() -> object:
    loop = running_loop()
    return threading.get_ident() if loop is None else loop.current_task()
