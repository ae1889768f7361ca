"""`letup fetch` where no server limits it: many small files, a large one, and a long list.

python -m benchmarks.fetch_speed [open large list] [longer-list]
"""

import os
import random
import signal
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from benchmarks.fetch import (
    AIOHTTP,
    CURL,
    LETUP,
    ROUNDS,
    compile_letup,
    letup,
    measure,
    peak_megabytes,
    start,
)
from benchmarks.table import print_table
from tests.rig.nginx import nginx


def race(job, site, urls, clients):
    """The clients take turns, so that a noisy moment falls on all of them."""
    runs = {name: [] for name in clients}
    for _ in range(ROUNDS):
        for name, client in clients.items():
            runs[name].append(measure(client, site, urls))
    seconds = {name: median(run.seconds for run in runs[name]) for name in clients}
    for name, own in runs.items():
        ratio = seconds[name] / seconds[next(iter(CURL))]
        files, megabytes = min(run.files for run in own), max(run.megabytes for run in own)
        yield (
            job,
            name,
            f"{files:,}",
            f"{seconds[name]:.2f} s",
            f"{ratio:.2f}",
            f"{megabytes:.0f} MB",
        )


def unlimited(parts):
    if "open" in parts:
        with nginx(files=10_000) as site:
            yield from race("10,000 × 20 kB", site, site.urls("open"), LETUP | CURL | AIOHTTP)
    if "large" in parts:
        with nginx(files=1) as site:
            block = random.Random(1).randbytes(1_000_000)
            with (site.home / "files" / "0.jpg").open("wb") as file:
                file.writelines([block] * 1000)
            os.sync()  # or writing it out would slow whoever comes first
            yield from race("1 × 1 GB", site, site.urls("open"), LETUP | CURL)


def long_list(rows):
    """A slow origin's rows come first. The time is until the files listed after them are in."""
    with nginx() as slow, nginx(files=100) as quick, tempfile.TemporaryDirectory() as scratch:
        listing, folder = Path(scratch, "urls.txt"), Path(scratch, "files")
        with listing.open("w") as file:
            file.writelines(f"{slow.url}/rate/0.jpg?row={row}\n" for row in range(rows))
            file.writelines(f"{url}\n" for url in quick.urls("open"))
        began = time.perf_counter()
        process = start(letup(listing, folder))
        while quick.statuses()[200] < quick.files and process.poll() is None:
            time.sleep(0.1)
        seconds = time.perf_counter() - began
        os.kill(process.pid, signal.SIGTERM)  # a background job ignores SIGINT
        return f"{rows:,}", f"{seconds:.1f} s", f"{peak_megabytes(process):.0f} MB"


def main(parts):
    compile_letup()
    if {"open", "large"} & parts:
        print("No limit. The median of several runs.\n")
        print_table(["job", "client", "files", "time", "× curl", "memory"], unlimited(parts))
    lengths = {"list": 1_000_000, "longer-list": 10_000_000}
    if chosen := [rows for part, rows in lengths.items() if part in parts]:
        header = ["rows of a slow origin", "until the next origin's files are in", "memory"]
        print_table(header, map(long_list, chosen))


if __name__ == "__main__":
    main(set(sys.argv[1:]) or {"open", "large", "list"})
