"""What an HTTP response makes of a job, whatever the guard's `on` is."""

import urllib.request

import httpx
import pytest
import requests

import letup
from letup import Guard, Transient
from letup.testing import virtual_time
from tests.jobs.test_queue import HOUR, one_attempt, only
from tests.rig.scripted import reply, scripted

ON = [OSError, Exception, KeyError, lambda error: True, letup.http.classify]


@pytest.fixture(scope="module")
def client():
    with httpx.Client() as client:
        yield client


@pytest.fixture(params=["returned", "httpx", "requests", "urllib"])
def get(request, client):
    """Gets a URL, and returns an error response or raises the error of a client."""
    return {
        "returned": client.get,
        "httpx": lambda url: client.get(url).raise_for_status(),
        "requests": lambda url: requests.get(url).raise_for_status(),
        "urllib": lambda url: urllib.request.urlopen(url).close(),
    }[request.param]


def test_a_final_response_fails_the_job_at_once(queue, get):
    with scripted(404) as server:
        for on in ON:
            queue.put(server.url)
            queue.work(lambda job: get(job.payload), Guard(on=on), until_empty=True)
    ends = [(job.state, job.attempts, "404" in job.error) for job in queue.jobs()]
    assert ends == [("failed", 1, True)] * len(ON)


def test_a_job_waits_as_long_as_the_server_asks(queue, get):
    for on in ON:
        with scripted(reply(429, {"Retry-After": 6 * HOUR}), 200) as server, virtual_time() as time:
            queue.put(server.url)
            queue.work(lambda job: get(job.payload), Guard(on=on, deadline="24h"), until_empty=True)
        assert time.waits == [6 * HOUR]
    assert queue.counts()["done"] == len(ON)


def test_a_wait_past_the_deadline_fails_the_job(queue, client):
    queue.put(1)
    with scripted(reply(429, {"Retry-After": 25 * HOUR})) as server:
        one_attempt(queue, lambda job: client.get(server.url), Guard(on=OSError, deadline="24h"))
    assert (only(queue).state, "deadline" in only(queue).reason) == ("failed", True)


def test_a_spent_retry_budget_fails_no_job_that_was_asked_to_wait(queue):
    def handler(job):
        if job.attempts == 1:
            raise ConnectionError

    guard = Guard(on=lambda error: Transient(after=60), budget={"ratio": 0.01}, concurrency=1)
    with virtual_time():
        for number in range(200):
            queue.put(number)
        queue.work(handler, guard, until_empty=True)
    assert queue.counts()["done"] == 200


@pytest.mark.parametrize(
    ("method", "status", "end"),
    [
        ("GET", 503, ("done", 2)),
        ("POST", 503, ("failed", 1)),
        ("POST", 402, ("failed", 1)),
        ("POST", 308, ("failed", 1)),
        ("POST", 303, ("done", 1)),
        ("GET", 304, ("done", 1)),
    ],
)
def test_a_returned_response_is_judged_with_its_request(queue, client, method, status, end):
    queue.put(1)
    with scripted(status, 200) as server:
        guard = Guard(on=OSError, initial=0)
        queue.work(lambda job: client.request(method, server.url), guard, until_empty=True)
    assert (only(queue).state, only(queue).attempts) == end


def test_a_job_ends_when_the_server_advises_against_a_retry(queue, get):
    queue.put(1)
    with scripted(reply(500, {"X-Should-Retry": "false"})) as server:
        queue.work(lambda job: get(server.url), Guard(on=Exception, initial=0), until_empty=True)
    assert (only(queue).state, only(queue).attempts) == ("failed", 1)


@pytest.mark.parametrize(("keyed", "end"), [(True, ("done", 2)), (False, ("failed", 1))])
def test_a_post_in_doubt_is_sent_again_only_with_the_jobs_key(queue, keyed, end):
    def deliver(job):
        return session.post(server.url, headers={"Idempotency-Key": job.key} if keyed else {})

    queue.put(1)
    session = letup.http.requests.Session(letup.Policy(retries=0))
    with scripted(502, 200) as server, session:
        queue.work(deliver, Guard(on=OSError, initial=0), until_empty=True)
    assert (only(queue).state, only(queue).attempts) == end


def test_a_wait_is_seen_through_an_sdks_own_error(queue, client):
    def handler(job):
        try:
            client.post(server.url).raise_for_status()
        except httpx.HTTPStatusError as error:
            raise RuntimeError from error

    queue.put(1)
    with scripted(reply(429, {"Retry-After": HOUR})) as server:
        one_attempt(queue, handler, Guard(on=OSError))
    assert only(queue).next_attempt - only(queue).updated == pytest.approx(HOUR, abs=30)


@pytest.mark.parametrize(
    "settings",
    [
        {"on": lambda error: Transient()},
        {"on": letup.http.Classifier(statuses={401})},
        {"on": OSError, "before_retry": lambda *_: "renews the token"},
    ],
)
def test_a_guard_can_still_ask_to_retry_a_final_response(queue, settings):
    queue.put(1)
    with scripted(401, 200) as server:
        guard = Guard(initial=0, **settings)
        queue.work(lambda job: requests.get(server.url).raise_for_status(), guard, until_empty=True)
    assert (only(queue).state, only(queue).attempts) == ("done", 2)
