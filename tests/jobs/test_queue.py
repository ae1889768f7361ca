import asyncio
import pickle
import sqlite3
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import pairwise
from uuid import UUID

import pytest

import letup
from letup import Fatal, Guard, Throttled
from letup.jobs import Queue
from letup.runtime.backends import clocks
from letup.testing import virtual_time
from tests.store.scenes import eventually

HOUR = 3600


def down(job):
    raise ConnectionError("no route")


def one_attempt(queue, fn, guard):
    """Runs a worker that stops after the first attempt, as if for a restart."""
    stop = threading.Event()

    def once(job):
        stop.set()
        return fn(job)

    queue.work(once, guard, stop=stop)


def only(queue):
    (job,) = queue.jobs()
    return job


def test_jobs_run_in_order_with_their_payloads(queue):
    payloads, seen = [None, 0, "ünï\ud800\0", [1.5], {"a": {"b": "x" * 100_000}}], []
    for payload in payloads:
        assert queue.put(payload)
    queue.work(seen.append, Guard(on=OSError, concurrency=1), until_empty=True)
    assert [job.payload for job in seen] == payloads
    assert len({UUID(job.key) for job in seen}) == 5
    assert queue.counts() == {"waiting": 0, "running": 0, "done": 5, "failed": 0}


def test_a_key_is_put_once_until_its_job_is_purged(queue):
    with ThreadPoolExecutor(8) as threads:
        assert sum(threads.map(lambda n: queue.put(n, key="order"), range(40))) == 1
    queue.work(id, Guard(on=OSError), until_empty=True)
    assert not queue.put("again", key="order")
    assert queue.purge("done") == 1
    assert queue.put("again", key="order")


def test_a_key_that_the_queue_made_is_not_put_again(queue):
    queue.put(1)
    assert not queue.put(2, key=only(queue).key)


def test_finding_a_key_takes_no_more_steps_in_a_longer_queue(path, monkeypatch):
    def counting(*args, connect=sqlite3.connect, **options):
        db = connect(*args, **options)
        db.set_progress_handler(lambda: steps.append(1), 1)
        return db

    steps, counts = [], []
    monkeypatch.setattr(sqlite3, "connect", counting)
    with Queue(path, fsync=False) as queue:
        for _ in range(3):
            for number in range(100):
                queue.put(number)
            steps.clear()
            queue.put(1, key="a")
            assert len(list(queue.jobs(key="a"))) == queue.retry("waiting", key="a") == 1
            assert queue.purge("waiting", key="a") == 1
            counts.append(len(steps))
    assert counts[2] < counts[1] + 100


@pytest.mark.parametrize(
    ("payload", "key", "message"),
    [
        ({1, 2}, None, "set is not JSON"),
        (float("nan"), None, "not JSON"),
        (1, 17, "key is 17: give text"),
        (1, "", "1 to 255 printable"),
        (1, "a\r\nb", "1 to 255 printable"),
        (1, "k" * 256, "1 to 255 printable"),
    ],
)
def test_a_bad_job_is_refused(queue, payload, key, message):
    with pytest.raises((TypeError, ValueError), match=message):
        queue.put(payload, key=key)
    assert list(queue.jobs()) == []


def test_a_worker_refuses_what_would_lose_jobs(queue):
    async def handler(job): ...

    queue.put(1)
    with pytest.raises(TypeError, match="give a plain function"):
        queue.work(handler, Guard(on=OSError))
    with pytest.raises(TypeError, match="fallback"):
        queue.work(down, Guard(on=OSError, fallback=str))
    with pytest.raises(TypeError, match="give a Guard"):
        queue.work(Guard(on=OSError), down)
    assert only(queue).attempts == 0


@pytest.mark.parametrize(
    "settings",
    [
        {"jitter": "full"},
        {"jitter": "decorrelated"},
        {"jitter": "equal", "retries": None, "deadline": "24h"},
    ],
)
def test_a_job_that_is_restarted_after_each_attempt_waits_as_a_guard_would(path, settings):
    policy = letup.Policy(**{"initial": "10min", "cap": "6h", "retries": 7, **settings})
    with virtual_time(seed=3) as clock, pytest.raises(ConnectionError) as direct:
        Guard(policy, on=OSError).call(down, None)
    expected, starts, keys = clock.waits, [], set()

    def handler(job):
        starts.append(clock.now)
        keys.add(job.key)
        assert job.attempts == len(starts)
        down(job)

    with virtual_time(seed=3) as clock:
        with Queue(path, fsync=False) as queue:
            queue.put("hook")
        for _ in range(len(expected) + 1):
            with Queue(path, fsync=False) as queue:
                one_attempt(queue, handler, Guard(policy, on=OSError))
    gaps = [later - earlier for earlier, later in pairwise(starts)]
    assert gaps == pytest.approx(expected, abs=0.01)
    with queue:
        job = only(queue)
    assert (job.state, job.error, keys) == ("failed", "ConnectionError: no route", {job.key})
    assert direct.value.__notes__[0].endswith(job.reason)
    assert "in down" in job.traceback


