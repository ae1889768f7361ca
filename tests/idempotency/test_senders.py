"""Who gets a replay: the first request's sender by any route, and no other host or tenant."""

import asyncio
import subprocess
import threading
from contextlib import contextmanager
from wsgiref.simple_server import make_server

import pytest
from starlette.responses import Response

import letup
from letup.idempotency import ASGIMiddleware, WSGIMiddleware
from tests.idempotency.services import error_of, is_replay, user_of
from tests.idempotency.test_protocols import call_asgi, call_wsgi
from tests.rig.programs import await_port, free_port, program

TENANTS = [
    ("Host", "{}.test"),
    ("X-Forwarded-Host", "{}.test"),
    ("Forwarded", "for=10.0.0.1;host={}.test;proto=https"),
    ("X-Forwarded-Prefix", "/{}"),
    ("Origin", "https://{}.test"),
    ("X-Org-Id", "{}"),
    ("Stripe-Account", "{}"),
    ("X-Membership", "{}"),
    ("Cookie", "AWSALB=1; org={}"),
    ("Cookie", "AWSALB=1,org={}"),  # as a server joins two headers
]
CREDENTIALS = [
    ("Authorization", "Bearer {}"),
    ("X-API-Key", "{}"),
    ("X-Forwarded-User", "{}"),
    ("Cookie", "PHPSESSID={}"),
    ("Cookie", "id={}"),
]
DELIVERY = """
    X-Forwarded-For X-Forwarded-Proto X-Forwarded-Port X-Real-IP CF-Connecting-IP Via CF-Ray
    X-Varnish X-Amz-Cf-Id X-Envoy-Attempt-Count X-Request-Start X-Request-Id X-Correlation-ID
    traceparent tracestate baggage b3 X-B3-SpanId X-Amzn-Trace-Id X-Cloud-Trace-Context
    sentry-trace X-Datadog-Parent-Id X-Stainless-Retry-Count amz-sdk-request X-Retry-Attempt
    X-Stripe-Client-Telemetry X-Amz-Date User-Agent Accept-Encoding Connection
"""


def refuses_other_senders(shop, differences, **common):
    for number, (name, value) in enumerate(differences):
        acme, globex = ({name: value.format(tenant), **common} for tenant in ("acme", "globex"))
        pairs = [(acme, globex), (acme, common), (common, globex)]
        for order, (first, second) in enumerate(pairs):
            key, runs = f"{number}.{order}", len(shop.runs)
            shop.send(key, headers=first)
            assert error_of(shop.send(key, headers=second)) == (422, "credentials_differ"), name
            assert is_replay(shop.send(key, headers=first))
            assert len(shop.runs) == runs + 1


def test_another_tenant_or_user_neither_reads_the_response_nor_runs(service):
    refuses_other_senders(service(), TENANTS + CREDENTIALS)


def test_one_caller_gets_no_replay_from_another_tenant(service):
    refuses_other_senders(service(caller=user_of), TENANTS, Authorization="ann.1")


def test_a_known_caller_may_renew_every_credential(service):
    shop = service(caller=user_of)
    for n in (1, 2):
        shop.send(headers={"Authorization": f"ann.{n}", "Cookie": f"a={n}", "X-CSRFToken": f"{n}"})
    assert len(shop.runs) == 1
    assert is_replay(shop.send(headers={"Authorization": "ann.3"}))


def test_a_cookie_of_any_name_must_not_change_or_go(service):
    shop = service()
    shop.send(headers={"Cookie": "who=ann"})
    for cookies in ("who=bob", "who=ann,bob", "other=1"):
        assert shop.send(headers={"Cookie": cookies}).status_code == 422


