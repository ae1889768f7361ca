"""Runs each command on a Windows Python with the Windows wheels, under Wine.

It needs Wine (Debian: wine and wine64) and micromamba, which installs conda-forge's Python for
Windows. Everything is kept under build/windows. The servers run on this machine's own side.
"""

import gzip
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import openpyxl
import pyarrow
from pyarrow import parquet

from letup.jobs import Queue
from tests.fetch.servers import TAG, content, echo, files_in, ranged, routes
from tests.rig.nginx import nginx
from tests.rig.programs import program
from tests.rig.proxy import proxy, until
from tests.rig.redis import redis_server
from tests.rig.scripted import refusing, reply, scripted, self_signed, stall

ROOT = Path(__file__).parents[1]
HOME = ROOT / "build" / "windows"
PYTHON = "3.12"
ENVIRONMENT = {
    "PATH": os.environ["PATH"],
    "HOME": str(HOME),
    "LANG": "C.UTF-8",
    "WINEPREFIX": str(HOME / "wine"),
    "WINEDEBUG": "-all",
    # Wine would offer to download .NET and a browser, and its WMI crashes `platform.system()`.
    "WINEDLLOVERRIDES": "mscoree,mshtml,wbemprox=",
    "PYTHONPATH": f"Z:{HOME}/packages",
}


def install() -> None:
    if not (HOME / "python" / "python.exe").exists():
        create = [
            program("micromamba"),
            "create",
            "-qy",
            "--platform",
            "win-64",
            "-c",
            "conda-forge",
        ]
        subprocess.run([*create, "-p", HOME / "python", f"python={PYTHON}"], check=True)
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--upgrade", "--only-binary", ":all:"]
    pip += ["--platform", "win_amd64", "--python-version", PYTHON, "--target", HOME / "packages"]
    subprocess.run(
        [*pip, "-c", ROOT / "pins" / "dev.txt", f"{ROOT}[parquet,proxy,redis,xlsx]"], check=True
    )
    # Wine 8 lacks the form of certificate check that libcurl uses on Windows 8 and later.
    subprocess.run([program("wine"), "winecfg", "-v", "win7"], env=ENVIRONMENT, check=True)


def start(command: str, folder: Path) -> subprocess.Popen[str]:
    print("letup", command, flush=True)
    return subprocess.Popen(
        [program("wine"), HOME / "python" / "python.exe", "-m", "letup", *command.split()],
        cwd=folder,
        env=ENVIRONMENT,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="cp1252",
    )


def letup(command: str, folder: Path, status: int = 0, stdin: str = "") -> str:
    process = start(command, folder)
    output, _ = process.communicate(stdin, timeout=120)
    assert process.returncode == status, output
    return output


def check_commands(folder: Path) -> None:
    assert "500 of 500" in letup("demo -o images", folder)
    with scripted(routes(png=reply(200, body=(folder / "images/001.png").read_bytes()))) as server:
        output = letup(
            f"fetch {server.url}/png {server.url}/text -o typed --expect image/png", folder, 1
        )
        assert "1 file downloaded to typed, 1 failed" in output, output
    plan = letup("plan --initial 1s --cap 30s --retries 6 --json", folder)
    assert json.loads(plan)["total"]["max"] == 61
    assert "attempt" in letup("plan --preset interactive", folder)
    assert json.loads(letup("tune --outage 30s --within 5min --json", folder))["survives_outage"]
    letup("page -o page.html", folder)
    letup("simulate herd --clients 200 -o report.html", folder)
    for page in ("page.html", "report.html"):
        assert "<script" in (folder / page).read_text(encoding="utf-8")
    assert "Register-ArgumentCompleter" in letup("--show-completion", folder)
    with redis_server() as store, scripted(echo) as server:
        letup(f"fetch {server.url}/a -o shared --store {store.url}", folder)
        assert server.url in letup(f"status --store {store.url}", folder)


def check_https(folder: Path) -> None:
    pem = self_signed(folder)
    rules = f"ssl_certificate {pem}; ssl_certificate_key {pem};"
    with nginx(files=50, listen="ssl http2", server=rules) as site:
        urls = "\n".join(site.urls("open"))
        assert "the certificate is not trusted" in letup("fetch - -o tls", folder, 1, urls)
        letup(f"fetch - -o tls --cacert {pem.name}", folder, stdin=urls)
        assert files_in(folder / "tls") == {f"{n}.jpg": site.content(n) for n in range(site.files)}
        (site.home / "files" / "7.jpg").write_bytes(b"\0new")
        output = letup(f"fetch - -o tls --cacert {pem.name} --refresh", folder, stdin=urls)
        assert "1 file downloaded to tls, 49 skipped" in output
        other = site.url.replace("127.0.0.1", "localhost")
        assert "another host" in letup(f"fetch {other} -o tls --cacert {pem.name}", folder, 1)


def check_lists(folder: Path) -> None:
    packed = reply(200, {"Content-Encoding": "gzip"}, gzip.compress(b"a\r\nb\n"))
    with scripted(routes(packed=packed)) as server, refusing() as dead:
        rows = f"url,name\n{server.url}/1,Кошка/a:b.txt\n{server.url}/packed,CON\n{dead}/2,dead"
        (folder / "list.csv").write_text(rows, encoding="cp1251")
        parquet.write_table(pyarrow.table({"url": [f"{server.url}/p"]}), folder / "list.parquet")
        book = openpyxl.Workbook()
        book.worksheets[0].append([f"{server.url}/x"])
        book.save(folder / "list.xlsx")
        for _ in range(2):
            flags = "-o lists --encoding cp1251 --report report.csv --sha256"
            output = letup(f"fetch list.csv list.xlsx list.parquet {flags}", folder, 1)
            assert "1 failed: gave up on its origin" in output, output
    saved = {"Кошка/a_b.txt": b"/1", "_CON": b"a\r\nb\n", "p": b"/p", "x": b"/x"}
    assert files_in(folder / "lists") == saved
    assert (folder / "report.csv").read_bytes().count(b"already downloaded") == len(saved)


