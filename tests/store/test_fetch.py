import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from letup.fetch import download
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
