import time
from concurrent.futures import ThreadPoolExecutor
from contextvars import Context
from functools import partial
from itertools import count

import pytest

import letup
from letup.core.limits.wait_queue import MAX_OVERTAKES
from tests.runtime.modes import together


def arrivals(guard, clock, priorities):
    """Calls that arrive a moment apart and take a second each. Each returns its place in line."""

    turns = count()

    async def work():
        turn = next(turns)
        await clock.asleep(1)
        return turn

    async def arrive(index, priority):
        await clock.asleep(index / 1e4)
        return await guard.using(priority=priority).acall(work)

    return partial(together, *[partial(arrive, *pair) for pair in enumerate(priorities)])


@pytest.mark.parametrize(
    "limit",
    [
        {"concurrency": 1},
        {"rate": 1},
        {"quotas": {"requests": "1/s"}},
        {"ceiling": {"concurrency": 1}},
        {"rate": 1, "ceiling": {"concurrency": 5}},
    ],
)
def test_higher_goes_first_and_equals_in_order_of_arrival(clock, arun, limit):
    guard = letup.Guard(on=OSError, **limit)
    assert arun(arrivals(guard, clock, [0, -1, 0, 1, 2, 1, 0])) == [0, 6, 4, 2, 1, 3, 5]


def test_an_urgent_call_behind_a_batch_waits_for_one_slot(clock, arun):
    guard = letup.Guard(on=OSError, concurrency=1)
    assert arun(arrivals(guard, clock, [0] * 300 + [1]))[-1] == 1


@pytest.mark.parametrize("ceiling", [{"concurrency": 1}, {"rate": 1}])
def test_urgent_calls_do_not_wait_for_their_keys_turn_at_the_ceiling(clock, arun, ceiling):
    keys = iter([*range(20), *range(20), 19, 19])
    guard = letup.Guard(on=OSError, ceiling=ceiling, key=lambda: next(keys))
    assert arun(arrivals(guard, clock, [0] * 40 + [1, 1]))[-2:] == [1, 2]


@pytest.mark.parametrize("slots", [1, 5])
def test_no_priority_starves_under_a_ceiling(clock, arun, slots):
    guard = letup.Guard(on=OSError, concurrency=1, ceiling={"concurrency": slots})
    starts = arun(arrivals(guard, clock, [1, -1, 0] + [1] * 100))
    assert max(starts[1:3]) <= 2 * MAX_OVERTAKES + 2


def test_the_lowest_priority_does_not_starve(clock, arun):
    guard = letup.Guard(on=OSError, concurrency=1)
    starts = arun(arrivals(guard, clock, [1, -1, 0] + [1] * 100))
    assert starts[1:3] == [MAX_OVERTAKES + 1, 2 * MAX_OVERTAKES + 2]


def test_a_full_queue_sheds_the_newest_of_the_lowest(clock, arun):
    guard = letup.Guard(on=OSError, concurrency=1, max_waiting=2)
    results = arun(arrivals(guard, clock, [0, 0, 0, 0, 1]))
    shed = letup.QueueFull
    assert [it if type(it) is int else type(it) for it in results] == [0, 2, shed, shed, 1]
    assert str(results[2]).endswith("the wait queue is full")
    assert (guard.stats().gave_up, guard.stats().waiting) == (2, 0)


def test_with_no_room_to_wait_a_call_starts_or_is_shed(run, clock):
    guard = letup.Guard(on=OSError, rate="1/min", max_waiting=0)
    assert run(guard, int) == 0
    with pytest.raises(letup.QueueFull):
        guard.call(int)


def test_the_items_of_a_map_are_never_shed(clock):
    with letup.Guard(on=OSError, rate=1, max_waiting=1).map(int, range(9)) as outcomes:
        assert sorted(outcome.value for outcome in outcomes) == list(range(9))


def test_threads_leave_the_queue_by_priority():
    guard, order = letup.Guard(on=OSError, concurrency=1), []
    with ThreadPoolExecutor(3) as threads:
        for attempt in guard.attempts():
            with attempt:
                for priority in (0, 2, 1):
                    # A thread of free-threaded Python inherits the context, and would be nested.
                    call = guard.using(priority=priority).call
                    threads.submit(Context().run, call, order.append, priority)
                while guard.stats().waiting < 3:
                    time.sleep(0.001)
    assert order == [2, 1, 0]
