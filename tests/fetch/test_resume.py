import errno
import gzip
import hashlib
import os

import pytest

from letup.fetch import download
from tests.fetch.servers import TAG, causes, content, files_in, ranged, ranges_asked
from tests.rig.scripted import hang_up, reply, scripted

BODY = content(500_000)
OTHER = content(500_000, seed=1)
CUT = ranged(BODY, cut_after=200_000)
REST = {"ETag": TAG, "Content-Range": "bytes 200000-499999/500000"}
OLD, NEW = "Tue, 04 Mar 2025 09:05:00 GMT", "Tue, 04 Mar 2025 09:05:01 GMT"


def fetch(server, out, name="a.bin", **options):
    return download([f"{server.url}/{name}"], out, initial="1ms", **options)


def test_a_cut_file_resumes_where_it_stopped(out):
    with scripted(CUT, ranged(BODY)) as server:
        summary = fetch(server, out)
    assert files_in(out) == {"a.bin": BODY}
    assert ranges_asked(server) == [None, "bytes=200000-"]
    assert server.seen[1].headers["If-Range"] == TAG
    assert summary.bytes == len(BODY)
    assert not list((out / ".letup" / "parts").iterdir())


ODD_RESPONSES = {
    "the whole file": reply(200, {"ETag": TAG}, BODY),
    "the rest with status 200": reply(200, REST, BODY[200_000:]),
    "the whole file with the range that was asked": reply(200, REST, BODY),
    "an earlier start": ranged(BODY, earlier=70_000),
    "a start at zero": ranged(BODY, earlier=200_000),
    "a later start": ranged(BODY, earlier=-10),
    "less than was asked": ranged(BODY, most=50_000),
    "the whole file in gzip": reply(200, {"Content-Encoding": "gzip"}, gzip.compress(BODY)),
    "the rest in gzip": reply(
        206, {**REST, "Content-Encoding": "gzip"}, gzip.compress(BODY[200_000:])
    ),
    "another version": reply(206, {**REST, "ETag": '"v2"'}, OTHER[200_000:]),
    "another length": reply(206, {"Content-Range": "bytes 200000-299999/300000"}, OTHER[:100_000]),
    "more than it says": reply(206, REST, OTHER),
    "no range": reply(206, {"ETag": TAG}, OTHER[200_000:]),
    "a nonsensical range": reply(206, {"Content-Range": "bytes 9-3/2"}, OTHER),
    "416": reply(416),
    "503": reply(503, body=b"busy"),
}


@pytest.mark.parametrize("response", ODD_RESPONSES)
def test_any_response_to_a_resume_ends_in_the_right_bytes(out, response):
    with scripted(CUT, ODD_RESPONSES[response], ranged(BODY)) as server:
        fetch(server, out)
    assert files_in(out) == {"a.bin": BODY}


def test_a_piece_of_a_file_of_unknown_length_is_not_taken_for_the_last(out):
    def cut_short(handler):
        framed = b"%x\r\n%b\r\n" % (200_000, BODY[:200_000])
        handler.send(200, {"ETag": TAG, "Transfer-Encoding": "chunked"}, framed)
        hang_up(handler)

    piece = reply(206, {"Content-Range": "bytes 200000-299999/*"}, BODY[200_000:300_000])
    with scripted(cut_short, piece, ranged(BODY)) as server:
        fetch(server, out)
    assert ranges_asked(server) == [None, "bytes=200000-", None]
    assert files_in(out) == {"a.bin": BODY}


def test_a_file_that_changed_meanwhile_is_fetched_anew(out):
    with scripted(CUT, ranged(OTHER, headers={"ETag": '"v2"'})) as server:
        fetch(server, out)
    assert files_in(out) == {"a.bin": OTHER}


@pytest.mark.parametrize(
    ("headers", "resumed"),
    [
        ({"Last-Modified": OLD, "Date": NEW}, True),
        ({"Last-Modified": OLD, "Date": OLD}, False),
        ({"Last-Modified": OLD}, False),
        ({"ETag": 'W/"v1"', "Last-Modified": OLD, "Date": NEW}, False),
        ({}, False),
    ],
)
def test_only_a_strong_validator_allows_a_resume(out, headers, resumed):
    steps = ranged(BODY, cut_after=200_000, headers=headers), ranged(BODY, headers=headers)
    with scripted(*steps) as server:
        fetch(server, out)
    assert ranges_asked(server) == [None, "bytes=200000-" if resumed else None]
    assert files_in(out) == {"a.bin": BODY}


