"""`letup fetch` with no flags against real servers whose limits say little, beside a script.

    python -m benchmarks.hidden_limits [nginx haproxy holding fleet]

Each client is a fresh process against a fresh server, and its time includes its start-up.
"""

import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from benchmarks.fetch import AIOHTTP, LETUP, after, letup, start
from benchmarks.table import print_table
from letup.simulation.servers.limiters import FixedWindow
from tests.rig.haproxy import haproxy
from tests.rig.holding import holding
from tests.rig.nginx import nginx
from tests.rig.redis import redis_server
from tests.rig.scripted import reply, scripted

TIME_LIMIT = 150
MEMBERS = 4


@contextmanager
def stock_nginx(route, **settings):
    with nginx(status=503, **settings) as site:
        yield site.urls(route), site.statuses


@contextmanager
def stick_table():
    with nginx(files=1000, size=1000) as site, haproxy(site, 200, 10) as (urls, statuses):
        yield urls, statuses


@contextmanager
def holding_server():
    with holding(slots=8, hold=40) as server:
        urls = [f"{server.url}/{number}.txt" for number in range(300)]
        yield urls, lambda: Counter({200: 300, "repeated": max(len(server.seen) - 300, 0)})


@contextmanager
def fixed_windows(amount=200, period=5, files=3000):
    """The first window opens with the first request."""
    window, lock, statuses = FixedWindow(amount, period, 0), threading.Lock(), Counter()

    def step(handler):
        with lock:
            now = time.monotonic()
            window.resets_at = window.resets_at or now + period
            status = 429 if window.wait(now) > 0 else 200
            if status == 200:
                window.admitted(now, now)
            statuses[status] += 1
        reply(status, body=b"text")(handler)

    with scripted(step) as server:
        yield [f"{server.url}/{number}.txt" for number in range(files)], statuses.copy


def run(server, ideal, clients):
    """Runs the clients at once, and returns the table's cells."""
    with server() as (urls, statuses), tempfile.TemporaryDirectory() as scratch:
        listing = Path(scratch, "urls.txt")
        listing.write_text("\n".join(urls))
        folders = [Path(tempfile.mkdtemp(dir=scratch)) for _ in clients]
        began = time.perf_counter()
        processes = [start(c(listing, folder)) for c, folder in zip(clients, folders, strict=True)]
        for process in processes:
            with after(began + TIME_LIMIT - time.perf_counter(), process.kill):
                process.wait()
        seconds, seen = time.perf_counter() - began, statuses()
        names = {file.name for folder in folders for file in folder.iterdir()}
    arrived = sum(url.rpartition("/")[2] in names for url in urls)
    refused = seen.total() - seen[200]
    return (
        f"{arrived:,} of {len(urls):,}",
        f"{seconds:.1f} s" + ", stopped" * (seconds >= TIME_LIMIT),
        f"{seconds / ideal:.2f}" if arrived == len(urls) else "",
        f"{refused:,} ({refused / seen.total():.0%})",
    )


SERVERS = {  # each with the seconds that a client would take which knows the limit
    "nginx": [
        ("nginx limit_req, 100/s, burst 10", partial(stock_nginx, "rate"), 5),
        ("nginx limit_req, 100/s, no burst", partial(stock_nginx, "rate", burst=0), 5),
        ("nginx limit_conn, 8", partial(stock_nginx, "conn"), 5.2),
    ],
    "haproxy": [("HAProxy, 200 in 10 s", stick_table, 50)],
    "holding": [("holds all beyond 8 for 40 s", holding_server, 3.75)],
}
FLEETS = [
    ("nginx limit_req, 100/s, burst 10", partial(stock_nginx, "rate", files=3000, size=1000), 30),
    ("200 in each window of 5 s", fixed_windows, 70),
]


def alone(parts):
    for label, server, ideal in (row for part in parts for row in SERVERS.get(part, [])):
        for name, client in (LETUP | AIOHTTP).items():
            yield label, name, *run(server, ideal, [client])


def member(store, number, listing, folder):
    return [*letup(listing, folder), "--store", store, "--shard", f"{number}/{MEMBERS}"]


def fleets():
    for label, server, ideal in FLEETS:
        with redis_server() as store:
            members = [partial(member, store.url, number + 1) for number in range(MEMBERS)]
            yield label, f"{MEMBERS} × letup, one store", *run(server, ideal, members)


if __name__ == "__main__":
    parts = sys.argv[1:] or [*SERVERS, "fleet"]
    rows = *alone(parts), *(fleets() if "fleet" in parts else ())
    print_table(("server", "client", "files", "time", "× ideal", "refused"), rows)
