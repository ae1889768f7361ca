"""How long the calculator takes from a keystroke to the frame that shows its results."""

import statistics
import tempfile
from pathlib import Path

from benchmarks.table import print_table
from letup.web.calculator import calculator
from tests.rig.browser import chromium, visit

KEYSTROKES = 30
TARGET_MS = 100
CASES = {
    "a fresh page, 6 retries": "",
    "20 retries, deadline and outage": "retries=20&cap=5min&timeout=1min&deadline=1h&outage=10min",
    "decorrelated, 6 retries": "jitter=decorrelated&outage=30s",
    "decorrelated, 20 retries": "jitter=decorrelated&retries=20&deadline=10min&outage=5min",
    "Celery's, 20 retries": "like=celery&retries=20&outage=10min",
    "100 retries": "retries=100&outage=20min",
    "1,000 retries": "retries=1000&outage=4h",
    "decorrelated, 1,000 retries": "jitter=decorrelated&retries=1000&outage=4h",
}

# A task that is posted from an animation frame runs once that frame is laid out and painted.
TIMING = """() => {
    addEventListener("keydown", ({ timeStamp }) => {
        globalThis.taken = new Promise((done) => requestAnimationFrame(() => {
            const finish = () => done(performance.now() - timeStamp);
            scheduler.postTask(finish, { priority: "user-blocking" });
        }));
    });
}"""


def keystrokes(browser, address):
    """Milliseconds for each change to the initial delay's first digit, from the page's first on."""
    with visit(browser, address, viewport={"width": 1280, "height": 900}) as page:
        page.evaluate(TIMING)
        page.focus("#initial")
        for count in range(1, KEYSTROKES + 1):
            page.eval_on_selector("#initial", "field => field.setSelectionRange(0, 1)")
            page.wait_for_timeout(100)
            page.keyboard.press(str(count % 9 + 1))
            yield page.evaluate("taken")
        if page.is_hidden("#results"):
            raise RuntimeError(f"{address} shows no results")


def rows(browser, address):
    for name, settings in CASES.items():
        times = list(keystrokes(browser, f"{address}#v=1&{settings}"))
        within = sum(time <= TARGET_MS for time in times)
        yield name, f"{statistics.median(times):.0f}", f"{max(times):.0f}", f"{within}/{len(times)}"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        path = Path(folder, "calculator.html")
        path.write_text(calculator(), encoding="utf-8")
        print(f"A page of {path.stat().st_size / 1000:.0f} kB, in Chromium {browser.version}.\n")
        header = ["settings", "median, ms", "slowest, ms", f"within {TARGET_MS} ms"]
        print_table(header, rows(browser, path.as_uri()))
