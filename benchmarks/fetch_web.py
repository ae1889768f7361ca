"""`letup fetch` on lists as they come from the web: with dead hosts, and run a second time.

    python -m benchmarks.fetch_web [refusing silent rerun]

Every origin is a port on loopback that this process holds.
"""

import os
import resource
import signal
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from benchmarks.fetch import after, compile_letup, curl, job, letup, start
from benchmarks.table import print_table
from tests.rig.nginx import nginx
from tests.rig.scripted import refusing, silent

ROUNDS = 3
TIME_LIMIT = 120


@contextmanager
def dead_urls(kind, count):
    with ExitStack() as stack:
        yield [f"{stack.enter_context(kind())}/dead{number}.jpg" for number in range(count)]


def spread(live, dead):
    """Both lists in one, evenly mixed."""
    places = [(n / len(urls), url) for urls in (live, dead) for n, url in enumerate(urls)]
    return [url for _, url in sorted(places)]


def plain_curl(listing, folder):
    return [word for word in curl(listing, folder) if word not in ("--retry", "8")]


def timed(command, limit=TIME_LIMIT):
    began = time.perf_counter()
    process = start(command, process_group=0)
    try:
        with after(limit, process.kill):
            process.wait()
        return time.perf_counter() - began
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)  # img2dataset's workers outlive it


def saved(folder):
    return sum(1 for _ in folder.rglob("*.jpg"))


def refusing_origins():
    with nginx(files=18_000, size=2000) as site, dead_urls(refusing, 9000) as dead:
        urls, times, requests = spread(site.urls("open"), dead), {letup: [], plain_curl: []}, 0
        for client in [*times] * ROUNDS:
            with job(urls) as (listing, folder):
                report = listing.with_name("report.csv")
                flags = ["--report", report] if client is letup else []
                times[client].append(timed([*client(listing, folder), *flags]))
                assert saved(folder) == site.files
                if client is letup:
                    rows = report.read_text(encoding="utf-8-sig").splitlines()[1:]
                    requests = max(requests, *(int(row.split(",")[-5]) for row in rows))
    own, peer = map(min, times.values())
    detail = f"{own / peer:.2f} × `curl -Z` ({peer:.2f} s), at most {requests} requests an origin"
    return "27,000 rows, a third on 9,000 origins that refuse", f"{own:.2f} s", detail


def until_saved(urls, count):
    with job(urls) as (listing, folder):
        began = time.perf_counter()
        process = start(letup(listing, folder))
        # The last files of the list come last, so looking for them is enough.
        last = [folder / f"{number}.jpg" for number in range(count - 100, count)]
        while not all(map(Path.exists, last)) and process.poll() is None:
            time.sleep(0.02)
        seconds = time.perf_counter() - began
        process.terminate()  # a background job ignores SIGINT
        process.wait()
        assert saved(folder) == count
        return seconds


def silent_origins():
    with nginx(files=18_000, size=2000) as site, dead_urls(silent, 300) as dead:
        live = site.urls("open")
        rows = [f"{url}?{number}" for number in range(30) for url in dead]
        lists = live, spread(live, rows), rows + live
        runs = [[until_saved(urls, site.files) for urls in lists] for _ in range(ROUNDS)]
    alone, *others = map(min, zip(*runs, strict=True))
    for order, seconds in zip(("mixed in", "listed first"), others, strict=True):
        detail = f"{seconds / alone:.2f} × the live files alone ({alone:.2f} s)"
        yield f"9,000 rows on 300 origins that never respond, {order}", f"{seconds:.2f} s", detail


def rerun():
    with nginx(files=1, size=100, server="rewrite ^/row/ /open/0.jpg;") as site:
        urls = [f"{site.url}/row/{number}.jpg" for number in range(100_000)]
        with job(urls) as (listing, folder):
            timed(letup(listing, folder))
            assert saved(folder) == len(urls)
            seconds = min(timed(letup(listing, folder)) for _ in range(ROUNDS))
        requests = site.statuses().total() - len(urls)
    return "a rerun of 100,000 finished rows", f"{seconds:.2f} s", f"{requests} requests"


def targets(parts):
    if "refusing" in parts:
        yield refusing_origins()
    if "silent" in parts:
        yield from silent_origins()
    if "rerun" in parts:
        yield rerun()


def main(parts):
    compile_letup()
    _, ceiling = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(ceiling, 12_000), ceiling))
    print_table(["job", f"best of {ROUNDS}", "compared"], targets(parts))


if __name__ == "__main__":
    main(set(sys.argv[1:]) or {"refusing", "silent", "rerun"})
