"""Reads the user's headers, and keeps the credentials among them out of the results."""

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping

from letup.batch.options import request_headers
from letup.errors import InputError
from letup.http.idempotency import KEY_HEADER
from letup.send.text_files import PADDING, open_text

REDACTED = b"[redacted]"

_OWN_HEADERS = (KEY_HEADER.lower(), "content-length", "transfer-encoding")
_VARIABLE = re.compile(r"\$\{(\w+)\}|(?<=[\s:])\$([A-Z_][A-Z0-9_]*)(?!\S)", re.ASCII)
_CREDENTIAL = re.compile("auth|key|token|secret|cookie|passw|signature|credential|session", re.I)


def read_headers(given: Iterable[str]) -> dict[str, str]:
    """Parses `Name: value` and `@FILE`, and fills in `${VARIABLE}`. No error shows a value."""
    headers = request_headers([_VARIABLE.sub(_variable, line) for line in _lines(given)])
    for name, value in headers.items():
        if name.lower() in _OWN_HEADERS:
            raise InputError(f"the {name} header cannot be set: each request gets its own")
        if value.lower() == "bearer":
            raise InputError(f"the {name} header has nothing after Bearer: is its variable set?")
    return headers


def _lines(given: Iterable[str]) -> Iterator[str]:
    for text in given:
        if not text.startswith("@"):
            yield text
            continue
        with open_text(text[1:]) as stream:
            lines = [line.strip(PADDING) for line in stream]
            "".join(lines).encode()  # raises for bytes that were not valid text
        if not (lines := [line for line in lines if line and not line.startswith("#")]):
            raise InputError(f"{text[1:]} has no header: write 'Name: value' on each line")
        yield from lines


def _variable(found: re.Match[str]) -> str:
    name = found[1] or found[2]
    if not (value := os.environ.get(name, "").strip()):
        raise InputError(f"a header uses the variable {name}, which is empty or not set")
    return value


def credentials_in(headers: Mapping[str, str]) -> list[bytes]:
    """The texts to redact if a server repeats them, longest first.

    A short value or a plain word is left out, since an answer may hold it by chance.
    """
    values = [value for name, value in headers.items() if _CREDENTIAL.search(name)]
    values += [value.rpartition(" ")[2] for value in values]  # without a scheme such as Bearer
    values = [it for it in values if len(it) >= (16 if it.isalpha() else 8)]
    values += [json.dumps(value)[1:-1] for value in values]
    values += [value.replace("/", r"\/") for value in values]
    encoded = {value.encode(errors="surrogateescape") for value in values}
    return sorted(encoded, key=len, reverse=True)
