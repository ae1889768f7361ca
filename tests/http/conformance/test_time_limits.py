import time

import pytest

import letup
from tests.rig.scripted import drip, reply, stall


def test_an_attempt_that_stalls_is_ended_and_retried(connect, serve):
    server, client = serve(stall, 200), connect({"timeout": 0.1, "retries": 100}, patience=None)
    assert client("GET", server.url).status == 200
    assert client.checked_out() == 0


def test_a_deadline_around_the_call_reaches_the_socket_and_spares_the_breaker(connect, serve):
    server, client = serve(stall), connect({"breaker": {"failures": 1}}, patience=None)
    with letup.deadline(0.1), pytest.raises(letup.DeadlineExceeded):
        client("GET", server.url)
    assert client.guard_for(server.url).stats().breaker == "closed"


def test_the_clients_own_timeout_holds_where_it_is_shorter(connect, serve):
    server, client = serve(stall), connect({"timeout": 25, "retries": 1}, patience=0.05)
    with pytest.raises(client.errors):
        client("GET", server.url)
    assert client.guard_for(server.url).stats().attempts == 2


def test_a_body_that_drips_cannot_outlast_the_limit(connect, serve):
    server, client = serve(drip(200)), connect({"timeout": 0.15, "retries": 0})
    wrap = None if client.reads_bodies else client.guard_for(server.url)
    with pytest.raises(letup.AttemptTimeout):
        client("GET", server.url, wrap=wrap)
    assert client.checked_out() == 0


def test_a_body_is_read_whole_within_the_limit(connect, serve):
    server = serve(reply(200, body=b"ab" * 100_000, chunked=True))
    assert connect({"timeout": 20})("GET", server.url).body == b"ab" * 100_000


def test_a_stream_that_the_caller_has_outlasts_the_limit(connect, serve):
    def late_body(handler):
        handler.send(200, {"Content-Length": 4, "Connection": "close"}, b"")
        time.sleep(0.3)
        handler.wfile.write(b"late")

    client = connect({"timeout": 0.2, "retries": 100})
    assert client("GET", serve(late_body).url, stream=True).body == b"late"
