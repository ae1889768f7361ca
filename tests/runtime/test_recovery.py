"""What a user can do about failures: a fallback, `before_retry`, and the breaker by hand."""

from functools import partial

import pytest

import letup
from tests.runtime.modes import FUNCTIONS, Script, as_async, together

with_results = pytest.mark.parametrize("run", FUNCTIONS, ids=lambda mode: mode.__name__)


@with_results
def test_the_fallback_gets_the_error_whatever_the_reason_for_giving_up(run, clock):
    guard = letup.Guard(on=OSError, on_result=bool, breaker={"failures": 99}, fallback=type)
    assert run(guard, Script(OSError)) is OSError
    assert run(guard, Script("busy")) is letup.GaveUp
    with letup.deadline(0):
        assert run(guard, int) is letup.DeadlineExceeded
    guard.open_breaker()
    assert run(guard, int) is letup.CircuitOpen


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
def test_the_fallback_is_not_for_errors_that_the_guard_leaves_alone(clock, error):
    with pytest.raises(error):
        letup.Guard(on=OSError, fallback=type).call(Script(OSError, error))


def test_an_async_fallback_runs_after_the_release(clock, arun):
    async def fallback(error):
        return type(error), guard.stats().in_flight

    guard = letup.Guard(on=OSError, timeout=1, retries=0, concurrency=1, fallback=fallback)
    assert arun(partial(guard.acall, clock.asleep, 5)) == (letup.AttemptTimeout, 0)
    with pytest.raises(TypeError, match="fallback is async"):
        guard.call(Script(OSError))
    with pytest.raises(TypeError, match="no result for a fallback"):
        guard.attempts()


def test_before_retry_gets_each_failure_that_is_retried(run, clock):
    seen = []
    guard = letup.Guard(on=OSError, retries=2, before_retry=lambda *args: seen.append(args[:2]))
    errors = [OSError(number) for number in range(3)]
    with pytest.raises(OSError, match="no retries left"):
        run(guard, Script(*errors))
    assert seen == [(errors[0], 1), (errors[1], 2)]


def test_an_async_before_retry_can_refresh_a_token_in_the_arguments(clock, arun):
    async def refresh(error, number, path, headers):
        headers["token"] = "new"

    @letup.retry(on=PermissionError, before_retry=refresh)
    async def get(path, headers):
        if headers["token"] == "old":
            raise PermissionError
        return path

    assert arun(partial(get, "/a", headers={"token": "old"})) == "/a"


def test_raising_from_before_retry_ends_the_call_at_once(run, clock):
    def refuse(*_):
        raise ConnectionError("no new token")

    guard, fn = letup.Guard(on=OSError, concurrency=1, before_retry=refuse), Script(OSError)
    with pytest.raises(ConnectionError, match="no new token"):
        run(guard, fn)
    assert (fn.calls, clock.now, guard.stats().in_flight) == (1, 0, 0)


def test_a_breaker_opened_by_hand_stays_open_until_it_is_closed(run, clock):
    events = []
    guard = letup.Guard(on=OSError, breaker=True, on_event=lambda it: events.append(it.breaker))
    guard.open_breaker()
    clock.advance("1d")
    with pytest.raises(letup.CircuitOpen, match="open until it is closed"):
        run(guard, int)
    guard.close_breaker()
    assert run(guard, int) == 0
    assert events == ["open", None, "closed"]


@pytest.mark.parametrize(("seconds", "start"), [(None, 50), ("20s", 20)])
def test_waiters_start_when_the_breaker_is_closed_or_its_time_is_up(clock, arun, seconds, start):
    guard = letup.Guard(on=OSError, breaker={"wait": True})
    guard.open_breaker(seconds)

    async def close():
        await clock.asleep(50)
        guard.close_breaker()

    assert arun(partial(together, guard(as_async(lambda: clock.now)), close))[0] == start


@pytest.mark.parametrize(("method", "state"), [("close", "open"), ("reset", "closed")])
def test_only_a_reset_forgets_the_failure_rate(clock, method, state):
    breaker = {"failure_rate": 0.5, "min_calls": 2}
    guard = letup.Guard(on=OSError, retries=0, breaker=breaker, fallback=type)
    guard.call(Script(OSError))
    getattr(guard, f"{method}_breaker")()
    guard.call(Script(OSError))
    assert guard.stats().breaker == state


def test_a_guard_with_no_breaker_says_so():
    with pytest.raises(letup.PolicyError, match="has no breaker"):
        letup.Guard(on=OSError, rate=5).open_breaker()
