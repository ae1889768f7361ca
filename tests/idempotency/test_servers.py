"""The middleware under uvicorn and gunicorn, with several workers that share a store."""

import json
import os
import signal
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pytest
import requests

import letup
from tests.idempotency.servers import payments, wait_until
from tests.idempotency.services import error_of

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="gunicorn needs fork")

FRAMEWORKS = ["fastapi", "flask", "django"]
LEASE = 1
RERUN = {"lease": LEASE, "rerun_after_crash": True}


@pytest.fixture(
    scope="module",
    params=[(name, store) for name in FRAMEWORKS for store in ("sqlite", "redis")],
    ids="-".join,
)
def api(request, tmp_path_factory):
    (framework, kind), folder = request.param, tmp_path_factory.mktemp("payments")
    store = folder / "keys.db" if kind == "sqlite" else request.getfixturevalue("shared_redis").url
    with payments(framework, store, folder, workers=2) as running:
        yield running


def pay(api, order, client=requests, **more):
    key = {"Idempotency-Key": f"{api.folder.name}-{order}"}
    return client.post(f"{api.url}/charges", json={"order": order, **more}, headers=key, timeout=60)


def test_fifty_copies_at_once_run_the_handler_once(api):
    go, start, statuses = api.folder / "go", threading.Barrier(50), []

    def copy(_):
        start.wait()
        statuses.append(pay(api, "fifty", wait_for=str(go)).status_code)

    with ThreadPoolExecutor(50) as threads:
        copies = threads.map(copy, range(50))
        wait_until(lambda: len(statuses) >= 49)
        go.touch()
        list(copies)
    assert statuses == [409] * 49 + [201]
    replay = pay(api, "fifty", wait_for=str(go))
    assert (replay.status_code, replay.headers["Idempotent-Replayed"]) == (201, "true")
    assert [replay.json()] == api.charges("fifty")


def test_letups_client_gets_the_one_response_for_every_copy(api):
    policy = letup.Policy(retries=60)
    with letup.http.requests.Session(policy) as session, ThreadPoolExecutor(8) as threads:
        answers = list(threads.map(lambda n: pay(api, f"c{n // 4}", session).json(), range(16)))
    assert answers == [line for n in range(16) for line in api.charges(f"c{n // 4}")]


def test_a_client_that_disconnects_gets_the_response_when_it_asks_again(api):
    go = api.folder / "gone"
    body = json.dumps({"order": "gone", "wait_for": str(go)})
    with socket.create_connection(("127.0.0.1", urlsplit(api.url).port)) as client:
        client.sendall(
            f"POST /charges HTTP/1.1\r\nHost: {urlsplit(api.url).netloc}\r\n"
            "Content-Type: application/json\r\n"
            f"Idempotency-Key: {api.folder.name}-gone\r\nTransfer-Encoding: chunked\r\n\r\n"
            f"{len(body):x}\r\n{body}\r\n0\r\n\r\n".encode()
        )
        wait_until(lambda: api.charges("gone"))
    go.touch()
    replay = wait_until(lambda: pay(api, "gone", wait_for=str(go)))
    assert [replay.json()] == api.charges("gone")


def test_a_handler_that_raises_does_not_run_again(api):
    first, second = (pay(api, "raises", **{"raise": True}) for _ in range(2))
    assert (first.status_code, second.status_code, second.content) == (500, 500, first.content)
    assert len(api.charges("raises")) == 1


def kill_during_a_payment(api):
    """Returns the arguments with which to pay again."""
    order = {"order": "killed", "wait_for": str(api.folder / "never")}
    with ThreadPoolExecutor() as pool:
        first = pool.submit(pay, api, **order)
        os.kill(wait_until(api.charges)[0]["worker"], signal.SIGKILL)
    assert isinstance(first.exception(), requests.ConnectionError)
    assert pay(api, "killed", other="body").status_code == 422
    return order


def test_after_a_workers_death_a_client_learns_that_the_outcome_is_unknown(redis, tmp_path):
    with (
        payments("fastapi", redis.url, tmp_path, 2, lease=LEASE) as api,
        letup.http.requests.Session(letup.Policy(retries=None, deadline=100)) as session,
    ):
        order = kill_during_a_payment(api)
        answer = pay(api, client=session, **order)
        assert error_of(answer) == error_of(pay(api, **order)) == (500, "outcome_unknown")
        verdict = letup.http.classify(answer)
        assert (type(verdict), verdict.repeat) == (letup.Transient, False)
        assert len(api.charges()) == 1


def test_an_application_can_have_a_killed_workers_request_run_again(tmp_path):
    with payments("django", tmp_path / "keys.db", tmp_path, 2, **RERUN) as api:
        order = kill_during_a_payment(api)
        second = wait_until(lambda: pay(api, **order))
        assert (second.json()["attempt"], second.headers.get("Idempotent-Replayed")) == (2, None)
        assert pay(api, **order).json() == second.json()
        assert len(api.charges()) == 2


def test_a_worker_that_was_frozen_past_its_lease_cannot_replace_the_response(redis, tmp_path):
    go = tmp_path / "go"
    with payments("django", redis.url, tmp_path, 2, **RERUN) as api:
        with ThreadPoolExecutor() as pool:
            first = pool.submit(pay, api, "frozen", wait_for=str(go))
            os.kill(worker := wait_until(api.charges)[0]["worker"], signal.SIGSTOP)
            second = wait_until(lambda: pay(api, "frozen", wait_for=str(go)))
            go.touch()
            os.kill(worker, signal.SIGCONT)
        assert second.json()["attempt"] == 2
        assert first.result().json() == second.json() == pay(api, "frozen", wait_for=str(go)).json()
        assert "outlived its lease" in api.log()
