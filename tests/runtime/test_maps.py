import asyncio
import contextvars
import itertools
import subprocess
import sys
import threading
from contextlib import suppress

import pytest

import letup
from letup import Guard
from tests.runtime.modes import Script, as_async, in_loop, turns


def on_threads(guard, fn, items, take=None, **options):
    with guard.map(fn, items, **options) as outcomes:
        return list(itertools.islice(outcomes, take))


@in_loop
async def on_tasks(guard, fn, items, take=None, **options):
    taken = []
    async with guard.amap(as_async(fn), items, **options) as outcomes:
        async for outcome in outcomes:
            taken.append(outcome)
            if len(taken) == take:
                break
    return taken


def on_tasks_from_a_stream(guard, fn, items, take=None, **options):
    async def stream():
        for item in items:
            yield item

    return on_tasks(guard, fn, stream(), take, **options)


@pytest.fixture(params=[on_threads, on_tasks, on_tasks_from_a_stream])
def mapped(request):
    return request.param


@pytest.mark.parametrize("settings", [{}, {"concurrency": 2}], ids=str)
def test_each_item_gets_an_outcome_and_no_error_stops_the_rest(mapped, settings):
    flaky = {"b"}

    def upper(item):
        if item in flaky or item == "d":
            flaky.discard(item)
            raise OSError
        return item.upper()

    guard = Guard(on=OSError, initial=0, retries=2, **settings)
    outcomes = mapped(guard, upper, ["a", "b", 3, "d"], ordered=True)
    assert [(o.index, o.item, o.value, type(o.error), o.attempts) for o in outcomes] == [
        (0, "a", "A", type(None), 1),
        (1, "b", "B", type(None), 2),
        (2, 3, None, AttributeError, 1),
        (3, "d", None, OSError, 3),
    ]


def test_no_items_give_no_outcomes(mapped):
    assert mapped(Guard(on=OSError), str, []) == []


@pytest.mark.parametrize("ordered", [False, True])
def test_many_items_all_arrive_once(mapped, ordered):
    outcomes = mapped(Guard(on=OSError, concurrency=5), str, range(2000), ordered=ordered)
    values = [outcome.value for outcome in outcomes]
    assert (values if ordered else sorted(values, key=int)) == list(map(str, range(2000)))


def test_an_endless_input_is_read_only_as_needed_and_nothing_outlives_the_block(mapped):
    items, threads = itertools.count(), threading.active_count()
    assert len(mapped(Guard(on=OSError, concurrency=2), str, items, take=10)) == 10
    assert next(items) <= 10 + 2 * 4 + 1
    assert threading.active_count() <= threads


def test_an_input_that_fails_raises_after_the_items_before_it(mapped):
    done = []

    def items():
        yield from range(3)
        raise UnicodeError

    with pytest.raises(UnicodeError):
        mapped(Guard(on=OSError), done.append, items())
    assert sorted(done) == [0, 1, 2]


def test_a_mapped_function_may_call_the_same_guard(mapped):
    guard = Guard(on=OSError, concurrency=1)
    outcomes = mapped(guard, lambda item: guard.call(str, item), range(3), ordered=True)
    assert [outcome.value for outcome in outcomes] == ["0", "1", "2"]


@pytest.mark.parametrize("settings", [{}, {"concurrency": 2}], ids=str)
def test_a_function_that_the_same_guard_decorates_is_not_retried_twice_over(mapped, settings):
    guard, calls = Guard(on=OSError, initial=0, retries=2, **settings), []

    def fail(item):
        calls.append(item)
        raise OSError

    mapped(guard, guard(fail), [0])
    assert len(calls) == 3


def test_items_see_the_callers_context(mapped):
    request = contextvars.ContextVar("request")
    request.set("mine")
    assert mapped(Guard(on=OSError), lambda _: request.get(), [0])[0].value == "mine"


