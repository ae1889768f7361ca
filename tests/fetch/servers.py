"""Steps for the scripted server that downloads need, and a look at the result."""

import random
import re

from tests.rig.scripted import hang_up, reply

TAG = '"v1"'


def content(size, seed=0):
    return random.Random(seed).randbytes(size)


def files_in(folder):
    """Every file outside letup's own state, by its path in the folder."""
    paths = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return {p.as_posix(): (folder / p).read_bytes() for p in paths if p.parts[0] != ".letup"}


def echo(handler):
    """Answers with the path and query that were asked for."""
    reply(200, body=handler.path.encode())(handler)


def routes(otherwise=echo, **steps):
    """Picks the step by the first word of the path."""

    def step(handler):
        chosen = steps.get(re.match(r"/(\w*)", handler.path)[1], otherwise)
        (reply(chosen) if isinstance(chosen, int) else chosen)(handler)

    return step


def ranged(body, *, cut_after=None, headers=None, earlier=0, most=None):
    """Serves the range that is asked for, from `earlier` bytes before, and `most` bytes at most."""
    headers = {"ETag": TAG} if headers is None else headers

    def step(handler):
        asked = re.fullmatch(r"bytes=(\d+)-", handler.headers["Range"] or "")
        status, piece, extra = 200, body, {}
        if asked and handler.headers["If-Range"] in headers.values():
            start = int(asked[1]) - earlier
            status, piece = 206, body[start:][:most]
            extra = {"Content-Range": f"bytes {start}-{start + len(piece) - 1}/{len(body)}"}
        handler.send(status, {"Content-Length": len(piece), **headers, **extra}, piece[:cut_after])
        if cut_after is not None:
            hang_up(handler)

    return step


def unframed(body, headers=None):
    """States no length, so that only the close of the connection ends the body."""

    def step(handler):
        handler.send(200, {"Connection": "close", **(headers or {})}, body)
        hang_up(handler)

    return step


def counts(summary):
    return summary.downloaded, summary.skipped, summary.failed, summary.requests


def ranges_asked(server):
    return [seen.headers["Range"] for seen in server.seen]


def causes(summary):
    return [failure.cause for failure in summary.failures]
