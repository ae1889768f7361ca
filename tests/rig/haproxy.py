"""A real HAProxy that limits requests with a stick table, in front of a test nginx."""

import subprocess
from collections import Counter
from contextlib import contextmanager

from tests.rig.programs import await_port, free_port, program

CONFIGURATION = """
global
  log stdout format raw local0
defaults
  mode http
  log global
  log-format %ST
  option dontlognull
  timeout connect 5s
  timeout client 60s
  timeout server 60s
frontend limited
  bind 127.0.0.1:{port}
  stick-table type ip size 1k expire 1m store http_req_rate({period}s)
  http-request track-sc0 src
  http-request deny deny_status 429 if {{ sc_http_req_rate(0) gt {amount} }}
  default_backend files
backend files
  server nginx {address}
"""


@contextmanager
def haproxy(site, amount=200, period=10):
    """Yields the URLs of `site`'s files behind the proxy, and a function that counts statuses.

    The table counts refused requests too.
    """
    port, log = free_port(), site.home / "haproxy.log"
    address = site.url.removeprefix("http://")
    settings = site.home / "haproxy.cfg"
    settings.write_text(CONFIGURATION.format(**locals()))

    def statuses():
        return Counter(int(word) for word in log.read_text().split() if word.isdigit())

    command = [program("haproxy"), "-db", "-f", settings]
    with log.open("w") as output, subprocess.Popen(command, stdout=output) as process:
        try:
            await_port(port, process)
            urls = [url.replace(address, f"127.0.0.1:{port}") for url in site.urls("open")]
            yield urls, statuses
        finally:
            process.terminate()
