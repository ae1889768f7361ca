"""Fuzzes the list reader: any bytes give usable rows, or an error that names its cause."""

import gzip
import re
from tempfile import NamedTemporaryFile

from fuzz.run import fuzz

PIECES = [
    *("http://h/a.jpg", "https://", "url", "name", "sha256", "link", "\n", "\r\n", "\r", "#", "# "),
    *(",", ";", "\t", "|", '"', '""', " ", "[", "]", "{", "}", ":", "1", "null", "\ufeff", "\0"),
    *('{"url": "http://h/a"}', '"http://h/b"', "url,name\n", "\\ud800", "```", "é"),
    *("md5", "checksum_type", "hashes", "sha1:", "sha256-", "0" * 32, "A" * 22, "==", "url,md5\n"),
    *("?token=[redacted]", '"hash": {"type": "md5", "value": [1]}'),
    *("\n out=a", "\n\tdir=..", "\n checksum=md5=0", "\u200f", '"images": [{"url": "http://h/c"}]'),
]


def read(data: bytes, column: str | None) -> object:
    from letup.batch.text_files import ReadError
    from letup.fetch.inputs.formats import ListFormat, Unreadable, open_list, read_rows
    from letup.fetch.inputs.spec import specs_of

    form = ListFormat(column)
    with NamedTemporaryFile(buffering=0) as file:
        file.write(data)
        try:
            with open_list(file.name, form) as text:
                rows = (("list", row) for row in read_rows(text, form))
                specs = list(specs_of(rows, None, keep_columns=False))
        except Unreadable as reason:
            return str(reason)
        except ReadError as error:
            return error.reason
    for spec in specs:
        assert spec.line >= 1
        assert spec.problem or (spec.url.startswith(spec.origin) and spec.name)
        assert all(re.fullmatch(r"(\w+:)?[0-9a-f]{8,128}", it) for it in spec.checksums)
    return specs


def one_input(data: bytes) -> None:
    read(data, "2")
    plain = read(data, None)
    if not data.startswith(b"\x1f\x8b"):
        assert plain == read(gzip.compress(data), None)


if __name__ == "__main__":
    fuzz(one_input, "letup.fetch", PIECES)