def test_a_rejected_item_has_no_attempts(mapped):
    guard = Guard(on=ZeroDivisionError, retries=0, concurrency=1, breaker={"failures": 1})
    outcomes = mapped(guard, lambda item: 1 / item, [0, 1], ordered=True)
    assert (type(outcomes[1].error), outcomes[1].attempts) == (letup.CircuitOpen, 0)


@pytest.mark.parametrize(("concurrency", "width"), [(None, 16), (3, 3)])
def test_threads_run_as_many_at_once_as_there_are_slots(concurrency, width):
    guard = Guard(on=(), concurrency=concurrency)
    barrier = threading.Barrier(width, timeout=60)

    def meet(_):
        barrier.wait()
        return guard.stats().in_flight

    assert max(outcome.value for outcome in on_threads(guard, meet, range(width * 5))) == width


@pytest.mark.parametrize(("concurrency", "seconds"), [(None, 3), (3, 16)])
@in_loop
async def test_tasks_run_as_many_at_once_as_there_are_slots(clock, concurrency, seconds):
    guard = Guard(on=(), concurrency=concurrency, deadline=1.5)
    async with guard.amap(clock.asleep, [1] * 48) as outcomes:
        assert [outcome.error async for outcome in outcomes] == [None] * 48
    assert clock.now == seconds


@pytest.mark.parametrize(("ordered", "items"), [(False, [1, 2, 3]), (True, [3, 1, 2])])
@in_loop
async def test_outcomes_come_as_done_or_in_order(clock, ordered, items):
    async with Guard(on=()).amap(clock.asleep, [3, 1, 2], ordered=ordered) as outcomes:
        assert [outcome.item async for outcome in outcomes] == items


@in_loop
async def test_a_slow_first_item_bounds_what_an_ordered_map_reads(clock):
    items = itertools.chain([100], counted := itertools.count())
    async with Guard(on=(), concurrency=2).amap(clock.asleep, items, ordered=True) as outcomes:
        await anext(outcomes)
        assert next(counted) <= 2 * 4


@pytest.mark.parametrize("concurrency", [None, 1])
def test_others_run_while_an_item_backs_off_and_leaving_ends_its_wait(mapped, concurrency):
    an_hour = {"initial": 3600, "cap": None, "jitter": "none"}
    guard = Guard(on=ZeroDivisionError, concurrency=concurrency, **an_hour)
    assert [o.item for o in mapped(guard, lambda item: 1 / item, [0, 0, 1], take=1)] == [1]
    assert guard.stats().in_flight == 0


def test_an_exit_in_a_thread_reaches_the_reader():
    def leave(_):
        raise SystemExit(3)

    with pytest.raises(SystemExit):
        on_threads(Guard(on=BaseException), leave, range(100))


def test_a_thread_map_reads_its_input_on_the_callers_thread():
    items = (threading.get_ident() for _ in range(100))
    assert {o.item for o in on_threads(Guard(on=()), str, items)} == {threading.get_ident()}


@pytest.mark.parametrize("swallows", [(), asyncio.CancelledError])
@in_loop
async def test_a_cancelled_reader_leaves_no_task_running(swallows):
    guard, tidied = Guard(on=(), concurrency=4), []

    async def hang(item):
        with suppress(swallows):
            try:
                await asyncio.Event().wait()
            finally:
                await turns()
                tidied.append(item)

    async def read():
        async with guard.amap(hang, itertools.count()) as outcomes:
            await anext(outcomes)

    reader = asyncio.create_task(read())
    await turns(10)
    reader.cancel()
    await asyncio.wait([reader])
    assert (reader.cancelled(), sorted(tidied)) == (True, [0, 1, 2, 3])
    assert asyncio.all_tasks() == {asyncio.current_task()}


@in_loop
async def test_an_item_that_is_cancelled_from_within_does_not_stop_the_rest():
    async def work(item):
        if item % 2:
            asyncio.current_task().cancel()
        await asyncio.sleep(0)

    async with Guard(on=(), concurrency=1).amap(work, range(4)) as outcomes:
        assert [o.error is None async for o in outcomes] == [True, False, True, False]


