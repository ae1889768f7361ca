"""The columns of a report, which `letup fetch` both writes and accepts as a list."""

import re
from collections.abc import Mapping

from letup.redaction import REDACTED, is_secret_parameter, without_login
from letup.tables.cells import FORMULA

_FIRST_COLUMNS = ("url", "name", "outcome", "cause", "status", "bytes", "requests", "line")
_LATER_COLUMNS = ("list", "content_type", "final_url")  # a report of letup 0.1.0 lacks these
COLUMNS = _FIRST_COLUMNS + _LATER_COLUMNS
PREVIOUS, WIDENED = ".previous", ".new"
"""Added to a report's name for the earlier report, and for a copy that is getting more columns."""

_PARAMETER = re.compile(r"""(?<=[?&;#])([\w.%\[\]-]++=)[^&\s"<>#]*+""")
_RENAMED = re.compile(rf"^input_(?=\s*(?i:{'|'.join(COLUMNS)})\s*$)")


def without_secret_parameters(text: str) -> str:
    """Removes the login from each URL in the text, and hides parameters such as `token`.

    Other parameters stay, since they say which file the URL stands for.
    """
    text = without_login(text)
    return _PARAMETER.sub(_hidden, text) if "=" in text else text


def _hidden(parameter: re.Match[str]) -> str:
    name, value = parameter[1], parameter[0][len(parameter[1]) :]
    # A value may hold more parameters, as after a semicolon or in a URL of its own.
    names = [name, *re.findall(r"(?:[?;]|%3F|%26)([\w.-]++)(?:=|%3D)", value, re.I)]
    return name + REDACTED if value and any(map(is_secret_parameter, names)) else parameter[0]


def hides_secret(url: str) -> bool:
    """Whether the URL has been through `without_secret_parameters`, and so cannot be fetched."""
    return f"={REDACTED}" in url


def as_input(columns: Mapping[str, object]) -> Mapping[str, object]:
    """A row's columns as they were in its list, before any report added to them."""
    if not _is_reported(columns):
        return columns
    own = COLUMNS if all(name in columns for name in _LATER_COLUMNS) else _FIRST_COLUMNS
    return {
        _RENAMED.sub("", name): _unescaped(value)
        for name, value in columns.items()
        if name not in own
    }


def other_columns(columns: Mapping[str, object]) -> Mapping[str, object]:
    """The columns that might hold URLs which the user wants too. A report has none."""
    return {} if _is_reported(columns) else columns


def reported_name(columns: Mapping[str, object]) -> str:
    """The name that the file was given, if the row comes from a report."""
    return str(_unescaped(columns["name"] or "")).strip() if _is_reported(columns) else ""


def reported_size(columns: Mapping[str, object]) -> int | None:
    """The file's size, if the row comes from a report and did not fail."""
    size = str(columns["bytes"]) if _is_reported(columns) else ""
    return int(size) if re.fullmatch(r"[0-9]{1,18}", size) else None


def _is_reported(columns: Mapping[str, object]) -> bool:
    return "outcome" in columns and all(name in columns for name in _FIRST_COLUMNS[1:])


def _unescaped(value: object) -> object:
    escaped = isinstance(value, str) and value.startswith("'") and FORMULA.match(value)
    return str(value)[1:] if escaped else value
