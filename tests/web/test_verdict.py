"""The page is green only if concurrent calls outlast the outage, and its buttons get it there."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.planning.outages import successes
from tests.web.reading import fields, findings, follow, texts

TUNED = "#v=1&multiplier=3&retries=10&jitter=equal&timeout=10s&deadline=3min&outage=2min"
PROTECTED = f"{TUNED}&breaker=true&breaker-failures=11&budget=true"


def is_green(page):
    return len(texts(page, "#survival .good")) == 2


def outlasting(page, callers):
    """How many calls outlast the outage with the code that the page shows."""
    page.click("#letup-tab")
    module = {}
    exec(page.text_content("#listing"), module)
    with ThreadPoolExecutor(1) as other:  # this thread runs the browser's event loop
        return other.submit(successes, module["policy"], {"outage": 120}, callers).result()


def test_a_chance_that_holds_for_a_lone_call_says_so_and_its_fix_lets_many_through(page):
    follow(page, PROTECTED)
    assert not texts(page, "#survival .good")
    assert "hold only for one call at a time" in page.inner_text("#survival")
    assert "only for one call at a time" in page.inner_text("#tuning-note")
    assert findings(page) == ["breaker-cuts-retries", "budget-cuts-retries"]
    assert outlasting(page, 2) == 0
    page.locator("#findings .fix").first.click()
    assert is_green(page)
    assert "any number of concurrent calls" in page.inner_text("#survival")
    assert outlasting(page, 20) == 20


def test_a_verdict_is_green_for_the_callers_that_are_stated(page):
    for callers, green in ((1, True), (2, False)):
        follow(page, f"{PROTECTED}&callers={callers}")
        assert is_green(page) == green


@pytest.mark.parametrize(
    "settings", ["", "&method=POST&layers=3&budget=true", "&adaptive=true&deadline=1min"]
)
def test_the_fix_for_an_outage_turns_the_verdict_green(page, settings):
    follow(page, f"#v=1&outage=2min{settings}")
    page.click("[data-code=short-of-outage] .fix")
    assert is_green(page)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ("timeout=10s&retry-after=90s&within=150s", "No settings fit in 2 min 30 s"),
        ("timeout=10s&deadline=2min", "No settings fit in 2 min:"),
        ("retry-after=90s&longest=1min", "the server asks for waits of 1 min 30 s"),
        ("breaker=true", "because the circuit breaker can open"),
    ],
)
def test_a_goal_that_cannot_be_met_gets_a_reason_and_no_suggestion(page, settings, words):
    follow(page, f"#v=1&outage=2min&{settings}")
    assert words in texts(page, "#tuning-note")[0]
    assert not texts(page, "#tuned .fix")
    page.click("#tuned button")
    assert page.evaluate("document.activeElement.id") in settings


def test_the_suggestion_changes_only_the_waits_and_the_retries(page):
    follow(page, "#v=1&timeout=60s&deadline=5min&outage=2min&retry-after=5s&latency=2s")
    before = fields(page)
    page.click("#tuned .fix")
    changed = {name for name, text in fields(page).items() if text != before[name]}
    assert changed <= {"initial", "multiplier", "cap", "retries", "jitter"}
    assert is_green(page)
    assert texts(page, "#tuned p") == ["These are your settings."]
