import json
import time
from concurrent.futures import ThreadPoolExecutor
from math import inf
from threading import Event

import pytest

from letup import Policy
from letup.core.limits.limit import Rejected
from letup.core.retry.state import StopReason
from letup.core.verdict import SUCCESS, TRANSIENT, Throttled
from letup.fetch import download
from letup.store import Store
from letup.store.protocol import SharedPermit
from tests.fetch.servers import causes, echo
from tests.rig.nginx import nginx
from tests.rig.programs import free_port, letup
from tests.rig.scripted import scripted


def fetch_in_shards(urls, folder, *flags):
    (folder / "list.txt").write_text("\n".join(urls))
    command = ("fetch", folder / "list.txt", "--json", *flags)
    with ThreadPoolExecutor(3) as pool:
        runs = list(
            pool.map(lambda n: letup(*command, "--shard", f"{n}/3", "-o", folder / n), "123")
        )
    assert [run.returncode for run in runs] == [0, 0, 0]
    assert sum(json.loads(run.stdout)["downloaded"] for run in runs) == len(urls)
    return runs


@pytest.mark.parametrize(
    ("route", "limit"), [("rate", ("--rate", "100/s")), ("conn", ("--concurrency", 5))]
)
def test_three_downloaders_keep_to_one_limit(server, tmp_path, route, limit):
    with nginx(files=120, size=12_000, rate=100, conns=5) as site:
        fetch_in_shards(site.urls(route), tmp_path, "--store", server.url, *limit)
        assert site.statuses()[429] <= 1


def test_patience_waits_out_an_outage_and_gives_up_with_a_store(server, tmp_path):
    settings = {"store": server.url, "adaptive": False, "retries": 5, "initial": "1ms"}
    with scripted(*[503] * 8, echo) as late, scripted(503) as down:
        assert download(f"{late.url}/a", tmp_path, **settings).downloaded == 1
        summary = download(
            [f"{down.url}/{n}" for n in range(50)], tmp_path, patience=0.3, **settings
        )
    assert set(causes(summary)) == {"gave up on its origin: HTTP 503 Service Unavailable"}
    assert summary.requests < 25


def test_a_download_goes_on_without_its_store_and_says_so_once(tmp_path):
    with nginx(files=40) as site:
        store = f"redis://127.0.0.1:{free_port()}"
        runs = fetch_in_shards(site.urls("open"), tmp_path, "--store", store)
    assert [run.stderr.count("out of reach") for run in runs] == [1, 1, 1]


def test_a_polling_limiter_is_woken_when_another_frees_a_slot(server, name):
    store, policy, woken = Store(server.url), Policy(concurrency=1), Event()
    one, other = (
        store.polling_limiter(name, policy),
        store.polling_limiter(name, policy, wake=woken.set),
    )
    permit = one.try_acquire(0)
    assert 0 <= other.try_acquire(0) < inf
    assert not one.idle(0)
    one.release(permit, SUCCESS, 0)
    assert woken.wait(30)
    permit = other.try_acquire(0)
    assert isinstance(permit, SharedPermit)
    other.release(permit, SUCCESS, 0)
    assert one.idle(0)


def test_a_polling_limiter_uses_its_callers_clock(server, name):
    policy = Policy(adaptive=True, breaker={"failures": 1})
    limiter = Store(server.url).polling_limiter(name, policy)
    first, now = limiter.try_acquire(5000), 5000
    while not isinstance(second := limiter.try_acquire(now), SharedPermit):
        assert now <= second < 5030
        time.sleep(second - now)
        now = second
    limiter.release(first, Throttled(200), now)
    limiter.release(second, TRANSIENT, now)
    assert limiter.paused_until == pytest.approx(5200, abs=30)
    assert limiter.allow_retry(now, 0.1) is StopReason.BREAKER
    assert isinstance(limiter.try_acquire(now), Rejected)
