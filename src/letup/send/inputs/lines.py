"""Parses JSON Lines: JSON bodies, or whole requests in a batch form, one on each line."""

import json
import re
from collections.abc import Iterator
from hashlib import blake2b
from itertools import chain, count, islice
from typing import IO, Any, NamedTuple

from letup.batch.text_files import PADDING, UNDECODED, open_text, source_name
from letup.batch.urls import BadRow
from letup.errors import InputError, quoted
from letup.send.costs import tokens
from letup.send.inputs import batch_lines
from letup.send.inputs.batch_lines import FIELDS, METHODS
from letup.send.inputs.destinations import Destinations
from letup.send.inputs.key_order import key_order
from letup.send.json_limits import (
    MAX_BRACKETS,
    TOO_MANY_VALUES,
    has_too_many_values,
    refuse_constant,
)

MAX_LINE = 48_000_000
"""Characters in one line. One that is not ASCII may have a quarter of that, in the same memory."""

BODIES, REQUESTS = FORMS = ("bodies", "requests")
"""What the lines of one file may be."""

_MAX_BAD_AT_START = 1000
_SPACE = re.compile(r"[ \t\r\n]*")
_FOR_A_TABLE = "For a table, give --body, or {{column}} in --url"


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
        input, most_input, max_output: Its `TokenEstimate`.
        metadata: As JSON.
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
    input: int = 0
    most_input: int = 0
    max_output: int | None = 0
    metadata: str | None = None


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
            f"jq -c '{'.[]' if is_array else '.'}'. {_FOR_A_TABLE}"
        )
    lines = (parser.parse(number, text) for number, text in chain(first_two, texts))
    yield from checked_start(lines, source)


def checked_start(lines: Iterator[Line], source: str) -> Iterator[Line]:
    """Yields the lines, unless so many at the start are bad that the input is of another kind."""
    start = []
    for line in islice(lines, _MAX_BAD_AT_START):
        start.append(line)
        if not line.problem:
            break
    if start and start[-1].problem:
        first = start[0]
        reason = ": ".join(filter(None, (first.problem, first.detail)))
        advice = f". {_FOR_A_TABLE}" if reason.startswith("not ") else ""
        raise InputError(f"found no request in {source}. Line {first.number}: {reason}{advice}")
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


def _number(text: str) -> float:
    """Reads 1.0 as 1, so that a tool that reformats JSON does not make it another request."""
    number = float(text)
    return int(number) if number.is_integer() else number


_DECODER = json.JSONDecoder(parse_constant=refuse_constant, parse_float=_number)
_canonical = json.JSONEncoder(sort_keys=True, separators=(",", ":"), check_circular=False).encode


def _digest(text: str) -> bytes:
    return blake2b(text.encode(errors="replace"), digest_size=16).digest()


class LineParser:
    """Parses the lines of one file.

    Attributes:
        form: What all the lines are. Unless the user says, the first line of valid JSON decides.
    """

    def __init__(self, destinations: Destinations, form: str | None, method: str = "POST") -> None:
        self._method = method
        self._destinations, self.form, self._form_given = destinations, form, form is not None

    def parse(self, number: int, written: str) -> Line:
        """Parses one line. Raises `InputError` only for a fault that concerns the whole file."""
        text = written.strip(PADDING)
        if len(written) > min(MAX_BRACKETS, MAX_LINE // 4) and (problem := _size_problem(written)):
            return Line(number, _digest(text), None, problem)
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
        order = key_order(record) if text.count("{") > 1 or not fields else (b"", b"")
        method, url, body, value, problem = "POST", "", "", None, ""
        try:
            self.form = self.form or self._form_of(number, fields)
            method, url, body, value = self._request(record, fields, text)
            self._destinations.check(url)
        except (BadRow, UnicodeError) as error:
            url, body, problem = "", "", str(error)
        name = batch_lines.id_field(fields) if self.form == REQUESTS else "custom_id"
        custom_id = json.dumps(fields[name]) if name in fields else None
        metadata = json.dumps(fields["metadata"]) if "metadata" in fields else None
        estimate = tokens.estimate(body, tokens.max_output_of(value) if body else 0)
        request = method, url, body, *order
        return Line._make((number, digest, custom_id, problem, "", *request, *estimate, metadata))

    def _form_of(self, number: int, fields: dict[str, Any]) -> str:
        if self._destinations.base_url is None:
            return REQUESTS
        if not batch_lines.is_request(fields):
            return BODIES
        url = fields.get("url", "")
        if not (isinstance(url, str) and self._destinations.is_foreign(url.strip())):
            return REQUESTS
        if fields.keys() - FIELDS:
            return BODIES
        raise InputError(
            f"line {number} has a url at another origin than --url. If the lines are bodies to "
            "POST to --url, give --lines bodies. If they are whole requests, give --allow-origin"
        )

    def _request(
        self, record: object, fields: dict[str, Any], text: str
    ) -> tuple[str, str, str, object]:
        """The method, the URL, and the body as text and as a value. Raises `BadRow`."""
        if self.form == REQUESTS:
            return self._whole_request(fields, text)
        if not self._form_given:
            if {"custom_id", "body"} <= fields.keys() <= FIELDS:
                raise BadRow("it looks like a whole request, but the file has bodies; see --lines")
            if "metadata" in fields and batch_lines.keeps_metadata_back(fields):
                members = _members(text).items()
                kept = (f"{json.dumps(name)}: {it}" for name, it in members if name != "metadata")
                text = f"{{{', '.join(kept)}}}"
        return self._method, "", text, record

    def _whole_request(self, fields: dict[str, Any], text: str) -> tuple[str, str, str, object]:
        name = batch_lines.body_field(fields)
        if "url" not in fields and name not in fields:
            fix = "the file has whole requests" if self._destinations.base_url else "give --url"
            raise BadRow(f"the line has no url and no body: {fix}")
        if name == "body" and (unknown := fields.keys() - FIELDS):
            known = "custom_id, method, url, body and metadata"
            raise BadRow(f"a request has only {known}, and not {quoted(min(unknown))}")
        method = str(fields.get("method") or self._method).strip().upper()
        if method not in METHODS:
            raise BadRow(f"the method is not one of {', '.join(METHODS)}")
        if not isinstance(url := fields.get("url", ""), str):
            raise BadRow("the url is not a string")
        url.encode()  # JSON can spell half of a character
        body = fields.get(name)
        return method, url.strip(), "" if body is None else _members(text)[name], body


def _size_problem(written: str) -> str | None:
    most = MAX_LINE if written.isascii() else MAX_LINE // 4
    if len(written) - written.endswith("\n") > most:
        return f"longer than {most:,} characters"
    too_many = has_too_many_values(written.strip(PADDING).encode(errors="replace"))
    return f"it {TOO_MANY_VALUES}" if too_many else None


def _members(text: str) -> dict[str, str]:
    """The text of each value in a valid JSON object. Writing it anew would round long numbers."""
    members, end = {}, 0
    while text[end] != "}":
        name, end = _DECODER.raw_decode(text, _after_space(text, end + 1))
        start = _after_space(text, _after_space(text, end) + 1)
        end = _DECODER.raw_decode(text, start)[1]
        members[name], end = text[start:end], _after_space(text, end)
    return members


def _after_space(text: str, place: int) -> int:
    return space.end() if (space := _SPACE.match(text, place)) else place
