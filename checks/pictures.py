"""Renews the pictures in docs/images: `python -m checks.pictures`."""

import tempfile
from pathlib import Path

from letup.simulation.run import Comparison
from letup.simulation.scenarios import SCENARIOS
from letup.web.calculator import calculator
from letup.web.report import report
from tests.rig.browser import chromium, visit

IMAGES = Path(__file__).parents[1] / "docs" / "images"
SETTINGS = "#v=1&retries=8&jitter=equal&timeout=5s&deadline=3min&outage=1min"


def photograph(browser, page_text, name, part=None, fragment=""):
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "page.html")).write_text(page_text, encoding="utf-8")
        options = {"viewport": {"width": 1232, "height": 1010}, "device_scale_factor": 1.25}
        with visit(browser, path.as_uri() + fragment, locale="en-US", **options) as page:
            page.locator(".chart svg").last.wait_for()
            (page.locator(part) if part else page).screenshot(path=IMAGES / f"{name}.png")


if __name__ == "__main__":
    with chromium() as browser:
        photograph(browser, calculator(), "calculator", fragment=SETTINGS)
        for name in SCENARIOS:
            comparison = Comparison(name, None, 0, {})
            part = ".columns" if name == "contention" else ".over-time"
            photograph(
                browser, report(comparison.scenario, comparison.run()), f"simulate-{name}", part
            )
