"""Every request of a download counts against its rate and quotas, in this run and the next."""

import shutil
from pathlib import Path

import pytest

from letup import Policy
from letup.batch import spending
from letup.fetch.inputs.sources import from_lists, ignore
from letup.fetch.options import FetchOptions
from letup.fetch.results.summary import FetchCounters
from letup.fetch.run import run
from tests.fetch.servers import echo
from tests.rig.redis import redis_server
from tests.rig.scripted import cut, hang_up, reply, scripted


class Waiting(Exception):
    pass


def fetch(urls, out, settings=None, **options):
    """Downloads until every origin must wait for long, and returns the number of files."""

    def on_progress(progress):
        if progress.origins and all(it.wait > 30 and not it.in_flight for it in progress.origins):
            raise Waiting

    policy = Policy(**settings or {"quotas": {"requests": "7/day"}}, concurrency=1, initial=0)
    options, counters = FetchOptions.parse(policy, **options), FetchCounters(None)
    rows = from_lists(urls, options.list_format, None, ignore)
    with pytest.raises(Waiting):
        run(rows, out, options, counters, finite=True, on_progress=on_progress)
    return counters.outcomes["downloaded"]


def files(url, count=20):
    return [f"{url}/{number}" for number in range(count)]


def redirect(handler):
    moved = reply(302, {"Location": f"{handler.path}/new"})
    (echo if handler.path.endswith("new") else moved)(handler)


def drop_a_reused_connection(handler):
    handler.used = not getattr(handler, "used", False)
    (echo if handler.used else hang_up)(handler)


def ask_for_a_digest(handler):
    challenge = reply(401, {"WWW-Authenticate": 'Digest realm="files", nonce="1", qop="auth"'})
    (echo if "Digest" in handler.headers.get("Authorization", "") else challenge)(handler)


@pytest.fixture(scope="module")
def redis():
    with redis_server() as server:
        yield server


@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize(
    "step", [echo, redirect, drop_a_reused_connection, ask_for_a_digest, cut(bytes(20_000))]
)
def test_every_request_counts_in_this_run_and_the_next(out, redis, step, shared):
    with scripted(step) as server:
        for _ in range(2):
            urls = files(server.url.replace("//", "//ann:pw@"))
            fetch(urls, out, store=redis.url if shared else None)
    assert len(server.seen) in (6, 7)  # a login takes two at once


def test_files_still_come_when_reused_connections_are_dropped(out):
    with scripted(drop_a_reused_connection) as server:
        assert fetch(files(server.url), out) >= 4


def test_an_origin_that_was_forgotten_while_idle_keeps_its_rate(out):
    def slowly(handler):
        handler.server.stopping.wait(0.25)  # idle origins are dropped ten times a second
        echo(handler)

    with scripted(echo) as target, scripted(echo) as other, scripted(slowly) as slow:
        urls = [f"{target.url}/a", f"{other.url}/b", f"{slow.url}/c", f"{target.url}/d"]
        assert fetch(urls, out, {"rate": "1/h"}, max_origins=1) == 3
    assert len(target.seen) == 1


def test_a_stored_record_still_counts(out, monkeypatch):
    """It has two requests."""
    (out / ".letup").mkdir(parents=True)
    shutil.copy(Path(__file__).parent / "folders/spent-format-1.db", out / ".letup/spent.db")
    monkeypatch.setattr(spending, "time", lambda: 1_800_003_600)
    with scripted(echo) as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        assert fetch(files("http://files.example"), out) == 5
