"""The real grpcio, sync and async, against a server on loopback."""

import asyncio
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import grpc
import pytest
from grpc import StatusCode

import letup
from tests.rig.scripted import refusing

DIRECT = [("grpc.enable_http_proxy", 0), ("grpc.enable_retries", 0)]


def fail(status, pushback=None, headers=None, details="failed"):
    def step(context):
        if headers:
            context.send_initial_metadata(headers)
        if pushback is not None:
            context.set_trailing_metadata([("grpc-retry-pushback-ms", pushback)])
        context.abort(status, details)

    return step


def outlast_deadline(context):
    ended = threading.Event()
    if context.add_callback(ended.set):
        ended.wait(10)


@pytest.fixture
def serve(stack):
    """Starts a server that takes these steps, one for each call, and then succeeds."""

    def serve(*steps):
        steps = iter(steps)

        def method(request, context):
            next(steps, id)(context)
            return b"reply"

        methods = {"Get": grpc.unary_unary_rpc_method_handler(method)}
        handlers = [grpc.method_handlers_generic_handler("test", methods)]
        server = grpc.server(stack.enter_context(ThreadPoolExecutor(2)), handlers)
        port = server.add_insecure_port("127.0.0.1:0")
        server.start()
        stack.callback(server.stop, 0)
        return f"127.0.0.1:{port}"

    return serve


@pytest.fixture(params=["sync", "async"])
def attempts(request):
    """Makes one guarded call, and returns the guard's attempts and waits."""

    async def call_async(guard, address, timeout):
        async with grpc.aio.insecure_channel(address, DIRECT) as channel:
            await guard.acall(channel.unary_unary("/test/Get"), b"", timeout=timeout)

    def attempts(address, timeout=10, **options):
        guard = letup.Guard(on=letup.http.Classifier(**options), initial=0, retries=2)
        with letup.testing.virtual_time() as clock:
            with suppress(grpc.RpcError):
                if request.param == "async":
                    asyncio.run(call_async(guard, address, timeout))
                else:
                    with grpc.insecure_channel(address, DIRECT) as channel:
                        guard.call(channel.unary_unary("/test/Get"), b"", timeout=timeout)
            return guard.stats().attempts, clock.waits

    return attempts


def test_a_refused_call_is_retried_after_the_pushback(serve, attempts):
    address = serve(fail(StatusCode.RESOURCE_EXHAUSTED), fail(StatusCode.UNAVAILABLE, "1500"))
    assert attempts(address) == (3, [0, 1.5])


@pytest.mark.parametrize(
    "step",
    [
        fail(StatusCode.INVALID_ARGUMENT),
        fail(StatusCode.UNAVAILABLE, "-1"),
        fail(StatusCode.UNAVAILABLE, "soon"),
        fail(StatusCode.RESOURCE_EXHAUSTED, details="Received message larger than max (5 vs. 4)"),
    ],
)
def test_what_cannot_succeed_is_never_retried(serve, attempts, step):
    assert attempts(serve(step), idempotent=True) == (1, [])


@pytest.mark.parametrize(
    "step",
    [
        fail(StatusCode.UNAVAILABLE),
        fail(StatusCode.RESOURCE_EXHAUSTED, headers=[("a", "b")]),
    ],
)
@pytest.mark.parametrize(("idempotent", "expected"), [(False, 1), (True, 2)])
def test_a_call_that_may_have_begun_is_retried_only_if_idempotent(
    serve, attempts, step, idempotent, expected
):
    assert attempts(serve(step), idempotent=idempotent)[0] == expected


@pytest.mark.parametrize(("idempotent", "expected"), [(False, 1), (True, 3)])
def test_a_call_past_its_deadline_is_retried_only_if_idempotent(
    serve, attempts, idempotent, expected
):
    address = serve(*[outlast_deadline] * 3)
    assert attempts(address, timeout=0.05, idempotent=idempotent)[0] == expected


def test_a_call_that_could_not_connect_is_retried(attempts):
    with refusing() as url:
        assert attempts(url.removeprefix("http://"))[0] == 3


def test_a_call_whose_connection_was_cut_is_not_retried(serve, attempts, stack):
    listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
    accepted = []
    host, port = serve(lambda _: accepted[0].shutdown(socket.SHUT_RDWR)).split(":")

    def forward(source, target):
        with suppress(OSError), source:
            while data := source.recv(65536):
                target.sendall(data)

    def relay():
        accepted.append(listener.accept()[0])
        upstream = socket.create_connection((host, port))
        threading.Thread(target=forward, args=(upstream, accepted[0]), daemon=True).start()
        forward(accepted[0], upstream)

    threading.Thread(target=relay, daemon=True).start()
    assert attempts(f"127.0.0.1:{listener.getsockname()[1]}", timeout=2) == (1, [])
