"""Parses the input: JSON bodies, or whole requests in OpenAI's batch form, one on each line."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from hashlib import blake2b
from itertools import chain, count, islice
from typing import IO, Any, NamedTuple, NoReturn

from letup.batch.text_files import PADDING, UNDECODED, open_text, source_name
from letup.batch.urls import BadRow
from letup.errors import InputError, quoted
from letup.send.destinations import Destinations
from letup.send.key_order import key_order

MAX_LINE = 64_000_000
"""Characters in one line."""

BODIES, REQUESTS = FORMS = ("bodies", "requests")
"""What the lines of one file may be."""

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
        schema_order, key_order: The two hashes of a `KeyOrder`.
    """

    number: int
    digest: bytes
    custom_id: str | None = None
    problem: str = ""
    detail: str = ""
    method: str = "POST"
    url: str = ""
    body: str = ""
    schema_order: bytes = b""
    key_order: bytes = b""


def read_lines(name: str, encoding: str | None, parser: "LineParser") -> Iterator[Line]:
    """Yields every line but blank ones and comments.

    Only Unicode is detected. A guess at a code page could alter the text that is sent.

    Raises:
        InputError: The file cannot be read, or is not JSON Lines.
    """
    with open_text(name, encoding) as stream:
        yield from parse_lines(stream, source_name(name), parser)


def parse_lines(stream: IO[str], source: str, parser: "LineParser") -> Iterator[Line]:
    """Does the work of `read_lines` on an open file, which messages call `source`."""
    texts = _texts(stream)
    first_two = list(islice(texts, 2))
    if first_two and _is_one_document([text for _, text in first_two]):
        is_array = first_two[0][1].strip(PADDING).startswith("[")
        raise InputError(
            f"{source} is JSON, but not one request on each line: convert it with "
            f"jq -c '{'.[]' if is_array else '.'}'"
        )
    lines = (parser.parse(number, text) for number, text in chain(first_two, texts))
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
    """Reads 1.0 as 1, so that a tool that reformats JSON does not make it another request."""
    number = float(text)
    return int(number) if number.is_integer() else number


_DECODER = json.JSONDecoder(parse_constant=_not_json, parse_float=_number)
_canonical = json.JSONEncoder(sort_keys=True, separators=(",", ":"), check_circular=False).encode


def _digest(text: str) -> bytes:
    return blake2b(text.encode(errors="replace"), digest_size=16).digest()


class LineParser:
    """Parses the lines of one file.

    Attributes:
        form: What all the lines are. Unless the user says, the first line of valid JSON decides.
    """

    def __init__(self, destinations: Destinations, form: str | None) -> None:
        self._destinations, self.form, self._form_given = destinations, form, form is not None

    def parse(self, number: int, written: str) -> Line:
        """Parses one line. Raises `InputError` only for a fault that concerns the whole file."""
        text = written.strip(PADDING)
        if len(written) > MAX_LINE and not written.endswith("\n"):
            return Line(number, _digest(text), None, f"longer than {MAX_LINE:,} characters")
        # UTF-16 with no byte order mark decodes as UTF-8, but with zeros.
        if "\0" in text or (not text.isascii() and UNDECODED.search(text)):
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
        order = key_order(record) if text.count("{") > 1 or not fields else (b"", b"")
        try:
            self.form = self.form or self._form_of(number, fields)
            method, url, body = self._request(fields, text)
            self._destinations.check(url)
        except (BadRow, UnicodeError) as error:
            return Line(number, digest, custom_id, str(error), "", "POST", "", "", *order)
        return Line(number, digest, custom_id, "", "", method, url, body, *order)

    def _form_of(self, number: int, fields: dict[str, Any]) -> str:
        if self._destinations.base_url is None:
            return REQUESTS
        if not _is_request(fields):
            return BODIES
        url = fields.get("url", "")
        if not (isinstance(url, str) and self._destinations.is_foreign(url.strip())):
            return REQUESTS
        if fields.keys() - _FIELDS:
            return BODIES
        raise InputError(
            f"line {number} has a url at another origin than --url. If the lines are bodies to "
            "POST to --url, give --lines bodies. If they are whole requests, give --allow-origin"
        )

    def _request(self, fields: dict[str, Any], text: str) -> tuple[str, str, str]:
        if self.form == REQUESTS:
            if "url" not in fields and "body" not in fields:
                fix = "the file has whole requests" if self._destinations.base_url else "give --url"
                raise BadRow(f"the line has no url and no body: {fix}")
            return _request(fields, text)
        if not self._form_given and {"custom_id", "body"} <= fields.keys() <= _FIELDS:
            raise BadRow("it looks like a whole request, but the file has bodies; see --lines")
        return "POST", "", text


def _is_request(fields: dict[str, Any]) -> bool:
    """Whether a line looks like a whole request, and not like a body with a field such as `url`."""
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
