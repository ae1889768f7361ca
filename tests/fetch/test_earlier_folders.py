"""Folders that earlier releases wrote open whole. The samples are never to be made again."""

import hashlib
import shutil
from pathlib import Path

import pytest

from letup.fetch import download
from tests.fetch.servers import TAG, counts, echo, files_in, ranged, ranges_asked
from tests.rig.scripted import scripted

HOST = "http://files.invalid"
CUT = b"0123456789" * 10
SUMMED = {"url": f"{HOST}/sum.txt", "md5": hashlib.md5(f"{HOST}/sum.txt".encode()).hexdigest()}
OF_0_1, OF_0_2 = "format-1", "format-1-with-versions"
LATER = ["format-2", "format-3", "format-4"]


def opened(sample, out):
    shutil.copytree(Path(__file__).parent / "folders" / sample, out)
    return files_in(out)


@pytest.mark.parametrize(
    ("sample", "third"),
    [(OF_0_1, "1/B%20c.txt"), *((it, "adopted.txt") for it in [OF_0_2, *LATER])],
)
def test_files_failures_and_parts_are_all_known(out, monkeypatch, sample, third):
    before = opened(sample, out)
    listed = [f"{HOST}/{path}" for path in ("cut", "gone", third, "2/a.txt", "1/a.txt")]
    with scripted(ranged(CUT)) as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        assert counts(download(listed, out, skip_permanent=True)) == (1, 4, 0, 1)
        assert counts(download(listed, out, skip_permanent=True)) == (0, 5, 0, 0)
    assert ranges_asked(proxy) == ["bytes=40-"]
    assert files_in(out) == before | {"cut": CUT}


@pytest.mark.parametrize("sample", [OF_0_2, *LATER])
def test_ids_server_names_checksums_and_validators_are_known(out, monkeypatch, sample):
    opened(sample, out)
    with scripted(304) as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        assert download([{"url": f"{HOST}/signed.txt?sig=2", "sku": 7}], out, id="sku").skipped
        assert download([f"{HOST}/get"], out, name="{filename}").skipped
        assert download([SUMMED], out).skipped
        assert download([f"{HOST}/1/a.txt"], out, refresh=True).skipped
    assert [seen.headers["If-None-Match"] for seen in proxy.seen] == [TAG]


def test_a_file_that_was_never_synced_is_checked_against_its_checksum(out, monkeypatch):
    before = opened(OF_0_2, out)
    (out / "sum.txt").write_bytes(bytes(len(before["sum.txt"])))
    with scripted(echo) as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        assert download([SUMMED], out).downloaded == 1
    assert files_in(out) == before


@pytest.mark.parametrize("identity", ["1.0", "1", 1.0])
def test_a_file_whose_id_was_stored_as_a_float_is_known(out, monkeypatch, identity):
    opened("format-1-with-float-ids", out)
    with scripted(echo) as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        rows = [{"id": identity, "url": f"{HOST}/a.txt?signature=new"}]
        assert counts(download(rows, out, id="id")) == (0, 1, 0, 0)
