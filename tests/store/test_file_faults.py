"""A file's limits through restarts, reboots, changes of the clock, kills and deletion."""

import multiprocessing
import os
import signal
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from threading import Event

import pytest

import letup
from letup import Policy
from letup.core.limits.limit import Demand
from letup.store.file import clock
from letup.store.storage import Grant
from tests.store.clock import ClockedFile
from tests.store.scenes import eventually, read_status

DAY = 86_400
DAILY = {"requests": "100/d"}

STOPS_ITSELF = """
import os, signal, sys, letup
from letup.store.file import saved_guard
guard = letup.Guard(on=OSError, name="api", store=sys.argv[1], quotas={"requests": "100/d"})
for _ in range(3):
    guard.call(int)
write_row = saved_guard.write_row
def write_and_stop(*row):
    write_row(*row)
    saved_guard.write_row = write_row
    os.kill(os.getpid(), signal.SIGSTOP)
guard.using(cost={"requests": 0}).call(int)
saved_guard.write_row = write_and_stop
guard.call(int)
"""

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs fork, signals and unlink")
forks = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")


@pytest.fixture
def kind():
    return "file"


@pytest.fixture
def name():
    return "api"


def left(guard):
    guard.using(cost={"requests": 0}).call(int)
    return guard.stats().quotas["requests"]


def count_rows(store):
    with closing(sqlite3.connect(store.url)) as db:
        return db.execute("SELECT count(*) FROM guards").fetchone()[0]


@pytest.mark.parametrize(
    ("readings", "granted"),
    [
        ([("first", 510, 10 + DAY * 9), ("first", 700 + DAY, 0)], [False, True]),
        ([("first", 510, -DAY * 9), ("first", 700 + DAY, -DAY * 8)], [False, True]),
        ([("second", 20, DAY - 100), ("second", 320, DAY + 200)], [False, True]),
        ([("second", 600, DAY + 200)], [True]),
        ([("second", 500 + DAY * 2, 100)], [False]),
        ([("second", 20, -DAY * 999), ("second", 220 + DAY, 0)], [False, True]),
    ],
    ids=["set ahead", "set back", "reboot", "a day off", "long uptime", "reboot with no date"],
)
def test_a_daily_quota_lasts_one_day_whatever_the_clocks_do(server, readings, granted):
    """Each reading has the boot, the uptime and the date, and is made by a new process."""

    def ask(boot, uptime, date):
        member = ClockedFile(server, 0).member("api", Policy(quotas={"requests": "1/d"}), lease=1)
        server.patch.setattr(clock, "read", lambda: clock.Reading(boot, uptime, 1.8e9 + date))
        is_granted = isinstance(member.ask(), Grant)
        member.stop_waiting()
        return is_granted

    assert ask("first", 500, 0)
    assert [ask(*reading) for reading in readings] == granted


@contextmanager
def stopped_in_a_transaction(store):
    """Yields a process that has made three calls, and is stopped before it commits a fourth."""
    with subprocess.Popen([sys.executable, "-c", STOPS_ITSELF, store.url]) as process:
        try:
            assert os.WIFSTOPPED(os.waitpid(process.pid, os.WUNTRACED)[1])
            yield process
        finally:
            process.kill()


@posix_only
def test_a_kill_in_a_transaction_loses_only_that_call_and_blocks_nobody(server, member):
    guard = member(quotas=DAILY)
    with ThreadPoolExecutor() as pool, stopped_in_a_transaction(server):
        waiting = pool.submit(guard.call, int)
        eventually(lambda: guard.stats().waiting)
    assert (waiting.result(), left(guard)) == (0, 96)


@posix_only
def test_a_process_that_is_stopped_in_a_transaction_is_an_outage(server, member, one_second):
    events = []
    guard = member(quotas=DAILY, on_store_error="local", on_event=events.append)
    assert left(guard) == 100
    with stopped_in_a_transaction(server) as process:
        with pytest.warns(RuntimeWarning, match="is out of reach"):
            assert guard.call(int) == 0
        assert read_status(server.url)[0]["processes"] == 2
        process.send_signal(signal.SIGCONT)
        assert process.wait() == 0
    eventually(lambda: len(events) >= 2)
    eventually(lambda: left(guard) == 95)


def spend(guard, calls, barrier=None):
    """Ends the process with the number of its calls that the quota allowed."""
    if barrier:
        barrier.wait(60)
    with suppress(letup.DeadlineExceeded):
        for _ in range(calls):
            guard.call(int)
    sys.exit(guard.stats().attempts)


