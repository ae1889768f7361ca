"""Parses the input: one JSON body, or one whole request in OpenAI's batch form, on each line."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from hashlib import blake2b
from itertools import chain, count, islice
from typing import IO, Any, NamedTuple, NoReturn

from letup.batch.encodings import INVALID
from letup.batch.text_files import PADDING, open_text, source_name
from letup.batch.urls import Address, BadRow, address, is_url, resolve
from letup.errors import InputError, quoted

MAX_LINE = 64_000_000
"""Characters in one line."""

_MAX_BAD_AT_START = 1000
_METHODS = ("POST", "GET", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS", "QUERY")
_FIELDS = frozenset({"custom_id", "method", "url", "body"})
_BODY_FIELD = re.compile(r'"body"\s*:\s*')


class Line(NamedTuple):
    """One line of the input.

    Attributes:
        digest: Its identity: a hash of its JSON, whatever the spacing and the order of the keys.
            Journals hold this hash, so it must never change.
        custom_id: As JSON.
        problem: Why it cannot be sent, if it is bad. `detail` says more.
        url: As it is written, or empty for `--url` itself.
        body: As it is written, or empty if the request has none.
    """

    number: int
    digest: bytes
    custom_id: str | None = None
    problem: str = ""
    detail: str = ""
    method: str = "POST"
    url: str = ""
    body: str = ""


def read_lines(name: str, encoding: str | None, base_url: str | None) -> Iterator[Line]:
    """Yields every line but blank ones and comments.

    Raises:
        InputError: The file cannot be read, or is not JSON Lines.
    """
    with open_text(name, encoding) as stream:
        yield from parse_lines(stream, source_name(name), base_url)


def parse_lines(stream: IO[str], source: str, base_url: str | None) -> Iterator[Line]:
    """As `read_lines`, for an open file."""
    texts = _texts(stream)
    first_two = list(islice(texts, 2))
    if first_two and _is_one_document([text for _, text in first_two]):
        is_array = first_two[0][1].strip(PADDING).startswith("[")
        raise InputError(
            f"{source} is JSON, but not one request on each line: convert it with "
            f"jq -c '{'.[]' if is_array else '.'}'"
        )
    lines = (_parse(number, text, base_url) for number, text in chain(first_two, texts))
    start = []
    for line in islice(lines, _MAX_BAD_AT_START):
        start.append(line)
        if not line.problem:
            break
    if start and start[-1].problem:
        first = start[0]
        reason = ": ".join(filter(None, (first.problem, first.detail)))
        raise InputError(f"found no request in {source}. Line {first.number}: {reason}")
    yield from chain(start, lines)


@lru_cache(maxsize=16)
def address_of(url: str, base_url: str | None) -> Address:
    """Where a line's request goes. Raises `BadRow` if its URL is not valid."""
    if is_url(url):
        return address(url)
    if base_url is None:
        raise BadRow("the line has no full URL: give --url")
    base = address(base_url)
    if not url or (url.startswith("/") and base.url.partition("?")[0].endswith(url)):
        return base
    joined = address(resolve(base.url, url))
    return joined._replace(login=base.login) if joined.origin == base.origin else joined


def _texts(stream: IO[str]) -> Iterator[tuple[int, str]]:
    """Each line with its number. One that is too long is cut just past the limit."""
    for number in count(1):
        rest = text = stream.readline(MAX_LINE + 1)
        if not text:
            return
        while len(rest) > MAX_LINE and not rest.endswith("\n"):
            rest = stream.readline(MAX_LINE + 1)
        if (start := text.lstrip(PADDING)) and not start.startswith(("#", "//", "```")):
            yield number, text


def _is_one_document(texts: list[str]) -> bool:
    """Whether the first lines are of an array of requests, or of JSON with line breaks in it.

    Some lines of such a file are valid by themselves, and would be sent.
    """
    first = texts[0].strip(PADDING)
    if len(texts) == 1:
        return bool(re.match(r"\[\s*\{", first)) and first.endswith("]")
    return first == "[" or (first.endswith(("[", "{")) and texts[1].startswith((" ", "\t")))


def _not_json(word: str) -> NoReturn:
    raise ValueError(f"{word} is not a JSON number")


def _number(text: str) -> float:
    """Tools that reformat JSON write 1.0 as 1, which must not make it another request."""
    number = float(text)
    return int(number) if number.is_integer() else number


_DECODER = json.JSONDecoder(parse_constant=_not_json, parse_float=_number)
_canonical = json.JSONEncoder(sort_keys=True, separators=(",", ":"), check_circular=False).encode


def _digest(text: str) -> bytes:
    return blake2b(text.encode(errors="replace"), digest_size=16).digest()


def _parse(number: int, written: str, base_url: str | None) -> Line:
    text = written.strip(PADDING)
    if len(written) > MAX_LINE and not written.endswith("\n"):
        return Line(number, _digest(text), None, f"longer than {MAX_LINE:,} characters")
    if INVALID in text:
        return Line(number, _digest(text), None, "not valid text; see --encoding")
    try:
        record, end = _DECODER.raw_decode(text)
        if end < len(text):
            raise json.JSONDecodeError("Extra data", text, end)
        digest = _digest(_canonical(record))
    except json.JSONDecodeError as error:
        detail = f"{error.msg.removesuffix(' at')} at column {error.colno}"
        return Line(number, _digest(text), None, "not valid JSON", detail)
    except (ValueError, RecursionError) as error:
        detail = str(error) if isinstance(error, ValueError) else "it is nested too deeply"
        return Line(number, _digest(text), None, "not valid JSON", detail)
    if not isinstance(record, dict | list):
        return Line(number, digest, None, "not a JSON object or array")
    fields = record if isinstance(record, dict) else {}
    custom_id = json.dumps(fields["custom_id"]) if "custom_id" in fields else None
    try:
        method, url, body = _request(fields, text) if _is_request(fields) else ("POST", "", text)
        address_of(url, base_url)
    except (BadRow, UnicodeError) as error:
        return Line(number, digest, custom_id, str(error))
    return Line(number, digest, custom_id, "", "", method, url, body)


def _is_request(fields: dict[str, Any]) -> bool:
    """Tells a whole request from a body that happens to have a field such as `url`."""
    if "url" not in fields:
        return "custom_id" in fields and "body" in fields
    return (
        str(fields.get("method")).strip().upper() in _METHODS
        or ("custom_id" in fields and ("body" in fields or fields.keys() <= _FIELDS))
        or (fields.keys() <= _FIELDS and isinstance(fields.get("body"), dict | list))
    )


def _request(fields: dict[str, Any], text: str) -> tuple[str, str, str]:
    """The method, URL and body of a whole request. Raises `BadRow`."""
    if unknown := fields.keys() - _FIELDS:
        known = "custom_id, method, url and body"
        raise BadRow(f"a request has only {known}, and not {quoted(min(unknown))}")
    method, url = str(fields.get("method") or "POST").strip().upper(), fields.get("url", "")
    if method not in _METHODS:
        raise BadRow(f"the method is not one of {', '.join(_METHODS)}")
    if not isinstance(url, str):
        raise BadRow("the url is not a string")
    url.encode()  # JSON can spell half of a character
    body = fields.get("body")
    return method, url.strip(), "" if body is None else _as_written(body, text)


def _as_written(body: object, text: str) -> str:
    """The body's own text, since writing it again would round an amount with many digits."""
    for field in _BODY_FIELD.finditer(text):
        with suppress(ValueError):
            value, end = _DECODER.raw_decode(text, field.end())
            if value == body:
                return text[field.end() : end]
    return json.dumps(body)
