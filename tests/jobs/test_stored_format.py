"""Each sample in stored/ was written by a release with that format. Never rewrite one."""

import shutil
from pathlib import Path

import pytest

from letup import Guard
from letup.jobs import Queue
from letup.testing import virtual_time

STORED = Path(__file__).parent / "stored"


def test_a_queue_of_format_1_opens_whole_and_goes_on(path):
    def handler(job):
        if job.key == "retrying":
            raise ConnectionError

    shutil.copy(STORED / "format-1.db", path)
    with Queue(path) as queue:
        jobs = list(queue.jobs())
        assert [(it.payload, it.state, it.attempts, it.error, it.reason) for it in jobs] == [
            ({"order": 1}, "done", 1, None, None),
            ({"order": 2}, "failed", 1, "ConnectionError: no route", "no retries left"),
            ({"order": 3}, "waiting", 2, "ConnectionError: no route", None),
            ({"order": 4}, "waiting", 1, None, None),  # its worker was killed
            ({"name": "Zoë"}, "waiting", 0, None, None),
        ]
        assert not queue.put({}, key="done")
        guard = Guard(on=OSError, initial="1h", cap="6h", jitter="none", retries=3)
        with virtual_time() as clock:
            queue.work(handler, guard, until_empty=True)
        assert clock.waits == [4 * 3600]
        assert [job.key for job in queue.jobs("done")] == ["done", "cut off", jobs[-1].key]


@pytest.mark.parametrize(("sample", "copies"), [("format-1-secrets.db", 2), ("format-2.db", 1)])
def test_a_queue_keeps_every_job_and_none_of_the_secrets_in_its_errors(path, sample, copies):
    """In format 1, the key that the queue made for the first job was put again."""
    shutil.copy(STORED / sample, path)
    with Queue(path) as queue:
        assert not any(b"s3cr3t" in file.read_bytes() for file in path.parent.iterdir())
        done, failed, waiting, *rest = queue.jobs()
        assert [job.state for job in (done, failed, waiting)] == ["done", "failed", "waiting"]
        assert "no route to https://hooks.test/a?token=" in waiting.error
        assert "in deliver" in failed.traceback
        assert len(list(queue.jobs(key=done.key))) == copies
        assert not queue.put("paid", key=done.key)
        ran = []
        queue.work(ran.append, Guard(on=OSError, concurrency=1), until_empty=True)
        assert {job.key for job in ran} == {job.key for job in (waiting, *rest)}
        assert len(ran) == copies
