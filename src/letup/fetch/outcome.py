"""How one row ended."""

from typing import Literal, NamedTuple

Outcome = Literal["downloaded", "skipped", "failed"]


class RowResult(NamedTuple):
    """One row's outcome. The status, content type and URL are those of the last response."""

    outcome: Outcome
    cause: str | None = None
    size: int | None = None
    status: int | None = None
    requests: int = 0
    content_type: str | None = None
    final_url: str | None = None
    sha256: str | None = None
