"""Real nginx, HAProxy and Varnish, each in front of a test's server, with a short time limit."""

import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.rig.nginx import nginx
from tests.rig.programs import await_port, free_port, program

# A maintenance page as operators write it, which also stands in for a failure after the work.
_NGINX = """
location / {{
  proxy_pass http://{address};
  proxy_read_timeout {milliseconds}ms;
  error_page 502 =503 @page;
  error_page 504 =503 @json;
}}
location @page {{ add_header Retry-After 0 always; return 503; }}
location @json {{
  default_type application/json;
  add_header Retry-After 0 always;
  return 503 '{{"message": "Back soon"}}';
}}
"""
_HAPROXY = """
defaults
  mode http
  timeout connect 5s
  timeout client 60s
  timeout server {milliseconds}ms
listen gateway
  bind 127.0.0.1:{port}
  server service {address}
"""


@contextmanager
def _running(command, port):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, **quiet) as process:
        try:
            await_port(port, process, seconds=60)
            yield f"http://127.0.0.1:{port}"
        finally:
            process.terminate()


@contextmanager
def behind_nginx(address, seconds):
    with nginx(
        files=0, server=_NGINX.format(address=address, milliseconds=int(seconds * 1000))
    ) as site:
        yield site.url


@contextmanager
def behind_haproxy(address, seconds):
    with tempfile.TemporaryDirectory() as folder:
        port, settings = free_port(), Path(folder, "haproxy.cfg")
        settings.write_text(
            _HAPROXY.format(port=port, address=address, milliseconds=int(seconds * 1000))
        )
        with _running([program("haproxy"), "-db", "-f", settings], port) as url:
            yield url


@contextmanager
def behind_varnish(address, seconds):
    with tempfile.TemporaryDirectory() as folder:
        port = free_port()
        command = [program("varnishd"), "-j", "none", "-F", "-n", folder, "-T", "none", "-l", "1m"]
        command += ["-a", f"127.0.0.1:{port}", "-b", address, "-p", f"first_byte_timeout={seconds}"]
        with _running(command, port) as url:
            yield url


GATEWAYS = {"nginx": behind_nginx, "HAProxy": behind_haproxy, "Varnish": behind_varnish}
