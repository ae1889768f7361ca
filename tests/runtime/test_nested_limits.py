"""Calls that a guard's attempt makes through the same guard."""

import asyncio
from contextlib import suppress
from functools import partial

import pytest

import letup
from letup import Guard
from tests.runtime.modes import Script, as_async, in_loop, together


class Service:
    """Takes one second for each request, and fails each item's first one if it is `flaky`."""

    def __init__(self, clock, flaky=False):
        self.clock, self.flaky = clock, flaky
        self.starts, self.seen, self.running, self.peak = [], set(), 0, 0

    async def request(self, item):
        self.starts.append(self.clock.now)
        self.running += 1
        self.peak = max(self.peak, self.running)
        await self.clock.asleep(1)
        self.running -= 1
        if self.flaky and item not in self.seen:
            self.seen.add(item)
            raise OSError
        return item


async def by_gather(guard, fn, items):
    return await guard.acall(together, *[partial(guard.acall, fn, item) for item in items])


async def by_map(guard, fn, items):
    @guard
    async def outer():
        async with guard.amap(fn, items, ordered=True) as outcomes:
            return [outcome.value async for outcome in outcomes]

    return await outer()


async def one_by_one(guard, fn, items):
    @guard
    async def outer():
        return [await guard.acall(fn, item) for item in items]

    return await outer()


def by_tasks_that_outlive_it(started):
    async def fan_out(guard, fn, items):
        @guard
        async def outer():
            tasks = [asyncio.create_task(guard.acall(fn, item)) for item in items]
            if started:
                await asyncio.sleep(0)
            return tasks

        return await asyncio.gather(*await outer())

    return fan_out


@pytest.mark.parametrize("slots", [1, 2, 8])
@pytest.mark.parametrize(
    ("anyio_backend", "fan_out"),
    [
        *[(on, how) for on in ("asyncio", "trio") for how in (by_gather, by_map, one_by_one)],
        *[("asyncio", by_tasks_that_outlive_it(started)) for started in (False, True)],
    ],
)
async def test_nested_calls_keep_both_limits_and_have_their_own_retries(
    clock, anyio_backend, fan_out, slots
):
    guard, service = Guard(on=OSError, concurrency=slots, rate=5), Service(clock, flaky=True)
    assert await fan_out(guard, service.request, range(20)) == list(range(20))
    assert service.peak <= slots
    assert len(service.starts) == 40
    assert min(b - a for a, b in zip(service.starts, service.starts[1:], strict=False)) > 0.19
    assert (guard.stats().in_flight, guard.stats().waiting) == (0, 0)


@pytest.mark.parametrize("slots", [1, 4])
@in_loop
async def test_nested_calls_use_the_outer_slot_and_every_free_one(clock, slots):
    await by_gather(Guard(on=(), concurrency=slots), Service(clock).request, range(12))
    assert clock.now == 12 / slots


@in_loop
async def test_outer_calls_that_hold_every_slot_all_finish(clock):
    guard, service = Guard(on=(), concurrency=3, rate=50), Service(clock)
    results = await together(*[partial(by_gather, guard, service.request, range(4))] * 6)
    assert (results, service.peak) == ([[0, 1, 2, 3]] * 6, 3)


def test_each_nested_call_pays_the_rate(run, clock):
    guard, inner = Guard(on=(), concurrency=1, rate="1/min"), Script("done", clock=clock)
    run(guard, lambda: [guard.call(inner) for _ in range(4)])
    assert inner.times == pytest.approx([60, 120, 180, 240], rel=0.1)
    assert (guard.stats().calls, guard.stats().attempts) == (5, 5)


def test_each_level_of_a_recursion_pays_the_rate(clock):
    @Guard(on=(), concurrency=1, rate="1/min")
    def pages(left):
        return [clock.now, *(pages(left - 1) if left else [])]

    assert pages(4) == pytest.approx([0, 60, 120, 180, 240], rel=0.1)


@in_loop
async def test_a_nested_call_does_not_use_up_the_timeout_behind_a_batch_of_outer_calls(clock):
    guard = Guard(on=(), rate=10, timeout=5)
    call = partial(guard.acall, guard.acall, as_async(str), 7)
    assert await together(*[call] * 200) == ["7"] * 200


