"""Reads a cookie file in the Netscape format, which curl, wget and browser extensions write."""

import os
import re

from letup.batch.text_files import open_text
from letup.errors import InputError
from letup.fetch.inputs.sources import StrPath


def read_cookies(path: StrPath) -> tuple[bytes, ...]:
    """The file's cookie lines. A bad one is an error, since libcurl would skip it silently."""
    with open_text(os.fspath(path)) as text:
        lines = [it.strip("\n\N{BYTE ORDER MARK}").encode(errors="surrogateescape") for it in text]
    cookies = []
    for number, line in enumerate(lines, 1):
        if not line.strip() or (line.startswith(b"#") and not line.startswith(b"#HttpOnly_")):
            continue
        fields = line.split(b"\t")
        if len(fields) in (6, 7):
            fields[4] = fields[4].partition(b".")[0] or b"0"  # a session cookie may have no expiry
        # libcurl would send a cookie that has no domain to any host.
        has_domain = re.fullmatch(rb"(?:#HttpOnly_)?\.?[^\s.#]\S*", fields[0].strip(b" "))
        if len(fields) not in (6, 7) or not (has_domain and fields[4].isdigit()) or b"\0" in line:
            raise InputError(
                f"line {number} of {path} is not a cookie in the Netscape format, "
                "which has a domain and six more fields, with tabs between them"
            )
        cookies.append(b"\t".join(fields))
    return tuple(cookies)
