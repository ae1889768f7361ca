"""Fuzzes the readers of a response's head, its range, validators and file name."""

from fuzz.names import check_path
from fuzz.run import fuzz

PIECES = [
    *("bytes ", "bytes=", "0", "1", "99", "9" * 19, "-", "/", "*", " ", "²", "\r\n", "W/", '"'),
    *("HTTP/1.1 206 OK\r\n", "HTTP/2 103\r\n", "Content-Range: ", "ETag: ", "Last-Modified: "),
    *("Date: Tue, 04 Mar 2025 09:05:01 GMT\r\n", "Tue, 04 Mar 2025 09:05:00 GMT", "bytes 1-2/3"),
    *(
        "Content-Length: ",
        "Content-Disposition: ",
        "filename=",
        "filename*=utf-8''",
        ";",
        "%2e",
        "\\",
    ),
]


def one_input(data: bytes) -> None:
    from letup.batch.response_headers import parse_headers
    from letup.fetch.storage.headers import content_length, server_filename
    from letup.fetch.storage.ranges import content_range, continues, strong_validator

    if span := content_range(data.decode("latin-1")):
        assert 0 <= span.start < span.end <= (span.total or span.end)
    if head := parse_headers([*data.splitlines(keepends=True), b"\r\n"]):
        status, headers = head
        assert 200 <= status <= 999
        assert 0 <= (content_length(headers.get("content-length", "")) or 0) < 2**63
        if filename := server_filename(headers):
            assert "/" not in filename
            check_path(filename)
        if validator := strong_validator(headers):
            assert validator.isascii()
            assert validator.isprintable()
            assert not validator.startswith("W/")
            assert continues(headers, validator)


if __name__ == "__main__":
    fuzz(one_input, "letup.fetch", PIECES)
