"""Validates a run's settings, whether they come from flags or from keywords."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from math import inf
from pathlib import Path
from typing import Any, Self

from letup.batch.headers import read_headers
from letup.batch.options import BatchOptions, Limits, Parsers
from letup.errors import InputError
from letup.fetch.content import parse_expected
from letup.fetch.inputs.cookies import read_cookies
from letup.fetch.inputs.formats import ListFormat
from letup.fetch.inputs.names import Template
from letup.fetch.inputs.sources import StrPath, report_overwrites
from letup.policy import Policy
from letup.policy.presets import preset_settings
from letup.policy.quotas import require_only_requests
from letup.policy.units import duration, size

_REPORT_SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson")
_OWN_HEADERS = ("range", "if-range")


def default_settings() -> dict[str, Any]:
    """The bulk preset. A large file may take any time, so a stall limit replaces the timeout."""
    return preset_settings("bulk") | {"timeout": None}


@dataclass(frozen=True)
class FetchOptions(BatchOptions):
    """A run's settings. `download` documents those that users give, and `parse` checks them."""

    column: str | None = None
    quotes: bool | None = None
    sheet: str | None = None
    id: str | None = None
    checksum: str | None = None
    name: Template | None = None
    expect: tuple[str, ...] = ()
    cookies: tuple[bytes, ...] = ()
    max_size: float = inf
    stall_timeout: float = 30
    overwrite: bool = False
    adopt: bool = False
    refresh: bool = False
    raw: bool = False
    sha256: bool = False
    skip_permanent: bool = False
    report: Path | None = None

    @classmethod
    def parse(cls, policy: Policy, **given: Any) -> Self:
        """Options from flags or keywords. Raises `InputError` for a bad value."""
        require_only_requests(policy.quotas, "a download")
        for name in ("cookies", "cacert"):
            report, path = given.get("report"), given.get(name)
            if report and path and report_overwrites(Path(report), os.fspath(path)):
                raise InputError(f"the report would overwrite {path}: give it another name")
        if given.get("sha256") and not given.get("report"):
            raise InputError("sha256 adds a column to the report: give a report too")
        return cls._parse(policy, given, _PARSERS, _LIMITS)

    @property
    def list_format(self) -> ListFormat:
        return ListFormat(self.column, self.encoding, self.quotes, self.sheet)


def _column(name: object) -> str:
    return str(name).strip().lower()


def _report(path: StrPath) -> Path:
    if Path(path).suffix.lower() not in _REPORT_SUFFIXES:
        raise InputError(f"cannot tell the format of the report {path}: end it in .csv or .jsonl")
    return Path(path)


def _headers(given: Mapping[str, str] | Iterable[str]) -> dict[str, str]:
    headers = read_headers(given)
    for name in headers:
        if name.lower() in _OWN_HEADERS:
            raise InputError(f"the {name} header cannot be set: letup uses it to resume files")
    return headers


_LIMITS: Limits = {"max_size": size, "stall_timeout": partial(duration, zero=False)}
_PARSERS: Parsers = {
    "id": _column,
    "checksum": _column,
    "name": Template,
    "expect": parse_expected,
    "cookies": read_cookies,
    "headers": _headers,
    "report": _report,
}
