"""`letup fetch` with no flags, against real servers. Only counts are bounded, as times vary."""

import json

import pytest

from letup.fetch import download
from tests.fetch.servers import files_in
from tests.fetch.test_command import all_of, fetch
from tests.rig.haproxy import haproxy
from tests.rig.holding import holding
from tests.rig.nginx import nginx


@pytest.mark.parametrize(
    ("route", "settings"),
    [("rate", {}), ("rate", {"burst": 0}), ("conn", {})],
    ids=["limit_req", "limit_req with no burst", "limit_conn"],
)
def test_every_file_comes_from_nginx_as_it_ships(out, route, settings):
    with nginx(status=503, **settings) as site:
        done = fetch(site.urls(route), out, "--json")
        statuses = site.statuses()
    assert (done.returncode, files_in(out)) == (0, all_of(site))
    assert 0 < statuses[503] < 0.25 * statuses.total()
    assert 0 < json.loads(done.stdout)["throttled"] <= statuses[503]


def test_every_file_comes_through_a_stick_table_that_counts_refusals(out):
    with nginx(files=300, size=100) as site, haproxy(site, 100, 2) as (urls, statuses):
        assert (fetch(urls, out).returncode, files_in(out)) == (0, all_of(site))
        assert 0 < statuses()[429] < 150


@pytest.mark.slow
def test_every_file_comes_from_a_server_that_holds_requests_past_the_stall_timeout(out):
    with holding(slots=8, hold=2, latency=0.1) as server:
        urls = [f"{server.url}/{number}.txt" for number in range(150)]
        summary = download(urls, out, stall_timeout=1.5, retries=3)
    assert (summary.downloaded, summary.failed) == (150, 0)


def test_the_summary_and_the_json_name_the_limit(out, tmp_path):
    with nginx(files=300, size=40_000, conns=3, speed=900_000, status=503) as site:
        shown = fetch(site.urls("conn"), out).stdout
        result = json.loads(fetch(site.urls("conn"), tmp_path / "again", "--json").stdout)
    assert f"Limit of {site.url}: 3 at once. To state it: --concurrency 3\n" in shown
    assert result["limits"] == {site.url: "3 at once"}
    assert result["limit_flags"] == {site.url: "--concurrency 3"}
