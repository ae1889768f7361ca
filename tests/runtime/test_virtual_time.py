import asyncio
import dataclasses
import threading
import time

import pytest

import letup
from letup import Guard
from letup.testing import virtual_time
from tests.runtime.modes import Script, as_async, in_loop

DAY = {"initial": "1d", "cap": None, "jitter": "none"}


def test_a_guard_has_fresh_state_inside_and_its_own_again_outside():
    guard = Guard(on=OSError, rate="1/d")
    guard.call(Script("outside"))
    for _ in range(2):
        with virtual_time() as clock:
            guard.call(Script("inside"))
            assert (clock.now, guard.stats().calls) == (0, 1)
    with letup.deadline(60), pytest.raises(letup.DeadlineExceeded):
        guard.call(Script("the day is not over"))


def test_it_holds_in_other_threads(clock):
    thread = threading.Thread(target=Guard(on=OSError, **DAY)(Script(OSError, "done")))
    thread.start()
    thread.join()
    assert clock.waits == [clock.now] == [86400]


@in_loop
async def test_waits_of_tasks_overlap(clock):
    guard = Guard(on=OSError, **DAY)
    await asyncio.gather(*(guard.acall(as_async(Script(OSError, "done"))) for _ in range(50)))
    assert (clock.now, len(clock.waits)) == (86400, 50)


@in_loop
async def test_real_work_takes_real_time_and_is_not_timed_out_by_a_jump(clock):
    sleeper = asyncio.create_task(clock.asleep("1d"))
    began = time.perf_counter()
    await Guard(on=(), timeout=60, retries=0).acall(asyncio.sleep, 0.05)
    assert time.perf_counter() - began >= 0.04
    await sleeper


@in_loop
async def test_real_work_that_hangs_is_still_timed_out(clock):
    with pytest.raises(letup.AttemptTimeout):
        await Guard(on=(), timeout=0.01, retries=0).acall(asyncio.Event().wait)
    assert clock.now == 0.01


@in_loop
async def test_advancing_past_a_limit_fires_it(clock):
    async def slow():
        clock.advance("1h")
        await asyncio.Event().wait()

    with pytest.raises(letup.AttemptTimeout):
        await Guard(on=(), timeout=600, retries=0).acall(slow)


def test_time_does_not_go_back(clock):
    with pytest.raises(ValueError, match="negative"):
        clock.advance(-1)


def test_a_frozen_exception_leaves_the_block_as_itself(run):
    @dataclasses.dataclass(frozen=True)
    class Frozen(Exception):
        code: int

    def fail():
        raise Frozen(7)

    with pytest.raises(Frozen), virtual_time():
        run(letup.Guard(on=Frozen, concurrency=1), fail)
