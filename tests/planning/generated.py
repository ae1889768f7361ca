"""Runs generated code, and records the waits that it asks for and the time limits that run out."""

import asyncio
import json
import subprocess
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from random import Random
from types import SimpleNamespace
from typing import NamedTuple
from urllib.error import HTTPError

import letup
from letup.testing import virtual_time
from tests.rig.programs import program

_NODE_CALLER = """
let seed = 1;
Math.random = () => (seed = (seed * 48271) % 2147483647) / 2147483647;
const job = JSON.parse(process.argv[1]), outcomes = [], realSleep = sleep, realLater = later;
for (let call = 0; call < job.calls; call++) {
  const waits = [], timers = [];
  later = (time, action) => realLater(time, () => (timers.push(time / 1000), action()));
  sleep = (wait, signal) => (waits.push(wait / 1000), realSleep(job.real ? wait : 0, signal));
  const start = performance.now();
  const signal = job.abort ? AbortSignal.timeout(job.abort) : undefined;
  const [status, body] = await fetchWithRetry(job.url, { ...job.init, signal }).then(
    async (response) => [response.status, response.ok ? await response.text() : ""],
    (error) => [null, error.name],
  );
  const limits = timers.filter((time) => time && !waits.includes(time));
  outcomes.push([status, body, waits, (performance.now() - start) / 1000, limits]);
}
console.log(JSON.stringify(outcomes));
"""


class Outcome(NamedTuple):
    status: int | None
    body: str
    """Or the name of the error, if there was no response."""
    waits: list
    seconds: float
    timeouts: list
    """The seconds that each attempt which timed out was given. Not known for letup's own code."""


def run(flavour, policy, url, *, calls=1, real=False, request=None, abort=None, **assumptions):
    """An outcome for each call. Unless `real`, the waits are recorded and skipped."""
    language = flavour.removesuffix("-async")
    code, request = letup.plan(policy, code=language, **assumptions)["code"], request or {}
    if language == "javascript":
        job = {"url": url, "init": request, "calls": calls, "real": real, "abort": abort}
        command = [program("node"), "--input-type=module", "-e", code + _NODE_CALLER]
        printed = subprocess.check_output([*command, json.dumps(job)], timeout=60)
        return [Outcome(*outcome) for outcome in json.loads(printed)]
    module = {}
    exec(code, module)
    body = request.get("body")
    arguments = {"data": body and body.encode(), "headers": request.get("headers")}
    arguments |= {"method": request["method"]} if "method" in request else {}
    call = _with_letup if language == "letup" else _with_standard_library
    return [call(module, flavour, real, url, arguments, seed) for seed in range(calls)]


def _with_letup(module, _flavour, _real, url, arguments, seed):
    with virtual_time(seed) as clock:
        status, body = _caught(lambda: module["fetch_with_retry"](url, **arguments))
        return Outcome(status, body, clock.waits, clock.now, [])


def _with_standard_library(module, flavour, real, url, arguments, seed):
    waits, timeouts = [], []

    def recorded(sleep):
        return lambda wait: waits.append(wait) or sleep(wait if real else 0)

    @contextmanager
    def limited(seconds):
        try:
            yield
        except TimeoutError:
            timeouts.append(seconds)
            raise

    async def wait_for(attempt, seconds):
        with limited(seconds):
            return await asyncio.wait_for(attempt, seconds)

    class Threads(ThreadPoolExecutor):
        def submit(self, *task):
            future = super().submit(*task)
            future.result = lambda seconds: limited(seconds)(Future.result)(future, seconds)
            return future

    if flavour == "python":
        module["ThreadPoolExecutor"] = Threads
    module["time"] = SimpleNamespace(**vars(time) | {"sleep": recorded(time.sleep)})
    recording = {"sleep": recorded(asyncio.sleep), "wait_for": wait_for}
    module["asyncio"] = SimpleNamespace(**vars(asyncio) | recording)
    module["random"] = Random(seed)

    def fetch():
        if flavour == "python":
            return module["fetch_with_retry"](url, **arguments).read()
        return asyncio.run(module["afetch_with_retry"](url, **arguments)).read()

    start = time.monotonic()
    return Outcome(*_caught(fetch), waits, time.monotonic() - start, timeouts)


def _caught(fetch):
    try:
        return 200, fetch().decode()
    except HTTPError as error:
        error.close()
        return error.code, ""
    except OSError as error:
        return None, type(error).__name__
