"""Lists too long to hold, and calls from a program."""

import asyncio
import sqlite3
import threading
import time
from contextlib import closing
from functools import partial
from itertools import count
from types import SimpleNamespace

import pytest

from letup import Policy
from letup.batch.scheduling import scheduler
from letup.batch.scheduling.spill_queue import RowQueue, SpillQueue
from letup.core.verdict import SUCCESS, Throttled
from letup.fetch import Failure, download
from letup.fetch.inputs.sources import from_program
from letup.fetch.inputs.spec import DownloadSpec
from letup.fetch.job import DownloadJob
from letup.fetch.options import FetchOptions, default_settings
from letup.fetch.results.summary import FetchCounters
from letup.fetch.run import run
from tests.fetch.servers import echo, files_in, routes
from tests.rig.scripted import scripted


class Enough(Exception):
    pass


def run_with(urls, out, options):
    counters = FetchCounters()
    run(from_program(urls, options.list_format, print), out, options, counters, finite=False)
    return counters.summary()


def test_an_endless_list_starts_at_once_and_is_read_only_so_far_ahead(out):
    with scripted(echo) as server:

        def endless():
            yield f"{server.url}/first"
            while not (out / "first").exists():
                time.sleep(0.01)
            for number in count():
                assert number < len(server.seen) + 2500
                if number == 2700:
                    raise Enough
                yield f"{server.url}/{number}"

        with pytest.raises(Enough):
            run_with(endless(), out, FetchOptions(Policy(**default_settings()), lookahead=1000))
    assert "letup-fetch" not in [thread.name for thread in threading.enumerate()]


def test_a_slow_origin_s_rows_do_not_keep_those_behind_them_waiting(out):
    released = threading.Event()

    def held(handler):
        released.wait(60)
        echo(handler)

    def releasing(handler):
        waited.append(not files_in(out))
        released.set()
        echo(handler)

    waited = []
    with scripted(held) as slow, scripted(releasing) as quick:
        listed = [f"{slow.url}/{number}" for number in range(1000)] + [f"{quick.url}/last"]
        assert (
            run_with(
                listed, out, FetchOptions(Policy(concurrency=4), queue_memory=50_000)
            ).downloaded
            == 1001
        )
    assert waited == [True]


def test_the_spill_queue_keeps_each_origin_s_order_in_bounded_memory():
    queues, taken = [RowQueue("a"), RowQueue("b")], [[], []]
    with closing(SpillQueue(DownloadSpec, memory=20_000)) as rows:
        for line in range(3000):
            rows.put(queues[line % 2], DownloadSpec("list", line, "url", columns={"n": line}))
            if line % 3 == 0:
                taken[line % 2].append(rows.take(queues[line % 2]).columns["n"])
            assert sum(len(queue.in_memory) for queue in queues) < 100
        for queue, own in zip(queues, taken, strict=True):
            while queue.length:
                own.append(rows.take(queue).line)
    assert taken == [list(range(0, 3000, 2)), list(range(1, 3000, 2))]


def test_idle_origins_are_forgotten_but_a_paused_one_is_not():
    policy, made = Policy(adaptive=True), set()

    def visit(name, verdict):
        queued.add(DownloadSpec("list", 1, "url", name))
        job, _ = queued.next(0)
        made.add(job.origin)
        queued.release(job, verdict, 0)
        queued.end(job)
        queued.forget_idle(1)

    with closing(
        scheduler.Scheduler(
            FetchOptions(policy, max_origins=10),
            DownloadSpec,
            partial(DownloadJob, SimpleNamespace(kept={})),
        )
    ) as queued:
        visit("paused", Throttled(100))
        for number in [*range(100), 0]:
            visit(str(number), SUCCESS)
        queued.add(DownloadSpec("list", 1, "url", "paused"))
        assert queued.next(1) is None
    assert [origin.name for origin in made].count("0") == 2


def test_it_works_inside_a_running_loop_and_requeued_the_failures(out):
    async def notebook():
        return download([f"{server.url}/a", f"{server.url}/gone"], out)

    with scripted(routes(gone=404)) as server:
        summary = asyncio.run(notebook())
    gone = Failure(f"{server.url}/gone", "gone", "HTTP 404 Not Found", 404, "urls", 2)
    assert (summary.downloaded, summary.failures) == (1, (gone,))


def test_the_list_is_read_on_the_caller_s_thread(site, out):
    with closing(sqlite3.connect(":memory:")) as database:
        cursor = database.execute("VALUES (?), (?), (?)", site.urls("open")[:3])
        assert download((url for (url,) in cursor), out).downloaded == 3


@pytest.mark.parametrize(
    "options",
    [
        {"connections": 0},
        {"patience": -1},
        {"stall_timeout": "nan"},
        {"name": "{a"},
        {"name": "{a!r}"},
        {"headers": {"A": "b\r\nC: d"}},
        {"headers": {"Range": "bytes=1-"}},
        {"cacert": "missing.pem"},
        {"retrys": 1},
    ],
    ids=str,
)
def test_a_bad_argument_raises_before_anything_is_made(site, out, options):
    with pytest.raises(ValueError, match=r"\w"):
        download(site.urls("open"), out, **options)
    assert not out.exists()
