import asyncio
import time
import warnings
from contextvars import Context
from datetime import timedelta
from functools import partial

import pytest

import letup
from letup import Guard
from tests.rig.periods import SECOND
from tests.runtime.modes import Script, in_loop, together

STEADY = {"initial": 1, "jitter": "none"}


async def hang():
    await asyncio.Event().wait()


def test_a_wait_that_would_pass_the_deadline_is_not_started(run, clock):
    fn = Script(OSError, clock=clock)
    with pytest.raises(OSError, match="the deadline leaves no time"):
        run(Guard(on=OSError, deadline=5, **STEADY), fn)
    assert (fn.times, clock.now) == ([0, 1, 3], 3)


def test_a_sync_attempt_that_outlives_the_deadline_is_the_last(clock):
    def slow():
        clock.advance(5)
        raise OSError

    guard = Guard(on=OSError, deadline=2)
    with pytest.warns(RuntimeWarning, match="3 s past"), pytest.raises(OSError, match="deadline"):
        guard.call(slow)
    assert guard.stats().attempts == 1


def test_moving_the_wall_clock_changes_nothing(monkeypatch):
    script = Script(OSError, OSError, "done")

    def jumpy():
        monkeypatch.setattr(time, "time", lambda: 4e9 * (-1) ** script.calls)
        return script()

    assert Guard(on=OSError, deadline=60, initial=0.001).call(jumpy) == "done"


def test_a_sync_overrun_keeps_its_value_and_warns_once_at_the_callers_line():
    guard = Guard(on=OSError, timeout=0.001)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for _ in range(2):
            assert guard.call(lambda: time.sleep(0.005) or "late") == "late"
    assert [(w.filename, "letup.remaining()" in str(w.message)) for w in caught] == [
        (__file__, True)
    ]


@pytest.mark.filterwarnings("error", "ignore::ResourceWarning")  # other tests' garbage
def test_an_attempt_that_passed_its_time_on_is_not_warned_about(clock):
    def polite():
        clock.advance(letup.remaining() + 0.01)
        return "done"

    assert Guard(on=OSError, timeout=2).call(polite) == "done"


@in_loop
async def test_an_async_attempt_is_cancelled_at_its_timeout_and_retried(clock):
    guard = Guard(on=KeyError, timeout=2, retries=2, **STEADY)
    with pytest.raises(letup.AttemptTimeout, match="over 2 s") as caught:
        await guard.acall(clock.asleep, 10)
    assert isinstance(caught.value, TimeoutError)
    assert (caught.value.attempts, clock.now) == (3, 2 + 1 + 2 + 2 + 2)
    assert asyncio.current_task().cancelling() == 0


@in_loop
async def test_where_on_is_a_function_it_decides_about_timeouts(clock):
    with pytest.raises(letup.AttemptTimeout) as caught:
        await Guard(on=lambda _: False, timeout=2).acall(clock.asleep, 10)
    assert caught.value.attempts == 1


@in_loop
async def test_an_async_block_is_cancelled_at_its_timeout(clock):
    async for attempt in Guard(on=(), timeout=2, **STEADY).attempts():
        async with attempt:
            await clock.asleep(10 if attempt.number == 1 else 1)
    assert clock.now == 2 + 1 + 1


@in_loop
async def test_the_deadline_cuts_an_attempt_short(clock):
    with pytest.raises(letup.DeadlineExceeded) as caught:
        await Guard(on=Exception, timeout=2, deadline=4, **STEADY).acall(clock.asleep, 10)
    assert (caught.value.attempts, clock.now) == (2, 4)


@in_loop
async def test_in_real_time_each_of_many_attempts_times_out_at_its_own_limit():
    order = []

    async def timed(seconds):
        began = time.perf_counter()
        with pytest.raises(letup.AttemptTimeout):
            await Guard(on=(), timeout=seconds, retries=0)(hang)()
        order.append(seconds)
        assert time.perf_counter() - began >= seconds - 0.02

    patient = asyncio.create_task(Guard(on=(), timeout=600)(hang)())
    await asyncio.gather(*map(timed, [0.2, 0.001, 0.1]))
    assert sorted(order) == [0.001, 0.1, 0.2]
    assert not patient.done()


