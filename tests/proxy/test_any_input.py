"""The fuzz target's checks, on a quick seeded sample."""

from random import Random

from fuzz.proxy import PIECES, SPLIT, running

REQUESTS = [b"GET / HTTP/1.1\r\nHost: localhost\r\n", b"POST / HTTP/1.1\r\nHost: localhost\r\n"]


def test_any_request_and_any_answer_end_in_http_and_leak_nothing():
    draw, pieces = Random(0), [it.encode() if isinstance(it, str) else it for it in PIECES]

    def message(start):
        parts = [b"".join(draw.choices(pieces[1:], k=draw.randrange(3))) for _ in range(2)]
        return start + parts[0] + b"\r\n" + parts[1]

    with running() as check:
        for _ in range(300):
            check(message(draw.choice(REQUESTS)) + SPLIT + message(b"HTTP/1.1 200 OK\r\n"))
