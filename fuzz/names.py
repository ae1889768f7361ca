"""Fuzzes the way from a URL, or from a name in a list, to a file's name."""

import re
from contextlib import suppress
from pathlib import PureWindowsPath

from fuzz.run import fuzz

PIECES = [
    *("http://h/", "https://", "u:p@", "[::1]", ":80", "/", "\\", "..", ".", " ", "?", "#", "%"),
    *("%2f", "%2e", "%00", "%ff", "%c3%a9", "CON", "com1", "nul.", ".letup", ".tar.gz", ":", "é"),
    *("e\u0301", "\u202e", "\u00a0", "\x1b", "\n", "x" * 99, "語" * 33),
]
DEVICES = {
    "con",
    "prn",
    "aux",
    "nul",
    *(f"{port}{n}" for port in ("com", "lpt") for n in range(10)),
}


def check_path(path: str) -> None:
    assert not PureWindowsPath(path).anchor
    for part in path.split("/"):
        assert 0 < len(part.encode()) <= 200
        assert part == part.strip(". ")
        assert not re.search('[\x00-\x1f\x7f-\x9f<>:"\\\\|?*\u202e]', part)
        assert part.partition(".")[0].strip().lower() not in DEVICES


def one_input(data: bytes) -> None:
    from letup.batch.urls import BadRow, address, resolve
    from letup.fetch.inputs.names import name_in, safe_path, with_hash
    from letup.http.origins import origin_of

    text = data.decode(errors="surrogateescape")
    with suppress(BadRow):
        path = safe_path(text)
        for name in (path, with_hash(path, "0123abcd")):
            check_path(name)
            assert safe_path(name) == name  # or a report would not lead to the same files
    urls = [text, f"http://{text}", f"http://host/{text}"]
    with suppress(BadRow):
        urls.append(resolve("http://h/a/b", text))
    for written in urls:
        with suppress(BadRow):
            url, origin, _, canonical = address(written)
            assert re.fullmatch("[!-~]+", url)
            assert origin == origin_of(url)
            assert address(url) == (url, origin, "", canonical)
            assert "/" not in name_in(url)
            check_path(name_in(url))


if __name__ == "__main__":
    fuzz(one_input, "letup.fetch", PIECES)
