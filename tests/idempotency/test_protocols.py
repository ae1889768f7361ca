"""What is particular to ASGI or to WSGI: disconnects, cancellation, streams and clean-up."""

import asyncio
import sys
from io import BytesIO
from wsgiref.util import setup_testing_defaults

import anyio
import httpx
import pytest
from starlette.background import BackgroundTask
from starlette.responses import FileResponse, Response, StreamingResponse

from letup.idempotency import ASGIMiddleware, WSGIMiddleware
from tests.idempotency.servers import wait_until

REQUEST = {"type": "http.request"}
DISCONNECT = {"type": "http.disconnect"}


async def call_asgi(app, messages=(REQUEST,), sent=None, headers=(), **scope):
    """Returns the status and the body. The client says nothing more after `messages`."""
    messages, sent = list(messages), [] if sent is None else sent

    async def receive():
        return messages.pop(0) if messages else await anyio.sleep_forever()

    async def send(message):
        sent.append(message)

    headers = [(b"idempotency-key", b"k"), *headers]
    scope |= {"type": "http", "method": "POST", "path": "/", "headers": headers}
    await app(scope, receive, send)
    return sent and (sent[0]["status"], b"".join(message["body"] for message in sent[1:]))


def call_wsgi(app, **environ):
    """Returns the iterable, and a list of the status and of what the application writes."""
    environ |= {"REQUEST_METHOD": "POST", "HTTP_IDEMPOTENCY_KEY": "k"}
    setup_testing_defaults(environ)
    sent = []
    return app(environ, lambda status, headers: sent.append(status) or sent.append), sent


@pytest.fixture
def keys(tmp_path):
    return tmp_path / "keys.db"


@pytest.mark.parametrize("library", ["asyncio", "trio"])
def test_a_disconnect_does_not_cancel_the_handler(keys, library):
    async def chunks():
        for chunk in (b"a", b"b"):
            await anyio.sleep(0.01)
            yield chunk

    async def caller(scope):
        return 7

    app = ASGIMiddleware(StreamingResponse(chunks()), keys, caller=caller)
    anyio.run(call_asgi, app, [REQUEST, DISCONNECT], backend=library)
    assert anyio.run(call_asgi, app, backend=library) == (200, b"ab")


def test_a_request_that_is_cut_short_does_not_use_its_key(keys):
    app = ASGIMiddleware(Response(b"paid"), keys)
    assert not asyncio.run(
        call_asgi(app, [REQUEST | {"body": b"1", "more_body": True}, DISCONNECT])
    )
    short = {"CONTENT_LENGTH": "2", "wsgi.input": BytesIO(b"1")}
    assert call_wsgi(WSGIMiddleware(print, keys), **short)[1] == ["400 Bad Request"]
    assert asyncio.run(call_asgi(app)) == (200, b"paid")


def test_a_second_key_header_or_a_key_that_is_not_ascii_gets_400(keys):
    app = ASGIMiddleware(Response(), keys)
    assert asyncio.run(call_asgi(app, headers=[(b"idempotency-key", b"j")]))[0] == 400

    async def send():
        async with httpx.AsyncClient(transport=httpx.ASGITransport(app)) as client:
            return await client.post("http://shop", headers={"Idempotency-Key": "clé".encode()})

    assert asyncio.run(send()).status_code == 400


def test_a_cancelled_handler_does_not_run_again(keys):
    async def handler(scope, receive, send):
        asyncio.current_task().cancel()
        await asyncio.sleep(60)

    app = ASGIMiddleware(handler, keys)
    with pytest.raises(asyncio.CancelledError):
        asyncio.run(call_asgi(app))
    wait_until(lambda: asyncio.run(call_asgi(app))[0] == 500)


def test_a_background_task_follows_the_response_and_cannot_change_it(keys):
    sent = []

    def task():
        raise RuntimeError(f"after {len(sent)} messages")

    app = ASGIMiddleware(Response(b"paid", background=BackgroundTask(task)), keys)
    with pytest.raises(RuntimeError, match="after 2 messages"):
        asyncio.run(call_asgi(app, sent=sent))
    assert asyncio.run(call_asgi(app)) == (200, b"paid")


def test_a_file_is_saved_although_the_server_could_send_it_by_path(keys, tmp_path):
    (receipt := tmp_path / "receipt").write_bytes(b"paid")
    app = ASGIMiddleware(FileResponse(receipt), keys)
    asyncio.run(call_asgi(app, extensions={"http.response.pathsend": {}}))
    receipt.unlink()
    assert asyncio.run(call_asgi(app)) == (200, b"paid")


def test_each_server_sent_event_is_sent_before_the_next_is_made(keys):
    sent = []

    async def events():
        yield b"first"
        yield b" then " + sent[-1]["body"]

    app = ASGIMiddleware(StreamingResponse(events(), media_type="text/event-stream"), keys)
    assert asyncio.run(call_asgi(app, sent=sent)) == (200, b"first then first")


def test_a_stream_that_the_client_leaves_is_closed_and_does_not_run_again(keys):
    closed = []

    def handler(environ, start_response):
        start_response("200 OK", [("Content-Type", "text/event-stream")])
        try:
            while True:
                yield b"data: 1\n\n"
        finally:
            closed.append(True)

    app = WSGIMiddleware(handler, keys)
    body, sent = call_wsgi(app)
    body.close()
    assert (sent, closed) == (["200 OK"], [True])
    assert call_wsgi(app)[1] == ["500 Internal Server Error"]


def test_an_error_reaches_the_server_although_the_client_has_gone(keys):
    body, _ = call_wsgi(WSGIMiddleware(lambda environ, start_response: 1 / 0, keys))
    with pytest.raises(ZeroDivisionError):
        body.close()


def test_the_applications_close_follows_the_response(keys):
    order = []

    class Body(list):
        def close(self):
            order.append("closed")

    def handler(environ, start_response):
        start_response("200 OK", [])
        return Body([b"paid"])

    for chunk in call_wsgi(WSGIMiddleware(handler, keys))[0]:
        order.append(chunk)
    assert order == [b"paid", "closed"]


@pytest.mark.parametrize("max_body", [100, 3])
def test_an_application_may_write_its_body_and_change_its_status(keys, max_body):
    def handler(environ, start_response):
        start_response("200 OK", [])(b"x")
        try:
            raise ValueError
        except ValueError:
            write = start_response("402 No", [], sys.exc_info())
        write(b"no ")
        write(b"money")
        return [b" left"]

    body, sent = call_wsgi(WSGIMiddleware(handler, keys, max_body=max_body))
    assert (sent[0], b"".join([*sent[1:], *body])) == ("402 Payment Required", b"no money left")
