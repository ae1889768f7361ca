"""Downloads the same files in two ways, each from a fresh server that counts the requests."""

import asyncio
from collections.abc import Mapping
from contextlib import closing, suppress
from http import HTTPStatus
from pathlib import Path
from time import perf_counter
from typing import NamedTuple

from letup.batch.curl import max_connections
from letup.batch.progress import ProgressCallback
from letup.cli.demo.server import Server, serving
from letup.fetch.inputs.sources import from_program
from letup.fetch.options import FetchOptions, default_settings
from letup.fetch.results.summary import FetchCounters
from letup.fetch.run import run
from letup.policy import Policy

Files = Mapping[str, bytes]


class DemoResult(NamedTuple):
    """The figures of one download. `arrived` counts the files with the right bytes."""

    arrived: int
    requests: int
    throttled: int
    seconds: float


def all_at_once(files: Files) -> DemoResult:
    """What `asyncio.gather` over a list of URLs does."""

    async def get(name: str, descriptors: asyncio.Semaphore) -> bool:
        with suppress(OSError):
            async with descriptors:
                reader, writer = await asyncio.open_connection("127.0.0.1", server.port)
                with closing(writer):
                    writer.write(f"GET /{name} HTTP/1.1\r\nHost: demo\r\n\r\n".encode())
                    writer.write_eof()
                    return (await reader.read()).partition(b"\r\n\r\n")[2] == files[name]
        return False

    async def gather() -> list[bool]:
        descriptors = asyncio.Semaphore(max_connections(len(files)))
        return await asyncio.gather(*(get(name, descriptors) for name in files))

    with serving(files) as server:
        began = perf_counter()
        arrived = sum(asyncio.run(gather()))
        return _result(server, arrived, perf_counter() - began)


def through_letup(files: Files, folder: Path, on_progress: ProgressCallback) -> DemoResult:
    """What `letup fetch` does with no flags."""
    options, counters = (
        FetchOptions(Policy(**default_settings()), ignore_proxies=True),
        FetchCounters(),
    )
    with serving(files) as server:
        rows = from_program(
            [f"http://127.0.0.1:{server.port}/{name}" for name in files], options.list_format, print
        )
        run(rows, folder, options, counters, finite=True, on_progress=on_progress)
    saved = {name: folder / name for name in files}
    arrived = sum(path.exists() and path.read_bytes() == files[n] for n, path in saved.items())
    return _result(server, arrived, counters.seconds)


def _result(server: Server, arrived: int, seconds: float) -> DemoResult:
    statuses = server.statuses
    return DemoResult(arrived, statuses.total(), statuses[HTTPStatus.TOO_MANY_REQUESTS], seconds)
