import re

import pytest
from playwright.sync_api import expect

import letup
from letup import formatting
from letup.planning.assumptions import Assumptions
from letup.planning.findings import CODES
from letup.planning.tuning import best_policy, recoveries
from letup.policy.presets import presets
from tests.rig.browser import IN_FIREFOX
from tests.web.cases import case, fragment
from tests.web.reading import fields, figures, findings, follow, spaced, texts

PHONE = {"viewport": {"width": 320, "height": 640}, "has_touch": True}
EVERYTHING = "#retries=30&deadline=1h&outage=20min&retry-after=2s&method=POST&status=404&layers=4"


def test_a_fresh_page_shows_the_total_and_each_wait(page):
    assert figures(page) == {
        "Min": "0 s",
        "Mean": "30.5 s",
        "Median": "30.5 s",
        "p95": "47.1 s",
        "p99": "51.7 s",
        "Max": "1 min 1 s",
    }
    assert texts(page, "#table tbody tr:last-child > *") == [
        "6",
        "0 s",
        "15 s",
        "30 s",
        "1 min 1 s",
    ]
    assert page.locator("#results svg[role=img][aria-label]").count() == 6
    page.get_by_label("Outage to outlast").fill("30")
    assert texts(page, "#survival li") == [
        "51.7% if attempts fail at once",
        "0% if they hang, with no timeout",
    ]


def test_the_page_forbids_itself_any_request(browser, address):
    with browser.new_page() as page:
        page.goto(address)
        # Without the policy this address would load, since it needs no network.
        assert page.evaluate("fetch('data:,x').then(() => 'loaded', () => 'refused')") == "refused"


def test_typed_numbers_are_read_as_people_mean_them(page):
    page.get_by_label("None", exact=True).check()
    page.fill("#retries", "1")
    meant = {"1,5": "1.5 s", "30 000 ms": "30 s", "2\u202f500ms": "2.5 s", " 0,25 S ": "250 ms"}
    for typed, wait in (meant | {"0,5 мин": "30 s"}).items():
        page.fill("#initial", typed)
        assert figures(page)["Max"] == wait


def test_a_bad_field_gets_a_message_beside_it_and_marks_the_results_as_out_of_date(page):
    for name, typed, words in [
        ("initial", "1,500", "write 1500 or 1.5"),
        ("initial", "", "Enter a value"),
        ("initial", "5 parsecs", "“parsecs” is not a unit"),
        ("initial", "-1", "negative"),
        ("initial", "1e999", "too large"),
        ("initial", "1" * 5000, "At most 100"),
        ("multiplier", "0.5", "1 or more"),
        ("cap", "999 ms", "under the initial delay"),
        ("retries", "2.5", "whole number"),
        ("retries", "many", "whole number, such as 3"),
        ("timeout", "0", "above 0"),
    ]:
        field = page.locator(f"#{name}")
        before = field.input_value()
        field.fill(typed)
        expect(field).to_have_accessible_description(re.compile(words))
        assert field.get_attribute("aria-invalid") == "true"
        assert page.is_visible("#results[inert]")
        field.fill(before)
        assert page.is_visible("#results:not([inert])")


def test_emptying_a_field_on_the_way_to_a_new_value_does_not_move_the_page(page):
    page.focus("#initial")
    page.evaluate("document.getElementById('herd').scrollIntoView()")
    place = page.evaluate("scrollY"), page.locator(".box").first.bounding_box()
    page.keyboard.press("ControlOrMeta+a")
    page.keyboard.press("Backspace")
    expect(page.locator("#problem-card")).to_be_in_viewport()
    assert (page.evaluate("scrollY"), page.locator(".box").first.bounding_box()) == place


def test_each_preset_has_pythons_total_and_no_finding(page):
    for name in presets():
        button = page.get_by_role("button", name=name.title())
        button.click()
        assert button.get_attribute("aria-pressed") == "true"
        total = letup.plan(letup.Policy.preset(name))["total"]
        assert figures(page)["Mean"] == formatting.duration(total["mean"])
        assert findings(page) == []
    page.click("#reset")
    assert figures(page)["Mean"] == "30.5 s"


def test_every_finding_is_fixed_by_its_button(page):
    # All in one task, since a frame after each click would take most of the time.
    press_all = """(most) => Array.from({ length: most }, () => {
        const button = document.querySelector("#findings button");
        button?.click();
        return button?.parentNode.dataset.code;
    })"""
    fixed = set()
    for seed in range(14):
        follow(page, fragment(*case(seed)))
        fixed.update(page.evaluate(press_all, len(CODES)))
        assert findings(page) == [], seed
    assert len(fixed - {None}) > 8


