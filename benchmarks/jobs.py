"""Jobs put and finished each second, by `letup.jobs` and by huey on SQLite.

Both use WAL mode and the same `synchronous` setting, so both flush to disk equally. Each job has a
small JSON payload and does nothing. Huey stores no results, and runs its own consumer's workers.
The files are in the current folder, since a temporary folder may be in memory.
"""

import itertools
import sqlite3
import tempfile
import threading
from pathlib import Path
from statistics import median
from time import perf_counter

from huey import SqliteHuey

import letup
from benchmarks.table import print_table
from letup.formatting import counted
from letup.jobs import Queue

ROUNDS = 5
JOBS = {True: 400, False: 4000}


def payload(number):
    return {"url": "https://hooks.example.com/orders", "order": number, "event": "paid"}


def per_second(jobs, action):
    began = perf_counter()
    action()
    return jobs / (perf_counter() - began)


def with_letup(path, jobs, fsync, threads):
    guard = letup.Guard(on=OSError, concurrency=threads)
    with Queue(path, fsync=fsync) as queue:
        put = per_second(jobs, lambda: [queue.put(payload(number)) for number in range(jobs)])
        finished = per_second(jobs, lambda: queue.work(id, guard, until_empty=True))
        assert queue.counts()["done"] == jobs
    return put, finished


def with_huey(path, jobs, fsync, threads):
    class Connection(sqlite3.Connection):
        """Huey's own `fsync=False` is `synchronous=OFF`, where a power cut can damage the file."""

        def __init__(self, *args, **kwargs):
            super().__init__(*args, **kwargs)
            self.execute(f"PRAGMA synchronous = {'FULL' if fsync else 'NORMAL'}")

    huey = SqliteHuey(filename=str(path), results=False, factory=Connection)
    ran, all_ran = itertools.count(1), threading.Event()

    @huey.task(retries=5)
    def task(payload):
        if next(ran) == jobs:
            all_ran.set()

    consumer = huey.create_consumer(workers=threads, periodic=False, check_worker_health=False)

    def work():
        for _, thread in consumer.worker_threads:
            thread.start()
        all_ran.wait()

    put = per_second(jobs, lambda: [task(payload(number)) for number in range(jobs)])
    finished = per_second(jobs, work)
    consumer.stop_flag.set()
    for _, thread in consumer.worker_threads:
        thread.join()
    huey.storage.close()
    return put, finished


def measure(fsync, threads):
    """The medians of each queue's puts and finishes. The queues take turns."""
    rates = {with_letup: [], with_huey: []}
    for _ in range(ROUNDS):
        for run, found in rates.items():
            with tempfile.TemporaryDirectory(dir=".") as folder:
                found.append(run(Path(folder, "jobs.db"), JOBS[fsync], fsync, threads))
    return [list(map(median, zip(*found, strict=True))) for found in rates.values()]


def rows():
    for fsync, survives in ((True, "a power cut"), (False, "a crash")):
        for threads in (1, 16):
            (our_put, ours), (their_put, theirs) = measure(fsync, threads)
            if threads == 1:
                yield row(survives, "put", our_put, their_put)
            yield row(survives, f"finish, {counted(threads, 'thread')}", ours, theirs)


def row(survives, step, ours, theirs):
    return survives, step, f"{ours:,.0f}/s", f"{theirs:,.0f}/s", f"{ours / theirs:.2f}"


if __name__ == "__main__":
    print_table(["a commit survives", "step", "letup", "huey", "letup / huey"], rows())
