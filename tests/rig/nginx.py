"""A real nginx that serves one set of files under several kinds of limit and fault."""

import random
import subprocess
import tempfile
from collections import Counter
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from tests.rig.programs import await_port, free_port, program


class Request(NamedTuple):
    began: float
    ended: float
    status: int
    sent: int
    path: str


class Site:
    """The running server. Files are named 0.jpg, 1.jpg and so on, under every route."""

    def __init__(self, home, url, files, size):
        self.home, self.url, self.files, self.size = home, url, files, size

    def content(self, number):
        return random.Random(f"file {number}").randbytes(self.size)

    def urls(self, route):
        return [f"{self.url}/{route}/{number}.jpg" for number in range(self.files)]

    def go_down(self):
        (self.home / "down").touch()

    def come_back(self):
        (self.home / "down").unlink()

    def requests(self):
        """Every finished request, timed by the wall clock."""
        found = []
        for line in (self.home / "requests.tsv").read_text().splitlines():
            ended, took, status, sent, path = line.split("\t")
            began = float(ended) - float(took)
            found.append(Request(began, float(ended), int(status), int(sent), path))
        return found

    def statuses(self):
        return Counter(request.status for request in self.requests())


def _routes(home, burst, conns, speed):
    paced = f"limit_req zone=pace burst={burst} nodelay;" if burst else "limit_req zone=pace;"
    # Small unbuffered writes make limit_rate bite on a small file, so that transfers overlap.
    slowed = (
        f"limit_rate {speed}; postpone_output 0; "
        "sendfile off; sendfile_max_chunk 4k; output_buffers 1 4k;"
    )
    return {
        "open": "",
        "rate": paced,
        "after": f"{paced} add_header Retry-After $pause always;",
        "conn": f"limit_conn slots {conns}; {slowed}",
        "flaky": "if ($fault) { return 503; }",
        "down": f"if (-f {home}/down) {{ return 503; }}",
    }


def _configuration(home, listen, routes, rate, flaky, server, status):
    scratch = ("client_body", "fastcgi", "proxy", "scgi", "uwsgi")
    http = [
        *(f"{kind}_temp_path {home}/scratch;" for kind in scratch),
        r"log_format tsv '$msec\t$request_time\t$status\t$body_bytes_sent\t$uri';",
        f"access_log {home}/requests.tsv tsv;",
        "sendfile on;",
        "keepalive_requests 10000000;",
        "default_type image/jpeg;",
        *(f"{name}_status {status};" for name in ("limit_req", "limit_conn") if status != 503),
        f"limit_req_zone $server_port zone=pace:64k rate={rate}r/s;",
        "limit_conn_zone $server_port zone=slots:64k;",
        "map $status $pause { 429 1; }",
        # Drawn from the request's place in its connection, not from nginx's own random source.
        f'split_clients "$uri $connection $connection_requests" $fault {{ {flaky}% 1; * ""; }}',
        f"server {{ listen {listen} backlog=4096; {server}",
        *(f"location /{name}/ {{ alias {home}/files/; {rule} }}" for name, rule in routes.items()),
        "}",
    ]
    top = ["master_process off;", "daemon off;", f"pid {home}/nginx.pid;"]
    return "\n".join([*top, "events { worker_connections 4096; }", "http {", *http, "}"])


@contextmanager
def nginx(
    *,
    files=500,
    size=20_000,
    rate=100,
    burst=10,
    conns=8,
    speed=200_000,
    flaky=20,
    status=429,
    server="",
    listen="",
):
    """Starts nginx on a free loopback port, with these routes:

    /open/   no limit
    /rate/   429 beyond `rate` a second, with a bucket of `burst`
    /after/  the same, with Retry-After: 1
    /conn/   429 beyond `conns` transfers, each at `speed` bytes a second
    /flaky/  503 for `flaky` percent of requests
    /down/   503 between go_down() and come_back()

    With `status=503`, the limits are left to answer as nginx ships.
    `server` adds directives to the server block, and `listen` options such as "ssl" to its port.
    """
    executable = program("nginx")
    with tempfile.TemporaryDirectory(prefix="letup-nginx-") as folder:
        home, port = Path(folder), free_port()
        site = Site(
            home, f"{'https' if 'ssl' in listen else 'http'}://127.0.0.1:{port}", files, size
        )
        (home / "files").mkdir()
        for number in range(files):
            (home / "files" / f"{number}.jpg").write_bytes(site.content(number))
        routes = _routes(home, burst, conns, speed)
        address = f"127.0.0.1:{port} {listen}"
        text = _configuration(home, address, routes, rate, flaky, server, status)
        (home / "nginx.conf").write_text(f"error_log {home}/errors.log crit;\n{text}")
        command = [executable, "-c", home / "nginx.conf", "-e", home / "errors.log"]
        with subprocess.Popen(command) as process:
            try:
                await_port(port, process)
                yield site
            finally:
                process.terminate()
