"""Keeps credentials out of the errors that a queue saves, and out of the jobs that it lists."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from letup.http.clients.introspection import headers_of, hops, part
from letup.jobs.job import Job
from letup.redaction import REDACTED, Secrets, is_secret_name, without_url_secrets

# A name before its value, as in a header line, a keyword, a dict or a pair.
_NAME = re.compile(r"""(?<![\w-])([\w-]++)(\\*+['"](?::|,(?= ?b?\\*+['"])) ?|: ?| = |=)""")
_QUOTED = r"""b?(?P<quote>\\*+['"]).*?(?:(?<!\\)(?P=quote)|$)"""
_BRACKETED = r"[\w.]*+(?:\([^)\n]*+\)?|\{[^}\n]*+\}?|\[[^]\n]*+\]?)"
_VALUE = re.compile(rf"""{_QUOTED}|{_BRACKETED}|[^\s,;&)}}'"]++""", re.MULTILINE)
_LITERAL = re.compile(_QUOTED, re.MULTILINE)
_REST_OF_LINE = re.compile(r".+")
_HEADER = re.compile(r"(?i).*-.*|authorization|cookies?|apikey")
_UNNAMED = re.compile(
    # A token after its scheme, a cookie in a jar, and a header that a client refuses to send
    rf"\b(Bearer |Basic (?=\S*[\d=]))[\w.~+/=-]{{8,}}|(<Cookie )\S+|(header value:? ){_QUOTED}",
    re.MULTILINE,
)


def without_secrets(text: str, error: BaseException | None = None) -> str:
    """Hides the logins, query values, cookies and credential headers in a message or a traceback.

    Args:
        text: It may have lone surrogates, which SQLite refuses. They are escaped.
        error: What the text describes. The secrets of its requests are hidden wherever they occur.
    """
    text = text.encode(errors="backslashreplace").decode()
    for request in _requests(error):
        with suppress(ValueError):  # the URL is malformed
            secrets = Secrets.of_request(headers_of(request), str(part(request, "url")))
            text = secrets.hide_in_text(text)
    text = without_url_secrets(text)
    text = _UNNAMED.sub(lambda found: (found[1] or found[2] or found[3]) + REDACTED, text)
    return "".join(_without_named_secrets(text))


def redacted(job: Job) -> Job:
    """A copy to show. The file keeps the key and the payload as they were put."""
    return replace(job, key=without_url_secrets(job.key), payload=_redacted_value(job.payload))


def _redacted_value(value: Any) -> Any:
    match value:
        case str():
            return without_secrets(value)
        case dict():
            return {
                without_url_secrets(name): REDACTED if _is_secret(name) else _redacted_value(it)
                for name, it in value.items()
            }
        case [str(name), str()] if _HEADER.fullmatch(name) and _is_secret(name):
            return [without_secrets(name), REDACTED]
        case list():
            return list(map(_redacted_value, value))
    return value


def _without_named_secrets(text: str) -> Iterator[str]:
    copied = 0
    for found in _NAME.finditer(text):
        if found.start() < copied or not _is_secret(found[1]):
            continue
        pattern = _value_pattern(found[1], found[2].strip(":"))
        if pattern and (value := pattern.match(text, found.end())):
            yield text[copied : found.end()] + REDACTED
            copied = value.end()
    yield text[copied:]


def _value_pattern(name: str, separator: str) -> re.Pattern[str] | None:
    if separator == " = ":  # a line of code
        return _LITERAL
    if separator.strip():
        return _VALUE
    if _HEADER.fullmatch(name):
        return _REST_OF_LINE
    # Before a colon, a name such as KeyError is the type of an error.
    return None if re.search("[a-z][A-Z]", name) else _VALUE


def _is_secret(name: str) -> bool:
    """Whether to hide a value. An error's code and a count of tokens are shown."""
    return is_secret_name(name) and not name.lower().endswith(("code", "tokens"))


def _requests(error: BaseException | None) -> Iterator[object]:
    """The requests behind an error, and behind each other error in its traceback."""
    todo, seen = [error], set()
    while todo:
        if (link := todo.pop()) is None or id(link) in seen:
            continue
        seen.add(id(link))
        yield from hops(link) or hops(part(link, "response"))
        todo += [link.__cause__, link.__context__]
        if isinstance(link, BaseExceptionGroup):
            todo += link.exceptions
