"""Validates a row, and works out its URL, identity, file name and checksum."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from hashlib import sha256
from typing import NamedTuple

from letup.batch.urls import BadRow, address
from letup.errors import InputError, quoted
from letup.fetch.inputs.checksum_columns import NO_COLUMN, ChecksumColumns, flattened
from letup.fetch.inputs.formats import Row
from letup.fetch.inputs.names import SERVER_NAME, Template, name_in, safe_path, with_server_name
from letup.fetch.inputs.report_columns import as_input, hides_secret, reported_name, reported_size
from letup.fetch.inputs.sources import Rows, Warn, ignore
from letup.redaction import without_login
from letup.tables.cells import cell_text
from letup.tables.text import listed

SHORT_HASH = 8
DIGEST_SIZE = 16
"""Bytes in the digest of a URL. That of an id has one more, so that the two can be told apart."""

_BASE_WEIGHT = 500
_SHOWN = 2000
_WHOLE_NUMBER = re.compile(r"(-?[0-9]++)(?:\.0)?")  # pandas writes 1 as 1.0 once an id is missing
_HIDDEN = "a report has hidden a secret in this URL: give the list that the report was made from"


class Version(NamedTuple):
    """What a server said about a file.

    Attributes:
        resource: A hash of the URL that sent it.
        unframed: Whether only the close of the connection showed where the body ends.
    """

    content_type: str | None = None
    etag: str | None = None
    modified: str | None = None
    resource: int | None = None
    unframed: bool = False


class Found(NamedTuple):
    """A file that letup did not write, and what is wrong with it, if that shows."""

    size: int
    fault: str | None


@dataclass(slots=True)
class DownloadSpec:
    """One validated row.

    Attributes:
        digest: The row's identity: a hash of its URL, or of its id if it has one.
        float_digest: For an id such as 1, the hash of 1.0, under which a folder may have the file.
        url_digest: A hash of the URL, which the manifest stores in its place.
        weight: Roughly the bytes of memory that the row takes.
        name_given: Whether the list's columns chose the name, and not the URL or the server.
        pattern: The name with a gap for the server's file name, until that is known.
        listed_url: The URL as the list has it. Like `columns`, it is kept only for a report.
        problem: Why the row cannot be downloaded, if it is invalid.
        replaces: Whether the download may replace the file that has its name.
        stored: The version of the file in the folder, if the download only refreshes it.
        found: The file in the folder, if it is to be adopted once the server's is seen to match.
        reported_size: The size of the row's file, if the row is from a report that hides its URL.
    """

    source: str
    line: int
    url: str
    origin: str = ""
    login: str = ""
    digest: bytes = b""
    url_digest: bytes = b""
    name: str = ""
    weight: int = _BASE_WEIGHT
    name_given: bool = False
    pattern: str | None = None
    checksums: tuple[str, ...] = ()
    listed_url: str = ""
    columns: Mapping[str, object] | None = None
    problem: str | None = None
    replaces: bool = False
    stored: Version | None = None
    found: Found | None = None
    reported_size: int | None = None
    float_digest: bytes = b""


def specs_of(
    rows: Rows,
    template: Template | None,
    keep_columns: bool,
    id_column: str | None = None,
    checksum_column: str | None = None,
    warn: Warn = ignore,
) -> Iterator[DownloadSpec]:
    """Yields a spec for each row. `keep_columns` keeps the row as it is listed, for a report."""
    checked, checksums = False, ChecksumColumns(checksum_column, warn)
    for source, row in rows:
        if not checked and row.problem is None:
            _check_columns(_by_lower_name(row), template, id_column, checksum_column)
            checked = True
        try:
            spec = _spec(source, row, template, id_column)
            if row.columns:
                spec.checksums = checksums.read(as_input(row.columns), source)
        except BadRow as problem:
            spec = DownloadSpec(
                source, row.line, without_login(row.url[:_SHOWN]), problem=str(problem)
            )
        if keep_columns:
            spec.listed_url, spec.columns = row.url, row.columns
            spec.weight += len(row.url) + row.size + 100 * len(row.columns or ())
        yield spec


def _by_lower_name(row: Row) -> dict[str, object]:
    return {name.strip().lower(): value for name, value in as_input(row.columns or {}).items()}


def _check_columns(
    columns: Mapping[str, object],
    template: Template | None,
    id_column: str | None,
    checksum_column: str | None,
) -> None:
    if template is not None:
        template.check(columns)
    if id_column is not None and id_column not in columns:
        raise _no_column("id", id_column, columns)
    if checksum_column not in (None, NO_COLUMN, *map(str.lower, flattened(columns)), *columns):
        raise _no_column("checksum", checksum_column, columns)


def _no_column(setting: str, column: str | None, columns: Mapping[str, object]) -> InputError:
    choices = listed(list(columns)) if columns else "only URLs"
    return InputError(
        f"{setting} is {quoted(column)}, a column that the list lacks: it has {choices}"
    )


def _spec(source: str, row: Row, template: Template | None, id_column: str | None) -> DownloadSpec:
    if row.problem is not None:
        raise BadRow(row.problem)
    url, origin, login, canonical = address(row.url)
    if hides_secret(url):
        name, size = reported_name(row.columns or {}), reported_size(row.columns or {})
        name = name and safe_path(name)
        return DownloadSpec(source, row.line, url, name=name, problem=_HIDDEN, reported_size=size)
    digest = _digest(canonical)
    weight = _BASE_WEIGHT + len(url)
    spec = DownloadSpec(source, row.line, url, origin, login, digest, digest, "", weight)
    if row.columns or template or id_column:
        _read_columns(spec, row, canonical, template, id_column)
    spec.name = spec.name or name_in(canonical)
    return spec


def _read_columns(
    spec: DownloadSpec, row: Row, url: str, template: Template | None, id_column: str | None
) -> None:
    columns = _by_lower_name(row)
    if id_column is not None:
        if not (identity := _text(columns.get(id_column))):
            raise BadRow(f"no value in the id column {quoted(id_column)}")
        if whole := _WHOLE_NUMBER.fullmatch(identity):
            identity, spec.float_digest = whole[1], _digest_of_id(f"{whole[1]}.0")
        spec.digest = _digest_of_id(identity)
    if template is not None:
        name = template.fill(url, spec.digest.hex()[:SHORT_HASH], columns)
        if SERVER_NAME in name:
            spec.pattern, name = name, with_server_name(name, name_in(url))
    else:
        name = (row.columns and reported_name(row.columns)) or _text(columns.get("name"))
    if name:
        spec.name = safe_path(name)
        spec.name_given = template is None or template.is_given_by(columns)


def digest_of_url(url: str) -> bytes:
    """The `url_digest` of a row that has this URL."""
    return _digest(address(url).canonical)


def _digest(canonical: str) -> bytes:
    return sha256(canonical.encode()).digest()[:DIGEST_SIZE]


def _digest_of_id(identity: str) -> bytes:
    return sha256(identity.encode(errors="surrogatepass")).digest()[: DIGEST_SIZE + 1]


def _text(value: object) -> str:
    return cell_text(value).strip()
