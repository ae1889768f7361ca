import asyncio
import os
import pickle
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import letup
from letup import Limiter
from tests.runtime.modes import in_loop, turns


async def queue_up(limiter, count):
    tasks = [asyncio.create_task(limiter.acquire()) for _ in range(count)]
    await turns()
    return tasks


@in_loop
async def test_five_tasks_of_two_seconds_under_a_limit_of_two_take_six(clock):
    limiter, inside, seen = Limiter(2), set(), []

    async def work(name):
        async with limiter:
            inside.add(name)
            seen.append((name, clock.now, len(inside)))
            await clock.asleep(2)
            inside.remove(name)

    await asyncio.gather(*map(work, "abcde"))
    assert [entry[:2] for entry in seen] == [("a", 0), ("b", 0), ("c", 2), ("d", 2), ("e", 4)]
    assert (max(entry[2] for entry in seen), clock.now) == (2, 6)


@pytest.mark.parametrize("kind", [OSError, asyncio.CancelledError])
@in_loop
async def test_an_exception_or_a_cancellation_gives_the_slot_back(kind):
    limiter = Limiter(1)
    with pytest.raises(kind):
        async with limiter:
            raise kind
    with pytest.raises(kind), limiter:
        raise kind
    assert (limiter.locked(), limiter.in_flight) == (False, 0)


@in_loop
async def test_an_extra_release_is_a_value_error_and_changes_nothing():
    limiter = Limiter(1)
    assert await limiter.acquire() is True
    limiter.release()
    with pytest.raises(ValueError, match="released more often"):
        limiter.release()
    assert [task.done() for task in await queue_up(limiter, 2)] == [True, False]


@pytest.mark.parametrize("n", [0, -1, 1.5, None, True])
def test_a_limit_is_a_whole_number_from_one(n):
    with pytest.raises(letup.PolicyError, match="limit is"):
        Limiter(n)
    with pytest.raises(letup.PolicyError, match="limit is"):
        Limiter(1).resize(n)


@pytest.mark.parametrize("cancel_first", [False, True])
@in_loop
async def test_a_slot_handed_to_a_cancelled_waiter_goes_to_the_next(cancel_first):
    limiter = Limiter(1)
    _, second, third, fourth = await queue_up(limiter, 4)
    for step in (second.cancel, limiter.release)[:: 1 if cancel_first else -1]:
        step()
    await turns()
    assert (second.cancelled(), third.done(), fourth.done()) == (True, True, False)
    assert (limiter.in_flight, limiter.waiting, limiter.limit) == (1, 1, 1)


@in_loop
async def test_waiters_that_timed_out_cost_no_slot():
    limiter = Limiter(8)
    await queue_up(limiter, 8)
    late = [asyncio.wait_for(limiter.acquire(), 0.001) for _ in range(8)]
    assert {type(e) for e in await asyncio.gather(*late, return_exceptions=True)} == {TimeoutError}
    for _ in range(8):
        limiter.release()
    assert [task.done() for task in await queue_up(limiter, 9)] == [True] * 8 + [False]


@in_loop
async def test_a_holder_that_comes_straight_back_goes_behind_the_waiters():
    limiter, order = Limiter(1), []

    async def loop(name):
        for _ in range(2):
            async with limiter:
                order.append(name)
                await turns(1)

    await asyncio.gather(*map(loop, "abc"))
    assert "".join(order) == "abcabc"


@in_loop
async def test_resizing_admits_waiters_or_takes_effect_as_holders_leave():
    limiter = Limiter(1)
    tasks = await queue_up(limiter, 4)
    limiter.resize(3)
    await turns()
    assert [task.done() for task in tasks] == [True, True, True, False]
    limiter.resize(1)
    for still_waiting in (1, 1, 0):
        limiter.release()
        await turns()
        assert limiter.waiting == still_waiting


def test_one_limiter_serves_loops_in_turn_and_loops_and_threads_at_once():
    limiter, inside, peaks = Limiter(3), set(), []

    async def task():
        async with limiter:
            inside.add(me := object())
            peaks.append(len(inside))
            await asyncio.sleep(0.001)
            inside.remove(me)

    async def crowd():
        await asyncio.gather(*(task() for _ in range(30)))

    def thread():
        for _ in range(30):
            with limiter:
                inside.add(me := object())
                peaks.append(len(inside))
                threading.Event().wait(0.001)
                inside.remove(me)

    asyncio.run(crowd())
    asyncio.run(crowd())
    with ThreadPoolExecutor(4) as pool:
        jobs = [pool.submit(asyncio.run, crowd()) for _ in range(2)]
        for job in [*jobs, pool.submit(thread), pool.submit(thread)]:
            job.result()
    assert (len(peaks), max(peaks), limiter.in_flight) == (180, 3, 0)


@in_loop
async def test_a_sync_wait_that_would_block_the_loop_is_an_error():
    limiter = Limiter(1)
    with limiter, pytest.raises(RuntimeError, match="block the running event loop"), limiter:
        pass
    assert (limiter.in_flight, limiter.waiting) == (0, 0)


def test_a_waiter_whose_loop_was_closed_does_not_hold_up_the_queue():
    limiter, loop = Limiter(1), asyncio.new_event_loop()
    loop.set_exception_handler(lambda *_: None)
    with limiter:
        stranded = loop.run_until_complete(queue_up(limiter, 2))
        loop.close()
    assert asyncio.run(asyncio.wait_for(limiter.acquire(), 30))
    assert not any(task.done() for task in stranded)


@in_loop
async def test_a_caller_that_never_awaits_does_not_overtake_a_waiter_woken_with_it():
    limiter, order = letup.Limiter(2), []

    async def enter(name, times):
        for _ in range(times):
            async with limiter:
                order.append(name)

    async with limiter, limiter:
        tasks = asyncio.gather(enter("eager", 100), enter("second", 1))
        await turns()
    await tasks
    assert order[:3] == ["eager", "second", "eager"]


def test_a_deadline_ends_the_wait_for_a_slot():
    limiter = letup.Limiter(1)
    with limiter, letup.deadline(0.01), pytest.raises(letup.DeadlineExceeded), limiter:
        pass
    assert (limiter.in_flight, limiter.waiting) == (0, 0)


def test_a_pickled_limiter_has_the_same_limit_and_every_slot_free():
    limiter = letup.Limiter(3)
    with limiter:
        copy = pickle.loads(pickle.dumps(limiter))
    assert (copy.limit, copy.in_flight) == (3, 0)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_finds_every_slot_free_and_may_leave_the_block_that_it_is_in():
    program = """if True:
        import os, letup
        limiter = letup.Limiter(1)
        with limiter:
            if os.fork():
                os.wait()
                os._exit(0)
            with limiter:
                print("entered")
        print(limiter.in_flight)
    """
    assert subprocess.check_output([sys.executable, "-c", program], timeout=60) == b"entered\n0\n"
