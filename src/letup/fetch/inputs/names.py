"""File names that are safe on Linux, macOS and Windows, and stay inside the folder."""

import re
import unicodedata
from collections.abc import Mapping
from functools import lru_cache
from string import Formatter
from urllib.parse import unquote

from letup.batch.urls import BadRow
from letup.errors import InputError, quoted
from letup.redaction import without_url_secrets
from letup.tables.cells import cell_text

MAX_NAME = 200
"""Bytes in one part of a path. Most file systems take 255, and tools add suffixes of their own."""
MAX_PATH = 800
MAX_EXTENSION = 16
NAMELESS = "index"
SERVER_NAME = "\0"
"""Stands for `{filename}` in a name, until the server has responded."""

_PLAIN = re.compile(rf"\w[\w.-]{{0,{MAX_NAME - 2}}}\w", re.ASCII)
_DEVICE = re.compile(r"(?:con|prn|aux|nul|conin\$|conout\$|(?:com|lpt)[0-9¹²³]) *(?:\.|$)", re.I)
_EXTENSION = re.compile(r"(?<=[^/])(?:\.tar)?\.[A-Za-z0-9]+\Z")
_FORBIDDEN = frozenset('<>:"/\\|?*')
_JOINERS = "\N{ZERO WIDTH NON-JOINER}\N{ZERO WIDTH JOINER}"  # part of Persian and Indic spelling


def safe_part(text: str) -> str:
    """Makes one path segment safe. It is never hidden, so it cannot be `.letup` or `.git`."""
    if _PLAIN.fullmatch(text) and not _DEVICE.match(text):
        return text
    if len(text) > 2 * MAX_PATH:
        text = text[:MAX_PATH] + text[-MAX_PATH:]
    text = unicodedata.normalize("NFC", "".join(map(_safe_character, text))).lstrip(" ")
    text = re.sub(r"^\.", "_", _fitted(*split_extension(text.rstrip(". "))).rstrip(". ")) or "_"
    return safe_part(f"_{text}") if _DEVICE.match(text) else text


def _safe_character(character: str) -> str:
    if character.isprintable() or character in _JOINERS:
        return "_" if character in _FORBIDDEN else character
    return " " if unicodedata.category(character) == "Zs" else "_"


def safe_path(text: str) -> str:
    """Makes a name that the user chose safe. Either kind of slash makes a subfolder."""
    parts = [safe_part(part) for part in re.split(r"[/\\]", text) if part not in ("", ".")]
    path = "/".join(parts) or "_"
    if len(path.encode()) > MAX_PATH:
        raise BadRow(f"the name is longer than {MAX_PATH} bytes")
    return path


def split_extension(name: str) -> tuple[str, str]:
    """`a.tar.gz` is `a` and `.tar.gz`."""
    found = _EXTENSION.search(name[-MAX_EXTENSION - 1 :])
    return (name[: -len(found[0])], found[0]) if found else (name, "")


def name_in(url: str) -> str:
    """The last segment of the path of a URL that `urls.address` gave."""
    segment = url.partition("?")[0].rpartition("/")[2]
    if not segment:
        segment = "".join(url.partition("?")[0].rstrip("/").split("/")[3:][-1:]) or NAMELESS
    if "%" in segment:
        try:
            segment = unquote(segment, errors="strict")
        except UnicodeDecodeError:
            segment = unquote(segment, "latin-1")
    return safe_part(segment)


def with_server_name(pattern: str, filename: str) -> str:
    return safe_path(pattern.replace(SERVER_NAME, filename))


def with_hash(name: str, digits: str) -> str:
    start, extension = _around_hash(name, len(digits))
    return f"{start}-{digits}{extension}"


@lru_cache(maxsize=64)  # a whole list may want one name, as with get.php?id=1
def _around_hash(name: str, length: int) -> tuple[str, str]:
    subfolder, slash, last = name.rpartition("/")
    stem, extension = split_extension(last)
    return subfolder + slash + _shortened(stem, 1 + length + len(extension)), extension


def _fitted(stem: str, ending: str) -> str:
    return _shortened(stem, len(ending)) + ending


def _shortened(stem: str, reserved: int) -> str:
    return stem.encode()[: MAX_NAME - reserved].decode(errors="ignore")


def clash_key(name: str) -> str:
    """Equal for names that some file system takes for the same."""
    if name.isascii():
        return name.lower()
    return unicodedata.normalize("NFC", unicodedata.normalize("NFD", name).upper().casefold())


class Template:
    """A pattern for file names, such as `{sku}{ext}`, filled from a row and its URL."""

    def __init__(self, text: str) -> None:
        try:
            parsed = list(Formatter().parse(text))
        except ValueError:
            raise InputError(f"name is {quoted(text)}: a brace is not matched") from None
        if any(spec or conversion or field == "" for _, field, spec, conversion in parsed):
            raise InputError(f"name is {quoted(text)}: put only a column's name between braces")
        self._pieces = [(fixed, field and field.strip().lower()) for fixed, field, _, _ in parsed]
        self._fields = [field for _, field in self._pieces if field]
        if not self._fields and not text.strip():
            raise InputError("name is empty: give a pattern such as '{sku}{ext}'")

    def check(self, columns: Mapping[str, object]) -> None:
        """Raises `InputError` for a field that the list's first row does not have."""
        known = self._values("http://host/", "", columns)
        for field in self._fields:
            if field not in known:
                choices = ", ".join(quoted(without_url_secrets(it), 30) for it in list(known)[:20])
                raise InputError(f"name uses {{{field}}}, which the list lacks: it has {choices}")

    def is_given_by(self, columns: Mapping[str, object]) -> bool:
        """Whether the name comes from these columns, and at most its extension from the URL."""
        return all(field in columns or field == "ext" for field in self._fields)

    def fill(self, url: str, digits: str, columns: Mapping[str, object]) -> str:
        """The name, not yet made safe. `columns` have their names in lower case."""
        values = self._values(url, digits, columns)
        name = ""
        for fixed, field in self._pieces:
            value = "" if field is None else cell_text(values.get(field)).strip()
            if field and not value and field != "ext":
                raise BadRow(f"no value for {{{field}}} in the name")
            # Only the pattern makes subfolders: a slash in a value is part of the value.
            if field != "filename" or field in columns:
                value = re.sub(r"[/\\\0]", "_", value)
            name += fixed.replace(SERVER_NAME, "_") + value
        return name or "_"

    @staticmethod
    def _values(url: str, digits: str, columns: Mapping[str, object]) -> dict[str, object]:
        name = name_in(url)
        stem, extension = split_extension(name)
        host = url.split("/", 3)[2]
        own = {"name": name, "stem": stem, "ext": extension, "host": host, "hash": digits}
        return {**own, "filename": SERVER_NAME, **columns}
