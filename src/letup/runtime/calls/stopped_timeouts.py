"""Stops the timeouts of running attempts while the code inside them waits for a permit.

A timeout is for a service that is slow. If it ran on in letup's own queue, it would end calls that
were never sent. Deadlines do not stop.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from letup.core.call import Call, Stopwatch
from letup.runtime.backends.clocks import Clock
from letup.runtime.calls.attempt_scope import AttemptScope
from letup.runtime.scope import Scope, fixed_deadline, open_scopes, time_limit


@contextmanager
def timeouts_stopped(call: Call, scope: Scope | None, clock: Clock) -> Iterator[None]:
    """Lets `call` wait until the nearest deadline, with the timeouts from `scope` outwards stopped.

    Afterwards `call` has the time that they have left.
    """
    watches: list[Stopwatch] = []
    try:
        with clock.lock:
            for outer in open_scopes(scope):
                if isinstance(outer, AttemptScope) and (its_call := outer.timed_call()):
                    its_call.waits = watch = its_call.waits or Stopwatch()
                    watch.start(clock.time())
                    watches.append(watch)
        if watches:
            call.inherit(fixed_deadline(scope))
        yield
    finally:
        with clock.lock:
            for watch in watches:
                watch.stop(clock.time())
        if watches:
            call.inherit(time_limit(scope))


def is_stopped(scope: Scope) -> bool:
    """Whether a timeout from `scope` outwards is stopped now."""
    calls = [outer.call for outer in open_scopes(scope) if isinstance(outer, AttemptScope)]
    return any(call.waits and call.waits.running for call in calls)
