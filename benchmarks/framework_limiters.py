"""Downloads from the limiters of web frameworks, across a network. No client is told the limit.

    python -m benchmarks.framework_limiters [--rows WORD ...] [--clients NAME ...]

Each client is a fresh process against a fresh server, and its time includes its start-up. The runs
mostly wait, so they go on side by side.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import product
from pathlib import Path
from typing import NamedTuple

from benchmarks.fetch import ROOT, compile_letup, letup, script, start
from benchmarks.relay import ROUND_TRIP, relay
from benchmarks.table import print_table
from tests.rig.programs import await_port, free_port, program

FILES = 250
MOST_REFUSED = 30
OPENING, MOST_REFUSED_IN_OPENING = 80, 2  # requests of a second run
TIME_LIMIT = 140
STAGGER = 1  # seconds between the starts of servers, so that start-ups do not slow each other
REST = 10  # seconds before a second run, so that every window and ban has ended


class Row(NamedTuple):
    """`ideal` is in seconds, and `goal` is the most that letup should take, in ideal times."""

    name: str
    command: object
    ideal: float
    goal: float


class Download(NamedTuple):
    files: int
    seconds: float
    statuses: list

    def refused(self, first=None):
        """Counts also the requests that the client left before their response."""
        return sum(status != "200" for status in self.statuses[:first])


def express(limiter, **settings):
    app = ROOT / "benchmarks" / "frameworks" / "express_app.js"
    return lambda port: [program("node"), app, port, limiter, json.dumps(settings)]


def wsgi(*settings):
    return lambda port: [sys.executable, "-m", "benchmarks.frameworks.wsgi_apps", port, *settings]


# The ideal is when the last window opens. With a ban, it allows for two.
ROWS = [
    Row(
        "express-rate-limit, 50 in 10 s",
        express("express-rate-limit", limit=50, windowMs=10_000),
        ideal=40,
        goal=1.25,
    ),
    Row(
        "express-slow-down, after 50 in 10 s",
        express("express-slow-down", delayAfter=50, windowMs=10_000, stepMs=500),
        ideal=40,
        goal=2,
    ),
    Row(
        "rate-limiter-flexible, 6 a second",
        express("rate-limiter-flexible", points=6, duration=1),
        ideal=41,
        goal=1.25,
    ),
    Row(
        "rate-limiter-flexible, 10 a second or a ban of 10 s",
        express("rate-limiter-flexible", points=10, duration=1, blockDuration=10),
        ideal=44,
        goal=1.25,
    ),
    Row("Flask-Limiter, 50 in 10 s", wsgi("flask", "50 per 10 seconds"), ideal=40, goal=1.25),
    Row("Django REST framework, 6 a second", wsgi("django", "6/second"), ideal=41, goal=1.4),
]
CLIENTS = {
    "letup": letup,
    "again": letup,
    "botocore": script("botocore"),
    "script": script("tenacity"),
}
HEADINGS = {
    "letup": "letup fetch",
    "again": "its second run",
    "botocore": "botocore's adaptive mode",
    "script": "the script",
}


@contextmanager
def serving(row, log):
    port = free_port()
    with (
        log.open("w") as statuses,
        subprocess.Popen(row.command(str(port)), cwd=ROOT, stdout=statuses) as server,
    ):
        try:
            await_port(port, server, seconds=60)
            with relay(f"http://127.0.0.1:{port}") as url:
                yield url
        finally:
            server.terminate()


def download(client, url, names, place):
    listing, folder, log = place / "urls.txt", place / "files", place / "log"
    listing.write_text("\n".join(f"{url}/{name}" for name in names))
    folder.mkdir(exist_ok=True)
    earlier, began = len(log.read_text().split()), time.perf_counter()
    with start(client(listing, folder)) as process:
        with suppress(subprocess.TimeoutExpired):
            process.wait(TIME_LIMIT)
        process.kill()
    seconds = time.perf_counter() - began
    files = [folder / name for name in names]
    arrived = sum(file.exists() and file.name in file.read_text() for file in files)
    return Download(arrived, seconds, log.read_text().split()[earlier:])


def race(row, clients):
    """Runs the clients in turn, against one server and into one folder, each with its own URLs."""
    downloads = {}
    with tempfile.TemporaryDirectory() as place, serving(row, Path(place, "log")) as url:
        for client in clients:
            time.sleep(REST if downloads else 0)
            names = [f"{client}-{number}.txt" for number in range(FILES)]
            downloads[row, client] = download(CLIENTS[client], url, names, Path(place))
    return downloads


def cell(row, client, run):
    outcome = f"{run.seconds / row.ideal:.2f} ×"
    if run.files < FILES:
        outcome = f"{run.files} files" + ", stopped" * (run.seconds >= TIME_LIMIT)
    text = f"{outcome}, {run.refused():,} refused"
    met = run.files == FILES and run.seconds <= row.goal * row.ideal
    met &= run.refused() <= MOST_REFUSED
    if client == "again":
        text += f" ({run.refused(OPENING)} of the first {OPENING})"
        met &= run.refused(OPENING) <= MOST_REFUSED_IN_OPENING
    return f"{text}, missed" if CLIENTS[client] is letup and not met else text


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", nargs="+", default=[""], metavar="WORD", help="part of a name")
    parser.add_argument(
        "--clients", nargs="+", default=CLIENTS, choices=CLIENTS, help="again is letup's second run"
    )
    chosen = parser.parse_args()
    rows = [row for row in ROWS if any(it.lower() in row.name.lower() for it in chosen.rows)]
    if not rows:
        parser.error(f"no row has such a name: choose from {'; '.join(row.name for row in ROWS)}")
    turns = [[client] for client in CLIENTS if client in chosen.clients]
    if ["again"] in turns:
        turns = [["letup", "again"], *turns[turns.index(["again"]) + 1 :]]

    compile_letup()
    print(
        f"{FILES} files, {ROUND_TRIP * 1000:.0f} ms away. Times are in ideal times.\n", flush=True
    )
    with ThreadPoolExecutor(len(rows) * len(turns)) as pool:
        races = []
        for clients, row in product(turns, rows):
            races.append(pool.submit(race, row, clients))
            time.sleep(STAGGER)
    runs = {key: run for it in races for key, run in it.result().items()}
    clients = [client for clients in turns for client in clients]
    print_table(
        ("limiter", "goal", *map(HEADINGS.get, clients)),
        (
            (row.name, f"{row.goal} ×", *(cell(row, it, runs[row, it]) for it in clients))
            for row in rows
        ),
    )


if __name__ == "__main__":
    main()
