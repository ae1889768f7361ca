from itertools import count

import pytest

import letup
from tests.runtime.modes import Script


def verdict(error):
    return letup.Fatal() if isinstance(error, PermissionError) else isinstance(error, OSError)


@pytest.fixture(params=["threads", "tasks", "tasks with an async input"])
def batch(request, clock, arun):
    """Maps `fn` over endless numbers, with a second's work after it. `each` sees the map."""

    def on_threads(guard, fn, each, **options):
        with guard.map(lambda n: (fn(n), clock.sleep(1))[0], count(), **options) as outcomes:
            return [each(outcomes) or outcome for outcome in outcomes], outcomes

    def on_tasks(guard, fn, each, **options):
        async def work(number):
            value = fn(number)
            await clock.asleep(1)
            return value

        async def numbers():
            for number in count():
                yield number

        async def main():
            items = count() if request.param == "tasks" else numbers()
            async with guard.amap(work, items, **options) as outcomes:
                return [each(outcomes) or outcome async for outcome in outcomes], outcomes

        return arun(main)

    return on_threads if request.param == "threads" else on_tasks


def test_a_fatal_failure_is_not_retried_and_does_not_open_the_breaker(run):
    guard, fn = letup.Guard(on=verdict, breaker={"failures": 1}), Script(PermissionError)
    with pytest.raises(PermissionError, match="the failure is fatal"):
        run(guard, fn)
    assert (fn.calls, guard.stats().breaker) == (1, "closed")


@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.parametrize("limit", [{"concurrency": 4}, {"rate": 3}])
@pytest.mark.parametrize("cause", ["fatal", "inner guard", "consumer"])
def test_every_item_that_started_is_delivered_and_the_rest_listed(batch, cause, limit, ordered):
    started = []

    def fn(number):
        started.append(number)
        if len(started) == 6 and cause != "consumer":
            raise PermissionError
        return number

    inner = cause == "inner guard"
    guard = letup.Guard(on=ConnectionError if inner else verdict, **limit)
    each = (lambda outcomes: outcomes.stop()) if cause == "consumer" else (lambda _: None)
    delivered, outcomes = batch(
        guard, letup.Guard(on=verdict)(fn) if inner else fn, each, ordered=ordered
    )
    items = [outcome.item for outcome in delivered]
    assert (items if ordered else sorted(items)) == sorted(started)
    assert sum(outcome.error is not None for outcome in delivered) == (cause != "consumer")
    assert 1 < len(started) <= 18
    read = sorted(started + outcomes.unstarted)
    assert (outcomes.stopped, read) == (True, list(range(len(read))))
    assert (guard.stats().in_flight, guard.stats().waiting) == (0, 0)


@pytest.mark.parametrize("batch", ["tasks", "tasks with an async input"], indirect=True)
def test_items_that_wait_for_a_permit_never_start_after_a_fatal_failure(batch, clock):
    fn = Script(PermissionError)
    delivered, _ = batch(letup.Guard(on=verdict, rate="1/min"), lambda _: fn(), lambda _: None)
    assert (len(delivered), fn.calls, clock.now) == (1, 1, 0)


def test_threads_that_wait_for_a_permit_never_start_after_a_fatal_failure():
    """In real time, since a virtual clock may jump a minute before the first call ends."""
    fn = Script(PermissionError)
    with letup.Guard(on=verdict, rate="1/min").map(lambda _: fn(), count()) as outcomes:
        assert (len(list(outcomes)), fn.calls) == (1, 1)
