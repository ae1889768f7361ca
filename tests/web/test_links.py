"""People keep links. Add to the ones below, and never change one to make a test pass."""

from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from tests.web.cases import case, fragment
from tests.web.reading import fields, figures, follow, texts

UNNAMED_IN_VERSION_1 = {
    "initial": "1 s",
    "multiplier": "2",
    "cap": "30 s",
    "retries": "6",
    "jitter": "full",
    "timeout": "",
    "deadline": "",
    "max-retry-after": "5 min",
    "outage": "",
    "confidence": "99",
    "retry-after": "",
    "latency": "",
    "method": "GET",
    "idempotency-key": False,
    "status": "",
    "layers": "1",
    "breaker": False,
    "budget": False,
    "adaptive": False,
    "concurrency": "",
    "retry-after-jitter": "0",
    "breaker-failures": "5",
    "within": "",
    "first": "1 s",
    "longest": "",
    "like": "none",
    "callers": "",
}
KEPT_LINKS = {
    "#v=1": {},
    "#v=1&initial=250&timeout=1500&deadline=60000&latency=80&outage=45&retry-after=2": {
        "initial": "250 ms",
        "timeout": "1.5 s",
        "deadline": "1 min",
        "latency": "80 ms",
        "outage": "45 s",
        "retry-after": "2 s",
    },
    "#v=1&status=408,425,429,500,502,503,504": {"status": "408, 425, 429, 500, 502, 503, 504"},
    "#v=1&initial=1s&multiplier=2&cap=30s&retries=6&jitter=full": {},
    "#v=1&initial=0s&multiplier=1&cap=none&retries=0&jitter=none&max-retry-after=none": {
        "initial": "0 s",
        "multiplier": "1",
        "cap": "",
        "retries": "0",
        "jitter": "none",
        "max-retry-after": "",
    },
    "#v=1&initial=250ms&multiplier=1.5&cap=5min&retries=none&jitter=decorrelated&timeout=2500ms"
    "&deadline=1h&max-retry-after=10min&outage=90s&confidence=99.9&retry-after=2s&latency=800ms"
    "&method=POST&idempotency-key=true&status=429,503&layers=3&breaker=true&budget=true"
    "&adaptive=true&concurrency=64": {
        "initial": "250 ms",
        "multiplier": "1.5",
        "cap": "5 min",
        "retries": "",
        "jitter": "decorrelated",
        "timeout": "2.5 s",
        "deadline": "1 h",
        "max-retry-after": "10 min",
        "outage": "1 min 30 s",
        "confidence": "99.9",
        "retry-after": "2 s",
        "latency": "800 ms",
        "method": "POST",
        "idempotency-key": True,
        "status": "429, 503",
        "layers": "3",
        "breaker": True,
        "budget": True,
        "adaptive": True,
        "concurrency": "64",
    },
    "#v=1&initial=1s&multiplier=2&cap=30s&retries=6&jitter=full&timeout=5s&retry-after-jitter=25"
    "&outage=2min&breaker=true&breaker-failures=12&within=4min&first=500ms&longest=20s": {
        "timeout": "5 s",
        "retry-after-jitter": "25",
        "outage": "2 min",
        "breaker": True,
        "breaker-failures": "12",
        "within": "4 min",
        "first": "500 ms",
        "longest": "20 s",
    },
    "#v=1&like=stamina&initial=100ms&multiplier=2&cap=5s&retries=9&timeout=none&jitter=own"
    "&deadline=45s&max-retry-after=none&callers=10": {
        "like": "stamina",
        "initial": "100 ms",
        "cap": "5 s",
        "retries": "9",
        "jitter": "own",
        "deadline": "45 s",
        "max-retry-after": "",
        "callers": "10",
    },
}
CLIPBOARD = {"permissions": ["clipboard-read", "clipboard-write"]}


def copied_link(page):
    page.evaluate("navigator.clipboard.writeText('')")
    page.click("#copy-link")
    return page.evaluate("navigator.clipboard.readText()")


@pytest.mark.parametrize("kept", KEPT_LINKS, ids=range(len(KEPT_LINKS)))
def test_a_kept_link_opens_with_its_settings(page, address, kept):
    page.goto("about:blank")  # so that the link loads the page, and does not just change its hash
    page.goto(address + kept)
    assert (UNNAMED_IN_VERSION_1 | KEPT_LINKS[kept]).items() <= fields(page).items()
    assert page.is_visible("#results")
    assert page.is_hidden("#link-notice")


def test_a_copied_link_brings_back_every_setting(open_page, address):
    page = open_page(**CLIPBOARD)
    for seed in range(4):
        follow(page, fragment(*case(seed)))
        before, copied = fields(page), copied_link(page)
        follow(page, "#")
        follow(page, copied)
        assert copied.startswith(f"{address}#v=1&")
        assert fields(page) == before


def test_the_address_follows_the_typing_and_adds_no_history(page, address):
    entries = page.evaluate("history.length")
    page.fill("#initial", "1,5 s")
    expect(page).to_have_url(
        f"{address}#v=1&initial=1500ms&multiplier=2&cap=30s&retries=6&jitter=full"
    )
    assert page.evaluate("history.length") == entries
    before = figures(page)
    page.reload()
    assert figures(page) == before


def test_an_edit_survives_a_reload_that_follows_at_once(page):
    page.evaluate("""() => {
        const field = document.getElementById("retries");
        field.value = "9";
        field.dispatchEvent(new Event("input"));
        globalThis.written = location.hash;
    }""")
    assert "retries=9" in page.evaluate("written")
    page.reload()
    assert page.input_value("#retries") == "9"


@pytest.mark.parametrize(
    "link",
    [
        "#v=1%26retries=3%26cap=5s",
        "#v%3D1%26retries%3D3%26cap%3D5s",
        "#v%253D1%2526retries%253D3%2526cap%253D5s",
        "#v=1&amp;retries=3&amp;cap=5s",
    ],
)
def test_a_link_whose_separators_were_encoded_opens_with_its_settings(page, link):
    follow(page, link)
    assert (page.input_value("#retries"), page.input_value("#cap")) == ("3", "5 s")
    assert page.is_hidden("#link-notice")


def test_text_in_a_link_never_becomes_markup(page):
    text = '"><img src=x><b id=planted>{unit}$&`a`[b](c)'
    names = [*UNNAMED_IN_VERSION_1, text, "__proto__", "constructor"]
    follow(page, "#v=1&" + "&".join(f"{quote(name)}={quote(text)}" for name in names))
    assert page.locator("img, #planted, #link-notice a").count() == 0
    assert page.input_value("#initial") == text
    assert texts(page, "#link-notice code")[0].startswith(f"jitter={text}")


@pytest.mark.parametrize(
    ("link", "words"),
    [
        ("#v=2&retries=3", "newer version"),
        ("#v=1;cap=5s&retries=3", "v=1;cap=5s"),
        ("#v=1&retries=3&colour=red", "colour=red"),
        ("#v=1&retries=3&jitter=some", "jitter=some"),
        ("#retries=3&%E0%A4%A&" + "x" * 100_000, "not understood"),
    ],
    ids=range(5),
)
def test_unknown_parts_of_a_link_are_listed_and_the_rest_is_used(page, link, words):
    follow(page, link)
    notice = page.inner_text("#link-notice")
    assert words in notice
    assert len(notice) < 300
    assert page.input_value("#retries") == "3"