def test_a_backoff_holds_no_thread(queue):
    ran = []

    def handler(job):
        ran.append((job.payload, round(clock.now)))
        if job.attempts == 1:
            down(job)

    guard = Guard(on=OSError, concurrency=1, initial="3h", cap="3h", jitter="none")
    with virtual_time() as clock:
        for number in range(3):
            queue.put(number)
        queue.work(handler, guard, until_empty=True)
    assert ran == [(number, at) for at in (0, 3 * HOUR) for number in range(3)]
    stats = {(job.state, job.attempts, job.error) for job in queue.jobs()}
    assert stats == {("done", 2, None)}


def test_the_servers_wait_is_saved_and_before_retry_is_called(queue):
    told = []
    guard = Guard(
        on=OSError,
        on_result=lambda status: status == 429 and Throttled(after="2h"),
        before_retry=lambda value, attempt, job: told.append((value, attempt, job.payload)),
    )
    queue.put("hook")
    one_attempt(queue, lambda job: 429, guard)
    job = only(queue)
    assert job.next_attempt - job.updated == pytest.approx(2 * HOUR, abs=30)
    assert (job.state, told) == ("waiting", [(429, 1, "hook")])
    assert queue.retry("waiting") == 1
    queue.work(lambda job: 200, guard, until_empty=True)
    assert only(queue).attempts == 2


def test_an_error_that_is_not_temporary_fails_only_its_job(queue):
    events = []
    for payload in ({"url": 1}, {}, {"url": 2}):
        queue.put(payload)
    guard = Guard(on=OSError, on_event=events.append)
    queue.work(lambda job: job.payload["url"], guard, until_empty=True)
    (job,) = queue.jobs("failed")
    assert (job.attempts, job.error) == (1, "KeyError: 'url'")
    assert [(it.kind, it.reason) for it in events] == [("give-up", "the error is not temporary")]


def test_any_error_can_be_stored(queue):
    class Unprintable(Exception):
        def __str__(self):
            raise RuntimeError

    def handler(job):
        raise [Unprintable(), ValueError("\udcff" + "x" * 10**6)][job.payload]

    queue.put(0)
    queue.put(1)
    queue.work(handler, Guard(on=OSError), until_empty=True)
    first, second = queue.jobs("failed")
    assert first.error.startswith("Unprintable")
    assert second.error.startswith("ValueError: \\udcffx")
    assert len(second.error) < 2000


def test_a_failed_job_can_be_retried_with_all_its_retries(queue):
    guard = Guard(on=OSError, retries=2, initial=0)
    queue.put(1, key="a")
    queue.put(2, key="b")
    queue.work(down, guard, until_empty=True)
    assert queue.retry(key="b") == 1
    queue.work(down, guard, until_empty=True)
    assert [(job.key, job.attempts) for job in queue.jobs("failed")] == [("a", 3), ("b", 6)]


def test_purging_by_age_spares_newer_jobs_and_other_states(queue):
    with virtual_time() as clock:
        for key in ("old", "new"):
            clock.advance("48h")
            queue.put(1, key=key)
            queue.work(id, Guard(on=OSError), until_empty=True)
        queue.put(1, key="waiting")
        assert (queue.purge(), queue.purge("done", older_than="24h")) == (0, 1)
    assert [job.key for job in queue.jobs()] == ["new", "waiting"]


def test_a_job_that_exits_fails_and_the_worker_goes_on(queue):
    errors = [SystemExit(0), SystemExit(2), KeyboardInterrupt(), asyncio.CancelledError()]
    errors.append(BaseExceptionGroup("tasks", [SystemExit()]))

    def handler(job):
        raise errors[job.payload]

    for number in range(len(errors)):
        queue.put(number)
    queue.work(handler, Guard(on=BaseException, concurrency=1), until_empty=True)
    failed = [(job.error.partition(":")[0], job.attempts) for job in queue.jobs("failed")]
    assert failed == [(type(error).__name__, 1) for error in errors]


@pytest.mark.parametrize(
    ("settings", "error"),
    [
        ({"on": lambda error: Fatal()}, ConnectionError),
        ({"on": OSError, "on_event": lambda event: sys.exit()}, SystemExit),
    ],
)
def test_a_fatal_error_or_a_listeners_exit_stops_the_worker_and_keeps_every_job(
    queue, settings, error
):
    for number in range(10):
        queue.put(number)
    with pytest.raises(error):
        queue.work(lambda job: job.payload == 2 and down(job), Guard(concurrency=1, **settings))
    assert queue.counts() == {"waiting": 8, "running": 0, "done": 2, "failed": 0}


