from contextlib import ExitStack

import pytest

from letup.web.calculator import calculator
from tests.rig.browser import chosen_browser, visit


@pytest.fixture(scope="session")
def address(tmp_path_factory):
    path = tmp_path_factory.mktemp("page") / "calculator.html"
    path.write_text(calculator(), encoding="utf-8")
    return path.as_uri()


@pytest.fixture(scope="module")
def browser():
    with chosen_browser() as browser:
        yield browser


@pytest.fixture
def open_page(browser, address):
    """Opens the calculator. The test fails if the page logs an error or makes a request."""
    with ExitStack() as visits:
        yield lambda fragment="", **options: visits.enter_context(
            visit(browser, address + fragment, **{"locale": "en-US", **options})
        )


@pytest.fixture(scope="module")
def tab(browser, address):
    """As `open_page`, for a whole module: a new tab takes longer than most tests."""
    with visit(browser, address, locale="en-US") as page:
        yield page


@pytest.fixture
def page(tab, address):
    tab.goto(address)
    return tab