def check_resume(folder: Path) -> None:
    body = content(500_000)

    def held_halfway(handler):
        handler.send(200, {"Content-Length": len(body), "ETag": TAG}, body[:300_000])
        stall(handler)

    with scripted(held_halfway, ranged(body)) as server:
        with start(command := f"fetch {server.url}/a -o resumed --json", folder) as process:
            while not any(part.stat().st_size for part in folder.glob("resumed/.letup/parts/*")):
                assert process.poll() is None
                time.sleep(0.05)
            assert "another letup fetch is using" in letup(command, folder, 2)
            process.send_signal(signal.SIGKILL)
        assert json.loads(letup(command, folder))["bytes"] < len(body)
    assert files_in(folder / "resumed") == {"a": body}


def check_send(folder: Path) -> None:
    bodies = [{"name": f"Кошка {number}"} for number in range(20)]
    lines = "".join(json.dumps(body, ensure_ascii=False) + "\r\n" for body in bodies)
    (folder / "requests.jsonl").write_bytes(lines.encode())
    with scripted(429, reply(200, body=b"{}")) as server:
        for _ in range(2):
            letup(f"send requests.jsonl -o results.jsonl --url {server.url}", folder)
    sent = [json.loads(seen.body)["name"] for seen in server.seen[1:]]
    assert sorted(sent) == sorted(body["name"] for body in bodies)
    assert len((folder / "results.jsonl").read_bytes().splitlines()) == len(bodies)


def check_table(folder: Path) -> None:
    def shout(handler):
        answer = {"label": json.loads(handler.seen.body)["text"].upper()}
        reply(200, body=json.dumps(answer).encode())(handler)

    (folder / "rows.csv").write_bytes("text\r\nb\r\nc\r\nžluť\r\n".encode("utf-8-sig"))
    (folder / "body.json").write_text('{"text": "{{text}}"}')
    with scripted(429, shout) as server:
        command = f"send rows.csv --url {server.url} --body body.json --pick label=label"
        assert "3 requests" in letup(f"{command} --dry-run -o out.csv", folder)
        for flags in ("--limit 1 -o out.csv", "-o out.csv", "-o out.xlsx", "-o out.parquet"):
            letup(f"{command} {flags}", folder)
    assert len(server.seen) == 4
    labels = ["B", "C", "ŽLUŤ"]
    rows = (folder / "out.csv").read_text(encoding="utf-8").splitlines()[1:]
    assert [row.split(",")[1] for row in rows] == labels
    assert [
        it.value for it in openpyxl.load_workbook(folder / "out.xlsx").active["B"][1:]
    ] == labels
    assert parquet.read_table(folder / "out.parquet")["label"].to_pylist() == labels


def check_proxy(folder: Path) -> None:
    # Under Wine, Python starts only if its standard streams are pipes.
    piped = ["bash", "-c", 'exec "$@" < <(true) > >(cat) 2>&1', "bash"]
    python = [*piped, program("wine"), HOME / "python" / "python.exe"]
    with nginx(files=60, rate=20, burst=4) as site:
        for flags in ((), ("--quota", "requests=1000/day")):  # a quota is kept in a file
            print("letup proxy", *flags, flush=True)
            with proxy(site.url, *flags, env=ENVIRONMENT, python=python) as running:
                paths = [it.removeprefix(site.url) for it in site.urls("rate")]
                with ThreadPoolExecutor(4) as callers:
                    bodies = list(callers.map(running.get, paths))
                assert bodies == [*map(site.content, range(site.files))]
                assert running.status()["answered"] == site.files
                running.process.send_signal(signal.SIGINT)  # Wine makes it a Ctrl-C
                assert running.process.wait(30) == 0, running.log()
                until(lambda: "stopped after 60 requests" in running.log())


def check_store_file(folder: Path) -> None:
    with nginx(files=30, rate=20, burst=4) as site:
        (folder / "list.txt").write_text("\n".join(site.urls("rate")))
        command = "fetch list.txt --store limits.db --rate 20 --no-adaptive -o"
        for process in [start(f"{command} {name}", folder) for name in ("one", "other")]:
            output, _ = process.communicate(timeout=120)
            assert process.returncode == 0, output
        assert site.statuses() == {200: 60}
    assert site.url in letup(f"status --store Z:{folder / 'limits.db'}", folder)


def check_jobs(folder: Path) -> None:
    with closing(Queue(folder / "jobs.db")) as queue:
        queue.put({"order": 17}, key="order-17")
    assert "order-17" in letup("jobs jobs.db --state waiting", folder)
    letup("jobs jobs.db --state waiting --purge", folder)
    assert "order-17" not in letup("jobs jobs.db --state waiting", folder)


if __name__ == "__main__":
    HOME.mkdir(parents=True, exist_ok=True)
    install()
    batches = (check_https, check_lists, check_resume, check_send, check_table)
    for check in (*batches, check_proxy, check_store_file, check_jobs, check_commands):
        with tempfile.TemporaryDirectory() as scratch:
            check(Path(scratch))
    print("Every command works under Wine.")
