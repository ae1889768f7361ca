"""Reads the headers that the user gives with `-H`, and says which of them are credentials."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping

from letup.batch.text_files import PADDING, UNDECODED, open_text
from letup.errors import InputError

_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)

_VARIABLE = re.compile(r"\$\{(\w+)\}|(?<=[\s:])\$([A-Z_][A-Z0-9_]*)(?!\S)", re.ASCII)
_PUBLIC = re.compile(
    r"accept(-.*)?|content-.*|if-.*|sec-.*|user-agent|referer|origin|from|cache-control|pragma"
    r"|connection|expect|dnt|priority|range|upgrade-insecure-requests|x-requested-with"
)


def is_credential(name: str) -> bool:
    """Whether a header may hold a secret. All count, except standard ones such as `Accept`."""
    return not _PUBLIC.fullmatch(name.lower())


def read_headers(given: Mapping[str, str] | Iterable[str]) -> dict[str, str]:
    """Parses `Name: value` and `@FILE`, and fills in `${VARIABLE}`. A mapping is taken as it is.

    An error never shows a header's value, which may be a secret.
    """
    if isinstance(given, Mapping):
        lines = [f"{name}: {value}" for name, value in given.items()]
    else:
        lines = [_VARIABLE.sub(_variable, line) for line in _lines(given)]
    headers: dict[str, str] = {}
    for place, line in enumerate(lines, 1):
        name, colon, value = line.partition(":")
        if not colon or not _HEADER_NAME.fullmatch(name := name.strip()):
            raise InputError(f"header {place} is not of the form 'Name: value'")
        if re.search(r"[\x00-\x08\x0a-\x1f\x7f]", value := value.strip()):
            raise InputError(f"the {name} header holds a line break or a control character")
        if value.lower() == "bearer":
            raise InputError(f"the {name} header has nothing after Bearer: is its variable set?")
        joint = "; " if name.lower() == "cookie" else ", "
        headers[name] = headers[name] + joint + value if name in headers else value
    return headers


def _lines(given: Iterable[str]) -> Iterator[str]:
    for text in given:
        if not text.startswith("@"):
            yield text
            continue
        with open_text(text[1:]) as stream:
            lines = [line.strip(PADDING) for line in stream]
        if not (lines := [line for line in lines if line and not line.startswith("#")]):
            raise InputError(f"{text[1:]} has no header: write 'Name: value' on each line")
        if any(map(UNDECODED.search, lines)):
            raise InputError(f"cannot read {text[1:]}: save it as UTF-8")
        yield from lines


def _variable(found: re.Match[str]) -> str:
    name = found[1] or found[2]
    if not (value := os.environ.get(name, "").strip()):
        raise InputError(f"a header uses the variable {name}, which is empty or not set")
    return value
