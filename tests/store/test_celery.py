import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import celery

import letup
from tests.rig.nginx import nginx
from tests.store.scenes import eventually

EXAMPLES = Path(__file__).parents[2] / "examples"


@contextmanager
def workers(count, server, site):
    environment = {**os.environ, "REDIS_URL": server.url, "API_URL": site.url}
    command = [sys.executable, "-m", "celery", "--workdir", EXAMPLES, "-A", "celery_quota"]
    command += ["worker", "-c", "2", "--without-mingle", "--without-gossip", "-n"]
    processes = [subprocess.Popen([*command, f"w{n}@test"], env=environment) for n in range(count)]
    try:
        yield
    finally:
        for process in processes:
            process.terminate()
        for process in processes:
            process.wait(60)


def test_workers_share_the_quota_and_a_retry_survives_their_restart(own_server):
    app = celery.Celery(broker=own_server.url, backend=own_server.url, set_as_current=False)

    def stored(result):
        return app.backend.get_task_meta(result.id, cache=False)

    def send(path, **keywords):
        return app.send_task("measure", [path], keywords)

    def state_in_the_broker():
        with app.connection() as connection, connection.SimpleQueue("celery") as queue:
            message = queue.get(timeout=30)
            message.requeue()
        return message.payload[1]["state"]

    spent = None
    for _ in range(12):
        spent = letup.decide(letup.Policy(retries=None), spent, True).state

    with app, nginx(files=60, size=100, rate=50) as site:
        site.go_down()
        paced = [send(f"/rate/{number}.jpg") for number in range(60)]
        retried = send("/down/0.jpg")
        exhausted, missing = send("/down/1.jpg", state=spent), send("/missing")
        with workers(2, own_server, site):
            eventually(lambda: all(stored(task)["result"] == 100 for task in paced))
            eventually(lambda: stored(retried)["status"] == "RETRY")
            eventually(lambda: "no retries left" in str(stored(exhausted)["result"]))
            eventually(lambda: "not temporary" in str(stored(missing)["result"]))
        assert state_in_the_broker()["retries"] >= 1
        site.come_back()
        with workers(1, own_server, site):
            eventually(lambda: stored(retried)["result"] == 100)
        assert site.statuses()[429] == 0
