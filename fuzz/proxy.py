"""Fuzzes `letup proxy` over loopback. The input is a request, `SPLIT`, and the answer to it."""

import asyncio
import re
import socket
import struct
from contextlib import contextmanager, suppress

from fuzz.run import fuzz

SPLIT, SECRET = b"<>", b"sk-secret"
PIECES = [
    *(SPLIT, SECRET, "\r\n", "\r\n\r\n", "\n", " ", ": ", "?", "//", "@", "%", b"\xff", "é"),
    *("GET / HTTP/1.1\r\nHost: localhost\r\n", "POST /a?key=AIza HTTP/1.1\r\nHost: [::1]\r\n"),
    *("HEAD /", "CONNECT ", "OPTIONS * ", "GET http://localhost/", " HTTP/1.0\r\n", "Host: "),
    *("Content-Length: 2\r\n", "Transfer-Encoding: chunked\r\n", "2\r\n{}\r\n", "0\r\n\r\n"),
    *("Connection: ", "close", "Upgrade", "h2c", "Content-Length", "Expect: 100-continue\r\n"),
    *("Authorization: ", "Bearer eyJh.eyJhIjoxfQ.", 'OAuth id="', "Origin: ", "/.letup/status"),
    *(f"HTTP/1.1 {status} X\r\n" for status in (100, 101, 200, 204, 304, 429, 503, 999)),
    *("Content-Type: application/json\r\n", "Content-Encoding: gzip\r\n", b"\x1f\x8b\x08"),
]
FLAGS = {
    **dict.fromkeys(("credential", "allow_host", "retry_status", "throttle_status"), ()),
    **dict.fromkeys(("max_waiting", "cacert", "store")),
    "listen": "0",
    "max_wait": 1,
    "max_body": 1000,
    "idempotent": False,
}
_CYCLES = 40  # of the event loop, in which loopback has delivered all that will come
_RESET_ON_CLOSE = (socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))


class _Upstream(asyncio.Protocol):
    """Notes the start of a request, sends the `answer`, and hangs up."""

    def __init__(self, answer, heads):
        self._answer, self._heads = answer, heads

    def connection_made(self, transport):
        self._transport = transport

    def data_received(self, data):
        self._heads.append(data.partition(b"\r\n\r\n")[0])
        self._transport.write(self._answer)
        self._transport.close()


@contextmanager
def running():
    """Starts a proxy and its upstream, and yields the function that checks one input."""
    from letup import Policy
    from letup.proxy.options import ProxyOptions
    from letup.proxy.server import serve
    from letup.proxy.status import ProxyCounters

    log, heads, answer, counters = [], [], [b""], ProxyCounters()

    async def start():
        loop = asyncio.get_running_loop()
        loop.set_exception_handler(lambda _, context: log.append(f"raised {context}"))
        upstream = await loop.create_server(lambda: _Upstream(answer[0], heads), "127.0.0.1", 0)
        host = f"127.0.0.1:{upstream.sockets[0].getsockname()[1]}"
        policy = Policy(retries=0, concurrency=1, max_retry_after=0)
        options = ProxyOptions.parse(policy, f"http://{host}", **FLAGS)
        task = loop.create_task(serve(options, counters, lambda _: None, log.append))
        while not (log or task.done()):
            await asyncio.sleep(0.01)
        return upstream, task, host, int(re.search(r":(\d+) ", log[0])[1])

    async def settle():
        for _ in range(_CYCLES):
            await asyncio.sleep(0)

    async def exchange(request):
        with socket.create_connection(("127.0.0.1", port)) as caller:
            caller.setsockopt(*_RESET_ON_CLOSE)
            caller.sendall(request)
            await settle()
            received = b""
            with suppress(BlockingIOError, ConnectionError):
                received = caller.recv(1 << 16, socket.MSG_DONTWAIT)
        async with asyncio.timeout(4):  # a request must end when its caller has left
            await settle()
            while counters.running:
                await settle()
        return received

    def one_input(data: bytes) -> None:
        request, _, answer[0] = data.partition(SPLIT)
        heads.clear()
        log.clear()
        received = runner.run(exchange(request))
        assert not received or re.match(rb"HTTP/\d\.\d \d+ ", received), received
        assert not [line for line in log if "raised" in line or SECRET.decode() in line], log
        for head in heads:
            assert re.match(rb"[A-Z_-]+ /\S* HTTP/1.1\r\nHost: %b(\r|\Z)" % host.encode(), head)
            assert not re.search(rb"(?im)^(transfer-encoding|upgrade|expect):", head)
            assert len(re.findall(rb"(?im)^(?:host|content-length):", head)) <= 2

    with asyncio.Runner() as runner:
        upstream, _task, host, port = runner.run(start())
        try:
            yield one_input
        finally:
            upstream.close()


if __name__ == "__main__":
    import atheris

    with atheris.instrument_imports(include=["letup"]):
        import letup.proxy.server  # noqa: F401
    with running() as check:
        fuzz(check, "letup.proxy.server", PIECES)
