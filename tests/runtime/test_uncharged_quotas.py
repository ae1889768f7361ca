"""A quota that nothing charges is an error, and every way to charge one works."""

import asyncio
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import letup
import letup.http.httpx
import letup.jobs
from letup import Guard, PolicyError
from letup.testing import virtual_time
from tests.rig.scripted import scripted

QUOTAS = {"requests": "500/min", "tokens": "100/min"}
UNCHARGED = "nothing charges the quota 'tokens'"


def in_a_block(guard, fn):
    for attempt in guard.attempts():
        with attempt:
            fn()


def in_a_stream(guard, fn):
    with guard.stream(lambda: [fn()]) as items:
        list(items)


def in_a_task(guard, fn):
    async def work():
        fn()

    asyncio.run(guard.acall(work))


@pytest.mark.parametrize(
    "way", [Guard.call, lambda guard, fn: guard(fn)(), in_a_block, in_a_stream, in_a_task]
)
@pytest.mark.parametrize(
    "settings",
    [
        {"quotas": QUOTAS},
        {"ceiling": {"quotas": QUOTAS}},
        {"quotas": QUOTAS, "cost": lambda: {"requests": 2}},
    ],
)
def test_the_second_call_is_refused_before_it_runs(way, settings):
    guard, runs = Guard(on=Exception, **settings), []
    way(guard, lambda: runs.append(1))
    with pytest.raises(PolicyError, match=UNCHARGED):
        way(guard, lambda: runs.append(2))
    assert runs == [1]


TWO_TASKS = """
import pickle, sys
pickled = sys.stdin.buffer.read()
for task in "ab":
    pickle.loads(pickled).call(print, task)
"""


def test_the_copies_in_a_worker_have_one_first_call_between_them():
    guard, command = Guard(on=OSError, quotas=QUOTAS), [sys.executable, "-c", TWO_TASKS]
    done = subprocess.run(command, input=pickle.dumps(guard), capture_output=True)
    assert (done.stdout.split(), UNCHARGED in done.stderr.decode()) == ([b"a"], True)


def test_a_map_stops_and_keeps_the_result_that_it_has():
    with Guard(on=OSError, quotas=QUOTAS, concurrency=1).map(str, range(1000)) as outcomes:
        first, second = outcomes
    assert (first.value, second.attempts, type(second.error)) == ("0", 0, PolicyError)


def test_a_worker_stops_and_fails_no_job(tmp_path):
    queue, runs = letup.jobs.Queue(tmp_path / "jobs.db"), []
    for number in range(5):
        queue.put(number)
    with pytest.raises(PolicyError, match=UNCHARGED):
        queue.work(runs.append, Guard(on=OSError, quotas=QUOTAS), until_empty=True)
    queue.work(runs.append, Guard(on=OSError, quotas=QUOTAS, cost={"tokens": 1}), until_empty=True)
    assert sorted(job.payload for job in runs) == [0, 1, 2, 3, 4]


def test_a_client_sends_one_request():
    with scripted(200) as site, letup.http.httpx.Client(letup.Policy(quotas=QUOTAS)) as client:
        client.get(site.url)
        with pytest.raises(PolicyError, match=UNCHARGED):
            client.get(site.url)
    assert len(site.seen) == 1


@pytest.mark.parametrize("cost", [{"tokens": 60}, {"tokens": 0}, lambda: {"tokens": 60}])
def test_once_a_view_has_a_cost_the_other_calls_are_free(cost):
    with virtual_time() as clock:
        guard = Guard(on=OSError, quotas=QUOTAS)
        view = guard.using(cost=cost)
        for it in (guard, guard, guard, view, guard, guard):
            it.call(int)
    assert clock.now == 0


def test_a_quota_that_is_only_settled_holds_for_calls_that_start_together():
    async def ask():
        starts.append(clock.now)
        await asyncio.sleep(1)
        letup.settle(tokens=25)

    async def main():
        await asyncio.gather(*(guard.acall(ask) for _ in range(10)))

    with virtual_time() as clock:
        guard, starts = Guard(on=OSError, quotas=QUOTAS), []
        asyncio.run(main())
    assert sum(start < 10 for start in starts) == 4


def test_a_map_that_only_settles_goes_on_after_its_first_calls_fail():
    def ask(number):
        clock.advance(1)
        letup.settle(tokens=25 // (number > 2))

    with virtual_time() as clock:
        guard = Guard(on=OSError, quotas=QUOTAS)
        with guard.map(ask, range(20)) as outcomes:
            errors = [type(it.error) for it in outcomes if it.error]
    assert errors == [ZeroDivisionError] * 3
    assert clock.now > 4 * 60


def test_a_first_call_that_waits_for_a_second_in_its_own_pool_does_not_hang(monkeypatch):
    monkeypatch.setattr("letup.runtime.calls.waits._LONGEST_TRIAL", 0.05)
    guard = Guard(on=OSError, quotas=QUOTAS)
    with ThreadPoolExecutor() as pool, pytest.raises(PolicyError, match=UNCHARGED):
        guard.call(lambda: pool.submit(guard.call, int).result())


def test_a_client_may_settle_for_the_call_around_it():
    guard = Guard(on=OSError, quotas=QUOTAS)
    client = letup.http.httpx.Client(guard=guard, usage=lambda _: {"tokens": 10})
    with scripted(200) as site, client:
        for _ in range(3):
            guard.call(client.get, site.url)
        assert round(guard.stats().quotas["tokens"], -1) == 70
