"""An adapter reads an error in the body of a 200, and leaves a good body for the caller."""

import threading

import pytest

from tests.rig.scripted import reply

JSON, EVENTS = {"Content-Type": "application/json"}, {"Content-Type": "text/event-stream"}
THROTTLED = b'{"error": {"code": 429}}'


@pytest.mark.parametrize("stream", [False, True], ids=["read", "streamed"])
@pytest.mark.parametrize(
    ("headers", "error", "answer"),
    [
        (JSON, THROTTLED, b'{"a": 1}'),
        (EVENTS, b": wait\n\ndata: %b\n\n" % THROTTLED, b"data: 1\n\n" * 2000),
    ],
    ids=["JSON", "events"],
)
def test_a_refusal_is_retried(connect, serve, stream, headers, error, answer):
    server = serve(*(reply(200, headers, body, chunked=True) for body in (error, answer)))
    client = connect()
    assert client("POST", server.url, stream=stream).body == answer
    assert client.guard_for(server.url).stats().throttled == 1


@pytest.mark.parametrize(("method", "requests"), [("POST", 1), ("GET", 3)])
@pytest.mark.parametrize("body", [b'{"error": {"code": 502}}', b'{"cut', b""])
def test_a_failure_is_retried_only_if_that_is_safe(connect, serve, method, requests, body):
    server = serve(reply(200, JSON, body))
    assert (connect()(method, server.url).body, len(server.seen)) == (body, requests)


def test_a_stream_is_the_callers_from_its_first_event(connect, serve):
    returned, in_time = threading.Event(), []

    def two_events(handler):
        handler.send(200, {**EVENTS, "Transfer-Encoding": "chunked"}, b"9\r\ndata: 1\n\n\r\n")
        in_time.append(returned.wait(20))
        handler.wfile.write(b"9\r\ndata: 2\n\n\r\n0\r\n\r\n")

    client = connect(usage=lambda response: returned.set())
    assert client("POST", serve(two_events).url, stream=True).body == b"data: 1\n\ndata: 2\n\n"
    assert in_time == [True]
