import asyncio
from contextlib import suppress

import pytest

import letup
from letup import Guard, Throttled
from tests.runtime.modes import Script, as_async, in_loop, turns


def opened(events=None, **breaker):
    """A guard whose breaker has just opened, for 30 s."""
    guard = Guard(
        on=OSError,
        retries=0,
        breaker={"failures": 1, **breaker},
        on_event=None if events is None else events.append,
    )
    with suppress(OSError):
        guard.call(Script(OSError))
    return guard


def states(events):
    return [event.breaker for event in events if event.kind == "breaker"]


def test_the_call_that_opens_the_breaker_ends_with_its_own_error_and_the_next_is_rejected(
    run, clock
):
    guard, fn = Guard(on=OSError, retries=9, initial=0, breaker=True), Script(OSError)
    with pytest.raises(OSError, match="breaker is open"):
        run(guard, fn)
    clock.advance(10)
    with pytest.raises(letup.CircuitOpen, match="for 20 s more") as caught:
        run(guard, fn)
    assert (fn.calls, caught.value.attempts, caught.value.retry_after) == (5, 0, 20)


def test_a_good_probe_closes_it_and_a_bad_one_opens_it_again(run, clock):
    guard = opened(events := [])
    clock.advance(30)
    with pytest.raises(OSError, match="gave up"):
        run(guard, Script(OSError))
    clock.advance(30)
    assert run(guard, Script("well")) == "well"
    assert states(events) == ["open", "half-open", "open", "half-open", "closed"]


@pytest.mark.parametrize("on", [lambda _: Throttled(), KeyError])
def test_throttling_and_final_errors_do_not_open_it(clock, on):
    guard = Guard(on=on, retries=1, breaker={"failures": 1})
    with suppress(OSError):
        guard.call(Script(OSError))
    assert guard.stats().breaker == "closed"


@pytest.mark.parametrize("ending", [KeyError, asyncio.CancelledError, KeyboardInterrupt])
def test_a_probe_that_says_nothing_of_the_service_makes_way_for_another(clock, ending):
    guard = opened()
    clock.advance(30)
    with pytest.raises(ending):
        guard.call(Script(ending))
    assert guard.call(Script("next probe")) == "next probe"


@in_loop
async def test_a_probe_that_hangs_is_replaced_after_a_cooldown(clock):
    guard = opened()
    clock.advance(30)
    hung = asyncio.create_task(guard.acall(asyncio.Event().wait))
    await turns()
    clock.advance(29)
    with pytest.raises(letup.CircuitOpen):
        guard.call(Script("too early"))
    clock.advance(1)
    assert guard.call(Script("next probe")) == "next probe"
    hung.cancel()


@in_loop
async def test_of_a_crowd_at_the_end_of_the_cooldown_exactly_one_runs(clock):
    guard = opened()
    clock.advance(30)
    crowd = (guard.acall(clock.asleep, 1) for _ in range(100))
    endings = [type(end) for end in await asyncio.gather(*crowd, return_exceptions=True)]
    assert endings == [type(None)] + [letup.CircuitOpen] * 99


@in_loop
async def test_late_results_neither_extend_the_cooldown_nor_close_it_under_a_probe(clock):
    events = []
    guard = Guard(on=OSError, retries=0, breaker=True, on_event=events.append)

    async def slow(seconds, outcome):
        await clock.asleep(seconds)
        return Script(outcome)()

    old_success = asyncio.create_task(guard.acall(slow, 36, "old"))
    await asyncio.gather(
        *(guard.acall(slow, n, OSError) for n in range(1, 21)), return_exceptions=True
    )
    assert states(events) == ["open"]
    await clock.asleep(15)
    probe = asyncio.create_task(guard.acall(slow, 5, "new"))
    await old_success
    assert guard.stats().breaker == "half-open"
    await probe
    assert states(events) == ["open", "half-open", "closed"]


@in_loop
async def test_a_queued_caller_asks_the_breaker_again_when_it_gets_its_slot(clock):
    guard = Guard(on=OSError, retries=0, concurrency=1, breaker={"failures": 1})

    async def slow_failure():
        await clock.asleep(1)
        raise OSError

    crowd = (guard.acall(slow_failure) for _ in range(4))
    endings = [type(end) for end in await asyncio.gather(*crowd, return_exceptions=True)]
    assert (endings, clock.now) == ([OSError] + [letup.CircuitOpen] * 3, 1)


@in_loop
async def test_a_call_whose_breaker_opens_during_its_backoff_ends_with_its_own_error(clock):
    guard = Guard(on=OSError, initial=5, jitter="none", breaker={"failures": 2})
    crowd = (guard.acall(as_async(Script(OSError))) for _ in range(2))
    endings = await asyncio.gather(*crowd, return_exceptions=True)
    assert [type(end) for end in endings] == [OSError, OSError]
    assert guard.stats().attempts == 2


@in_loop
async def test_with_wait_callers_queue_behind_one_probe(clock):
    guard, times = opened(wait=True), []

    async def work():
        times.append(clock.now)
        await clock.asleep(1)

    await asyncio.gather(*(guard.acall(work) for _ in range(4)))
    assert times == [30, 31, 31, 31]


@in_loop
async def test_timeouts_open_it_but_a_callers_tight_deadline_does_not(clock):
    guard = Guard(on=OSError, retries=0, timeout=5, breaker={"failures": 1})
    with letup.deadline(1), pytest.raises(letup.DeadlineExceeded):
        await guard.acall(clock.asleep, 10)
    assert guard.stats().breaker == "closed"
    with pytest.raises(letup.AttemptTimeout):
        await guard.acall(clock.asleep, 10)
    assert guard.stats().breaker == "open"


@in_loop
async def test_a_service_that_hangs_for_the_whole_deadline_opens_it(clock):
    guard = Guard(on=OSError, deadline=5, breaker={"failures": 1})
    with pytest.raises(letup.DeadlineExceeded):
        await guard.acall(clock.asleep, 10)
    assert guard.stats().breaker == "open"