@in_loop
async def test_a_stream_that_waits_keeps_no_outcome_back():
    queue = asyncio.Queue()

    async def stream():
        while True:
            yield await queue.get()

    async with Guard(on=()).amap(as_async(str), stream()) as outcomes:
        for item in range(3):
            queue.put_nowait(item)
            assert (await anext(outcomes)).value == str(item)
    assert asyncio.all_tasks() == {asyncio.current_task()}


@in_loop
async def test_outcomes_outside_their_block_raise_an_error_that_shows_the_right_form():
    with pytest.raises(TypeError, match=r"with guard\.map"):
        next(Guard(on=()).map(str, [1]))
    with pytest.raises(TypeError, match=r"async with guard\.amap"):
        await anext(Guard(on=()).amap(asyncio.sleep, [1]))


def test_an_item_does_not_see_the_context_variables_of_another(mapped):
    tenant = contextvars.ContextVar("tenant", default="nobody")

    def serve(item):
        before = tenant.get()
        tenant.set(item)
        return before

    outcomes = mapped(Guard(on=OSError, concurrency=2), serve, range(50))
    assert [outcome.value for outcome in outcomes] == ["nobody"] * 50


class Abort(BaseException):
    pass


def abort(_):
    raise Abort


def test_what_is_no_exception_reaches_the_reader(mapped):
    with pytest.raises(Abort):
        mapped(Guard(on=OSError), abort, range(3))
    with pytest.raises(Abort):
        mapped(Guard(on=OSError), str, map(abort, range(3)))


@pytest.mark.skipif(not hasattr(asyncio, "eager_task_factory"), reason="needs Python 3.12")
@in_loop
async def test_eager_tasks_fill_a_wide_limit():
    asyncio.get_running_loop().set_task_factory(asyncio.eager_task_factory)
    async with Guard(on=OSError, concurrency=1000).amap(asyncio.sleep, [0] * 3000) as outcomes:
        assert [outcome.error async for outcome in outcomes] == [None] * 3000


def test_leaving_a_map_ends_the_waits_of_a_map_inside_it():
    backing_off = threading.Event()
    inner = Guard(
        on=ZeroDivisionError,
        initial=10,
        jitter="none",
        retries=1,
        on_event=lambda _: backing_off.set(),
    )

    def work(nests):
        return on_threads(inner, lambda _: 1 / 0, [0]) if nests else backing_off.wait(30)

    on_threads(Guard(on=OSError), work, [False, True], take=1)
    assert inner.stats().attempts == 1


@in_loop
async def test_a_reader_that_is_cancelled_again_lets_its_items_clean_up():
    cleaned = []

    async def work(item):
        try:
            await asyncio.Event().wait()
        finally:
            await turns(20)
            cleaned.append(item)

    async def read():
        async with Guard(on=OSError).amap(work, range(3)) as outcomes:
            await anext(outcomes)

    reader = asyncio.create_task(read())
    await turns(10)
    while reader.cancel():
        await turns(1)
    assert (reader.cancelled(), sorted(cleaned)) == (True, [0, 1, 2])


def test_a_map_in_a_generator_that_is_never_finished_lets_the_process_exit():
    program = """if True:
        import letup
        def outcomes():
            guard = letup.Guard(on=ZeroDivisionError, retries=None)
            with guard.map(lambda item: 1 / item, [0, 1]) as found:
                yield from found
        unfinished = outcomes()
        print(next(unfinished).value)
    """
    ended = subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=60)
    assert (ended.returncode, ended.stdout.strip(), ended.stderr) == (0, b"1.0", b"")


def test_work_that_an_item_started_can_still_wait_after_the_map_has_ended(mapped):
    [outcome] = mapped(Guard(on=()), lambda _: contextvars.copy_context(), [0])
    assert outcome.value.run(Guard(on=OSError, initial=0).call, Script(OSError, "done")) == "done"
