"""Fills `{{column}}` in a body and in a URL with a row's cells, which stay text.

A template is cut at its placeholders once. A request is those fixed pieces with an escaped cell
between each two, so no cell is ever read as a part of the template.
"""

import json
import os
import re
from collections.abc import Mapping, Sequence
from json.encoder import encode_basestring
from urllib.parse import quote

from letup.batch.text_files import PADDING, UNDECODED, open_text
from letup.batch.urls import INVISIBLE, BadRow, address
from letup.errors import InputError, quoted
from letup.send.costs.tokens import max_output_of
from letup.send.json_limits import refuse_constant
from letup.tables.columns import name_key

MAX_BODY_FILE = 4_000_000
"""Characters in the file of a body."""

Body = str | os.PathLike[str] | Mapping[str, object] | Sequence[object]

_IN_URL = re.compile(r"\{\{([^{}]+)\}\}")
# A name has no quote, so that a prompt may show JSON with doubled braces.
_IN_JSON = re.compile(r'\{\{((?:[^{}"\\]|\\u[0-9a-fA-F]{4}|\\/){1,500})\}\}')
_STRING_OR_SPACE = re.compile(r'("(?:[^"\\]++|\\.)*+")|\s++')
_GAP = "\0"


class BodyTemplate:
    """JSON whose strings have placeholders for the `columns`.

    Attributes:
        identity: Its JSON in a form that spacing and escapes do not change.
    """

    def __init__(self, given: Body) -> None:
        source, text = _read(given)
        try:
            value = json.loads(
                text, parse_constant=refuse_constant, object_pairs_hook=_with_fixed_keys
            )
        except json.JSONDecodeError as error:
            is_bare = text[max(error.pos - 1, 0) :].startswith("{{")
            reason = "put each {{column}} within quotes" if is_bare else error.msg
            place = f"line {error.lineno}, column {error.colno}"
            raise InputError(f"{source} is not valid JSON at {place}: {reason}") from None
        except (ValueError, RecursionError) as error:
            raise InputError(f"{source} cannot be used: {quoted(str(error), 200)}") from None
        if not isinstance(value, dict | list):
            raise InputError(f"{source} is not a JSON object or array")
        self.identity, self.max_output = json.dumps(value), max_output_of(value)
        parts = _IN_JSON.split(_STRING_OR_SPACE.sub(lambda it: it[1] or "", text))
        self._pieces = parts[::2]
        self.columns = [json.loads(f'"{name}"').strip() for name in parts[1::2]]

    def fill(self, cells: Sequence[str]) -> str:
        return _joined(self._pieces, [encode_basestring(it)[1:-1] for it in cells])


def _read(given: Body) -> tuple[str, str]:
    """What messages call the template, and its text."""
    if isinstance(given, str) and given.lstrip().startswith(("{", "[")):
        source, text = "--body", given
    elif isinstance(given, str | os.PathLike):
        with open_text(source := os.fspath(given)) as file:
            text = file.read(MAX_BODY_FILE + 1)
    else:
        try:
            return "body", json.dumps(dict(given) if isinstance(given, Mapping) else given)
        except (TypeError, ValueError) as error:
            raise InputError(f"body cannot be written as JSON: {error}") from None
    if len(text) > MAX_BODY_FILE:
        raise InputError(f"{source} is longer than {MAX_BODY_FILE:,} characters")
    if "\0" in text or UNDECODED.search(text):
        raise InputError(f"cannot read {source}: save it as UTF-8")
    return source, text.strip(PADDING)


def _with_fixed_keys(members: list[tuple[str, object]]) -> dict[str, object]:
    for key, _ in members:
        if _IN_JSON.search(json.dumps(key)):
            raise ValueError(f"a column may fill a value, and not the key {key}")
    return dict(members)


class UrlTemplate:
    """A URL with placeholders for the `columns`, in its path or in the values of its query.

    Attributes:
        example: The URL with each column's name in place of its cell.
    """

    def __init__(self, text: str) -> None:
        parts = _IN_URL.split(text.strip())
        self._pieces, self.columns = parts[::2], [name.strip() for name in parts[1::2]]
        path, _, query = _GAP.join(self._pieces).partition("?")
        segments = path.split("/")
        names = (it.partition("=")[0] for it in query.split("&"))
        if _GAP in "".join([*segments[:3], *names, _GAP.join(self._pieces).partition("#")[2]]):
            raise InputError(
                "in --url, a {{column}} may fill only the path, or a value in the query, as in "
                "https://api.example.com/companies/{{id}}?country={{country}}"
            )
        self._filled_segments = [place for place, it in enumerate(segments) if _GAP in it]
        self.example = _joined(self._pieces, [_escaped(name_key(it)) for it in self.columns])
        try:
            address(self.example)
        except BadRow:
            raise InputError("--url is not a valid http or https URL") from None

    def fill(self, cells: Sequence[str]) -> str:
        """The URL. Raises `BadRow` for cells that would make its path lead elsewhere."""
        url = _joined(self._pieces, [_escaped(it.strip(PADDING + INVISIBLE)) for it in cells])
        segments = url.partition("?")[0].split("/")
        for place in self._filled_segments:
            if segments[place] in ("", ".", ".."):
                raise BadRow("its cell for the URL's path is empty, or is only dots")
        return url


def columns_of(url: UrlTemplate | None, body: BodyTemplate | None) -> list[str]:
    """The columns that fill the templates, each once and sorted."""
    written = [*(url.columns if url else ()), *(body.columns if body else ())]
    names = {name_key(name): name for name in written}
    return [names[key] for key in sorted(names)]


def _escaped(text: str) -> str:
    return quote(text, safe="", errors="surrogateescape")


def _joined(pieces: list[str], cells: list[str]) -> str:
    parts = [*pieces, *cells]
    parts[::2], parts[1::2] = pieces, cells
    return "".join(parts)
