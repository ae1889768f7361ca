"""A TCP relay that puts a server on loopback at a distance."""

import asyncio
import threading
from concurrent.futures import Future
from contextlib import closing, contextmanager, suppress
from random import Random
from urllib.parse import urlsplit

from letup.simulation.servers.network import one_way

ROUND_TRIP = 0.12


@contextmanager
def relay(url):
    """Yields a URL at which the server is `ROUND_TRIP` away, with the simulator's jitter.

    A new connection costs one more round trip, as TCP's handshake does.
    """
    random, listening = Random(0), Future()

    async def connect(near_reader, near_writer):
        with closing(near_writer), suppress(OSError, asyncio.CancelledError):
            await asyncio.sleep(ROUND_TRIP)
            far_reader, far_writer = await asyncio.open_connection("127.0.0.1", urlsplit(url).port)
            await asyncio.gather(
                forward(near_reader, far_writer, random), forward(far_reader, near_writer, random)
            )

    async def serve():
        stopped = asyncio.Event()
        server = await asyncio.start_server(connect, "127.0.0.1", 0, backlog=1024)
        with closing(server):
            port = server.sockets[0].getsockname()[1]
            listening.set_result((port, asyncio.get_running_loop(), stopped))
            await stopped.wait()

    thread = threading.Thread(target=lambda: asyncio.run(serve()), daemon=True)
    thread.start()
    port, loop, stopped = listening.result()
    try:
        yield f"http://127.0.0.1:{port}"
    finally:
        loop.call_soon_threadsafe(stopped.set)
        thread.join()


async def forward(reader, writer, random):
    """Passes bytes on in order. Their delays overlap, so a response in parts is delayed once."""
    loop, under_way = asyncio.get_running_loop(), asyncio.Queue()

    async def receive():
        with suppress(OSError):
            while data := await reader.read(1 << 16):
                under_way.put_nowait((loop.time() + one_way(ROUND_TRIP, random), data))
        under_way.put_nowait(None)

    async def deliver():
        with closing(writer), suppress(OSError):
            while part := await under_way.get():
                due, data = part
                await asyncio.sleep(due - loop.time())
                writer.write(data)
                await writer.drain()

    await asyncio.gather(receive(), deliver())