def test_what_the_server_says_of_the_tenant_counts(tmp_path):
    wsgi = WSGIMiddleware(lambda _, start: start("201 Created", []) and [], tmp_path / "wsgi.db")
    assert call_wsgi(wsgi, REMOTE_USER="ann")[1] == ["201 Created"]
    for other in ({"REMOTE_USER": "bob", "HTTP_REMOTE_USER": "ann"}, {"SSL_CLIENT_S_DN": "CN=b"}):
        assert call_wsgi(wsgi, **{"REMOTE_USER": "ann"} | other)[1][0].startswith("422")
    asgi = ASGIMiddleware(Response(), tmp_path / "asgi.db")
    assert asyncio.run(call_asgi(asgi))[0] == 200
    for other in ({"root_path": "/b"}, {"extensions": {"tls": {"client_cert_chain": ["b"]}}}):
        assert asyncio.run(call_asgi(asgi, **other))[0] == 422


def test_a_repeat_may_differ_in_all_that_its_delivery_adds(service):
    def delivery(number, cookies):
        return dict.fromkeys(DELIVERY.split(), str(number)) | {
            "Host": f"10.0.0.{number}:8000",
            "Forwarded": f'for=10.1.0.{number};host="Shop.test:443"',
            "Cookie": cookies,
        }

    shop = service()
    shop.send(headers=delivery(1, "session=ann; AWSALB=1; SERVERID=a"))
    for repeat in (
        delivery(2, "SERVERID=b; AWSALB=2; anything=new; session=ann"),
        {"Host": "shop.test", "Cookie": "session=ann"},
    ):
        assert is_replay(shop.send(headers=repeat))


def test_the_log_names_what_differs_and_it_can_be_ignored(service, caplog):
    first, second = ({"X-Hop": it, "Cookie": f"Node={it}"} for it in ("value-1", "value-2"))
    shop = service()
    shop.send(headers=first)
    shop.send(headers=second)
    assert "it differs in 'header x-hop', 'cookie node'" in caplog.text
    assert "value-" not in caplog.text
    for key, names in enumerate((["X-Hop", "Node"], "X-Hop, Node")):
        shop = service(ignore=names)
        shop.send(str(key), headers=first)
        assert is_replay(shop.send(str(key), headers=second))


BALANCER = """
defaults
  mode http
  timeout connect 5s
  timeout client 60s
  timeout server 300ms
listen shop
  bind 127.0.0.1:{port}
  option forwardfor
  unique-id-format %[uuid()]
  unique-id-header X-Unique-ID
  http-request set-header X-Request-Start t=%Ts%ms
  http-after-response add-header Set-Cookie "SERVERID=%[uuid()]"
  http-after-response add-header Set-Cookie "edge=7"
  server one 127.0.0.1:{backend}
"""


@contextmanager
def behind_haproxy(app, folder):
    """Yields the URL of a balancer that sets cookies on every response, and soon gives up."""
    haproxy, port = program("haproxy"), free_port()
    with make_server("127.0.0.1", 0, app) as server:
        (folder / "cfg").write_text(BALANCER.format(port=port, backend=server.server_port))
        with subprocess.Popen([haproxy, "-db", "-f", folder / "cfg"]) as process:
            threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
            try:
                await_port(port, process)
                yield f"http://127.0.0.1:{port}"
            finally:
                process.terminate()
                server.shutdown()


@pytest.mark.parametrize("client", [letup.http.httpx.Client, letup.http.requests.Session])
def test_letups_retry_after_a_balancers_504_gets_the_replay(tmp_path, client):
    runs, retrying = [], threading.Event()

    def slow(environ, start_response):
        runs.append(retrying.wait(60))
        start_response("201 Created", [])
        return [b"paid"]

    policy = letup.Policy(initial="50ms", retries=20)
    with (
        behind_haproxy(WSGIMiddleware(slow, tmp_path / "keys.db"), tmp_path) as url,
        client(policy, idempotency_key=True, on_event=lambda _: retrying.set()) as session,
    ):
        response = session.post(url, json={"order": 17}, headers={"Authorization": "Bearer a"})
    assert "edge=7" in response.request.headers["Cookie"]
    assert (response.text, is_replay(response), len(runs)) == ("paid", True, 1)
