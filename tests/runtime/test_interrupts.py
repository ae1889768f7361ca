"""A signal handler may raise wherever Python checks for signals. Each such point is tried."""

import contextvars
import gc
import itertools
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import letup
from tests.rig.signals import may_run_a_handler
from tests.runtime.modes import Script


def interrupted_at(point, fn):
    """Runs `fn`, raising as a function starts or a built-in returns. False if it ended first."""
    points = itertools.count()

    def profile(frame, event, arg):
        ours = frame.f_globals["__name__"].startswith("letup.")
        if ours and may_run_a_handler(event, arg) and next(points) == point:
            raise KeyboardInterrupt

    gc.disable()  # an interrupt in one of its callbacks would be ignored
    sys.setprofile(profile)
    try:
        contextvars.Context().run(fn)
    except KeyboardInterrupt:
        return True
    finally:
        sys.setprofile(None)
        gc.enable()
    return False


@pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")
@pytest.mark.parametrize(
    "use",
    [
        lambda guard: guard.call(int),
        lambda guard: guard.call(Script(OSError, "done")),
        lambda guard: guard.call(lambda: [guard.call(Script(OSError, "done")), guard.call(int)]),
    ],
    ids=["success", "retry", "nested"],
)
@pytest.mark.parametrize("rate", [None, 5000])
def test_an_interrupt_at_any_point_leaves_the_guard_free_for_other_threads(use, rate):
    with ThreadPoolExecutor(1) as other_thread:
        for point in itertools.count():
            guard = letup.Guard(on=OSError, concurrency=1, rate=rate, initial=0, deadline=5)
            if not interrupted_at(point, lambda guard=guard: use(guard)):
                break
            assert other_thread.submit(guard.call, str, point).result(10) == str(point)
            assert (point, guard.stats().in_flight, guard.stats().waiting) == (point, 0, 0)
    assert point > 20
