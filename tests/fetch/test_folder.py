"""Names, reruns, and files that are not ours."""

import hashlib
import re
import sqlite3
from contextlib import closing

import pytest

from letup.fetch import download
from tests.fetch.servers import causes, counts, echo, files_in, routes
from tests.rig.scripted import scripted


@pytest.fixture
def server():
    with scripted(routes(gone=404, broken=501)) as running:
        yield running


@pytest.mark.slow
def test_every_url_gets_a_file_of_its_own_and_the_same_one_each_time(site, tmp_path):
    odd = ["x" * 300 + ".jpg", "..%2f..%2fx", "CON", "A.jpg", "a.jpg", ".letup", "%00", "%2e%2e"]
    with scripted(echo) as server:
        listed = [f"{server.url}/d/{name}?q" for name in odd]
        listed += [f"{site.url}/open/0.jpg?v={number}" for number in range(10_001)]
        first = download(listed, tmp_path / "in" / "first")
        download(listed[:50], tmp_path / "second", concurrency=1)
        again = download(listed, tmp_path / "in" / "first")
    files = files_in(tmp_path / "in" / "first")
    assert first.downloaded == len({name.lower() for name in files}) == len(listed)
    assert counts(again) == (0, len(listed), 0, 0)
    assert files_in(tmp_path / "second").items() <= files.items()
    assert [path.name for path in (tmp_path / "in").iterdir()] == ["first"]
    assert {"A.jpg", "0.jpg", "_CON", "_letup", "_._.._x"} <= files.keys()
    assert [files[n] for n in files if re.fullmatch(r"a-[0-9a-f]{8}\.jpg", n)] == [b"/d/a.jpg?q"]


def test_a_name_stays_with_its_url_when_the_list_changes(out, server):
    first, second = f"{server.url}/1/a.jpg", f"{server.url}/2/a.jpg"
    download([first, second], out)
    before = files_in(out)
    assert counts(download([second, first], out)) == (0, 2, 0, 0)
    assert counts(download([second], out)) == (0, 1, 0, 0)
    assert files_in(out) == before


def test_a_corrected_url_gets_the_name_that_the_broken_one_never_used(out, server):
    download([f"{server.url}/gone/a.jpg"], out)
    download([f"{server.url}/right/a.jpg"], out)
    assert files_in(out) == {"a.jpg": b"/right/a.jpg"}


def test_a_repeated_row_is_fetched_once(out, server):
    listed = [f"{server.url}/a", f"{server.url}/a#top", f"HTTP{server.url[4:]}/a"]
    assert counts(download(listed, out)) == (1, 2, 0, 1)


def test_a_repeated_row_cannot_pass_with_a_checksum_that_was_never_checked(out, server):
    sums = [hashlib.sha256(text).hexdigest() for text in (b"/a", b"/a", b"other", b"other")]
    summary = download([{"url": f"{server.url}/a", "sha256": it} for it in sums], out)
    assert counts(summary) == (1, 1, 2, 1)


def test_a_rerun_skips_what_is_done_and_retries_the_rest(out, server):
    listed = [f"{server.url}/{name}" for name in ("a", "b", "gone", "broken")]
    assert counts(download(listed, out)) == (2, 0, 2, 4)
    (out / "b").unlink()
    assert counts(download(listed, out)) == (1, 1, 2, 3)
    assert counts(download(listed, out, skip_permanent=True)) == (0, 3, 1, 1)


def test_a_file_that_letup_did_not_write_is_kept_unless_overwritten(out, server):
    out.mkdir()
    (out / "a").write_bytes(b"me")
    for _ in range(2):
        summary = download([f"{server.url}/a"], out)
        assert causes(summary)[0].startswith("a file that letup did not write has this name")
    assert (files_in(out), server.seen) == ({"a": b"me"}, [])
    download([f"{server.url}/a"], out, overwrite=True)
    assert files_in(out) == {"a": b"/a"}


def test_a_file_that_appears_during_the_download_is_kept(out):
    def meanwhile(handler):
        (out / "a").write_bytes(b"mine")
        echo(handler)

    with scripted(meanwhile) as server:
        assert download([f"{server.url}/a"], out).failed == 1
    assert files_in(out) == {"a": b"mine"}


def test_an_edited_file_is_kept_and_an_emptied_one_is_fetched_again(out, server):
    listed = [f"{server.url}/edited", f"{server.url}/emptied"]
    download(listed, out)
    (out / "edited").write_text("my long work")
    (out / "emptied").write_bytes(b"")
    summary = download(listed, out)
    assert causes(summary) == ["the file was changed after letup wrote it; see --overwrite"]
    assert files_in(out) == {"edited": b"my long work", "emptied": b"/emptied"}


