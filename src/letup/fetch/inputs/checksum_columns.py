"""Finds the columns of a list that hold its files' checksums.

A column's name has up to three parts: an algorithm, a word such as `checksum`, and a subject. So
`fastq_md5sum` holds the MD5 of the subject `fastq`. A column that looks like a checksum is used,
or fails its row, or gets a warning.
"""

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import NamedTuple

from letup.batch.urls import BadRow
from letup.fetch.inputs.checksums import ALGORITHM, UnknownAlgorithm, algorithm_in, parse_checksum
from letup.fetch.inputs.sources import MAX_WARNINGS, Warn
from letup.tables.text import shown

NO_COLUMN = "none"

_CHECKSUM = re.compile(r"check[-_ ]?sums?|ch?ksum|shasum|sha-?2\b|fixity", re.I)
_HASH = re.compile(r"(?:file|content)?(?:hash(?:es)?|digests?)(?:sum)?|integrity")
_FILLER = re.compile(
    r"file|content|data|object|blob|download|expected|value|sums?|hex(?:digest)?|base|b|of|x|amz|"
)
_OTHER_SUBJECT = re.compile(
    r"ur[il]|link|path|(?:file)?name|id|key|caption|text|title|prompt|email|user|password|row"
    r"|commit|git|torrent|info|perceptual|phash|blur|geo|un(?:compressed|packed|zipped)"
    r"|decompressed|thumb(?:nail)?|preview|verified|valid|ok|match|status|date|time"
)
_FILE_SUBJECT = re.compile(r"image|img|photo|video|audio|media|pdf|document|archive|package|asset")
_LOCATION = ("url", "uri", "link", "href", "ftp")
_UNCLEAR = ("sha", "crc")  # the first is mostly Git's, which covers more than the file's bytes
_ALGORITHM_WORDS = ("algorithm", "algo", "alg", "type", "method")
_PLACEHOLDERS = ("-", "na", "n/a", "#n/a", "nan", "none", "null", "<na>", "\\n")
_ADVICE = "--checksum COLUMN chooses a column, and --checksum none uses no column"


class _ChecksumColumn(NamedTuple):
    """A column that may hold checksums. One such as `image_hash` is not `certain` to."""

    name: str
    algorithm: str | None
    subject: frozenset[str]
    certain: bool


class _ChecksumLayout(NamedTuple):
    """What a row's column names say. `algorithm` is the column that names the algorithm."""

    used: tuple[_ChecksumColumn, ...]
    left_out: tuple[str, ...] = ()
    algorithm: str | None = None


class ChecksumColumns:
    """Reads each row's checksums. `chosen` is the value of `--checksum`, in lower case."""

    def __init__(self, chosen: str | None, warn: Warn) -> None:
        self._chosen, self._warn = chosen, warn
        self._warned: set[str] = set()

    def read(self, columns: Mapping[str, object], source: str) -> tuple[str, ...]:
        """The row's checksums, sorted. Raises `BadRow` for one that cannot be checked."""
        if self._chosen == NO_COLUMN:
            return ()
        found: set[str] = set()
        unknown: dict[str, str] = {}
        for column, value, algorithm in self._values(columns, source):
            try:
                found.add(parse_checksum(value, algorithm))
            except UnknownAlgorithm as reason:
                unknown[column.name] = str(reason)
            except ValueError as reason:
                text = str(value).strip().lower()
                if text in _PLACEHOLDERS:
                    self._leave_out(source, column.name, f"is not used where it says {shown(text)}")
                elif column.certain or not (column.subject or re.fullmatch(r"-?[\d.e+]+", text)):
                    raise _unusable(column.name, str(reason)) from None
                else:
                    self._leave_out(source, column.name, "holds no checksum, and is not used")
        for name, why in unknown.items():
            if not found:
                raise _unusable(name, why)
            self._leave_out(source, name, f"{why}, so only the other checksums are used")
        return tuple(sorted(found))

    def _values(
        self, columns: Mapping[str, object], source: str, depth: int = 0
    ) -> Iterator[tuple[_ChecksumColumn, object, str | None]]:
        """Yields each checksum's column, its value, and its algorithm if the row states it."""
        columns = flattened(columns)
        layout = _layout(tuple(columns), self._chosen)
        for name in layout.left_out:
            if name not in self._warned and _may_be_checksum(name, columns[name]):
                self._leave_out(source, name, "is not taken for the checksum of the file")
        stated = str(columns[layout.algorithm] or "").strip() if layout.algorithm else ""
        for column in layout.used:
            value = columns[column.name]
            for item in value if isinstance(value, list | tuple) else [value]:
                if isinstance(item, Mapping) and not depth:
                    yield from self._values({column.name: item}, source, 1)
                elif item is not None and str(item).strip():
                    yield column, item, column.algorithm or algorithm_in(stated)

    def _leave_out(self, source: str, name: str, why: str) -> None:
        if name not in self._warned and len(self._warned) < MAX_WARNINGS:
            self._warned.add(name)
            self._warn(f"{source}: the column {shown(name, 60)} {why}; {_ADVICE}")


