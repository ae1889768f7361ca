"""Processes that put and run jobs are killed, or run out of disk. No job is lost or done twice.

Each process logs the puts that returned and the attempts that it started and finished. A trigger
in the queue's file records each time that a job is marked done.
"""

import os
import random
import sqlite3
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter, defaultdict
from contextlib import closing
from pathlib import Path

import letup
from checks.kills.harness import PATIENCE, kill_repeatedly, small_disk
from letup.jobs import Queue

AUDIT = """
CREATE TABLE marked_done (key);
CREATE TRIGGER audit AFTER UPDATE ON jobs WHEN 'done' IN (old.state, new.state)
BEGIN INSERT INTO marked_done VALUES (new.key); END;
"""


def command(role, path, logs):
    return [sys.executable, "-m", __spec__.name, role, str(path), str(logs)]


def check_kills(kills):
    with tempfile.TemporaryDirectory() as folder:
        path, logs = Path(folder, "jobs.db"), Path(folder)
        create(path)

        def logged_bytes(pid):
            """The log may be there from the start, since a process id can come again."""
            file = logs / f"{pid}.runs.log"
            return file.stat().st_size if file.exists() else 0

        kill_repeatedly(command("both", path, logs), logged_bytes, kills, at_once=3)
        return finish_and_verify(path, logs)


def check_full_disk():
    """The disk grows by a page or so at a time, so that it fills up in many different writes."""
    draw, size, errors = random.Random(0), 100_000, Counter()
    with tempfile.TemporaryDirectory() as logs, small_disk(size) as (folder, resize):
        path = folder / "jobs.db"
        create(path)
        for role in ["put", "work"] * 20:
            resize(size := size + draw.randrange(30_000))
            ended = subprocess.run(
                command(role, path, logs), capture_output=True, text=True, timeout=PATIENCE
            )
            if ended.returncode:
                message = ended.stderr.splitlines()[-1]
                assert f"StoreError: cannot write {path}: the disk is full" in message, ended.stderr
                errors[role] += 1
        assert len(errors) == 2, f"the disk did not fill up for both: {errors}"
        resize(100_000_000)
        return f"{errors.total()} clear errors; {finish_and_verify(path, Path(logs))}"


def create(path):
    Queue(path).close()
    with closing(sqlite3.connect(path)) as db:
        db.executescript(AUDIT)


def finish_and_verify(path, logs):
    subprocess.run(command("work", path, logs), check=True, timeout=PATIENCE)
    logged = defaultdict(Counter)
    for log in logs.glob("*.log"):
        for event, *subject in map(str.split, log.read_text().splitlines()):
            logged[event][subject[0] if event != "started" else tuple(subject)] += 1
    with Queue(path) as queue, closing(sqlite3.connect(path)) as db:
        jobs = list(queue.jobs())
        marked_done = Counter(key for (key,) in db.execute("SELECT key FROM marked_done"))
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    keys = Counter(job.key for job in jobs)
    assert not logged["put"] - keys, "a put that returned was lost, or a key was accepted twice"
    wrong = [job for job in jobs if (job.state, job.payload["key"]) != ("done", job.key)]
    assert not wrong, f"{len(wrong)} of {len(jobs)} jobs are not done: {wrong[0].reason}"
    assert marked_done == keys == Counter(set(keys)), "a result was written twice"
    assert logged["finished"].keys() == keys.keys(), "a job is marked done, but never finished"
    assert max(logged["started"].values()) == 1, "two workers were given the same attempt"
    again = (logged["finished"] - keys).total()
    return (
        f"{len(jobs):,} jobs, each marked done once, in at most "
        f"{max(job.attempts for job in jobs)} attempts; {again:,} runs repeated a finished one"
    )


def log(logs, name, line):
    file = os.open(Path(logs, f"{os.getpid()}.{name}.log"), os.O_CREAT | os.O_APPEND | os.O_WRONLY)
    os.write(file, f"{line}\n".encode())
    os.close(file)


def put(queue, logs):
    """The keys come from the clock, so processes often put the same one."""
    while True:
        key = f"job-{time.time():.2f}"
        if queue.put({"key": key, "text": key * 20}, key=key):
            log(logs, "puts", f"put {key}")
        time.sleep(0.003)


def work(queue, logs, until_empty):
    def handler(job):
        log(logs, "runs", f"started {job.key} {job.attempts}")
        draw = random.Random(f"{job.key} {job.attempts}")
        time.sleep(draw.uniform(0, 0.01))
        if draw.random() < 0.2:
            raise ConnectionError
        log(logs, "runs", f"finished {job.key}")

    guard = letup.Guard(on=ConnectionError, initial=0.01, retries=None, concurrency=4)
    queue.work(handler, guard, lease=0.5, until_empty=until_empty)


def main(role, path, logs):
    queue = Queue(path)
    if role == "put":
        put(queue, logs)
    elif role == "both":
        threading.Thread(target=put, args=(queue, logs), daemon=True).start()
    work(queue, logs, until_empty=role == "work")


if __name__ == "__main__":
    main(*sys.argv[1:])
