import json
import os
import re
import subprocess
import sys
import threading
from contextlib import suppress

import pytest

from letup.fetch import download
from tests.fetch.servers import files_in, routes
from tests.rig.nginx import nginx
from tests.rig.programs import letup
from tests.rig.redis import redis_server
from tests.rig.scripted import reply, scripted


def fetch(urls, out, *flags):
    return letup("fetch", "-", "-o", out, *flags, input="\n".join(urls))


def all_of(site):
    return {f"{number}.jpg": site.content(number) for number in range(site.files)}


def test_a_given_rate_brings_every_file_with_hardly_a_429(out):
    with nginx(burst=50) as site:  # requests pile up whenever nginx has to wait for a processor
        done = fetch(site.urls("rate"), out, "--rate", "100/s", "--json")
        statuses = site.statuses()
    assert (done.returncode, files_in(out)) == (0, all_of(site))
    assert statuses[429] < statuses.total() / 100
    result = json.loads(done.stdout)
    assert result.pop("seconds") > 4.9
    assert result == {
        "limits": {},
        "limit_flags": {},
        "downloaded": 500,
        "skipped": 0,
        "failed": 0,
        "bytes": 10_000_000,
        "requests": statuses.total(),
        "throttled": statuses[429],
    }
    lines = done.stderr.splitlines()
    assert re.match(r"\d+ of 500 files, [\d.]+ .B/s, .* left; http://127\S+ limit ", lines[0])
    assert all(line.isprintable() for line in lines)


def test_with_no_flags_every_file_comes_from_a_flaky_server(out):
    with nginx() as site:
        done = fetch(site.urls("flaky"), out)
        assert site.statuses()[503] > 50
    assert (done.returncode, files_in(out)) == (0, all_of(site))


def test_lists_and_urls_mix(site, out, tmp_path):
    urls = site.urls("open")
    (tmp_path / "a.txt").write_text("\n".join(urls[:30]))
    (tmp_path / "b.json").write_text(json.dumps(urls[31:]))
    done = letup("fetch", "a.txt", urls[30], "b.json", "-o", "out", cwd=tmp_path)
    assert done.stdout.startswith("60 files downloaded to out\n120 kB in ")
    assert files_in(out) == all_of(site)


def test_failures_are_grouped_by_cause_and_shown_as_plain_text(out):
    with scripted(routes(gone=404, odd=reply(302, {"Location": "\x1b[2J:"}))) as server:
        urls = [f"{server.url}/gone/{number}?token=x" for number in range(5)]
        done = fetch([*urls, f"{server.url}/odd", "\x1b]0;hi\x07"], out, "--concurrency", 1)
    assert done.returncode == 1
    assert f"5 failed: HTTP 404 Not Found\n  stdin:1  {server.url}/gone/0?...\n" in done.stdout
    assert "  and 2 more\n" in done.stdout
    assert "1 failed: not an http or https URL\n  stdin:7  \\x1b]0;hi\\x07\n" in done.stdout
    assert "\x1b" not in done.stdout + done.stderr


def test_a_list_that_breaks_off_keeps_its_valid_rows(site, out):
    done = fetch([json.dumps(site.urls("open"))[:-9]], out)
    assert (done.returncode, len(files_in(out))) == (1, 59)
    assert "the rest of the list cannot be read" in done.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("list.csv missing.txt -o out", "cannot read missing.txt: No such file"),
        (". -o out", "cannot read .: "),
        ("list.csv -o list.csv/out", "cannot write in list.csv/out"),
        ("list.csv -o out --report list.csv", "would overwrite the list"),
        ("list.csv -o out --report out/../list.csv", "would overwrite the list"),
        ("list.csv -o a/b --report a/b/../../list.csv", "would overwrite the list"),
        ("list.csv -o out --encoding base64", "encoding is 'base64'"),
        ("list.csv -o out --expect jpeg", "expect is 'jpeg'"),
        ("list.csv -o out --id sku", "a column that the list lacks"),
        ("list.csv -o out --sha256", "give a report too"),
        ("list.csv -o out --report out.xlsx", "end it in .csv or .jsonl"),
        ("list.csv -o out --name {sku}", "name uses {sku}, which the list lacks"),
        ("list.csv -o out --shard 0/2", "shard is '0/2'"),
        ("list.csv -o out --max-size big", "max_size is 'big'"),
        ("list.csv -o out -H secret", "header 1 is not of the form"),
        ("list.csv -o out --store nonsense", "store"),
    ],
)
def test_a_mistake_gets_one_line_and_touches_nothing(site, tmp_path, arguments, message):
    listing = f"url\n{site.urls('open')[0]}\n"
    (tmp_path / "list.csv").write_text(listing)
    done = letup("fetch", *arguments.split(), cwd=tmp_path)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert message in done.stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == [listing]


