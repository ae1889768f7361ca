"""No rerun, shard or late request passes a rate or a quota."""

import json
import os
import pty
import re
import shutil
import signal
import subprocess
import sys
import time
from contextlib import nullcontext
from pathlib import Path

import pytest

from letup.batch import spending
from letup.send.journal import Journal
from tests.rig.redis import redis_server
from tests.rig.scripted import refusing, scripted, stall
from tests.send.servers import answer, echo, numbered, numbers_seen
from tests.store.scenes import eventually

DAY = 86400
TEN_A_DAY = ("--quota", "requests=10/day")


@pytest.fixture
def server():
    with scripted(echo) as running:
        yield running


@pytest.fixture
def send(batch, monkeypatch):
    """Sends until every origin must wait for long, and returns what they wait for."""

    def send(url, *flags):
        def on_progress(progress):
            if progress.origins and all(
                it.wait > 30 and not it.in_flight for it in progress.origins
            ):
                waits[:] = [(it.waits_for, round(it.wait / 3600)) for it in progress.origins]
                signal.raise_signal(signal.SIGINT)

        waits = []
        monkeypatch.setattr("letup.cli.commands.send.display", lambda _: nullcontext(on_progress))
        assert batch.send(url, "--no-adaptive", *flags).status == (130 if waits else 0)
        return waits

    return send


@pytest.fixture
def set_clock(monkeypatch):
    return lambda ahead: monkeypatch.setattr(spending, "time", lambda: time.time() + ahead)


def test_a_rerun_gets_the_quota_only_once_its_period_has_passed(batch, send, server, set_clock):
    batch.write(*numbered(25))
    for ahead, hours, seen in [(0, 24, 10), (0, 24, 10), (DAY * 0.75, 6, 10), (DAY + 9, 24, 20)]:
        set_clock(ahead)
        assert send(server.url, *TEN_A_DAY) == [("quota requests=10/d", hours)]
        assert len(server.seen) == seen


@pytest.mark.parametrize(
    ("first", "second", "seen"),
    [
        ((), TEN_A_DAY, 10),
        (("--quota", "requests=4/s"), TEN_A_DAY, 10),
        (TEN_A_DAY, ("--quota", "requests=7/h"), 7),
        (TEN_A_DAY, ("--quota", "requests=2/h"), 4),
        (TEN_A_DAY, ("--rate", "100/day"), 4),
        (TEN_A_DAY, ("--rate", "1/h", "--burst", 6), 6),
    ],
)
def test_earlier_requests_count_under_a_changed_limit(batch, send, server, first, second, seen):
    batch.write(*numbered(4))
    send(server.url, *first)
    batch.write(*numbered(30))
    assert send(server.url, *second)
    assert len(server.seen) == seen


def test_a_clock_that_was_set_back_costs_one_period_at_most(batch, send, server, set_clock):
    batch.write(*numbered(25))
    for ahead, seen in [(400 * DAY, 10), (0, 10), (DAY + 9, 20)]:
        set_clock(ahead)
        send(server.url, *TEN_A_DAY)
        assert len(server.seen) == seen


@pytest.mark.parametrize(("used", "seen"), [(100, 6), (400, 2), (900, 2)])
def test_tokens_are_kept_as_they_were_settled(batch, send, used, seen):
    lines = [{"id": n, "max_tokens": 450} for n in range(30)]
    with scripted(answer(200, {"usage": {"total_tokens": used}})) as server:
        for count in (2, 30, 30):
            batch.write(*lines[:count])
            send(server.url, "--quota", "tokens=1000/day")
    assert len(server.seen) == seen


def test_each_origin_has_its_own_quota(batch, send, server):
    with scripted(echo) as other:
        urls = [server.url] * 12 + [other.url] * 4
        for count in (16, 32):
            batch.write(
                *({"url": url, "method": "GET"} for url in (urls + [other.url] * 16)[:count])
            )
            send(None, *TEN_A_DAY)
    assert (len(server.seen), len(other.seen)) == (10, 10)


def test_a_request_that_found_no_connection_costs_nothing(batch):
    batch.write({"n": 1})
    with refusing() as url:
        for _ in range(2):
            flags = ("--quota", "requests=1/day", "--retries", 2, "--initial", 0, "--deadline", 60)
            assert json.loads(batch.send(url, *flags, "--json").out)["requests"] == 3


def test_the_journal_holds_beside_a_store_that_has_not_seen_its_requests(batch, send, server):
    with redis_server() as redis:
        for count, flags in [(4, ()), (7, ("--store", redis.url)), (30, ("--store", redis.url))]:
            batch.write(*numbered(count))
            waits = send(server.url, *TEN_A_DAY, *flags)
            assert len(server.seen) == min(count, 10)
        redis.client.flushall()
        assert send(server.url, *TEN_A_DAY, *flags) == waits == [("quota requests=10/d", 24)]
    assert len(server.seen) == 10


