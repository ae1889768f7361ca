"""Real processes that all call one nginx through a guard, in each way that programs start them.

Each way runs in a new Python process, `python -m tests.rig.fleets WAY JOB`, so that it forks no
test runner. It makes one guard for each of the job's stores, and its workers use them in turn.
"""

import http.client
import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit
from urllib.request import urlopen

import letup
from tests.rig.programs import await_port, free_port

WORKERS = 4
_PATIENCE = 100


class Job(NamedTuple):
    """The fleet makes `calls` under each of `stores`. Those of store N ask for file N."""

    site: str
    rate: int
    calls: int
    stores: list
    folder: str


def run_fleet(way, site, rate, calls, stores):
    """Returns the requests that nginx got under each store, which is a URL, a path or None."""
    with tempfile.TemporaryDirectory(prefix="letup-fleet-") as folder:
        job = json.dumps(Job(site.url, rate, calls, stores, folder))
        command = [sys.executable, "-m", __name__, way, job]
        subprocess.run(command, check=True, timeout=_PATIENCE, cwd=Path(__file__).parents[2])
    requests = site.requests()
    return [[it for it in requests if it.path == f"/rate/{n}.jpg"] for n in range(len(stores))]


def make_guards(job):
    settings = {"on": OSError, "rate": job.rate, "retries": 0, "name": Path(job.folder).name}
    return [letup.Guard(store=store, **settings) for store in job.stores]


def work(guards, job, workers=WORKERS):
    """Makes one worker's calls. It starts on each guard together with all the other processes."""
    connection = http.client.HTTPConnection(urlsplit(job.site).netloc)

    def get(path):
        connection.request("GET", path)
        connection.getresponse().read()

    for number, guard in enumerate(guards):
        Path(job.folder, f"{number}.{os.getpid()}").touch()
        give_up = time.monotonic() + _PATIENCE
        while len(list(Path(job.folder).glob(f"{number}.*"))) < workers:
            assert time.monotonic() < give_up, "the other workers never came"
            time.sleep(0.005)
        for _ in range(job.calls // workers):
            guard.call(get, f"/rate/{number}.jpg")
    connection.close()


def pool(method, job):
    guards = make_guards(job)
    with multiprocessing.get_context(method).Pool(WORKERS) as workers:
        workers.map(partial(work, guards), [job] * WORKERS, chunksize=1)


def gunicorn(job):
    port = free_port()
    command = [sys.executable, "-m", "gunicorn", f"tests.rig.fleets:app({json.dumps(job)!r})"]
    command += ["--preload", f"--workers={WORKERS}", f"--bind=127.0.0.1:{port}"]
    command += [f"--timeout={_PATIENCE}", "--no-control-socket", "--log-level=warning"]
    with subprocess.Popen(command) as server, ThreadPoolExecutor(WORKERS) as clients:
        try:
            await_port(port, server)
            for response in clients.map(urlopen, [f"http://127.0.0.1:{port}"] * WORKERS):
                response.close()
        finally:
            server.terminate()


def app(text):
    """The WSGI application, which does one worker's calls for each request."""
    guards = make_guards(job := Job(*json.loads(text)))

    def respond(environ, start_response):
        work(guards, job)
        start_response("204 No Content", [])
        return []

    return respond


def two_scripts(job):
    command = [sys.executable, "-m", "tests.rig.fleets", "script", json.dumps(job)]
    scripts = [subprocess.Popen(command) for _ in range(2)]
    assert [script.wait() for script in scripts] == [0, 0]


def dask(job):
    from distributed import Client, LocalCluster

    guards = make_guards(job)
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    options |= {"scheduler_kwargs": {"dashboard": False}, "local_directory": job.folder}
    with (
        LocalCluster(n_workers=WORKERS, threads_per_worker=1, **options) as cluster,
        Client(cluster) as client,
    ):
        task = partial(work, guards, job)
        client.gather([client.submit(task, workers=it, pure=False) for it in client.nthreads()])


WAYS = {
    **{f"Pool, {it}": partial(pool, it) for it in multiprocessing.get_all_start_methods()},
    "gunicorn": gunicorn,
    "two scripts": two_scripts,
    "Dask": dask,
}

if __name__ == "__main__":
    job = Job(*json.loads(sys.argv[2]))
    if sys.argv[1] == "script":
        work(make_guards(job), job, workers=2)
    else:
        WAYS[sys.argv[1]](job)