def test_a_pattern_names_files_from_columns(out, server):
    rows = [
        {"url": f"{server.url}/1.jpg", "SKU": 17, "brand": "Acme"},
        {"url": f"{server.url}/2.tar.gz", "SKU": "../../up", "brand": ".."},
        {"url": f"{server.url}/3.jpg", "SKU": "", "brand": "Acme"},
    ]
    summary = download(rows, out, name="{brand}/{sku}{ext}")
    assert files_in(out).keys() == {"Acme/17.jpg", "_/_._.._up.tar.gz"}
    assert causes(summary) == ["no value for {sku} in the name"]


def test_a_name_column_cannot_lead_out_of_the_folder(tmp_path, out, server):
    out.mkdir()
    (out / "link").symlink_to(tmp_path)
    names = ["../a", "/etc/b", "C:\\c", ".letup/state.db", "link/d", "e", "e/f"]
    summary = download([{"url": f"{server.url}/x", "name": n} for n in names], out, concurrency=1)
    assert files_in(out).keys() == {"_/a", "etc/b", "C_/c", "_letup/state.db", "e"}
    assert {failure.name for failure in summary.failures} == {"link/d", "e/f"}
    assert list(tmp_path.iterdir()) == [out]


def test_a_file_makes_way_for_an_earlier_row_s_subfolder(out, server):
    download([{"url": f"{server.url}/x", "name": name} for name in ("a/b/c", "a/B")], out)
    assert sorted(re.sub("-.{8}", "-hash", name) for name in files_in(out)) == ["a/B-hash", "a/b/c"]


def test_a_checksum_is_checked_also_when_it_comes_later(out, server):
    def row(name, text):
        return {"url": f"{server.url}/{name}", "SHA256": hashlib.sha256(text).hexdigest().upper()}

    download([f"{server.url}/old", f"{server.url}/rotten"], out)
    (out / "rotten").write_bytes(b"/ROTTEN")
    rows = [row("old", b"/old"), row("rotten", b"/rotten"), row("new", b"/new"), row("bad", b"?")]
    summary = download([*rows, {"url": server.url, "sha256": "abc"}], out)
    assert files_in(out) == {"old": b"/old", "rotten": b"/rotten", "new": b"/new"}
    assert counts(summary) == (2, 1, 2, 3)


def test_shards_share_a_list_with_no_overlap_gap_or_clash(tmp_path, server):
    listed = [f"{server.url}/{number}/a.jpg" for number in range(40)] * 2 + ["bad row"]
    whole = download(listed, tmp_path / "whole")
    parts = [download(listed, tmp_path / str(number), shard=(number, 3)) for number in (1, 2, 3)]
    shares = [files_in(tmp_path / str(number)) for number in (1, 2, 3)]
    assert all(shares)
    assert shares[0] | shares[1] | shares[2] == files_in(tmp_path / "whole")
    assert (
        tuple(map(sum, zip(*map(counts, parts), strict=True))) == counts(whole) == (40, 40, 1, 40)
    )


def test_a_second_run_on_the_folder_is_rejected(out, server):
    def listing():
        yield f"{server.url}/a"
        with pytest.raises(ValueError, match="another letup fetch is using"):
            download([f"{server.url}/b"], out)

    assert download(listing(), out).downloaded == 1
    assert download(listing(), out).skipped == 1


def test_state_from_a_newer_letup_or_a_damaged_one_is_rejected(out, server):
    download([f"{server.url}/a"], out)
    state = out / ".letup" / "state.db"
    with closing(sqlite3.connect(state)) as database:
        database.execute("PRAGMA user_version = 99")
    with pytest.raises(ValueError, match="newer letup"):
        download([f"{server.url}/a"], out)
    state.write_bytes(b"not a database" * 100)
    with pytest.raises(ValueError, match="is damaged"):
        download([f"{server.url}/a"], out)
    assert files_in(out) == {"a": b"/a"}


def test_a_file_that_appears_during_the_run_is_never_taken_for_letup_s(out):
    def plant(handler):
        (out / "a").write_bytes(b"??")
        echo(handler)

    with scripted(plant, echo) as server:
        first, again = (download([f"{server.url}/a"], out) for _ in range(2))
    assert causes(first) == causes(again)
    assert causes(first)[0].startswith("a file that letup did not write has this name")
    assert files_in(out) == {"a": b"??"}
