import asyncio
from contextlib import asynccontextmanager, contextmanager
from functools import partial

import anyio
import pytest

import letup
from tests.rig.periods import MINUTE
from tests.runtime.modes import together


class Feed:
    """Each opening plays the next script. A float in it is a delay, and a type is raised."""

    def __init__(self, clock, *scripts):
        self.clock, self.scripts = clock, scripts
        self.openings, self.open, self.peak = [], 0, 0

    @contextmanager
    def _script(self, after):
        script = self.scripts[min(len(self.openings), len(self.scripts) - 1)]
        self.openings.append(after)
        self.open += 1
        self.peak = max(self.peak, self.open)
        try:
            yield script
        finally:
            self.open -= 1

    def items(self, after=None):
        with self._script(after) as script:
            for step in script:
                if isinstance(step, type):
                    raise step
                yield step

    async def aitems(self, after=None):
        with self._script(after) as script:
            for step in script:
                if isinstance(step, type):
                    raise step
                if isinstance(step, float):
                    await self.clock.asleep(step)
                else:
                    yield step


@pytest.fixture(params=["threads", "asyncio", "trio"])
def read(request):
    """Reads a feed into `got`, and calls `each` with every item."""

    def read(guard, feed, got, resume=False, each=id):
        async def main():
            async with guard.astream(feed.aitems, resume=feed.aitems if resume else None) as items:
                async for item in items:
                    got.append(item)
                    each(item)

        if request.param != "threads":
            anyio.run(main, backend=request.param)
            return got
        with guard.stream(feed.items, resume=feed.items if resume else None) as items:
            for item in items:
                got.append(item)
                each(item)
        return got

    return read


def test_it_is_retried_until_the_first_item_even_for_an_error_event(read, clock):
    feed = Feed(clock, [OSError], ["error", "x"], "ab")
    guard = letup.Guard(on=OSError, on_result="error".__eq__, concurrency=1)
    assert read(guard, feed, []) == ["a", "b"]
    assert (feed.open, feed.peak, guard.stats().retries, guard.stats().in_flight) == (0, 1, 2, 0)


@pytest.mark.parametrize(("failure", "error"), [(OSError, OSError), ("error", letup.GaveUp)])
def test_after_the_first_item_a_failure_counts_and_is_raised(read, clock, failure, error):
    feed, got = Feed(clock, ["a", failure], "ab"), []
    guard = letup.Guard(on=OSError, on_result="error".__eq__, breaker={"failures": 1}, fallback=str)
    with pytest.raises(error, match="has no resume function"):
        read(guard, feed, got)
    assert (got, feed.open, guard.stats().breaker) == (["a"], 0, "open")


def test_resume_gets_the_last_item_and_progress_renews_the_retries(read, clock):
    feed = Feed(clock, ["a", OSError], ["b", "c", OSError], ["d", OSError], "e")
    assert read(letup.Guard(on=OSError, retries=1), feed, [], resume=True) == list("abcde")
    assert feed.openings == [None, "a", "c", "d"]


def test_the_consumers_error_is_not_the_services(read, clock):
    def fail(_):
        raise ConnectionError("mine")

    feed, guard = Feed(clock, "ab"), letup.Guard(on=OSError, breaker={"failures": 1})
    with pytest.raises(ConnectionError, match=r"^mine$"):
        read(guard, feed, [], resume=True, each=fail)
    assert (feed.openings, feed.open, guard.stats().breaker) == ([None], 0, "closed")


def test_the_consumer_settles_the_cost(read, clock):
    guard = letup.Guard(on=OSError, quotas={"tokens": "600/min"}, cost={"tokens": 500})
    read(guard, Feed(clock, [10, 70]), [], each=lambda used: letup.settle(tokens=used))
    assert guard.stats().quotas == {"tokens": 530}


def test_the_consumers_own_calls_pay_the_rate_and_do_not_deadlock(read, clock):
    guard, times = letup.Guard(on=OSError, concurrency=1, rate="1/min", timeout=1), []
    read(guard, Feed(clock, "ab"), [], each=guard(lambda _: times.append(clock.now)))
    assert times == pytest.approx([MINUTE, 2 * MINUTE], rel=0.05)