@pytest.mark.parametrize("kind", ["file", "redis"])
def test_a_wait_for_what_another_batch_has_spent_is_shown(batch, send, server, tmp_path, kind):
    batch.write(*numbered(7))
    with redis_server() as redis:
        store = redis.url if kind == "redis" else tmp_path / "limits.db"
        assert not send(server.url, *TEN_A_DAY, "--store", store)
        batch.output = batch.output.with_name("other.jsonl")
        assert send(server.url, *TEN_A_DAY, "--store", store) == [("quota requests=10/d", 24)]
    assert len(server.seen) == 10


def test_shards_with_no_store_divide_the_limit(batch, send, server):
    batch.write(*numbered(99))
    for shard in "123":
        batch.output = batch.output.with_name(f"{shard}.jsonl")
        send(server.url, *TEN_A_DAY, "--shard", f"{shard}/3")
    assert len(server.seen) == 10


@pytest.mark.parametrize(
    "limit", [("--rate", "2/s"), ("--quota", "requests=2/day"), ("--quota", "tokens=1000/min")]
)
def test_a_limit_that_is_too_small_to_divide_needs_a_store(batch, server, limit):
    batch.write({"max_tokens": 1}, {"max_tokens": 400})
    done = batch.send(server.url, *limit, "--shard", "1/3")
    assert (done.status, "--store" in done.err, server.seen) == (2, True, [])


def test_a_request_that_waited_for_the_disk_counts_from_when_it_left(batch, monkeypatch):
    def slow_commit(journal, ended, starting, *rest, commit=Journal.commit):
        time.sleep(0.3 * any(request.line == 3 for request in starting))
        commit(journal, ended, starting, *rest)

    monkeypatch.setattr(Journal, "commit", slow_commit)
    batch.write(*numbered(4))
    began = []

    def timed(handler):
        began.append(time.monotonic())
        echo(handler)

    with scripted(timed) as server:
        batch.send(server.url, "--quota", "requests=1/0.4s", "--no-adaptive")
    assert began[3] - began[2] > 0.3


@pytest.mark.parametrize(("version", "seen"), [(2, [2, 3, 4]), (3, [2]), (4, [2]), (5, [2])])
def test_a_stored_journal_goes_on(batch, send, server, tmp_path, monkeypatch, version, seen):
    """Each has two answers, but format 2 does not say when they were sent."""
    shutil.copytree(
        Path(__file__).parent / f"stored/format-{version}", tmp_path, dirs_exist_ok=True
    )
    monkeypatch.setattr(spending, "time", lambda: 1_800_003_600)
    monkeypatch.setenv("http_proxy", server.url)
    batch.write(*numbered(9))
    send("http://api.example/v1", "--quota", "requests=3/day")
    assert numbers_seen(server) == seen


@pytest.mark.parametrize("on_terminal", [False, True])
def test_after_a_kill_a_run_says_what_it_waits_for_and_ends_at_ctrl_c(batch, on_terminal):
    batch.write(*numbered(30))
    with scripted(*[echo] * 9, stall) as server:
        with batch.start(server.url, *TEN_A_DAY, "--no-adaptive") as killed:
            eventually(lambda: len(server.seen) == 10)
            killed.kill()
        ours, theirs = pty.openpty() if on_terminal else os.pipe()
        command = [sys.executable, "-m", "letup", *batch.arguments(server.url, *TEN_A_DAY)]
        environment = {**os.environ, "TERM": "xterm", "COLUMNS": "120"}
        with subprocess.Popen(command, stderr=theirs, env=environment) as waiting:
            os.close(theirs)
            shown, wait = b"", rb"waits for the quota requests=10/d until [-\d :]+, in 2\d h"
            while not re.search(wait, shown):
                more = os.read(ours, 65536)
                assert more
                shown += more
            waiting.send_signal(signal.SIGINT)
            assert waiting.wait(30) == 130
        os.close(ours)
    assert len(server.seen) == 10


def test_the_time_left_counts_the_quota_and_the_line_shows_the_cost(batch):
    batch.write(*numbered(100))
    flags = ("--quota", "requests=20/h", "--price", "input=100000,output=0")
    step = answer(200, {"usage": {"prompt_tokens": 5}})
    with scripted(step) as server, batch.start(server.url, *flags) as waiting:
        line = next(it for it in waiting.stderr if it.startswith("20 of 100"))
        waiting.kill()
    assert re.search(r", (4 h 0\d|3 h 59) min left, 100 tokens, cost 10\.00;", line)