def test_a_report_does_not_overwrite_the_list_on_stdin(site, out, tmp_path):
    listing = tmp_path / "list.csv"
    listing.write_text(url := site.urls("open")[0])
    command = [sys.executable, "-m", "letup", "fetch", "-", "-o", out, "--report", listing]
    with listing.open() as stdin:
        done = subprocess.run(command, stdin=stdin, capture_output=True, text=True, check=False)
    assert (done.returncode, listing.read_text()) == (2, url)
    assert "would overwrite the list on stdin" in done.stderr


def test_the_report_that_a_kill_left_is_not_deleted_when_it_is_the_list(site, out, tmp_path):
    (listing := tmp_path / "report.csv.previous").write_text(site.urls("open")[0])
    with pytest.raises(ValueError, match="would overwrite the list"):
        download(listing, out, report=tmp_path / "report.csv")
    assert listing.exists()


def test_shards_with_one_store_keep_to_one_rate(tmp_path):
    with nginx(files=90, size=10) as site, redis_server() as store:
        (tmp_path / "list").write_text("\n".join(site.urls("open")))
        command = [sys.executable, "-m", "letup", "fetch", "list", "--rate", "50/s"]
        shards = [
            subprocess.Popen(
                [*command, "-o", share, "--shard", f"{share}/3", "--store", store.url], cwd=tmp_path
            )
            for share in "123"
        ]
        assert [shard.wait() for shard in shards] == [0, 0, 0]
        times = [request.began for request in site.requests()]
        assert store.scripts_run() >= 90
    assert len(times) == 90
    assert max(times) - min(times) > 1.5
    assert {n: b for share in "123" for n, b in files_in(tmp_path / share).items()} == all_of(site)


@pytest.mark.skipif(os.name != "posix", reason="sets a resource limit")
def test_a_low_limit_on_open_files_still_allows_several_requests_at_once(out):
    together = threading.Barrier(6, timeout=20)

    def in_groups(handler):
        together.wait()
        reply(200, body=bytes(300_000))(handler)

    with scripted(in_groups) as server:
        command = [sys.executable, "-m", "letup", "fetch", "-o", out, "--no-adaptive"]
        command += [f"{server.url}/{number}" for number in range(60)]
        subprocess.run(["sh", "-c", 'ulimit -n 40 && exec "$@"', "sh", *command], check=True)
    assert len(server.seen) == len(files_in(out)) == 60


def test_a_terminal_gets_a_live_display(out):
    pty = pytest.importorskip("pty")
    ours, theirs = pty.openpty()
    with nginx(files=20) as site, os.fdopen(ours, "rb", buffering=0) as screen:
        command = [sys.executable, "-m", "letup", "fetch", *site.urls("open"), "--rate", "25/s"]
        environment = os.environ | {"TERM": "xterm", "COLUMNS": "80"}
        with subprocess.Popen([*command, "-o", out], stderr=theirs, env=environment) as process:
            os.close(theirs)
            shown = b""
            with suppress(OSError):
                while piece := screen.read(4096):
                    shown += piece
    assert process.returncode == 0
    assert re.search(rb"of 20 files.*B/s.*left.*in flight.*limit 25/s", shown, re.S)
    assert shown.count(b"\x1b[?25l") == shown.count(b"\x1b[?25h") == 1  # the cursor is back


def test_the_demo_brings_real_images_where_all_at_once_does_not(out):
    from PIL import Image

    done = letup("demo", "-o", out)
    assert done.returncode == 0
    at_once, with_letup = map(int, re.findall(r"(\d+) of 500", done.stdout))
    assert at_once < with_letup == 500
    assert len({Image.open(path).convert("RGB").tobytes() for path in out.glob("*.png")}) == 500
