"""`fetch` and `send` keep the limit that they learn, and their next run starts from it."""

import json
import re
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from math import ceil
from pathlib import Path

import pytest

from letup.batch import learned_limits
from letup.core.adaptive.learned import LearnedLimit
from letup.fetch import download
from letup.fetch.inputs.sources import from_lists, ignore
from letup.fetch.options import FetchOptions, default_settings
from letup.fetch.results.summary import FetchCounters
from letup.fetch.run import run
from letup.policy import Policy
from tests.rig.scripted import reply, scripted
from tests.send.batch import batch
from tests.send.servers import numbered
from tests.store.scenes import eventually

__all__ = ["batch"]

DAY = 86400
SAVED = 1_800_000_000
MOST_REFUSED = 2
"""Of the first 80 requests of a second run."""

served = reply(200, body=b"{}")


class Limiter:
    """A step of a scripted server, which records the status that `answer` gives each request."""

    def __init__(self):
        self.statuses = []

    def __call__(self, handler):
        with handler.server.lock:
            status, headers = self.answer(time.monotonic())
            self.statuses.append(status)
        reply(status, headers, b"{}")(handler)


class Bucket(Limiter):
    rate, size, tokens, filled_at = 50, 10, 0, 0

    def answer(self, now):
        self.tokens = min(self.tokens + (now - self.filled_at) * self.rate, self.size)
        self.filled_at, admitted = now, self.tokens >= 1
        self.tokens -= admitted
        return 200 if admitted else 429, {}


class StatedWindow(Limiter):
    """Allows five requests in the `periods` in turn, and says so in its headers."""

    ends = left = 0

    def __init__(self, *periods):
        super().__init__()
        self.periods = list(periods)

    def answer(self, now):
        if now >= self.ends:
            self.ends, self.left = now + self.periods[0], 5
            self.periods = self.periods[1:] or self.periods
        self.left -= 1
        figures = {"Limit": 5, "Remaining": max(self.left, 0), "Reset": ceil(self.ends - now)}
        return 200 if self.left >= 0 else 429, {f"RateLimit-{k}": v for k, v in figures.items()}


class Command:
    """Runs `fetch` or `send` with one output, on an input that grows for each run."""

    def __init__(self, name, folder):
        self.name, self.folder, self.rows = name, folder, 0
        self.database = folder / ("out/.letup/state.db" if name == "fetch" else "out.journal")

    def start(self, url, rows, *flags):
        self.rows += rows
        line = f"{url}/%d.json\n" if self.name == "fetch" else '{"n": %d}\n'
        (self.folder / "in").write_text("".join(line % number for number in range(self.rows)))
        flags += ("--url", url) * (self.name == "send")
        command = [sys.executable, "-m", "letup", self.name, "in", "-o", "out", "--json", *flags]
        return subprocess.Popen(command, cwd=self.folder, stdout=subprocess.PIPE)

    def run(self, *arguments):
        with self.start(*arguments) as process:
            try:
                result = json.loads(process.communicate(timeout=60)[0])
            finally:
                process.kill()
        assert result["failed"] == 0
        return result


def records(database):
    with closing(sqlite3.connect(database)) as db:
        return [json.loads(text) for (text,) in db.execute("SELECT record FROM learned")]


def spent_window(period, when):
    return LearnedLimit("window", 5, period, None, 5, when).to_json()


@pytest.fixture(params=["fetch", "send"])
def command(request, tmp_path):
    return Command(request.param, tmp_path)


class Stored:
    """A stored folder or journal, a day after it learned of 100 requests in 15 minutes."""

    def __init__(self, name, batch):
        self.name, self.batch, self.rows = name, batch, 2
        self.clock_ahead = SAVED + DAY - time.time()
        self.folder = batch.output.parent
        sample = "fetch/folders/format-4" if name == "fetch" else "send/stored/format-4"
        shutil.copytree(Path(__file__).parents[1] / sample, self.folder, dirs_exist_ok=True)
        self.database = self.folder / (
            ".letup/state.db" if name == "fetch" else "out.jsonl.journal"
        )

    def run(self, *flags):
        """Makes three new requests, in this process."""
        self.rows += 3
        if self.name == "send":
            self.batch.write(*numbered(self.rows))
            assert self.batch.send("http://api.example/v1", *flags).status == 0
            return
        urls = [f"http://files.invalid/{number}" for number in range(self.rows - 3, self.rows)]
        settings = {"store": flags[1]} if "--store" in flags else {"adaptive": not flags}
        assert download(urls, self.folder, **settings).downloaded == 3

    def plant(self, text):
        with closing(sqlite3.connect(self.database)) as db, db:
            assert db.execute("UPDATE learned SET record = CAST(? AS TEXT)", [text]).rowcount


