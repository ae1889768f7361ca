"""What a rerun calls, after each way in which a map can end."""

import asyncio
import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from functools import partial
from itertools import count

import anyio
import httpx
import pytest
import trio

from letup import Fatal, Guard, InDoubt, Policy, StoreError, http
from tests.runtime.journaled import MAPS, Recorded, as_after_a_kill, rerun
from tests.runtime.modes import Script, as_async, in_loop
from tests.runtime.test_maps import on_threads


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.db"


@pytest.fixture(params=MAPS)
def mapped(request, path):
    return partial(rerun, path, way=request.param)


def kinds(results):
    return [type(each) if isinstance(each, BaseException) else each for each in results]


def test_a_rerun_calls_only_the_items_that_are_new(mapped):
    mapped(str.upper, ["a", "b", "a"])
    assert mapped(len, ["c", "a", "a", "a", "b"]) == ([1, "A", "A", 1, "B"], ["c", "a"])


def test_an_error_and_a_fallback_s_value_are_not_saved(mapped):
    def flaky(item):
        if item != "fine":
            raise {"down": OSError, "bug": KeyError}[item]

    items = ["fine", "down", "bug"]
    guard = Guard(on=OSError, retries=0, fallback=lambda error: "cached")
    assert mapped(flaky, items, guard=guard)[0][1] == "cached"
    assert mapped(len, items) == ([None, 4, 3], ["down", "bug"])


@pytest.mark.parametrize(
    ("fallback", "use", "result"),
    [
        ("cached", lambda price: price, 1),
        (None, lambda price: price, 1),
        ("cached", lambda price: lambda item: price(item), 1),
        ("cached", lambda price: lambda item: {"charged": True, "price": price(item)}, InDoubt),
        (None, lambda price: lambda item: price(item) and None, InDoubt),
    ],
    ids=["decorated", "decorated, None", "passed on", "a part", "maybe a part"],
)
@pytest.mark.parametrize("way", MAPS)
def test_the_fallback_of_a_guard_inside_is_never_saved(path, way, fallback, use, result):
    guard = Guard(on=ZeroDivisionError, retries=0, fallback=lambda error: fallback)
    [outcome] = way(guard, use(guard(lambda item: item / 0)), [1], journal=path)
    assert outcome.error is None
    assert kinds(rerun(path, int, [1], adopt=True)[0]) == [result]


def test_a_post_in_doubt_stays_so_behind_a_fallback(mapped):
    client = http.httpx.Client(transport=httpx.MockTransport(lambda _: httpx.Response(502)))
    guard = Guard(on=http.classify, fallback=lambda error: "unknown")
    assert mapped(guard(lambda _: client.post("http://shop.test")), [1])[0] == ["unknown"]
    assert kinds(mapped(int, [1])[0]) == [InDoubt]


