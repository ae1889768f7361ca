"""`fetch` and `send` with a store."""

import json
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from letup.fetch import download
from letup.store import store
from tests.fetch.servers import causes, echo
from tests.rig.nginx import nginx
from tests.rig.programs import letup
from tests.rig.redis import distant
from tests.rig.scripted import reply, scripted
from tests.send.batch import batch  # noqa: F401
from tests.store.kinds import both_kinds
from tests.store.memory import MemoryStorage
from tests.store.scenes import eventually


@both_kinds
def test_three_commands_keep_to_one_limit_on_connections(server, tmp_path):
    def fetch(shard):
        flags = ("--store", server.url, "--concurrency", 5, "--shard", f"{shard}/3", "--json")
        return json.loads(letup("fetch", *site.urls("conn"), "-o", tmp_path / shard, *flags).stdout)

    with nginx(files=120, size=12_000, conns=5) as site, ThreadPoolExecutor() as pool:
        assert sum(summary["downloaded"] for summary in pool.map(fetch, "123")) == 120
        assert site.statuses()[429] <= 1


@both_kinds
def test_three_batches_keep_to_one_rate(server, tmp_path):
    with nginx(files=20) as site, ThreadPoolExecutor() as pool:

        def run(folder):
            return download(site.urls("open"), tmp_path / folder, store=server.url, rate=100)

        began = time.monotonic()
        assert [summary.downloaded for summary in pool.map(run, "abc")] == [20, 20, 20]
        assert time.monotonic() - began > 0.58


@pytest.mark.parametrize("adaptive", [False, True])
def test_files_share_round_trips(own_server, tmp_path, adaptive):
    with nginx(files=200, size=100) as site, distant(own_server, 0.04) as url:
        summary = download(site.urls("open"), tmp_path, store=url, adaptive=adaptive, budget=True)
    assert summary.downloaded == 200
    assert own_server.scripts_run() < 100  # one for each start and each end would be 400


@pytest.mark.parametrize("message", ["releases", "retries", "demands"])
def test_a_batch_goes_on_while_the_store_has_yet_to_answer(tmp_path, message):
    storage, stalled, saved = MemoryStorage({}), threading.Event(), []

    def on_request(request):
        """Holds up one message about the first origin until the other origin's file is saved."""
        if failing.seen and getattr(request, message) and not stalled.is_set():
            stalled.set()
            saved.append(eventually((tmp_path / "other").exists))

    def when_stalled(handler):
        assert stalled.wait(30)
        echo(handler)

    def fail_once_both_run(handler):
        eventually(lambda: other.seen)
        reply(503)(handler)

    storage.on_request = on_request
    with scripted(fail_once_both_run, echo) as failing, scripted(when_stalled) as other:
        urls = [f"{failing.url}/first", f"{other.url}/other"]
        summary = download(urls, tmp_path, store=storage, budget=True, initial="1ms")
    assert (summary.downloaded, summary.requests, saved) == (2, 3, [True])


def test_origins_ask_for_no_more_permits_than_there_are_connections(tmp_path):
    """A permit that got no connection would be given back, and its turn of the rate lost."""
    with ExitStack() as stack:
        sites = [stack.enter_context(scripted(echo)) for _ in range(8)]
        urls = [f"{site.url}/{n}-{file}" for n, site in enumerate(sites) for file in range(5)]
        storage, asked = MemoryStorage({}), []
        storage.on_request = lambda request: asked.extend(request.demands)
        settings = {"rate": "1/h", "burst": 5, "adaptive": False, "connections": 3}
        assert download(urls, tmp_path, store=storage, **settings).downloaded == 40
    assert len(asked) == 40


@both_kinds
def test_a_batch_fails_fast_under_the_fleets_open_breaker(server, tmp_path):
    settings = {"store": server.url, "breaker": {"failures": 1, "cooldown": 600}, "retries": 0}
    with scripted(500) as site:
        download(f"{site.url}/first", tmp_path, **settings)
        summary = download([f"{site.url}/{n}" for n in range(200)], tmp_path, **settings)
    assert (summary.failed, len(site.seen)) == (200, 1)


def test_a_row_that_waits_behind_a_retry_is_charged_its_tokens(batch, monkeypatch):  # noqa: F811
    storage, costs = MemoryStorage({}), []
    storage.on_request = lambda request: costs.extend(it.amounts for it in request.demands)
    monkeypatch.setattr(store, "_storage_for", lambda _: storage)
    batch.write(*[{"max_tokens": 900}] * 6)
    with scripted(429, 429, 200) as api:
        flags = ("--store", "memory.db", "--quota", "tokens=1000000/day", "--concurrency", 1)
        assert batch.send(api.url, *flags, "--initial", "0").status == 0
    assert min(cost["tokens"] if cost else 0 for cost in costs) >= 900


def test_a_refusal_is_recorded_though_send_stops_before_the_store_answers(own_server, batch):  # noqa: F811
    def refuse_then_stop(handler):
        eventually(lambda: len(api.seen) == 2)
        reply(429 if handler.seen is api.seen[0] else 401)(handler)

    batch.write({"n": 1}, {"n": 2})
    with scripted(refuse_then_stop, refuse_then_stop, 200) as api, distant(own_server, 0.05) as url:
        batch.send(api.url, "--store", url)
        assert batch.send(api.url).status == 0
    assert batch.column("status") == [200, 200]


def test_a_send_that_is_stopping_holds_only_the_slots_of_its_requests(batch, monkeypatch):  # noqa: F811
    def stop_or_wait(handler):
        eventually(lambda: len(api.seen) == 3)
        if handler.seen is api.seen[1]:
            signal.raise_signal(signal.SIGINT)
        else:
            freed.append(eventually(lambda: limits.read_status()[0]["in_flight"] == 1))
        reply(200)(handler)

    storage, freed = MemoryStorage({}), []
    limits = store.Store(storage, lease=600)
    monkeypatch.setattr("letup.store.Store", lambda _: limits)
    batch.write(*({"n": n} for n in range(9)))
    with scripted(200, stop_or_wait) as api:
        batch.send(api.url, "--store", "memory", "--concurrency", 2, "--no-adaptive")
    assert (freed, len(api.seen)) == ([True], 3)


def test_patience_waits_out_an_outage_and_gives_up_with_a_store(server, tmp_path):
    settings = {"store": server.url, "adaptive": False, "retries": 5, "initial": "1ms"}
    with scripted(*[503] * 8, echo) as late, scripted(503) as down:
        assert download(f"{late.url}/a", tmp_path, **settings).downloaded == 1
        summary = download(
            [f"{down.url}/{n}" for n in range(50)], tmp_path, patience=0.3, **settings
        )
    assert set(causes(summary)) == {"gave up on its origin: HTTP 503 Service Unavailable"}
    assert summary.requests < 25


def test_a_download_goes_on_when_it_loses_its_store_and_says_so_once(own_server, tmp_path):
    def lose_the_store(handler):
        own_server.kill()
        echo(handler)

    with scripted(lose_the_store, echo) as site:
        urls = [f"{site.url}/{n}" for n in range(20)]
        run = letup("fetch", *urls, "-o", tmp_path, "--store", own_server.url, "--concurrency", 1)
    assert (run.returncode, run.stderr.count("out of reach")) == (0, 1)
