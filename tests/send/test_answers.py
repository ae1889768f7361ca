"""A 2xx is saved as an answer only if its body is one, and then exactly as it came."""

import gzip

from tests.rig.scripted import reply, scripted
from tests.send.servers import answer, by_number, numbered

JSON = {"Content-Type": "application/json"}
PAGE = b"<!doctype html><title>Sign in</title>"


def send(batch, *steps, flags=()):
    batch.write(*numbered(len(steps)))
    with scripted(by_number(dict(enumerate(steps)))) as server:
        done = batch.send(server.url, *flags)
    assert len(server.seen) == len(steps)
    return done


def test_what_is_no_answer_keeps_its_body_and_says_why(batch):
    done = send(
        batch,
        answer(200, {"ok": False, "error": "channel_not_found"}),
        answer(200, {"error": {"code": 502, "message": "Lost"}}),
        reply(200, body=PAGE),
        reply(200, JSON, b'{"text": "Once up'),
    )
    assert done.status == 1
    assert batch.column("error") == [
        "HTTP 200 OK, but the body holds an error: channel_not_found",
        "in doubt: HTTP 200 OK, but the body holds an error: Lost",
        "in doubt: HTTP 200 OK, but the body is a web page, and not JSON",
        'in doubt: HTTP 200 OK, but the body is cut short, or is not valid JSON: {"text": "Once up',
    ]
    assert batch.column("error_body")[2] == PAGE.decode()


def test_a_page_is_an_answer_if_the_request_accepts_one(batch):
    assert send(batch, reply(200, body=PAGE), flags=("-H", "Accept: text/html")).status == 0


def test_the_location_is_saved(batch):
    steps = [
        reply(status, {"Location": f"/jobs/{status}?sig=a1"}) for status in (201, 202, 303, 308)
    ]
    send(batch, *steps, reply(202, {"Operation-Location": "/jobs/5"}))
    assert batch.column("location") == [
        *(f"/jobs/{n}?sig=a1" for n in (201, 202, 303, 308)),
        "/jobs/5",
    ]
    assert batch.column("body") == ["", "", "", None, ""]


def test_a_wrong_content_encoding_loses_no_answer(batch):
    send(
        batch,
        reply(200, {"Content-Encoding": "utf-8"}, b"[0]"),
        reply(200, {"Content-Encoding": "gzip"}, b"[1]"),
        reply(200, {"Content-Encoding": "gzip"}, gzip.compress(b"[2]")[:-9]),
    )
    assert batch.column("body") == [[0], [1], None]
    assert "cannot be unpacked" in batch.column("error")[2]
