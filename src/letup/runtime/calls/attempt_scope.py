"""An attempt as the code inside it finds it: nested calls, HTTP clients and `settle`."""

from collections.abc import Sequence
from math import inf

from letup.core.call import Call
from letup.core.limits.limit import Amounts, Permit, Rejected
from letup.core.verdict import Verdict
from letup.runtime.backends.detect import running_loop
from letup.runtime.backends.threads import THREADS
from letup.runtime.calls.effects import EffectLog, HasEffects, outer_attempt, this_thread
from letup.runtime.calls.shared_charge import SharedCharge
from letup.runtime.limiters.backend import LimiterBackend
from letup.runtime.scope import Scope, enclosing
from letup.runtime.state import GuardState


class AttemptScope(Scope, HasEffects):
    """The scope of one attempt of `call`.

    Attributes:
        stamp: When it started in real time, which identifies it even under a virtual clock.
        limiter: Where its `permit` came from.
        rejected: Why it got no permit. `None` means that none comes before the deadline.
        outer: The attempts of the same guard around it, innermost first.
        prepaid: The outer attempt's charge, if this one runs on it.
        shared: Its own charge, once a client's request has run on it.
        renewed: The permit that has replaced its own charge, for a further request.
        may_prepay: Whether a request may run on its charge.
        has_nested: Whether an attempt has been made inside it.
        nested_failed: Whether the last of those to end was a failure.
        timed_out: Whether its error means that its time ran out.
    """

    state: GuardState
    call: Call
    stamp: float
    limiter: LimiterBackend | None
    permit: Permit | None
    prepaid: SharedCharge | None
    shared: SharedCharge | None
    rejected: Rejected | None = None
    outer: "Sequence[AttemptScope]" = ()
    may_prepay = True
    has_nested = nested_failed = timed_out = False
    renewed: Permit | None = None

    def release(self, verdict: Verdict) -> None:
        """Closes the scope, and gives the limits their permit back."""
        raise NotImplementedError

    def before_effect(self, key: str | None) -> None:
        """Gets the key of a request that is not idempotent, and raises if it must not be sent."""
        raise NotImplementedError

    def timed_call(self) -> Call | None:
        """Its call, if a timeout or a deadline applies now. None does between a stream's reads."""
        call = self.call  # first, since an attempt that ends in another thread forgets it
        return call if self.open and self.expires < inf else None

    def deadline(self) -> float:
        return call.own_deadline if (call := self.timed_call()) else inf

    def update(self, outer_limit: float) -> float:
        call, clock = self.timed_call(), self.state.clock
        if call and (call.waits or self.parent):
            with clock.lock:
                call.inherit(outer_limit)
                self.expires = call.update_expiry(clock.time())
        return self.expires

    def charged_permit(self) -> Permit | None:
        """The permit that paid for this attempt, and that takes its verdict."""
        charge = self.prepaid or self.shared
        return charge.permit if charge else self.renewed or self.permit

    def pass_on_probe(self) -> None:
        """Lets another attempt probe a half-open breaker, since this one may be the probe."""
        limiter, permit = self.limiter, self.charged_permit()
        if limiter is not None and permit is not None:
            limiters = filter(None, (limiter, getattr(limiter, "ceiling", None)))
            if any(it.snapshot().breaker == "half-open" for it in limiters):
                limiter.release_nowait(permit, None, keep_slot=True)

    def settle(self, real: Amounts) -> None:
        """Replaces the attempt's estimated cost with its real one."""
        if self.limiter is not None and (permit := self.charged_permit()):
            self.limiter.adjust(permit, real)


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
    return (running_loop() or THREADS).current_task()
