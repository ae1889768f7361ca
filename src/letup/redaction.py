"""Keeps secrets out of the text that letup saves or prints."""

import json
import re
from base64 import b64decode, b64encode
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from html import escape
from urllib.parse import quote, quote_plus, unquote, urlsplit

REDACTED = "[redacted]"

_LOGIN = re.compile(r"(?<=//)[^/?#\s]*@|(?<=//)[^/\s:@]*+:(?![0-9]++/)\S*@|^[^/\s:@]++:[^/\s@]++@")
_QUERY_VALUE = re.compile(r"""([?&][\w.%\[\]-]++=)(?!\[redacted\])[^&\s"'<>]++""")
_RANDOM = re.compile(r"(?=[A-Za-z]{0,99}+[0-9])(?=[0-9]{0,99}+[A-Za-z])[0-9A-Za-z]{16}")
_SHORTEST_PASSWORD = 4
_SECRET_WORD = re.compile(
    r"auth(?!or(?!iz))|key|token|secret|cookie|passw|passphrase|credential|session|signature"
    r"|hmac|jwt|bearer|\b(?:sig|code|pass|pwd|appid|sid)\b"
)
_HARMLESS_WORD = re.compile(
    r"\b(?:key|token)(?!id\b)[a-z]+"  # the start of a longer word, as in keyword or max_tokens
    r"|\b(?:sort|cache|partition)-?key\b"
    r"|\b(?:country|currency|lang|language|locale|postal|product|region|zip)-code\b"
)


def is_secret_name(name: str) -> bool:
    """Whether a header or a query parameter of this name is likely to hold a secret."""
    return bool(_SECRET_WORD.search(name.lower().replace("_", "-")))


def is_secret_parameter(name: str) -> bool:
    """As `is_secret_name`, but false for a name that chooses data, such as `keyword`."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|_", "-", name).lower()
    return is_secret_name(name) and is_secret_name(_HARMLESS_WORD.sub("", words))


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
    """Values to hide wherever a server repeats them, however it escapes them."""

    def __init__(self, values: Iterable[str]) -> None:
        spellings = {spelling for value in values for spelling in _spellings(value)}
        encoded = (it.encode(errors="surrogateescape") for it in spellings)
        self._longest_first = sorted(encoded, key=len, reverse=True)

    @classmethod
    def of_credentials(cls, url: str) -> "Secrets":
        """The login of a URL, and the parameters whose names show them to be secret."""
        return cls(_in_url(url))

    @classmethod
    def of_request(cls, headers: Mapping[str, str], url: str) -> "Secrets":
        """The credentials in the URL and the headers, and any word that looks random."""
        tokens = (it for text in (url, *headers.values()) for it in re.findall(r"[\w-]+", text))
        random = filter(_RANDOM.search, tokens)
        return cls([*_in_url(url), *filter(_is_distinctive, _in_headers(headers)), *random])

    def hide(self, content: bytes) -> bytes:
        for secret in self._longest_first:
            content = content.replace(secret, REDACTED.encode())
        return content

    def hide_in_text(self, text: str) -> str:
        return self.hide(text.encode(errors="replace")).decode(errors="replace")


def _is_distinctive(value: str) -> bool:
    """Whether a text is unlikely to hold the value by chance, as it may a short or plain word."""
    return len(value) >= (16 if value.isalpha() else 8)


def _in_headers(headers: Mapping[str, str]) -> Iterator[str]:
    for name, value in headers.items():
        if is_secret_name(name):
            yield value
            yield from _basic_login(value)
            # Its parts: a token without its scheme, one cookie of several, a quoted parameter.
            for word in re.split(r"[\s;,]+", value):
                yield word
                yield word.partition("=")[2].strip('"')


def _basic_login(value: str) -> list[str]:
    scheme, _, encoded = value.partition(" ")
    with suppress(ValueError):
        if scheme.lower() == "basic":
            return b64decode(encoded).decode().split(":", 1)
    return []


def _in_url(url: str) -> Iterator[str]:
    parts = urlsplit(url)
    if parts.username is not None:
        user, password = unquote(parts.username), unquote(parts.password or "")
        yield b64encode(f"{user}:{password}".encode(errors="replace")).decode()
        if len(password) >= _SHORTEST_PASSWORD:
            yield password
        elif _is_distinctive(user):  # some APIs take their key as the user's name
            yield user
    for parameter in parts.query.split("&"):
        name, _, value = parameter.partition("=")
        if is_secret_name(name) and _is_distinctive(value):
            yield from (value, unquote(value))


def _spellings(value: str) -> Iterator[str]:
    """The value as it is, and as JSON, HTML and URLs escape it."""
    in_json, raw = json.dumps(value)[1:-1], value.encode(errors="surrogateescape")
    yield from (value, in_json, in_json.replace("/", r"\/"), escape(value))
    yield from (quote(raw), quote_plus(raw))
