"""Runs the payment API of apps/ under uvicorn or gunicorn, with several workers."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.rig.programs import free_port

ROOT = Path(__file__).parents[2]

# Flask is loaded before gunicorn forks, and Django after it.
COMMANDS = {
    "fastapi": "uvicorn --port {port} --workers {workers} --no-access-log {app}",
    "flask": "gunicorn -b 127.0.0.1:{port} -w {workers} --threads 8 --preload {app}",
    "django": "gunicorn -b 127.0.0.1:{port} -w {workers} {app}",
}
READY = {"fastapi": "Application startup complete", "flask": "Booting", "django": "Booting"}


@dataclass
class Payments:
    url: str
    folder: Path

    def charges(self, order=None):
        """The runs of the handler, for one order or for all."""
        lines = map(json.loads, (self.folder / "charges").read_text().splitlines())
        return [line for line in lines if order in (None, line["order"])]

    def log(self):
        return (self.folder / "log").read_text()


def wait_until(condition, seconds=60):
    """Returns the first true result of `condition`."""
    give_up = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < give_up, "the condition was never met"
        time.sleep(0.01)
    return result


@contextmanager
def payments(framework, store, folder, workers=3, **options):
    """Yields the running API. `options` are those of the middleware."""
    port, app = free_port(), f"tests.idempotency.apps.on_{framework}:app"
    command = COMMANDS[framework].format(port=port, workers=workers, app=app).split()
    if command[0] == "gunicorn":
        command.append("--no-control-socket")
    (folder / "charges").touch()
    env = {
        **os.environ,
        "PAYMENTS_STORE": str(store),
        "PAYMENTS_OPTIONS": json.dumps(options),
        "PAYMENTS_CHARGES": str(folder / "charges"),
    }
    with (folder / "log").open("w") as log:
        process = subprocess.Popen(
            [sys.executable, "-m", *command], cwd=ROOT, env=env, stderr=log, start_new_session=True
        )
    api = Payments(f"http://127.0.0.1:{port}", folder)
    try:
        wait_until(lambda: api.log().count(READY[framework]) >= workers or process.poll())
        assert process.poll() is None, api.log()
        yield api
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
