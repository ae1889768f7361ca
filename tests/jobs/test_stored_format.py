"""stored/format-1.db was written by the first release that has a job queue. Never rewrite it."""

import shutil
from pathlib import Path

from letup import Guard
from letup.jobs import Queue
from letup.testing import virtual_time


def test_a_queue_of_format_1_opens_whole_and_goes_on(path):
    def handler(job):
        if job.key == "retrying":
            raise ConnectionError

    shutil.copy(Path(__file__).parent / "stored" / "format-1.db", path)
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
