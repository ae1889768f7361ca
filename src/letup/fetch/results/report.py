"""Writes each row's outcome beside its input columns, in a file that is itself a valid list."""

import codecs
import csv
import io
import json
import os
from collections.abc import Iterable, Mapping
from itertools import dropwhile
from pathlib import Path
from typing import Self

from letup.batch.urls import MAX_URL
from letup.errors import InputError
from letup.fetch.inputs.report_columns import (
    COLUMNS,
    PREVIOUS,
    WIDENED,
    as_input,
    without_secret_parameters,
)
from letup.fetch.inputs.spec import DownloadSpec
from letup.fetch.outcome import RowResult
from letup.redaction import without_url_secrets
from letup.tables.cells import without_formula

MAX_COLUMNS = 1000
"""The most columns in a table. Each row of a JSON list can add columns of its own."""

_BATCH = 1000
_SEPARATORS = {".csv": ",", ".tsv": "\t"}


class Report:
    """An open report. Each `flush` adds whole rows to the file, so a kill leaves it valid.

    An earlier report stays in place until the first row has ended. It is then kept as
    `NAME.previous` until a run reaches the end of its list.
    """

    def __init__(self, path: Path, with_sha256: bool) -> None:
        self._separator = _SEPARATORS.get(path.suffix.lower())
        self._path = Path(os.path.realpath(path))
        self._previous = Path(f"{self._path}{PREVIOUS}")
        self._with_sha256 = with_sha256
        self._columns = dict.fromkeys((*COLUMNS, "sha256") if with_sha256 else COLUMNS)
        self._records: list[dict[str, object]] = []
        self._width: int | None = None  # of the header in the file, once there is one
        try:
            self._file = self._path.open("ab")
        except OSError as error:
            raise InputError(f"cannot write {path}: {error.strerror}") from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        try:
            if self._records or (self._width is None and error_type is None):
                self._write()
        finally:
            self._file.close()
        if error_type is None:
            self._previous.unlink(missing_ok=True)

    def add(self, spec: DownloadSpec, result: RowResult) -> None:
        final_url = result.final_url and without_secret_parameters(result.final_url)
        if final_url and result.final_url != spec.url:  # a server may sign it under any name
            final_url = without_url_secrets(final_url)
        own = (
            *(
                without_secret_parameters(spec.listed_url[:MAX_URL]),
                spec.name or None,
                result.outcome,
            ),
            *(result.cause, result.status, result.size, result.requests, spec.line),
            *(spec.source, result.content_type, final_url),
        )
        record: dict[str, object] = dict(zip(COLUMNS, own, strict=True))
        for name, value in as_input(spec.columns or {}).items():
            while name.strip().lower() in COLUMNS or name in record:
                name = f"input_{name}"
            record[name] = _scrubbed(value)
            if len(self._columns) < MAX_COLUMNS:
                self._columns[name] = None
        if self._with_sha256:  # a row with no file keeps the one that it was listed with
            record["sha256"] = result.sha256 or record.get("sha256")
        self._records.append(record)
        if len(self._records) >= _BATCH:
            self._write()

    def flush(self) -> None:
        if self._records:
            self._write()

    def _write(self) -> None:
        records, self._records = self._records, []
        if self._width is None:
            self._start()
        if self._separator is None:
            data = "".join(json.dumps(record, default=str) + "\n" for record in records).encode()
        else:
            if self._width is not None and self._width < len(self._columns):
                self._widen(self._separator * (len(self._columns) - self._width))
            data = self._encoded(map(record.get, self._columns) for record in records)
            data = data if self._width else self._header() + data
        self._width = len(self._columns)
        self._file.write(data)
        self._file.flush()

    def _start(self) -> None:
        if self._path.stat().st_size:
            self._file.close()
            if not self._previous.exists():  # if it does, it is the last complete report
                self._path.replace(self._previous)
            self._file = self._path.open("wb")

    def _widen(self, padding: str) -> None:
        """Rewrites a table for new columns. No cell holds a CR, so only rows end in CR LF."""
        wider = Path(f"{self._path}{WIDENED}")
        self._file.close()
        with self._path.open("rb") as old, wider.open("wb") as new:
            lines = dropwhile(lambda line: not line.endswith(b"\r\n"), old)
            next(lines)
            new.write(self._header())
            new.writelines(line.replace(b"\r\n", f"{padding}\r\n".encode()) for line in lines)
        wider.replace(self._path)
        self._file = self._path.open("ab")

    def _header(self) -> bytes:
        """Excel takes a table for UTF-8 only if it starts with a BOM."""
        return codecs.BOM_UTF8 + self._encoded([self._columns])

    def _encoded(self, rows: Iterable[Iterable[object]]) -> bytes:
        text = io.StringIO(newline="")
        csv.writer(text, delimiter=self._separator or ",").writerows(
            map(_cell, row) for row in rows
        )
        return text.getvalue().encode(errors="replace")


def _scrubbed(value: object) -> object:
    if isinstance(value, str):
        return without_secret_parameters(value)
    if isinstance(value, Mapping):
        return {str(name): _scrubbed(inner) for name, inner in value.items()}
    return list(map(_scrubbed, value)) if isinstance(value, list | tuple) else value


def _cell(value: object) -> str:
    if value is None or type(value) is int:
        return "" if value is None else str(value)
    if isinstance(value, bool | float | list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    return without_formula(str(value))
