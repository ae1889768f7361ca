"""The same list tomorrow: changed files and renewed URLs."""

import os

import pytest

from letup.fetch import download
from tests.fetch.servers import causes, counts, echo, files_in
from tests.rig.nginx import nginx
from tests.rig.scripted import cut, reply, scripted

DATE = "Tue, 04 Mar 2025 09:05:00 GMT"


def test_refresh_replaces_only_what_has_changed(out):
    with nginx(files=5) as site:
        download(site.urls("open"), out)
        (site.home / "files" / "3.jpg").write_bytes(b"\0new")
        assert counts(download(site.urls("open"), out)) == (0, 5, 0, 0)
        summary = download(site.urls("open"), out, refresh=True)
        assert (counts(summary), summary.bytes) == ((1, 4, 0, 5), 4)
        assert download(site.urls("open"), out, refresh=True).bytes == 0
    assert files_in(out)["3.jpg"] == b"\0new"


@pytest.mark.parametrize(
    ("headers", "asked"),
    [
        ({"ETag": 'W/"1"', "Last-Modified": DATE}, {"If-None-Match": 'W/"1"'}),
        ({"Last-Modified": DATE}, {"If-Modified-Since": DATE}),
        ({"Last-Modified": DATE, "Date": DATE}, {}),
        ({}, {}),
    ],
)
def test_refresh_asks_with_what_it_has_and_leaves_an_identical_file_alone(out, headers, asked):
    with scripted(reply(200, headers, b"same")) as server:
        download([f"{server.url}/a"], out)
        os.utime(out / "a", (1, 1))
        assert counts(download([f"{server.url}/a"], out, refresh=True)) == (0, 1, 0, 1)
    assert {n: v for n, v in server.seen[1].headers.items() if n.startswith("If-")} == asked
    assert (out / "a").stat().st_mtime == 1


def test_a_validator_is_not_sent_to_another_resource(out):
    def file(handler):
        fresh = handler.headers["If-None-Match"] == '"1"'
        reply(304 if fresh else 200, {"ETag": '"1"'}, b"" if fresh else handler.path.encode())(
            handler
        )

    steps = [
        step
        for to in ("/v1?s=1", "/v1?s=2", "/v2")
        for step in (reply(302, {"Location": to}), file)
    ]
    with scripted(*steps) as server:
        runs = [download([f"{server.url}/latest"], out, refresh=True) for _ in range(3)]
    assert [run.downloaded for run in runs] == [1, 0, 1]
    assert files_in(out) == {"latest": b"/v2"}


@pytest.mark.parametrize("step", [404, cut(bytes(100)), reply(200, body=b"<html>")], ids=range(3))
def test_a_refresh_that_fails_keeps_the_old_file(out, step):
    with scripted(echo, step) as server:
        download([f"{server.url}/a.jpg"], out)
        assert download([f"{server.url}/a.jpg"], out, refresh=True, retries=0).failed == 1
        assert download([f"{server.url}/a.jpg"], out).skipped == 1
    assert files_in(out) == {"a.jpg": b"/a.jpg"}


def signed(server, signature):
    return [
        {"url": f"{server.url}/{sku}/a.txt?sig={signature}", "SKU": sku, "name": f"{sku}.txt"}
        for sku in (1, 2)
    ]


@pytest.mark.parametrize("name", [None, "{stem}{ext}"])
def test_rows_with_an_id_are_not_fetched_again_when_their_urls_are_renewed(out, name):
    with scripted(echo) as server:
        download(signed(server, "old"), out, name=name)
        before = files_in(out)
        for signature in ("old", "new", "newer"):
            rows = signed(server, signature)[::-1]
            assert counts(download(rows, out, id="sku", name=name)) == (0, 2, 0, 0)
    assert files_in(out) == before


@pytest.mark.parametrize("options", [{"id": "name"}, {"id": "sku", "adopt": True}])
def test_an_id_can_be_brought_in_after_the_urls_were_renewed(out, options):
    with scripted(echo) as server:
        download(signed(server, "old"), out)
        assert counts(download(signed(server, "new"), out, **options)) == (0, 2, 0, 0)


def test_a_renewed_url_that_names_its_file_gets_a_warning_that_names_the_flag(out, caplog):
    with scripted(echo) as server:
        for signature in ("old", "new"):
            download([f"{server.url}/a.txt?sig={signature}"], out)
    [warning] = caplog.messages
    assert "line 1 is saved as a-" in warning
    assert "--id COLUMN" in warning


@pytest.mark.parametrize("name", [None, "{sku}{ext}"])
def test_a_given_name_that_holds_another_url_s_file_fails_until_that_is_deleted(out, name):
    with scripted(echo) as server:
        download(signed(server, "old"), out, name=name)
        before = files_in(out)
        summary = download(signed(server, "new"), out, name=name, overwrite=True)
        assert (counts(summary), files_in(out)) == ((0, 0, 2, 0), before)
        assert "delete that file, or see --id" in causes(summary)[0]
        (out / "1.txt").unlink()
        assert counts(download(signed(server, "new"), out, name=name)) == (1, 0, 1, 1)
        assert counts(download(signed(server, "new"), out, name=name)) == (0, 1, 1, 0)
    assert files_in(out) == before | {"1.txt": b"/1/a.txt?sig=new"}


def test_rows_of_one_list_with_one_given_name_are_both_kept_by_a_resumed_run(out):
    with scripted(echo) as server:
        rows = [{"url": f"{server.url}/{number}", "name": "a.txt"} for number in (1, 2)]
        download(rows[:1], out)
        assert counts(download(rows, out)) == (1, 1, 0, 1)


def test_an_id_that_is_missing_or_stands_for_two_urls_fails_its_row(out):
    with scripted(echo) as server:
        pairs = [("a", 1), ("a", 1), ("b", 1), ("c", "")]
        summary = download(
            [{"url": f"{server.url}/{p}", "id": id} for p, id in pairs], out, id="id"
        )
    assert counts(summary) == (1, 1, 2, 1)
    assert causes(summary) == [
        "an earlier row has the same id, and another URL",
        "no value in the id column 'id'",
    ]


def test_an_id_is_the_same_when_an_export_writes_it_as_a_float(out):
    with scripted(echo) as server:
        for turn, identity in enumerate([7, 7.0, "7.0", "7"]):
            download([{"id": identity, "url": f"{server.url}/a?signature={turn}"}], out, id="id")
    assert len(server.seen) == 1
