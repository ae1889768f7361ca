"""`letup send` beside an aiohttp script that keeps no journal, and on very long inputs.

    python -m benchmarks.send [speed] [long] [long-to-the-end] [table]

Each client is a fresh process, and its time includes its start-up. The server is an nginx that
answers at once, so that the client is the bottleneck. The files are in the temporary folder.
"""

import compileall
import json
import os
import signal
import sys
import tempfile
import time
from pathlib import Path
from statistics import median
from typing import NamedTuple

from benchmarks.table import print_table
from tests.rig.nginx import nginx

REQUESTS, ROUNDS = 30_000, 3
LONG = 1_000_000
ANSWER = {
    "choices": [{"message": {"role": "assistant", "content": "An answer. " * 10}}],
    "usage": {"prompt_tokens": 20, "completion_tokens": 30, "total_tokens": 50},
}
ROUTE = f"location /v1 {{ access_log off; default_type application/json; return 200 '{json.dumps(ANSWER)}'; }}"  # noqa: E501


class Run(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float
    results: int


def letup(requests, results, url):
    return ["-m", "letup", "send", requests, "-o", results, "--url", url]


def letup_on_table(rows, results, url):
    pick = ["--pick", "sentence=choices.0.message.content"]
    return [*letup(rows, results, url), "--body", json.dumps(body("{{number}}")), *pick]


def script(requests, results, url):
    return ["-c", "from benchmarks.send_script import main; main()", requests, results, url]


def body(number):
    message = {"role": "user", "content": f"Write a sentence about the number {number}."}
    return {"model": "small", "messages": [message]}


def write_requests(path, numbers):
    with path.open("w") as file:
        file.writelines(json.dumps(body(number)) + "\n" for number in numbers)


def measure(client, requests, results, url, stop_at_bytes=None):
    """Runs a client to its end, or presses Ctrl-C once it has written `stop_at_bytes`."""
    environment = {n: v for n, v in os.environ.items() if not n.lower().endswith("_proxy")}
    silence = [(os.POSIX_SPAWN_OPEN, stream, os.devnull, os.O_WRONLY, 0) for stream in (1, 2)]
    command = [sys.executable, *map(str, client(requests, results, url))]
    began = time.perf_counter()
    pid = os.posix_spawn(sys.executable, command, environment, file_actions=silence)
    if stop_at_bytes:
        while not results.exists() or results.stat().st_size < stop_at_bytes:
            time.sleep(0.1)
        os.kill(pid, signal.SIGTERM)
    _, _, usage = os.wait4(pid, 0)
    seconds = time.perf_counter() - began
    with results.open() as file:
        answers = sum('"status": 200' in line or line.endswith(",200,\n") for line in file)
    megabytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    return Run(seconds, usage.ru_utime + usage.ru_stime, megabytes, answers)


def speed(folder, url):
    write_requests(requests := folder / "speed.jsonl", range(REQUESTS))
    clients = {"letup send": letup, "aiohttp, 64 at once, no journal": script}
    runs = {name: [] for name in clients}
    for turn in range(ROUNDS):
        for name, client in clients.items():
            results = folder / f"{client.__name__}-{turn}.jsonl"
            runs[name].append(measure(client, requests, results, url))
    header = [f"{REQUESTS:,} requests, median of {ROUNDS}", "a second", "CPU each", "answers"]
    rows = [
        (
            name,
            f"{REQUESTS / median(run.seconds for run in own):,.0f}",
            f"{median(run.cpu_seconds for run in own) / REQUESTS * 1e6:.0f} µs",
            f"{min(run.results for run in own):,}",
        )
        for name, own in runs.items()
    ]
    print_table(header, rows)


def long(folder, url, *, to_the_end=False):
    """Sending all the lines takes minutes, so the short form resumes a run that was stopped."""
    requests, results = folder / "long.jsonl", folder / f"long-{to_the_end}.jsonl"

    def row(name, stop_at_bytes=None):
        run = measure(letup, requests, results, url, stop_at_bytes)
        figures = f"{run.seconds:.1f} s", f"{run.cpu_seconds:.1f} s", f"{run.megabytes:.0f} MB"
        return name, *figures, f"{run.results:,}"

    def rows():
        write_requests(requests, range(LONG))
        if not to_the_end:
            yield row("the first run, stopped at a tenth", LONG // 10 * len(json.dumps(ANSWER)))
            yield row("resumed, and stopped at its first answers", results.stat().st_size + 1000)
            return
        yield row("the first run")
        write_requests(requests, reversed(range(LONG)))
        yield row("again, with all finished and the lines reversed")

    print_table([f"{LONG:,} lines", "time", "CPU", "memory", "answers"], rows())


def table(folder, url):
    """The same requests, from CSV to CSV with a pick, and from JSON Lines to JSON Lines."""
    write_requests(folder / "same.jsonl", range(LONG))
    with (folder / "same.csv").open("w") as file:
        file.write("id,number,note\n")
        file.writelines(f'{number:07},{number},"A note, in quotes"\n' for number in range(LONG))

    def row(name, client, ending):
        run = measure(client, folder / f"same.{ending}", folder / f"{ending}-results.{ending}", url)
        return name, f"{LONG / run.seconds:,.0f}", f"{run.megabytes:.0f} MB", f"{run.results:,}"

    rows = (row(*it) for it in [("JSON Lines", letup, "jsonl"), ("CSV", letup_on_table, "csv")])
    print_table([f"{LONG:,} rows", "a second", "memory", "answers"], rows)


PARTS = {
    "speed": speed,
    "long": long,
    "long-to-the-end": lambda folder, url: long(folder, url, to_the_end=True),
    "table": table,
}

if __name__ == "__main__":
    compileall.compile_dir(Path(__file__).parents[1] / "src", quiet=2)
    with tempfile.TemporaryDirectory() as scratch, nginx(files=0, server=ROUTE) as site:
        for part in sys.argv[1:] or ("speed", "long"):
            PARTS[part](Path(scratch), f"{site.url}/v1/chat/completions")
