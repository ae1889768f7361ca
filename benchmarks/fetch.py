"""`letup fetch` with no flags beside its peers, on nginx. Nobody is told the limit.

    python -m benchmarks.fetch [rate conn after flaky down]

Each client is a fresh process against a fresh server, and its time includes its start-up.
"""

import compileall
import filecmp
import os
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, nullcontext
from functools import cache
from pathlib import Path
from threading import Timer
from typing import NamedTuple

from benchmarks.table import print_table
from tests.rig.nginx import nginx
from tests.rig.programs import program

TIME_LIMIT = 15
OUTAGE = 5
ROUNDS = 7
ROOT = Path(__file__).parent.parent


def letup(listing, folder):
    return [sys.executable, "-m", "letup", "fetch", listing, "-o", folder]


def script(*settings):
    code = "from benchmarks.fetch_scripts import main; main()"
    return lambda listing, folder: [sys.executable, "-c", code, listing, folder, *settings]


def curl(listing, folder):
    config = listing.with_suffix(".curl")
    config.write_text("".join(f"url = {url}\n" for url in listing.read_text().split()))
    flags = ["-Z", "--retry", "8", "--fail", "--no-progress-meter", "--remote-name-all"]
    return [program("curl"), *flags, "--output-dir", folder, "--config", config]


def aria2(listing, folder):
    flags = ["-j16", "--max-tries=9", "--retry-wait=1", "--file-allocation=none", "--quiet"]
    return [program("aria2c"), *flags, "--dir", folder, "--input-file", listing]


LETUP = {"letup": letup}
CURL = {"curl -Z --retry 8": curl}
ARIA2 = {"aria2": aria2}
AIOHTTP = {"aiohttp, Semaphore(16), tenacity": script("tenacity")}
NOPANIC = {"aiohttp, nopanic from 1,000/s": script("nopanic", "1000")}
NOPANIC_LOW = {"aiohttp, nopanic from 200/s": script("nopanic", "200")}
LIMITED = {
    "rate": LETUP | AIOHTTP | NOPANIC | NOPANIC_LOW | CURL | ARIA2,
    "conn": LETUP | AIOHTTP | NOPANIC,
    "after": LETUP | AIOHTTP,
    "flaky": LETUP | AIOHTTP,
    "down": LETUP | AIOHTTP | ARIA2,
}


class Run(NamedTuple):
    seconds: float
    megabytes: float
    files: int


def compile_letup():
    """Compiles the sources as installing does, so that no run pays for it."""
    compileall.compile_dir(ROOT / "src", quiet=2)


def start(command, **options):
    environment = {n: v for n, v in os.environ.items() if not n.lower().endswith("_proxy")}
    silence = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    return subprocess.Popen(command, env=environment, cwd=ROOT, **silence, **options)


def peak_megabytes(process):
    """Waits for the process to end."""
    _, process.returncode, usage = os.wait4(process.pid, 0)
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6


@contextmanager
def after(seconds, action):
    timer = Timer(seconds, action)
    timer.start()
    try:
        yield
    finally:
        timer.cancel()


@cache
def scratch():
    """A folder that is deleted when the benchmark exits."""
    return tempfile.TemporaryDirectory()


@contextmanager
def job(urls):
    """A list file, and an empty folder to download into."""
    place = Path(tempfile.mkdtemp(dir=scratch().name))
    listing, folder = place / "urls.txt", place / "files"
    listing.write_text("\n".join(urls))
    folder.mkdir()
    yield listing, folder
    # Only emptied, so that no later run pays for writing them out, or for reusing freed inodes.
    for path in folder.rglob("*.jpg"):
        os.truncate(path, 0)


def measure(client, site, urls, meanwhile=None):
    """`files` counts those that arrived byte for byte."""
    with job(urls) as (listing, folder):
        command = client(listing, folder)
        began = time.perf_counter()
        process = start(command)
        with after(TIME_LIMIT, process.kill), meanwhile or nullcontext():
            megabytes = peak_megabytes(process)
        seconds = time.perf_counter() - began
        names = [url.rpartition("/")[2] for url in urls]
        same, _, _ = filecmp.cmpfiles(site.home / "files", folder, names, shallow=False)
    return Run(seconds, megabytes, len(same))


def on_route(route, client):
    with nginx() as site:
        if route == "down":
            site.go_down()
        recovery = after(OUTAGE, site.come_back) if route == "down" else None
        return measure(client, site, site.urls(route), recovery), site.statuses()


def limited(routes):
    for route in routes:
        for name, client in LIMITED[route].items():
            # On /flaky/ the unluckiest file's backoff decides the time, so one run says little.
            runs = [on_route(route, client) for _ in range(ROUNDS if route == "flaky" else 1)]
            run, statuses = sorted(runs, key=lambda pair: pair[0].seconds)[len(runs) // 2]
            refused = statuses[429] + statuses[503]
            stopped = ", stopped" if run.seconds >= TIME_LIMIT else ""
            share = f"{refused:,} ({refused / statuses.total():.0%})"
            yield f"/{route}/", name, run.files, f"{run.seconds:.2f} s{stopped}", share


def main(routes):
    compile_letup()
    print("500 files of 20 kB. The limits allow them in about 5 s.\n")
    print_table(["route", "client", "files", "time", "refused"], limited(routes))


if __name__ == "__main__":
    main(sys.argv[1:] or LIMITED)
