"""Browsers that make no requests of their own, and pages that report what goes wrong in them."""

import os
from contextlib import contextmanager

from tests.rig.programs import program

IN_FIREFOX = os.environ.get("LETUP_BROWSER") == "firefox"
QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
]


def sync_playwright():
    from playwright import sync_api  # only now, so that `make quick` runs the other tests of a page

    return sync_api.sync_playwright()


@contextmanager
def chromium():
    """While this is open its thread has a running event loop, so keep it to one test module."""
    path = program("chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=QUIET)
        try:
            yield browser
        finally:
            browser.close()


@contextmanager
def firefox():
    """The system's own Firefox, driven over WebDriver BiDi. The note on `chromium` applies."""
    path = program("firefox-esr", "firefox")
    with sync_playwright() as playwright:
        browser = playwright.firefox.launch(channel="moz-firefox", executable_path=path)
        try:
            yield browser
        finally:
            browser.close()


def chosen_browser():
    """Chromium, unless LETUP_BROWSER is firefox."""
    return firefox() if IN_FIREFOX else chromium()


@contextmanager
def visit(browser, url, **context_options):
    """Opens `url`. On leaving, fails if the page logged an error or asked for anything else."""
    troubles = []

    def on_request(request):
        if request.url.partition("#")[0] != url.partition("#")[0]:
            troubles.append(f"request for {request.url}")

    def on_message(message):
        if message.type in ("error", "warning"):
            troubles.append(message.text)

    with browser.new_context(**context_options) as context:
        page = context.new_page()
        page.on("request", on_request)
        page.on("console", on_message)
        page.on("pageerror", lambda error: troubles.append(error.stack or error.message))
        page.goto(url)
        try:
            yield page
        finally:
            assert not troubles, troubles
