import asyncio
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

import letup
from letup import Guard
from tests.runtime.modes import Script, as_async, in_loop, turns


def layer(**settings):
    return Guard(**{"on": Exception, "retries": 2, "initial": 0} | settings)


def wrapping(fn, how):
    def wrapper():
        try:
            return fn()
        except Exception as error:
            how(error)

    return wrapper


def as_is(error):
    raise error


def caused(error):
    raise RuntimeError from error


def grouped(error):
    raise ExceptionGroup("several", [error])


@pytest.mark.parametrize("how", [as_is, caused, grouped])
@pytest.mark.parametrize(("nested", "calls"), [("stop", 3), ("retry", 27)])
def test_three_layers_make_three_calls_unless_set_to_multiply(run, how, nested, calls):
    fn = bottom = Script(OSError)
    for _ in range(2):
        fn = wrapping(layer(nested=nested)(fn), how)
    with pytest.raises(Exception, match="gave up"):
        run(layer(nested=nested), fn)
    assert bottom.calls == calls


@in_loop
async def test_giving_up_is_followed_through_tasks_and_threads():
    bottom = Script(OSError)

    async def middle():
        async with asyncio.TaskGroup() as group:
            group.create_task(asyncio.to_thread(layer()(bottom)))

    with pytest.raises(ExceptionGroup):
        await layer().acall(middle)
    assert bottom.calls == 3


def test_an_inner_guards_rejected_result_is_not_polled_again():
    bottom = Script("pending")
    with pytest.raises(letup.GaveUp):
        layer().call(layer(on_result=bool).call, bottom)
    assert bottom.calls == 3


def test_a_new_failure_after_a_handled_give_up_is_retried():
    fallback = Script(KeyError, "done")

    def with_fallback():
        try:
            return layer().call(Script(OSError))
        except OSError:
            return fallback()

    assert layer().call(with_fallback) == "done"


def test_an_inner_guard_that_never_retries_leaves_it_to_the_outer():
    bottom = Script(OSError)
    with pytest.raises(OSError, match="gave up"):
        layer().call(layer(retries=0, concurrency=1).call, bottom)
    assert bottom.calls == 3


def test_an_inner_breaker_or_budget_is_not_overruled():
    bottom = Script(OSError)
    with pytest.raises(OSError, match="budget"):
        layer().call(layer(budget={"reserve": 0, "ratio": 0}).call, bottom)
    assert bottom.calls == 1


def test_a_reused_exception_object_is_retried_afresh_and_keeps_one_note(run):
    error = OSError()
    mock, guard = Mock(side_effect=error), layer()
    for expected in (3, 6):
        with pytest.raises(OSError, match="gave up"):
            run(guard, lambda: mock())
        assert mock.call_count == expected
    assert len(error.__notes__) == 1


@in_loop
async def test_callers_side_by_side_that_share_an_exception_object_each_retry():
    bottom, guard = Script(OSError()), layer()

    async def slow(turns):
        for _ in range(turns):
            await asyncio.sleep(0)
        bottom()

    await asyncio.gather(guard.acall(slow, 50), guard.acall(slow, 1), return_exceptions=True)
    assert bottom.calls == 6


def test_an_error_whose_cause_or_response_is_odd_does_no_harm():
    class Odd(Exception):
        response = property(lambda self: 1 / 0)

    looped, carrying = OSError(), OSError()
    looped.__cause__ = looped
    carrying.response = SimpleNamespace(status="fine")
    assert layer().call(Script(Odd, looped, "done")) == "done"
    assert layer().call(Script(carrying, "done")) == "done"


def test_a_guard_entered_from_its_own_attempt_takes_no_second_slot(run, clock):
    guard = layer(concurrency=1)
    assert run(guard, partial(guard.call, Script("inside"))) == "inside"
    assert (guard.stats().attempts, clock.now) == (2, 0)


@in_loop
async def test_in_real_time_a_guard_entered_from_its_own_attempt_does_not_deadlock():
    guard, bottom = layer(concurrency=1), Script(OSError)
    inner = guard(as_async(bottom))

    @guard
    async def outer():
        await asyncio.gather(inner())

    with pytest.raises(OSError, match="3 attempts"):
        await outer()
    assert bottom.calls == 3


@in_loop
async def test_retries_that_ended_at_an_inner_deadline_are_not_repeated(clock):
    inner = layer(timeout=2, deadline=5, retries=None)
    with pytest.raises(letup.DeadlineExceeded):
        await layer().acall(inner(clock.asleep), 60)
    assert inner.stats().attempts == 3


@in_loop
async def test_one_guard_on_two_layers_does_not_multiply_across_tasks():
    guard, fn = layer(), Script(OSError)

    @guard
    async def page():
        fn()

    @guard
    async def book():
        await asyncio.gather(page())

    with pytest.raises(OSError, match="an inner guard"):
        await book()
    assert fn.calls == 3


@pytest.mark.parametrize("settings", [{}, {"concurrency": 2}], ids=str)
@in_loop
async def test_different_functions_that_await_one_failed_future_each_have_their_retries(settings):
    future, guard, attempts = asyncio.Future(), layer(**settings), []
    future.set_exception(OSError())

    @guard
    async def slow():
        attempts.append("slow")
        await turns(50)
        await future

    @guard
    async def quick():
        attempts.append("quick")
        await future

    await asyncio.gather(slow(), quick(), return_exceptions=True)
    assert sorted(attempts) == ["quick"] * 3 + ["slow"] * 3


def test_threads_that_wait_for_one_failed_future_each_have_their_retries():
    future, slow = Future(), layer()
    future.set_exception(OSError())
    started, other_gave_up = threading.Event(), threading.Event()

    @slow
    def wait():
        started.set()
        other_gave_up.wait(30)
        future.result()

    with ThreadPoolExecutor() as pool:
        pool.submit(wait)
        started.wait(30)
        pool.submit(layer().call, future.result).exception()
        other_gave_up.set()
    assert slow.stats().attempts == 3


@pytest.mark.parametrize("settings", [{}, {"concurrency": 2}], ids=str)
@in_loop
async def test_a_reused_exception_object_does_not_multiply_retries_across_tasks(settings):
    bottom = Script(OSError())
    with pytest.raises(OSError, match="an inner guard"):
        await layer(**settings).acall(lambda: asyncio.gather(layer().acall(as_async(bottom))))
    assert bottom.calls == 3


def test_a_reused_exception_object_does_not_multiply_retries_in_one_thread(run):
    bottom = Script(OSError())
    with pytest.raises(OSError, match="an inner guard"):
        layer().call(run, layer(), bottom)
    assert bottom.calls == 3


def test_giving_up_is_followed_through_a_pool_that_passes_no_context():
    bottom = Script(OSError)
    with ThreadPoolExecutor() as pool, pytest.raises(OSError, match="an inner guard"):
        layer().call(lambda: pool.submit(layer().call, bottom).result())
    assert bottom.calls == 3
