"""Renews the pictures in docs/images: `python -m checks.pictures`."""

import tempfile
from contextlib import contextmanager
from pathlib import Path

from letup.simulation.run import Comparison
from letup.simulation.scenarios import SCENARIOS
from letup.web.calculator import calculator
from letup.web.report import report
from tests.rig.browser import chromium, visit

IMAGES = Path(__file__).parents[1] / "docs" / "images"
SETTINGS = "#v=1&initial=2s&multiplier=3&retries=5&jitter=equal&timeout=5s&outage=45s"
MARGIN = 12


@contextmanager
def opened(browser, page_text, width, scale, fragment=""):
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "page.html")).write_text(page_text, encoding="utf-8")
        options = {"viewport": {"width": width, "height": 1010}, "device_scale_factor": scale}
        with visit(browser, path.as_uri() + fragment, locale="en-US", **options) as page:
            page.locator(".chart svg").last.wait_for()
            yield page


def photograph(browser, page_text, name, part):
    with opened(browser, page_text, 1232, 1.25) as page:
        page.locator(part).screenshot(path=IMAGES / f"{name}.png")


def photograph_calculator(browser):
    """The settings, the verdict and the waits, at the least width that has them side by side."""
    with opened(browser, calculator(), 1100, 1.5, SETTINGS) as page:
        frame, last = (page.locator(part).bounding_box() for part in (".workspace", "#schedule"))
        height = last["y"] + last["height"] - frame["y"]
        clip = {"x": frame["x"] - MARGIN, "y": frame["y"] - MARGIN}
        clip |= {"width": frame["width"] + 2 * MARGIN, "height": height + 2 * MARGIN}
        page.screenshot(path=IMAGES / "calculator.png", clip=clip)


if __name__ == "__main__":
    with chromium() as browser:
        photograph_calculator(browser)
        for name in SCENARIOS:
            comparison = Comparison(name, None, 0, {})
            part = ".columns" if name == "contention" else ".over-time"
            photograph(
                browser, report(comparison.scenario, comparison.run()), f"simulate-{name}", part
            )