def test_the_fallback_gives_the_items_of_a_stream_that_never_began(read, clock):
    guard = letup.Guard(on=OSError, fallback=lambda error: [type(error)])
    assert read(guard, Feed(clock, [OSError]), []) == [OSError]


def test_the_deadline_covers_the_whole_stream(read, clock):
    got = []
    with pytest.raises(letup.DeadlineExceeded):
        read(letup.Guard(on=OSError, deadline=10), Feed(clock, [6] * 3), got, each=clock.advance)
    assert got == [6, 6]


def test_the_permit_lasts_until_the_block_ends(clock, arun):
    feed, guard = Feed(clock, ["a", 1.0, "b"]), letup.Guard(on=OSError, concurrency=2)

    async def consume():
        async with guard.astream(feed.aitems) as items:
            await anext(items)
            await clock.asleep(1)

    assert not any(arun(partial(together, *[consume] * 20)))
    assert (feed.peak, feed.open, clock.now) == (2, 0, 10)


def test_a_task_started_in_the_block_waits_for_a_slot_of_its_own(clock, arun):
    guard = letup.Guard(on=OSError, concurrency=1)

    async def main():
        async with anyio.create_task_group() as group, guard.astream(list):
            group.start_soon(guard.acall, clock.asleep, 1)
            await clock.asleep(5)

    arun(main)
    assert clock.now == 6


def test_the_timeout_is_for_each_read_and_spares_a_slow_consumer(clock, arun):
    feed = Feed(clock, [1.5, "a", 1.5, "b", 99.0], [1.5, "c"])
    guard = letup.Guard(on=OSError, timeout=2, initial=0)

    async def main():
        async with guard.astream(feed.aitems, resume=feed.aitems) as items:
            return [await clock.asleep(10) or item async for item in items]

    assert (arun(main), clock.now, feed.open) == (["a", "b", "c"], 36.5, 0)


def test_a_context_manager_or_an_awaitable_may_give_the_items(clock, arun):
    feed, guard, exits = Feed(clock, "ab"), letup.Guard(on=OSError), []

    @asynccontextmanager
    async def connect():
        yield feed.aitems()
        exits.append(feed.open)

    async def create():
        return connect()

    async def first(fn):
        async with guard.astream(fn) as items:
            return await anext(items)

    assert [arun(partial(first, fn)) for fn in (connect, create)] == ["a", "a"]
    assert exits == [0, 0]


def test_a_stream_that_failed_does_not_look_complete(clock):
    with letup.Guard(on=OSError).stream(Feed(clock, ["a", OSError]).items) as items:
        with pytest.raises(OSError, match="no resume"):
            list(items)
        with pytest.raises(RuntimeError, match="has failed"):
            next(items)


def test_an_async_stream_given_to_stream_is_named(clock):
    guard = letup.Guard(on=OSError)
    with pytest.raises(TypeError, match="astream"), guard.stream(Feed(clock, "a").aitems) as items:
        next(items)


def test_a_generator_that_yields_outside_its_block_keeps_its_timeout(clock, arun):
    async def pages():
        async with anyio.Semaphore(1):
            async for attempt in letup.Guard(on=OSError, timeout=1, initial=0).attempts():
                async with attempt:
                    await clock.asleep(9 if attempt.number == 1 else 0)
            with memoryview(b""):
                yield clock.now

    async def main():
        return [page async for page in pages()]

    assert arun(main) == [1]


def test_a_read_that_fails_after_the_block_has_ended_opens_no_new_stream(clock):
    guard, openings = letup.Guard(on=OSError, concurrency=1, timeout=9), []

    class Connection:
        def __init__(self):
            openings.append(clock.now)

        def __aiter__(self):
            return self

        async def __anext__(self):
            await clock.asleep(2)
            raise ConnectionResetError

    async def main():
        async with guard.astream(Connection) as items:
            reading = asyncio.ensure_future(anext(items))
            await clock.asleep(1)
        with pytest.raises(ConnectionResetError):
            await reading

    asyncio.run(main())
    assert openings == [0]
