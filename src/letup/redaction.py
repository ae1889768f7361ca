"""Keeps secrets out of the text that letup saves or prints."""

import json
import re
from base64 import b64encode
from collections.abc import Iterable, Iterator, Mapping
from html import escape
from urllib.parse import quote, quote_plus, unquote, urlsplit

REDACTED = "[redacted]"

_LOGIN = re.compile(r"(?<=//)[^/?#\s]*@|(?<=//)[^/\s:@]*+:(?![0-9]++/)\S*@|^[^/\s:@]++:[^/\s@]++@")
_QUERY_VALUE = re.compile(r"""([?&][\w.%\[\]-]++=)(?!\[redacted\])[^&\s"'<>]++""")
_SECRET_WORD = re.compile(
    r"auth(?!or(?!iz))|key|token|secret|cookie|passw|passphrase|credential|session|signature"
    r"|hmac|jwt|bearer|\b(?:sig|code|pass|pwd|appid|sid)\b"
)


def is_secret_name(name: str) -> bool:
    """Whether a header or a query parameter of this name is likely to hold a secret."""
    return bool(_SECRET_WORD.search(name.lower().replace("_", "-")))


def without_login(text: str) -> str:
    """Removes the user and password from every URL in the text, even a malformed one."""
    if "@" not in text:
        return text
    # Word by word and in bounded pieces, the search stays quick on hostile text.
    return re.sub(r"\S{1,2048}", lambda word: _LOGIN.sub("", word[0]), text)


def without_url_secrets(text: str) -> str:
    """Removes the login from every URL in the text, and hides the values in its query."""
    return _QUERY_VALUE.sub(rf"\1{REDACTED}", without_login(text))


class Secrets:
    """The secrets of a request, to hide wherever a server's error repeats them.

    A short value or a plain word is left out, since a text may hold it by chance.
    """

    def __init__(self, headers: Mapping[str, str], urls: Iterable[str] = ()) -> None:
        values = [*_in_headers(headers), *(value for url in urls for value in _in_url(url))]
        kept = [it for it in values if len(it) >= (16 if it.isalpha() else 8)]
        passwords = [it for url in urls if len(it := unquote(urlsplit(url).password or "")) >= 4]
        spellings = {spelling for value in kept + passwords for spelling in _spellings(value)}
        encoded = (it.encode(errors="surrogateescape") for it in spellings)
        self._longest_first = sorted(encoded, key=len, reverse=True)

    def hide(self, content: bytes) -> bytes:
        for secret in self._longest_first:
            content = content.replace(secret, REDACTED.encode())
        return content


def _in_headers(headers: Mapping[str, str]) -> Iterator[str]:
    for name, value in headers.items():
        if is_secret_name(name):
            yield value
            # Its parts: a token without its scheme, one cookie of several, a quoted parameter.
            for word in re.split(r"[\s;,]+", value):
                yield word
                yield word.partition("=")[2].strip('"')


def _in_url(url: str) -> Iterator[str]:
    parts = urlsplit(url)
    if parts.username is not None:
        user, password = unquote(parts.username), unquote(parts.password or "")
        yield b64encode(f"{user}:{password}".encode(errors="replace")).decode()
        yield user  # some APIs take their key as the user's name
    for parameter in parts.query.split("&"):
        name, _, value = parameter.partition("=")
        if is_secret_name(name):
            yield from (value, unquote(value))


def _spellings(value: str) -> Iterator[str]:
    """The value as it is, and as JSON, HTML and URLs escape it."""
    in_json, raw = json.dumps(value)[1:-1], value.encode(errors="surrogateescape")
    yield from (value, in_json, in_json.replace("/", r"\/"), escape(value))
    yield from (quote(raw), quote_plus(raw))
