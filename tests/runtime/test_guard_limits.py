import asyncio
import multiprocessing
import os
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import pytest

import letup
from letup import Guard, Throttled
from tests.rig.periods import MINUTE
from tests.runtime.modes import Script, as_async, in_loop

STEADY = {"initial": 10, "jitter": "none"}


@in_loop
async def test_no_slot_is_held_during_a_backoff(clock):
    guard = Guard(on=OSError, concurrency=1, **STEADY)
    first, second = Script(OSError, "done", clock=clock), Script("done", clock=clock)
    await asyncio.gather(guard.acall(as_async(first)), guard.acall(as_async(second)))
    assert (first.times, second.times) == ([0, 10], [0])


def test_retries_are_charged_to_the_rate(run, clock):
    fn = Script(OSError, OSError, "done", clock=clock)
    run(Guard(on=OSError, rate="1/min", **STEADY), fn)
    assert fn.times == [0, MINUTE, 2 * MINUTE]


@in_loop
async def test_callers_that_queued_for_a_slot_still_start_a_rate_apart(clock):
    guard, times = Guard(on=OSError, concurrency=3, rate="60/min"), []

    async def until_a_minute():
        times.append(clock.now)
        await clock.asleep(max(60 - clock.now, 0))

    await asyncio.gather(*(guard.acall(until_a_minute) for _ in range(6)))
    assert times == pytest.approx([0, 1, 2, 60, 61, 62], abs=0.03)
    assert min(b - a for a, b in pairwise(times)) >= 1


@pytest.mark.parametrize("adaptive", [True, False])
@in_loop
async def test_a_servers_pause_holds_back_every_caller(clock, adaptive):
    guard = Guard(on=lambda _: Throttled(after=5), adaptive=adaptive)
    throttled = asyncio.create_task(guard.acall(as_async(Script(OSError, "done"))))
    await clock.asleep(1)
    assert guard.stats().paused == 4
    bystander = Script("done", clock=clock)
    await guard.acall(as_async(bystander))
    assert 5 <= bystander.times[0] < 8
    await throttled


@in_loop
async def test_stats_show_who_is_in_flight_and_who_waits(clock):
    guard = Guard(on=OSError, concurrency=2, rate=1000)
    calls = asyncio.gather(*(guard.acall(clock.asleep, 10) for _ in range(5)))
    await clock.asleep(1)
    stats = guard.stats()
    assert (stats.calls, stats.in_flight, stats.waiting) == (5, 2, 3)
    assert (stats.concurrency, stats.rate, stats.breaker) == (2, 1000, None)
    with pytest.raises(AttributeError):
        stats.calls = 0
    await calls


@in_loop
async def test_a_sync_call_that_would_block_the_tasks_ahead_of_it_is_an_error():
    guard = Guard(on=OSError, concurrency=1)
    holder = asyncio.create_task(guard.acall(asyncio.Event().wait))
    await asyncio.sleep(0)
    with pytest.raises(RuntimeError, match="block the running event loop"):
        guard.call(Script("never"))
    holder.cancel()


def test_a_drained_budget_stops_retries_until_calls_refill_it(run, clock):
    guard = Guard(on=OSError, budget=True, retries=None, initial=0)
    always = Script(OSError)
    with pytest.raises(OSError, match="budget is spent"):
        run(guard, always)
    assert always.calls == 1 + 10
    for _ in range(1000):
        guard.call(Script("fine"))
    assert run(guard, Script(OSError, "retried")) == "retried"


def test_threads_pass_a_closed_breaker_together():
    guard, barrier = Guard(on=OSError, breaker=True), threading.Barrier(10, timeout=60)
    with ThreadPoolExecutor(10) as pool:
        assert sorted(pool.map(lambda _: guard.call(barrier.wait), range(10))) == list(range(10))


def test_a_pickled_guard_has_the_same_settings(clock):
    guard = Guard(on=OSError, on_result=callable, name="api", breaker={"failures": 1})
    copy = pickle.loads(pickle.dumps(guard))
    assert (copy.policy, copy.name) == (guard.policy, "api")
    assert copy.call(Script("done")) == "done"
    with pytest.raises(letup.GaveUp):
        copy.call(Script(len))


ONE_SLOT = Guard(on=OSError, concurrency=1, deadline=60)


def in_child():
    return ONE_SLOT.call(letup.delay, letup.Policy(), 1), ONE_SLOT.stats().calls


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system has no fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_forked_children_get_free_slots_and_jitter_of_their_own():
    def fork():
        with multiprocessing.get_context("fork").Pool(1) as pool:
            return pool.apply(in_child)

    (one, calls), (other, _) = ONE_SLOT.call(lambda: (fork(), fork()))
    assert one != other
    assert calls == 1


@pytest.mark.parametrize("seed", range(8))
def test_one_caller_that_backs_off_does_not_take_a_real_limit_for_noise(seed):
    with letup.testing.virtual_time(seed) as clock:
        theoretical_arrival = [0.0]

        def twenty_a_second():
            if clock.now < theoretical_arrival[0] - 5 / 20:
                raise OSError
            theoretical_arrival[0] = max(theoretical_arrival[0], clock.now) + 1 / 20

        guard = Guard(on=lambda _: Throttled(), adaptive=True)
        for _ in range(400):
            guard.call(twenty_a_second)
        assert guard.stats().throttled < 25  # taken for noise, the limit refuses up to 300
