"""Runs `letup proxy` as a user would, on a free loopback port."""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from urllib.request import ProxyHandler, build_opener


class RunningProxy:
    def __init__(self, process, log_file):
        self.process, self._log_file = process, log_file
        self.url = until(self._address)
        self.port = int(self.url.rpartition(":")[2])

    def _address(self):
        assert self.process.poll() is None, self.log()
        found = re.search(r"listening on (\S+) ", self.log())
        return found and found[1]

    def log(self):
        return self._log_file.read_text(encoding="utf-8")

    def get(self, path="/"):
        """The body of a GET that succeeds. It ignores the proxies of the environment."""
        with build_opener(ProxyHandler({})).open(self.url + path, timeout=60) as response:
            return response.read()

    def status(self):
        return json.loads(self.get("/.letup/status"))

    def await_status(self, **figures):
        until(lambda: figures.items() <= self.status().items())

    def stop(self):
        """Sends SIGTERM, and returns the exit status."""
        self.process.terminate()
        return self.process.wait(30)

    def peak_megabytes(self):
        text = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.search(r"VmHWM:\s*(\d+)", text)[1]) * 1024 / 1e6


def until(condition, seconds=30):
    """Returns the first true value of `condition`."""
    give_up = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < give_up, "it never happened"
        time.sleep(0.01)
    return value


@contextmanager
def proxy(upstream, *flags, home=None, env=None, command=("-m", "letup", "proxy"), python=()):
    """Yields a `RunningProxy`. What it remembers goes in `home`, or is gone afterwards."""
    with tempfile.TemporaryDirectory(prefix="letup-proxy-") as folder:
        own = {n: v for n, v in os.environ.items() if not n.lower().endswith("_proxy")}
        own |= dict.fromkeys(("HOME", "XDG_STATE_HOME"), str(home or folder)) | (env or {})
        arguments = [
            *(python or [sys.executable]),
            *command,
            upstream,
            "--listen",
            "0",
            *map(str, flags),
        ]
        log_file = Path(folder, "log")
        with (
            log_file.open("wb") as log,
            subprocess.Popen(arguments, env=own, stdout=log, stderr=log) as process,
        ):
            try:
                yield RunningProxy(process, log_file)
            finally:
                process.kill()
