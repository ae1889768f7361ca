"""The site that `make docs` builds, served on loopback and read in a browser."""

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


def build(project, site):
    command = [sys.executable, "-m", "mkdocs", "build", "--site-dir", site]
    return subprocess.run(command, cwd=project, capture_output=True, text=True)


def test_a_reader_can_search_the_reference_and_open_an_old_calculator_link(tmp_path):
    built = build(ROOT, tmp_path / "letup")
    assert built.returncode == 0, built.stderr
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with chromium() as browser, ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        home, requested = f"http://127.0.0.1:{server.server_port}/letup/", []
        context = browser.new_context(viewport={"width": 1400, "height": 900})
        context.on("request", lambda request: requested.append(request.url))
        try:
            page = context.new_page()
            page.goto(home)
            page.get_by_role("textbox", name="Search").press_sequentially("RateLimiter")
            found = page.locator(".md-search-result a[href$='#letup.RateLimiter']").first
            found.click(timeout=PATIENCE)
            expect(page.locator("article")).to_contain_text("Raises", timeout=PATIENCE)

            page = context.new_page()
            page.goto(f"{home}#v=1&retries=17", wait_until="commit")
            expect(page.locator("#retries")).to_have_value("17", timeout=PATIENCE)
        finally:
            server.shutdown()
    assert [url for url in requested if not url.startswith(home)] == []


@pytest.fixture
def project(tmp_path):
    """A copy of the manual, with an empty reference so that it builds quickly."""
    for folder in ("docs", "examples", "src"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    for file in [*ROOT.glob("*.md"), ROOT / "mkdocs.yml"]:
        shutil.copy(file, tmp_path)
    (tmp_path / "surface.txt").touch()
    return tmp_path


def test_a_broken_link_fails_the_build(project):
    links = ["missing.md", "guard.md#missing", "../examples/missing.py"]
    with (project / "docs" / "glossary.md").open("a", encoding="utf-8") as page:
        page.writelines(f"\n[link]({link})\n" for link in links)
    built = build(project, project / "site")
    assert built.returncode == 1
    assert built.stderr.count("'glossary.md' contains a link") == len(links), built.stderr
