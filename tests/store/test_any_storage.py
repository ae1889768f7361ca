"""The limiter and its fallback need only a `Storage`. These tests give them one in memory."""

import asyncio
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import letup
from letup.store.limiter import remote
from tests.store.memory import MemoryStorage
from tests.store.scenes import eventually, fail, holding

pytestmark = pytest.mark.filterwarnings("ignore:letup.*limits are not shared:RuntimeWarning")

WITHOUT_REDIS = """
import sys; sys.modules["redis"] = None
import letup
from letup.store import Store
from tests.store.memory import MemoryStorage
storage = MemoryStorage({})
guard = letup.Guard(on=OSError, name="api", store=storage, concurrency=1, on_store_error="raise")
print(guard.call(Store(storage).read_status), "letup.store.redis" in sys.modules)
"""


@pytest.fixture
def fleet():
    """Makes guards that each count as a process, and returns them and their storages."""
    guards = {}

    def make(count, **settings):
        storages = [MemoryStorage(guards) for _ in range(count)]
        made = [letup.Guard(on=ConnectionError, name="api", store=s, **settings) for s in storages]
        return made, storages

    return make


def test_it_needs_no_redis_py():
    command, root = [sys.executable, "-c", WITHOUT_REDIS], Path(__file__).parents[2]
    done = subprocess.run(command, capture_output=True, text=True, cwd=root)
    assert (done.stdout, done.stderr) == ("[{'name': 'api', 'in_flight': 1}] False\n", "")


def test_a_release_wakes_a_process_that_waits_for_the_slot(fleet, monkeypatch):
    monkeypatch.setattr(remote, "RECHECK", 3600)  # so that nothing else can
    (one, other), (_, storage) = fleet(2, concurrency=1)
    asked = threading.Semaphore(0)
    storage.on_request = lambda _: asked.release()
    with ThreadPoolExecutor() as pool:
        with holding(one):
            waiting = pool.submit(other.using(deadline=60).call, int)
            assert asked.acquire(timeout=30)
            with pytest.raises(TimeoutError):
                waiting.result(0.05)
        assert waiting.result(30) == 0


def test_quotas_the_budget_and_the_breaker_are_shared(fleet):
    budget = {"ratio": 0, "reserve": 3, "window": 600}
    limits = {"quotas": {"tokens": "1000/1000d"}, "budget": budget, "breaker": {"failures": 50}}
    (one, other), _ = fleet(2, **limits, retries=2, initial=0)
    one.using(cost={"tokens": 900}).call(letup.settle, tokens=300)
    for guard in (one, other):
        with pytest.raises(ConnectionError):
            guard.using(cost={"tokens": 0}).call(fail)
    assert (round(other.stats().quotas["tokens"]), other.stats().retries) == (700, 1)
    one.open_breaker()
    with pytest.raises(letup.CircuitOpen):
        other.using(cost={"tokens": 0}).call(int)


def test_slots_that_are_held_when_an_outage_starts_count_against_the_share(fleet):
    (one, other), (storage, _) = fleet(2, concurrency=4)
    other.call(int)
    with ThreadPoolExecutor() as pool:
        with holding(one, 2):
            storage.down = True
            waiting = pool.submit(one.call, int)
            eventually(lambda: one.stats().concurrency == 2)
            with pytest.raises(TimeoutError):
                waiting.result(0.05)
        assert waiting.result(30) == 0


def test_callers_keep_their_places_through_an_outage_and_go_back_to_the_store(fleet):
    events, order = [], []
    (guard,), (storage,) = fleet(1, concurrency=1, lease=0.1, on_event=events.append)

    async def attempt(number):
        order.append((number, storage.read_status()[0]["in_flight"]))
        if number in (2, 5):
            storage.down = number == 2
            await asyncio.to_thread(eventually, lambda: len(events) == (1 if storage.down else 2))

    async def main():
        await asyncio.gather(*(guard.acall(attempt, number) for number in range(9)))

    asyncio.run(main())
    assert order == [(number, 1) for number in range(9)]
    assert "going on with all" in events[0].reason


def test_a_permit_whose_event_loop_has_stopped_goes_back_to_the_fleet(fleet):
    (stopped, other), (storage, _) = fleet(2, concurrency=1, lease=0.1)
    loop, requests = asyncio.new_event_loop(), []
    storage.on_request = lambda request: eventually(lambda: requests) and requests.append(request)
    task = loop.create_task(stopped.acall(asyncio.sleep, 0, "done"))
    loop.run_until_complete(asyncio.sleep(0))
    requests.append("the loop has stopped")
    eventually(lambda: len(requests) > 2)  # the slot has been granted by now
    assert other.using(deadline=30).call(int) == 0
    assert loop.run_until_complete(task) == "done"
    loop.close()


def test_a_task_keeps_its_turn_while_its_event_loop_is_blocked_for_less_than_a_lease(fleet):
    (guard,), _ = fleet(1, rate="1/h", deadline=600, lease=600)

    async def main():
        call = asyncio.create_task(guard.acall(asyncio.sleep, 0, "done"))
        await asyncio.sleep(0)
        time.sleep(1.2)
        return await asyncio.wait_for(call, 10)

    assert asyncio.run(main()) == "done"


def test_idle_workers_are_few():
    def on_request(_):
        workers.add(threading.current_thread())
        eventually(lambda: len(workers) >= len(guards))

    async def main():
        await asyncio.gather(*(guard.acall(asyncio.sleep, 0) for guard in guards))

    workers, storages = set(), [MemoryStorage({}) for _ in range(40)]
    guards = [letup.Guard(on=OSError, name="api", store=it, rate=5) for it in storages]
    for storage in storages:
        storage.on_request = on_request
    asyncio.run(main())
    eventually(lambda: sum(worker.is_alive() for worker in workers) <= 16)


def test_slow_listeners_take_no_thread_each():
    def listener(event):
        threads.add(threading.current_thread())
        heard.wait(30)

    async def main():
        calls = [asyncio.create_task(guard.acall(asyncio.sleep, 60)) for guard in guards]
        while not all(guard.stats().in_flight for guard in guards):
            await asyncio.sleep(0.005)
        storage.down = True
        eventually(lambda: threads)
        time.sleep(0.2)
        listening = len(threads)
        heard.set()
        for call in calls:
            call.cancel()
        return listening

    storage, threads, heard = MemoryStorage({}), set(), threading.Event()
    settings = {"store": storage, "concurrency": 1, "lease": 0.1, "on_event": listener}
    guards = [letup.Guard(on=OSError, name=f"site {n}", **settings) for n in range(20)]
    assert asyncio.run(main()) == 1


def test_an_error_in_a_kind_of_store_is_an_outage_and_no_hang(fleet):
    (guard,), (storage,) = fleet(1, rate=5, on_store_error="raise")
    storage.on_request = lambda _: {}["a password"]
    with pytest.raises(letup.StoreError, match=r"in memory cannot be used \(KeyError\)"):
        guard.call(int)
