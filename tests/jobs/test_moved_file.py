"""A queue whose file is taken away accepts no job that a worker cannot see."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from letup import Guard, StoreError
from letup.jobs import Queue
from tests.store.scenes import eventually

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="an open file cannot be moved")
GONE = "was deleted, moved or replaced"


def payloads(path):
    with Queue(path) as queue:
        return [job.payload for job in queue.jobs()]


@pytest.mark.parametrize("pattern", ["jobs.db*", "jobs.db"])
def test_put_raises_after_a_deletion_until_the_queue_is_closed(queue, path, pattern):
    queue.put("before")
    for file in list(path.parent.glob(pattern)):
        file.unlink()
    for _ in range(2):
        with pytest.raises(StoreError, match=GONE):
            queue.put("lost")
    queue.close()
    assert queue.put("after")
    assert payloads(path) == ["after"]


@pytest.mark.parametrize("suffix", ["-wal", "-shm"])
def test_the_jobs_in_a_deleted_log_are_kept(queue, path, suffix):
    queue.put("before")
    path.with_name(path.name + suffix).unlink()
    with pytest.raises(StoreError, match=f"{suffix} {GONE}"):
        queue.put("lost")
    assert queue.put("after")
    assert payloads(path) == ["before", "after"]


@pytest.mark.parametrize("closed_at_once", [False, True])
def test_a_moved_file_has_its_jobs_and_so_has_the_one_in_its_place(queue, path, closed_at_once):
    with Queue(path.with_name("other.db")) as other:
        other.put("other")
    queue.put("before")
    moved = path.rename(path.with_name("moved.db"))
    path.with_name("other.db").rename(path)
    if not closed_at_once:
        with pytest.raises(StoreError, match=GONE):
            queue.put("lost")
    queue.close()
    assert (payloads(moved), payloads(path)) == (["before"], ["other"])


def test_no_new_queue_takes_the_place_of_a_file_that_was_moved_without_its_log(queue, path):
    queue.put("before")
    moved = path.rename(path.with_name("moved.db"))
    with pytest.raises(ValueError, match="put the file back, or delete that log"):
        Queue(path)
    moved.rename(path)
    assert queue.put("after")
    assert payloads(path) == ["before", "after"]


def test_put_raises_after_the_file_was_emptied(queue, path):
    os.truncate(path, 0)
    with pytest.raises(StoreError, match=GONE):
        queue.put("lost")


def test_an_idle_worker_notices(queue, path):
    queue.put(1)
    with Queue(path) as own, ThreadPoolExecutor() as threads:
        worker = threads.submit(own.work, id, Guard(on=OSError))
        eventually(lambda: queue.counts()["done"])
        path.unlink()
        with pytest.raises(StoreError, match=GONE):
            worker.result(30)
