"""Changing the settings: undoing a step, slips of unit, errors, and finding a field."""

import pytest
from playwright.sync_api import expect

from tests.rig.browser import visit
from tests.web.reading import fields, figures, follow, texts

SCREEN = {"width": 1280, "height": 800}
PHONE = {"width": 390, "height": 760}
FRAMES = "new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))"


@pytest.fixture(scope="module")
def tab(browser, address):
    with visit(browser, address, locale="en-US", viewport=SCREEN) as page:
        yield page


@pytest.fixture
def page(tab, address):
    tab.set_viewport_size(SCREEN)
    tab.evaluate("localStorage.clear()")
    tab.goto(address)
    return tab


def top_of(page, selector):
    page.evaluate(FRAMES)
    return page.locator(selector).bounding_box()["y"]


def test_every_step_is_undone_and_redone(page):
    states = [fields(page)]
    for step in (
        lambda: page.locator("#outage").press_sequentially("2 min"),
        lambda: page.locator("#findings .fix").first.click(),
        lambda: page.click("#tuned .fix"),
        lambda: page.get_by_label("None", exact=True).check(),
        lambda: page.select_option("#like", "openai"),
        lambda: page.get_by_role("button", name="Bulk").click(),
        lambda: follow(page, "#v=1&retries=2"),
        lambda: page.click("#reset"),
    ):
        step()
        assert fields(page) != states[-1]
        states.append(fields(page))
    for state in states[-2::-1]:
        page.click("#applied .undo")
        assert fields(page) == state
    expect(page.locator("#settings .undo")).to_be_disabled()
    for state in states[1:4]:
        page.keyboard.press("Control+Shift+Z")
        assert fields(page) == state
    page.keyboard.press("Control+z")
    page.reload()
    assert fields(page) == states[2]


def test_back_undoes_a_button(page):
    page.fill("#retries", "4")
    before = fields(page)
    page.click("#findings .fix")
    page.go_back()
    expect(page.locator("#timeout")).to_have_value("")
    assert fields(page) == before


def test_a_switch_of_language_keeps_the_steps(page):
    page.click("#findings .fix")
    page.get_by_role("button", name="Русский").click()
    assert texts(page, "#applied li")[-1] == "Замечаний: 1 → 0"
    page.click("#applied .undo")
    assert (page.input_value("#timeout"), page.input_value("#cap")) == ("", "30 \u0441")


@pytest.mark.parametrize("size", [SCREEN, PHONE], ids=["screen", "phone"])
def test_a_fix_and_its_undo_leave_the_page_where_it_is(page, size):
    page.set_viewport_size(size)
    follow(page, "#v=1&outage=5min&timeout=10s")
    # Safari has no scroll anchoring of its own.
    page.evaluate("document.documentElement.style.overflowAnchor = 'none'")
    page.evaluate("document.getElementById('advice').scrollIntoView()")
    place = top_of(page, "#advice")
    page.dispatch_event("#findings .fix", "click")  # Playwright's own click may scroll
    assert top_of(page, "#advice") == pytest.approx(place, abs=1)
    page.evaluate("document.getElementById('distribution').scrollIntoView()")
    place = top_of(page, "#distribution")
    page.dispatch_event("#applied .undo", "click")
    assert page.input_value("#retries") == "6"
    assert top_of(page, "#distribution") == pytest.approx(place, abs=1)


def test_no_bar_hides_the_focused_field_on_a_phone(page):
    page.set_viewport_size(PHONE)
    page.get_by_role("button", name="Bulk").click()
    for name in ("retries", "timeout", "outage"):
        page.focus(f"#{name}")
        field = page.locator(f"#{name}")
        assert top_of(page, "#applied") >= sum(field.bounding_box()[it] for it in ("y", "height"))


@pytest.mark.parametrize(
    ("name", "typed", "likely", "confirmed"),
    [
        ("timeout", "5000", "5 s", "1 h 23 min 20 s"),
        ("retries", "1.000", "1000", "1"),
        ("confidence", "0.99", "99%", "0.99%"),
    ],
)
def test_a_likely_slip_is_asked_about_until_it_is_answered(page, name, typed, likely, confirmed):
    follow(page, "#v=1&timeout=10s&confidence=90")
    for button, text in ((f"Use {likely}", likely), (f"Keep {confirmed}", confirmed)):
        page.fill(f"#{name}", typed)
        assert texts(page, f"#{name}-question") == [f"Did you mean {likely}?"]
        assert len(texts(page, "#slips button")) == 1
        page.get_by_role("button", name=button, exact=True).dispatch_event("click")
        assert page.input_value(f"#{name}") == text
        assert texts(page, "#slips button, .question:not([hidden])") == []


def test_only_a_value_with_a_likelier_reading_is_asked_about(page):
    asked = {
        "initial": {"250": "250 ms", "1.500 ms": "1500 ms", "60": "", "250 s": "", "1.125": ""},
        "outage": {"120000": "2 min", "3600": ""},
        "multiplier": {"1.5": ""},
    }
    for name, answers in asked.items():
        for typed, likely in answers.items():
            page.fill(f"#{name}", typed)
            assert texts(page, f"#{name}-question") == [likely and f"Did you mean {likely}?"]


def test_no_verdict_is_green_while_a_question_is_open_in_either_language(page):
    def colour():
        return page.eval_on_selector("#headline .good", "it => getComputedStyle(it).color")

    page.fill("#timeout", "5")
    green = colour()
    page.fill("#timeout", "5000")
    assert colour() != green
    page.get_by_role("button", name="Русский").click()
    assert colour() != green
    expect(page.get_by_text("Заменить на 5")).to_be_visible()


def test_the_outage_is_in_view_and_a_button_leads_to_the_other_settings(page):
    expect(page.locator("#outage")).to_be_in_viewport(ratio=1)
    expect(page.locator("#more")).to_be_in_viewport(ratio=0.9)
    page.click("#more")
    expect(page.locator("#fields summary").last).to_be_in_viewport(ratio=1)
    expect(page.locator("#more")).to_be_hidden()


def test_the_right_end_of_every_slider_but_the_first_keeps_the_results(page):
    for slider in page.locator("#fields [type=range]").all()[1:]:
        slider.fill(slider.get_attribute("max"))
        assert page.is_hidden("#problem-card")
    assert page.input_value("#retries") == "100"


def test_an_error_names_its_field_and_leaves_the_last_results_in_view(page):
    page.set_viewport_size(PHONE)
    before = figures(page)
    page.fill("#initial", "45")
    expect(page.locator("#glance")).to_contain_text("Maximum delay: This is under the initial")
    assert page.is_visible("#results")
    assert figures(page) == before
    page.get_by_role("button", name="Русский").click()
    assert "Среднее" in figures(page)
    follow(page, "#v=1&initial=50s")
    assert page.is_hidden("#results"), "another link's results would mislead"


def test_every_field_is_explained(page):
    assert len(hints := texts(page, "#fields [id$=-hint]")) == len(fields(page))
    assert all(len(hint.split()) > 3 for hint in hints)
    assert "95% within p95" in page.inner_text("#total")