def test_an_open_breaker_postpones_jobs_and_uses_none_of_their_retries(queue):
    attempts = []

    def handler(job):
        attempts.append(clock.now)
        if clock.now < 100:
            down(job)

    guard = Guard(on=OSError, concurrency=1, retries=3, breaker={"failures": 2, "cooldown": 60})
    with virtual_time() as clock:
        for number in range(10):
            queue.put(number)
        queue.work(handler, guard, until_empty=True)
    assert queue.counts()["done"] == 10
    assert sum(job.attempts for job in queue.jobs()) == len(attempts) == 13


def test_a_job_is_retried_after_an_inner_guard_gave_up(queue):
    inner = Guard(on=OSError, retries=1, initial=0)
    queue.put(1)
    queue.work(inner(down), Guard(on=OSError, retries=2, initial=0), until_empty=True)
    assert only(queue).attempts == 3


def test_a_deadline_that_passed_during_a_restart_fails_the_job_with_its_last_error(queue):
    guard = Guard(on=OSError, deadline="1h")
    with virtual_time() as clock:
        queue.put(1)
        clock.advance("2h")  # the deadline counts from the first attempt
        one_attempt(queue, down, guard)
        clock.advance("2h")
        queue.work(id, guard, until_empty=True)
    job = only(queue)
    assert (job.state, job.attempts, job.error) == ("failed", 1, "ConnectionError: no route")
    assert "deadline" in job.reason


def test_the_guards_rate_holds_and_no_job_fails_for_waiting_its_turn(queue):
    starts = []
    with virtual_time() as clock:
        for number in range(4):
            queue.put(number)
        guard = Guard(on=OSError, rate="12/min", deadline=2)
        queue.work(lambda job: starts.append(clock.now), guard, until_empty=True)
    assert len(starts) == 4
    assert starts[-1] - starts[0] >= 15


def test_stopping_gives_back_the_jobs_that_wait_for_a_permit(queue):
    for number in range(5):
        queue.put(number)
    one_attempt(queue, id, Guard(on=OSError, rate="1/h"))
    assert [job.attempts for job in queue.jobs("waiting")] == [0] * 4


def test_a_running_worker_takes_new_jobs_and_renews_its_leases(queue):
    stop, finish, guard = threading.Event(), threading.Event(), Guard(on=OSError)
    with ThreadPoolExecutor() as threads, pickle.loads(pickle.dumps(queue)) as copy:
        worker = threads.submit(copy.work, lambda job: finish.wait(60), guard, stop=stop, lease=0.1)
        try:
            queue.put(1)
            first = eventually(lambda: only(queue).attempts and time.monotonic())
            eventually(lambda: time.monotonic() > first + 0.3 and only(queue).state == "running")
        finally:
            stop.set()
            finish.set()
        worker.result()
    assert (only(queue).state, only(queue).attempts) == ("done", 1)


@pytest.mark.parametrize("jump", [HOUR, 10_000 * HOUR, -HOUR])
def test_a_jump_of_the_system_clock_does_not_free_a_running_job(queue, monkeypatch, jump):
    def handler(job):
        if job.key == "first" and job.attempts == 1:
            monkeypatch.setattr(clocks.current, "unix_time", lambda: time.time() + jump)
            queue.put(2)
            one_attempt(queue, id, Guard(on=OSError))
            running.extend(queue.jobs("running"))

    running = []
    queue.put(1, key="first")
    queue.work(handler, Guard(on=OSError, concurrency=1), until_empty=True)
    assert [job.key for job in running] == ["first"]
    assert [job.attempts for job in queue.jobs("done")] == [1, 1]


def test_a_worker_that_lost_its_lease_cannot_overwrite_the_next_ones_result(queue):
    stop, started, finish = threading.Event(), threading.Event(), threading.Event()

    def stalled(job):
        stop.set()
        started.set()
        finish.wait(60)
        raise KeyError

    queue.put(1)
    with ThreadPoolExecutor() as threads:
        worker = threads.submit(queue.work, stalled, Guard(on=OSError), stop=stop, lease="1h")
        started.wait(60)
        with virtual_time() as clock:
            clock.advance("2h")
            queue.work(id, Guard(on=OSError), until_empty=True)
        finish.set()
        worker.result()
    assert (only(queue).state, only(queue).attempts) == ("done", 2)


def test_a_payload_that_was_damaged_fails_only_its_job(queue, path):
    queue.put(1)
    queue.put(2)
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("UPDATE jobs SET payload = '{' WHERE payload = '1'")
    queue.work(id, Guard(on=OSError), until_empty=True)
    assert queue.counts() == {"waiting": 0, "running": 0, "done": 1, "failed": 1}