def test_progress_resets_the_retries_and_is_not_taken_for_an_outage(out):
    """At the pace of an outage's probes, these 40 pieces would outlast the test's time limit."""
    body = content(400_000)
    with scripted(ranged(body, cut_after=10_000)) as server:
        summary = fetch(server, out, retries=3)
    assert files_in(out) == {"a.bin": body}
    assert (summary.requests, summary.bytes, summary.throttled) == (40, len(body), 0)


def test_the_same_bytes_again_are_no_progress(out):
    def ignoring_ranges(handler):
        handler.send(200, {"Content-Length": len(BODY), "ETag": TAG}, BODY[:200_000])
        hang_up(handler)

    with scripted(ignoring_ranges) as server:
        summary = fetch(server, out, retries=3)
    assert (summary.failed, summary.requests) == (1, 4)


def test_a_short_body_never_gets_the_name_and_a_rerun_brings_it(out):
    body = content(10_000)
    with scripted(ranged(body, cut_after=14), ranged(body)) as server:
        summary = fetch(server, out, retries=0)
        assert causes(summary) == ["the connection closed before the end of the response"]
        assert files_in(out) == {}
        fetch(server, out)
    assert files_in(out) == {"a.bin": body}
    assert ranges_asked(server) == [None, "bytes=14-"]


def test_a_header_block_that_is_cut_off_is_not_an_empty_file(out):
    def half_a_head(handler):
        handler.wfile.write(b"HTTP/1.1 200 OK\r\nServer: x\r\nContent-Le")
        hang_up(handler)

    with scripted(half_a_head, ranged(BODY)) as server:
        fetch(server, out)
    assert files_in(out) == {"a.bin": BODY}


def test_a_resumed_file_is_checked_whole_and_fetched_anew_if_its_part_was_damaged(out):
    with scripted(CUT, ranged(BODY)) as server:
        rows = [{"url": f"{server.url}/a.bin", "sha256": hashlib.sha256(BODY).hexdigest()}]
        download(rows, out, retries=0)
        (part,) = (out / ".letup" / "parts").iterdir()
        part.write_bytes(OTHER[:200_000])
        download(rows, out, retries=0)
    assert ranges_asked(server) == [None, "bytes=200000-", None]
    assert files_in(out) == {"a.bin": BODY}


def with_no_validator(body):
    def step(handler):
        start = int((handler.headers["Range"] or "bytes=0-")[6:-1])
        extra = {"Content-Range": f"bytes {start}-{len(body) - 1}/{len(body)}"} if start else {}
        headers = {"Content-Length": len(body) - start, **extra}
        handler.send(206 if start else 200, headers, body[start:][:50_000])
        hang_up(handler)

    return step


@pytest.mark.parametrize(
    ("served", "files", "requests"), [(BODY, 1, 10), (OTHER, 0, 20)], ids=["right", "wrong"]
)
def test_a_checksum_allows_a_resume_with_no_validator(out, served, files, requests):
    with scripted(with_no_validator(served)) as server:
        rows = [{"url": f"{server.url}/a.bin", "sha256": hashlib.sha256(BODY).hexdigest()}]
        download(rows, out, retries=0, initial="1ms", adaptive=False)
        download(rows, out, retries=2, initial="1ms", adaptive=False)
    assert (list(files_in(out).values()), len(server.seen)) == ([BODY] * files, requests)
    assert not any(seen.headers["If-Range"] for seen in server.seen)


def test_a_whole_part_that_a_full_disk_left_unnamed_costs_one_byte(out, monkeypatch):
    def no_room(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with scripted(ranged(BODY)) as server:
        with monkeypatch.context() as patch:
            patch.setattr("letup.fetch.storage.partial_file.CHECKPOINT_INTERVAL", 0)
            patch.setattr(os, "replace", no_room)
            with pytest.raises(OSError, match="No space"):
                fetch(server, out)
        assert fetch(server, out).bytes == 1
    assert files_in(out) == {"a.bin": BODY}


PACKED = gzip.compress(BODY)


def test_an_archive_that_is_labelled_with_its_own_compression_resumes(out):
    headers = {"ETag": TAG, "Content-Encoding": "gzip"}
    with scripted(ranged(PACKED, cut_after=200_000, headers=headers)) as server:
        fetch(server, out, "a.tar.gz")
    assert ranges_asked(server) == [None, "bytes=200000-", "bytes=400000-"]
    assert files_in(out) == {"a.tar.gz": PACKED}


def test_a_packed_body_that_ends_early_is_not_saved(out):
    def cut_with_no_length(handler):
        handler.send(200, {"Content-Encoding": "gzip", "Connection": "close"}, PACKED[:200_000])
        hang_up(handler)

    with scripted(cut_with_no_length, ranged(BODY)) as server:
        fetch(server, out)
    assert files_in(out) == {"a.bin": BODY}
