import multiprocessing
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from functools import partial
from math import inf

import pytest

import letup
from tests.rig.nginx import nginx
from tests.store import workers
from tests.store.kinds import both_kinds
from tests.store.scenes import eventually, holding, most_at_once, status_of

SKEWED = """
import sys, time
true = time.time
for name in ("time", "monotonic", "perf_counter"):
    setattr(time, name, lambda clock=getattr(time, name): clock() + float(sys.argv[2]))
import letup
guard = letup.Guard(on=OSError, name="skewed", store=sys.argv[1], rate="10/s")
input("ready\\n")
for _ in range(6):
    print(guard.call(true))
"""

CANCELLED = """
import asyncio, sys, letup
guard = letup.Guard(on=OSError, name="cut short", store=sys.argv[1], concurrency=1, lease=600)
async def main():
    call = asyncio.create_task(guard.acall(asyncio.sleep, 60))
    while not guard.stats().in_flight:
        await asyncio.sleep(0.01)
asyncio.run(main())
"""

FORKING = """
import gc, os, sys, letup
guard = letup.Guard(on=OSError, name="forking", store=sys.argv[1], rate=99, on_store_error="raise")
guard.call(int)
if os.fork() == 0:
    guard.call(int)
    del guard
    gc.collect()
    sys.exit()
assert os.wait()[1] == 0
guard.call(int)
"""

LATE = """
import sys, threading, letup
guard = letup.Guard(on=OSError, name="late", store=sys.argv[1], rate=99, on_store_error="raise")
def work():
    threading.main_thread().join()
    print(guard.call(int))
threading.Thread(target=work).start()
"""


@pytest.fixture(scope="module")
def together():
    with workers.fleet(4) as run:
        yield run


@contextmanager
def working(together, job, guard, folder, *arguments):
    """Runs a job in four processes for the length of the block. Yields a list of their results."""
    jobs, results = together(job, guard, folder, *arguments), []
    try:
        yield results
    finally:
        (folder / "stop").touch()
        results += [job.result(60) for job in jobs]


def progress(folder, attempts=10):
    """Waits until each of the four processes has made some more attempts, and returns the time."""
    before = workers.counts(folder, "attempts")

    def made():
        return (workers.counts(folder, "attempts") - before).values()

    eventually(lambda: sum(count >= attempts for count in made()) == 4)
    return time.time()


def test_four_processes_keep_within_one_rate(together, member, tmp_path):
    """How much of it they use is checked in virtual time, in test_distant_fleet.py."""
    with nginx(files=1, size=100, rate=100) as site:
        began, url = time.time(), site.urls("rate")[0]
        with working(together, workers.download, member(rate="100/s"), tmp_path, url):
            progress(tmp_path, 20)
        statuses = site.statuses()
    assert statuses[429] == 0
    assert 80 <= statuses[200] <= 2 + 100 * (time.time() - began)


@both_kinds
def test_four_processes_find_a_hidden_limit_together(together, server, member, name, tmp_path):
    guard = member(adaptive=True, retries=0, on_result=workers.throttled)
    with (
        nginx(files=1, size=100, rate=20) as site,
        working(together, workers.download, guard, tmp_path, site.urls("rate")[0]),
    ):
        eventually(lambda: status_of(server, name)["processes"] == 4)
        eventually(lambda: (status_of(server, name)["rate"] or inf) < 60)


@both_kinds
def test_four_processes_never_have_a_ninth_in_flight(together, server, member, name, tmp_path):
    with working(together, workers.work, member(concurrency=8), tmp_path) as spans:
        eventually(lambda: status_of(server, name)["in_flight"] == 8)
        progress(tmp_path, 30)
    assert most_at_once(span for own in spans for span in own) <= 8


