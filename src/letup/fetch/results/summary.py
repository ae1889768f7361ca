"""The outcome of each row, and the totals of a run."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from letup.batch.counters import BatchCounters
from letup.fetch.results.hints import for_throttling_403
from letup.redaction import without_url_secrets

_FORBIDDEN = "HTTP 403 Forbidden"


@dataclass(frozen=True, slots=True)
class Failure:
    """A row that could not be downloaded.

    Attributes:
        url: The URL, without any login. `repr` also hides the values in its query.
        name: The name that the file would have had, or `None` if the row is invalid.
        cause: Why it failed, such as `"HTTP 404 Not Found"`. The wording may change.
        status: The last HTTP status, or `None` if the last attempt got no response.
        source: The list's path, `"stdin"`, `"argument"`, or `"urls"` for an iterable.
        line: The row's line in the list, or its position in an iterable, counted from 1.

    Example:
        Collect the URLs that no longer exist::

            gone = [failure.url for failure in summary.failures if failure.status in (404, 410)]
    """

    url: str
    name: str | None
    cause: str
    status: int | None
    source: str
    line: int

    def __repr__(self) -> str:
        shown = asdict(self) | {"url": without_url_secrets(self.url)}
        return f"Failure({', '.join(f'{name}={value!r}' for name, value in shown.items())})"


@dataclass(frozen=True)
class Summary:
    """The result of `download`. Every row is counted as downloaded, skipped or failed.

    Attributes:
        downloaded: Files that this run saved.
        skipped: Rows that needed no request, such as a file from an earlier run or a repeated URL.
        failed: Rows that could not be downloaded.
        requests: HTTP requests made, including retries and redirects.
        throttled: Requests that a server throttled, or that failed because we overloaded it.
        bytes: Bytes of file content received.
        seconds: How long the run took.
        failures: A `Failure` for each failed row.
        hints: For each cause of failure that a setting would help with, a sentence that names it.
        limits: The limit found for each origin that showed one, such as `"8 at once"`.
        limit_flags: The command's flags that would state each of those limits, such as
            `"--concurrency 8"`.

    Example:
        Stop a script if anything is missing::

            summary = download("urls.txt", "images")
            if summary.failed:
                raise SystemExit(f"{summary.failed} files are missing")
    """

    downloaded: int
    skipped: int
    failed: int
    requests: int
    throttled: int
    bytes: int
    seconds: float
    failures: tuple[Failure, ...] = field(default=(), repr=False)
    hints: Mapping[str, str] = field(default_factory=dict, repr=False, compare=False)
    limits: Mapping[str, str] = field(default_factory=dict, compare=False)
    limit_flags: Mapping[str, str] = field(default_factory=dict, repr=False, compare=False)

    def as_dict(self) -> dict[str, Any]:
        """Returns the figures, as `letup fetch --json` prints them."""
        return {
            name: value for name, value in vars(self).items() if name not in ("failures", "hints")
        }


class FetchCounters(BatchCounters[Failure]):
    """The counts of a download in progress."""

    def __init__(self, examples: int | None = None) -> None:
        super().__init__(("downloaded", "skipped", "failed"), examples)
        self.throttling_403: set[str] = set()  # the origins that seem to throttle with 403

    def summary(self) -> Summary:
        hints = dict(self.hints)
        if self.throttling_403 and _FORBIDDEN in self.causes:
            hints[_FORBIDDEN] = for_throttling_403(min(self.throttling_403))
        return Summary(
            downloaded=self.outcomes["downloaded"],
            skipped=self.outcomes["skipped"],
            failed=self.outcomes["failed"],
            requests=self.requests,
            throttled=self.throttled,
            bytes=self.bytes,
            seconds=round(self.seconds, 3),
            failures=tuple(self.failures),
            hints=hints,
            limits=dict(self.limits),
            limit_flags=dict(self.limit_flags),
        )
