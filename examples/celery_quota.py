"""Celery workers that share one API quota, with retries that outlive a worker.

    export REDIS_URL=redis://localhost:6379 API_URL=http://localhost:8000
    celery --workdir examples -A celery_quota worker      # on as many machines as you like
    celery --workdir examples -A celery_quota call measure --args '["/1.jpg"]'

The guard makes one attempt, under limits that every worker shares. After a failure, `letup.decide`
says whether to retry and when. Celery keeps that wait and the decision's state in the broker, so no
worker sleeps through a backoff, and a retry survives a restart.
"""

import os
from urllib.request import urlopen

from celery import Celery, Task

import letup

REDIS_URL, API_URL = os.environ["REDIS_URL"], os.environ["API_URL"]

app = Celery(broker=REDIS_URL, backend=REDIS_URL)
app.conf.task_acks_late = True  # with the next line, a task whose worker dies is delivered again
app.conf.task_reject_on_worker_lost = True

policy = letup.Policy(initial="1s", cap="5min", retries=12, timeout="30s", rate="50/s")
api = letup.Guard(policy, retries=0, on=letup.http.classify, name="images", store=REDIS_URL)


@api
def get(path: str) -> bytes:
    with urlopen(API_URL + path, timeout=letup.remaining()) as response:
        return response.read()


@app.task(name="measure", bind=True, max_retries=None)
def measure(task: Task, path: str, state: dict[str, float] | None = None) -> int:
    try:
        return len(get(path))
    except OSError as error:
        decision = letup.decide(policy, state, letup.http.classify(error))
        # Celery stores the error, and an HTTP error holds a socket, which cannot be stored.
        if decision.stop:
            raise ConnectionError(f"{error}: {decision.stop}") from None
        raise task.retry(
            args=[path],
            kwargs={"state": decision.state},
            countdown=decision.wait,
            exc=ConnectionError(str(error)),
        ) from None