@in_loop
async def test_a_slot_stays_taken_while_a_nested_call_outlives_the_outer_one(clock):
    guard, service = Guard(on=(), concurrency=1), Service(clock)
    nested = by_tasks_that_outlive_it(started=True)(guard, service.request, [0])
    await asyncio.gather(nested, guard.acall(service.request, 1))
    assert service.starts == [0, 1]


@in_loop
async def test_a_call_whose_outer_attempt_has_ended_borrows_from_the_next_one_out(clock):
    guard, service = Guard(on=(), concurrency=1), Service(clock)
    fan_out = by_tasks_that_outlive_it(started=True)
    assert await guard.acall(fan_out, guard, service.request, range(3)) == [0, 1, 2]
    assert service.starts == [0, 1, 2]


@pytest.mark.parametrize("wait", [False, True])
@pytest.mark.parametrize("depth", [2, 3, 4])
def test_a_probe_that_makes_nested_calls_closes_the_breaker(clock, depth, wait):
    guard = Guard(on=OSError, retries=0, breaker={"failures": 1, "wait": wait})
    with suppress(OSError):
        guard.call(Script(OSError))
    clock.advance(30)
    guard.call(*[guard.call] * (depth - 2), lambda: [guard.call(int), guard.call(int)])
    assert (guard.stats().breaker, clock.now) == ("closed", 30)


def test_a_failure_after_the_nested_call_counts_for_the_breaker(clock):
    @(guard := Guard(on=OSError, breaker={"failures": 1}))
    def search_then_request():
        guard.call(int)
        raise OSError

    with pytest.raises(OSError, match="breaker is open"):
        search_then_request()


def test_a_failure_that_passes_through_outer_attempts_counts_once_for_the_breaker(clock):
    guard = Guard(on=OSError, retries=0, breaker={"failures": 2})
    for state in ("closed", "open"):
        with pytest.raises(OSError, match="no retries left"):
            guard.call(guard.call, guard.call, Script(OSError))
        assert guard.stats().breaker == state


def test_a_nested_call_that_is_throttled_pauses_the_guard_at_once(clock):
    pauses = []
    guard = Guard(
        on=lambda _: letup.Throttled(after=7),
        adaptive=True,
        on_event=lambda event: event.kind == "retry" and pauses.append(guard.stats().paused),
    )
    assert guard.call(guard.call, Script(OSError, "done")) == "done"
    assert pauses == [7]


def test_retries_that_the_outer_timeout_cuts_short_go_on_in_the_outer_call(clock):
    guard = Guard(on=OSError, concurrency=1, retries=5, timeout=2, initial=1, jitter="none")
    inner = Script(OSError)
    with pytest.raises(OSError, match="no retries left"):
        guard.call(guard.call, inner)
    assert inner.calls == 6


@in_loop
async def test_nested_calls_that_are_cancelled_leave_every_slot_free(clock):
    guard = Guard(on=(), concurrency=2)
    with letup.deadline(1.5), pytest.raises(letup.DeadlineExceeded):
        await by_gather(guard, Service(clock).request, range(9))
    await by_gather(guard, as_async(str), range(2))
    start = clock.now
    await together(*[partial(guard.acall, clock.asleep, 1)] * 2)
    assert clock.now == start + 1


@in_loop
async def test_a_timeout_around_nested_calls_that_all_hang_counts_for_the_breaker(clock):
    guard = Guard(on=OSError, retries=0, timeout=5, breaker={"failures": 1})
    with pytest.raises(letup.AttemptTimeout):
        await by_gather(guard, clock.asleep, [99, 99])
    assert guard.stats().breaker == "open"


@pytest.mark.parametrize("under_ceiling", [False, True])
def test_a_probe_whose_first_nested_call_shows_nothing_lets_the_next_one_probe(
    clock, under_ceiling
):
    breaker = {"breaker": {"failures": 1}}
    guard = Guard(on=OSError, retries=0, **({"ceiling": breaker} if under_ceiling else breaker))

    def outer():
        with suppress(KeyError):
            guard.call(Script(KeyError))
        return guard.call(int, "7")

    with suppress(OSError):
        guard.call(Script(OSError))
    clock.advance(30)
    assert guard.call(outer) == 7