def test_jitter_flattens_the_crowd(page):
    none, full, equal, decorrelated = (
        int(re.sub(r"\D", "", peak)) for peak in texts(page, "#crowds .peak")
    )
    # In 100 ms, the first retry alone brings a tenth, a fifth and a twentieth of the crowd.
    assert none == 1000
    assert 100 < full < 220
    assert 200 < equal < 250
    assert 50 < decorrelated < 100
    follow(page, "#retry-after=10s")
    assert texts(page, "#crowds .peak") == ["peak 1,000"] * 4


def test_a_long_table_is_folded_until_asked_for(page):
    page.fill("#retries", "200")
    assert texts(page, "#table tbody th")[-3:] == ["10", "199", "200"]
    page.get_by_role("button", name="Show all 200 rows").click()
    assert page.locator("#table tbody th").count() == 200


def test_the_keyboard_reaches_and_works_everything(open_page):
    page = open_page(permissions=["clipboard-read", "clipboard-write"])

    def tab_to(selector):
        for _ in range(60):
            page.keyboard.press("Tab")
            if page.evaluate("wanted => document.activeElement.matches(wanted)", selector):
                return
        pytest.fail(f"Tab never comes to {selector}")

    for selector, key in [
        ("#retries", "ArrowUp"),
        ("[name=jitter]", "ArrowRight"),
        ("#protection-group summary", "Enter"),
        ("#budget", "Space"),
        (".fix", "Enter"),
        ("[role=tab]", "ArrowLeft"),
        ("#copy-code", "Enter"),
    ]:
        tab_to(selector)
        page.keyboard.press(key)
    changed = {"retries": "7", "jitter": "equal", "budget": True, "timeout": "10 s"}
    assert changed.items() <= fields(page).items()
    expect(page.locator("#copy-code")).to_have_text("Copied")
    copied = page.evaluate("navigator.clipboard.readText()")
    assert {"retries = 7", 'jitter = "equal"'} <= set(copied.splitlines())


def test_a_screen_reader_gets_a_name_for_every_control_and_announces_the_total(page):
    page.eval_on_selector_all("details", "all => all.forEach(one => one.open = true)")
    roles = "textbox|checkbox|radio|combobox|button|tab|img|slider"
    controls = re.findall(rf"- '?(?:{roles})\b(..)?", page.locator("body").aria_snapshot())
    assert len(controls) > 40
    assert set(controls) == {' "'}
    page.fill("#retries", "1")
    expect(page.get_by_role("status")).to_contain_text("500 ms on average")


def test_the_language_follows_the_browser_until_it_is_switched(open_page):
    page = open_page(locale="ru-RU")
    assert figures(page)["Среднее"] == "30,5 \N{CYRILLIC SMALL LETTER ES}"
    assert texts(page, "#findings h3") == ["Нет таймаута"]
    page.fill("#retries", "3")
    page.get_by_role("button", name="English").click()
    assert figures(page)["Max"] == "7 s"
    assert not re.search("[\u0400-\u04ff]", page.inner_text("main"))
    page.reload()
    assert page.get_attribute("html", "lang") == "en"
    assert open_page(locale="de-DE").title() == "Backoff calculator · letup"


@pytest.mark.parametrize("locale", ["en-US", "ru-RU"])
def test_a_phone_needs_no_sideways_scrolling_and_shows_the_total_while_typing(open_page, locale):
    page = open_page(EVERYTHING, locale=locale, **PHONE)
    page.eval_on_selector_all("details", "all => all.forEach(one => one.open = true)")
    assert page.eval_on_selector("html", "it => it.scrollWidth <= it.clientWidth")
    page.fill("#retries", "1")
    glance = page.locator("#glance")
    expect(glance).to_be_in_viewport()
    assert texts(page, "#headline b")[0] in spaced(glance.inner_text())
    glance.click()
    expect(page.locator("#headline")).to_be_in_viewport()
    expect(glance).to_be_hidden()


@pytest.mark.skipif(IN_FIREFOX, reason="Playwright cannot set Firefox's colour scheme")
def test_the_colours_follow_the_system(open_page):
    def brightness(scheme):
        colour = open_page(color_scheme=scheme).evaluate("getComputedStyle(document.body).color")
        return sum(map(int, re.findall(r"\d+", colour))) / 3

    assert brightness("light") < 50 < 200 < brightness("dark")


def test_a_hanging_service_is_judged_too(page):
    follow(page, "#v=1&timeout=60s&deadline=100s&outage=70s&retries=23&cap=10s")
    assert texts(page, "#survival .good b") == ["99.5%"]
    assert texts(page, "#survival .warn") == ["0% if they hang until their 1 min timeout"]
    assert findings(page) == ["short-of-outage"]


def test_the_deadline_is_mentioned_only_if_it_can_end_the_call(page):
    for deadline, mentioned in (("1h", False), ("1min", True)):
        follow(page, f"#v=1&timeout=10s&deadline={deadline}")
        assert ("deadline" in page.inner_text("#total-note")) == mentioned


