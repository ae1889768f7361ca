"""Fuzzes the templates of `letup send`: a cell fills its own place, and changes nothing else."""

import json
from urllib.parse import unquote, urlsplit

from fuzz.run import fuzz

SPLIT = "\x1e"
PIECES = [
    *'{}[]:,"\\ \n/?&=#%.',
    *(SPLIT, "{{a}}", "{{ B }}", "{{", "}}", '"{{a}}"', '{"k":"', '"}', '["', '"]', "\\\\"),
    *("\\u007b", "\\u0022", "\\ud800", "\\/", '\\"', "\\n", "\u2028", "\ufeff", "é", ".."),
    *("null", "1e999", "NaN", '"max_tokens":', "?q=", "%2F", "%2e", "@", "//"),
]
ORIGIN = "http://127.0.0.1"
MARK = "\U000f0000"
"""A cell that needs no escape in JSON, and that shows where a cell went."""


def one_input(data: bytes) -> None:
    text, _, cell = data.decode(errors="replace").partition(SPLIT)
    if MARK in text or "\\udb80" in text.lower() or "%F3" in text.upper():
        return
    for body in (text, f'{{"k": "{text}"}}'):
        if body.lstrip().startswith(("{", "[")):  # any other text is a file's name
            check_body(body, cell)
    check_url(f"{ORIGIN}{text}", cell)
    check_url(f"{ORIGIN}/{text}", cell)


def check_body(text: str, cell: str) -> None:
    from letup.errors import InputError
    from letup.send.inputs.template import BodyTemplate

    try:
        template = BodyTemplate(text)
    except InputError:
        return

    def filled(cell: str) -> str:
        body = template.fill([cell] * len(template.columns))
        body.encode()
        # As UTF-16, two halves of a character are the same wherever the cell begins and ends.
        value = json.dumps(json.loads(body), ensure_ascii=False)
        return value.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "surrogatepass")

    escaped = json.dumps(cell, ensure_ascii=False)[1:-1]
    assert filled(cell) == filled(MARK).replace(MARK, escaped)
    if not template.columns:
        assert json.loads(template.fill([])) == json.loads(text.strip().strip("\ufeff"))


def check_url(text: str, cell: str) -> None:
    from letup.batch.urls import BadRow, address
    from letup.errors import InputError
    from letup.send.inputs.template import UrlTemplate

    def shape(cell: str) -> tuple[object, ...]:
        url = urlsplit(address(template.fill([cell] * len(template.columns))).url)
        names = [unquote(it.partition("=")[0]) for it in url.query.split("&")]
        return url.scheme, url.netloc, url.path.count("/"), names

    try:
        template = UrlTemplate(text)
        assert shape(cell) == shape("x")
    except (InputError, BadRow):
        return


if __name__ == "__main__":
    fuzz(one_input, "letup.send.run", PIECES)
