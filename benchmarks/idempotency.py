"""The time that the idempotency middleware adds to a request, on SQLite and on Redis.

The application answers at once with 1 kB, and is called directly, so that no server or client hides
the cost. Each figure is a median or a 99th percentile, less the median of the bare application. A
first request makes two writes, so the last table has what one write costs with no middleware.
"""

import asyncio
import sqlite3
import tempfile
from contextlib import closing
from io import BytesIO
from pathlib import Path
from statistics import median, quantiles
from time import perf_counter
from uuid import uuid4

from benchmarks.table import print_table
from letup.idempotency import ASGIMiddleware, WSGIMiddleware
from tests.rig.redis import redis_server

REQUESTS = 2000
TASKS = 50
BODY = b"x" * 1000


async def asgi_app(scope, receive, send):
    await receive()
    await send({"type": "http.response.start", "status": 201, "headers": []})
    await send({"type": "http.response.body", "body": BODY})


def wsgi_app(environ, start_response):
    environ["wsgi.input"].read(len(BODY))
    start_response("201 Created", [])
    return [BODY]


async def call_asgi(app, key):
    sent = []

    async def receive():
        return {"type": "http.request", "body": BODY}

    async def send(message):
        sent.append(message)

    headers = [(b"authorization", b"Bearer token")]
    headers += [(b"idempotency-key", key.encode())] if key else []
    await app({"type": "http", "method": "POST", "path": "/", "headers": headers}, receive, send)
    assert sent[1]["body"] == BODY


async def call_wsgi(app, key):
    environ = {
        "REQUEST_METHOD": "POST",
        "CONTENT_LENGTH": str(len(BODY)),
        "HTTP_AUTHORIZATION": "Bearer token",
        "wsgi.input": BytesIO(BODY),
    }
    environ |= {"HTTP_IDEMPOTENCY_KEY": key} if key else {}
    assert b"".join(app(environ, lambda status, headers: None)) == BODY


async def times(call, app, keys):
    seconds = []
    for key in keys:
        began = perf_counter()
        await call(app, key)
        seconds.append(perf_counter() - began)
    return seconds


def new_keys(count=REQUESTS):
    return [str(uuid4()) for _ in range(count)]


def microseconds(seconds):
    return f"{seconds * 1e6:,.0f}"


async def added_time(call, bare, app):
    keys = new_keys()
    await times(call, app, new_keys(20))
    base = median(await times(call, bare, keys))
    first, replay, no_key = [await times(call, app, it) for it in (keys, keys, [None] * REQUESTS)]
    figures = (median(first), quantiles(first, n=100)[-1], median(replay), median(no_key))
    return [microseconds(max(figure - base, 0)) for figure in figures]


async def first_requests_a_second(store):
    app, began = ASGIMiddleware(asgi_app, store), perf_counter()
    await asyncio.gather(
        *(times(call_asgi, app, new_keys(REQUESTS // TASKS)) for _ in range(TASKS))
    )
    return f"{REQUESTS / (perf_counter() - began):,.0f}"


def middleware_rows(stores):
    for name, store in stores.items():
        for protocol, call, bare, middleware in [
            ("ASGI", call_asgi, asgi_app, ASGIMiddleware),
            ("WSGI", call_wsgi, wsgi_app, WSGIMiddleware),
        ]:
            yield (
                f"{protocol}, {name}",
                *asyncio.run(added_time(call, bare, middleware(bare, store))),
            )


def one_write(write):
    async def call(_, key):
        write(key)

    return microseconds(median(asyncio.run(times(call, None, new_keys()))))


def bare_writes(folder, server):
    with closing(sqlite3.connect(folder / "bare.db", isolation_level=None)) as db:
        db.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; CREATE TABLE t (a, b)")
        yield (
            "SQLite",
            one_write(lambda key: db.execute("INSERT INTO t VALUES (?, ?)", (key, BODY))),
        )
    yield "Redis", one_write(lambda key: server.client.set(key, BODY))


if __name__ == "__main__":
    with redis_server("--appendonly", "yes") as server, tempfile.TemporaryDirectory() as folder:
        stores = {"SQLite": Path(folder) / "keys.db", "Redis": server.url}
        header = ("µs added", "first request", "its 99th percentile", "replay", "no key")
        print_table(header, middleware_rows(stores))
        print_table(
            ("one ASGI process", f"first requests a second, {TASKS} at once"),
            ((name, asyncio.run(first_requests_a_second(it))) for name, it in stores.items()),
        )
        print_table(("no middleware", "µs for one write"), bare_writes(Path(folder), server))
