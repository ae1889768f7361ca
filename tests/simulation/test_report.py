import pytest

import letup
from letup.simulation.run import Comparison
from letup.web.report import report
from tests.rig.browser import chosen_browser, visit

RUNS = {
    "herd": ("herd", None, {"clients": 100}),
    "limit": ("limit", None, {"clients": 100}),
    "contention": ("contention", None, {"clients": 10, "runs": 2}),
    "nothing ever ends": ("herd", letup.Policy(initial=1e300, cap=None), {"clients": 1}),
}


@pytest.fixture(scope="module")
def browser():
    with chosen_browser() as running:
        yield running


def written(folder, scenario, policy, conditions):
    comparison = Comparison(scenario, policy, 0, conditions)
    simulation, path = comparison.run(), folder / "report.html"
    path.write_text(report(comparison.scenario, simulation), encoding="utf-8")
    return simulation, path.as_uri()


@pytest.mark.parametrize("run", RUNS.values(), ids=RUNS)
def test_a_report_draws_every_policy_offline_and_fits_a_phone(browser, tmp_path, run):
    simulation, url = written(tmp_path, *run)
    names = [result["name"] for result in simulation["results"]]
    with visit(browser, url, offline=True, viewport={"width": 360, "height": 700}) as page:
        page.locator(".contender svg").nth(3 * len(names) - 1).wait_for()
        assert page.inner_text(".conclusion") == simulation["conclusion"]
        assert page.inner_text(".reason") == simulation["reason"]
        assert page.locator("tbody th").count() == len(names)
        assert page.locator("tbody .best").count() == len(simulation["winners"])
        assert page.eval_on_selector(".scrolls", "it => it.scrollWidth <= it.clientWidth")
        assert page.locator(".contender .yours").count() == 0
        assert "NaN" not in page.inner_html("main")
        assert page.eval_on_selector("html", "it => it.scrollWidth <= it.clientWidth")


def test_pointing_at_a_chart_reads_out_the_load_and_the_capacity(browser, tmp_path):
    _, url = written(tmp_path, "outage", None, {"capacity": 30})
    with visit(browser, url) as page:
        page.locator(".contender .plot").first.hover()
        readout = page.locator(".readout").first.locator(".key")
        assert readout.all_text_contents()[1] == "Capacity30"
        assert int(readout.first.locator("b").inner_text()) > 30
