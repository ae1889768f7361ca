"""The page's plans of other clients are held to those of `letup plan --like`."""

import json

import pytest

import letup
from letup.planning.clients import clients
from letup.web.bundler import link
from letup.web.document import source
from tests.web.cases import fragment
from tests.web.reading import fields, figures, findings, follow, texts
from tests.web.test_parity import PROBE, differences, leaves, shown

CHANGES = [
    ({}, {}),
    ({"initial": 0.7, "retries": 7, "timeout": 5}, {"outage": 20, "method": "POST"}),
    ({"initial": 0.5, "cap": 4, "retries": 6, "jitter": "equal"}, {"layers": 2}),
    ({"initial": 0.4, "retries": 4, "deadline": 30}, {"outage": 8, "retry_after": 3}),
]
READ = """(links) => JSON.stringify(links.map((link) => resultsOf(link, ["javascript"])))"""


@pytest.fixture(scope="module")
def page(tab):
    script = link("probe.js", lambda name: PROBE if name == "probe.js" else source(name))
    tab.evaluate(f"() => {{ {script} }}")
    return tab


@pytest.mark.parametrize("name", clients())
def test_a_client_gets_pythons_figures_findings_and_code(page, name):
    links = [fragment({"like": name} | settings, given) for settings, given in CHANGES]
    seen = json.loads(page.evaluate(READ, links).replace("\N{NO-BREAK SPACE}", " "))
    for (settings, given), found in zip(CHANGES, seen, strict=True):
        expected = letup.plan(like=name, code="javascript", **settings, **given)
        assert found["listings"] == [expected.pop("code")], settings
        del expected["policy"], expected["like"]
        assert not differences(leaves(found["plan"]), leaves(expected)), settings
    follow(page, links[-1])
    assert figures(page)["Mean"] == shown(expected["total"]["mean"])


def test_choosing_a_client_shows_its_defaults_and_its_own_names(page):
    follow(page, "#v=1&breaker=true&outage=1min")
    page.get_by_label("Library", exact=True).select_option("stamina")
    plan = letup.plan(like="stamina", outage=60)
    assert figures(page)["Mean"] == shown(plan["total"]["mean"])
    assert findings(page) == [finding["code"] for finding in plan["findings"]]
    assert "Maximum delay: wait_max" in texts(page, "#client li")
    assert texts(page, "#crowds figure:has(.badge:not(:empty)) h3") == ["The library\u2019s own"]

    chosen, address = fields(page), page.evaluate("location.hash")
    assert "&timeout=none&" in address, "a later change to its defaults must not change the link"
    follow(page, "#v=1")
    follow(page, address)
    assert fields(page) == chosen

    page.get_by_role("button", name="Switch to the nearest letup policy").click()
    assert page.is_hidden("#client")
    nearest = letup.plan(letup.Policy(**plan["like"]["nearest"]))
    assert figures(page)["Mean"] == shown(nearest["total"]["mean"])


def test_a_client_that_never_gives_up_is_said_to_until_it_is_fixed(page):
    follow(page, "#v=1&like=wait_exponential")
    assert texts(page, "#headline b") == ["Never gives up"]
    assert "first 10 retries" in page.inner_text("#total-note")
    page.click("#client .fix")
    assert (page.input_value("#retries"), page.is_hidden("#problem-card")) == ("10", True)
    page.click("#applied .undo")
    while findings(page):
        page.locator("#findings .fix").first.click()
    assert texts(page, "#headline b") != ["Never gives up"]


def test_a_link_with_no_such_client_says_so_and_uses_the_rest(page):
    follow(page, "#v=1&like=strpe&jitter=own&retries=3")
    assert texts(page, "#link-notice code") == ["like=strpe, jitter=own"]
    assert {"like": "none", "jitter": "full", "retries": "3"}.items() <= fields(page).items()


def test_every_remark_has_a_translation():
    for client in clients().values():
        assert bool(client.remarks) == ("remarks" in client.translations.get("ru", {}))
