"""A signal handler that raises, as Ctrl-C and a task queue's soft time limit do."""

import gc
import signal
import sys
import threading
from contextvars import Context
from itertools import count

import pytest

from tests.rig.signals import may_run_a_handler
from tests.store.scenes import eventually

STORE_MODULES = ("letup.store", "letup.runtime.limiters", "letup.database")


class SoftTimeLimit(Exception):
    pass


def interrupt_at(step, error, call):
    """Raises `error` at the `step`th place in the store where Python could run a signal handler.

    Returns whether the call was long enough to be interrupted.
    """
    steps = count()

    def profile(frame, event, arg):
        in_store = frame.f_globals["__name__"].startswith(STORE_MODULES)
        if may_run_a_handler(event, arg) and in_store and next(steps) == step:
            raise error

    gc.disable()  # an interrupt in one of its callbacks would be ignored
    sys.setprofile(profile)
    try:
        call()
    except error:
        return True
    finally:
        sys.setprofile(None)
        gc.enable()
    assert next(steps) <= step, "the interrupt was swallowed"
    return False


@pytest.mark.parametrize(
    ("kind", "limit"),
    [
        ("redis", {"concurrency": 1, "breaker": True}),
        ("redis", {"rate": 300}),
        ("file", {"rate": 10**6, "burst": 10**6}),  # the caller's own thread runs the transaction
    ],
)
@pytest.mark.parametrize("error", [KeyboardInterrupt, TimeoutError])
def test_an_interrupt_at_any_point_leaves_the_guard_and_the_fleet_working(member, limit, error):
    events = []
    guard, other = (
        member(**limit, on=KeyError, lease=2, deadline=20, on_event=events.append) for _ in range(2)
    )
    call = guard(int)
    for step in count():
        if not Context().run(interrupt_at, step, error, call):
            break
        gc.collect(0)
        assert (other.call(int), call()) == (0, 0)
    assert (step > 10, events) == (True, [])


@pytest.mark.skipif(not hasattr(signal, "SIGUSR1"), reason="needs POSIX signals")
@pytest.mark.parametrize("error", [SoftTimeLimit, TimeoutError, ConnectionError])
def test_a_signal_handlers_error_in_a_round_trip_reaches_the_caller(own_server, member, error):
    def handler(*_):
        if not raised.is_set():
            raised.set()
            raise error("from the handler")

    def send_signal():
        eventually(lambda: guard.stats().waiting)
        while not raised.wait(0.01):  # a signal that comes just before a wait does not end it
            signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)

    events, raised, sender = [], threading.Event(), threading.Thread(target=send_signal)
    guard = member(own_server, concurrency=1, on=KeyError, on_event=events.append)
    previous = signal.signal(signal.SIGUSR1, handler)
    try:
        with own_server.frozen(), pytest.raises(error, match="from the handler"):  # noqa: PT012
            sender.start()
            guard.call(pytest.fail)
    finally:
        sender.join()
        signal.signal(signal.SIGUSR1, previous)
    assert (guard.call(int), events) == (0, [])