@in_loop
async def test_the_limit_of_a_finished_attempt_never_fires():
    await Guard(on=(), timeout=0.01)(asyncio.sleep)(0)
    await asyncio.sleep(0.03)
    assert asyncio.current_task().cancelling() == 0


@in_loop
async def test_in_real_time_the_deadline_spans_the_first_attempt():
    with pytest.raises(letup.DeadlineExceeded) as caught:
        await Guard(on=Exception, deadline=0.01)(hang)()
    assert caught.value.attempts == 1


@in_loop
async def test_the_deadline_covers_the_queue(clock):
    guard = Guard(on=OSError, concurrency=1)
    holder = asyncio.create_task(guard.acall(clock.asleep, 10))
    await asyncio.sleep(0)
    with letup.deadline(3), pytest.raises(letup.DeadlineExceeded) as caught:
        await guard.acall(clock.asleep, 1)
    assert (caught.value.attempts, clock.now) == (0, 3)
    await holder


def test_a_wait_for_the_rate_that_would_pass_the_deadline_is_not_started(run, clock):
    guard = Guard(on=OSError, rate="1/min", deadline=5)
    run(guard, Script("first"))
    with pytest.raises(letup.DeadlineExceeded):
        run(guard, Script("second"))
    assert clock.now == 0


def test_a_deadline_block_bounds_every_guard_inside(run, clock):
    fn = Script(OSError, clock=clock)
    with letup.deadline("2s"), letup.deadline(60), pytest.raises(OSError, match="deadline"):
        run(Guard(on=OSError, **STEADY), fn)
    assert fn.times == [0, 1]


@pytest.mark.parametrize("limit", [0, -1])
def test_a_spent_deadline_lets_nothing_start(run, limit):
    fn = Script("never")
    with letup.deadline(limit), pytest.raises(letup.DeadlineExceeded):
        run(Guard(on=OSError), fn)
    assert fn.calls == 0


def test_remaining_is_the_nearest_limit(run, clock):
    guard = Guard(on=OSError, timeout=3, deadline=10)
    assert letup.remaining() is None
    assert run(guard, letup.remaining) == 3
    with letup.deadline(5):
        clock.advance(4)
        assert letup.remaining() == run(guard, letup.remaining) == 1
        clock.advance(4)
        assert letup.remaining() == 0


def spent_guard(**settings):
    """A guard whose next permit comes in about a minute."""
    guard = Guard(on=OSError, rate="1/min", **settings)
    guard.call(Script("takes the rate"))
    return guard


@pytest.mark.parametrize("inner_timeout", [None, 30])
def test_timeouts_stop_while_an_inner_guard_waits_for_its_permit(clock, inner_timeout):
    inner, middle = spent_guard(timeout=inner_timeout), Guard(on=(), timeout=5)

    def work():
        clock.sleep(1)
        return middle.call(inner.call, letup.remaining), letup.remaining()

    assert Guard(on=(), timeout=3).call(work) == pytest.approx((2, 2))
    assert clock.now >= 60


def test_a_timeout_goes_on_after_the_wait_and_a_retry_has_a_new_one(arun, clock):
    inner, starts = spent_guard(), []

    async def work():
        await clock.asleep(1)
        starts.append(clock.now)
        await clock.asleep(100)

    async def wait_once():
        await clock.asleep(1)
        await (work() if starts else inner.acall(work))

    with pytest.raises(letup.AttemptTimeout):
        arun(partial(Guard(on=(), timeout=3, retries=1, **STEADY).acall, wait_once))
    assert [starts[1] - starts[0], clock.now - starts[1]] == pytest.approx([4, 1])


@pytest.mark.parametrize("whose", ["guard", "block", "inner guard"])
def test_a_deadline_does_not_stop_for_an_inner_guard(clock, whose):
    inner, fn = spent_guard(deadline=30 if whose == "inner guard" else None), Script("never")
    outer = Guard(on=(), timeout=2, deadline=30 if whose == "guard" else None)
    with pytest.raises(letup.DeadlineExceeded), letup.deadline(30 if whose == "block" else 999):
        outer.call(Guard(on=(), timeout=5).call, inner.call, fn)
    assert (fn.calls, outer.stats().attempts, clock.now) == (0, 1, 0)