def _unusable(name: str, why: str) -> BadRow:
    return BadRow(f"the column {shown(name, 60)} {why}; see --checksum")


def flattened(columns: Mapping[str, object]) -> Mapping[str, object]:
    """Turns `{"hashes": {"md5": ...}}` into `{"hashes.md5": ...}`."""
    flat: dict[str, object] = {}
    for name, value in columns.items():
        if type(value) is not str and isinstance(value, Mapping):
            flat.update((f"{name}.{key}", inner) for key, inner in value.items())
        else:
            flat[name] = value
    return flat


def _may_be_checksum(name: str, value: object) -> bool:
    """Whether a column is worth a warning. One with no heading is judged by its value."""
    return not name.isdecimal() or bool(
        re.fullmatch(r"(?:[\w-]+[:=])?[0-9a-fA-F]{32,}", str(value))
    )


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def _column(name: str) -> _ChecksumColumn | None:
    """The meaning of a name, if it is that of a checksum."""
    rest, marks = _CHECKSUM.subn(" ", ALGORITHM.sub(" ", name))
    words, algorithm = _words(rest), algorithm_in(name)
    if not (algorithm or marks or any(map(_HASH.fullmatch, words))):
        return None
    subject = frozenset(it for it in words if not (_FILLER.fullmatch(it) or _HASH.fullmatch(it)))
    return _ChecksumColumn(name, algorithm, subject, bool(algorithm or marks))


@lru_cache(maxsize=64)
def _layout(names: tuple[str, ...], chosen: str | None) -> _ChecksumLayout:
    columns, algorithm = [], None
    for name in names:
        column = _column(name[:200])
        if column and len(column.subject) == 1 and min(column.subject) in _ALGORITHM_WORDS:
            algorithm = name
        elif chosen in (lower := name.strip().lower(), lower.partition(".")[0]):
            columns.append(_ChecksumColumn(name, algorithm_in(name), frozenset(), True))
        elif lower == "algorithm":
            algorithm = algorithm or name
        elif column and chosen is None:
            columns.append(column._replace(name=name))
    if chosen is not None:
        return _ChecksumLayout(tuple(columns), (), algorithm)
    used = _of_the_file(columns, names)
    unclear = [name for name in names if name.isdecimal() or name.strip().lower() in _UNCLEAR]
    others = dict.fromkeys([*(column.name for column in columns), *unclear])
    left_out = tuple(name for name in others if all(name != column.name for column in used))
    return _ChecksumLayout(used, left_out, algorithm)


def _of_the_file(
    columns: list[_ChecksumColumn], names: tuple[str, ...]
) -> tuple[_ChecksumColumn, ...]:
    """Leaves out the checksums of other things, such as `url_md5`, or `thumb_md5` by `thumb_url`.

    The column of the URLs to fetch is not among `names`.
    """
    named = (_words(name[:200]) for name in names)
    linked = {frozenset(words[:-1]) for words in named if words[1:] and words[-1] in _LOCATION}
    columns = [
        column
        for column in columns
        if column.subject not in linked and not any(map(_OTHER_SUBJECT.fullmatch, column.subject))
    ]
    columns = [column for column in columns if column.certain] or [
        column for column in columns if all(map(_FILE_SUBJECT.fullmatch, column.subject))
    ]
    columns = [column for column in columns if not column.subject] or columns
    if len({column.subject for column in columns if column.certain}) > 1:
        several = ", ".join(shown(column.name, 30) for column in columns[:20])
        raise BadRow(f"several columns hold checksums ({several}): choose one with --checksum")
    return tuple(columns)
