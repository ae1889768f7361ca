"""What is particular to httpx and httpx2."""

import gzip
import socket
import threading
from contextlib import suppress

import h2.config
import h2.connection
import h2.errors
import h2.events
import pytest
import trio

import letup
from tests.http.clients import AsyncHttpx, AsyncHttpx2, Httpx, Httpx2, only
from tests.rig.scripted import hang_up, reply

every = only(Httpx, AsyncHttpx, Httpx2, AsyncHttpx2)
blocking = only(Httpx, Httpx2)


@every
def test_a_client_is_the_librarys_own(connect):
    client = connect()
    assert isinstance(client.client, getattr(client.library, client.kind))


@blocking
def test_the_callers_request_is_left_as_it_was(connect, serve):
    server, client = serve(200), connect({"timeout": 20}, idempotency_key=True).client
    request = client.build_request("POST", server.url, content=b"pay")
    before = request.headers.raw, dict(request.extensions)
    responses = [client.send(request), client.send(request)]
    assert (request.headers.raw, request.extensions) == before
    assert len({seen.headers["Idempotency-Key"] for seen in server.seen}) == 2
    assert all(response.elapsed.total_seconds() > 0 for response in responses)


@blocking
def test_a_status_raised_by_a_hook_is_retried(connect, serve):
    hooks = {"response": [lambda response: response.raise_for_status()]}
    server, client = serve(503, 503, 502), connect(event_hooks=hooks)
    with pytest.raises(client.library.HTTPStatusError, match="502"):
        client("GET", server.url)


@blocking
def test_an_error_stream_can_still_be_read_raw(connect, serve):
    packed = gzip.compress(b"why")
    server = serve(reply(400, {"Content-Encoding": "gzip"}, packed))
    with connect().client.stream("GET", server.url) as response:
        assert b"".join(response.iter_raw()) == packed
        assert response.text == "why"


@only(Httpx2, AsyncHttpx2)
def test_a_packed_body_that_ends_early_is_fetched_again(connect, serve):
    packed, headers = gzip.compress(b"whole" * 100), {"Content-Encoding": "gzip"}

    def truncated(handler):
        handler.send(200, headers, packed[:-12])
        hang_up(handler)

    server = serve(truncated, reply(200, headers, packed))
    assert connect()("GET", server.url).body == b"whole" * 100


def reset_once(listener, code):
    """Speaks HTTP/2: resets the first stream with `code`, and answers the next."""
    session = h2.connection.H2Connection(h2.config.H2Configuration(client_side=False))
    session.initiate_connection()
    with suppress(OSError), listener.accept()[0] as peer:
        while data := peer.recv(65_536):
            for event in session.receive_data(data):
                if isinstance(event, h2.events.StreamEnded) and code is not None:
                    session.reset_stream(event.stream_id, code)
                    code = None
                elif isinstance(event, h2.events.StreamEnded):
                    session.send_headers(event.stream_id, [(":status", "200")], end_stream=True)
            peer.sendall(session.data_to_send())


@pytest.fixture
def resetting(stack):
    def resetting(code):
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        threading.Thread(target=reset_once, args=(listener, code), daemon=True).start()
        return f"http://127.0.0.1:{listener.getsockname()[1]}"

    return resetting


@every
def test_a_post_is_sent_again_only_if_its_stream_was_refused(connect, resetting):
    client, codes = connect(http1=False, http2=True), h2.errors.ErrorCodes
    assert client("POST", resetting(codes.REFUSED_STREAM), body=b"pay").status == 200
    with pytest.raises(client.library.RemoteProtocolError):
        client("POST", resetting(codes.INTERNAL_ERROR), body=b"pay")


@every
def test_a_spent_iterator_is_not_sent_again_on_a_refused_stream(connect, resetting):
    client = connect(http1=False, http2=True)
    url = resetting(h2.errors.ErrorCodes.REFUSED_STREAM)
    with pytest.raises(client.library.RemoteProtocolError):
        client("PUT", url, body=client.iterator(b"once"))


@pytest.mark.parametrize("library", ["httpx", "httpx2"])
def test_an_async_client_retries_and_times_out_under_trio(serve, library):
    released = threading.Event()
    server = serve(503, lambda _: released.wait(), hang_up, 200)

    async def get():
        policy = letup.Policy(initial=0, timeout=0.2, retries=100, concurrency=1)
        async with getattr(letup.http, library).AsyncClient(policy, verify=False) as client:
            return await client.get(server.url)

    status = trio.run(get).status_code
    released.set()
    assert status == 200
    assert len(server.seen) >= 4  # a slow machine may time out on others too