@pytest.fixture(params=["fetch", "send"])
def stored(request, batch, monkeypatch):
    stored = Stored(request.param, batch)
    monkeypatch.setattr(learned_limits, "time", lambda: time.time() + stored.clock_ahead)
    with scripted(served) as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        yield stored


def test_a_second_run_against_a_bucket_is_hardly_refused(command):
    with scripted(bucket := Bucket()) as server:
        command.run(server.url, 300)
        before = len(bucket.statuses)
        command.run(server.url, 80)
    assert bucket.statuses[before : before + 80].count(429) <= MOST_REFUSED
    [record] = records(command.database)
    assert record["amount"] / record["period"] == pytest.approx(50, rel=0.2)


def test_the_run_after_a_kill_waits_for_the_window_that_was_spent(command):
    with scripted(window := StatedWindow(1, 2)) as server:
        # One at a time, as a request that overtakes another is told of more than is left.
        with command.start(server.url, 11, "--concurrency", "1") as killed:
            eventually(lambda: len(window.statuses) >= 10)
            log = Path(f"{command.database}-wal")
            eventually(lambda: re.search(rb'"period": (1.9|2)[^}]*"spent": 5', log.read_bytes()))
            killed.kill()
        command.run(server.url, 1, "--concurrency", "1")
    assert set(window.statuses) == {200}


def test_a_limit_is_not_lost_to_runs_that_cannot_learn_it(stored, tmp_path):
    stored.run("--no-adaptive")
    stored.run("--store", tmp_path / "limits.db")
    assert [it["when"] for it in records(stored.database)] == [SAVED]


def test_a_short_run_keeps_the_stored_limit_and_renews_what_is_spent(stored):
    stored.run()
    [record] = records(stored.database)
    assert (record["kind"], record["amount"], record["period"]) == ("window", 100, 900)
    assert record["when"] > SAVED + DAY - 1
    assert 1 <= record["spent"] <= 3


def test_a_record_is_deleted_after_a_month(stored):
    stored.clock_ahead += 31 * DAY
    stored.run("--no-adaptive")
    assert records(stored.database) == []


@pytest.mark.parametrize(
    "damage", [b"\xff\x00{", b'{"version": 2}', spent_window(90 * DAY, SAVED - 40 * DAY)], ids=type
)
def test_a_record_that_is_not_believed_holds_nothing_up(stored, damage):
    stored.plant(damage)
    stored.run()
    assert records(stored.database) == []


@pytest.mark.parametrize("stored", ["send"], indirect=True)
def test_another_account_does_not_wait_for_the_window_of_the_first(stored):
    stored.plant(spent_window(DAY, SAVED + DAY))
    stored.run("-H", "Authorization: Bearer hunter2")
    assert [it["period"] for it in records(stored.database)] == [DAY]
    assert b"hunter2" not in stored.database.read_bytes()


@pytest.mark.parametrize("stored", ["fetch"], indirect=True)
def test_an_origin_that_was_forgotten_while_idle_keeps_its_limit(stored, monkeypatch):
    def slowly(handler):
        handler.server.stopping.wait(0.25)  # idle origins are dropped ten times a second
        served(handler)

    urls = [f"http://{host}.invalid/{n}" for n, host in enumerate(["files", "a", "b", "files"])]
    options = FetchOptions(Policy(**default_settings()), max_origins=1)
    with scripted(served, served, slowly, served) as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        rows = from_lists(urls, options.list_format, None, ignore)
        run(rows, stored.folder, options, FetchCounters(None), finite=True)
    assert [(it["amount"], it["spent"]) for it in records(stored.database)] == [(100, 2)]