def test_a_map_loses_no_item_to_an_inner_guards_limits(arun, clock):
    inner = Guard(on=OSError, rate="10/min", concurrency=1)

    async def two_calls(_):
        await together(*[partial(inner.acall, clock.asleep, 1)] * 2)

    async def main():
        async with Guard(on=(), timeout=3, retries=0).amap(two_calls, range(8)) as outcomes:
            return [outcome.error async for outcome in outcomes]

    assert (arun(main), inner.stats().attempts, inner.stats().gave_up) == ([None] * 8, 16, 0)


@in_loop
async def test_a_wait_in_a_thread_stops_its_tasks_timeout_in_real_time():
    inner = Guard(on=OSError, concurrency=1)
    async for attempt in inner.attempts():
        async with attempt:
            work = Guard(on=(), timeout=0.3, retries=0).acall(asyncio.to_thread, inner.call, int)
            task = asyncio.create_task(work, context=Context())
            await asyncio.sleep(0.5)
    assert await task == 0


def test_an_outer_timeout_still_bounds_an_inner_guards_backoff(clock):
    fn = Script(OSError)
    with pytest.raises(OSError, match="the deadline leaves no time"):
        Guard(on=(), timeout=2).call(spent_guard(initial=5, jitter="none").call, fn)
    assert fn.calls == 1


@in_loop
async def test_an_outer_async_timeout_that_cuts_an_inner_attempt_is_the_outer_guards(clock):
    inner = Guard(on=Exception, timeout=60)
    outer = Guard(on=(), timeout=2, retries=1, **STEADY)
    with pytest.raises(letup.AttemptTimeout):
        await outer.acall(inner.acall, clock.asleep, 10)
    assert (inner.stats().attempts, clock.now) == (2, 5)
    assert asyncio.current_task().cancelling() == 0


@in_loop
async def test_a_task_that_outlives_the_attempt_that_started_it_is_free_of_its_limit(clock):
    async def background():
        await clock.asleep(5)
        return letup.remaining()

    async def starter():
        return [asyncio.create_task(background())]

    [task] = await Guard(on=(), timeout=1).acall(starter)
    assert await task is None


def test_a_caller_that_gives_up_on_the_rate_leaves_no_lateness_to_make_up(clock):
    guard, fn = Guard(on=OSError, rate=1), Script("done", clock=clock)
    guard.call(fn)
    with letup.deadline(0.5), pytest.raises(letup.DeadlineExceeded):
        guard.call(fn)
    clock.advance(5)
    guard.call(fn)
    guard.call(fn)
    assert fn.times == [0, 5, 5 + SECOND]


@in_loop
async def test_a_nearer_deadline_bounds_a_call_nested_in_its_own_guard(clock):
    guard = Guard(on=ConnectionError, concurrency=1, timeout=60)

    @guard
    async def work():
        with letup.deadline(5):
            await guard.acall(clock.asleep, 1)
            with pytest.raises(letup.DeadlineExceeded):
                await guard.acall(clock.asleep, 30)
            with pytest.raises(letup.DeadlineExceeded):
                guard.call(pytest.fail)
        return guard.stats().in_flight

    assert (await work(), clock.now) == (1, 5)
    assert (guard.stats().attempts, guard.stats().in_flight) == (3, 0)


def test_a_timedelta_that_has_passed_leaves_no_time():
    with letup.deadline(timedelta(seconds=-1)):
        assert letup.remaining() == 0


def test_a_deadline_does_not_pass_for_a_decorator():
    with pytest.raises(TypeError):
        letup.deadline(5)(hang)


def test_a_deadline_is_entered_once():
    limit = letup.deadline(5)
    with limit, pytest.raises(RuntimeError, match="entered once"), limit:
        pass
    assert letup.remaining() is None


@in_loop
async def test_a_generator_inside_a_deadline_can_be_closed_by_another_task():
    async def pages():
        with letup.deadline(5):
            yield "first"

    stream = pages()
    assert await anext(stream) == "first"
    await asyncio.ensure_future(stream.aclose())
    assert await anext(stream, "closed") == "closed"
