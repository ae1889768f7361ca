"""A loopback server that answers 429, with no Retry-After, to requests beyond its rate."""

import asyncio
import socket
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from http import HTTPStatus
from threading import Thread
from time import perf_counter

from letup.core.limits.admission import AdmissionController
from letup.policy import Policy

RATE = 100
BURST = 10


class Server:
    """Serves `files` by name, and counts its responses in `statuses`."""

    def __init__(self, files: Mapping[str, bytes], port: int) -> None:
        self.port = port
        self.statuses: Counter[int] = Counter()
        self._files = files
        self._limit = AdmissionController(Policy(rate=RATE, burst=BURST))

    async def handle(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError, EOFError, asyncio.LimitOverrunError, asyncio.CancelledError):
            while request := await reader.readuntil(b"\r\n\r\n"):
                writer.write(self._respond(request.partition(b"/")[2].partition(b" ")[0]))
        writer.close()

    def _respond(self, name: bytes) -> bytes:
        body = self._files.get(name.decode("latin-1"), b"")
        status = HTTPStatus.OK if body else HTTPStatus.NOT_FOUND
        if isinstance(self._limit.try_acquire(perf_counter()), float):
            status, body = HTTPStatus.TOO_MANY_REQUESTS, b""
        self.statuses[status] += 1
        head = f"HTTP/1.1 {status} {status.phrase}\r\nContent-Length: {len(body)}\r\n\r\n"
        return head.encode() + body


@contextmanager
def serving(files: Mapping[str, bytes]) -> Iterator[Server]:
    """Serves on a thread of its own until the block ends."""
    stop = asyncio.Event()

    async def serve() -> None:
        async with await asyncio.start_server(
            server.handle, sock=listener, backlog=len(files)
        ) as bound:
            await stop.wait()
            bound.close()
            for task in asyncio.all_tasks() - {asyncio.current_task()}:
                task.cancel()

    with socket.create_server(("127.0.0.1", 0), backlog=len(files)) as listener:
        server = Server(files, listener.getsockname()[1])
        runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
        loop = runner.get_loop()
        thread = Thread(target=runner.run, args=[serve()], daemon=True)
        thread.start()
        try:
            yield server
        finally:
            loop.call_soon_threadsafe(stop.set)
            thread.join()
            runner.close()
