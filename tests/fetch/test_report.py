import csv
import hashlib
import json
import subprocess
import sys
import time

import pytest

from letup.fetch import download
from tests.fetch.servers import files_in, routes
from tests.rig.scripted import reply, scripted, stall


@pytest.fixture
def server():
    with scripted(routes(gone=404)) as running:
        yield running


def table(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return sorted(csv.DictReader(file), key=lambda row: row["line"])


def test_each_row_s_outcome_stands_beside_its_columns(out, tmp_path, server):
    listing, report = tmp_path / "list.csv", tmp_path / "report.jsonl"
    listing.write_text(f"sku,photo,status\n1,{server.url}/a,new\n2,{server.url}/gone,old\n3,?,\n")
    download(listing, out, report=report)
    rows = sorted(map(json.loads, report.read_text().splitlines()), key=lambda row: row["line"])
    assert list(rows[0]) == [
        *("url", "name", "outcome", "cause", "status", "bytes", "requests", "line"),
        *("list", "content_type", "final_url", "sku", "input_status"),
    ]
    assert {row.pop("list") for row in rows} == {str(listing)}
    assert [row.pop("content_type") for row in rows] == [None] * 3
    assert [row.pop("final_url") for row in rows] == [f"{server.url}/a", f"{server.url}/gone", None]
    assert [tuple(row.values()) for row in rows] == [
        (f"{server.url}/a", "a", "downloaded", None, 200, 2, 1, 2, "1", "new"),
        (f"{server.url}/gone", "gone", "failed", "HTTP 404 Not Found", 404, None, 1, 3, "2", "old"),
        ("?", None, "failed", "not an http or https URL", None, None, 0, 4, "3", ""),
    ]


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".jsonl"])
def test_a_report_is_a_list_for_the_same_files(out, tmp_path, server, suffix):
    paths = ["1/a.jpg", "2/a.jpg", "=x", "-y", "é,;", "gone", f"1/{'z' * 300}", f"2/{'z' * 300}"]
    rows = [{"url": f"{server.url}/{path}", "page": server.url, "note": "a\nb"} for path in paths]
    first, second = tmp_path / f"first{suffix}", tmp_path / f"second{suffix}"
    download(["bad", *rows], out, report=first)
    again = download(first, out, report=second)
    assert (again.downloaded, again.skipped, again.failed) == (0, 7, 2)
    assert "input_" not in second.read_text(encoding="utf-8")
    download(second, tmp_path / "elsewhere")
    assert files_in(tmp_path / "elsewhere") == files_in(out)


@pytest.mark.parametrize("suffix", [".csv", ".jsonl"])
@pytest.mark.parametrize(
    ("pattern", "columns", "name"),
    [
        ("{brand}/{name}", {"brand": "Acme"}, "Acme/a.jpg"),
        ("{name}{ext}", {"Name": "Blue mug"}, "Blue mug.jpg"),
        ("{name}", {"name": "mug.jpg"}, "mug.jpg"),
        ("{status}/{line}{ext}", {"status": "new", "line": "-x"}, "new/-x.jpg"),
    ],
)
def test_a_report_leads_to_the_same_names_with_its_pattern_or_without(
    out, tmp_path, server, suffix, pattern, columns, name
):
    first, second = tmp_path / f"first{suffix}", tmp_path / f"second{suffix}"
    download([{"url": f"{server.url}/a.jpg", **columns}], out, name=pattern, report=first)
    assert download(first, out, name=pattern, report=second).skipped == 1
    assert download(second, out, name=pattern).skipped == download(second, out).skipped == 1
    assert files_in(out).keys() == {name}


def test_a_data_frame_s_missing_values_are_missing(out, tmp_path, server):
    nan, report = float("nan"), tmp_path / "report.jsonl"
    download([{"url": f"{server.url}/a", "name": nan, "sha256": nan}], out, report=report)
    assert files_in(out) == {"a": b"/a"}
    assert json.loads(report.read_text())["sha256"] is None


def test_no_cell_is_a_formula_or_a_control_code(out, tmp_path, server):
    cells = ["=1+1", "+A1", "-A1", "@SUM(1)", " =1", "\t=1", "\x1b=1", "-1.5"]
    rows = [{"url": f"{server.url}/{n}", "=head": cell} for n, cell in enumerate(cells)]
    download([*rows, {"url": "=cmd", "late": [1]}], out, report=tmp_path / "report.csv")
    *found, last = table(tmp_path / "report.csv")
    guarded = ["'=1+1", "'+A1", "'-A1", "'@SUM(1)", "' =1", "'\t=1", "' =1", "-1.5"]
    assert [row["'=head"] for row in found] == guarded
    assert (last["url"], last["late"]) == ("'=cmd", "[1]")


@pytest.mark.parametrize("suffix", [".csv", ".jsonl"])
def test_rows_join_back_to_the_list_by_their_url(out, tmp_path, server, suffix):
    paths = ["a b", "Кошка", "c#part", "c#other", "d\u200f"]
    listed, report = (
        [f"HTTP{server.url[4:]}/{path}" for path in paths],
        tmp_path / f"report{suffix}",
    )
    assert download(listed, out, report=report).failed == 0
    rows = table(report) if suffix == ".csv" else map(json.loads, report.read_text().splitlines())
    assert {int(row["line"]): row["url"] for row in rows} == dict(enumerate(listed, 1))


def test_the_type_the_final_url_and_the_sha256_are_reported(out, tmp_path):
    moved, file = (
        reply(302, {"Location": "/b"}),
        reply(200, {"Content-Type": "Text/CSV; x=1"}, b"1"),
    )
    report, digest = tmp_path / "report.csv", hashlib.sha256(b"1").hexdigest()
    with scripted(routes(a=moved, b=file)) as server:
        download([f"{server.url}/b"], out)
        download([f"{server.url}/a", f"{server.url}/b"], out, report=report, sha256=True)
    found = [(r["outcome"], r["content_type"], r["final_url"], r["sha256"]) for r in table(report)]
    assert found == [
        ("downloaded", "text/csv", f"{server.url}/b", digest),
        ("skipped", "text/csv", "", digest),
    ]


def test_a_column_that_appears_late_widens_the_rows_before_it(out, tmp_path):
    rows = [{"url": "bad", "note": "a\r\nb"}] * 1500 + [{"url": "bad", "late": 1}]
    download(rows, out, report=tmp_path / "report.csv", column="url")
    found = table(tmp_path / "report.csv")
    assert {(row["note"], row["late"]) for row in found} == {("a \nb", ""), ("", "1")}
    assert len(found) == len(rows)


def test_a_kill_leaves_the_rows_that_have_ended_and_the_report_before(out, tmp_path):
    report, previous = tmp_path / "report.csv", tmp_path / "report.csv.previous"
    report.write_text("an earlier report")
    with scripted(routes(held=stall)) as server:
        urls = [f"{server.url}/a", f"{server.url}/held"]
        command = [sys.executable, "-m", "letup", "fetch", *urls, "-o", out, "--report", report]
        with subprocess.Popen(command) as process:
            while not (previous.exists() and report.exists() and report.stat().st_size):
                time.sleep(0.01)
            process.kill()
        assert [(row["url"], row["outcome"]) for row in table(report)] == [(urls[0], "downloaded")]
        assert previous.read_text() == "an earlier report"
        download(urls[:1], out, report=report)
    assert not previous.exists()