def test_a_rerun_goes_on_after_a_fatal_verdict(mapped):
    items, guard = [2, 1, 0, 4, 5], Guard(on=lambda error: Fatal(), concurrency=1)
    assert mapped(lambda item: 20 // item, items, guard=guard)[1] == [2, 1, 0]
    assert mapped(str, items) == ([10, 20, "0", "4", "5"], [0, 4, 5])


def test_after_a_kill_the_running_item_is_in_doubt_until_a_call_succeeds(mapped, path):
    code = """if True:
        import letup, os
        guard = letup.Guard(on=OSError, concurrency=1)
        with guard.map(lambda n: os._exit(9) if n == 3 else -n, range(5), journal="run.db") as it:
            list(it)
    """
    assert subprocess.run([sys.executable, "-c", code], cwd=path.parent).returncode == 9
    results, calls = mapped(int, range(5), adopt=True)
    assert (kinds(results), calls) == ([0, -1, -2, InDoubt, 4], [4])
    assert "item 3 is not called again: it was running" in str(results[3])
    assert "idempotent=True" in str(results[3])

    assert mapped(lambda _: {}["bug"], range(5), idempotent=True)[1] == [3]
    assert kinds(mapped(int, [3])[0]) == [InDoubt]
    assert mapped(int, [3], idempotent=True) == ([3], [3])
    assert mapped(int, range(5)) == ([0, -1, -2, 3, 4], [])


@in_loop
async def test_an_item_that_waits_for_a_permit_or_a_retry_at_a_kill_is_not_in_doubt(path, clock):
    guard = Guard(on=OSError, rate="1/min", initial="1h", cap=None, jitter="none")

    async def work(item):
        if item == "backs off":
            raise OSError
        await clock.asleep(100)

    items = ["backs off", "runs", "waits"]
    async with guard.amap(work, items, journal=path):
        await clock.asleep(90)
        copy = as_after_a_kill(path, path.parent / "copy")
    assert kinds(rerun(copy, len, items, adopt=True)[0]) == [9, InDoubt, 5]


def test_each_mark_is_synced_before_its_call_and_marks_share_syncs(mapped, path, monkeypatch):
    synced, real = [b""], os.fsync

    def fsync(descriptor):
        written = path.with_name("run.db-wal").read_bytes()
        threading.Event().wait(0.01)
        real(descriptor)
        synced.append(written)

    def power_cut(item):
        folder = path.parent / str(item)
        copy = as_after_a_kill(path, folder)
        (folder / "run.db-wal").write_bytes(synced[-1])
        return copy

    monkeypatch.setattr(os, "fsync", fsync)
    monkeypatch.setattr(sys, "platform", "linux")
    copies = mapped(lambda n: n % 16 or power_cut(n), range(32), guard=Guard(on=()))[0]
    monkeypatch.undo()
    assert len(synced) < 24
    for item in (0, 16):
        assert kinds(rerun(copies[item], int, [item])[0]) == [InDoubt]


@pytest.mark.parametrize("leave", ["break", "error"])
def test_leaving_amap_saves_the_running_items_and_starts_no_other(path, clock, arun, leave):
    started, inner = [], Guard(on=OSError, initial=5, jitter="none")

    async def work(item):
        started.append(item)
        if item == 1:
            raise ConnectionError
        if item:
            await inner.acall(as_async(Script(OSError, None)))
        await clock.asleep(1)
        return -item

    async def main():
        guard = Guard(on=ConnectionError, concurrency=3, initial="1h", cap=None, jitter="none")
        with suppress(KeyError):
            async with guard.amap(work, count(), journal=path) as outcomes:
                async for _ in outcomes:
                    if leave == "break":
                        break
                    raise KeyError

    arun(main)
    assert clock.now < 10
    assert 4 <= len(started) <= 5
    saved = [item for item in started if item != 1]
    assert rerun(path, str, saved, adopt=True) == ([-item for item in saved], [])
    assert rerun(path, str, [1, 5]) == (["1", "5"], [1, 5])


def test_leaving_map_lets_a_running_item_wait_but_not_one_that_backs_off(path):
    retrying = threading.Semaphore(0)
    waits = {"on": OSError, "cap": None, "jitter": "none", "on_event": lambda _: retrying.release()}
    inner = Guard(initial=0.05, **waits)

    def work(item):
        if item == "fails":
            raise OSError
        if item == "nests":
            return inner.call(Script(OSError, "paid"))
        return retrying.acquire(timeout=30) and retrying.acquire(timeout=30)

    items = ["fails", "nests", "ends first"]
    with Guard(initial="1h", **waits).map(work, items, journal=path) as outcomes:
        next(outcomes)
    assert rerun(path, len, items, adopt=True) == ([5, "paid", True], ["fails"])


@pytest.mark.parametrize("cause", ["the block", "timeout", "deadline", "an inner timeout"])
def test_an_item_that_is_cancelled_while_it_runs_is_in_doubt(path, clock, arun, cause):
    limits = {cause: 1} if cause in ("timeout", "deadline") else {}
    inner = Guard(on=OSError, retries=0, timeout=1 if cause == "an inner timeout" else None)

    async def main():
        with anyio.CancelScope() as block:
            guard = Guard(on=OSError, retries=0, **limits)
            async with guard.amap(inner(clock.asleep), [0, 60], journal=path) as outcomes:
                async for _ in outcomes:
                    if cause == "the block":
                        await clock.asleep(1)
                        block.cancel()

    arun(main)
    results, calls = rerun(path, str, [0, 60], adopt=True)
    assert (kinds(results), calls, clock.now) == ([None, InDoubt], [], 1)


@pytest.mark.parametrize(
    ("method", "status", "result"), [("POST", 502, InDoubt), ("POST", 429, 1), ("GET", 502, 1)]
)
def test_only_a_request_that_may_have_acted_is_in_doubt(mapped, method, status, result):
    inner = httpx.MockTransport(lambda _: httpx.Response(status))
    client = http.httpx.Client(Policy(retries=0), transport=inner)
    [error], _ = mapped(
        lambda _: client.request(method, "http://shop.test").raise_for_status(), [1]
    )
    assert isinstance(error, httpx.HTTPStatusError)
    assert kinds(mapped(int, [1])[0]) == [result]


@in_loop
async def test_a_hedged_item_is_saved_when_its_block_is_left(path, clock):
    latencies = [1, 60]

    async def work(item):
        await clock.asleep(latencies.pop())
        return "the second copy's"

    async with Guard(on=OSError, hedge=1).amap(work, [0], journal=path):
        await clock.asleep(0.5)
    assert (rerun(path, str, [0], adopt=True), clock.now) == ((["the second copy's"], []), 2)


def test_a_value_that_on_result_fails_to_read_is_not_called_again(mapped):
    mapped(str, [1], guard=Guard(on=OSError, on_result=lambda value: value.status))
    assert kinds(mapped(str, [1])[0]) == [InDoubt]


def test_a_value_that_on_result_rejects_is_called_again(mapped):
    mapped(str, [1], guard=Guard(on=OSError, on_result=bool, retries=1, initial=0))
    assert mapped(int, [1]) == ([1], [1])


@pytest.fixture
def ctrl_c():
    """Presses Ctrl-C. A test runner in the background may have started with it ignored."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield partial(signal.raise_signal, signal.SIGINT)
    assert signal.signal(signal.SIGINT, previous) is signal.default_int_handler


@pytest.mark.parametrize(
    "run", [lambda main: asyncio.run(main()), trio.run], ids=["asyncio", "trio"]
)
@pytest.mark.parametrize(("presses", "result"), [(1, None), (2, InDoubt)])
def test_one_ctrl_c_saves_the_running_items_and_two_do_not_wait(
    path, clock, ctrl_c, run, presses, result
):
    async def work(item):
        await clock.asleep(item)
        if presses == 2:
            ctrl_c()

    async def main():
        async with Guard(on=OSError).amap(work, [2, 60], journal=path) as outcomes:
            await clock.asleep(1)
            ctrl_c()
            await anext(outcomes)

    with pytest.raises((KeyboardInterrupt, asyncio.CancelledError)):
        run(main)
    assert kinds(rerun(path, str, [2, 60], adopt=True)[0]) == [result, result]
    assert clock.now == (60 if presses == 1 else 2)


def test_a_full_disk_loses_no_value_and_calls_nothing_twice(mapped, path):
    resource = pytest.importorskip("resource")
    limits, guard = resource.getrlimit(resource.RLIMIT_FSIZE), Guard(on=(), concurrency=8)
    calls = []

    def pay(item):
        calls.append(item)
        return f"{item:9000}"

    resource.setrlimit(resource.RLIMIT_FSIZE, (700_000, limits[1]))
    try:
        with pytest.raises(StoreError, match="the disk is full"):
            mapped(pay, range(100), guard=guard)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert 0 < len(calls) < 100
    assert mapped(pay, range(100), guard=guard)[0] == [f"{item:9000}" for item in range(100)]
    assert sorted(calls) == list(range(100))
    assert [file.name for file in path.parent.iterdir()] == ["run.db"]


def test_a_journal_in_use_or_another_file_is_refused(path):
    guard = Guard(on=OSError)
    with guard.map(str, [], journal=path), pytest.raises(ValueError, match="in use"):
        on_threads(guard, str, [1], journal=path)
    path.write_text("my notes")
    with pytest.raises(ValueError, match="not a letup map journal"):
        on_threads(guard, str, [1], journal=path)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path, wal: path.write_bytes(b""), "is empty"),
        (lambda path, wal: wal.unlink(), "lacks its latest records"),
    ],
    ids=["empty", "no -wal"],
)
def test_a_journal_that_has_lost_records_is_refused_until_it_is_restored(path, damage, message):
    with Guard(on=OSError).map(Recorded(str), [1], journal=path) as outcomes:
        list(outcomes)
        copy = as_after_a_kill(path, path.parent / "copy")
    wal = copy.with_name("run.db-wal")
    before = {file: file.read_bytes() for file in (copy, wal)}
    damage(copy, wal)
    for _ in range(2):
        with pytest.raises(ValueError, match=message):
            rerun(copy, int, [1])
    lost = copy if message == "is empty" else wal
    lost.write_bytes(before[lost])
    assert rerun(copy, int, [1]) == (["1"], [])