@posix_only
@forks
def test_processes_that_create_the_file_at_once_share_one_quota(tmp_path):
    fork, settings = multiprocessing.get_context("fork"), {"quotas": DAILY, "name": "api"}
    guard = letup.Guard(on=OSError, store=tmp_path / "new.db", **settings)
    barrier = fork.Barrier(10)
    children = [fork.Process(target=spend, args=(guard, 9, barrier)) for _ in range(10)]
    [child.start() for child in children]
    assert [child.join() or child.exitcode for child in children] == [9] * 10
    assert left(guard) == 10


@posix_only
@forks
def test_no_call_is_lost_to_forks_while_a_thread_uses_the_file(member):
    guard, done = member(quotas={"requests": "1000000/d"}), Event()

    def keep_calling():
        while not done.is_set():
            guard.call(int)

    with ThreadPoolExecutor() as pool:
        calling = pool.submit(keep_calling)
        try:
            for _ in range(10):
                child = multiprocessing.get_context("fork").Process(target=spend, args=(guard, 5))
                child.start()
                assert child.join() or child.exitcode == 5
        finally:
            done.set()
    calling.result()
    assert 1_000_000 - guard.stats().attempts - 50 == left(guard)


@posix_only
@pytest.mark.parametrize("pattern", ["limits.db", "limits.db*", "limits.db-*"])
def test_guards_go_on_sharing_when_the_file_is_deleted(server, member, pattern):
    one, other = member(quotas=DAILY), member(quotas=DAILY)
    assert [other.call(int), left(other), one.call(int), left(one)] == [0, 99, 0, 98]
    for path in Path(server.url).parent.glob(pattern):
        path.unlink()
    assert [one.call(int), other.call(int), left(member(quotas=DAILY))] == [0, 0, 96]


@posix_only
def test_deleting_the_file_resets_the_limits_though_a_kill_has_left_its_log(server, member):
    with stopped_in_a_transaction(server):
        assert Path(f"{server.url}-wal").stat().st_size
    Path(server.url).unlink()
    assert left(member(quotas=DAILY)) == 100


def test_keys_that_are_no_longer_used_leave_the_file_and_a_spent_quota_stays(server):
    file, daily = ClockedFile(server, 0), Policy(quotas={"requests": "1/d"})
    file.member("daily", daily, lease=1).ask()
    for key in range(1500):
        file.now = key * 30
        file.member(f"key {key}", Policy(rate=1), lease=10).ask()
    assert count_rows(server) < 60
    assert [it["name"] for it in read_status(server.url)][:2] == ["daily", "key 1479"]


def test_a_row_does_not_grow_with_calls_or_processes(server):
    file, policy = ClockedFile(server, 0), Policy(rate=9, quotas={"tokens": "999/min"}, budget=True)
    for call in range(1000):
        file.now = call
        assert isinstance(file.member("api", policy, 5).ask(Demand(amounts={"tokens": 1})), Grant)
    with closing(sqlite3.connect(server.url)) as db:
        assert db.execute("SELECT length(state) + length(slices) FROM guards").fetchone()[0] < 2500


def test_a_process_with_other_settings_keeps_what_the_others_have_spent(server):
    file, daily = ClockedFile(server, 0), Policy(quotas=DAILY, breaker={"failures": 1})
    file.member("api", daily, lease=1).ask()
    for file.now in (500, 1000, 5000):
        file.member("api", Policy(rate=5), lease=1).ask()
    assert file.member("api", daily).send().quotas == {"requests": 99}


def test_slots_are_held_for_a_lease_that_is_longer_than_an_unused_row_is_kept(server):
    file, policy = ClockedFile(server, 0), Policy(concurrency=1)
    file.member("api", policy, lease=3600).ask()
    file.now = 3599
    assert not isinstance(file.member("api", policy).ask(), Grant)


def test_a_slow_rate_does_not_stall_the_faster_one_that_replaces_it(server):
    file = ClockedFile(server, 0)
    for file.now in range(0, 100, 10):
        assert isinstance(file.member("api", Policy(rate="1000/h")).ask(), Grant)
    file.now = 100
    assert isinstance(file.member("api", Policy(rate="5/s")).ask(), Grant)


def test_a_damaged_row_is_an_error_that_says_so(server, member):
    guard = member(quotas=DAILY)
    assert left(guard) == 100
    with closing(sqlite3.connect(server.url)) as db, db:
        db.execute("UPDATE guards SET state = substr(state, 2)")
    for use in (lambda: guard.call(pytest.fail), lambda: read_status(server.url)):
        with pytest.raises(letup.StoreError, match="is damaged"):
            use()