@pytest.mark.parametrize("fault", ["restart", "freeze"])
def test_a_fleet_works_through_the_loss_of_its_store(
    together, own_server, member, name, tmp_path, fault
):
    def all_have_seen(events):
        eventually(lambda: [*workers.counts(tmp_path, "events").values()] == [events] * 4)
        return progress(tmp_path)

    on_event = partial(workers.count, tmp_path, "events")
    guard = member(own_server, concurrency=8, on_store_error="local", on_event=on_event)
    with working(together, workers.work, guard, tmp_path) as spans:
        for _ in range(2):  # all join, and then each hears that they have
            progress(tmp_path)
        with own_server.frozen() if fault == "freeze" else own_server.stopped():
            lost, back = all_have_seen(1), progress(tmp_path)
        all_have_seen(2)
        eventually(lambda: status_of(own_server, name)["in_flight"] <= 8)
        settled = time.time()
        progress(tmp_path)
    for own in spans:
        assert 0 < most_at_once(span for span in own if lost < span[0] < back) <= 2
    assert 0 < most_at_once(span for own in spans for span in own if span[0] > settled) <= 8


@both_kinds
def test_the_slots_of_a_killed_worker_come_back(server, member, name):
    guard = member(concurrency=3, lease=0.3)
    worker = workers.SPAWN.Process(target=workers.hold, args=(guard, 3))
    worker.start()
    try:
        eventually(lambda: status_of(server, name)["in_flight"] == 3)
    finally:
        worker.kill()
        worker.join()
    with holding(guard, 3):
        assert guard.stats().in_flight == 3


def test_processes_whose_clocks_differ_by_an_hour_share_one_rate(server):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    both = [
        subprocess.Popen([sys.executable, "-c", SKEWED, server.url, ahead], **pipes)
        for ahead in ("0", "3600")
    ]
    assert [process.stdout.readline() for process in both] == ["ready\n"] * 2
    began = time.time()
    for process in both:
        print(file=process.stdin, flush=True)
    times = [list(map(float, process.communicate(timeout=60)[0].split())) for process in both]
    assert list(map(len, times)) == [6, 6]
    assert max(map(max, times)) - began >= 1.09


@both_kinds
def test_a_process_that_ends_in_a_cancellation_gives_its_slot_back(server):
    subprocess.run([sys.executable, "-c", CANCELLED, server.url], check=True, timeout=60)
    assert status_of(server, "cut short")["in_flight"] == 0
    assert status_of(server, "cut short")["processes"] == 1


@both_kinds
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_forked_within_an_attempt_has_slots_of_its_own(server, member, name):
    guard, parent = member(concurrency=2), os.getpid()

    def fork():
        if child := os.fork():
            assert os.waitpid(child, 0)[1] == 0
            return status_of(server, name)
        return None

    try:
        after = guard.call(fork)
        if os.getpid() != parent:
            during = guard.call(status_of, server, name)
            eventually(lambda: status_of(server, name)["in_flight"] == 1)
            os._exit(0 if during["in_flight"] == 2 else 1)
    finally:
        if os.getpid() != parent:
            os._exit(2)
    assert (after["processes"], after["in_flight"]) == (2, 1)
    assert guard.call(status_of, server, name)["in_flight"] == 1


@both_kinds
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_that_ends_leaves_its_parents_connection_working(server):
    subprocess.run([sys.executable, "-c", FORKING, server.url], check=True, timeout=60)


@both_kinds
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
def test_a_child_process_that_ends_at_once_gives_its_slot_back(server, member, name, method):
    guard, context = member(concurrency=9, lease=600), multiprocessing.get_context(method)
    for _ in range(4 if method == "fork" else 1):
        child = context.Process(target=guard.call, args=[int])
        child.start()
        child.join()
        assert (child.exitcode, status_of(server, name)["in_flight"]) == (0, 0)


def test_a_thread_that_outlives_the_main_thread_can_connect(server):
    url = server.url.replace("127.0.0.1", "localhost")
    done = subprocess.run([sys.executable, "-c", LATE, url], capture_output=True, timeout=60)
    assert (done.stdout.strip(), done.stderr) == (b"0", b"")


def test_a_guard_without_a_store_loads_no_client():
    code = "import sys, letup; letup.Guard(on=OSError, rate=1).call(int); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert letup.__name__ in loaded.split()
    assert not {"redis", "letup.store"} & set(loaded.split())
