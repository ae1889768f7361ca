"""Tells from a file's bytes what kind of content it has, and whether it ends as its format does."""

import json
import os
import re
from enum import Enum
from typing import Self

from letup.fetch.content import BINARY_BYTE, HEAD, PROLOG, as_utf8, is_page

_SAMPLE = 256 * 1024
_MAX_PARSED = 4_000_000
_MAX_MESSAGE = 300  # bytes; a longer text or page is not judged by all of its words

_LOGIN = rb"\b(?:log|sign)[ -]?[io]n\b|\bauthenticat|\bsso\b"
_TROUBLE = (
    rb"\b(?:error|denied|forbidden|unauthori[sz]ed|not found|expired|invalid|unavailable|exceeded"
    rb"|maintenance|too many|rate.limit|try (?:again|later)|bad (?:gateway|request)|timed? ?out"
    rb"|captcha|just a moment|attention required|blocked)\b"
)
_TITLE = re.compile(rb"<(title|h1)\b[^>]{0,200}+>([^<]{0,200}+)", re.I)
_PASSWORD_FIELD = re.compile(rb"<input\b[^>]{0,500}?type\s*=\s*[\"']?password", re.I)
_JSON = re.compile(rb'\s*+(?:\{\s*+["}]|\[\s*+(?:[\[\]{"]|(?:[-\d.]++|true|false|null)\s*+[,\]]))')
_ROOT = re.compile(PROLOG + rb"(?:<[!?][^>]*+>\s*+)*+<([A-Za-z][\w:.-]*+)[\s/>]", re.S)
_ERROR_ROOT = re.compile(rb"errors?(?:response)?|\w*exception(?:report)?|fault", re.I)
_ERROR_KEY = re.compile(r"err(?:or)?s?(?:code|message|msg|description)?|exception|fault")
_MESSAGE_KEYS = {"message", "msg", "detail", "reason", "title", "description"}
_ENVELOPE_KEYS = {"code", "status", "statuscode", "type", "requestid", "documentationurl", "path"}
_ENDINGS = {
    b"\x89PNG": b"IEND\xae\x42\x60\x82",
    b"\xff\xd8\xff": b"\xff\xd9",
    b"%PDF-": b"%%EOF",
    b"PAR1": b"PAR1",
}
_ZIP, _ZIP_END = b"PK\x03\x04", b"PK\x05\x06"


class Kind(Enum):
    """What content is. The value is how a cause words it."""

    EMPTY = "empty"
    LOGIN_PAGE = "a login page"
    LOGIN_FORM = "a page with a login form"
    ERROR_PAGE = "an error page"
    ERROR = "an error message"
    MESSAGE = "only a message"
    PAGE = "a web page"
    JSON = "JSON"
    XML = "XML"
    TEXT = "text"
    BINARY = "binary data"


class Content:
    """The two ends of a file, which are all of it unless it is large."""

    def __init__(self, start: bytes, end: bytes, size: int) -> None:
        self._start, self.end, self.size = start, end, size
        self._text = as_utf8(start).removeprefix(b"\xef\xbb\xbf")
        self.kind = self._kind()

    @classmethod
    def of_file(cls, path: str) -> Self:
        with open(path, "rb") as file:  # noqa: PTH123
            size = os.fstat(file.fileno()).st_size
            start = file.read(size if size <= _MAX_PARSED else _SAMPLE)
            file.seek(max(size - HEAD, 0))
            return cls(start, file.read(), size)

    def _kind(self) -> Kind:
        text = self._text[:_SAMPLE]
        if not text.strip():
            return Kind.EMPTY
        if is_page(text, None):
            return _kind_of_page(text)
        if BINARY_BYTE.search(text) or self._start.startswith((*_ENDINGS, _ZIP)):
            return Kind.BINARY
        if _JSON.match(text):
            return _kind_of_json(_parsed(text))
        if root := _ROOT.match(text):
            return Kind.ERROR if _ERROR_ROOT.fullmatch(root[1]) else Kind.XML
        short = self.size <= _MAX_MESSAGE and text.strip().count(b"\n") == 0
        return (
            Kind.ERROR if short and re.search(_TROUBLE + b"|" + _LOGIN, text, re.I) else Kind.TEXT
        )

    def is_whole(self) -> bool | None:
        """Whether the file ends as its format must, or `None` if its end shows nothing."""
        end = self.end.rstrip(b"\0 \t\r\n")
        for signature, ending in _ENDINGS.items():
            if self._start.startswith(signature) and self.kind is Kind.BINARY:
                return end.endswith(ending)
        if self._start.startswith(_ZIP):
            return _ZIP_END in self.end
        if self.kind is Kind.JSON:
            return self._is_whole_json(end)
        if self.kind is Kind.XML and (root := _ROOT.match(self._text[:_SAMPLE])):
            return end.endswith(b"</%b>" % root[1]) or (None if end.endswith(b">") else False)
        return end.lower().endswith(b"</html>") or None  # a page may leave that out

    def _is_whole_json(self, end: bytes) -> bool | None:
        if len(self._start) < self.size:
            return None if end.endswith((b"}", b"]")) else False
        lines = self._text.strip().splitlines()
        if len(lines) > 1 and _parsed(lines[0]) is not None:  # JSON Lines can end at any line
            return None if _parsed(lines[-1]) is not None else False
        return _parsed(self._text) is not None


def _parsed(text: bytes) -> object:
    try:
        return json.loads(text.decode(errors="replace"), strict=False)
    except (ValueError, RecursionError):
        return None


def _kind_of_page(text: bytes) -> Kind:
    title = found[2] if (found := _TITLE.search(text)) else b""
    words = re.sub(rb"<[^>]*+>", b" ", text) if len(text) <= _MAX_MESSAGE else title
    if re.search(_LOGIN, words, re.I):
        return Kind.LOGIN_PAGE
    if re.search(_TROUBLE, words, re.I):
        return Kind.ERROR_PAGE
    return Kind.LOGIN_FORM if _PASSWORD_FIELD.search(text) else Kind.PAGE


def _kind_of_json(value: object) -> Kind:
    if isinstance(value, list) and len(value) == 1:
        value = value[0]
    if not isinstance(value, dict):
        return Kind.JSON
    fields = {re.sub(r"[-_ ]", "", key.lower()): inner for key, inner in value.items()}
    if type(fields.get("errors")) is int:  # a count
        del fields["errors"]
    if (
        any(it for key, it in fields.items() if _ERROR_KEY.fullmatch(key))
        or any(fields.get(key) is False for key in ("ok", "success"))
        or str(fields.get("status")).lower() in ("error", "fail", "failed", "failure")
    ):
        return Kind.ERROR
    said = {key for key in fields if key in _MESSAGE_KEYS or _ERROR_KEY.fullmatch(key)}
    rest = {key for key, it in fields.items() if it not in (None, [], {})} - said
    return Kind.MESSAGE if said and rest <= _ENVELOPE_KEYS else Kind.JSON
