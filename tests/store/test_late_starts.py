"""A store counts an attempt from when the server can have seen it, and not from its grant."""

import asyncio
import time

import pytest

import letup
from letup.core.limits.quota_window import JITTER
from tests.store.kinds import both_kinds
from tests.store.memory import MemoryStorage
from tests.store.scenes import eventually, fail

ONE = {"requests": "1/500ms"}


@both_kinds
@pytest.mark.parametrize("limit", [{"quotas": ONE}, {"rate": "1/500ms"}])
def test_a_first_attempt_counts_from_its_end_for_every_process(member, limit):
    one, other = member(**limit), member(**limit)
    ended = one.call(lambda: time.sleep(0.2) or time.perf_counter())
    assert other.call(time.perf_counter) >= ended + 0.5


@both_kinds
def test_a_permit_that_is_used_late_counts_from_its_use(member):
    guard = member(quotas={"requests": "2/500ms"})

    async def started():
        return time.perf_counter()

    async def main():
        await guard.acall(started)  # so that the next has a connection
        late = asyncio.create_task(guard.acall(started))
        await asyncio.sleep(0)
        time.sleep(0.2)
        return await late, [await guard.acall(started) for _ in range(2)][-1]

    late, second_after = asyncio.run(main())
    assert second_after >= late + 0.5 - JITTER


@pytest.mark.filterwarnings("ignore:letup.*limits are not shared:RuntimeWarning")
def test_what_is_spent_during_an_outage_is_charged_when_the_store_is_back():
    def join():
        storage = MemoryStorage(guards)
        return storage, letup.Guard(on=(), name="api", store=storage, quotas={"requests": "10/day"})

    guards, events = {}, []
    storage, guard = join()
    guard.call(int)
    storage.down = True
    for _ in range(4):
        guard.call(int)
    storage.on_request, storage.down = events.append, False
    eventually(lambda: len(events) > 1 and guard.stats().quotas == {"requests": 5})
    _, other = join()
    other.call(int)
    assert other.stats().quotas == {"requests": 4}


@both_kinds
def test_a_pause_reaches_the_other_processes_without_an_adaptive_limit(member):
    one, other = (member(rate=1000, retries=0, on=lambda _: letup.Throttled(200)) for _ in range(2))
    with pytest.raises(ConnectionError):
        one.call(fail)
    with pytest.raises(letup.DeadlineExceeded):
        other.using(deadline=100).call(int)
    assert 100 < other.stats().paused <= 200


@both_kinds
def test_a_warm_process_does_not_overtake_the_slow_connections_of_another(member, monkeypatch):
    monkeypatch.setattr("letup.core.limits.charge.LONGEST_CONNECT", 0.6)
    warm, cold = (member(quotas={"requests": "2/0.05s"}) for _ in "12")
    warm.call(int)

    async def main():
        began, running = time.perf_counter(), []
        for _ in range(2):  # the second is past the first period of its process
            started = asyncio.Event()
            running.append(asyncio.create_task(cold.acall(connect, started)))
            await started.wait()
            await asyncio.sleep(0.15)
        return await warm.acall(now) - began

    async def connect(started):
        started.set()
        await asyncio.Event().wait()

    async def now():
        return time.perf_counter()

    assert asyncio.run(main()) >= 0.6
