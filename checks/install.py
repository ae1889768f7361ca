"""Installs letup into an empty environment, and uses it there as a newcomer would.

The argument is anything that pip can install, such as a wheel or a git+file:// URL.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import threading
import venv
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from checks.tutorial import follow
from tests.rig.proxy import proxy
from tests.rig.scripted import reply, scripted

PINS = Path(__file__).parents[1] / "pins" / "dev.txt"


class Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *_: object) -> None:
        pass


def check(source: str, home: Path) -> None:
    venv.create(home / "env", with_pip=True)
    programs = home / "env" / ("Scripts" if os.name == "nt" else "bin")
    install = [programs / "python", "-m", "pip", "install", "--quiet", "--constraint", PINS]
    install.append("--disable-pip-version-check")
    subprocess.run([*install, source], check=True)

    commands_run = set()

    def letup(command: str) -> str:
        print("letup", command, flush=True)
        commands_run.add(command.split()[0])
        return subprocess.check_output(
            [programs / "letup", *command.split()],
            cwd=home,
            env=os.environ | {"no_proxy": "*"},
            encoding="utf-8",
            timeout=120,
        )

    assert "500" in letup("demo")
    plan = json.loads(letup("plan --initial 1s --cap 30s --retries 6 --json"))
    assert plan["total"]["max"] == 61
    assert "def fetch_with_retry" in letup("plan --preset interactive --code python")
    assert json.loads(letup("tune --outage 30s --within 5min --json"))["survives_outage"] >= 0.99
    letup("page -o page.html")
    letup("simulate herd --clients 200 -o report.html")
    for page in ("page.html", "report.html"):
        assert "<script" in (home / page).read_text(encoding="utf-8")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Quiet, directory=str(home))) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        letup(f"fetch http://127.0.0.1:{server.server_port}/page.html -o files --store limits.db")
        server.shutdown()
    assert (home / "files/page.html").read_bytes() == (home / "page.html").read_bytes()
    assert f":{server.server_port}" in letup("status --store limits.db")
    (home / "rows.csv").write_text("id\n7\n")
    with scripted(429, reply(200, body=b'{"label": "good"}')) as api:
        letup(
            f"send rows.csv --url {api.url}/{{{{id}}}} --method GET --pick label=label -o out.csv"
        )
    assert (home / "out.csv").read_text(encoding="utf-8").splitlines()[1] == "7,good,200,"
    put = "from letup.jobs import Queue; Queue('jobs.db').put({'order': 1})"
    subprocess.run([programs / "python", "-c", put], cwd=home, check=True)
    assert json.loads(letup("jobs jobs.db --json"))["counts"]["waiting"] == 1
    [package] = home.glob("env/**/site-packages/letup")
    assert (package / "py.typed").exists()
    assert list(package.glob("store/redis/lua/*.lua"))
    # pip keeps the letup that is there, and adds only the extra's packages.
    subprocess.run([*install, "letup[proxy]", "httpx"], check=True)
    with (
        scripted(429, reply(200, body=b"answer")) as api,
        proxy(api.url, python=[programs / "python"]) as running,
    ):
        assert (running.get(), len(api.seen)) == (b"answer", 2)
        assert running.stop() == 0
    listed = re.findall(r"(?m)^  ([a-z]+) ", letup("--help").partition("Commands:")[2])
    assert {*listed, "--help"} == {*commands_run, "proxy"}
    (home / "tutorial").mkdir()
    follow(programs, home / "tutorial")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        check(sys.argv[1], Path(folder))
