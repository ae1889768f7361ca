"""The site that `make docs` builds, served on loopback and read in a browser."""

import html
import re
import shutil
import subprocess
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.rig.browser import chromium

ROOT = Path(__file__).parents[2]
PATIENCE = 60_000
PHONE = {"width": 390, "height": 800}
SAMPLES = """
## Twice

## Twice

[The second](#twice-1), as GitHub names it.

<!-- repository only -->
Only for a clone.
<!-- end -->

```console
$ letup plan \\
    --retries 3
Some output
```

| flag | setting | meaning |
|---|---|---|
| `--retry-after-jitter 1s` | `retry_after_jitter` | Words enough to narrow the other columns. |
"""


def copy_of_the_manual(project, addition):
    """`addition` goes at the end of the glossary."""
    shutil.copytree(ROOT / "docs", project / "docs")
    for path in ROOT.iterdir():
        if not (project / path.name).exists():
            (project / path.name).symlink_to(path)
    with (project / "docs" / "glossary.md").open("a", encoding="utf-8") as page:
        page.write(addition)


def build(project):
    command = [sys.executable, "-m", "docs.site", "served/letup"]
    return subprocess.run(command, cwd=project, capture_output=True, text=True)


def test_a_reader_can_use_the_site(tmp_path):
    """One test, so that parallel runs too build once and start one browser."""
    copy_of_the_manual(tmp_path, SAMPLES)
    built = build(tmp_path)
    assert built.returncode == 0, built.stderr
    check_the_text(tmp_path / "served" / "letup")

    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "served")
    with chromium() as browser, ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        home, requested = f"http://127.0.0.1:{server.server_port}/letup/", []
        context = browser.new_context(
            base_url=home,
            viewport={"width": 1280, "height": 800},
            permissions=["clipboard-read", "clipboard-write"],
        )
        context.set_default_timeout(PATIENCE)
        context.on("request", lambda request: requested.append(request.url))
        try:
            page = context.new_page()
            search(page)
            follow_an_old_link_to_the_reference(page)
            follow_an_old_link_to_the_calculator(page)
            copy_commands_and_read_on_a_phone(page)
        finally:
            server.shutdown()
    assert [url for url in requested if not url.startswith(home)] == []


def text_of(markup):
    return html.unescape(re.sub("<[^>]+>", "", markup))


def check_the_text(site):
    assert "make docs" not in (site / "index.html").read_text("utf-8")
    assert "Only for a clone" not in (site / "glossary" / "index.html").read_text("utf-8")
    everything = "".join(page.read_text("utf-8") for page in site.rglob("index.html"))

    signatures = text_of("".join(re.findall(r'(?s)"[^"]*doc-signature.*?</pre>', everything)))
    assert "lease=10.0" in signatures
    assert re.findall(r"\w+=(?!None|True|False)[A-Za-z_][\w.]*(?![\w.(])", signatures) == []

    # Copy leaves out a prompt only if its block's language marks it as one.
    for block in re.findall(r"(?s)<pre>.*?</pre>", everything):
        unmarked = text_of(re.sub(r'<span class="gp">.*?</span>', "", block))
        assert not re.search(r"(?m)^(\$|>>>) ", unmarked), unmarked


def search(page):
    page.goto("./")
    page.get_by_role("button", name="Search").click()
    for query, wanted in [
        ("600 requests a minute", "/requests-per-minute/"),
        ("requests per minute", "/requests-per-minute/"),
        ("rate limit", "/requests-per-minute/"),
        ("RateLimiter", "/reference/letup/RateLimiter/"),
    ]:
        page.get_by_role("combobox", name="Search").fill(query)
        results = page.locator(f"a[href*='?h={query.replace(' ', '+')}']")
        results.first.wait_for()
        first_three = results.evaluate_all("links => links.slice(0, 3).map(a => a.pathname)")
        assert f"/letup{wanted}" in first_three, query


def follow_an_old_link_to_the_reference(page):
    page.goto("reference/letup/#letup.Guard.map", wait_until="commit")
    page.wait_for_url("reference/letup/Guard/#letup.Guard.map")
    expect(page.locator("[id='letup.Guard.map']")).to_be_in_viewport(timeout=PATIENCE)
    page.locator(".crosslinks a[href$='/guard/']").click()
    page.wait_for_url("guard/")
    page.locator(".crosslinks").get_by_role("link", name="Guard", exact=True).click()
    page.wait_for_url("reference/letup/Guard/")


def follow_an_old_link_to_the_calculator(page):
    page.goto("./#v=1&retries=17", wait_until="commit")
    expect(page.locator("#retries")).to_have_value("17", timeout=PATIENCE)
    page.get_by_role("link", name="Manual").click()
    page.get_by_role("link", name="Open the backoff calculator").click()
    page.wait_for_url("calculator.html*")


def copy_commands_and_read_on_a_phone(page):
    page.goto("glossary/")
    page.locator(".highlight", has_text="Some output").get_by_role("button").click()
    assert page.evaluate("navigator.clipboard.readText()") == "letup plan \\\n    --retries 3"

    page.set_viewport_size(PHONE)
    for name in ("--retry-after-jitter", "retry_after_jitter"):
        word = page.locator("table").last.get_by_text(name)
        assert word.evaluate("word => word.getClientRects().length") == 1, name

    page.goto("./")
    picture = page.locator("article img").first
    assert picture.bounding_box()["width"] > 1.5 * PHONE["width"]
    picture.click()
    page.wait_for_url("images/*.png")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("link", "message"),
    [("guard.md#missing", "anchor does not exist"), ("missing.png", "files: docs/missing.png")],
)
def test_a_broken_link_fails_the_build(tmp_path, link, message):
    (tmp_path / "surface.txt").touch()  # with no reference, it builds quickly
    copy_of_the_manual(tmp_path, f"\n[link]({link})\n")
    built = build(tmp_path)
    assert built.returncode == 1
    assert message in built.stderr
