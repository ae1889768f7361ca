"""`letup fetch` with no flags, against real servers. Only counts are bounded, as times vary."""

import json
import re

import pytest

from letup.fetch import download
from tests.cli.test_learned_limits import StatedWindow
from tests.fetch.servers import files_in
from tests.fetch.test_command import all_of, fetch
from tests.rig.haproxy import haproxy
from tests.rig.holding import holding
from tests.rig.nginx import nginx
from tests.rig.scripted import scripted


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
    def run(folder, *flags):
        with scripted(StatedWindow(1)) as site:
            urls = [f"{site.url}/{number}" for number in range(13)]
            return site.url, fetch(urls, folder, *flags).stdout

    url, shown = run(out)
    assert re.search(
        rf"Limit of {url}: about .*, as its headers say\. To state it: --quota requests=5/", shown
    )
    url, printed = run(tmp_path / "again", "--json")
    result = json.loads(printed)
    assert result["limits"][url].endswith("as its headers say")
    assert result["limit_flags"][url].startswith("--quota requests=5/")