def test_a_fix_names_its_values_and_then_shows_what_changed(page):
    page.get_by_role("button", name="Interactive").click()
    page.get_by_role("button", name="Enter an outage").click()
    page.keyboard.type("2 min")
    assert texts(page, "#findings .fix")[0] == (
        "Apply Multiplier: 3 · Maximum delay: 30 s · Number of retries: 12 · Jitter: Equal"
        " · Deadline: 3 min · Circuit breaker: off · Retry budget: off"
    )
    page.click("#findings .fix")
    expect(page.locator("#applied")).to_be_in_viewport()
    assert texts(page, "#applied li")[1].startswith("Chance, worse case: 0% → 99.")
    assert (findings(page), page.input_value("#initial")) == ([], "100 ms")


def test_a_fix_names_only_the_fields_that_it_changes(page):
    follow(page, "#v=1&timeout=10s&breaker=true&outage=5s&callers=1&jitter=equal")
    assert texts(page, "#findings .fix") == ["Apply Failures that open the breaker: 7"]


@pytest.mark.skipif(IN_FIREFOX, reason="Playwright sends Firefox two single clicks")
def test_a_double_click_applies_one_fix(page):
    follow(page, "#v=1&method=POST")
    page.locator("#findings .fix").first.dblclick()
    assert findings(page) == ["unsafe-method"]


def test_the_page_suggests_what_tune_does(page):
    for outage, within, latency in [(120, 300, None), (30, None, 0.8), (600, 640, 2), (1, 9, None)]:
        goal = {"outage": outage, "latency": latency, "within": within}
        follow(page, fragment({}, goal))
        policy = best_policy(Assumptions(outage=outage, latency=latency, within=within))
        times = [formatting.duration(time) for row in recoveries(policy, outage) for time in row]
        assert texts(page, "#tuned td") == times
        page.click("#tuned .fix")
        page.click("#toml-tab")
        assert page.text_content("#listing") == letup.plan(policy, code="toml")["code"]
        assert findings(page) == []


def test_every_duration_is_in_seconds_and_has_a_keyboard_with_letters(page):
    durations = page.locator(".field.duration")
    for field in durations.all():
        assert field.locator("[type=text]").get_attribute("inputmode") == "text"
        assert field.locator(".box span").text_content() == "s"
    assert page.is_visible("#timeout + span")
    page.fill("#timeout", "10")
    assert "its 10 s timeout" in texts(page, "#total-note")[0]
    for typed in ("3x", "x3", "\N{MULTIPLICATION SIGN} 3"):
        page.fill("#multiplier", typed)
        assert texts(page, "#table tbody tr:nth-child(2) td")[2] == "3 s"


def test_jitter_on_retry_after_flattens_the_crowd_again(page):
    follow(page, "#v=1&timeout=10s&retry-after=10s")
    page.click("[data-code=retry-after-no-jitter] .fix")
    assert all(int(re.sub(r"\D", "", peak)) < 300 for peak in texts(page, "#crowds .peak"))


def test_what_the_code_leaves_out_is_said_above_it(page):
    follow(page, "#v=1&breaker=true&concurrency=4&layers=3")
    assert "leaves out: the circuit breaker, the concurrency limit" in page.inner_text(
        "#code-notes"
    )
    assert "still multiply across layers" in page.inner_text("#code-notes")
    page.click("#letup-tab")
    assert page.is_hidden("#code-notes")


def test_russian_reaches_the_code_the_fields_and_the_axes_and_keeps_an_open_answer(open_page):
    page = open_page("#v=1&cap=5min&retries=9")
    page.get_by_text("What is jitter?").click()
    page.get_by_role("button", name="Русский").click()
    assert texts(page, "#questions [open] summary") == ["Что такое джиттер?"]
    assert page.input_value("#cap") == "5 мин"
    assert "1 мин" in texts(page, "#ranges text")
    assert all(re.search("[\u0400-\u04ff]", it) for it in texts(page, "#listing .comment"))
    page.fill("#retries", "0")
    assert texts(page, "#attempts") == ["1 попытка"]


@pytest.mark.parametrize("locale", ["en-US", "ru-RU"])
def test_nothing_is_clipped_on_a_phone(open_page, locale):
    page = open_page("#v=1&outage=20min", locale=locale, **PHONE)
    page.eval_on_selector_all("details", "all => all.forEach(one => one.open = true)")
    clipped = (
        "all => all.filter(it => it.scrollWidth > it.clientWidth).map(it => it.id || it.className)"
    )
    parts = "#table, .choices, .choices label, .card, .box input, #applied"
    for preset in page.locator("#presets button").all():
        preset.click()
        assert page.eval_on_selector_all(parts, clipped) == []
    page.select_option("#like", "tenacity-random-exponential")
    assert page.eval_on_selector_all(parts, clipped) == []
